//! The text of `model.py` around the statements.

use onnxsmith_graph::{Graph, Rope, ValueId};
use onnxsmith_ops::{Container, Fact, Facts, Result, fault};
use onnxsmith_tensor::files::encode_safetensors;

use super::library::{has_word, needed_by};
use super::literal::joined;
use super::naming::{self, DEVICE};
use super::syntax::wrapped;
use super::translate::Translation;
use super::{Listing, Style, Trace};
use crate::File;

const WEIGHTS: &str = "model.safetensors";

fn annotation(fact: &Fact) -> String {
    match fact.container.as_deref() {
        Some(Container::Optional(element)) => annotation(element) + " | None",
        Some(_) => "list[torch.Tensor]".to_owned(),
        None => "torch.Tensor".to_owned(),
    }
}

/// Text from the model, as it can stand in a docstring.
fn harmless(text: &str) -> String {
    let is_plain = |c: char| (c.is_ascii_graphic() || c == ' ') && !matches!(c, '"' | '\\');
    text.chars().map(|c| if is_plain(c) { c } else { '?' }).take(80).collect()
}

fn docstring(graph: &Graph, facts: &Facts, inputs: &[(&str, ValueId)]) -> String {
    let line = |name: &str, value: ValueId| {
        format!("            {}: {}\n", harmless(name), harmless(&facts[value].to_string()))
    };
    let takes: String = inputs.iter().map(|(name, value)| line(name, *value)).collect();
    let gives: String =
        graph.main().outputs.iter().map(|port| line(&graph[port.value].name, port.value)).collect();
    let takes = if takes.is_empty() { takes } else { format!("        Args:\n{takes}\n") };
    format!("        \"\"\"Runs the model.\n\n{takes}        Returns:\n{gives}        \"\"\"\n")
}

fn imports(code: &str) -> String {
    let wanted = |lines: &[(&str, &str)]| -> String {
        lines
            .iter()
            .filter(|(word, _)| has_word(code, word))
            .map(|(_, line)| format!("{line}\n"))
            .collect()
    };
    let standard = wanted(&[
        ("itertools", "import itertools"),
        ("math", "import math"),
        ("Callable", "from collections.abc import Callable"),
        ("Sequence", "from collections.abc import Sequence"),
        ("Path", "from pathlib import Path"),
    ]);
    let standard = standard.replace("Callable\nfrom collections.abc import", "Callable,");
    let others = wanted(&[
        ("F", "import torch.nn.functional as F"),
        ("load_file", "from safetensors.torch import load_file"),
    ]);
    format!(
        "from __future__ import annotations\n\n{standard}\nimport torch\n{others}from torch import nn\n"
    )
}

pub(super) fn files(graph: &Graph, style: &Style, translation: Translation) -> Result<[File; 2]> {
    let loading = ("str | Path = WEIGHTS", "load_file(weights)");
    let Listing { source: code, weights, .. } = definitions(graph, style, translation, loading);
    let text = format!(
        "\"\"\"An ONNX model as a PyTorch module, written by onnxsmith.\"\"\"\n\n{}\n\
         WEIGHTS = Path(__file__).with_name(\"{WEIGHTS}\")\n\n\n{code}",
        imports(&code),
    );
    let stored = encode_safetensors(&weights).map_err(|cause| fault!(Unsupported, "{cause}"))?;
    Ok([File::new("model.py", text.into_bytes()), File::new(WEIGHTS, Rope::from_iter(stored))])
}

pub(super) fn listing(graph: &Graph, style: &Style, translation: Translation) -> Listing {
    let bare = definitions(graph, style, translation, ("dict[str, torch.Tensor]", "weights"));
    Listing { source: format!("{}\n\n{}", imports(&bare.source), bare.source), ..bare }
}

/// The class and the functions that it calls. `state` makes a state dictionary of `weights: taken`.
fn definitions(
    graph: &Graph,
    style: &Style,
    translation: Translation,
    (taken, state): (&str, &str),
) -> Listing {
    let Translation { script, facts, parameters, steps } = translation;
    let (lines, stems, mut weights) =
        (script.tidy_lines(), script.stems.take(), script.weights.take());
    let inputs: Vec<_> = parameters
        .iter()
        .zip(graph.required_inputs())
        .map(|(&it, port)| (stems[it].as_str(), port.value))
        .collect();
    let mut body = naming::body(&lines, &stems, &parameters);
    if has_word(&body, DEVICE) {
        let stored = weights.tensors.first().map(|(key, _)| format!("self.{key}"));
        let given = inputs
            .iter()
            .find(|(_, value)| facts[*value].container.is_none())
            .map(|it| it.0.to_owned());
        let tensor = stored.or(given).unwrap_or_else(|| {
            weights.declarations.push(
                "self.register_buffer(\"anchor\", torch.empty(0), persistent=False)".to_owned(),
            );
            "self.anchor".to_owned()
        });
        body = format!("        {DEVICE} = {tensor}.device\n{body}");
    }
    weights.declarations.extend(match style.trace {
        Trace::Nothing => None,
        Trace::Values => Some("self.trace = {}".to_owned()),
        Trace::Steps => Some("self.trace = None".to_owned()),
    });
    let declarations: String = weights.declarations.iter().map(|line| wrapped(2, line)).collect();
    let arguments: String = inputs
        .iter()
        .map(|(name, value)| format!(", {name}: {}", annotation(&facts[*value])))
        .collect();
    let result = match &graph
        .main()
        .outputs
        .iter()
        .map(|port| annotation(&facts[port.value]))
        .collect::<Vec<_>>()[..]
    {
        [] => "tuple[()]".to_owned(),
        [only] => only.clone(),
        several if several.len() > 3 && several.iter().all(|it| *it == several[0]) => {
            format!("tuple[{}, ...]", several[0])
        }
        several => format!("tuple[{}]", joined(several)),
    };
    let signature = wrapped(1, &format!("def forward(self{arguments}) -> {result}:"));
    let class = format!(
        "class {}(nn.Module):\n    def __init__(self, weights: {taken}) -> None:\n        super().__init__()\n\
         {declarations}        self.load_state_dict({state})\n        self.eval()\n\n{signature}{}{body}",
        style.class,
        docstring(graph, &facts, &inputs),
    );
    Listing { source: needed_by(&body) + &class, weights: weights.tensors, steps }
}

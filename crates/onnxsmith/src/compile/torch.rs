//! Prints a PyTorch module, and runs it in Python for verification.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use onnxsmith_codegen::File;
use onnxsmith_codegen::torch::{self, Style, Trace};
use onnxsmith_graph::{Graph, ValueId};
use onnxsmith_ops::interpreter::Values;
use onnxsmith_tensor::files::{encode_safetensors, read_safetensors};
use onnxsmith_tensor::{Datum, Tensor};
use onnxsmith_verify::{Failure, Feed, Program};

use super::process::{Bench, Conversation};
use super::{Built, CompileOptions, Setback};

pub(super) fn build<'a>(
    graph: &'a Graph,
    original: &Graph,
    how: &CompileOptions,
    verifies: bool,
) -> Result<Built<'a>, Setback> {
    let class = how.name.clone().unwrap_or("Model".to_owned());
    let style = Style { class, weight_names: torch::weight_names(original), trace: Trace::Nothing };
    let files = Vec::from(torch::print(graph, &style).map_err(Setback::Refused)?);
    let python = how.python.as_deref().unwrap_or(Path::new("python3"));
    let program = verifies
        .then(|| Ok(Box::new(Module::start(graph, style, &files, python)?) as Box<dyn Program>));
    Ok(Built { files, program, arena_bytes: None })
}

/// A Python process that has imported PyTorch. `torch_driver.py` says how it is spoken to.
struct Module<'a> {
    graph: &'a Graph,
    style: Style,
    driver: Conversation,
    bench: Bench,
}

fn heed(reply: String, python: &str) -> Result<(), Failure> {
    match reply.split_once(' ') {
        _ if reply == "done" => Ok(()),
        Some(("wrong", cause)) => Err(Failure::Wrong(format!("the module raises {cause}"))),
        Some(("untried", cause)) => Err(Failure::Untried(format!(
            "{python} cannot run PyTorch ({cause}); --python names another"
        ))),
        _ => Err(Failure::Untried(format!("{python} says {reply:?}"))),
    }
}

impl<'a> Module<'a> {
    fn start(
        graph: &'a Graph,
        style: Style,
        files: &[File],
        python: &Path,
    ) -> Result<Module<'a>, Failure> {
        let bench = Bench::new()?;
        files.iter().try_for_each(|file| bench.put(&file.name, &file.contents))?;
        bench.put("driver.py", &Vec::from(include_bytes!("torch_driver.py")).into())?;
        let driver = Conversation::start(
            Command::new(python).arg(bench.path("driver.py")).arg(&style.class),
        )?;
        heed(driver.reply()?, &python.to_string_lossy())?;
        Ok(Module { graph, style, driver, bench })
    }

    /// All that the driver writes, by its keys.
    fn execute(&mut self, module: &str, feed: &Feed) -> Result<HashMap<String, Tensor>, Failure> {
        let draws = feed.draws.iter().enumerate();
        let mut stored: Vec<_> =
            draws.map(|(index, it)| (format!("draw{index}"), it.clone())).collect();
        for (key, input) in feed.inputs.iter().enumerate() {
            stored.extend(input.as_tensor().map(|tensor| (key.to_string(), tensor.clone())));
            if let Datum::Sequence(_) = input {
                stored.push((format!("{key}.list"), Tensor::scalar(true)));
                let items = input.tensors().into_iter().enumerate();
                stored.extend(items.map(|(index, item)| (format!("{key}.{index}"), item.clone())));
            }
        }
        let encoded = encode_safetensors(&stored).map_err(Failure::Untried)?;
        self.bench.put("inputs.safetensors", &encoded.into_iter().collect())?;
        heed(self.driver.ask(module)?, "Python")?;
        let results = read_safetensors(&self.bench.path("outputs.safetensors"));
        Ok(results.map_err(|error| Failure::Untried(error.cause))?.into_iter().collect())
    }

    fn outputs(&self, stored: &HashMap<String, Tensor>) -> Vec<Datum> {
        (0..self.graph.main().outputs.len()).map(|key| unpack(stored, &key.to_string())).collect()
    }
}

fn unpack(stored: &HashMap<String, Tensor>, key: &str) -> Datum {
    match stored.contains_key(&format!("{key}.list")) {
        true => (0..).map_while(|index| stored.get(&format!("{key}.{index}")).cloned()).collect(),
        false => stored.get(key).cloned().map_or(Datum::Absent, Datum::from),
    }
}

impl Program for Module<'_> {
    fn run(&mut self, feed: &Feed) -> Result<Vec<Datum>, Failure> {
        self.execute("model", feed).map(|stored| self.outputs(&stored))
    }

    fn trace(&mut self, feed: &Feed) -> Result<Values, Failure> {
        if !self.bench.path("traced.py").exists() {
            let traced =
                torch::print(self.graph, &Style { trace: Trace::Values, ..self.style.clone() });
            let [text, _] =
                traced.map_err(|_| Failure::Untried("the code cannot be traced".to_owned()))?;
            self.bench.put("traced.py", &text.contents)?;
        }
        let stored = self.execute("traced", feed)?;
        let held = |value: ValueId| (value, unpack(&stored, &format!("v{}", value.index())));
        let mut values: Values =
            self.graph.values().map(held).filter(|it| it.1 != Datum::Absent).collect();
        values.extend(
            self.graph.main().outputs.iter().map(|port| port.value).zip(self.outputs(&stored)),
        );
        Ok(values)
    }
}

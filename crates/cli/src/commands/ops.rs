//! `ops`.

use std::process::ExitCode;

use clap::Args;
use onnxsmith::{Error, ErrorKind};
use onnxsmith_ops::operators::is_implemented;
use onnxsmith_ops::{Parameter, Signature, Standing};
use serde_json::{Value, json};

use super::Outcome;
use crate::console::Console;

const DEFAULT_DOMAIN: &str = "ai.onnx";

#[derive(Args)]
pub(crate) struct Ops {
    /// An operator, as in Resize, com.microsoft.Attention or aten::mv
    name: Option<String>,
    /// Show the signature at this opset [default: the newest]
    #[arg(long, value_name = "N", requires = "name")]
    opset: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Known {
    domain: &'static str,
    name: &'static str,
}

impl Known {
    fn title(self) -> String {
        if self.domain == DEFAULT_DOMAIN { self.name.to_owned() } else { self.full_name() }
    }

    fn full_name(self) -> String {
        format!("{}.{}", self.domain, self.name)
    }

    fn history(self) -> &'static [Signature] {
        Signature::history(self.domain, self.name)
    }

    fn versions(self) -> String {
        let version = |signature: &Signature| match signature.standing {
            Standing::Current => signature.since.to_string(),
            other => format!("{} ({})", signature.since, standing(other)),
        };
        let versions = self.history().iter().map(version).collect::<Vec<_>>().join(", ");
        // Of Gradient, only the shapes are known.
        let runs = is_implemented(self.domain, self.name) && self.name != "Gradient";
        versions + if runs { "" } else { "; checked, but not run" }
    }

    fn outline(self) -> Value {
        let version = |signature: &Signature| json!({ "since": signature.since, "standing": standing(signature.standing) });
        json!({
            "domain": self.domain,
            "name": self.name,
            "implemented": is_implemented(self.domain, self.name),
            "versions": self.history().iter().map(version).collect::<Vec<_>>(),
        })
    }
}

fn standing(standing: Standing) -> &'static str {
    match standing {
        Standing::Current => "current",
        Standing::Deprecated => "deprecated",
        Standing::Unofficial => "unofficial",
    }
}

pub(crate) fn ops(arguments: &Ops, console: &Console) -> Outcome {
    let mut all: Vec<_> =
        Signature::operators().map(|(domain, name)| Known { domain, name }).collect();
    all.sort();
    let Some(name) = &arguments.name else {
        let width = all.iter().map(|known| known.title().len()).max().unwrap_or(0);
        let lines: Vec<_> = all
            .iter()
            .map(|known| format!("{:width$}  {}", known.title(), known.versions()))
            .collect();
        let outlines: Vec<_> = all.iter().map(|known| known.outline()).collect();
        console.result(json!({ "operators": outlines }), &lines.join("\n"));
        return Ok(ExitCode::SUCCESS);
    };
    if let Some(name) = super::aten::qualified(name) {
        return super::aten::show(&name, console);
    }
    let known = find(&all, name)?;
    let opset = arguments.opset.unwrap_or(i64::MAX);
    let signature =
        known.history().iter().rfind(|signature| signature.since <= opset).ok_or_else(|| {
            let first = known.history()[0].since;
            Error::new(
                ErrorKind::Usage,
                format!("{} does not exist before opset {first}", known.title()),
            )
        })?;
    let mut body = known.outline();
    body["signature"] = signature_json(signature);
    console.result(body, &page(known, signature));
    Ok(ExitCode::SUCCESS)
}

/// The standard's domains come first, so a bare name means their operator.
fn find(all: &[Known], name: &str) -> Result<Known, Error> {
    const MOST_OFFERED: usize = 6;
    let wanted = name.replace("::", ".").to_lowercase();
    let is_it = |known: &&Known| {
        [known.name.to_lowercase(), known.full_name().to_lowercase()].contains(&wanted)
    };
    all.iter().find(is_it).copied().ok_or_else(|| {
        let is_near = |known: &&Known| {
            let own = known.name.to_lowercase();
            own.contains(&wanted) || own.len() > 3 && wanted.contains(&own)
        };
        let near: Vec<_> =
            all.iter().filter(is_near).take(MOST_OFFERED).map(|known| known.title()).collect();
        let hint = if near.is_empty() {
            "`onnxsmith ops` lists them".to_owned()
        } else {
            format!("similar ones are {}", near.join(", "))
        };
        Error::new(ErrorKind::Usage, format!("there is no operator {name:?}; {hint}"))
    })
}

fn signature_json(signature: &Signature) -> Value {
    let parameter = |parameter: &Parameter| {
        let Parameter { name, optional, variadic, variable, types, .. } = parameter;
        json!({ "name": name, "optional": optional, "variadic": variadic, "type": variable, "allowed": types })
    };
    let attributes = signature
        .attributes
        .iter()
        .map(|rule| json!({ "name": rule.name, "type": rule.kind, "required": rule.required }));
    json!({
        "since": signature.since,
        "inputs": signature.inputs.iter().map(parameter).collect::<Vec<_>>(),
        "outputs": signature.outputs.iter().map(parameter).collect::<Vec<_>>(),
        "attributes": attributes.collect::<Vec<_>>(),
    })
}

/// Each input, output and attribute, under a heading.
fn parts(signature: &Signature) -> Vec<(&'static str, String)> {
    let parameter = |heading, parameter: &Parameter| {
        let remark = match (parameter.optional, parameter.variadic) {
            (true, _) => " (optional)",
            (_, true) => " (any number)",
            _ => "",
        };
        (heading, format!("{}: {}{remark}", parameter.name, parameter.variable))
    };
    let attributes = signature.attributes.iter().map(|rule| {
        (
            "attribute",
            format!(
                "{}: {}{}",
                rule.name,
                rule.kind,
                if rule.required { " (required)" } else { "" }
            ),
        )
    });
    (signature.inputs.iter().map(|input| parameter("input", input)))
        .chain(signature.outputs.iter().map(|output| parameter("output", output)))
        .chain(attributes)
        .collect()
}

fn types(signature: &Signature) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    for parameter in signature.inputs.iter().chain(&signature.outputs) {
        let row = ("type", format!("{}: {}", parameter.variable, parameter.types.join(", ")));
        if parameter.types != [parameter.variable] && !rows.contains(&row) {
            rows.push(row);
        }
    }
    rows
}

/// How the form of a version differs from that of the one before.
fn change(before: &Signature, after: &Signature) -> String {
    let only_in = |these: &Signature, those: &Signature, sign: char| {
        let others = parts(those);
        let own = parts(these).into_iter().filter(move |part| !others.contains(part));
        own.map(move |(heading, text)| format!("{sign} {heading} {text}"))
    };
    let mut changes: Vec<_> =
        only_in(before, after, '-').chain(only_in(after, before, '+')).collect();
    changes.extend((types(before) != types(after)).then(|| "other types".to_owned()));
    if changes.is_empty() { "the same signature".to_owned() } else { changes.join("; ") }
}

fn page(known: Known, signature: &Signature) -> String {
    let mut lines = vec![format!("{} from opset {}", known.title(), signature.since)];
    let rows = parts(signature).into_iter().chain(types(signature));
    lines.extend(rows.map(|(heading, text)| format!("  {heading:<11}{text}")));
    lines.push(format!("\nversions: {}", known.versions()));
    let changes = known.history().windows(2);
    lines.extend(
        changes.map(|pair| format!("  {:<4}{}", pair[1].since, change(&pair[0], &pair[1]))),
    );
    lines.join("\n")
}

//! `inspect`.

use std::cmp::Reverse;
use std::process::ExitCode;

use onnxsmith::{Model, Port, Summary};

use super::Outcome;
use crate::arguments::Inspect;
use crate::console::Console;
use crate::render::{self, plain};
use crate::text::abbreviated;

pub(crate) fn inspect(arguments: &Inspect, console: &Console) -> Outcome {
    let summary = onnxsmith::inspect(&Model::read(&arguments.model)?, &arguments.input_shapes)?;
    console.result(&summary, &table(&summary));
    Ok(ExitCode::SUCCESS)
}

fn table(summary: &Summary) -> String {
    let ports = |ports: &[Port]| ports.iter().map(render::port).collect();
    let mut operators: Vec<_> = summary.operators.iter().collect();
    operators.sort_by_key(|&(_, count)| Reverse(count));
    let flops = match (summary.flops, &summary.flops_formula) {
        (Some(flops), _) => abbreviated(flops, "FLOP"),
        (None, Some(formula)) => formula.clone(),
        (None, None) => "not known".to_owned(),
    };
    let rows: [(&str, Vec<String>); 9] = [
        ("producer", summary.producer.iter().cloned().collect()),
        ("IR version", summary.ir_version.iter().map(i64::to_string).collect()),
        (
            "opsets",
            summary.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect(),
        ),
        ("inputs", ports(&summary.inputs)),
        ("outputs", ports(&summary.outputs)),
        (
            "parameters",
            vec![format!("{} ({})", summary.parameters, abbreviated(summary.parameter_bytes, "B"))],
        ),
        ("FLOPs", vec![flops]),
        ("nodes", vec![summary.operators.values().sum::<usize>().to_string()]),
        ("operators", operators.iter().map(|(name, count)| format!("{count:<6}{name}")).collect()),
    ];
    let lines = rows.iter().flat_map(|(heading, values)| {
        values.iter().enumerate().map(move |(index, value)| {
            format!("{:<12}{}", if index == 0 { heading } else { "" }, plain(value))
        })
    });
    lines.collect::<Vec<_>>().join("\n")
}

//! What `diff` says.

use onnxsmith::{CountChange, Diff, DumpDiff, Layer, Parting, PortChange, Sameness, WeightChange};
use onnxsmith_graph::quote_name;

use crate::render::{count, difference, plain, port};

/// A list in the text ends after so many entries. JSON has them all.
const MOST_LISTED: usize = 20;

/// The changes, and then the verdict.
pub fn compared(diff: &Diff) -> String {
    let counts = |changes: &[CountChange]| {
        changes.iter().map(|it| format!("{} {} → {}", it.name, it.a, it.b)).collect()
    };
    let mut lines = Vec::new();
    section(&mut lines, "inputs", diff.inputs.iter().map(port_change).collect());
    section(&mut lines, "outputs", diff.outputs.iter().map(port_change).collect());
    section(&mut lines, "opsets", counts(&diff.opsets));
    section(&mut lines, "operators", counts(&diff.operators));
    let attributes = diff.attributes.iter().map(|it| format!("{} → {}", it.a, it.b));
    section(&mut lines, "attributes", attributes.collect());
    section(&mut lines, "weights", diff.weights.iter().map(weight_change).collect());
    lines.extend((!lines.is_empty()).then(String::new));

    let inputs = count(diff.input_sets, "input");
    let largest = diff.largest_difference.map(difference).unwrap_or_default();
    lines.push(match diff.verdict {
        Sameness::Identical => {
            "identical: the same operators on the same weights give the outputs".to_owned()
        }
        Sameness::Same => format!("same on {inputs}: largest difference {largest}"),
        verdict => failure(verdict, diff.reason.as_deref()),
    });
    if diff.input_sets > 0 && diff.skipped_input_sets > 0 {
        lines.push(format!(
            "on {} A failed or gave no number",
            count(diff.skipped_input_sets, "more input")
        ));
    }
    if diff.input_sets > 0 && diff.nodes_not_run > 0 {
        let nodes = count(diff.nodes_not_run, "node");
        lines.push(format!(
            "{nodes} could not be run, and gave both sides the same made-up outputs"
        ));
    }
    lines.extend(diff.first_difference.iter().flat_map(|it| parting(it, diff.verdict)));
    joined(&lines)
}

fn failure(verdict: Sameness, reason: Option<&str>) -> String {
    let word = if verdict == Sameness::Differs { "different" } else { "not compared" };
    format!("{word}: {}", reason.unwrap_or_default())
}

fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| plain(line.trim_end())).collect::<Vec<_>>().join("\n")
}

fn section(lines: &mut Vec<String>, heading: &str, mut entries: Vec<String>) {
    if entries.len() > MOST_LISTED + 1 {
        let more = entries.drain(MOST_LISTED..).len();
        entries.push(format!("and {more} more, which --format json lists"));
    }
    let headings = std::iter::once(heading).chain(std::iter::repeat(""));
    lines.extend(headings.zip(entries).map(|(heading, entry)| format!("{heading:<12}{entry}")));
}

/// `a → b`, or what came or went.
fn transition(a: Option<String>, b: Option<String>) -> String {
    match (a, b) {
        (Some(a), Some(b)) if a == b => a,
        (Some(a), Some(b)) => format!("{a} → {b}"),
        (Some(a), None) => format!("- {a}"),
        (None, b) => format!("+ {}", b.unwrap_or_default()),
    }
}

fn port_change(change: &PortChange) -> String {
    let text = transition(change.a.as_ref().map(port), change.b.as_ref().map(port));
    text + if change.moved { ", at another position" } else { "" }
}

fn weight_change(change: &WeightChange) -> String {
    let show = |name: &Option<String>, form: &Option<String>| {
        Some(format!("{}: {}", quote_name(name.as_ref()?), form.as_ref()?))
    };
    let mut text = transition(show(&change.a, &change.a_type), show(&change.b, &change.b_type));
    if change.changed_elements == Some(0) && change.a_type == change.b_type {
        text += ", only in the sign of a zero or in the bits of a NaN";
    }
    if let Some(changed @ 1..) = change.changed_elements {
        text += &format!(", {} changed", count(changed, "element"));
        text.extend(change.largest_change.map(|it| format!(" by up to {it:.1e}")));
        text.extend(change.difference.map(|it| format!(" ({it:.1e} of its largest)")));
    }
    text
}

fn parting(parting: &Parting, verdict: Sameness) -> Vec<String> {
    let name = match parting.a == parting.b {
        true => quote_name(&parting.a),
        false => {
            format!("{} (in B {}, by structure)", quote_name(&parting.a), quote_name(&parting.b))
        }
    };
    let cosine = parting.cosine.map(|it| format!("; cosine {it:.6}")).unwrap_or_default();
    let mut lines = vec![format!("first difference: {name} {}{cosine}", parting.description)];
    for (model, node) in [("A", &parting.a_node), ("B", &parting.b_node)] {
        lines.extend(node.iter().map(|node| format!("  {model}: {node}")));
    }
    if parting.within_tolerance && verdict == Sameness::Differs {
        lines.push(
            "no single step is beyond the tolerance: small differences add up, or are amplified"
                .to_owned(),
        );
    }
    lines
}

pub fn compared_with_dump(diff: &DumpDiff) -> String {
    let row = |layer: &Layer| {
        let cosine = layer.cosine.map_or("-".to_owned(), |it| format!("{it:.6}"));
        let error = layer.difference.map_or("-".to_owned(), |it| format!("{it:.1e}"));
        let (mark, operator) =
            (if layer.agrees { "" } else { "off" }, layer.op_type.as_deref().unwrap_or("-"));
        let note = layer.note.as_ref().map(|note| format!("  ({note})")).unwrap_or_default();
        format!(
            "{mark:<4}{cosine:>9}  {error:>8}  {operator:<20} {}{note}",
            quote_name(&layer.name)
        )
    };
    let mut lines: Vec<_> = diff.layers.iter().map(row).collect();
    if !lines.is_empty() {
        lines.insert(0, format!("{:>13}  {:>8}  {:<20} tensor", "cosine", "error", "operator"));
        lines.push(String::new());
    }
    let quoted = |names: &[String]| names.iter().map(|name| quote_name(name)).collect();
    section(&mut lines, "unmatched", quoted(&diff.unmatched));
    section(&mut lines, "skipped", quoted(&diff.skipped));
    section(&mut lines, "not dumped", quoted(&diff.missing_outputs));
    lines.push(match diff.verdict {
        Sameness::Same => format!("same in the {} compared", count(diff.layers.len(), "tensor")),
        verdict => failure(verdict, diff.reason.as_deref()),
    });
    lines.extend(
        diff.first_difference.iter().map(|it| format!("first difference: {}", quote_name(it))),
    );
    joined(&lines)
}

//! Reads the generated tables, each operator's rows when it is first met.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use super::{AttributeRule, Parameter, Signature, Standing};

/// In this order an operator's rows are sorted by opset.
const TABLES: [&str; 3] = [
    include_str!("../../signatures/removed.tsv"),
    include_str!("../../signatures/onnxruntime.tsv"),
    include_str!("../../signatures/onnx.tsv"),
];

#[derive(Default)]
struct History {
    rows: Vec<&'static str>,
    parsed: OnceLock<Vec<Signature>>,
}

static HISTORIES: LazyLock<HashMap<&str, HashMap<&str, History>>> = LazyLock::new(|| {
    let mut domains: HashMap<_, HashMap<_, History>> = HashMap::new();
    for line in TABLES.iter().flat_map(|table| table.lines()).filter(|line| !line.starts_with('#'))
    {
        let mut cells = line.splitn(3, '\t');
        let [domain, name, row] = [(); 3].map(|()| cells.next().expect("a test reads every row"));
        domains.entry(domain).or_default().entry(name).or_default().rows.push(row);
    }
    domains
});

pub(super) fn history(domain: &str, op_type: &str) -> Option<&'static [Signature]> {
    let history = HISTORIES.get(domain)?.get(op_type)?;
    Some(history.parsed.get_or_init(|| {
        history.rows.iter().map(|row| parse(row).expect("a test reads every row")).collect()
    }))
}

pub(super) fn operators() -> impl Iterator<Item = (&'static str, &'static str)> {
    HISTORIES
        .iter()
        .flat_map(|(&domain, operators)| operators.keys().map(move |&name| (domain, name)))
}

fn parse(row: &'static str) -> Option<Signature> {
    let cells: Vec<_> = row.split('\t').collect();
    let &[since, standing, fewest, inputs, outputs, attributes, types] = cells.as_slice() else {
        return None;
    };
    let pairs = |cell: &'static str| cell.split(' ').filter_map(|pair| pair.split_once(':'));
    let parameter = |(name, marked): (&'static str, &'static str)| {
        let variable = marked.trim_start_matches('~');
        let listed = pairs(types).find(|(known, _)| *known == variable);
        Parameter {
            name: name.trim_end_matches(['?', '*']),
            optional: name.ends_with('?'),
            variadic: name.ends_with('*'),
            is_mixed: marked.starts_with('~'),
            variable,
            types: listed.map_or(variable, |(_, names)| names).split(',').collect(),
        }
    };
    let attribute = |(name, kind): (&'static str, _)| AttributeRule {
        name: name.trim_end_matches('!'),
        kind,
        required: name.ends_with('!'),
    };
    let (fewest_inputs, fewest_outputs) = fewest.split_once(' ')?;
    Some(Signature {
        since: since.parse().ok()?,
        standing: match standing {
            "current" => Standing::Current,
            "deprecated" => Standing::Deprecated,
            "unofficial" => Standing::Unofficial,
            _ => return None,
        },
        fewest_inputs: fewest_inputs.parse().ok()?,
        fewest_outputs: fewest_outputs.parse().ok()?,
        inputs: pairs(inputs).map(parameter).collect(),
        outputs: pairs(outputs).map(parameter).collect(),
        attributes: pairs(attributes).map(attribute).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses_in_order_and_the_newest_opset_is_the_table_s() {
        let histories = || operators().filter_map(|(domain, name)| history(domain, name));
        assert!(histories().all(|rows| rows.is_sorted_by(|a, b| a.since < b.since)));
        let newest = histories().flatten().map(|signature| signature.since).max();
        assert_eq!(newest, Some(crate::NEWEST_OPSET));
    }
}

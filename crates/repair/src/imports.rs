//! Faults of the list of opsets that a model imports.

use std::collections::{BTreeSet, HashMap};

use onnxsmith_graph::{BodyId, Model, Node, NodeId, OpsetImport, is_default_domain, quote_name};
use onnxsmith_ops::{Facts, NEWEST_OPSET, Signature};
use onnxsmith_rewrite::{Diagnostic, FixKind};

use crate::meaning::{OLDEST_LIKELY_OPSET, is_same, read_at};
use crate::readings::{computes, settle_readings};
use crate::structure::at;

const ADVICE: &str =
    "if you know the opset that the nodes are written in, give it with --assume-opset";

/// Makes the imports those that the sorted nodes need. Among default opsets that fit equally well,
/// the nearest to `usual` is taken.
pub fn check_imports(model: &mut Model, usual: i64) -> Vec<Diagnostic> {
    let mut found = respell_default_domain(model);
    found.extend(drop_conflicts(model));
    let nodes = model.graph.nodes_within(BodyId::MAIN);
    let mut domains: BTreeSet<_> =
        nodes.iter().map(|&node| &model.graph[node].domain).cloned().collect();
    if model.opsets.is_empty() || model.opset().is_some() {
        domains.insert(String::new());
    }
    for domain in &domains {
        found.extend(check_domain(model, domain, usual));
    }
    let is_idle_and_unknown = |import: &mut OpsetImport| {
        let is_unknown =
            newest_version(&import.domain).is_some_and(|newest| import.version > newest);
        is_unknown && !domains.contains(&import.domain) && !is_default_domain(&import.domain)
    };
    found.extend(model.opsets.extract_if(.., is_idle_and_unknown).map(|import| {
        let message = format!("{} has no version {}", import.domain, import.version);
        Diagnostic::error("unknown-opset", message)
            .fixed(FixKind::Exact, "dropped it, as no node uses it")
    }));
    found
}

/// `None` for a domain that is not ONNX's own.
fn newest_version(domain: &str) -> Option<i64> {
    if is_default_domain(domain) {
        return Some(NEWEST_OPSET);
    }
    let operators = Signature::operators()
        .filter(|&(known, _)| known == domain && domain.starts_with("ai.onnx"));
    operators.filter_map(|(_, name)| Some(Signature::history(domain, name).last()?.since)).max()
}

fn respell_default_domain(model: &mut Model) -> Vec<Diagnostic> {
    let graph = &mut model.graph;
    let mut nodes = graph.nodes_within(BodyId::MAIN);
    nodes.retain(|&node| graph[node].domain == "ai.onnx");
    let respell = |node: NodeId| {
        let message = "onnx.checker finds the standard's operators only under the empty domain";
        let diagnostic =
            at(Diagnostic::warning("domain-spelling", message.into()), graph, node, &[]);
        graph.amend_node(node, Node { domain: String::new(), ..graph[node].clone() });
        diagnostic.fixed(FixKind::Exact, "emptied the node's domain")
    };
    nodes.into_iter().map(respell).collect()
}

pub(crate) fn key(domain: &str) -> &str {
    if is_default_domain(domain) { "" } else { domain }
}

pub(crate) fn describe(domain: &str) -> String {
    if is_default_domain(domain) {
        "the default domain".into()
    } else {
        format!("the domain {}", quote_name(domain))
    }
}

fn drop_conflicts(model: &mut Model) -> Vec<Diagnostic> {
    let last: HashMap<_, _> =
        model.opsets.iter().map(|it| (key(&it.domain).to_owned(), it.version)).collect();
    let conflicts =
        model.opsets.extract_if(.., |import| last[key(&import.domain)] != import.version);
    let report = |import: OpsetImport| {
        let (domain, kept) = (describe(&import.domain), last[key(&import.domain)]);
        let message = format!("{domain} is imported at both {} and {kept}", import.version);
        Diagnostic::warning("duplicate-opset", message)
            .fixed(FixKind::Assumed, "the last entry holds, as in ONNX's checker")
    };
    conflicts.map(report).collect()
}

/// Imports a version, and has these nodes read at it.
fn import(model: &mut Model, domain: &str, version: i64, nodes: &[NodeId]) {
    model.opsets.retain(|import| key(&import.domain) != domain);
    model.opsets.push(OpsetImport { domain: domain.into(), version, ..OpsetImport::default() });
    for &node in nodes {
        model.graph.restate_node(node, version, model.graph[node].attributes.clone());
    }
}

fn check_domain(model: &mut Model, domain: &str, usual: i64) -> Option<Diagnostic> {
    let listed = model.opsets.iter().find(|it| key(&it.domain) == domain).map(|it| it.version);
    let mut nodes = model.graph.nodes_within(BodyId::MAIN);
    nodes.retain(|&node| model.graph[node].domain == domain);
    // The nodes of an inlined function have its opsets, and may have brought the import with them.
    let is_stamped = |node: &NodeId| model.graph[*node].opset.is_some();
    let given = listed.filter(|&version| version > 0 && nodes.iter().all(is_stamped));
    nodes.retain(|&node| {
        model.graph[node].opset.is_none_or(|opset| opset <= 0 || Some(opset) == given)
    });
    let missing = Diagnostic::error(
        "missing-opset",
        format!("the model imports no opset of {}", describe(domain)),
    );
    let Some(newest) = newest_version(domain) else {
        return listed.is_none().then(|| {
            import(model, domain, 1, &nodes);
            missing.fixed(FixKind::Assumed, "it is version 1")
        });
    };
    let fits = |&node: &NodeId| {
        Signature::of(&model.graph[node]).and_then(|it| it.check_form(&model.graph[node])).is_ok()
    };
    let diagnostic = match given {
        None => missing,
        Some(opset) if opset > newest => {
            let message = format!(
                "the model has opset {opset} of {}, and onnxsmith knows 1 to {newest}",
                describe(domain)
            );
            let diagnostic = Diagnostic::error("unknown-opset", message);
            return Some(if domain.is_empty() { diagnostic.note(ADVICE) } else { diagnostic });
        }
        // The rules mend single nodes of the default domain. No other can be converted.
        Some(_) if domain.is_empty() || nodes.iter().all(fits) => return None,
        Some(opset) => {
            let message = format!("the nodes of {} do not fit its opset {opset}", describe(domain));
            Diagnostic::error("wrong-opset", message)
        }
    };

    let (faults, best) = best_versions(model, domain, &nodes, newest, usual);
    let aim = listed.filter(|&it| it > 0).unwrap_or(if domain.is_empty() { usual } else { 1 });
    let chosen = *best.iter().min_by_key(|version| version.abs_diff(aim))?;
    if let Some(given) = given.filter(|_| faults > 0) {
        import(model, domain, given, &nodes);
        return None;
    }
    import(model, domain, chosen, &nodes);
    if !domain.is_empty() {
        // Their later versions only add to what the earlier ones take.
        let assumption = format!("it is opset {chosen}, the nearest that fits the nodes");
        return Some(diagnostic.fixed(FixKind::Assumed, assumption));
    }
    // A node that fits only one of two versions is read in the same way at both, by the rules.
    let mut mended = model.clone();
    let facts = settle_readings(&mut mended, chosen, &[]).facts;
    let graph = &mended.graph;
    let difference = best.iter().find_map(|&other| {
        let differs = |node: &Node| {
            !is_same(graph, &facts, node, chosen, other)
                && [chosen, other].iter().all(|&version| !is_faulty(&facts, node, version))
        };
        Some((other, *nodes.iter().find(|&&node| differs(&graph[node]))?))
    });
    let Some((other, node)) = difference else {
        let assumption = format!("it is opset {chosen}: all that fit the nodes mean the same");
        return Some(diagnostic.fixed(FixKind::Assumed, assumption));
    };
    let verb = computes(graph, &facts, node);
    let note = format!(
        "the nodes fit opset {chosen}, and also {other}, where this one {verb} something else"
    );
    Some(diagnostic.at(graph, &facts, node, &[]).note(note).note(ADVICE))
}

fn is_faulty(facts: &Facts, node: &Node, version: i64) -> bool {
    Signature::at(node, version).is_err()
        || read_at(facts, node, version).fault.is_some_and(|fault| fault.is_invalid())
}

/// The fewest faults that the nodes have at any version of their domain, and those versions.
fn best_versions(
    model: &mut Model,
    domain: &str,
    nodes: &[NodeId],
    newest: i64,
    usual: i64,
) -> (usize, Vec<i64>) {
    let mut counts: Vec<(i64, usize)> = Vec::new();
    for version in 1..=newest {
        let changes_here = |&node: &NodeId| {
            let history = Signature::history(domain, &model.graph[node].op_type);
            history.iter().any(|signature| signature.since == version)
        };
        let earlier =
            counts.last().map(|&(_, count)| count).filter(|_| !nodes.iter().any(changes_here));
        let count = earlier.unwrap_or_else(|| {
            import(model, domain, version, nodes);
            let facts = Facts::of(&model.graph);
            // An operator that does not exist weighs more than one of another form.
            let weight = |node: &Node| {
                usize::from(is_faulty(&facts, node, version))
                    + usize::from(Signature::at(node, version).is_err())
            };
            nodes.iter().map(|&node| weight(&model.graph[node])).sum()
        });
        counts.push((version, count));
    }
    if domain.is_empty() {
        counts.retain(|&(version, count)| version >= OLDEST_LIKELY_OPSET || count == 0);
    }
    let fewest = counts.iter().map(|&(_, count)| count).min().unwrap_or(0);
    let mut best: Vec<_> =
        counts.into_iter().filter(|&(_, count)| count == fewest).map(|(it, _)| it).collect();
    if domain.is_empty() && usual == 1 && best[0] == 1 {
        // Before IR version 3 there were no imports, and only one opset.
        best.truncate(1);
    } else if domain.is_empty() && best.last() >= Some(&OLDEST_LIKELY_OPSET) {
        best.retain(|&version| version >= OLDEST_LIKELY_OPSET);
    }
    (fewest, best)
}

//! Finds the tensors of a model for which the arrays of a dump stand.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, ValueId};

/// What is left of a name once a tool has made a file's name or an identifier of it.
fn simplified(name: &str) -> String {
    let words = name.strip_suffix(":0").unwrap_or(name).split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// For each name, the value of the main graph. It is the tensor's name or else the node's, exactly or
/// else simplified. A name that could mean several values means none.
pub(super) fn resolve(graph: &Graph, names: &[&str]) -> Vec<Option<ValueId>> {
    let own = graph.values().filter(|&value| graph[value].body == BodyId::MAIN);
    let tensors: Vec<_> = own.map(|value| (&*graph[value].name, value)).collect();
    let nodes =
        graph.nodes(BodyId::MAIN).filter_map(|id| Some((&*graph[id].name, graph[id].output(0)?)));
    let nodes: Vec<_> = nodes.filter(|(name, _)| !name.is_empty()).collect();
    let (mut found, mut decided) = (vec![None; names.len()], vec![false; names.len()]);
    let mut taken = HashSet::new();
    for spell in [str::to_owned, simplified] {
        for known in [&tensors, &nodes] {
            let mut table: HashMap<_, Vec<_>> = HashMap::new();
            for &(name, value) in known.iter().filter(|(_, value)| !taken.contains(value)) {
                table.entry(spell(name)).or_default().push(value);
            }
            for (index, name) in names.iter().enumerate() {
                if let Some(values) = table.get(&spell(name)).filter(|_| !decided[index]) {
                    decided[index] = true;
                    found[index] = Some(values[0]).filter(|_| values.len() == 1);
                    taken.extend(found[index]);
                }
            }
        }
    }
    found
}

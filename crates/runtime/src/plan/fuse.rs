//! Groups nodes into steps. A step takes the place of its last node, where all its inputs exist.

use std::collections::HashMap;

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::Facts;

use super::{Member, Step};
use crate::steps::{Site, Work};

pub(super) fn steps(graph: &Graph, facts: &Facts, members: Vec<Member>) -> Vec<Step> {
    let mut steps = group(graph, facts, members);
    merge(graph, facts, &mut steps, Work::absorb);
    merge(graph, facts, &mut steps, Work::chain);
    steps.into_iter().flatten().collect()
}

/// Lets each step take in the sole reader of its result, if `take_in` agrees.
fn merge(
    graph: &Graph,
    facts: &Facts,
    steps: &mut [Option<Step>],
    take_in: fn(&mut Work, &Facts, ValueId, &Work, ValueId) -> Option<()>,
) {
    let mut owners = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        owners
            .extend(step.iter().flat_map(|step| &step.members).map(|member| (member.node, index)));
    }
    let sole_reader = |value: ValueId| {
        let mut readers = graph.consumers(value).map(|node| owners.get(&node).copied());
        let first = readers.next()?;
        first.filter(|_| !graph.is_output(value) && readers.all(|other| other == first))
    };
    // A step that takes in its reader moves to the reader's place, and is met again there.
    for index in 0..steps.len() {
        let (done, later) = steps.split_at_mut(index + 1);
        if let Some(step) = &mut done[index]
            && let [Some(value)] = step.last().outputs[..]
            && let Some(place) = sole_reader(value).map(|reader| &mut later[reader - index - 1])
            && let Some(reader) = place
            && let [Some(result)] = reader.last().outputs[..]
            && take_in(&mut step.work, facts, value, &reader.work, result).is_some()
        {
            step.members.append(&mut reader.members);
            *place = done[index].take();
        }
    }
}

/// Chooses the work for each node. Going backwards lets a pattern win over the parts of it.
fn group(graph: &Graph, facts: &Facts, members: Vec<Member>) -> Vec<Option<Step>> {
    let places: HashMap<NodeId, usize> =
        members.iter().enumerate().map(|(place, member)| (member.node, place)).collect();
    let mut members: Vec<Option<Member>> = members.into_iter().map(Some).collect();
    let mut steps = Vec::new();
    for place in (0..members.len()).rev() {
        let Some(member) = &members[place] else { continue };
        let site = Site { graph, facts, node: member.node, call: &member.call };
        let free_place =
            |node: &NodeId| places.get(node).copied().filter(|&place| members[place].is_some());
        let (work, mut taken) = Work::candidates(site)
            .find_map(|found| {
                Some((found.operator, found.nodes.iter().map(free_place).collect::<Option<_>>()?))
            })
            .unwrap_or((Work::Eager, vec![place]));
        taken.sort_unstable();
        let members = taken.into_iter().filter_map(|place| members[place].take()).collect();
        steps.push(Some(Step::new(work, members)));
    }
    steps.reverse();
    steps
}

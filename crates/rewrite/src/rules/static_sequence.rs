use onnxsmith_graph::{Node, ValueId};
use onnxsmith_ops::operators::{
    Concat, ConcatFromSequence, Gather, Identity, Reshape, SequenceAt, SequenceConstruct,
    SequenceEmpty, SequenceErase, SequenceInsert, SequenceLength, Slice, SplitToSequence, Squeeze,
    Unsqueeze,
};
use onnxsmith_ops::{Builder, Call, Dim, Operands, Result, Signature, Toolchain, Written, ensure};
use onnxsmith_tensor::Tensor;

use crate::dissolve::stack;
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "static-sequence",
    scope: Scope::Always,
    manual: "\
The target or the opset has no sequences, and this node reads one whose items are all known: a Python
list that the exporter kept, say, or the result of `split`.

The fix is exact: the node reads the items themselves, and the sequence goes. A position that comes from
the data becomes a Gather, if the items have one shape.",
    elsewhere: &[],
    find,
};

const MOST_ITEMS: usize = 256;

#[derive(Clone, Copy)]
enum Item {
    Whole(ValueId),
    Part { of: ValueId, split: SplitToSequence, start: i64, end: i64 },
}

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let join = call.get::<ConcatFromSequence>();
    let (picks, counts) =
        (call.get::<SequenceAt>().is_some(), call.get::<SequenceLength>().is_some());
    if !(picks || counts || join.is_some()) {
        return None;
    }
    let (items, makers) = items(site, call.value(0)?)?;
    let lacking = std::iter::once(site.node).chain(makers).find(|node| !is_taken(site, node))?;
    let is_constant = call.value(1).is_none_or(|position| site.facts[position].tensor().is_some());
    let picked =
        if picks && is_constant { Some(items[place(site, call, 1, items.len())?]) } else { None };
    let edit = site.replace(|b| match (join, picked) {
        (Some(join), _) => {
            let axis = b.ints(&[join.axis]);
            let part = |&item: &Item| {
                let value = build(b, item)?;
                if join.stacks { b.add(Unsqueeze, [value, axis]) } else { Ok(value) }
            };
            let parts = items.iter().map(part).collect::<Result<Vec<_>>>()?;
            ensure!(!parts.is_empty(), Operands, "the sequence is empty");
            b.add_all(Concat { axis: join.axis }, parts.into_iter().collect::<Operands<_>>())
        }
        (_, Some(item)) => Ok(vec![build(b, item)?]),
        _ if picks => {
            let parts = items.iter().map(|&item| build(b, item)).collect::<Result<Vec<_>>>()?;
            let shapes = || parts.iter().map(|&part| &b.fact(part).shape);
            let are_alike = shapes().all(|shape| shape.is_some() && Some(shape) == shapes().next());
            ensure!(are_alike, Unsupported, "the data picks one of items that differ in shape");
            let (all, scalar) = (stack(b, &parts, 0)?, b.ints(&[]));
            let mut position = b.operands(call)[1];
            if b.fact(position).rank()? > 0 {
                position = b.add(Reshape::default(), [position, scalar])?;
            }
            b.add_all(Gather { axis: 0 }, [all, position])
        }
        _ => Ok(vec![b.constant(Tensor::scalar(items.len() as i64))]),
    });
    let finding = Finding::error(format!("{} has no {}", site.goal.name(), lacking.op_type));
    Some(finding.patch(FixKind::Exact, "read the items without the sequence", edit))
}

fn is_taken(site: &Site, node: &Node) -> bool {
    let inputs = Operands(node.inputs.clone()).map(|&value| &site.facts[value]);
    Signature::at(node, site.goal.opset).is_ok()
        && site.goal.price(&Written { node, inputs, outputs: &[] }).is_ok()
}

/// A constant position among `places`, where the default is the last.
fn place(site: &Site, call: &Call, operand: usize, places: usize) -> Option<usize> {
    let Some(position) = call.value(operand) else { return places.checked_sub(1) };
    let position = *site.facts[position].ints().ok()?.first()?;
    let len = places - usize::from(call.get::<SequenceInsert>().is_some());
    usize::try_from(if position < 0 { position + len as i64 } else { position })
        .ok()
        .filter(|&at| at < places)
}

/// Follows a sequence back to where it was made, and replays the changes to it. Returns its items,
/// and the nodes on the way.
fn items<'a>(site: &Site<'a>, mut sequence: ValueId) -> Option<(Vec<Item>, Vec<&'a Node>)> {
    let (mut changes, mut makers) = (Vec::new(), Vec::new());
    let mut items = loop {
        // The Facts have the items of short sequences only, which bounds this walk.
        site.facts[sequence].items().filter(|_| changes.len() < 4 * MOST_ITEMS)?;
        let maker = &site.graph[site.graph.producer(sequence)?];
        makers.push(maker);
        let call = Call::read(maker).ok()?;
        if call.get::<SequenceEmpty>().is_some() || call.get::<SequenceConstruct>().is_some() {
            break (0..).map_while(|index| call.value(index)).map(Item::Whole).collect();
        } else if let Some(&split) = call.get::<SplitToSequence>() {
            break parts(site, &call, split)?;
        }
        sequence = call.value(0)?;
        changes.push(call);
    };
    for call in changes.iter().rev() {
        if call.get::<SequenceInsert>().is_some() {
            items.insert(place(site, call, 2, items.len() + 1)?, Item::Whole(call.value(1)?));
        } else if call.get::<SequenceErase>().is_some() {
            items.remove(place(site, call, 1, items.len())?);
        } else {
            call.get::<Identity>()?;
        }
    }
    Some((items, makers))
}

fn parts(site: &Site, call: &Call, split: SplitToSequence) -> Option<Vec<Item>> {
    let sizes =
        call.with_facts(|value| &site.facts[value], |inputs| split.sizes(inputs, MOST_ITEMS));
    let (of, mut end) = (call.value(0)?, 0i64);
    let part = |size: Dim| {
        let start = end;
        end = end.checked_add(size.number()?)?;
        Some(Item::Part { of, split, start, end })
    };
    sizes.ok()??.into_iter().map(part).collect()
}

fn build(b: &mut Builder, item: Item) -> Result<ValueId> {
    let (of, split, start, end) = match item {
        Item::Whole(value) => return Ok(value),
        Item::Part { of, split, start, end } => (of, split, start, end),
    };
    let [start, end, axis] = [start, end, split.axis].map(|number| b.ints(&[number]));
    let part = b.add(Slice, [of, start, end, axis])?;
    if split.keeps_axis { Ok(part) } else { b.add(Squeeze, [part, axis]) }
}

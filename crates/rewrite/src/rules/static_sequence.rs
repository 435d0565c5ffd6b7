use onnxsmith_graph::ValueId;
use onnxsmith_ops::operators::{
    Concat, ConcatFromSequence, Identity, SequenceAt, SequenceConstruct, SequenceEmpty,
    SequenceErase, SequenceInsert, SequenceLength, Slice, SplitToSequence, Squeeze, Unsqueeze,
};
use onnxsmith_ops::{Builder, Call, Dim, Operands, Result, Signature, Toolchain, ensure};
use onnxsmith_tensor::Tensor;

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "static-sequence",
    scope: Scope::Always,
    manual: "\
The target or the opset has no sequences, and this node reads one whose items are all known: a Python
list that the exporter kept, say, or the result of `split`.

The fix is exact: the node reads the items themselves, and the sequence goes.",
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
    if !(picks || counts || join.is_some())
        || Signature::at(site.node, site.goal.opset).is_ok()
            && site.goal.price(&site.written()).is_ok()
    {
        return None;
    }
    let items = items(site, call.value(0)?)?;
    let picked = if picks { Some(items[place(site, call, 1, items.len())?]) } else { None };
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
        _ => Ok(vec![b.constant(Tensor::scalar(items.len() as i64))]),
    });
    let finding = Finding::error(format!("{} has no {}", site.goal.name(), site.node.op_type));
    Some(finding.patch(FixKind::Exact, "read the items without the sequence", edit))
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

/// Follows a sequence back to where it was made, and replays the changes to it.
fn items(site: &Site, mut sequence: ValueId) -> Option<Vec<Item>> {
    let mut changes = Vec::new();
    let mut items = loop {
        // The Facts have the items of short sequences only, which bounds this walk.
        site.facts[sequence].items().filter(|_| changes.len() < 4 * MOST_ITEMS)?;
        let call = Call::read(&site.graph[site.graph.producer(sequence)?]).ok()?;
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
    Some(items)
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

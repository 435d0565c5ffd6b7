//! Infers the shapes before a node again, with one size for each window however often it is cut.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::operators::{CastLike, Expand, Flatten, Identity, Reshape, Squeeze, Unsqueeze};
use onnxsmith_ops::{Call, Contents, Dim, Fact, Facts, Operands, Reading};

use super::window::{Bound, Extent, Window};
use crate::elementwise::is_elementwise;

/// A mask is made from tables of the axis's size, whose numbers a float must hold.
const LONGEST_AXIS: usize = 1 << 22;

pub(crate) struct Regions<'a> {
    pub(super) graph: &'a Graph,
    pub(super) facts: &'a Facts,
    windows: Vec<Window>,
    /// The Facts of the values that depend on a window.
    inside: HashMap<ValueId, Fact>,
    /// For the output of each Reshape that keeps its windows, the shape of its data.
    pub(super) regrouped: HashMap<ValueId, Vec<Dim>>,
    /// For each dynamic size outside the windows, a value and an axis that have it.
    pub(super) whole_axes: Vec<(Dim, ValueId, usize)>,
}

/// Whether the node is a Slice whose bounds depend on the elements of some tensor.
pub fn has_bounds_from_data(graph: &Graph, facts: &Facts, node: NodeId) -> bool {
    let is_data = |bounds: ValueId| {
        !facts[bounds].sizes().is_ok_and(|sizes| sizes.iter().all(Dim::is_from_sizes))
    };
    graph[node].is("Slice") && (1..3).filter_map(|index| graph[node].input(index)).any(is_data)
}

/// Whether each element stays at its place, so that a window passes through.
pub(super) fn keeps_places(call: &Call) -> bool {
    is_elementwise(call) || call.get::<CastLike>().is_some() || call.get::<Identity>().is_some()
}

impl<'a> Regions<'a> {
    /// `None` if no window reaches the node.
    pub(crate) fn before(graph: &'a Graph, facts: &'a Facts, last: NodeId) -> Option<Regions<'a>> {
        let (windows, inside, regrouped, whole_axes) = Default::default();
        let mut regions = Regions { graph, facts, windows, inside, regrouped, whole_axes };
        for node in ancestry(graph, last) {
            let mut inputs = graph[node].inputs.iter().flatten();
            if inputs.any(|&it| regions.contains(it)) || has_bounds_from_data(graph, facts, node) {
                regions.infer(node);
            }
        }
        let is_reached = graph[last].output(0).is_some_and(|output| regions.contains(output));
        (is_reached && !regions.windows.is_empty()).then_some(regions)
    }

    pub(super) fn contains(&self, value: ValueId) -> bool {
        self.inside.contains_key(&value)
    }

    pub(super) fn fact(&self, value: ValueId) -> &Fact {
        self.inside.get(&value).unwrap_or(&self.facts[value])
    }

    pub(super) fn window(&self, dim: &Dim) -> Option<&Window> {
        self.windows.iter().find(|window| window.length == *dim)
    }

    /// Whether the size is the same for all data.
    pub(super) fn is_whole(&self, dim: &Dim) -> bool {
        dim.is_named() || self.whole_axes.iter().any(|(whole, ..)| whole == dim)
    }

    /// Whether no window is left in the value's shape.
    pub(crate) fn has_whole_shape(&self, value: ValueId) -> bool {
        self.fact(value).dims().is_ok_and(|dims| dims.iter().all(|dim| self.is_whole(dim)))
    }

    /// Whether the value holds sizes that depend on windows.
    pub(crate) fn holds_lengths(&self, value: ValueId) -> bool {
        matches!(&self.fact(value).contents, Contents::Sizes(sizes)
            if sizes.iter().any(|size| size.is_from_sizes() && !self.is_whole(size)))
    }

    /// The size that an axis has once it is padded.
    pub(super) fn padded(&self, dim: &Dim) -> Dim {
        self.window(dim).map_or_else(|| dim.clone(), |window| window.size.into())
    }

    fn infer(&mut self, id: NodeId) {
        let node = &self.graph[id];
        for &input in node.inputs.iter().flatten().filter(|it| !self.inside.contains_key(it)) {
            let dims = self.facts[input].dims().unwrap_or_default().iter().enumerate();
            let dynamic = dims.filter(|(_, dim)| dim.number().is_none());
            self.whole_axes.extend(dynamic.map(|(axis, dim)| (dim.clone(), input, axis)));
        }
        let Reading { call, mut outputs, .. } = Reading::of(node, |value| self.fact(value));
        if let (Some(call), Some(output)) = (call, node.output(0))
            && let Some(shape) = &mut outputs[0].shape
        {
            let inputs = call.with_facts(|it| self.fact(it), |it| it.map(|&fact| fact.clone()));
            if node.is("Slice") {
                self.open_windows(&call, &inputs, shape);
            } else if call.get::<Expand>().is_some() {
                let operands = [inputs[0].shape.clone(), inputs[1].sizes().ok()];
                self.broadcast(operands.iter().flatten(), shape);
            } else if keeps_places(&call) && call.get::<CastLike>().is_none() {
                self.broadcast(inputs.iter().filter_map(|fact| fact.shape.as_ref()), shape);
            } else if let Some(source) = self.reshaped_from(&call)
                && let Some(regrouped) = self.regroup(&source, shape)
            {
                *shape = regrouped;
                self.regrouped.insert(output, source);
            }
        }
        let given = node.outputs.iter().zip(outputs);
        self.inside.extend(given.filter_map(|(value, fact)| Some(((*value)?, fact))));
    }

    fn length_of(&mut self, size: usize, extent: Extent) -> Dim {
        let is_same =
            |it: &&Window| it.size == size && it.extent.equals(&extent, self.graph, self.facts);
        if let Some(window) = self.windows.iter().find(is_same) {
            return window.length.clone();
        }
        let length = Dim::unknown();
        self.windows.push(Window { length: length.clone(), size, extent });
        length
    }

    /// The axis, the bounds and the step of each cut of a Slice.
    pub(super) fn cuts(&self, call: &Call) -> Option<Vec<(usize, [Bound; 2], i64)>> {
        let inputs = call.with_facts(|it| self.fact(it), |it| it.map(|&fact| fact.clone()));
        let count = inputs[1].fixed_len().filter(|&count| Some(count) <= inputs[0].rank().ok())?;
        let list =
            |index, default: Vec<i64>| inputs.get(index).map_or(Ok(default), Fact::ints).ok();
        let (axes, steps) = (list(3, (0..count as i64).collect())?, list(4, vec![1; count])?);
        let bound = |operand: usize, element: usize| {
            Some(match inputs[operand].sizes().ok()?.get(element)?.number() {
                Some(number) => Bound::Fixed(number),
                None => Bound::of(self.graph, self.facts, call.value(operand)?, element),
            })
        };
        let cut = |at: usize| {
            let axis = inputs[0].axis(*axes.get(at)?).ok()?;
            Some((axis, [bound(1, at)?, bound(2, at)?], *steps.get(at)?))
        };
        (0..count).map(cut).collect()
    }

    fn open_windows(&mut self, call: &Call, inputs: &Operands<Fact>, shape: &mut [Dim]) {
        for (axis, [start, end], step) in self.cuts(call).unwrap_or_default() {
            let size = inputs[0].dims().ok().and_then(|dims| dims[axis].size());
            if let (Some(size @ 1..=LONGEST_AXIS), 1..) = (size, step)
                && !self.is_whole(&shape[axis])
            {
                let step = usize::try_from(step).map_or(size, |step| step.min(size));
                shape[axis] = self.length_of(size, Extent::Range { start, end, step });
            }
        }
    }

    /// Gives a window of its own to each axis on which two meet.
    fn broadcast<'s>(&mut self, operands: impl Iterator<Item = &'s Vec<Dim>>, shape: &mut [Dim]) {
        let operands: Vec<_> = operands.collect();
        for (back, dim) in shape.iter_mut().rev().enumerate() {
            let met = operands.iter().filter_map(|dims| dims.iter().rev().nth(back));
            let mut met: Vec<_> = met.filter(|&dim| *dim != Dim::ONE).cloned().collect();
            met.sort();
            met.dedup();
            let sizes: Option<Vec<_>> = met.iter().map(|it| Some(self.window(it)?.size)).collect();
            if let Some(size) = sizes.and_then(|sizes| sizes.into_iter().max()) {
                let joined =
                    met.into_iter().reduce(|a, b| self.length_of(size, Extent::Broadcast(a, b)));
                *dim = joined.expect("there is a size for each");
            }
        }
    }

    /// The shape of the data, if the node only gives it another.
    fn reshaped_from(&self, call: &Call) -> Option<Vec<Dim>> {
        let (data, is_reshape) = (call.value(0)?, call.get::<Reshape>().is_some());
        let dims = self.fact(data).shape.clone()?;
        if !is_reshape {
            let others = [call.get::<Flatten>().is_some(), call.get::<Unsqueeze>().is_some()];
            // Without axes, Squeeze would drop a window that happens to have one element.
            let squeezes = call.get::<Squeeze>().is_some() && call.operands.get(1).is_some();
            return (others.contains(&true) || squeezes).then_some(dims);
        }
        // An Expand gives at least the shape that it is asked for. If a Reshape then takes that
        // many elements, it gave exactly that shape, or the model fails.
        let expanded = self.graph.producer(data).filter(|&node| self.graph[node].is("Expand"));
        let wanted = expanded.and_then(|node| self.fact(self.graph[node].input(1)?).sizes().ok());
        let count = self.fact(call.value(1)?).sizes().ok().map(|sizes| Dim::product(&sizes));
        let is_exact = |it: &Vec<Dim>| it.len() == dims.len() && Some(Dim::product(it)) == count;
        Some(wanted.filter(is_exact).unwrap_or(dims))
    }

    /// The new shape, if each window stays an axis or is flattened with its neighbours.
    fn regroup(&mut self, source: &[Dim], target: &[Dim]) -> Option<Vec<Dim>> {
        let mut rest = source.iter().filter(|&dim| *dim != Dim::ONE);
        let mut shape = Vec::new();
        // What is left of an axis of fixed size that is being split.
        let mut spare = 1;
        for dim in target {
            if let Some(size @ 1..) = dim.size() {
                while spare % size != 0 {
                    spare = rest.next()?.size()?.checked_mul(spare)?;
                }
                spare /= size;
                shape.push(dim.clone());
                continue;
            }
            let mut parts = Vec::from_iter((spare != 1).then(|| Dim::from(spare)));
            spare = 1;
            while Dim::product(&parts) != *dim {
                parts.push(rest.next()?.clone());
            }
            if parts.len() == 1 || parts.iter().all(|part| self.is_whole(part)) {
                shape.push(dim.clone());
                continue;
            }
            let sizes: Vec<_> = parts.iter().map(|part| self.padded(part)).collect();
            let size = Dim::product(&sizes).size()?;
            shape.push(self.length_of(size, Extent::Flattened(parts)));
        }
        (spare == 1 && rest.next().is_none()).then_some(shape)
    }
}

/// A node and all that it depends on, each after those whose outputs it reads.
fn ancestry(graph: &Graph, last: NodeId) -> Vec<NodeId> {
    let (mut order, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(last, false)]);
    while let Some((node, is_ready)) = pending.pop() {
        if is_ready {
            order.push(node);
        } else if seen.insert(node) {
            pending.push((node, true));
            let inputs = graph[node].inputs.iter().flatten();
            pending.extend(inputs.filter_map(|&input| Some((graph.producer(input)?, false))));
        }
    }
    order
}

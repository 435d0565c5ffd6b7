//! Builds the whole tensor that stands for a value with windows.
//!
//! It has the value's rank. An axis along which nothing varies may be left at size 1, so that the
//! index tensors and the fillers of an assignment are never written out.

use std::collections::HashMap;

use onnxsmith_graph::ValueId;
use onnxsmith_ops::interpreter::describe_node;
use onnxsmith_ops::operators::{
    Arithmetic, Binary, Cast, CastLike, Concat, ConstantOfShape, Expand, Gather, GlobalPool,
    Reduce, ScatterElements, ScatterND, Slice, Transpose,
};
use onnxsmith_ops::{Builder, Call, Contents, Dim, Operand, Operands, Result, ensure, fault};
use onnxsmith_tensor::{DType, Tensor};

use super::regions::{Regions, keeps_places};

/// The nodes between a slice and the end of its window are followed by recursion.
const MOST_LEVELS: usize = 128;

pub(crate) struct Padded<'r, 'a> {
    pub(super) regions: &'r Regions<'r>,
    pub(super) b: &'r mut Builder<'a>,
    built: HashMap<ValueId, Result<ValueId>>,
    level: usize,
}

impl<'r, 'a> Padded<'r, 'a> {
    pub(crate) fn new(regions: &'r Regions<'r>, b: &'r mut Builder<'a>) -> Self {
        Padded { regions, b, built: HashMap::new(), level: 0 }
    }

    /// A value without windows, exactly as the model has it.
    pub(crate) fn exact(&mut self, value: ValueId) -> Result<ValueId> {
        if !self.regions.contains(value) {
            return Ok(value);
        }
        ensure!(self.regions.has_whole_shape(value), Unsupported, "{}", self.obstacle(value));
        let (x, dims) = (self.padded(value)?, self.dims(value)?);
        self.filled(x, dims, |_| true)
    }

    pub(super) fn dims(&self, value: ValueId) -> Result<&'r [Dim]> {
        self.regions.fact(value).dims()
    }

    /// Says that no mask can stand in for the node that gives the value.
    fn obstacle(&self, value: ValueId) -> String {
        let graph = self.regions.graph;
        let node = graph.producer(value).map(|node| describe_node(graph, &graph[node]));
        format!("no mask can stand in for the slice in {}", node.unwrap_or_default())
    }

    pub(super) fn padded(&mut self, value: ValueId) -> Result<ValueId> {
        let Some(node) = self.regions.graph.producer(value) else { return Ok(value) };
        if !self.regions.contains(value) {
            // Tracing expands what is assigned to the size of the slice that it happened to see.
            let node = &self.regions.graph[node];
            return match (node.input(0).filter(|_| node.is("Expand")), self.dims(value)) {
                (Some(repeated), Ok(dims)) => self.with_rank(repeated, dims.len()),
                _ => Ok(value),
            };
        }
        if let Some(built) = self.built.get(&value) {
            return built.clone();
        }
        ensure!(self.level < MOST_LEVELS, Unsupported, "over {MOST_LEVELS} nodes follow the slice");
        let node = &self.regions.graph[node];
        ensure!(node.bodies().next().is_none(), Unsupported, "the slice goes into a subgraph");
        let position = node.outputs.iter().position(|&output| output == Some(value));
        self.level += 1;
        let built = self
            .known_contents(value)
            .transpose()
            .unwrap_or_else(|| self.apply(&Call::read(node)?, value, position.unwrap_or(0)));
        self.level -= 1;
        self.built.insert(value, built.clone());
        built
    }

    /// A constant, or a list of sizes.
    fn known_contents(&mut self, value: ValueId) -> Result<Option<ValueId>> {
        let (regions, fact) = (self.regions, self.regions.fact(value));
        let is_at_hand = |size: &Dim| {
            size.number().is_some()
                || regions.window(size).is_some()
                || regions.whole_axes.iter().any(|(whole, ..)| whole == size)
        };
        match &fact.contents {
            Contents::Constant(tensor) => Ok(Some(self.b.constant(tensor.clone()))),
            Contents::Sizes(sizes) if sizes.iter().all(is_at_hand) => {
                let list = self.sizes(sizes)?;
                let list = self.b.cast(list, fact.known_dtype()?)?;
                self.reshaped(list, fact.dims()?).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn apply(&mut self, call: &Call, output: ValueId, position: usize) -> Result<ValueId> {
        let mut values = (0..call.operands.0.len()).filter_map(|index| call.value(index));
        let is_whole = |value| self.regions.has_whole_shape(value);
        let has_no_window = values.all(is_whole) && is_whole(output);
        self.apply_to_padded(call, output).or_else(|fault| {
            let operands =
                if has_no_window { self.operands(call, Self::exact)? } else { Err(fault)? };
            self.repeat(call, &operands, position)
        })
    }

    fn apply_to_padded(&mut self, call: &Call, output: ValueId) -> Result<ValueId> {
        let regions = self.regions;
        let refusal = || fault!(Unsupported, "{}", self.obstacle(output));
        let (dims, data) = (self.dims(output)?, call.value(0).ok_or_else(refusal)?);
        if !dims.iter().all(|dim| regions.is_whole(dim) || regions.window(dim).is_some()) {
            return Err(refusal());
        }
        if let Some(source) = regions.regrouped.get(&output) {
            self.regroup(data, source, dims)
        } else if call.get::<Expand>().is_some() {
            let x = self.aligned(data, dims)?;
            self.with_rank(x, dims.len())
        } else if call.get::<ConstantOfShape>().is_some() {
            let one = call.operator.fold(&[Tensor::vector(vec![1i64; dims.len()])].into())?;
            Ok(self.b.constant(one[0].clone()))
        } else if call.get::<CastLike>().is_some() {
            let x = self.padded(data)?;
            self.b.add(Cast::to(regions.fact(output).known_dtype()?), [x])
        } else if keeps_places(call) && !self.may_divide_by_zero(call, output) {
            let operands = self.operands(call, |it, value| it.aligned(value, dims))?;
            self.repeat(call, &operands, 0)
        } else if call.get::<Transpose>().is_some() {
            let x = self.padded(data)?;
            self.repeat(call, &[x].into(), 0)
        } else if call.get::<Slice>().is_some() {
            self.slice(call, data, dims)
        } else if let (Some(&gather), Some(indices)) = (call.get::<Gather>(), call.value(1)) {
            self.gather(gather, data, indices)
        } else if let Some(&concat) = call.get::<Concat>() {
            self.concat(concat, call, output)
        } else if let Some(&reduce) = call.get::<Reduce>() {
            let axes = call.with_facts(|it| regions.fact(it), |it| reduce.reduced_axes(it))?;
            self.reduce(reduce, data, &axes)
        } else if let Some(pool) = call.get::<GlobalPool>() {
            let axes: Vec<_> = (0..dims.len()).map(|axis| axis >= 2).collect();
            self.reduce(Reduce::new(pool.reduction), data, &axes)
        } else if call.get::<ScatterND>().is_some() || call.get::<ScatterElements>().is_some() {
            self.scatter(call)
        } else {
            Err(refusal())
        }
    }

    /// Integers outside a window may be 0, and a runtime that divides by one stops.
    fn may_divide_by_zero(&self, call: &Call, output: ValueId) -> bool {
        use Arithmetic::{Div, Mod, Pow, Rem};
        call.get::<Binary>().is_some_and(|it| matches!(it.function, Div | Mod | Rem | Pow))
            && !self.regions.fact(output).dtype.is_some_and(DType::is_float)
            && call.value(1).is_some_and(|it| self.regions.fact(it).tensor().is_none())
    }

    pub(super) fn operands(
        &mut self,
        call: &Call,
        mut build: impl FnMut(&mut Self, ValueId) -> Result<ValueId>,
    ) -> Result<Operands<ValueId>> {
        let operand = |operand: &Option<Operand>| match operand {
            Some(Operand::Value(value)) => build(self, *value).map(Some),
            Some(Operand::Constant(tensor)) => Ok(Some(self.b.constant(tensor.clone()))),
            None => Ok(None),
        };
        call.operands.0.iter().map(operand).collect::<Result<_>>().map(Operands)
    }

    /// The node's operator on other operands.
    fn repeat(&mut self, call: &Call, operands: &Operands<ValueId>, at: usize) -> Result<ValueId> {
        let outputs = self.b.add_any(&*call.operator, operands)?;
        outputs.get(at).copied().ok_or_else(|| fault!(Unsupported, "an output is missing"))
    }
}

//! One number of a model, as a monotonic function of one element of an earlier tensor.

use onnxsmith_graph::{Graph, ValueId};
use onnxsmith_ops::operators::{
    Arithmetic, Binary, Broadcast, Cast, Clip, Gather, Reshape, Unary, Variadic,
};
use onnxsmith_ops::{Builder, Call, Fact, Facts, Operands, Result, fault};
use onnxsmith_tensor::{DType, Tensor};

/// An element is followed through no larger tensors, and no more nodes.
const MOST_ELEMENTS: usize = 4096;
const MOST_NODES: usize = 256;
/// How far back two sources are compared that are not the same value.
const MOST_COMPARED_LEVELS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Plus(f64),
    SubtractedFrom(f64),
    Times(f64),
    Over(f64),
    Between(f64, f64),
    Round,
    Floor,
    Ceil,
    Cast,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Step {
    function: Function,
    /// The operand.
    from: (ValueId, usize),
    from_float: bool,
    to_float: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Coordinate {
    pub(crate) source: ValueId,
    pub(crate) element: usize,
    /// From the number back to its source.
    steps: Vec<Step>,
}

impl Coordinate {
    /// Follows an element back as far as it goes. The source may turn out to be a constant.
    pub(crate) fn trace(graph: &Graph, facts: &Facts, value: ValueId, element: usize) -> Self {
        let mut found = Coordinate { source: value, element, steps: Vec::new() };
        for _ in 0..MOST_NODES {
            if found.step_back(graph, facts).is_none() {
                break;
            }
        }
        found
    }

    fn step_back(&mut self, graph: &Graph, facts: &Facts) -> Option<()> {
        let (node, result) = (&graph[graph.producer(self.source)?], &facts[self.source]);
        let call = Call::read(node).ok().filter(|_| result.tensor().is_none())?;
        result.fixed_len().filter(|&len| len <= MOST_ELEMENTS)?;
        let (operand, element);
        if call.operator.moves().is_empty() {
            let function;
            (operand, function) = call
                .with_facts(|it| &facts[it], |it| function_of(&call, it, result, self.element))?;
            element = self.element;
            let from = (call.value(operand)?, element);
            let (from_float, to_float) = (is_float(&facts[from.0])?, is_float(result)?);
            // A cast to int32 wraps only what no axis is long enough for.
            if function != Function::Cast || from_float != to_float {
                self.steps.push(Step { function, from, from_float, to_float });
            }
        } else {
            let output = node.outputs.iter().position(|&it| it == Some(self.source))?;
            (operand, element) =
                call.with_facts(|it| &facts[it], |it| moved_from(&call, it, output, self.element))?;
        }
        (self.source, self.element) = (call.value(operand)?, element);
        Some(())
    }

    /// The number, if the source is a constant.
    pub(crate) fn constant(&self, facts: &Facts) -> Option<f64> {
        let elements = facts[self.source].tensor()?.to_vec::<f64>().ok()?;
        Some(self.at(*elements.get(self.element)?))
    }

    /// The same number as a function of the earliest float, if that is rounded to an integer.
    pub(crate) fn rounded_from_float(mut self, facts: &Facts) -> Option<Coordinate> {
        let earliest = self.steps.iter().rposition(|step| step.from_float)?;
        if facts[self.source].dtype != Some(DType::F32) {
            (self.source, self.element) = self.steps[earliest].from;
            self.steps.truncate(earliest + 1);
        }
        self.steps.iter().any(|step| step.from_float && !step.to_float).then_some(self)
    }

    /// The number for a value of the source, with the model's roundings and no integer overflow.
    pub(crate) fn at(&self, source: f64) -> f64 {
        self.steps.iter().rev().fold(source, |x, step| {
            let exact = match step.function {
                Function::Plus(term) => x + term,
                Function::SubtractedFrom(whole) => whole - x,
                Function::Times(factor) => x * factor,
                Function::Over(divisor) => x / divisor,
                Function::Between(low, high) => x.max(low).min(high),
                Function::Round => x.round_ties_even(),
                Function::Floor => x.floor(),
                Function::Ceil => x.ceil(),
                Function::Cast => x,
            };
            if step.to_float { f64::from(exact as f32) } else { exact.trunc() }
        })
    }

    pub(crate) fn may_be_negative(&self) -> bool {
        self.at(f64::NEG_INFINITY).min(self.at(f64::INFINITY)) < 0.0
    }

    /// Whether the two are provably one number.
    pub(crate) fn equals(&self, other: &Coordinate, graph: &Graph, facts: &Facts) -> bool {
        let work = |step: &Step| (step.function, step.to_float);
        self.element == other.element
            && self.steps.iter().map(work).eq(other.steps.iter().map(work))
            && are_equal(graph, facts, [self.source, other.source], MOST_COMPARED_LEVELS)
    }
}

/// `None` for a type that is not followed.
fn is_float(fact: &Fact) -> Option<bool> {
    match fact.dtype? {
        DType::F32 => Some(true),
        DType::I32 | DType::I64 => Some(false),
        _ => None,
    }
}

/// The one computed operand of an element-wise node, and what is done to an element of it.
fn function_of(
    call: &Call,
    inputs: &Operands<&Fact>,
    result: &Fact,
    element: usize,
) -> Option<(usize, Function)> {
    let is_computed = |&index: &usize| inputs.get(index).is_some_and(|it| it.tensor().is_none());
    let operand = (0..inputs.0.len()).find(is_computed)?;
    let len = result.fixed_len().filter(|&len| inputs[operand].fixed_len() == Some(len))?;
    let number = |index: usize| {
        let elements = inputs.get(index)?.tensor()?.to_vec::<f64>().ok()?;
        let at = [(1, 0), (len, element)].into_iter().find(|it| it.0 == elements.len())?.1;
        Some(elements[at]).filter(|number| !number.is_nan())
    };
    let other = || number(1 - operand.min(1)).filter(|it| it.is_finite() && inputs.0.len() == 2);
    let binary = call.get::<Binary>().filter(|it| it.broadcast == Broadcast::Numpy);
    let arithmetic = binary.map(|it| it.function).or(call.get::<Variadic>().map(|it| it.function));
    let function = match (arithmetic, call.get::<Unary>()) {
        (Some(Arithmetic::Add), _) => Function::Plus(other()?),
        (Some(Arithmetic::Sub), _) if operand == 0 => Function::Plus(-other()?),
        (Some(Arithmetic::Sub), _) => Function::SubtractedFrom(other()?),
        (Some(Arithmetic::Mul), _) => Function::Times(other().filter(|&it| it != 0.0)?),
        (Some(Arithmetic::Div), _) if operand == 0 => {
            Function::Over(other().filter(|&it| it != 0.0)?)
        }
        (Some(Arithmetic::Max), _) => Function::Between(other()?, f64::INFINITY),
        (Some(Arithmetic::Min), _) => Function::Between(f64::NEG_INFINITY, other()?),
        (_, Some(Unary::Relu)) => Function::Between(0.0, f64::INFINITY),
        (_, Some(Unary::Neg)) => Function::SubtractedFrom(0.0),
        (_, Some(Unary::Round)) => Function::Round,
        (_, Some(Unary::Floor)) => Function::Floor,
        (_, Some(Unary::Ceil)) => Function::Ceil,
        _ if call.get::<Cast>().is_some() => Function::Cast,
        _ if call.get::<Clip>().is_some() && operand == 0 => {
            let limit = |index, default| inputs.get(index).map_or(Some(default), |_| number(index));
            Function::Between(limit(1, f64::NEG_INFINITY)?, limit(2, f64::INFINITY)?)
        }
        _ => return None,
    };
    Some((operand, function))
}

/// The operand and the element that a node moves to a place, found by moving serial numbers.
fn moved_from(
    call: &Call,
    inputs: &Operands<&Fact>,
    output: usize,
    element: usize,
) -> Option<(usize, usize)> {
    let (mut places, mut tensors) = (Vec::new(), Vec::new());
    for (index, fact) in inputs.0.iter().enumerate() {
        tensors.push(match fact {
            Some(fact) if call.operator.moves().contains(&index) => {
                let first = places.len();
                let len = fact.fixed_len().filter(|len| first + len <= MOST_ELEMENTS)?;
                places.extend((0..len).map(|element| (index, element)));
                let serials = (first as i64..places.len() as i64).collect();
                Some(Tensor::new(&fact.fixed_shape()?, serials).ok()?)
            }
            Some(fact) => Some(fact.tensor()?.clone()),
            None => None,
        });
    }
    let moved = call.operator.fold(&Operands(tensors)).ok()?;
    places.get(*moved.get(output)?.as_slice::<i64>().ok()?.get(element)? as usize).copied()
}

/// Whether two values are one, or come from the same work on equal values.
fn are_equal(graph: &Graph, facts: &Facts, [a, b]: [ValueId; 2], levels: usize) -> bool {
    if let Some((a, b)) = facts[a].tensor().zip(facts[b].tensor()) {
        return a == b;
    }
    let nodes = graph.producer(a).zip(graph.producer(b)).filter(|_| a != b && levels > 0);
    let Some((first, second)) = nodes.map(|(a, b)| (&graph[a], &graph[b])) else { return a == b };
    let operands_are_equal = |pair: (&Option<ValueId>, &Option<ValueId>)| match pair {
        (Some(a), Some(b)) => are_equal(graph, facts, [*a, *b], levels - 1),
        (a, b) => a == b,
    };
    (&first.op_type, &first.domain, first.opset) == (&second.op_type, &second.domain, second.opset)
        && (first.output(0), second.output(0)) == (Some(a), Some(b))
        && first.attributes == second.attributes
        && first.inputs.len() == second.inputs.len()
        && Call::read(first).is_ok_and(|call| call.operator.may_fold())
        && first.inputs.iter().zip(&second.inputs).all(operands_are_equal)
}

/// One element of a tensor, with `rank` axes of size 1. Many toolchains mistreat scalars.
pub(crate) fn pick(
    b: &mut Builder,
    source: ValueId,
    element: usize,
    rank: usize,
) -> Result<ValueId> {
    let len = b.fact(source).fixed_len().ok_or(fault!(Undecided, "it needs a fixed shape"))?;
    let (mut shape, axis) = (vec![1; rank.max(1)], usize::from(rank > 1));
    shape[axis] = len as i64;
    let shape = b.ints(&shape);
    let row = b.add(Reshape::default(), [source, shape])?;
    let index = b.ints(&[element as i64]);
    if len == 1 { Ok(row) } else { b.add(Gather { axis: axis as i64 }, [row, index]) }
}

//! Makes inputs that suit their use: indices in range, masks of 0 and 1, floats at several scales,
//! and more than one size for each dynamic axis.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use onnxsmith_ambient::limits::incidental_tensor_bytes;
use onnxsmith_graph::{Graph, ValueId, quote_name};
use onnxsmith_ops::interpreter::Values;
use onnxsmith_ops::operators::{Binary, Cast, Gather, GatherElements};
use onnxsmith_ops::{Call, Container, Dim, Fact, Facts};
use onnxsmith_tensor::{DType, Datum, Tensor, Text, element_count};

/// The size of a leading dynamic axis, of the first other one, and the step to each further one.
/// Models that fail on small or unequal sizes come to the later rows.
const SIZES: &[(usize, usize, usize)] = &[
    (1, 8, 0),
    (2, 5, 2),
    (3, 3, 0),
    (1, 32, 32),
    (2, 16, 0),
    (1, 1, 0),
    (2, 64, 0),
    (1, 4, 0),
    (2, 2, 0),
    (1, 128, 0),
    (1, 224, 0),
    (1, 256, 0),
];

/// The trials from this one on are a last resort, for a model that takes only long inputs.
pub(crate) const FIRST_LONG_TRIAL: usize = 2 * SIZES.len();
const LONG_SIZES: &[usize] = &[512, 1024, 16_000];
const MOST_LONG_ELEMENTS: usize = 1 << 22;

/// Intervals of floats. Unit noise alone would put every pixel coordinate into one cell.
const SCALES: &[(f64, f64)] =
    &[(-2.0, 2.0), (0.0, 255.0), (-20.0, 20.0), (0.0, 1.0), (-0.1, 0.1), (0.0, 16.0)];

/// Operators with an operand that says how large their result is.
const SIZED_BY_AN_OPERAND: &[(&str, &[usize])] = &[
    ("AffineGrid", &[1]),
    ("CenterCropPad", &[1]),
    ("ConstantOfShape", &[0]),
    ("Expand", &[1]),
    ("Pad", &[1]),
    ("Resize", &[2, 3]),
    ("Tile", &[1]),
    ("Upsample", &[1]),
];

/// What the graph does with an input.
#[derive(Clone, Copy)]
enum Role {
    /// It indexes an axis of this size.
    Index(usize),
    Mask,
    /// It holds sizes or scales, of which large ones would only fill the memory.
    Size,
    Other,
}

pub struct Generator<'a> {
    graph: &'a Graph,
    facts: Facts,
    roles: HashMap<ValueId, Role>,
}

impl<'a> Generator<'a> {
    pub fn new(graph: &'a Graph) -> Generator<'a> {
        let facts = Facts::of(graph);
        let roles = graph
            .required_inputs()
            .map(|port| port.value)
            .map(|value| (value, role(graph, &facts, value)))
            .collect();
        Generator { graph, facts, roles }
    }

    /// Sets of inputs, or why one cannot be made.
    pub fn trials(&self) -> impl Iterator<Item = Result<Values, String>> {
        (0..FIRST_LONG_TRIAL + LONG_SIZES.len()).map(|trial| {
            let mut draw =
                Draw { trial, random: Rng::with_seed(trial as u64), open_axes: Vec::new() };
            let input = |value: ValueId| {
                let role = self.roles.get(&value).copied().unwrap_or(Role::Other);
                let datum = draw.datum(&self.facts[value], role).map_err(|why| {
                    let name = quote_name(&self.graph[value].name);
                    format!("no input {name} can be generated, as {why}; give one with --inputs")
                })?;
                Ok((value, datum))
            };
            self.graph.required_inputs().map(|port| port.value).map(input).collect()
        })
    }
}

/// The choices of one trial.
struct Draw {
    trial: usize,
    random: Rng,
    open_axes: Vec<(Dim, usize)>,
}

impl Draw {
    fn datum(&mut self, fact: &Fact, role: Role) -> Result<Datum, &'static str> {
        const ITEMS: usize = 3;
        match fact.container.as_deref() {
            None => self.tensor(fact, role).map(Datum::from),
            Some(Container::Optional(_)) if self.trial % 2 == 1 => Ok(Datum::Absent),
            Some(Container::Optional(element)) => self.datum(element, role),
            Some(Container::Sequence { element, .. }) => {
                let mut element = element.clone();
                // Exporters seldom declare the rank of a sequence's items.
                if element.container.is_none() && element.shape.is_none() {
                    element.shape = Some(vec![Dim::unknown()]);
                }
                (0..ITEMS).map(|_| self.datum(&element, role)).collect()
            }
            Some(&Container::Map { key, value }) => {
                let keys = match key {
                    Some(DType::String) => Some(Tensor::vector(words().take(ITEMS).collect())),
                    _ => key
                        .and_then(|key| Tensor::vector((0..ITEMS as i64).collect()).cast(key).ok()),
                };
                let values = self.tensor(&Fact::new(value, vec![ITEMS.into()]), role)?;
                Ok(Datum::Map { keys: keys.ok_or("its keys are of an unusual type")?, values })
            }
        }
    }

    fn tensor(&mut self, fact: &Fact, role: Role) -> Result<Tensor, &'static str> {
        let dims = fact.dims().map_err(|_| "it is not a tensor of known rank")?.iter().enumerate();
        let long = self.trial.checked_sub(FIRST_LONG_TRIAL).map(|index| (1, LONG_SIZES[index], 0));
        let sizes = long.unwrap_or(SIZES[self.trial % SIZES.len()]);
        let shape: Vec<_> =
            dims.map(|(axis, dim)| size(dim, axis, sizes, &mut self.open_axes)).collect();
        let fits =
            long.is_none() || element_count(&shape).is_some_and(|len| len <= MOST_LONG_ELEMENTS);
        fits.then(|| fill(fact, &shape, role, self.trial, &mut self.random))
            .flatten()
            .ok_or("it is too large or of an unusual type")
    }
}

/// Numbers, since a Cast may read them.
fn words() -> impl Iterator<Item = Text> {
    (0..).map(|number: u32| number.to_string().into_bytes())
}

/// The size of an axis in one trial. `open_axes` remembers it for other axes of the same name.
fn size(
    dim: &Dim,
    axis: usize,
    (leading, first, step): (usize, usize, usize),
    open_axes: &mut Vec<(Dim, usize)>,
) -> usize {
    if let Some(size) = dim
        .size()
        .or_else(|| open_axes.iter().find(|(known, _)| known == dim).map(|&(_, size)| size))
    {
        return size;
    }
    let size = if axis == 0 { leading } else { first + step * (open_axes.len() % 3) };
    open_axes.push((dim.clone(), size));
    size
}

/// Made-up elements for a tensor about whose use nothing is known.
pub(crate) fn stand_in(fact: &Fact, shape: &[usize], seed: u64) -> Option<Tensor> {
    fill(fact, shape, Role::Mask, 0, &mut Rng::with_seed(seed))
}

fn fill(
    fact: &Fact,
    shape: &[usize],
    role: Role,
    trial: usize,
    random: &mut Rng,
) -> Option<Tensor> {
    let most = incidental_tensor_bytes() / size_of::<f64>();
    let (dtype, len) = (fact.dtype?, element_count(shape).filter(|&len| len <= most)?);
    if dtype == DType::String {
        let known: Vec<_> = words().take(12).collect();
        let texts = (0..len).map(|_| known[random.usize(..known.len())].clone());
        return Tensor::new(shape, texts.collect()).ok();
    }
    if dtype.is_float() {
        let (low, high) =
            if let Role::Size = role { (0.4, 3.0) } else { SCALES[trial % SCALES.len()] };
        let values = (0..len).map(|_| low + (high - low) * random.f64());
        return match dtype {
            DType::F64 => Tensor::new(shape, values.collect()).ok(),
            _ => Tensor::new(shape, values.map(|value| value as f32).collect())
                .and_then(|tensor| tensor.cast(dtype))
                .ok(),
        };
    }
    let (lowest, highest) = dtype.integer_range().unwrap_or((0, 1));
    let (low, high) = match role {
        Role::Index(size) => (0, size.max(1) as i128 - 1),
        Role::Mask => (0, 1),
        Role::Size => [(1, 4), (0, 1), (-2, 3), (1, 8)][trial % 4],
        Role::Other if dtype.bits() == Some(8) => (lowest, highest),
        Role::Other => [(1, 4), (0, 1), (-8, 8), (0, 100)][trial % 4],
    };
    let values = (0..len).map(|_| random.i128(low.max(lowest)..=high.min(highest)) as i64);
    Tensor::new(shape, values.collect()).and_then(|tensor| tensor.cast(dtype)).ok()
}

/// Follows an input through the nodes that only move, cast or shift it.
fn role(graph: &Graph, facts: &Facts, input: ValueId) -> Role {
    let (mut pending, mut seen) = (vec![input], HashSet::from([input]));
    let (mut smallest_axis, mut is_mask) =
        (None::<usize>, graph[input].name.to_lowercase().contains("mask"));
    let mut is_size = false;
    while let Some(value) = pending.pop() {
        for node in graph.consumers(value) {
            let Ok(call) = Call::read(&graph[node]) else { continue };
            let axis = call
                .get::<Gather>()
                .map(|gather| gather.axis)
                .or(call.get::<GatherElements>().map(|gather| gather.axis));
            if let (Some(axis), Some(data)) =
                (axis.filter(|_| call.value(1) == Some(value)), call.value(0))
            {
                let size = facts[data]
                    .axis(axis)
                    .ok()
                    .and_then(|axis| facts[data].dims().ok()?[axis].size());
                smallest_axis = smallest_axis.into_iter().chain(size).min();
            }
            is_size |= SIZED_BY_AN_OPERAND.iter().any(|(name, places)| {
                graph[node].is(name) && places.iter().any(|&place| call.value(place) == Some(value))
            });
            let cast_to = call.get::<Cast>().map(|cast| cast.to);
            is_mask |= cast_to == Some(DType::Bool);
            let is_moved = (0..call.operands.0.len()).any(|index| {
                call.operator.moves().contains(&index) && call.value(index) == Some(value)
            });
            if is_moved
                || cast_to.is_some_and(DType::is_integer)
                || call.get() == Some(&Binary::ADD)
            {
                pending.extend(
                    graph[node].outputs.iter().flatten().filter(|&&output| seen.insert(output)),
                );
            }
        }
    }
    match smallest_axis {
        Some(size) => Role::Index(size),
        None if is_mask => Role::Mask,
        None if is_size => Role::Size,
        None => Role::Other,
    }
}

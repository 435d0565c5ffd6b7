//! Finds, among the tensors of a run, those that are nearest to another, whatever their names.

use std::collections::HashMap;

use onnxsmith_graph::ValueId;
use onnxsmith_ops::interpreter::Values;
use onnxsmith_tensor::Tensor;

use crate::compare::sentinel_threshold;

const SAMPLES: usize = 64;
/// So many on each side of a tensor's place in the order are looked at.
const NEIGHBOURS: usize = 3;

/// Enough of a tensor to rule out most others.
struct Sketch {
    /// A weighted sum, so that near tensors have near keys.
    key: f64,
    samples: Vec<f64>,
    largest: f64,
}

impl Sketch {
    fn of(tensor: &Tensor) -> Option<Sketch> {
        const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
        let (elements, limit) = (tensor.to_vec::<f64>().ok()?, sentinel_threshold(tensor.dtype()));
        let (mut key, mut largest, mut weight) = (0.0, 0f64, 0.0);
        for &x in &elements {
            weight += if weight < 1.0 { GOLDEN_RATIO } else { GOLDEN_RATIO - 1.0 };
            if x.abs() < limit {
                key += x * weight;
            }
            largest = largest.max(x.abs());
        }
        let samples = elements.iter().step_by((elements.len() / SAMPLES) | 1).copied().collect();
        Some(Sketch { key, samples, largest })
    }

    fn rules_out(&self, other: &Sketch, tolerance: f64) -> bool {
        self.samples
            .iter()
            .zip(&other.samples)
            .any(|(a, b)| (a - b).abs() > tolerance * self.largest)
    }
}

/// The tensors of one shape. They are sketched when the first is asked for.
#[derive(Default)]
struct Shelf {
    unsorted: Vec<ValueId>,
    sorted: Vec<(Sketch, ValueId)>,
}

pub(crate) struct Twins<'a> {
    tensors: &'a Values,
    shelves: HashMap<&'a [usize], Shelf>,
}

impl<'a> Twins<'a> {
    pub(crate) fn among(values: impl Iterator<Item = ValueId>, tensors: &'a Values) -> Twins<'a> {
        let mut shelves: HashMap<_, Shelf> = HashMap::new();
        for value in values {
            if let Some(tensor) = tensors.get(&value).and_then(|datum| datum.as_tensor()) {
                shelves.entry(tensor.shape()).or_default().unsorted.push(value);
            }
        }
        Twins { tensors, shelves }
    }

    /// The few that may be within the tolerance of the tensor.
    pub(crate) fn near(&mut self, tensor: &Tensor, tolerance: f64) -> Vec<ValueId> {
        let (Some(shelf), Some(wanted)) =
            (self.shelves.get_mut(tensor.shape()), Sketch::of(tensor))
        else {
            return Vec::new();
        };
        if !shelf.unsorted.is_empty() {
            let sketched = |value| Some((Sketch::of(self.tensors[&value].as_tensor()?)?, value));
            shelf.sorted = shelf.unsorted.drain(..).filter_map(sketched).collect();
            shelf.sorted.sort_by(|a, b| a.0.key.total_cmp(&b.0.key));
        }
        let place = shelf.sorted.partition_point(|(sketch, _)| sketch.key < wanted.key);
        let around =
            shelf.sorted.iter().skip(place.saturating_sub(NEIGHBOURS)).take(2 * NEIGHBOURS);
        around.filter(|(sketch, _)| !sketch.rules_out(&wanted, tolerance)).map(|it| it.1).collect()
    }
}

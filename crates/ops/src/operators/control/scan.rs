//! Scan.
//!
//! At opset 8 every operand has a batch axis first, and each item of the batch has a length of its
//! own: see `scan_batches`.

use onnxsmith_graph::{AttributeValue, BodyId};

use super::state::{self, Gathered};
use crate::BodyFacts;
use crate::operators::data;
use crate::operators::prelude::*;

/// The operands are the initial state and the scanned tensors; with batches, the lengths come first.
#[derive(Clone, Debug)]
pub struct Scan {
    pub body: BodyId,
    pub states: usize,
    pub scanned: Vec<Sweep>,
    pub gathered: Vec<Sweep>,
    pub has_batches: bool,
}

/// How a tensor is taken apart, or put together.
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub axis: i64,
    pub is_reversed: bool,
}

fn read_sweeps(node: &Reader, axes: &str, directions: &str, count: usize) -> Result<Vec<Sweep>> {
    let list = |name: &str| match node.ints(name) {
        Some(list) if list.len() != count => {
            Err(fault!(Form, "`{name}` needs {count} elements").at_attribute(name, ""))
        }
        list => Ok(list.unwrap_or(vec![0; count])),
    };
    let (axes, flags) = (list(axes)?, list(directions)?);
    ensure!(flags.iter().all(|flag| matches!(flag, 0 | 1)), Form, "a direction must be 0 or 1");
    Ok(axes
        .into_iter()
        .zip(flags)
        .map(|(axis, flag)| Sweep { axis, is_reversed: flag == 1 })
        .collect())
}

/// A list for an attribute, unless it holds only the default.
fn unless_zeros(list: impl Iterator<Item = i64>) -> Option<Vec<i64>> {
    Some(list.collect::<Vec<_>>()).filter(|list| list.iter().any(|&item| item != 0))
}

fn directions(sweeps: &[Sweep]) -> Option<Vec<i64>> {
    unless_zeros(sweeps.iter().map(|sweep| sweep.is_reversed.into()))
}

impl Scan {
    fn outputs(&self) -> usize {
        self.states + self.gathered.len()
    }

    /// The number of passes, and what each takes from the scanned tensors.
    fn parts(&self, scanned: &[&Fact]) -> Result<(Dim, Vec<Fact>)> {
        let (mut passes, mut parts) = (None::<Dim>, Vec::new());
        for (fact, sweep) in scanned.iter().zip(&self.scanned) {
            let mut part = fact.alike();
            if let Some(shape) = &mut part.shape {
                let length = shape.remove(fact.axis(sweep.axis)?);
                let known = passes.get_or_insert(length.clone());
                ensure!(
                    !known.differs(&length),
                    Operands,
                    "it scans axes of sizes {known} and {length}"
                );
            }
            parts.push(part);
        }
        Ok((passes.unwrap_or_else(Dim::unknown), parts))
    }

    pub(super) fn infer_one(
        &self,
        inputs: &[&Fact],
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        let (initial, scanned) = inputs.split_at(self.states);
        let (passes, parts) = self.parts(scanned)?;
        let pass = |state: &[Fact]| bodies.infer(self.body, [state, &parts].concat());
        let mut outputs = state::settle(initial, self.outputs(), pass)?;
        for (output, sweep) in outputs[self.states..].iter_mut().zip(&self.gathered) {
            *output = state::stacked_fact(output, sweep.axis, &passes)?;
        }
        Ok(outputs)
    }

    pub(super) fn eval_one(&self, inputs: &[Datum], scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        let facts: Vec<_> = inputs.iter().map(|input| Fact::of_datum(input).alike()).collect();
        let scanned = inputs[self.states..].iter().map(data::tensor).collect::<Result<Vec<_>>>()?;
        let (passes, parts) = self.parts(&facts[self.states..].iter().collect::<Vec<_>>())?;
        let passes = passes.size().expect("a tensor has a shape");
        let mut state = inputs[..self.states].to_vec();
        if passes == 0 {
            let results = scope.predict(self.body, [&facts[..self.states], &parts].concat())?;
            for (part, sweep) in results.iter().skip(self.states).zip(&self.gathered) {
                state.push(state::stacked_nothing(part, sweep.axis)?);
            }
            return Ok(state);
        }
        let mut gathered = Gathered::new(self.gathered.len());
        for pass in 0..passes {
            for (whole, sweep) in scanned.iter().zip(&self.scanned) {
                let axis = normalize_axis(sweep.axis, whole.rank())?;
                let index = if sweep.is_reversed { passes - 1 - pass } else { pass };
                state.push(data::part(whole, axis, index, &scope.context())?.into());
            }
            state = scope.run(self.body, state)?;
            state::check_count(state.len(), self.states, self.outputs())?;
            gathered.push(&state.split_off(self.states), &scope.context())?;
        }
        let layout = |index: usize| (self.gathered[index].axis, self.gathered[index].is_reversed);
        Ok([state, gathered.stack(layout, &scope.context())?].concat())
    }
}

impl Operator for Scan {
    const ON_DATA: bool = true;

    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Scan of the batch's one item", build: Self::of_one_item }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let has_batches = node.opset < 9;
        let operands = &node.node.inputs[usize::from(has_batches)..];
        ensure!(operands.iter().all(Option::is_some), Form, "an operand of the Scan is left out");
        let scanned = node.int("num_scan_inputs").and_then(|count| usize::try_from(count).ok());
        let scanned =
            scanned.filter(|count| (1..=operands.len()).contains(count)).ok_or_else(|| {
                fault!(Form, "it can scan 1 to {} operands", operands.len())
                    .at_attribute("num_scan_inputs", "")
            })?;
        let (states, outputs) = (operands.len() - scanned, node.node.outputs.len());
        ensure!(outputs >= states, Form, "it has {states} states, and only {outputs} outputs");
        let directions = if has_batches { "directions" } else { "scan_input_directions" };
        Ok(Scan {
            body: node.body("body").expect("the signature requires it"),
            states,
            scanned: read_sweeps(node, "scan_input_axes", directions, scanned)?,
            gathered: read_sweeps(
                node,
                "scan_output_axes",
                "scan_output_directions",
                outputs - states,
            )?,
            has_batches,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(
            self.has_batches == (b.opset() < 9),
            Unsupported,
            "only at opset 8 has Scan a batch axis"
        );
        if self.gathered.iter().any(|sweep| sweep.axis < 0) {
            b.require_opset(11, "a negative axis")?;
        }
        let scanned = self.scanned.iter().zip(inputs.iter().skip(self.states));
        let axes =
            scanned.map(|(sweep, &input)| b.axis(sweep.axis, input)).collect::<Result<Vec<_>>>()?;
        let name = if self.has_batches { "directions" } else { "scan_input_directions" };
        b.node("Scan", inputs)
            .set("body", AttributeValue::Graph(self.body))
            .set("num_scan_inputs", self.scanned.len() as i64)
            .set_some("scan_input_axes", unless_zeros(axes.into_iter()))
            .set_some(name, directions(&self.scanned))
            .set_some(
                "scan_output_axes",
                unless_zeros(self.gathered.iter().map(|sweep| sweep.axis)),
            )
            .set_some("scan_output_directions", directions(&self.gathered))
            .outputs(self.outputs())
            .finish()
    }

    fn infer(&self, _: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::default(); self.outputs()])
    }

    fn infer_with(
        &self,
        inputs: &Operands<&Fact>,
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        match self.has_batches {
            true => self.infer_batch(inputs, bodies),
            false => self.infer_one(&inputs.iter().copied().collect::<Vec<_>>(), bodies),
        }
    }

    fn eval_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        match self.has_batches {
            true => self.eval_batch(inputs, scope),
            false => self.eval_one(&inputs.iter().cloned().collect::<Vec<_>>(), scope),
        }
    }
}

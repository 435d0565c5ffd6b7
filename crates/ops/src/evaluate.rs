//! Applies an operator to tensors, or to as much as the Facts of its operands say.

use std::sync::LazyLock;

use onnxsmith_ambient::limits::incidental_tensor_bytes;
use onnxsmith_kernels::{Cpu, Isa};
use onnxsmith_tensor::{DType, Tensor, Text};

use crate::fact::{MOST_READ, MOST_SIZES};
use crate::operator::Job;
use crate::operators::checks::check_output_size;
use crate::{AnyOperator, Contents, Context, Dim, Fact, FaultKind, Interval, Operands, Result};

impl dyn AnyOperator {
    /// Checks the inputs with the shape rule, and computes the outputs.
    pub fn run(&self, inputs: &Operands<Tensor>, context: &Context) -> Result<Vec<Tensor>> {
        self.run_if(inputs, context, |_, _| Ok(()))
    }

    /// Like `run`, but `permit` sees the Facts of the inputs and outputs first, and may refuse.
    pub(crate) fn run_if(
        &self,
        inputs: &Operands<Tensor>,
        context: &Context,
        permit: impl FnOnce(&Operands<&Fact>, &[Fact]) -> Result<()>,
    ) -> Result<Vec<Tensor>> {
        let facts = inputs.map(|tensor| Fact::constant(tensor.clone()));
        let facts = facts.map(|fact| fact);
        let outputs = self.output_facts(&facts)?;
        for (fact, shape) in outputs.iter().filter_map(|fact| Some((fact, fact.fixed_shape()?))) {
            check_output_size(&shape, fact.dtype.unwrap_or(DType::String), context)?;
        }
        permit(&facts, &outputs)?;
        // The other axes of an empty tensor may be of any size, so loops must not start on them.
        if let Some(empty) = outputs.iter().map(empty_tensor).collect() {
            return Ok(empty);
        }
        crate::opaque::compute(self, inputs, &Job { context, inputs: &facts, outputs: &outputs })
    }

    /// The outputs for constant inputs, with the same bits on every machine.
    pub fn fold(&self, inputs: &Operands<Tensor>) -> Result<Vec<Tensor>> {
        static PORTABLE: LazyLock<Cpu> = LazyLock::new(|| {
            Cpu::with_isa(Isa::Portable, 1).expect("one portable thread always works")
        });
        self.run(
            inputs,
            &Context { cpu: &PORTABLE, seed: 0, most_tensor_bytes: incidental_tensor_bytes() },
        )
    }

    /// The Facts of the outputs, with their contents and range where those follow from the inputs.
    pub fn deduce(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let mut outputs = self.output_facts(inputs)?;
        let is_small = |fact: &Fact, most: usize| fact.fixed_len().is_some_and(|len| len <= most);
        let is_small_constant = |fact: &&Fact| fact.tensor().is_some() && is_small(fact, MOST_READ);
        // With constant inputs, only NonZero and its like have outputs of unknown size.
        let stays_small = |fact: &Fact| is_small(fact, MOST_READ) || fact.fixed_shape().is_none();
        if self.may_fold()
            && inputs.iter().all(is_small_constant)
            && outputs.iter().all(|fact| fact.tensor().is_none() && stays_small(fact))
        {
            return match self
                .fold(&inputs.map(|fact| fact.tensor().expect("checked above").clone()))
            {
                Ok(tensors) => Ok(tensors.into_iter().map(Fact::constant).collect()),
                Err(fault) if fault.kind == FaultKind::Operands => Err(fault),
                Err(_) => Ok(outputs),
            };
        }
        let moved: Vec<&Fact> = self
            .moves()
            .take_while(|&index| index < inputs.0.len())
            .filter_map(|index| inputs.get(index).copied())
            .collect();
        let ranges: Option<Vec<Interval>> = moved.iter().map(|fact| fact.range()).collect();
        if let Some(range) = ranges.and_then(|ranges| ranges.into_iter().reduce(Interval::union)) {
            outputs.iter_mut().for_each(|fact| fact.range = Some(range));
        }
        if moved.iter().any(|fact| fact.contents != Contents::Unknown)
            && moved.into_iter().chain(&outputs).all(|fact| is_small(fact, MOST_SIZES))
            && let Some(sizes) = self.move_sizes(inputs)
        {
            return Ok(outputs
                .into_iter()
                .zip(sizes)
                .map(|(fact, sizes)| fact.with_sizes(sizes))
                .collect());
        }
        Ok(outputs)
    }

    /// Follows symbolic elements by running the operator on their serial numbers.
    fn move_sizes(&self, inputs: &Operands<&Fact>) -> Option<Vec<Vec<Dim>>> {
        let mut elements: Vec<Dim> = Vec::new();
        let mut tensors = Vec::new();
        for (index, fact) in inputs.0.iter().enumerate() {
            tensors.push(match fact {
                Some(fact) if self.moves().contains(&index) => {
                    let first = elements.len() as i64;
                    elements.extend(fact.sizes().ok()?);
                    Some(
                        Tensor::new(&fact.fixed_shape()?, (first..elements.len() as i64).collect())
                            .ok()?,
                    )
                }
                Some(fact) => Some(fact.tensor()?.clone()),
                None => None,
            });
        }
        let look_up = |numbers: &Tensor| {
            Some(
                numbers
                    .as_slice::<i64>()
                    .ok()?
                    .iter()
                    .map(|&number| elements[number as usize].clone())
                    .collect(),
            )
        };
        self.fold(&Operands(tensors)).ok()?.iter().map(look_up).collect()
    }
}

pub(crate) fn empty_tensor(fact: &Fact) -> Option<Tensor> {
    let shape = fact.fixed_shape().filter(|shape| shape.contains(&0))?;
    match fact.dtype? {
        DType::String => Tensor::new(&shape, Vec::<Text>::new()).ok(),
        dtype => Tensor::from_bytes(dtype, &shape, Vec::new()).ok(),
    }
}

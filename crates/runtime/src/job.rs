//! One run of one step, as its kernel sees it.

use std::cell::RefCell;

use onnxsmith_graph::ValueId;
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::{Dim, Fact, Operand, Operands};
use onnxsmith_tensor::{DType, Tensor, element_count};

use crate::buffers::Buffers;
use crate::plan::Member;
use crate::view::View;
use crate::{MOST_TENSOR_BYTES, walk};

pub(crate) struct Job<'a> {
    pub(crate) cpu: &'a Cpu,
    values: &'a [Option<View>],
    buffers: &'a Buffers,
    /// What each member gives for the tensors at hand.
    results: Vec<(&'a Member, Vec<Fact>)>,
    /// The tensors made so far. Those that no output shares are recycled at the end.
    made: RefCell<Vec<Tensor>>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(cpu: &'a Cpu, values: &'a [Option<View>], buffers: &'a Buffers) -> Job<'a> {
        Job { cpu, values, buffers, results: Vec::new(), made: RefCell::default() }
    }

    /// Applies the nodes' own shape rules to the real shapes, since those that planning saw hold
    /// only while axes of one name have one size. Once this succeeds, a kernel may rely on what the
    /// rules demand, on the ranks that planning saw, and on results that are neither empty nor too
    /// large.
    pub(crate) fn admit(&mut self, members: &'a [Member]) -> Option<()> {
        for member in members {
            let inputs = self.facts_of(&member.call.operands)?;
            let outputs = member.call.operator.output_facts(&inputs.map(|fact| fact)).ok()?;
            let fits = |fact: &Fact| {
                let len = fact.fixed_shape().and_then(|shape| element_count(&shape));
                len.is_some_and(|len| (1..=MOST_TENSOR_BYTES / size_of::<f32>()).contains(&len))
            };
            if !outputs.iter().all(fits)
                || member.rank.is_some_and(|rank| inputs[0].rank() != Ok(rank))
            {
                return None;
            }
            self.results.push((member, outputs));
        }
        Some(())
    }

    /// Those of the matrix products and convolutions among the admitted nodes.
    pub(crate) fn multiply_adds(&self) -> usize {
        let count = |(member, outputs): &(&Member, Vec<Fact>)| {
            let (inputs, operator) = (self.facts_of(&member.call.operands)?, &member.call.operator);
            operator.count_multiply_adds(&inputs.map(|fact| fact), outputs.first()?).ok()?.size()
        };
        self.results.iter().filter_map(count).fold(0, usize::saturating_add)
    }

    /// The shapes of floats, and the elements of constants and of other types.
    pub(crate) fn facts_of(&self, operands: &Operands<Operand>) -> Option<Operands<Fact>> {
        let fact = |operand: &Option<Operand>| {
            operand.as_ref().map_or(Some(None), |it| self.fact(it).map(Some))
        };
        operands.0.iter().map(fact).collect::<Option<_>>().map(Operands)
    }

    fn fact(&self, operand: &Operand) -> Option<Fact> {
        let value = match operand {
            Operand::Constant(tensor) => return Some(Fact::constant(tensor.clone())),
            Operand::Value(value) => *value,
        };
        match &self.values[value.index()] {
            Some(view) if view.storage.dtype() == DType::F32 => Some(Fact::new(
                DType::F32,
                view.shape.iter().map(|&size| Dim::from(size)).collect::<Vec<_>>(),
            )),
            Some(view) => view.as_tensor().map(Fact::constant),
            None => self.result(value).cloned(),
        }
    }

    fn result(&self, value: ValueId) -> Option<&Fact> {
        self.results.iter().rev().find_map(|(member, facts)| {
            facts.get(member.outputs.iter().position(|&output| output == Some(value))?)
        })
    }

    /// The shape of a value that one of the step's nodes gives.
    pub(crate) fn shape_of(&self, value: ValueId) -> Option<Vec<usize>> {
        self.result(value)?.fixed_shape()
    }

    /// What the step must give.
    pub(crate) fn outputs(&self) -> &[Fact] {
        self.results.last().map_or(&[], |(_, facts)| facts)
    }

    /// The shape of the first output.
    pub(crate) fn shape(&self) -> Option<Vec<usize>> {
        self.outputs().first()?.fixed_shape()
    }

    /// An operand, if it holds floats and is not empty.
    pub(crate) fn input(&self, operand: &Operand) -> Option<View> {
        let view = match operand {
            Operand::Value(value) => self.values[value.index()].clone()?,
            Operand::Constant(tensor) => tensor.clone().into(),
        };
        (view.storage.dtype() == DType::F32 && view.len() > 0).then_some(view)
    }

    /// An operand of another type than float.
    pub(crate) fn tensor(&self, operand: &Operand) -> Option<Tensor> {
        match operand {
            Operand::Value(value) => self.values[value.index()].as_ref()?.as_tensor(),
            Operand::Constant(tensor) => Some(tensor.clone()),
        }
    }

    /// An optional operand, as `convert` makes it. The outer `None` declines the step.
    pub(crate) fn optional(
        &self,
        operand: Option<&Operand>,
        convert: impl FnOnce(View) -> Option<View>,
    ) -> Option<Option<View>> {
        operand.map_or(Some(None), |operand| convert(self.input(operand)?).map(Some))
    }

    /// A new dense view, of which `fill` must write every element.
    pub(crate) fn make(&self, shape: &[usize], fill: impl FnOnce(&mut [f32])) -> View {
        let mut buffer = self.buffers.take(shape.iter().product());
        fill(&mut buffer);
        let tensor = Tensor::new(shape, buffer).expect("the buffer was made for this shape");
        self.made.borrow_mut().push(tensor.clone());
        tensor.into()
    }

    /// Like `make`, for an image that goes from kernel to kernel. It starts on a cache line, in a
    /// buffer that images of other sizes have kept warm.
    pub(crate) fn make_image(&self, shape: &[usize], fill: impl FnOnce(&mut [f32])) -> View {
        const LINE: usize = 16;
        let len: usize = shape.iter().product();
        let mut buffer = self.buffers.take(len.next_power_of_two() + LINE);
        let start = buffer.as_ptr().align_offset(LINE * size_of::<f32>()) % LINE;
        fill(&mut buffer[start..][..len]);
        let tensor = Tensor::vector(buffer);
        self.made.borrow_mut().push(tensor.clone());
        View::from(tensor).narrowed(0, start..start + len).reshaped(shape).expect("it is dense")
    }

    pub(crate) fn copy(&self, view: &View) -> View {
        self.make(&view.shape, |out| walk::copy(self.cpu, view, out))
    }

    /// The view itself if it is dense, or else a copy.
    pub(crate) fn dense(&self, view: View) -> View {
        if view.is_dense() { view } else { self.copy(&view) }
    }

    /// The same elements in another shape, copied if need be.
    pub(crate) fn reshape(&self, view: &View, shape: &[usize]) -> Option<View> {
        view.reshaped(shape).or_else(|| self.copy(view).reshaped(shape))
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.made.take().into_iter().for_each(|tensor| self.buffers.recycle(tensor));
    }
}

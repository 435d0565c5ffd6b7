//! One run of one step, as its kernel sees it.

use std::any::Any;

use onnxsmith_graph::ValueId;
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::{Fact, Operand, Operands};
use onnxsmith_tensor::DType;

use crate::admission::{Admission, Outcome};
use crate::buffers::Buffers;
use crate::plan::Step;
use crate::storage::Storage;
use crate::view::View;

pub(crate) struct Job<'a> {
    pub(crate) cpu: &'a Cpu,
    pub(crate) step: &'a Step,
    /// It has been granted.
    pub(crate) admission: &'a Admission,
    pub(crate) values: &'a [Option<View>],
    pub(crate) buffers: &'a Buffers,
}

impl<'a> Job<'a> {
    /// What `derive` gave when the step first met operands with these Facts, on which alone it may
    /// depend. A kernel can keep one such thing.
    pub(crate) fn derived<T: Any + Send>(
        &self,
        derive: impl FnOnce() -> Option<T>,
    ) -> Option<&'a T> {
        let kept = self.admission.derived.get_or_init(|| Box::new(derive()));
        kept.downcast_ref::<Option<T>>().expect("a kernel derives one type").as_ref()
    }

    /// The shapes of floats and bytes, and the elements of constants and of other types.
    pub(crate) fn facts_of(&self, operands: &Operands<Operand>) -> Option<Operands<Fact>> {
        self.admission.facts_of(self.step, operands)
    }

    /// The shape of a value that one of the step's nodes gives.
    pub(crate) fn shape_of(&self, value: ValueId) -> Option<&'a [usize]> {
        Some(&self.admission.outcome(value)?.shape)
    }

    /// What the step must give.
    pub(crate) fn outputs(&self) -> &'a [Outcome] {
        self.admission.outputs()
    }

    /// The shape of the first output.
    pub(crate) fn shape(&self) -> Option<&'a [usize]> {
        Some(&self.outputs().first()?.shape)
    }

    /// An operand of any type.
    pub(crate) fn operand(&self, operand: &Operand) -> Option<View> {
        match operand {
            Operand::Value(value) => self.values[value.index()].clone(),
            Operand::Constant(tensor) => {
                let ready = self.step.constants.iter().find(|view| view.is_of(tensor));
                Some(ready.map_or_else(|| tensor.clone().into(), View::clone))
            }
        }
    }

    /// An operand, if it holds floats and is not empty.
    pub(crate) fn input(&self, operand: &Operand) -> Option<View> {
        self.operand(operand).filter(|view| view.storage.dtype() == DType::F32 && view.len() > 0)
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
        View::dense(Storage::Floats(self.buffers.filled(shape.iter().product(), fill)), shape)
    }

    /// Like `make`, for unsigned bytes.
    pub(crate) fn make_bytes(&self, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> View {
        let len: usize = shape.iter().product();
        let buffer = self.buffers.filled(len.div_ceil(size_of::<f32>()), |values| {
            fill(&mut bytemuck::cast_slice_mut(values)[..len]);
        });
        View::dense(Storage::Bytes(buffer, len), shape)
    }

    /// Like `make`, for an image that goes from kernel to kernel. It starts on a cache line, in a
    /// buffer that images of other sizes have kept warm.
    pub(crate) fn make_image(&self, shape: &[usize], fill: impl FnOnce(&mut [f32])) -> View {
        const LINE: usize = 16;
        let len: usize = shape.iter().product();
        let (room, mut start) = (len.next_power_of_two() + LINE, 0);
        let whole = self.make(&[room], |buffer| {
            start = buffer.as_ptr().align_offset(LINE * size_of::<f32>()) % LINE;
            fill(&mut buffer[start..][..len]);
        });
        whole.narrowed(0, start..start + len).reshaped(shape).expect("it is dense")
    }

    pub(crate) fn copy(&self, view: &View) -> View {
        view.copied(self.cpu, self.buffers)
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

//! Resamples a tensor, one axis after another.

use std::ops::{Add, Mul};

use onnxsmith_kernels::Cpu;
use onnxsmith_tensor::{Element, Number};

use super::taps::Line;
use super::{Coordinates, Interpolation, Resize};
use crate::operators::prelude::*;
use crate::operators::{Where, data};

/// Lifts an exact integer that rounding errors left just below itself, before it is truncated.
pub(super) const TRUNCATION_GUARD: f64 = 1e-4;

type Fill<'a, T> = dyn Fn(&[T], &mut [T], Positions<usize>) + Sync + 'a;

/// Calls `fill` with the input and the output of each block, which holds the axis and all later ones,
/// and with the rows of the output that it is to compute. A row holds the later axes.
fn along<T: Element>(x: &Tensor, line: &Line, cpu: &Cpu, fill: &Fill<T>) -> Result<Tensor> {
    let (outer, _, inner) = walk::around(x.shape(), line.axis);
    let (source, mut shape) = (x.as_slice::<T>()?, x.shape().to_vec());
    shape[line.axis] = line.output;
    let mut out = vec![T::default(); outer * line.output * inner];
    let task_rows = walk::ELEMENTS_PER_TASK.div_ceil(inner);
    cpu.for_each_chunk(&mut out, task_rows * inner, |task, mut out| {
        let mut row = task * task_rows;
        while !out.is_empty() {
            let (block, first) = (row / line.output, row % line.output);
            let rows = first..line.output.min(first + out.len() / inner);
            let (part, rest) = out.split_at_mut(rows.len() * inner);
            row += rows.len();
            fill(&source[block * line.input * inner..][..line.input * inner], part, rows);
            out = rest;
        }
    });
    Ok(Tensor::new(&shape, out)?)
}

fn pick<T: Element>(x: &Tensor, line: &Line, pixels: &[usize], cpu: &Cpu) -> Result<Tensor> {
    let inner = walk::around(x.shape(), line.axis).2;
    along::<T>(x, line, cpu, &|block, out, rows| {
        if inner == 1 {
            out.iter_mut().zip(&pixels[rows]).for_each(|(y, &pixel)| y.clone_from(&block[pixel]));
            return;
        }
        for (row, &pixel) in out.chunks_exact_mut(inner).zip(&pixels[rows]) {
            row.clone_from_slice(&block[pixel * inner..][..inner]);
        }
    })
}

fn blend<T>(x: &Tensor, line: &Line, taps: &[(usize, f64)], cpu: &Cpu) -> Result<Tensor>
where
    T: Number + Add<Output = T> + Mul<Output = T>,
{
    let (inner, count) = (walk::around(x.shape(), line.axis).2, taps.len() / line.output);
    let taps: Vec<(usize, T)> =
        taps.iter().map(|&(at, weight)| (at, T::from_f64(weight))).collect();
    along::<T>(x, line, cpu, &|block, out, rows| {
        let taps = taps[rows.start * count..].chunks_exact(count);
        if inner == 1 {
            for (y, taps) in out.iter_mut().zip(taps) {
                *y = taps.iter().fold(*y, |sum, &(pixel, weight)| sum + block[pixel] * weight);
            }
            return;
        }
        for (row, taps) in out.chunks_exact_mut(inner).zip(taps) {
            for &(pixel, weight) in taps {
                row.iter_mut()
                    .zip(&block[pixel * inner..])
                    .for_each(|(y, &x)| *y = *y + x * weight);
            }
        }
    })
}

impl Resize {
    /// The standard does not say how integers are rounded. This is what ONNX Runtime does.
    pub(super) fn truncates(&self) -> bool {
        self.interpolation == Interpolation::Linear && !self.antialias
    }

    /// The result, where it and `x` both have their axes in this order. A crop is not filled in.
    pub fn resample_permuted(
        &self,
        x: &Tensor,
        order: &[usize],
        inputs: &Operands<&Fact>,
        cpu: &Cpu,
    ) -> Result<Tensor> {
        let mut lines = self.lines(inputs)?;
        for line in &mut lines {
            line.axis = order.iter().position(|&axis| axis == line.axis).unwrap_or(line.axis);
        }
        self.along_lines(x, &lines, cpu)
    }

    fn along_lines(&self, x: &Tensor, lines: &[Line], cpu: &Cpu) -> Result<Tensor> {
        let mut y = x.clone();
        if let Interpolation::Nearest(rounding) = self.interpolation {
            for line in lines {
                let pixels = self.nearest(line, rounding);
                y = dispatch!(any, x.dtype(), T => pick::<T>(&y, line, &pixels, cpu)?, else return Err(walk::unsupported(x.dtype())));
            }
        } else if !lines.is_empty() {
            y = self.interpolate(x, lines, cpu)?;
        }
        Ok(y)
    }

    pub(super) fn resample(&self, x: &Tensor, lines: &[Line], job: &Job) -> Result<Tensor> {
        let mut y = self.along_lines(x, lines, job.context.cpu)?;
        for line in lines.iter().filter(|_| self.coordinates == Coordinates::Crop) {
            let shape = [vec![line.output], vec![1; x.rank() - 1 - line.axis]].concat();
            let outside = Tensor::new(&shape, self.outside(line))?;
            let filler = Tensor::scalar(self.extrapolation).cast(x.dtype())?;
            y = data::apply(Where, [outside, filler, y], job.context)?;
        }
        Ok(y)
    }

    fn interpolate(&self, x: &Tensor, lines: &[Line], cpu: &Cpu) -> Result<Tensor> {
        let dtype = x.dtype();
        let is_number = dtype.is_float() || dtype.is_integer();
        ensure!(is_number, Unsupported, "{dtype} elements cannot be interpolated");
        let is_single = dtype.is_float() && dtype != DType::F64;
        let mut y = x.cast(if is_single { DType::F32 } else { DType::F64 })?;
        for line in lines {
            let blend = if is_single { blend::<f32> } else { blend::<f64> };
            y = blend(&y, line, &self.taps(line), cpu)?;
        }
        if dtype.is_integer() {
            // The cast truncates and saturates.
            let offset = if self.truncates() { TRUNCATION_GUARD } else { 0.5 };
            y = walk::map_floats(&y, &|value| value + offset.copysign(value))?;
        }
        Ok(y.cast(dtype)?)
    }
}

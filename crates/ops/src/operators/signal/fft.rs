//! Computes a DFT.

use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlanner};

use super::Dft;
use crate::operators::prelude::*;

impl Dft {
    pub(super) fn transform(
        &self,
        x: &Tensor,
        axis: usize,
        length: usize,
        shape: &[usize],
    ) -> Result<Tensor> {
        let (parts, out_parts) = (x.shape()[x.rank() - 1], shape[x.rank() - 1]);
        let (outer, size, inner) = walk::around(&x.shape()[..x.rank() - 1], axis);
        let (direction, factor) = match self.inverse {
            true => (FftDirection::Inverse, 1.0 / length as f64),
            false => (FftDirection::Forward, 1.0),
        };
        let fft = FftPlanner::new().plan_fft(length, direction);
        let is_half = self.inverse && self.onesided;
        let taken = size.min(if is_half { length / 2 + 1 } else { length });
        let (values, mut out) = (x.to_vec::<f64>()?, vec![0.0; shape.iter().product()]);
        let mut line = vec![Complex64::ZERO; length];
        let mut scratch = vec![Complex64::ZERO; fft.get_inplace_scratch_len()];
        for (block, first) in (0..outer).flat_map(|block| (0..inner).map(move |at| (block, at))) {
            line.fill(Complex64::ZERO);
            for index in 0..taken {
                let number = &values[((block * size + index) * inner + first) * parts..][..parts];
                line[index] = Complex64::new(number[0], number.get(1).copied().unwrap_or(0.0));
                if is_half && index > 0 {
                    line[length - index] = line[index].conj();
                }
            }
            fft.process_with_scratch(&mut line, &mut scratch);
            for (index, number) in line[..shape[axis]].iter().enumerate() {
                let at = ((block * shape[axis] + index) * inner + first) * out_parts;
                out[at..][..out_parts]
                    .copy_from_slice(&[number.re * factor, number.im * factor][..out_parts]);
            }
        }
        walk::narrowed(shape, out, x.dtype())
    }
}

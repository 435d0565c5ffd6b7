//! Element-wise functions, alone or as the last step of another kernel.

use crate::Cpu;
use crate::buffer::assert_len;
use crate::math;
use crate::quantize::ROUNDER;
use crate::simd::{Arithmetic, Backend, Interleaved, Simd, vectorized};

/// An element-wise function. NaN passes through each but `Quantize`.
///
/// Infinities give what the plain formula gives, so `HardSwish`, `Swish`, `Gelu` and `GeluTanh` turn minus
/// infinity, which they multiply by zero, into NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    Identity,
    Relu,
    /// Gives `max` if `min > max`.
    Clamp {
        min: f32,
        max: f32,
    },
    LeakyRelu {
        alpha: f32,
    },
    /// `alpha * x + beta`, clamped to between 0 and 1.
    HardSigmoid {
        alpha: f32,
        beta: f32,
    },
    HardSwish,
    Sigmoid,
    /// `x * sigmoid(x)`.
    Swish,
    Tanh,
    Erf,
    Exp,
    Gelu,
    /// GELU's approximation by tanh.
    GeluTanh,
    /// The nearest multiple of `step`, from `min` to `max` times it. NaN gives the least.
    Quantize {
        step: f32,
        min: f32,
        max: f32,
    },
}

/// Applies `activation` to each value of `input`.
pub fn activate(cpu: &Cpu, activation: Activation, input: &[f32], out: &mut [f32]) {
    assert_len("the output", out, &[input.len()]);
    cpu.for_each_run(out, 1, |start, out| {
        let span = Span {
            from: input[start..].as_ptr(),
            to: out.as_mut_ptr(),
            rows: 1,
            cols: out.len(),
            stride: 0,
        };
        // SAFETY: `input` is as long as the whole output, so it covers this run.
        unsafe { activation.apply(cpu.backend, span) }
    });
}

/// Applies `activation` to a few values, on the calling thread.
pub fn activate_in_place(cpu: &Cpu, activation: Activation, values: &mut [f32]) {
    // SAFETY: the span is the slice.
    unsafe {
        activation.apply(cpu.backend, Span::in_place(values.as_mut_ptr(), 1, values.len(), 0))
    }
}

/// Rows of values to map from one place to another, or to the same place.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    from: *const f32,
    to: *mut f32,
    rows: usize,
    cols: usize,
    stride: usize,
}

impl Span {
    pub(crate) fn in_place(start: *mut f32, rows: usize, cols: usize, stride: usize) -> Self {
        let (rows, cols) = if cols == stride { (1, rows * cols) } else { (rows, cols) };
        Self { from: start, to: start, rows, cols, stride }
    }

    /// # Safety
    /// The rows must be readable at `from` and writable at `to`.
    #[inline(always)]
    unsafe fn map<S: Simd>(
        self,
        s: S,
        of_four: impl Fn([S::Vector; 4]) -> [S::Vector; 4],
        of_one: impl Fn(S::Vector) -> S::Vector,
    ) {
        let (four, step) = (Interleaved(s), Interleaved::<S>::LANES);
        for row in 0..self.rows {
            // SAFETY: every access is to the first `cols` values of one of the caller's rows.
            unsafe {
                let (from, to) = (self.from.add(row * self.stride), self.to.add(row * self.stride));
                let mut col = 0;
                while col + step <= self.cols {
                    four.store(to.add(col), of_four(four.load(from.add(col))));
                    col += step;
                }
                while col < self.cols {
                    let left = self.cols - col;
                    s.store_up_to(to.add(col), left, of_one(s.load_up_to(from.add(col), left)));
                    col += S::LANES;
                }
            }
        }
    }
}

impl Activation {
    /// Splits into bounds that are cheap to apply in registers, and what remains to be applied.
    pub(crate) fn split(self) -> (Option<[f32; 2]>, Option<Self>) {
        match self {
            Self::Identity => (None, None),
            Self::Relu => (Some([0.0, f32::INFINITY]), None),
            Self::Clamp { min, max } => (Some([min, max]), None),
            other => (None, Some(other)),
        }
    }

    /// # Safety
    /// The span's rows must be readable at its source and writable at its destination.
    pub(crate) unsafe fn apply(self, backend: Backend, span: Span) {
        // A closure can carry an attribute only as an argument, hence `identity`.
        macro_rules! with {
            ($arithmetic:expr, |$s:ident, $x:ident| $value:expr) => {
                std::convert::identity(
                    #[inline(always)]
                    |$x| {
                        let $s = $arithmetic;
                        $value
                    },
                )
            };
        }
        macro_rules! map {
            (|$s:ident, $x:ident| $value:expr) => {
                vectorized!(backend, simd => {
                    let of_four = with!(Interleaved(simd), |$s, $x| $value);
                    // SAFETY: the caller's promise.
                    unsafe { span.map(simd, of_four, with!(simd, |$s, $x| $value)) }
                })
            };
        }
        match self {
            Self::Identity => map!(|_s, x| x),
            Self::Relu => map!(|s, x| s.max(s.splat(0.0), x)),
            Self::Clamp { min, max } => map!(|s, x| math::clamp(s, x, min, max)),
            Self::LeakyRelu { alpha } => {
                map!(|s, x| s.if_less(x, s.splat(0.0), s.mul(x, s.splat(alpha)), x))
            }
            Self::HardSigmoid { alpha, beta } => map!(|s, x| hard_sigmoid(s, x, alpha, beta)),
            Self::HardSwish => map!(|s, x| s.mul(x, hard_sigmoid(s, x, 1.0 / 6.0, 0.5))),
            Self::Sigmoid => map!(|s, x| math::sigmoid(s, x)),
            Self::Swish => map!(|s, x| s.mul(x, math::sigmoid(s, x))),
            Self::Tanh => map!(|s, x| math::tanh(s, x)),
            Self::Erf => map!(|s, x| math::erf(s, x)),
            Self::Exp => map!(|s, x| math::exp(s, x)),
            Self::Gelu => map!(|s, x| math::gelu(s, x)),
            Self::GeluTanh => map!(|s, x| math::gelu_tanh(s, x)),
            Self::Quantize { step, min, max } => map!(|s, x| {
                let count = s.min(s.max(s.div(x, s.splat(step)), s.splat(min)), s.splat(max));
                s.mul(s.sub(s.add(count, s.splat(ROUNDER)), s.splat(ROUNDER)), s.splat(step))
            }),
        }
    }
}

#[inline(always)]
fn hard_sigmoid<S: Arithmetic>(s: S, x: S::Vector, alpha: f32, beta: f32) -> S::Vector {
    math::clamp(s, s.mul_add(x, s.splat(alpha), s.splat(beta)), 0.0, 1.0)
}

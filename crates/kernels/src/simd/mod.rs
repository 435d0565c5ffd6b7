//! The thin layer that each instruction set implements.

mod crossed;
mod interleaved;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use crossed::{CROSSED_ROWS, CROSSED_STRIDE, CrossedLoop, CrossedSums, PERIOD};
pub(crate) use interleaved::Interleaved;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{Avx2, Avx512};

/// Defines methods that only wrap intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($($($keyword:ident)+ ($($argument:ident: $type:ty),*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        $($keyword)+ (self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: `self` proves that the processor has the instructions. Only unsafe methods
            // take pointers, and their callers vouch for them.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;

const MAX_LANES: usize = 16;

/// What the 32 bits of a product's factors hold. It is no enum, since it must be a generic constant.
pub(crate) type Factors = u8;
pub(crate) const FLOATS: Factors = 0;
/// Two `i16` on each side.
pub(crate) const PAIRS: Factors = 1;
/// Four `u8` on the left and four `i8` on the right. The sum of the first two products saturates
/// at 16 bits, and so does that of the last two.
pub(crate) const SATURATING_BYTES: Factors = 2;
/// Like `PAIRS`, in one instruction.
pub(crate) const FUSED_PAIRS: Factors = 3;
/// Like `SATURATING_BYTES`, in one instruction that is exact.
pub(crate) const FUSED_BYTES: Factors = 4;
/// Two bfloat16 on each side. Their products are added to floats, with subnormal numbers as zeros.
pub(crate) const BFLOATS: Factors = 5;

/// Vector operations. A value of the implementing type proves that the processor has them.
///
/// They become single instructions only when inlined into [`Simd::enter`], so whatever uses them
/// is `#[inline(always)]`, closures too.
pub(crate) trait Arithmetic: Copy {
    type Vector: Copy;

    fn splat(self, value: f32) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`, fused or not.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `if a > b { a } else { b }`, so a NaN in `b` passes through.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `if a < b { a } else { b }`, so a NaN in `b` passes through.
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn abs(self, a: Self::Vector) -> Self::Vector;
    /// `if a < b { then } else { otherwise }`
    fn if_less(
        self,
        a: Self::Vector,
        b: Self::Vector,
        then: Self::Vector,
        otherwise: Self::Vector,
    ) -> Self::Vector;
    /// Shifts the bits left by 23, which moves the lowest into the exponent field.
    fn shift_into_exponent(self, a: Self::Vector) -> Self::Vector;
}

/// An instruction set: its arithmetic, and how its vectors move to and from memory.
pub(crate) trait Simd: Arithmetic + Send + Sync {
    const LANES: usize;
    /// Width of the matmul tile, in vectors.
    const TILE_VECTORS: usize;

    /// Runs `body` in a function that is compiled for this instruction set.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    /// On the lanes' bits: adds to each lane of `sum` the products of the numbers in `a` and `b`.
    /// `FACTORS` says which those are, and the processor must take them.
    fn add_products<const FACTORS: Factors>(
        self,
        a: Self::Vector,
        b: Self::Vector,
        sum: Self::Vector,
    ) -> Self::Vector;
    /// The best that the processor has for pairs, and for bytes.
    fn integer_factors(self) -> (Factors, Option<Factors>);
    fn has_bfloats(self) -> bool {
        false
    }
    /// Whether other units add vectors than those that multiply, with registers enough to feed both.
    fn has_spare_adders(self) -> bool {
        false
    }
    /// # Safety
    /// The rows and the panel must be readable as the loop's fields describe.
    #[inline(always)]
    unsafe fn crossed_sums(self, work: &CrossedLoop) -> CrossedSums<Self::Vector> {
        // SAFETY: the caller's promise.
        unsafe { work.run(self) }
    }
    /// The lanes' bits, shifted right and masked.
    fn bit_field(self, a: Self::Vector, shift: u32, mask: u32) -> Self::Vector;
    /// The floats nearest to the lanes' bits as `i32`.
    fn integers_to_floats(self, a: Self::Vector) -> Self::Vector;

    /// # Safety
    /// `LANES` values must be readable.
    unsafe fn load(self, from: *const f32) -> Self::Vector;
    /// # Safety
    /// `LANES` values must be writable.
    unsafe fn store(self, to: *mut f32, value: Self::Vector);
    /// Loads `count < LANES` values and sets the other lanes to zero.
    ///
    /// # Safety
    /// `count` values must be readable.
    unsafe fn load_partial(self, from: *const f32, count: usize) -> Self::Vector;
    /// # Safety
    /// `count < LANES` values must be writable.
    unsafe fn store_partial(self, to: *mut f32, count: usize, value: Self::Vector);
    /// # Safety
    /// Both sides must hold eight rows of eight values at their strides, without overlap.
    unsafe fn transpose_8x8(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    );

    /// Loads `count` values, or `LANES` if that is less.
    ///
    /// # Safety
    /// That many values must be readable.
    #[inline(always)]
    unsafe fn load_up_to(self, from: *const f32, count: usize) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe {
            if count >= Self::LANES { self.load(from) } else { self.load_partial(from, count) }
        }
    }

    /// Stores `count` values, or `LANES` if that is less.
    ///
    /// # Safety
    /// That many values must be writable.
    #[inline(always)]
    unsafe fn store_up_to(self, to: *mut f32, count: usize, value: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe {
            if count >= Self::LANES {
                self.store(to, value)
            } else {
                self.store_partial(to, count, value)
            }
        }
    }

    /// The first values of a slice, with zeros past its end.
    #[inline(always)]
    fn read(self, from: &[f32]) -> Self::Vector {
        // SAFETY: the count is the slice's length.
        unsafe { self.load_up_to(from.as_ptr(), from.len()) }
    }

    /// Writes as many lanes as fit in the slice.
    #[inline(always)]
    fn write(self, to: &mut [f32], value: Self::Vector) {
        // SAFETY: the count is the slice's length.
        unsafe { self.store_up_to(to.as_mut_ptr(), to.len(), value) }
    }

    #[inline(always)]
    fn sum_of_lanes(self, value: Self::Vector) -> f32 {
        self.reduce(value, |a, b| a + b)
    }

    /// It may miss a NaN.
    #[inline(always)]
    fn max_of_lanes(self, value: Self::Vector) -> f32 {
        self.reduce(value, |a, b| if a > b { a } else { b })
    }

    /// Combines the lanes pairwise.
    #[inline(always)]
    fn reduce(self, value: Self::Vector, combine: impl Fn(f32, f32) -> f32) -> f32 {
        let mut lanes = [0.0; MAX_LANES];
        self.write(&mut lanes, value);
        for half in [8, 4, 2, 1] {
            if half < Self::LANES {
                for lane in 0..half {
                    lanes[lane] = combine(lanes[lane], lanes[lane + half]);
                }
            }
        }
        lanes[0]
    }
}

/// One of the implementations of [`Simd`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    Portable(Portable<4, 2>),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    /// AVX-512's shapes on plain arrays, so that any processor can test them.
    #[cfg(test)]
    Wide(Portable<16, 4>),
}

/// Evaluates an expression with `$simd` bound to the backend's [`Simd`].
macro_rules! dispatch {
    ($backend:expr, $simd:ident => $body:expr) => {
        match $backend {
            $crate::simd::Backend::Portable($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Backend::Neon($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Backend::Avx2($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Backend::Avx512($simd) => $body,
            #[cfg(test)]
            $crate::simd::Backend::Wide($simd) => $body,
        }
    };
}

/// Like [`dispatch`], with the expression compiled for the backend's instruction set.
macro_rules! vectorized {
    ($backend:expr, $simd:ident => $body:expr) => {
        $crate::simd::dispatch!($backend, $simd => {
            $crate::simd::Simd::enter($simd, #[inline(always)] || $body)
        })
    };
}
pub(crate) use {dispatch, vectorized};

impl Backend {
    pub(crate) fn integer_factors(self) -> (Factors, Option<Factors>) {
        dispatch!(self, simd => simd.integer_factors())
    }

    pub(crate) fn has_bfloats(self) -> bool {
        dispatch!(self, simd => simd.has_bfloats())
    }

    pub(crate) fn has_spare_adders(self) -> bool {
        dispatch!(self, simd => simd.has_spare_adders())
    }

    /// The lanes in a vector, and the columns in a full matmul tile.
    pub(crate) fn widths(self) -> (usize, usize) {
        fn widths<S: Simd>(_: S) -> (usize, usize) {
            (S::LANES, S::LANES * S::TILE_VECTORS)
        }
        dispatch!(self, simd => widths(simd))
    }
}

macro_rules! prefetcher {
    ($name:ident, $hint:ident, $cache:literal) => {
        #[doc = concat!("Asks for a cache line to be brought into ", $cache, ". Any address is allowed.")]
        #[inline(always)]
        pub(crate) fn $name(address: *const f32) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::$hint }>(address.cast());
            }
            #[cfg(not(target_arch = "x86_64"))]
            let _ = address;
        }
    };
}

prefetcher!(prefetch, _MM_HINT_T1, "L2");
prefetcher!(prefetch_near, _MM_HINT_T0, "L1");

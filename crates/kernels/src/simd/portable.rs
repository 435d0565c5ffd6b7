//! Vectors as plain arrays, which the compiler maps to whatever the target has.

use super::{Arithmetic, BFLOATS, FUSED_BYTES, FUSED_PAIRS, Factors, PAIRS, Simd};
use std::array::from_fn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Portable<const LANES: usize, const TILE_VECTORS: usize>;

impl<const LANES: usize, const TILE_VECTORS: usize> Simd for Portable<LANES, TILE_VECTORS> {
    const LANES: usize = LANES;
    const TILE_VECTORS: usize = TILE_VECTORS;

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    /// It has none, but AVX-512's shapes stand in for those that do.
    #[cfg(test)]
    fn has_spare_adders(self) -> bool {
        LANES == 16
    }

    #[inline(always)]
    fn add_products<const FACTORS: Factors>(
        self,
        a: Self::Vector,
        b: Self::Vector,
        sum: Self::Vector,
    ) -> Self::Vector {
        from_fn(|i| {
            if FACTORS == BFLOATS {
                let half = |lane: f32, shift: u32| f32::from_bits(lane.to_bits() >> shift << 16);
                return sum[i] + half(a[i], 16) * half(b[i], 16) + half(a[i], 0) * half(b[i], 0);
            }
            let products = if FACTORS == FUSED_BYTES {
                let (a, b) = (a[i].to_ne_bytes(), b[i].to_ne_bytes());
                (0..4).map(|at| i32::from(a[at]) * i32::from(b[at] as i8)).sum()
            } else {
                let [a, b] = [a[i], b[i]].map(|lane| lane.to_bits() as i32);
                (a >> 16) * (b >> 16) + i32::from(a as i16) * i32::from(b as i16)
            };
            f32::from_bits((sum[i].to_bits() as i32).wrapping_add(products) as u32)
        })
    }

    /// The wide vectors stand in for AVX-512 with VNNI and BF16, in tests.
    fn integer_factors(self) -> (Factors, Option<Factors>) {
        if LANES == 16 { (FUSED_PAIRS, Some(FUSED_BYTES)) } else { (PAIRS, None) }
    }

    fn has_bfloats(self) -> bool {
        LANES == 16
    }

    #[inline(always)]
    fn bit_field(self, a: Self::Vector, shift: u32, mask: u32) -> Self::Vector {
        from_fn(|i| f32::from_bits(a[i].to_bits() >> shift & mask))
    }

    #[inline(always)]
    fn integers_to_floats(self, a: Self::Vector) -> Self::Vector {
        from_fn(|i| a[i].to_bits() as i32 as f32)
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self::Vector>().read() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, value: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::Vector>().write(value) }
    }

    #[inline(always)]
    unsafe fn load_partial(self, from: *const f32, count: usize) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { from_fn(|i| if i < count { *from.add(i) } else { 0.0 }) }
    }

    #[inline(always)]
    unsafe fn store_partial(self, to: *mut f32, count: usize, value: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(value.as_ptr(), count) }
    }

    #[inline(always)]
    unsafe fn transpose_8x8(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    ) {
        for col in 0..8 {
            for row in 0..8 {
                // SAFETY: the caller's promise.
                unsafe { *to.add(col * to_stride + row) = *from.add(row * from_stride + col) };
            }
        }
    }
}

impl<const LANES: usize, const TILE_VECTORS: usize> Arithmetic for Portable<LANES, TILE_VECTORS> {
    type Vector = [f32; LANES];

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Vector {
        [value; LANES]
    }

    #[inline(always)]
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|i| a[i] + b[i])
    }

    #[inline(always)]
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|i| a[i] - b[i])
    }

    #[inline(always)]
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|i| a[i] * b[i])
    }

    #[inline(always)]
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        from_fn(|i| a[i] / b[i])
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
        // Not `f32::mul_add`, which is a slow library call where the target cannot fuse.
        from_fn(|i| a[i] * b[i] + c[i])
    }

    #[inline(always)]
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.if_less(b, a, a, b)
    }

    #[inline(always)]
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        self.if_less(a, b, a, b)
    }

    #[inline(always)]
    fn abs(self, a: Self::Vector) -> Self::Vector {
        from_fn(|i| a[i].abs())
    }

    #[inline(always)]
    fn if_less(
        self,
        a: Self::Vector,
        b: Self::Vector,
        then: Self::Vector,
        otherwise: Self::Vector,
    ) -> Self::Vector {
        from_fn(|i| if a[i] < b[i] { then[i] } else { otherwise[i] })
    }

    #[inline(always)]
    fn shift_into_exponent(self, a: Self::Vector) -> Self::Vector {
        from_fn(|i| f32::from_bits(a[i].to_bits() << 23))
    }
}

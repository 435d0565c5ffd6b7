//! NEON, which every 64-bit Arm processor has.

use super::{Arithmetic, Factors, PAIRS, Simd, intrinsics};
use std::arch::aarch64::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Neon(());

impl Neon {
    pub(crate) fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

type Vector = float32x4_t;

impl Arithmetic for Neon {
    type Vector = Vector;

    intrinsics! {
        fn splat(value: f32) -> Vector = vdupq_n_f32(value);
        fn add(a: Vector, b: Vector) -> Vector = vaddq_f32(a, b);
        fn sub(a: Vector, b: Vector) -> Vector = vsubq_f32(a, b);
        fn mul(a: Vector, b: Vector) -> Vector = vmulq_f32(a, b);
        fn div(a: Vector, b: Vector) -> Vector = vdivq_f32(a, b);
        fn mul_add(a: Vector, b: Vector, c: Vector) -> Vector = vfmaq_f32(c, a, b);
        // NEON's own maximum and minimum treat NaN otherwise.
        fn max(a: Vector, b: Vector) -> Vector = vbslq_f32(vcgtq_f32(a, b), a, b);
        fn min(a: Vector, b: Vector) -> Vector = vbslq_f32(vcltq_f32(a, b), a, b);
        fn abs(a: Vector) -> Vector = vabsq_f32(a);
        fn if_less(a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector =
            vbslq_f32(vcltq_f32(a, b), then, otherwise);
        fn shift_into_exponent(a: Vector) -> Vector =
            vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
    }
}

impl Simd for Neon {
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 4;

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn add_products<const FACTORS: Factors>(self, a: Vector, b: Vector, sum: Vector) -> Vector {
        // SAFETY: `self` proves NEON.
        unsafe {
            let (a, b) = (vreinterpretq_s16_f32(a), vreinterpretq_s16_f32(b));
            let (low, high) = (vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
            vreinterpretq_f32_s32(vaddq_s32(vreinterpretq_s32_f32(sum), vpaddq_s32(low, high)))
        }
    }

    fn integer_factors(self) -> (Factors, Option<Factors>) {
        (PAIRS, None)
    }

    intrinsics! {
        fn bit_field(a: Vector, shift: u32, mask: u32) -> Vector = {
            let shifted = vshlq_u32(vreinterpretq_u32_f32(a), vdupq_n_s32(-(shift as i32)));
            vreinterpretq_f32_u32(vandq_u32(shifted, vdupq_n_u32(mask)))
        };
        fn integers_to_floats(a: Vector) -> Vector = vcvtq_f32_s32(vreinterpretq_s32_f32(a));
        unsafe fn load(from: *const f32) -> Vector = vld1q_f32(from);
        unsafe fn store(to: *mut f32, value: Vector) = vst1q_f32(to, value);
        unsafe fn load_partial(from: *const f32, count: usize) -> Vector = {
            let lanes: [f32; 4] = std::array::from_fn(|i| if i < count { *from.add(i) } else { 0.0 });
            vld1q_f32(lanes.as_ptr())
        };
        unsafe fn store_partial(to: *mut f32, count: usize, value: Vector) =
            to.copy_from_nonoverlapping((&raw const value).cast(), count);
    }

    #[inline(always)]
    unsafe fn transpose_8x8(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    ) {
        for (top, left) in [(0, 0), (0, 4), (4, 0), (4, 4)] {
            // SAFETY: `self` proves NEON, and every access is within the caller's two 8x8 blocks.
            unsafe {
                let [a, b, c, d] =
                    [0, 1, 2, 3].map(|row| vld1q_f32(from.add((top + row) * from_stride + left)));
                let (ac, bd) = (vzipq_f32(a, c), vzipq_f32(b, d));
                let (first, last) = (vzipq_f32(ac.0, bd.0), vzipq_f32(ac.1, bd.1));
                for (col, values) in [first.0, first.1, last.0, last.1].into_iter().enumerate() {
                    vst1q_f32(to.add((left + col) * to_stride + top), values);
                }
            }
        }
    }
}

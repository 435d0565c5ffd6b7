//! AVX2 with FMA, and AVX-512 with its F and BW parts.

use super::{
    Arithmetic, BFLOATS, CrossedLoop, CrossedSums, FUSED_BYTES, FUSED_PAIRS, Factors, PAIRS,
    SATURATING_BYTES, Simd, intrinsics,
};
use std::arch::asm;
use std::arch::x86_64::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

static ONES: Aligned = Aligned([1; 32]);
#[repr(align(64))]
struct Aligned([i16; 32]);

/// In assembly, since the compiler would reorder integer sums, and the loads around them, until they
/// no longer fit the registers. The ones stay in memory for want of a register.
macro_rules! narrow_products {
    ($name:ident, $features:literal, $vector:ty, $register:ident, $encoding:literal) => {
        /// # Safety
        /// The fused factors need VNNI, and `BFLOATS` needs AVX-512 BF16.
        #[inline]
        #[target_feature(enable = $features)]
        unsafe fn $name<const FACTORS: Factors>(a: $vector, b: $vector, mut sum: $vector) -> $vector {
            // SAFETY: the processor has the instructions, which touch only these operands.
            unsafe {
                match FACTORS {
                    FUSED_BYTES => asm!(
                        concat!($encoding, "vpdpbusd {sum}, {a}, {b}"),
                        a = in($register) a,
                        b = in($register) b,
                        sum = inout($register) sum,
                        options(nostack, preserves_flags),
                    ),
                    FUSED_PAIRS => asm!(
                        concat!($encoding, "vpdpwssd {sum}, {a}, {b}"),
                        a = in($register) a,
                        b = in($register) b,
                        sum = inout($register) sum,
                        options(nostack, preserves_flags),
                    ),
                    BFLOATS => asm!(
                        "vdpbf16ps {sum}, {a}, {b}",
                        a = in($register) a,
                        b = in($register) b,
                        sum = inout($register) sum,
                        options(nostack, preserves_flags),
                    ),
                    SATURATING_BYTES => asm!(
                        "vpmaddubsw {products}, {a}, {b}",
                        "vpmaddwd {products}, {products}, [{ones}]",
                        "vpaddd {sum}, {sum}, {products}",
                        a = in($register) a,
                        b = in($register) b,
                        ones = in(reg) ONES.0.as_ptr(),
                        sum = inout($register) sum,
                        products = out($register) _,
                        options(nostack, preserves_flags),
                    ),
                    _ => asm!(
                        "vpmaddwd {products}, {a}, {b}",
                        "vpaddd {sum}, {sum}, {products}",
                        a = in($register) a,
                        b = in($register) b,
                        sum = inout($register) sum,
                        products = out($register) _,
                        options(nostack, preserves_flags),
                    ),
                }
            }
            sum
        }
    };
}

narrow_products!(add_products_256, "avx2,fma", __m256, ymm_reg, "{{vex}} ");
narrow_products!(add_products_512, "avx512f,avx512bw,avx2,fma", __m512, zmm_reg, "");

fn integer_factors(has_vnni: bool) -> (Factors, Option<Factors>) {
    if has_vnni { (FUSED_PAIRS, Some(FUSED_BYTES)) } else { (PAIRS, Some(SATURATING_BYTES)) }
}

macro_rules! fold_lanes {
    ($combine:ident, $eight:expr) => {{
        let four = $combine(_mm256_castps256_ps128($eight), _mm256_extractf128_ps::<1>($eight));
        let two = $combine(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32($combine(two, _mm_movehdup_ps(two)))
    }};
}

impl Arithmetic for Avx2 {
    type Vector = __m256;

    intrinsics! {
        fn splat(value: f32) -> __m256 = _mm256_set1_ps(value);
        fn add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        fn sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        fn mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        fn div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        fn max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        fn min(a: __m256, b: __m256) -> __m256 = _mm256_min_ps(a, b);
        fn abs(a: __m256) -> __m256 = _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
        fn if_less(a: __m256, b: __m256, then: __m256, otherwise: __m256) -> __m256 =
            _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b));
        fn shift_into_exponent(a: __m256) -> __m256 =
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
    }
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn add_products<const FACTORS: Factors>(self, a: __m256, b: __m256, sum: __m256) -> __m256 {
        // SAFETY: `self` proves the features, and factors come from `integer_factors` alone.
        unsafe { add_products_256::<FACTORS>(a, b, sum) }
    }

    fn integer_factors(self) -> (Factors, Option<Factors>) {
        integer_factors(is_x86_feature_detected!("avxvnni"))
    }

    intrinsics! {
        fn bit_field(a: __m256, shift: u32, mask: u32) -> __m256 = {
            let shifted = _mm256_srlv_epi32(_mm256_castps_si256(a), _mm256_set1_epi32(shift as i32));
            _mm256_castsi256_ps(_mm256_and_si256(shifted, _mm256_set1_epi32(mask as i32)))
        };
        fn sum_of_lanes(a: __m256) -> f32 = fold_lanes!(_mm_add_ps, a);
        fn max_of_lanes(a: __m256) -> f32 = fold_lanes!(_mm_max_ps, a);
        fn integers_to_floats(a: __m256) -> __m256 = _mm256_cvtepi32_ps(_mm256_castps_si256(a));
        unsafe fn load(from: *const f32) -> __m256 = _mm256_loadu_ps(from);
        unsafe fn store(to: *mut f32, value: __m256) = _mm256_storeu_ps(to, value);
        unsafe fn load_partial(from: *const f32, count: usize) -> __m256 =
            _mm256_maskload_ps(from, first_lanes(count));
        unsafe fn store_partial(to: *mut f32, count: usize, value: __m256) =
            _mm256_maskstore_ps(to, first_lanes(count), value);
    }

    #[inline(always)]
    unsafe fn transpose_8x8(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    ) {
        // SAFETY: `self` proves AVX, and every access is within the caller's two 8x8 blocks.
        unsafe {
            for col in [0, 4] {
                // With rows `i` and `i + 4` in one register, each half needs a 4x4 transpose.
                let mut rows = [_mm256_setzero_ps(); 4];
                for (i, row) in rows.iter_mut().enumerate() {
                    let upper = from.add(i * from_stride + col);
                    *row = _mm256_loadu2_m128(upper.add(4 * from_stride), upper);
                }
                let [a, b, c, d] = rows;
                let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                let to = to.add(col * to_stride);
                self.store(to, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
                self.store(to.add(to_stride), _mm256_shuffle_ps::<0xEE>(ab_low, cd_low));
                self.store(to.add(2 * to_stride), _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
                self.store(to.add(3 * to_stride), _mm256_shuffle_ps::<0xEE>(ab_high, cd_high));
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx512(Avx2);

impl Avx512 {
    pub(crate) fn detect() -> Option<Self> {
        let is_there = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
        Avx2::detect().filter(|_| is_there).map(Self)
    }
}

impl Arithmetic for Avx512 {
    type Vector = __m512;

    intrinsics! {
        fn splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        fn add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        fn sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        fn mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        fn div(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        fn max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        fn min(a: __m512, b: __m512) -> __m512 = _mm512_min_ps(a, b);
        fn abs(a: __m512) -> __m512 = _mm512_abs_ps(a);
        fn if_less(a: __m512, b: __m512, then: __m512, otherwise: __m512) -> __m512 =
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), otherwise, then);
        fn shift_into_exponent(a: __m512) -> __m512 =
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
    }
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx2,fma")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn add_products<const FACTORS: Factors>(self, a: __m512, b: __m512, sum: __m512) -> __m512 {
        // SAFETY: `self` proves the features, and factors come from the two methods below alone.
        unsafe { add_products_512::<FACTORS>(a, b, sum) }
    }

    fn integer_factors(self) -> (Factors, Option<Factors>) {
        integer_factors(is_x86_feature_detected!("avx512vnni"))
    }

    fn has_bfloats(self) -> bool {
        is_x86_feature_detected!("avx512bf16")
    }

    /// Zen 4, which is AMD's family 25 with AVX-512. Zen 5 has such adders too, but its multipliers are
    /// twice as wide, and plain products are a tenth faster there. Only AMD's processors have SSE4a.
    fn has_spare_adders(self) -> bool {
        static FAMILY: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
            let signature = __cpuid(1).eax;
            (signature >> 8 & 0xf) + (signature >> 20 & 0xff)
        });
        is_x86_feature_detected!("sse4a") && *FAMILY == 25
    }

    intrinsics! {
        unsafe fn crossed_sums(work: &CrossedLoop) -> CrossedSums<__m512> = work.run_avx512();
        fn bit_field(a: __m512, shift: u32, mask: u32) -> __m512 = {
            let shifted = _mm512_srlv_epi32(_mm512_castps_si512(a), _mm512_set1_epi32(shift as i32));
            _mm512_castsi512_ps(_mm512_and_si512(shifted, _mm512_set1_epi32(mask as i32)))
        };
        fn sum_of_lanes(a: __m512) -> f32 = _mm512_reduce_add_ps(a);
        fn max_of_lanes(a: __m512) -> f32 = {
            let high = _mm256_castpd_ps(_mm512_extractf64x4_pd::<1>(_mm512_castps_pd(a)));
            fold_lanes!(_mm_max_ps, _mm256_max_ps(_mm512_castps512_ps256(a), high))
        };
        fn integers_to_floats(a: __m512) -> __m512 = _mm512_cvtepi32_ps(_mm512_castps_si512(a));
        unsafe fn load(from: *const f32) -> __m512 = _mm512_loadu_ps(from);
        unsafe fn store(to: *mut f32, value: __m512) = _mm512_storeu_ps(to, value);
        unsafe fn load_partial(from: *const f32, count: usize) -> __m512 =
            _mm512_maskz_loadu_ps((1 << count) - 1, from);
        unsafe fn store_partial(to: *mut f32, count: usize, value: __m512) =
            _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
    }

    #[inline(always)]
    unsafe fn transpose_8x8(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.0.transpose_8x8(from, from_stride, to, to_stride) }
    }
}

//! The inner loop of crossed products, which `gemm::crossed` explains.

// Indices of constant range are what lets the compiler keep the arrays in registers.
#![allow(clippy::needless_range_loop)]

use super::{Simd, prefetch};

/// Three rows of a panel take the registers that more rows of sums would need.
pub(crate) const CROSSED_ROWS: usize = 4;
/// A pair of sums, a plain step, a pair of differences and a plain step.
pub(crate) const PERIOD: usize = 6;
/// Between rows on the left. An odd number of cache lines spreads them over the cache's sets.
pub(crate) const CROSSED_STRIDE: usize = 49 * 16;

/// For each row, as many vectors as a tile is wide.
pub(crate) type CrossedSums<V> = [[V; 4]; CROSSED_ROWS];

pub(crate) struct CrossedLoop {
    /// Each row has a value more than the periods take.
    pub(crate) rows: *const f32,
    /// As wide as a tile.
    pub(crate) panel: *const f32,
    pub(crate) periods: usize,
    /// Weights that a later tile needs. Each period prefetches three places, a step apart.
    pub(crate) upcoming: *const f32,
    pub(crate) upcoming_step: usize,
}

impl CrossedLoop {
    /// # Safety
    /// The rows and the panel must be readable as the fields describe.
    #[inline(always)]
    pub(super) unsafe fn run<S: Simd>(&self, s: S) -> CrossedSums<S::Vector> {
        let mut sums = [[s.splat(0.0); 4]; CROSSED_ROWS];
        for k in (0..self.periods * PERIOD).step_by(3) {
            prefetch(self.upcoming.wrapping_add(k / 2 * self.upcoming_step));
            for row in 0..CROSSED_ROWS {
                for v in 0..S::TILE_VECTORS {
                    let [mut a, mut b] = [[s.splat(0.0); 3]; 2];
                    for step in 0..3 {
                        // SAFETY: the caller's promise.
                        unsafe {
                            a[step] = s.splat(*self.rows.add(row * CROSSED_STRIDE + k + step));
                            b[step] = s.load(
                                self.panel.add(((k + step) * S::TILE_VECTORS + v) * S::LANES),
                            );
                        }
                    }
                    let (left, right) = match k % PERIOD {
                        0 => (s.add(b[1], a[0]), s.add(b[0], a[1])),
                        _ => (s.sub(a[0], b[1]), s.sub(b[0], a[1])),
                    };
                    sums[row][v] = s.mul_add(left, right, s.mul_add(a[2], b[2], sums[row][v]));
                }
            }
        }
        sums
    }

    /// In assembly, since the gain rests on this order of instructions and on every register. The
    /// sums are in zmm0 to 15, and three rows of the panel in zmm16 to 27.
    ///
    /// # Safety
    /// As for `run`, and the processor must have AVX-512.
    #[cfg(target_arch = "x86_64")]
    #[inline]
    #[target_feature(enable = "avx512f")]
    pub(super) unsafe fn run_avx512(&self) -> CrossedSums<std::arch::x86_64::__m512> {
        // `$a` is the offset of a row's three values, and `$next` that of the following row's.
        macro_rules! row {
            ($op:literal, $a:expr, $next:expr, $near:expr, $s0:literal $s1:literal $s2:literal $s3:literal) => {
                concat!(
                    "prefetcht0 [{panel} + {near} + ", $near, "]\n",
                    vector!($op, $a, "", $s0, 16 20 24),
                    "prefetcht0 [{panel} + {near} + ", $near, " + 64]\n",
                    vector!($op, $a, "", $s1, 17 21 25),
                    "prefetcht0 [{panel} + {near} + ", $near, " + 128]\n",
                    vector!($op, $a, "", $s2, 18 22 26),
                    vector!($op, $a, concat!("vbroadcastss zmm28, [{rows} + ", $next, "]\n"), $s3, 19 23 27),
                )
            };
        }
        macro_rules! vector {
            ($op:literal, $a:expr, $between:expr, $sum:literal, $b0:literal $b1:literal $b2:literal) => {
                concat!(
                    $op,
                    " zmm30, zmm28, zmm",
                    $b1,
                    "\n",
                    $between,
                    $op,
                    " zmm31, zmm",
                    $b0,
                    ", dword ptr [{rows} + ",
                    $a,
                    " + 4]{{1to16}}\n",
                    "vfmadd231ps zmm",
                    $sum,
                    ", zmm",
                    $b2,
                    ", dword ptr [{rows} + ",
                    $a,
                    " + 8]{{1to16}}\n",
                    "vfmadd231ps zmm",
                    $sum,
                    ", zmm31, zmm30\n",
                )
            };
        }
        macro_rules! three_steps {
            ($op:literal, $a:literal, $b:literal) => {
                concat!(
                    ".irp index, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27\n",
                    "vmovups zmm\\index, [{panel} + ", $b, " + (\\index - 16) * 64]\n",
                    ".endr\n",
                    row!($op, $a, concat!($a, " + {stride}"), $b, 0 1 2 3),
                    row!($op, concat!($a, " + {stride}"), concat!($a, " + 2 * {stride}"), concat!($b, " + 192"), 4 5 6 7),
                    row!($op, concat!($a, " + 2 * {stride}"), concat!($a, " + 3 * {stride}"), concat!($b, " + 384"), 8 9 10 11),
                    row!($op, concat!($a, " + 3 * {stride}"), concat!($a, " + 12"), concat!($b, " + 576"), 12 13 14 15),
                )
            };
        }
        let mut sums = [[std::arch::x86_64::_mm512_setzero_ps(); 4]; CROSSED_ROWS];
        if self.periods == 0 {
            return sums;
        }
        // SAFETY: the caller's promise covers what is read, and prefetches never fault.
        unsafe {
            std::arch::asm!(
                "vbroadcastss zmm28, [{rows}]",
                ".p2align 6",
                "2:",
                "prefetcht1 [{upcoming}]",
                three_steps!("vaddps", 0, 0),
                "prefetcht1 [{upcoming} + {step}]",
                three_steps!("vsubps", 12, 768),
                "prefetcht1 [{upcoming} + 2 * {step}]",
                "lea {upcoming}, [{upcoming} + 2 * {step}]",
                "add {upcoming}, {step}",
                "add {rows}, 24",
                "add {panel}, 1536",
                "dec {periods}",
                "jnz 2b",
                rows = inout(reg) self.rows => _,
                panel = inout(reg) self.panel => _,
                periods = inout(reg) self.periods => _,
                upcoming = inout(reg) self.upcoming => _,
                step = in(reg) self.upcoming_step * size_of::<f32>(),
                stride = const CROSSED_STRIDE * size_of::<f32>(),
                near = const 2048,
                inout("zmm0") sums[0][0], inout("zmm1") sums[0][1], inout("zmm2") sums[0][2], inout("zmm3") sums[0][3],
                inout("zmm4") sums[1][0], inout("zmm5") sums[1][1], inout("zmm6") sums[1][2], inout("zmm7") sums[1][3],
                inout("zmm8") sums[2][0], inout("zmm9") sums[2][1], inout("zmm10") sums[2][2], inout("zmm11") sums[2][3],
                inout("zmm12") sums[3][0], inout("zmm13") sums[3][1], inout("zmm14") sums[3][2], inout("zmm15") sums[3][3],
                out("zmm16") _, out("zmm17") _, out("zmm18") _, out("zmm19") _, out("zmm20") _,
                out("zmm21") _, out("zmm22") _, out("zmm23") _, out("zmm24") _, out("zmm25") _,
                out("zmm26") _, out("zmm27") _, out("zmm28") _, out("zmm30") _, out("zmm31") _,
                options(nostack, readonly),
            );
        }
        sums
    }
}

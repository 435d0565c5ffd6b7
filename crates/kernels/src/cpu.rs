//! The choice of instruction set, and the threads that kernels run on.

use crate::arena::Arena;
use crate::buffer::SharedOutput;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Avx512};
use crate::simd::{Backend, FUSED_BYTES, Portable, vectorized};
use crate::threads::Pool;
use std::sync::Mutex;
use std::{env, fmt, io, slice};

const MAX_THREADS: usize = 1024;
/// Element-wise work on fewer values than this costs less than handing it to another thread.
const VALUES_PER_TASK: usize = 16 * 1024;

/// An instruction set. Later ones are faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    Portable,
    Neon,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512F and BW.
    Avx512,
}

impl Isa {
    const ALL: [Self; 4] = [Self::Portable, Self::Neon, Self::Avx2, Self::Avx512];

    /// The name that `ONNXSMITH_ISA` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Neon => "neon",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    /// What this processor can run, slowest first.
    pub fn available() -> Vec<Self> {
        Self::ALL.into_iter().filter(|isa| isa.backend().is_some()).collect()
    }

    /// The best available instruction set that is not above the one named; empty means no limit.
    pub(crate) fn best_up_to(name: &str) -> Result<Self, CpuError> {
        let cap = Self::ALL.into_iter().rfind(|isa| name.is_empty() || isa.name() == name);
        let cap = cap.ok_or_else(|| CpuError::UnknownIsa(name.to_owned()))?;
        Ok(Self::available().into_iter().rfind(|&isa| isa <= cap).unwrap_or(Self::Portable))
    }

    fn backend(self) -> Option<Backend> {
        match self {
            Self::Portable => Some(Backend::Portable(Portable)),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Avx2::detect().map(Backend::Avx2),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Avx512::detect().map(Backend::Avx512),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => crate::simd::Neon::detect().map(Backend::Neon),
            _ => None,
        }
    }
}

/// Why a [`Cpu`] could not be made.
#[derive(Debug, thiserror::Error)]
pub enum CpuError {
    #[error("ONNXSMITH_ISA is {0:?}; the choices are portable, neon, avx2 and avx512")]
    UnknownIsa(String),
    #[error("this processor does not support {}", .0.name())]
    Unavailable(Isa),
    #[error("cannot run on {0} threads; the number must be from 1 to {MAX_THREADS}")]
    ThreadCount(usize),
    #[error("cannot start {threads} threads: {cause}")]
    Spawn { threads: usize, cause: io::Error },
}

/// An instruction set and a pool of threads.
///
/// Any number of threads may share one. A call that finds the pool busy runs on its own thread.
pub struct Cpu {
    isa: Isa,
    pub(crate) backend: Backend,
    rounds_factors: bool,
    pool: Pool,
    pub(crate) arena: Option<Mutex<Arena>>,
}

impl Cpu {
    /// Uses the best instruction set, or at most the one that `ONNXSMITH_ISA` names.
    /// `threads` counts the calling thread.
    pub fn new(threads: usize) -> Result<Self, CpuError> {
        let cap = env::var_os("ONNXSMITH_ISA").unwrap_or_default();
        Self::with_isa(Isa::best_up_to(&cap.to_string_lossy())?, threads)
    }

    /// Uses exactly this instruction set, whatever the environment says.
    pub fn with_isa(isa: Isa, threads: usize) -> Result<Self, CpuError> {
        let backend = isa.backend().ok_or(CpuError::Unavailable(isa))?;
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(CpuError::ThreadCount(threads));
        }
        let pool = Pool::new(threads).map_err(|cause| CpuError::Spawn { threads, cause })?;
        Ok(Self { isa, backend, rounds_factors: false, pool, arena: None })
    }

    /// Asks for products in bfloat16, if the processor has them.
    #[must_use]
    pub fn allowing_bfloats(self, is_allowed: bool) -> Self {
        Self { rounds_factors: is_allowed && self.backend.has_bfloats(), ..self }
    }

    /// Whether bfloat16 was asked for and is there. Only weights that are packed as rounded use it.
    pub fn rounds_factors(&self) -> bool {
        self.rounds_factors
    }

    /// Whatever `pack` packs lies close together, and is freed as a whole.
    pub fn packing<R>(&mut self, pack: impl FnOnce(&Cpu) -> R) -> R {
        self.arena = Some(Mutex::default());
        let packed = pack(self);
        self.arena = None;
        packed
    }

    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// Whether products of bytes are several times as fast as those of floats.
    pub fn has_fast_bytes(&self) -> bool {
        self.backend.integer_factors().1 == Some(FUSED_BYTES)
    }

    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// Runs plain loops as code for this instruction set, if they are inlined into `body`.
    #[inline(always)]
    pub fn vectorized<R>(&self, body: impl FnOnce() -> R) -> R {
        vectorized!(self.backend, _simd => body())
    }

    /// Calls `task` with each index below `count`, in parallel. Kernels that a task calls run on
    /// its thread. A task's panic reaches the caller.
    pub fn for_each(&self, count: usize, task: impl Fn(usize) + Sync) {
        self.pool.run(count, &task);
    }

    /// A parallel `data.chunks_mut(chunk_len).enumerate()`. Each chunk is one task, so it should
    /// be worth some microseconds. `chunk_len` may be zero only if `data` is empty.
    pub fn for_each_chunk<T: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let len = data.len();
        if len == 0 {
            return;
        }
        assert!(chunk_len > 0, "chunks cannot be empty");
        let data = SharedOutput::new(data);
        self.for_each(len.div_ceil(chunk_len), |index| {
            let start = index * chunk_len;
            // SAFETY: each index comes once, so the chunks are disjoint parts of `data`.
            task(index, unsafe {
                slice::from_raw_parts_mut(data.start().add(start), chunk_len.min(len - start))
            });
        });
    }

    /// Splits light work into runs of whole rows, and gives `task` each run's offset in `out`.
    pub(crate) fn for_each_run(
        &self,
        out: &mut [f32],
        row_len: usize,
        task: impl Fn(usize, &mut [f32]) + Sync,
    ) {
        let run = VALUES_PER_TASK.next_multiple_of(row_len.max(1));
        self.for_each_chunk(out, run, |index, chunk| task(index * run, chunk));
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cpu")
            .field("backend", &self.backend)
            .field("threads", &self.threads())
            .finish()
    }
}

//! The choice of instruction set, and the thread pool.

use crate::{Cpu, CpuError, Isa};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

fn three_threads() -> Cpu {
    Cpu::with_isa(Isa::Portable, 3).unwrap()
}

#[test]
fn a_named_instruction_set_is_a_cap() {
    let available = Isa::available();
    for &isa in &available {
        assert_eq!(Isa::best_up_to(isa.name()).unwrap(), isa);
    }
    for name in ["", "avx512"] {
        assert_eq!(Isa::best_up_to(name).ok().as_ref(), available.last());
    }
    let error = Isa::best_up_to("sse").unwrap_err().to_string();
    assert_eq!(error, "ONNXSMITH_ISA is \"sse\"; the choices are portable, neon, avx2 and avx512");
}

#[test]
fn impossible_requests_are_errors() {
    for threads in [0, usize::MAX] {
        assert!(matches!(Cpu::with_isa(Isa::Portable, threads), Err(CpuError::ThreadCount(_))));
    }
    for isa in [Isa::Avx2, Isa::Avx512] {
        assert_eq!(Cpu::with_isa(isa, 1).is_ok(), Isa::available().contains(&isa));
    }
}

#[test]
fn concurrent_and_nested_callers_visit_each_chunk_once() {
    let cpu = three_threads();
    let caller = || {
        for len in 0..300 {
            let mut data = vec![0; len];
            cpu.for_each_chunk(&mut data, 7, |outer, chunk| {
                cpu.for_each_chunk(chunk, 1, |inner, value| value[0] += outer * 7 + inner + 1);
            });
            assert!(data.into_iter().eq(1..=len));
        }
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(caller);
        }
    });
}

#[test]
fn parked_workers_wake_and_outlive_a_panic() {
    let cpu = three_threads();
    let caller = thread::current().id();
    for caller_panics in [false, true, false] {
        thread::sleep(Duration::from_millis(5));
        // Passing the barrier takes all three threads.
        let barrier = Barrier::new(3);
        let task = |_| {
            barrier.wait();
            assert!((thread::current().id() == caller) != caller_panics, "on purpose");
        };
        let payload = catch_unwind(AssertUnwindSafe(|| cpu.for_each(3, task))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"on purpose"));
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn arm_has_neon() {
    assert_eq!(Isa::available(), [Isa::Portable, Isa::Neon]);
}

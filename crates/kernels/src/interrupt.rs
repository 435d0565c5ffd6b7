//! Lets a host, such as Python on Ctrl-C, end long work.
//!
//! The work is unwound. As an error it could be taken for a fault of the model, and be worked around.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

/// Asking may mean waiting some milliseconds for a lock of the host's.
const INTERVAL: Duration = Duration::from_millis(100);

type Ask = Box<dyn FnMut() -> Option<Box<dyn Any + Send>>>;

thread_local! {
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
    static ASK: Cell<Option<Ask>> = const { Cell::new(None) };
}

struct Interruption<E>(E);

/// Does the work, and calls `ask` now and then on this thread. Its first error ends the work.
pub fn interruptible<T, E: Send + 'static>(
    mut ask: impl FnMut() -> Result<(), E> + 'static,
    work: impl FnOnce() -> T,
) -> Result<T, E> {
    let ask: Ask = Box::new(move || ask().err().map(|it| Box::new(Interruption(it)) as _));
    let outer = (DUE.replace(Some(Instant::now() + INTERVAL)), ASK.replace(Some(ask)));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    DUE.set(outer.0);
    ASK.set(outer.1);
    outcome.map_err(|payload| match payload.downcast::<Interruption<E>>() {
        Ok(interruption) => interruption.0,
        Err(panic) => resume_unwind(panic),
    })
}

/// A place at which work may end. It costs a look at the clock, and only under `interruptible`.
#[inline]
pub fn checkpoint() {
    if DUE.get().is_some_and(|due| Instant::now() >= due) {
        ask_now();
    }
}

/// A `checkpoint` that asks at once, as before a file is written.
#[cold]
pub fn ask_now() {
    let Some(mut ask) = ASK.take() else { return };
    if let Some(interruption) = ask() {
        resume_unwind(interruption);
    }
    ASK.set(Some(ask));
    DUE.set(Some(Instant::now() + INTERVAL));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cpu;

    #[test]
    fn a_job_on_the_pool_ends_and_leaves_it_usable() {
        for threads in [1, 3] {
            let cpu = Cpu::new(threads).unwrap();
            let endless = || cpu.for_each(usize::MAX / 2, |_| {});
            assert_eq!(interruptible(|| Err("stop"), endless), Err("stop"));
            let mut data = [0; 64];
            cpu.for_each_chunk(&mut data, 1, |index, chunk| chunk[0] = index);
            assert!(data.into_iter().eq(0..64));
        }
    }

    #[test]
    fn inner_work_leaves_the_outer_question_in_place() {
        let work = || {
            assert_eq!(interruptible(|| Err(1), ask_now), Err(1));
            ask_now();
        };
        assert_eq!(interruptible(|| Err(2), work), Err(2));
        ask_now();
    }

    #[test]
    #[should_panic = "a bug"]
    fn a_panic_is_no_interruption() {
        _ = interruptible(|| Err(()), || panic!("a bug"));
    }
}

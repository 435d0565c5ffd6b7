//! Notes Ctrl-C and SIGTERM. The command has a process group of its own, which they do not reach.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

struct Flags {
    signal: Arc<AtomicUsize>,
    is_unwatched: Arc<AtomicBool>,
}

/// A handler cannot be taken away again, and the process may be Python's and go on. So SIGTERM ends
/// it once nobody watches, and Python's own handler of SIGINT is called all along.
static FLAGS: LazyLock<Flags> = LazyLock::new(|| {
    let flags = Flags { signal: Arc::default(), is_unwatched: Arc::default() };
    // Without a handler the signal ends the process at once, and the smallest model is still there.
    for signal in [SIGINT, SIGTERM] {
        _ = flag::register_usize(signal, Arc::clone(&flags.signal), signal as usize);
    }
    _ = flag::register_conditional_default(SIGTERM, Arc::clone(&flags.is_unwatched));
    flags
});

pub(super) struct Interrupts(());

impl Interrupts {
    pub(super) fn watch() -> Interrupts {
        FLAGS.signal.store(0, SeqCst);
        FLAGS.is_unwatched.store(false, SeqCst);
        Interrupts(())
    }

    /// The number of the signal, if one has come.
    pub(super) fn received(&self) -> Option<u8> {
        Some(FLAGS.signal.load(SeqCst) as u8).filter(|&signal| signal != 0)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        FLAGS.is_unwatched.store(true, SeqCst);
    }
}

//! A thread pool for one job at a time, in which the caller takes part.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{hint, io, mem, process};

use crate::interrupt::checkpoint;

/// Long enough to bridge the gap between two layers of a model.
const SPIN_TIME: Duration = Duration::from_micros(200);
const OPEN: usize = 1 << (usize::BITS - 1);
/// The shortest tasks take little longer than a look at the clock.
const TASKS_PER_CHECKPOINT: usize = 8;

pub(crate) struct Pool {
    threads: usize,
    /// It is locked for the length of a job.
    crew: Mutex<Crew>,
}

struct Crew {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    /// A forked child has none of the workers, and must not wait for them.
    process: u32,
}

#[derive(Default)]
struct Shared {
    /// Changes when there is something new for workers to look at.
    epoch: AtomicUsize,
    /// `OPEN` while workers may join the job, plus the number that are in it. The caller waits
    /// only for those, so a worker that is slow to wake delays nobody.
    gate: AtomicUsize,
    /// Points to a `Job` whenever `gate` is not zero.
    job: AtomicPtr<()>,
    stop: AtomicBool,
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    count: usize,
    next: AtomicUsize,
    /// All are kept, since dropping one could panic again while other threads still use the job.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn work(&self) {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let next = || Some(self.next.fetch_add(1, Relaxed)).filter(|&index| index < self.count);
            work_through(std::iter::from_fn(next), self.task);
        }));
        if let Err(payload) = outcome {
            self.next.store(self.count, Relaxed);
            self.panics.lock().unwrap_or_else(PoisonError::into_inner).push(payload);
        }
    }
}

fn work_through(indices: impl Iterator<Item = usize>, task: &dyn Fn(usize)) {
    for (done, index) in (1usize..).zip(indices) {
        task(index);
        if done.is_multiple_of(TASKS_PER_CHECKPOINT) {
            checkpoint();
        }
    }
}

impl Pool {
    pub(crate) fn new(threads: usize) -> io::Result<Self> {
        Ok(Self { threads, crew: Mutex::new(Crew::new(threads)?) })
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `task` once with each index below `count`; on this thread alone if the pool is busy.
    pub(crate) fn run(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        let crew = (count > 1 && self.threads > 1).then(|| self.crew.try_lock().ok());
        let Some(mut crew) = crew.flatten() else { return work_through(0..count, task) };
        if crew.process != process::id()
            && let Ok(own) = Crew::new(self.threads)
        {
            *crew = own;
        }
        let job = Job { task, count, next: AtomicUsize::new(0), panics: Mutex::default() };
        crew.work_on(&job);
        drop(crew);
        let panics = job.panics.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(payload) = panics.into_iter().next() {
            resume_unwind(payload);
        }
    }
}

impl Crew {
    fn new(threads: usize) -> io::Result<Self> {
        let mut crew = Self { shared: Arc::default(), workers: Vec::new(), process: process::id() };
        for index in 1..threads {
            let shared = Arc::clone(&crew.shared);
            let builder = thread::Builder::new().name(format!("onnxsmith-{index}"));
            crew.workers.push(builder.spawn(move || shared.serve())?);
        }
        Ok(crew)
    }

    fn work_on(&mut self, job: &Job) {
        let shared = &*self.shared;
        shared.job.store((&raw const *job).cast_mut().cast(), Relaxed);
        shared.gate.store(OPEN, Release);
        self.wake(job.count - 1);
        job.work();
        shared.gate.fetch_and(!OPEN, AcqRel);
        while !spin_until(|| shared.gate.load(Acquire) == 0) {
            thread::yield_now();
        }
    }

    fn wake(&self, workers: usize) {
        self.shared.epoch.fetch_add(1, Release);
        for worker in self.workers.iter().take(workers) {
            worker.thread().unpark();
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if self.process != process::id() {
            return mem::forget(mem::take(&mut self.workers));
        }
        self.shared.stop.store(true, Relaxed);
        self.wake(self.workers.len());
        for worker in self.workers.drain(..) {
            // Workers catch the panics of tasks, so there is no error to report.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn serve(&self) {
        let mut seen = 0;
        loop {
            while !spin_until(|| self.epoch.load(Relaxed) != seen) {
                thread::park();
            }
            seen = self.epoch.load(Acquire);
            if self.stop.load(Relaxed) {
                return;
            }
            let join = |gate| (gate & OPEN != 0).then_some(gate + 1);
            if self.gate.fetch_update(Acquire, Relaxed, join).is_ok() {
                // SAFETY: the job is published before the gate opens, and `work_on` neither returns
                // nor unwinds until every worker that passed the gate has left.
                unsafe { &*self.job.load(Relaxed).cast::<Job>() }.work();
                self.gate.fetch_sub(1, Release);
            }
        }
    }
}

/// Whether `done` came true within `SPIN_TIME`.
fn spin_until(done: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if done() {
                return true;
            }
            hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN_TIME {
            return false;
        }
    }
}

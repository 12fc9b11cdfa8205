//! Shares work among threads. The calling thread works too, and is the only one that talks to the monitor.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::backend::Monitor;
use crate::support::error::{Error, Result};

const REPORT_EVERY: Duration = Duration::from_millis(50);
/// How long a thread waits for others before it sleeps.
const WAKEFUL: Duration = Duration::from_micros(200);

/// A pool of this many threads, or `None` if none can be had, in which case the caller works alone.
pub(super) fn helpers(count: usize) -> Option<Arc<rayon::ThreadPool>> {
    // Pools are never dropped: a forked child inherits them without their threads, and makes its own.
    static POOLS: Mutex<Vec<(u32, usize, Arc<rayon::ThreadPool>)>> = Mutex::new(Vec::new());
    let process = std::process::id();
    let mut pools = POOLS.try_lock().ok()?;
    if !pools.iter().any(|helpers| (helpers.0, helpers.1) == (process, count)) {
        let builder =
            rayon::ThreadPoolBuilder::new().num_threads(count).thread_name(|index| format!("qcc-{index}"));
        pools.push((process, count, Arc::new(builder.build().ok()?)));
    }
    pools.iter().find(|helpers| (helpers.0, helpers.1) == (process, count)).map(|helpers| helpers.2.clone())
}

/// Keeps a helper awake for the next piece of work, since a short pass is over before a sleeping thread has woken.
fn linger() {
    thread_local!(static LINGERS: Cell<bool> = const { Cell::new(false) });
    if LINGERS.replace(true) {
        return;
    }
    let mut idle = Instant::now();
    while idle.elapsed() < WAKEFUL {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => idle = Instant::now(),
            _ => pause(),
        }
    }
    LINGERS.set(false);
}

/// Waits a moment, in a way that slows neither the other thread of a core nor a thread that wants this one.
fn pause() {
    (0..16).for_each(|_| std::hint::spin_loop());
    std::thread::yield_now();
}

/// How far one call has come.
pub(super) struct Progress {
    done: AtomicU64,
    total: u64,
    stopped: AtomicBool,
}

impl Progress {
    pub fn new(total: u64) -> Self {
        Self { done: AtomicU64::new(0), total: total.max(1), stopped: AtomicBool::new(false) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ThreadPool<'a> {
    pub helpers: Option<&'a rayon::ThreadPool>,
    pub progress: &'a Progress,
    /// With the time of the last report. Only the calling thread has it.
    pub monitor: Option<(&'a dyn Monitor, &'a Cell<Instant>)>,
}

impl ThreadPool<'_> {
    pub fn size(&self) -> usize {
        self.helpers.map_or(1, |helpers| helpers.current_num_threads() + 1)
    }

    /// Starts to wake a helper, for work that is about to come.
    pub fn rouse(&self) {
        self.helpers.inspect(|helpers| helpers.spawn(linger));
    }

    /// Counts finished work, and fails if the call has been stopped.
    pub fn advance(&self, work: u64) -> Result<()> {
        if work > 0 {
            self.progress.done.fetch_add(work, Relaxed);
        }
        if let Some((monitor, reported)) =
            self.monitor.filter(|(_, reported)| reported.get().elapsed() >= REPORT_EVERY)
        {
            reported.set(Instant::now());
            let done = self.progress.done.load(Relaxed);
            monitor.progress((done as f64 / self.progress.total as f64).min(1.0))?;
        }
        if self.progress.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The result of each item, in order. Each thread makes one workspace, and gets a thread pool of itself alone.
    pub fn map<W, R: Send>(
        &self,
        items: usize,
        workspace: impl Fn() -> Result<W> + Sync,
        work: impl Fn(&mut W, usize, &ThreadPool<'_>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(items)));
        self.each_member(items, &|pool| {
            let mut own = None;
            for item in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|item| *item < items)
            {
                let space = match &mut own {
                    Some(space) => space,
                    None => own.insert(workspace()?),
                };
                let result = work(space, item, pool)?;
                results.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push((item, result));
            }
            Ok(())
        })?;
        let mut results = results.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
        results.sort_unstable_by_key(|(item, _)| *item);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs `task` on up to `most` threads. The first error stops them all.
    fn each_member(&self, most: usize, task: &(dyn Fn(&ThreadPool<'_>) -> Result<()> + Sync)) -> Result<()> {
        let alone = ThreadPool { helpers: None, ..*self };
        let Some(helpers) = self.helpers.filter(|_| most > 1) else { return task(&alone) };
        let (progress, failure, busy) = (self.progress, std::sync::OnceLock::new(), AtomicUsize::new(0));
        let note = |outcome: Result<()>| {
            if let Err(error) = outcome {
                failure.get_or_init(|| error);
                progress.stopped.store(true, Relaxed);
            }
        };
        let caller = std::thread::current();
        helpers.in_place_scope(|scope| {
            for _ in 1..self.size().min(most) {
                scope.spawn(|_| {
                    busy.fetch_add(1, Relaxed);
                    let _leaving = Leaving(&busy, &caller);
                    note(task(&ThreadPool { helpers: None, progress, monitor: None }));
                    helpers.spawn(linger);
                });
            }
            // The others must also stop when the caller is interrupted, or the scope would wait for all their work.
            note(catch_unwind(AssertUnwindSafe(|| task(&alone))).unwrap_or_else(|cause| {
                progress.stopped.store(true, Relaxed);
                resume_unwind(cause)
            }));
            // The others are usually moments from done, and waking from sleep would take longer.
            let waiting = Instant::now();
            while busy.load(Relaxed) > 0 {
                match waiting.elapsed() < WAKEFUL {
                    true => pause(),
                    false => std::thread::park_timeout(REPORT_EVERY),
                }
                note(alone.advance(0));
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// Tells the calling thread that a helper is done, even if it unwinds.
struct Leaving<'a>(&'a AtomicUsize, &'a std::thread::Thread);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
        self.1.unpark();
    }
}

//! Turns the progress of many back-end calls into one figure for the caller's hook.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::backend::Monitor;
use crate::support::error::{Error, Result};
use crate::support::interrupt;

/// A hook may be slow, as one is that takes Python's lock, so short calls never reach it.
const INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Meter<'a> {
    hook: Option<&'a dyn Fn(f64) -> bool>,
    /// The hook may call code that polls, which must not reach it again.
    is_reporting: Cell<bool>,
    reported: Cell<Instant>,
    /// The work of the whole request, in any unit.
    total: Cell<f64>,
    /// The work before the current step, and the step's own.
    step: Cell<(f64, f64)>,
    /// The share of the current step that is done.
    done: Cell<f64>,
}

impl<'a> Meter<'a> {
    pub fn new(hook: Option<&'a dyn Fn(f64) -> bool>, started: Instant) -> Self {
        Self {
            hook,
            is_reporting: Cell::new(false),
            done: Cell::new(0.0),
            reported: Cell::new(started),
            total: Cell::new(1.0),
            step: Cell::new((0.0, 0.0)),
        }
    }

    /// Runs a request, whose steps on the host then reach the hook too.
    pub fn watch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match self.hook {
            Some(_) => interrupt::watch(&|| self.progress(self.done.get()).is_ok(), work),
            None => work(),
        }
    }

    pub fn expect(&self, total: f64) {
        self.total.set(total.max(f64::MIN_POSITIVE));
    }

    /// Ends the current step and starts one of this much work.
    pub fn begin(&self, work: f64) -> Result<()> {
        let (before, last) = self.step.get();
        self.step.set((before + last, work));
        self.progress(0.0)
    }
}

impl Monitor for Meter<'_> {
    fn progress(&self, done: f64) -> Result<()> {
        self.done.set(done);
        let Some(hook) =
            self.hook.filter(|_| !self.is_reporting.get() && self.reported.get().elapsed() >= INTERVAL)
        else {
            return Ok(());
        };
        let (before, work) = self.step.get();
        self.is_reporting.set(true);
        let go_on = hook(((before + done * work) / self.total.get()).min(1.0));
        self.is_reporting.set(false);
        self.reported.set(Instant::now());
        if go_on { Ok(()) } else { Err(Error::Interrupted) }
    }
}

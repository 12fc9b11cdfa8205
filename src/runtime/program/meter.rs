//! Turns the progress of many back-end calls into one figure for the caller's hook.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

use crate::backend::{Monitor, StatePieces, StateSink};
use crate::ir::circuit::Qubit;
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
    state_to: Option<StatePieces<'a>>,
    /// The bits and the shape of its [`StateSink`].
    streamed: OnceCell<(Vec<Qubit>, Vec<usize>)>,
}

impl<'a> Meter<'a> {
    pub fn new(
        hook: Option<&'a dyn Fn(f64) -> bool>,
        state_to: Option<StatePieces<'a>>,
        started: Instant,
    ) -> Self {
        Self {
            hook,
            state_to,
            streamed: OnceCell::new(),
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

    /// Says how the states that are streamed make up the result.
    pub fn stream(&self, bits: &[Qubit], shape: Vec<usize>) {
        self.streamed.get_or_init(|| (bits.to_vec(), shape));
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
    fn state_sink(&self) -> Option<StateSink<'_>> {
        self.streamed.get().zip(self.state_to).map(|((bits, shape), take)| StateSink { bits, shape, take })
    }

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

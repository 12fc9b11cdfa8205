//! What happened during one request.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use super::adapter::Adapter;
use super::distributed::Group;
use super::options::Kernels;
use crate::backend::wgsl::Tier;
use crate::backend::{Monitor, Span, Step, Traffic};
use crate::support::error::Result;

/// The CPU, or an adapter.
#[derive(Clone)]
pub(super) enum Unit {
    Cpu,
    Adapter(Arc<Adapter>),
}

impl Unit {
    /// For messages.
    pub fn label(&self) -> String {
        match self {
            Self::Cpu => crate::support::memory::CPU.to_owned(),
            Self::Adapter(adapter) => adapter.label(),
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Adapter(adapter) => &adapter.id,
        }
    }
}

/// A device's part in a request.
#[derive(Clone)]
pub(crate) struct Used {
    pub(super) unit: Unit,
    pub(super) reason: Cow<'static, str>,
    pub(super) kernels: Option<Kernels>,
    /// If it stands for devices that hold each state together, those. It is itself this process's first.
    pub(super) group: Option<Arc<Group>>,
    /// Filled in only for a profile.
    pub spans: Vec<Span>,
    /// The amplitudes of its largest call.
    pub amplitudes: f64,
}

impl Used {
    pub(super) fn new(unit: Unit, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { unit, reason: reason.into(), kernels: None, group: None, spans: Vec::new(), amplitudes: 0.0 }
    }

    pub fn cpu(reason: &'static str) -> Self {
        Self::new(Unit::Cpu, reason)
    }

    pub(super) fn tier(&self) -> Tier {
        self.kernels.and_then(Kernels::tier).unwrap_or(Tier::Table)
    }

    pub fn is_same_device(&self, other: &Self) -> bool {
        self.unit.id() == other.unit.id() && self.is_distributed() == other.is_distributed()
    }

    pub fn is_distributed(&self) -> bool {
        self.group.is_some()
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub(super) profiling: bool,
    pub compile_seconds: f64,
    pub passes: usize,
    /// What a profile adds to the numbers of a call's passes, which follow those of earlier epochs.
    pub(super) first_pass: usize,
    /// The states that were taken forwards, and backwards.
    pub forward_runs: u64,
    pub backward_runs: u64,
    pub traffic: Traffic,
    pub used: Vec<Used>,
    /// The spans of compilation, for a profile.
    pub spans: Vec<Span>,
}

impl Log {
    pub fn new(profiling: bool) -> Self {
        Self { profiling, ..Self::default() }
    }

    /// Counts the time of `work` as compilation.
    pub fn compiling<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.timed(Step::Compile, work)
    }

    /// Counts the time of `work` as the start of a device.
    pub(super) fn starting<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.timed(Step::DeviceStart, work)
    }

    fn timed<T>(&mut self, step: Step, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        let span = Span::until_now(step, start, 0);
        self.compile_seconds += span.seconds;
        if self.profiling {
            self.spans.push(span);
        }
        result
    }

    /// Each device is listed once, with the reason for its largest call.
    pub(super) fn add(&mut self, mut used: Used) {
        match self.used.iter_mut().find(|known| known.is_same_device(&used)) {
            None => self.used.push(used),
            Some(known) => {
                known.spans.append(&mut used.spans);
                if used.amplitudes > known.amplitudes {
                    (known.reason, known.kernels, known.amplitudes) =
                        (used.reason, used.kernels, used.amplitudes);
                }
            }
        }
    }
}

/// Passes progress on, and keeps the spans.
pub(super) struct Recorder<'a> {
    progress: &'a dyn Fn(f64) -> Result<()>,
    profiling: bool,
    pub spans: RefCell<Vec<Span>>,
}

impl<'a> Recorder<'a> {
    pub fn new(progress: &'a dyn Fn(f64) -> Result<()>, profiling: bool) -> Self {
        Self { progress, profiling, spans: RefCell::default() }
    }
}

impl Monitor for Recorder<'_> {
    fn progress(&self, done: f64) -> Result<()> {
        (self.progress)(done)
    }

    fn is_profiling(&self) -> bool {
        self.profiling
    }

    fn record(&self, span: Span) {
        if self.profiling {
            self.spans.borrow_mut().push(span);
        }
    }
}

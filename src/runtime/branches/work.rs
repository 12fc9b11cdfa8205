//! Keeps track of a run that takes many calls: how far it is, and how much work it has done.

use super::too_many_branches;
use crate::backend::{Monitor, StateSink};
use crate::runtime::devices::CompiledJob;
use crate::support::cost;
use crate::support::error::Result;

/// Reports the share of the run that has ended, however far a back end is with its call.
pub(crate) struct Watch<'a> {
    pub monitor: &'a dyn Monitor,
    pub done: f64,
}

impl Monitor for Watch<'_> {
    fn progress(&self, _: f64) -> Result<()> {
        self.monitor.progress(self.done)
    }

    fn state_sink(&self) -> Option<StateSink<'_>> {
        self.monitor.state_sink()
    }
}

/// In the unit of the cost model, so that it runs out at the same point on every machine.
#[derive(Clone, Copy)]
pub(crate) struct WorkBudget {
    pub spent: f64,
    /// Beyond this, another method would have been quicker.
    pub limit: f64,
}

impl WorkBudget {
    pub const UNLIMITED: Self = Self { spent: 0.0, limit: f64::INFINITY };

    /// Counts a call that is about to be made.
    pub fn spend(&mut self, job: &CompiledJob, rows: usize) -> Result<()> {
        self.spent +=
            cost::CALL + rows as f64 * (cost::BRANCH + job.cost() * (job.job().qubits as f64).exp2());
        if self.spent > self.limit { Err(too_many_branches()) } else { Ok(()) }
    }
}

//! A distributed plan with the jobs that its ranks have needed.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::compile::schedule::distribute;
use crate::ir::distributed::{DistributedPlan, DistributedTarget, LocalJob, ReadoutPlaces};
use crate::ir::job::{Invariant, Job};
use crate::runtime::devices::CompiledJob;
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::lock;

/// An epoch keeps the jobs of this many ranks and layouts.
const MOST_JOBS: usize = 64;

pub(in crate::runtime::devices) struct CompiledEpochs {
    pub plan: DistributedPlan,
    pub invariant: Invariant,
    /// The numbers in the whole readout.
    pub width: usize,
    /// The job that only makes a sub-state.
    pub holder: CompiledJob,
    jobs: Vec<Mutex<FxHashMap<EpochKey, Arc<CompiledEpoch>>>>,
}

/// The position of each wire, the rank, and whether its sub-state grows.
type EpochKey = (Vec<u8>, usize, bool);

pub(super) struct CompiledEpoch {
    pub compiled: CompiledJob,
    pub places: ReadoutPlaces,
}

impl CompiledEpoch {
    /// What its readout lacks, if its sub-state comes with this sign. Only entries are linear in the state.
    pub fn sign_of_readout(&self, sign: C64) -> f64 {
        if self.compiled.job().readout.entries.is_empty() { 1.0 } else { sign.re }
    }
}

impl CompiledEpochs {
    pub fn new(job: &Job, target: &DistributedTarget) -> Result<Self> {
        let plan = distribute(job, target)?;
        Ok(Self {
            invariant: job.invariant,
            width: job.readout.width(),
            holder: CompiledJob::new(Arc::new(Job::holding(plan.local))),
            jobs: plan.epochs.iter().map(|_| Mutex::default()).collect(),
            plan,
        })
    }

    pub(super) fn job(
        &self,
        epoch: usize,
        (positions, rank): (&[u8], usize),
        grows: bool,
    ) -> Arc<CompiledEpoch> {
        let (key, mut jobs) = ((positions.to_vec(), rank, grows), lock(&self.jobs[epoch]));
        if jobs.len() >= MOST_JOBS && !jobs.contains_key(&key) {
            jobs.clear();
        }
        let make = || {
            let LocalJob { job, places } = self.plan.local_job(epoch, (positions, rank), grows);
            Arc::new(CompiledEpoch { compiled: CompiledJob::new(job), places })
        };
        jobs.entry(key).or_insert_with(make).clone()
    }
}

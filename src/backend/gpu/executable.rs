//! A plan loaded for one adapter, with the kernels of one tier.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::adapter::{Gpu, refuse_if_forked};
use super::stand_in::{self, KernelSets, StandIn};
use super::stream::CommandStream;
use super::{chunks, lock};
use crate::backend::wgsl::{KernelSet, Settings, Tier};
use crate::backend::{Answer, Call, Executable, Monitor, Span, Start, Step};
use crate::ir::plan::Plan;
use crate::support::error::{Error, Result};

pub(crate) struct GpuExecutable {
    gpu: &'static Gpu,
    plan: Arc<Plan>,
    settings: Settings,
    /// Tells its buffers from those of other jobs.
    number: u64,
    /// Made by the first call, which shows which columns differ between samples.
    kernel_sets: Mutex<Option<KernelSets>>,
}

impl GpuExecutable {
    pub(super) fn new(gpu: &'static Gpu, plan: Arc<Plan>, settings: Settings) -> Self {
        static JOBS: AtomicU64 = AtomicU64::new(1);
        Self {
            gpu,
            plan,
            settings,
            number: JOBS.fetch_add(1, Ordering::Relaxed),
            kernel_sets: Mutex::default(),
        }
    }

    pub fn tier(&self) -> Tier {
        self.settings.tier
    }

    /// Builds the kernels that calls like those of `earlier` will need, from a background thread. It gives up if
    /// the driver refuses one, or once they are no longer wanted.
    pub fn build_like(&self, earlier: Arc<Self>, is_wanted: impl Fn() -> bool) -> Option<()> {
        let varying = lock(&earlier.kernel_sets).as_ref().map(|known| known.newest.varying().to_vec());
        drop(earlier);
        let kernel_sets = self.kernel_sets(varying.unwrap_or(vec![false; self.plan.columns]), &()).ok()?;
        stand_in::build(self.gpu, &kernel_sets.newest, is_wanted)
    }

    /// Kernels in which at least these columns may differ between samples.
    fn kernel_sets(&self, mut varying: Vec<bool>, monitor: &dyn Monitor) -> Result<KernelSets> {
        let (mut current, mut old) = (lock(&self.kernel_sets), None);
        if let Some(known) = &mut *current {
            known.stand_in.take_if(|stand_in| !stand_in.is_needed());
            if known.newest.allows(&varying) {
                return Ok(known.clone());
            }
            varying.iter_mut().zip(known.newest.varying()).for_each(|(needed, allowed)| *needed |= allowed);
            old =
                Some(known.stand_in.as_ref().map_or(&known.newest, |stand_in| &stand_in.kernel_set).clone());
        }
        let start = Instant::now();
        let newest = Arc::new(KernelSet::new(&self.plan, &self.gpu.limits, &self.settings, varying)?);
        // The fixed kernels are the same for any columns.
        let old = old.filter(|_| self.settings.tier == Tier::Generated && self.settings.optimize);
        let stand_in = old.map(|old| StandIn::new(self.gpu, old, newest.clone()));
        let kernel_sets = current.insert(KernelSets { newest, stand_in }).clone();
        drop(current);
        if monitor.is_profiling() {
            monitor.record(Span::until_now(Step::Compile, start, 0));
        }
        Ok(kernel_sets)
    }
}

impl Executable for GpuExecutable {
    fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    fn run(&self, start: Start<'_>, call: &Call<'_>) -> Result<Answer> {
        refuse_if_forked()?;
        start.check(&self.plan, call)?;
        let kernel_sets = self.kernel_sets(call.varying(), call.monitor)?;
        let mut stream = CommandStream::begin(self.gpu.opened()?, self.number, call.monitor)?;
        let answer = chunks::run(self.gpu, &mut stream, &kernel_sets, start, call)?;
        stream.report_timings().map_err(|error| match error {
            Error::Memory { .. } => {
                Error::Device(format!("{} has no memory left for a profile", self.gpu.name))
            }
            other => other,
        })?;
        Ok(Answer { traffic: stream.traffic, is_cold: stream.is_cold, ..answer })
    }
}

impl Drop for GpuExecutable {
    fn drop(&mut self) {
        self.gpu.forget_job(self.number);
    }
}

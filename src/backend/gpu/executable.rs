//! A plan loaded for one adapter, with the kernels of one tier.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::adapter::{Gpu, refuse_if_forked};
use super::stream::CommandStream;
use super::{background, chunks, lock};
use crate::backend::wgsl::{Chunk, KernelSet, Origin, Settings, Tier};
use crate::backend::{Answer, Call, Executable, Monitor, Reads, Rows, Span, Start, Step};
use crate::ir::plan::Plan;
use crate::support::error::{Error, Result};

pub(crate) struct GpuExecutable {
    gpu: &'static Gpu,
    plan: Arc<Plan>,
    settings: Settings,
    /// Tells its buffers from those of other jobs.
    number: u64,
    /// Made by the first call, which shows which columns differ between samples.
    kernel_set: Mutex<Option<Arc<KernelSet>>>,
}

impl GpuExecutable {
    pub(super) fn new(gpu: &'static Gpu, plan: Arc<Plan>, settings: Settings) -> Self {
        static JOBS: AtomicU64 = AtomicU64::new(1);
        Self {
            gpu,
            plan,
            settings,
            number: JOBS.fetch_add(1, Ordering::Relaxed),
            kernel_set: Mutex::default(),
        }
    }

    pub fn tier(&self) -> Tier {
        self.settings.tier
    }

    /// Builds the kernels that calls like those of `earlier` will need, from a background thread. It gives up if
    /// the driver refuses one, or once they are no longer wanted.
    pub fn build_like(&self, earlier: Arc<Self>, is_wanted: impl Fn() -> bool) -> Option<()> {
        let varying = lock(&earlier.kernel_set).as_ref().map(|known| known.varying().to_vec());
        drop(earlier);
        let kernel_set = &self.kernel_set(varying.unwrap_or(vec![false; self.plan.columns]), &()).ok()?;
        let cotangent = self.plan.first_backward_pass.map(|_| Rows::NONE);
        let reads = Reads { readout: true, cotangent, ..Reads::default() };
        let chunk = Chunk { kernel_set, samples: 1, reads, origin: Origin::Host { shared: true } };
        let launches = [chunk.forward(), chunk.backward()].concat();
        let device = background::in_driver(|| self.gpu.opened())?.ok()?;
        for kernel in device.pipelines.missing(launches.iter().map(|launch| &launch.kernel)) {
            is_wanted().then_some(())?;
            background::in_driver(|| device.pipelines.get(device, kernel))?.ok()?;
        }
        background::in_driver(|| device.pipelines.save())
    }

    /// Kernels in which at least these columns may differ between samples.
    fn kernel_set(&self, mut varying: Vec<bool>, monitor: &dyn Monitor) -> Result<Arc<KernelSet>> {
        let mut current = lock(&self.kernel_set);
        if let Some(known) = &*current {
            varying.iter_mut().zip(known.varying()).for_each(|(needed, allowed)| *needed |= allowed);
            if varying == known.varying() {
                return Ok(known.clone());
            }
        }
        let start = Instant::now();
        let kernel_set = Arc::new(KernelSet::new(&self.plan, &self.gpu.limits, &self.settings, varying)?);
        *current = Some(kernel_set.clone());
        drop(current);
        if monitor.is_profiling() {
            monitor.record(Span::until_now(Step::Compile, start, 0));
        }
        Ok(kernel_set)
    }
}

impl Executable for GpuExecutable {
    fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    fn run(&self, start: Start<'_>, call: &Call<'_>) -> Result<Answer> {
        refuse_if_forked()?;
        start.check(&self.plan, call.batch)?;
        let varying = call.columns.iter().map(|column| column.len() > 1).collect();
        let kernel_set = self.kernel_set(varying, call.monitor)?;
        let mut stream = CommandStream::begin(self.gpu.opened()?, self.number, call.monitor)?;
        let answer = chunks::run(self.gpu, &mut stream, &kernel_set, start, call)?;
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

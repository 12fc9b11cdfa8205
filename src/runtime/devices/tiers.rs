//! A job on a GPU, which can move from the table-driven kernel to generated ones while it keeps running.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::lock;
use crate::backend::Executable;
use crate::backend::gpu::{self, Gpu, GpuExecutable};
use crate::backend::wgsl::{Settings, Tier};
use crate::compile::schedule;
use crate::ir::job::Job;
use crate::support::error::Result;

/// A job on an adapter. Tests describe hardware by implementing it.
pub(super) trait Tiered: Send + Sync {
    /// What the next call runs on.
    fn current(&self) -> (Arc<dyn Executable>, Tier);

    /// Starts to build generated kernels in the background. Calls move to them once all are ready, and
    /// stay where they are if the driver refuses one.
    fn promote(&self);
}

pub(super) struct GpuJob {
    gpu: &'static Gpu,
    job: Arc<Job>,
    settings: Settings,
    current: Arc<Mutex<Arc<GpuExecutable>>>,
    is_promoted: AtomicBool,
}

impl GpuJob {
    /// Plans the job. It neither opens the device nor allocates.
    pub fn new(gpu: &'static Gpu, job: Arc<Job>, settings: Settings) -> Result<Self> {
        let current = Arc::new(Mutex::new(load(gpu, &job, settings)?));
        Ok(Self { gpu, job, settings, current, is_promoted: AtomicBool::new(false) })
    }
}

fn load(gpu: &'static Gpu, job: &Job, settings: Settings) -> Result<Arc<GpuExecutable>> {
    Ok(gpu.load(Arc::new(schedule::plan(job, &gpu.target(job, &settings)?)?), settings))
}

impl Tiered for GpuJob {
    fn current(&self) -> (Arc<dyn Executable>, Tier) {
        let executable = lock(&self.current).clone();
        (executable.clone(), executable.tier())
    }

    fn promote(&self) {
        let is_possible = self.settings.tier == Tier::Table && self.settings.optimize && !gpu::is_forked();
        if !is_possible || self.is_promoted.swap(true, Ordering::Relaxed) {
            return;
        }
        let (gpu, job, current) = (self.gpu, self.job.clone(), Arc::downgrade(&self.current));
        let settings = Settings { tier: Tier::Generated, ..self.settings };
        // It builds no more kernels once the job is dropped.
        let build = move || {
            let generated = load(gpu, &job, settings).ok()?;
            let earlier = lock(&*current.upgrade()?).clone();
            generated.build_like(earlier, || current.strong_count() > 0)?;
            Some(std::mem::replace(&mut *lock(&*current.upgrade()?), generated))
        };
        gpu::in_background(move || drop(build()));
    }
}

//! A job compiled for one adapter, which can move from the table-driven kernel to generated ones.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use super::adapter::{Gpu, refuse_if_forked};
use super::stream::CommandStream;
use super::{background, chunks, lock};
use crate::backend::wgsl::{Chunk, KernelSet, Layout, MOST_QUBITS, Settings, Tier};
use crate::backend::{Answer, Ask, Call, Executable, Rows, Span, Step};
use crate::ir::job::Job;
use crate::ir::plan::Plan;
use crate::support::error::{Error, Result};

pub(crate) struct GpuExecutable {
    adapter: &'static Gpu,
    job: Arc<Job>,
    settings: Settings,
    /// Tells its buffers from those of other jobs.
    number: u64,
    current: Arc<Mutex<Version>>,
    is_promoted: AtomicBool,
}

/// The kernels of one tier.
#[derive(Clone)]
struct Version {
    tier: Tier,
    layout: Layout,
    /// Made by the first call, which shows which columns differ between samples.
    kernel_set: Option<Arc<KernelSet>>,
}

impl GpuExecutable {
    pub(super) fn new(adapter: &'static Gpu, job: Arc<Job>, settings: Settings) -> Result<Self> {
        static JOBS: AtomicU64 = AtomicU64::new(1);
        if job.qubits > MOST_QUBITS {
            let needed = (settings.precision.amplitude_bytes() as u128) << job.qubits;
            let available = adapter.memory();
            if needed > available.into() {
                return Err(chunks::refusal(adapter, job.qubits, false, needed, available));
            }
        }
        let layout = Layout::new(&job, &adapter.limits, &settings)?;
        let current = Arc::new(Mutex::new(Version { tier: settings.tier, layout, kernel_set: None }));
        let number = JOBS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { adapter, job, settings, number, current, is_promoted: AtomicBool::new(false) })
    }

    /// The tier that the next call runs on.
    pub fn tier(&self) -> Tier {
        if super::is_forked() { self.settings.tier } else { lock(&self.current).tier }
    }

    /// Starts to build generated kernels in the background. Calls move to them once all are ready, and
    /// stay where they are if the driver refuses one.
    pub fn promote(&self) {
        let is_possible = self.settings.tier == Tier::Table && self.settings.optimize && !super::is_forked();
        if is_possible && !self.is_promoted.swap(true, Ordering::Relaxed) {
            let (adapter, job, current) = (self.adapter, self.job.clone(), Arc::downgrade(&self.current));
            let settings = Settings { tier: Tier::Generated, ..self.settings };
            background::spawn(move || _ = build_generated(adapter, &job, &settings, &current));
        }
    }

    fn kernel_set(&self, call: &Call<'_>) -> Arc<KernelSet> {
        let mut varying: Vec<bool> = call.columns.iter().map(|column| column.len() > 1).collect();
        let mut current = lock(&self.current);
        if let Some(known) = &current.kernel_set {
            varying.iter_mut().zip(known.varying()).for_each(|(needed, allowed)| *needed |= allowed);
            if varying == known.varying() {
                return known.clone();
            }
        }
        let start = Instant::now();
        let kernel_set = Arc::new(KernelSet::new(&current.layout, varying));
        current.kernel_set = Some(kernel_set.clone());
        drop(current);
        if call.monitor.is_profiling() {
            let seconds = start.elapsed().as_secs_f64();
            call.monitor.record(Span { step: Step::Compile, start, seconds, bytes: 0, device_clock: false });
        }
        kernel_set
    }
}

/// Gives up as soon as the job is dropped.
fn build_generated(
    adapter: &Gpu,
    job: &Job,
    settings: &Settings,
    current: &Weak<Mutex<Version>>,
) -> Option<()> {
    let layout = Layout::new(job, &adapter.limits, settings).ok()?;
    let known = lock(&*current.upgrade()?).kernel_set.clone();
    let varying = known.map_or_else(|| vec![false; job.columns.len()], |known| known.varying().to_vec());
    let kernel_set = Arc::new(KernelSet::new(&layout, varying));

    let ask = Ask { readout: true, cotangent: job.wants_gradients().then_some(Rows::NONE), ..Ask::default() };
    let chunk = Chunk { kernel_set: &kernel_set, samples: 1, ask, shares_initial: true };
    let launches = [chunk.forward(), chunk.backward()].concat();
    let device = background::in_driver(|| adapter.opened())?.ok()?;
    for kernel in device.pipelines.missing(launches.iter().map(|launch| &launch.kernel)) {
        current.upgrade()?;
        background::in_driver(|| device.pipelines.get(device, kernel))?.ok()?;
    }
    background::in_driver(|| device.pipelines.save());
    *lock(&*current.upgrade()?) = Version { tier: Tier::Generated, layout, kernel_set: Some(kernel_set) };
    Some(())
}

impl Executable for GpuExecutable {
    fn plan(&self, _: usize) -> Result<Arc<Plan>> {
        refuse_if_forked()?;
        Ok(lock(&self.current).layout.plan.clone())
    }

    fn run(&self, call: &Call<'_>) -> Result<Answer> {
        refuse_if_forked()?;
        let kernel_set = self.kernel_set(call);
        let mut stream = CommandStream::begin(self.adapter.opened()?, self.number, call.monitor)?;
        let answer = chunks::run(self.adapter, &mut stream, &kernel_set, call)?;
        stream.report_timings().map_err(|error| match error {
            Error::Memory { .. } => {
                Error::Device(format!("{} has no memory left for a profile", self.adapter.name))
            }
            other => other,
        })?;
        Ok(answer)
    }
}

impl Drop for GpuExecutable {
    fn drop(&mut self) {
        self.adapter.forget_job(self.number);
    }
}

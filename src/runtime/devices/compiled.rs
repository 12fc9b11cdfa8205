//! A job with its executables on the devices that have run it, and the history of those runs.

use std::sync::{Arc, Mutex, OnceLock};

use super::adapter::{Adapter, Tiered};
use super::cost::Work;
use super::lock;
use super::options::Options;
use crate::backend::Executable;
use crate::backend::cpu::Cpu;
use crate::backend::wgsl::Tier;
use crate::ir::job::Job;
use crate::support::error::Result;

pub(crate) struct CompiledJob {
    job: Arc<Job>,
    on_cpu: OnceLock<Arc<dyn Executable>>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    calls: usize,
    cpu: Pace,
    adapters: Vec<(String, Standing)>,
}

/// How the job has fared on one adapter.
#[derive(Clone, Default)]
pub(super) struct Standing {
    pub executable: Option<Arc<dyn Tiered>>,
    pub pace: Pace,
    /// The best kernels that have been started, if only in the background.
    pub started: Option<Tier>,
    /// Why `auto` no longer sends this job there.
    pub refusal: Option<String>,
}

/// Measured time over estimated time, for the latest few calls.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace {
    ratios: [f64; 4],
    calls: usize,
}

impl Pace {
    pub fn add(&mut self, seconds: f64, estimate: f64) {
        self.ratios[self.calls % self.ratios.len()] = seconds / estimate;
        self.calls += 1;
    }

    /// The least ratio, since compilation and noise only add time. One call alone is all warm-up.
    pub fn measured(&self) -> Option<f64> {
        self.ratios.iter().copied().take(self.calls).reduce(f64::min).filter(|_| self.calls > 1)
    }
}

impl CompiledJob {
    pub fn new(job: Arc<Job>) -> Self {
        Self { job, on_cpu: OnceLock::new(), history: Mutex::default() }
    }

    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    pub(super) fn on_cpu(&self, cpu: &Cpu) -> &Arc<dyn Executable> {
        self.on_cpu.get_or_init(|| cpu.compile(self.job.clone()))
    }

    /// Counts a call, and returns how many are still expected, itself included. A job that has run n times
    /// is taken to run n more.
    pub(super) fn begin_call(&self, repeats: usize) -> f64 {
        let mut history = lock(&self.history);
        history.calls += 1;
        history.calls.max(repeats.saturating_sub(history.calls - 1)) as f64
    }

    pub(super) fn cpu_pace<T>(&self, with: impl FnOnce(&mut Pace) -> T) -> T {
        with(&mut lock(&self.history).cpu)
    }

    pub(super) fn standing<T>(&self, adapter: &Adapter, with: impl FnOnce(&mut Standing) -> T) -> T {
        let adapters = &mut lock(&self.history).adapters;
        let at = adapters.iter().position(|(id, _)| *id == adapter.id).unwrap_or_else(|| {
            adapters.push((adapter.id.clone(), Standing::default()));
            adapters.len() - 1
        });
        with(&mut adapters[at].1)
    }

    /// The job planned for an adapter, which need not be open.
    pub(super) fn on_adapter(&self, adapter: &Adapter, options: &Options) -> Result<Arc<dyn Tiered>> {
        if let Some(known) = self.standing(adapter, |standing| standing.executable.clone()) {
            return Ok(known);
        }
        let settings = options.settings(options.kernels.tier().unwrap_or(Tier::Table));
        let fresh = adapter.driver.compile(self.job.clone(), settings)?;
        Ok(self.standing(adapter, |standing| standing.executable.get_or_insert(fresh).clone()))
    }

    /// The tier that gets through the expected calls soonest.
    pub(super) fn cheapest_tier(
        &self,
        adapter: &Adapter,
        (work, calls): (&Work, f64),
        options: &Options,
    ) -> Result<Offer> {
        let (rates, passes) = (adapter.rates(), self.on_adapter(adapter, options)?.plan(1)?.passes.len());
        let standing = self.standing(adapter, |standing| standing.clone());
        let built = standing.started == Some(Tier::Generated);
        let offer = |tier| Offer {
            tier,
            call_seconds: work.gpu_seconds(rates, tier, passes) * standing.pace.measured().unwrap_or(1.0),
            build_seconds: f64::from(tier == Tier::Generated && !built)
                * work.build_seconds(adapter.facts.kind, passes),
        };
        let [table, generated] = [Tier::Table, Tier::Generated].map(offer);
        Ok(match options.kernels.tier() {
            Some(tier) => offer(tier),
            None if options.optimize && generated.total(calls) < table.total(calls) => generated,
            None => table,
        })
    }
}

/// What a job would cost on one tier of an adapter.
#[derive(Debug, Clone, Copy)]
pub(super) struct Offer {
    pub tier: Tier,
    pub call_seconds: f64,
    pub build_seconds: f64,
}

impl Offer {
    pub fn total(&self, calls: f64) -> f64 {
        self.build_seconds + calls * self.call_seconds
    }
}

//! A job with its executables on the devices that have run it, and the history of those runs.

use std::sync::{Arc, Mutex, OnceLock};

use super::adapter::Adapter;
use super::cost::Work;
use super::distributed::CompiledEpochs;
use super::legs::CompiledLegs;
use super::lock;
use super::log::Unit;
use super::options::Options;
use super::pace::Pace;
use super::tiers::Tiered;
use crate::backend::Executable;
use crate::backend::cpu::Cpu;
use crate::backend::wgsl::{self, Limits, Settings, Tier};
use crate::compile::schedule;
use crate::ir::distributed::DistributedTarget;
use crate::ir::gates::modest_angle;
use crate::ir::job::Job;
use crate::ir::plan::Plan;
use crate::support::error::Result;

pub(crate) struct CompiledJob {
    job: Arc<Job>,
    /// The cost of a forward run, for each amplitude.
    cost: f64,
    /// One for each target that a batch can have.
    on_cpu: [OnceLock<Arc<dyn Executable>>; 4],
    history: Mutex<History>,
    /// If it has sum gates, it has no plan of its own.
    legs: Option<OnceLock<CompiledLegs>>,
    holder: OnceLock<Box<Self>>,
    /// Without dense blocks, and with them.
    distributed: [OnceLock<Box<CompiledEpochs>>; 2],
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
    /// Whether generated kernels have failed their self-test.
    pub keeps_to_table: bool,
    /// Whether its kernels have passed their self-test only without subgroups.
    pub avoids_subgroups: bool,
    /// Why `auto` does not send this job there, and for how many seconds of its calls elsewhere.
    pub refusal: Option<(String, f64)>,
}

impl CompiledJob {
    pub fn new(job: Arc<Job>) -> Self {
        let ((on_cpu, history, holder, distributed), legs) =
            (Default::default(), job.has_sums().then(OnceLock::new));
        Self { cost: job.cost(), job, on_cpu, history, legs, holder, distributed }
    }

    /// Its columns then hold weights too, so its legs and not its caller bring angles to a modest size.
    pub fn has_sums(&self) -> bool {
        self.legs.is_some()
    }

    pub fn modest(&self, number: f64) -> f64 {
        if self.has_sums() { number } else { modest_angle(number) }
    }

    pub(super) fn legs(&self) -> Option<&CompiledLegs> {
        self.legs.as_ref().map(|legs| legs.get_or_init(|| CompiledLegs::new(&self.job)))
    }

    /// The job that takes states of its size from the host.
    pub(super) fn holder(&self) -> &Self {
        self.holder.get_or_init(|| Box::new(Self::new(Arc::new(Job::holding(self.job.qubits)))))
    }

    /// Its plan for this many ranks, which is the same at every call, whose buffers hold this many qubits.
    pub(super) fn distributed(
        &self,
        (ranks, buffer): (usize, usize),
        options: &Options,
    ) -> Result<&CompiledEpochs> {
        let target = DistributedTarget::new(&self.job, (ranks, buffer), options.optimize, options.precision);
        let place = &self.distributed[usize::from(target.allow_dense)];
        if let Some(known) = place.get() {
            return Ok(known);
        }
        let fresh = Box::new(CompiledEpochs::new(&self.job, &target)?);
        Ok(place.get_or_init(|| fresh))
    }

    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    pub fn cost(&self) -> f64 {
        self.cost
    }

    /// The job planned for a batch on the CPU. `admit` is asked before any time is spent on a new plan.
    pub(super) fn on_cpu(
        &self,
        cpu: &Cpu,
        batch: usize,
        admit: impl FnOnce() -> Result<()>,
    ) -> Result<Arc<dyn Executable>> {
        let target = cpu.target(&self.job, batch);
        let find =
            || self.on_cpu.iter().filter_map(OnceLock::get).find(|it| it.plan().target == target).cloned();
        if let Some(known) = find() {
            return Ok(known);
        }
        admit()?;
        let fresh = cpu.load(Arc::new(schedule::plan(&self.job, &target)?));
        // Another thread may have been quicker.
        let mut places = self.on_cpu.iter().map(|place| place.get_or_init(|| fresh.clone()));
        Ok(places.find(|it| it.plan().target == target).unwrap_or(&fresh).clone())
    }

    /// Counts a call, and returns how many are still expected, itself included. A job that has run n times
    /// is taken to run n more.
    pub(super) fn begin_call(&self, repeats: usize) -> f64 {
        let mut history = lock(&self.history);
        history.calls += 1;
        history.calls.max(repeats.saturating_sub(history.calls - 1)) as f64
    }

    /// Tells every other device that the job has spent this long on one.
    pub(super) fn note_elsewhere(&self, unit: &Unit, seconds: f64) {
        let history = &mut *lock(&self.history);
        if !matches!(unit, Unit::Cpu) {
            history.cpu.wait(seconds);
        }
        for (_, standing) in history.adapters.iter_mut().filter(|(id, _)| id != unit.id()) {
            standing.pace.wait(seconds);
            standing.refusal.take_if(|refusal| standing.pace.idle_seconds() >= refusal.1);
        }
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

    /// The settings of its kernels on an adapter.
    pub(super) fn settings(&self, adapter: &Adapter, options: &Options, tier: Tier) -> Settings {
        let subgroups = !self.standing(adapter, |standing| standing.avoids_subgroups);
        Settings { subgroups, ..options.settings(tier) }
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
        let (rates, passes) = (
            adapter.rates(work.precision),
            self.on_adapter(adapter, options)?.current().0.plan().passes.len(),
        );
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
            None if standing.keeps_to_table || !options.optimize => table,
            None if generated.total(calls) < table.total(calls) => generated,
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

/// The plan that a GPU with these limits would run.
pub(crate) fn plan_for_gpu(job: &Job, limits: &Limits, settings: &Settings) -> Result<Arc<Plan>> {
    schedule::plan(job, &wgsl::target(job, limits, settings)?).map(Arc::new)
}

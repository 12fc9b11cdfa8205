//! Makes a job ready on one device, and learns how fast it runs there.

use std::sync::Arc;

use super::adapter::Adapter;
use super::compiled::CompiledJob;
use super::cost::{CpuRates, Work};
use super::engine::Engine;
use super::log::{Log, Unit, Used};
use super::options::Kernels;
use super::self_test::{SelfTest, Subject};
use crate::backend::wgsl::{Settings, Tier};
use crate::backend::{Call, Executable, Monitor};
use crate::ir::job::Job;
use crate::support::error::{Error, Result};

impl Engine {
    /// Plans the job, picks its kernels for this many calls with this work, and proves them.
    pub(super) fn prepare(
        &self,
        unit: &Unit,
        compiled: &CompiledJob,
        (work, calls): (&Work, f64),
        call: &Call<'_>,
        log: &mut Log,
    ) -> Result<(Arc<dyn Executable>, Option<Kernels>)> {
        let Unit::Adapter(adapter) = unit else {
            // The ranks have agreed on the memory of a sub-state, which an epoch's job finds in place.
            let admit = || {
                if compiled.job().elements.is_some() { Ok(()) } else { self.cpu.admit(compiled.job(), call) }
            };
            return Ok((log.compiling(|| compiled.on_cpu(&self.cpu, call.batch, admit))?, None));
        };
        self.check_process(adapter)?;
        let (job, options) = (compiled.job(), &self.options);
        let mut tier = log.compiling(|| compiled.cheapest_tier(adapter, (work, calls), options))?.tier;
        let mut executable = compiled.on_adapter(adapter, options)?;
        let started = compiled.standing(adapter, |standing| standing.started);
        if started.is_none_or(|started| (started, tier) == (Tier::Table, Tier::Generated)) {
            let plan = executable.current().0.plan().clone();
            let mut prove = |tier| {
                let settings = compiled.settings(adapter, options, tier);
                let mut proof = |settings| {
                    // The last pass sums for draws, so their test has a say in the choice of kernels too.
                    let subjects = Subject::of_plan(&plan).chain(call.reads.draws.map(|_| Subject::Draws));
                    self.prove(adapter, (job, settings), subjects, call.monitor, log)
                };
                // A job that has started keeps its way of summing.
                if started.is_some() {
                    proof(settings).map(|()| (settings, None))
                } else {
                    adapter.prove_either_way(settings, proof)
                }
            };
            let (settings, failure) = match prove(tier) {
                Err(error @ Error::Device(_))
                    if tier == Tier::Generated && options.kernels == Kernels::Auto =>
                {
                    tier = Tier::Table;
                    let proven = prove(tier)?;
                    self.warn(format!("{error}; it keeps to the table-driven kernel"));
                    compiled.standing(adapter, |standing| standing.keeps_to_table = true);
                    proven
                }
                outcome => outcome?,
            };
            if let Some(error) = &failure {
                self.warn(format!("{error}; it sums without subgroup operations"));
                compiled.standing(adapter, |standing| standing.avoids_subgroups = true);
            }
            if executable.current().1 != tier && started.is_some() {
                executable.promote();
            } else if executable.current().1 != tier || started.is_none() && !settings.subgroups {
                executable = log.compiling(|| adapter.driver.compile(job.clone(), settings))?;
                compiled.standing(adapter, |standing| standing.executable = Some(executable.clone()));
            }
            compiled.standing(adapter, |standing| standing.started = Some(tier));
        }
        let (executable, tier) = executable.current();
        Ok((executable, options.optimize.then(|| Kernels::of(tier))))
    }

    /// Makes sure that the adapter passes these self-tests, for a job like this one with these settings.
    pub(super) fn prove(
        &self,
        adapter: &Adapter,
        (job, settings): (&Job, Settings),
        mut subjects: impl Iterator<Item = Subject>,
        monitor: &dyn Monitor,
        log: &mut Log,
    ) -> Result<()> {
        subjects.try_for_each(|subject| {
            let test = SelfTest::new(subject, settings, job.qubits, job.wants_gradients());
            adapter.verdict(&test).unwrap_or_else(|| log.starting(|| adapter.prove(&test, monitor)))
        })
    }

    fn check_process(&self, adapter: &Adapter) -> Result<()> {
        if !(self.system.is_forked)() {
            return Ok(());
        }
        Err(Error::Device(format!(
            "{} cannot be used in a process that was forked after its parent had used a GPU; use `auto` or `cpu`, \
             or spawn the process instead",
            adapter.label()
        )))
    }

    /// Compares the time of a call, whose plan has this many passes, with what the rates say of it.
    pub(super) fn note_time(
        &self,
        used: &Used,
        compiled: &CompiledJob,
        (work, passes): (&Work, usize),
        seconds: f64,
    ) {
        compiled.note_elsewhere(&used.unit, seconds);
        match &used.unit {
            Unit::Cpu => {
                compiled.cpu_pace(|pace| pace.add(seconds, self.cpu_estimate(work, CpuRates::ASSUMED)))
            }
            Unit::Adapter(adapter) => {
                let estimate = work.gpu_seconds(adapter.rates(work.precision), used.tier(), passes);
                compiled.standing(adapter, |standing| standing.pace.add(seconds, estimate));
            }
        }
    }

    /// The calls a second of each named device.
    pub(super) fn speeds(&self, compiled: &CompiledJob, work: &Work) -> Result<Vec<f64>> {
        let mut cpu_rates = CpuRates::ASSUMED;
        let mut speeds = vec![None; self.named.len()];
        for (named, speed) in self.named.iter().zip(&mut speeds) {
            let Unit::Adapter(adapter) = &named.unit else { continue };
            self.check_process(adapter)?;
            let rates;
            (rates, cpu_rates) = adapter.calibrate(work.precision)?;
            let tier = self.options.kernels.tier().unwrap_or(Tier::Table);
            *speed = Some(
                work.gpu_seconds(
                    rates,
                    tier,
                    compiled.on_adapter(adapter, &self.options)?.current().0.plan().passes.len(),
                )
                .recip(),
            );
        }
        Ok(speeds
            .into_iter()
            .map(|speed| speed.unwrap_or(self.cpu_estimate(work, cpu_rates).recip()))
            .collect())
    }
}

//! The `auto` device: whichever is expected to get through the job's calls soonest.

use std::borrow::Cow;
use std::sync::Arc;

use super::adapter::Adapter;
use super::compiled::{CompiledJob, Offer};
use super::cost::{
    CALIBRATION_SECONDS, CpuRates, OPEN_SECONDS, SECOND_CHANCE_SECONDS, SHORTEST_CALL_SECONDS, Work,
};
use super::division::LARGE_QUBITS;
use super::engine::Engine;
use super::log::{Log, Unit, Used};
use super::system::prefer_precision;
use crate::backend::wgsl::Tier;
use crate::ir::job::Precision;
use crate::support::error::Result;
use crate::support::units::duration;

pub(super) const NO_GPU: &str = "no hardware GPU found";
pub(super) const TOO_SMALL: &str = "the job is too small to repay using a GPU";

/// The adapters that `auto` may take, best first, or why there are none.
pub(super) type Candidates = Result<Vec<Arc<Adapter>>, Cow<'static, str>>;

impl Engine {
    pub(super) fn choose(&self, compiled: &CompiledJob, work: &Work, calls: f64, log: &mut Log) -> Used {
        let cpu = |reason: Cow<'static, str>| Used::new(Unit::Cpu, reason);
        if !(self.system.may_have_gpu)() {
            return cpu(NO_GPU.into());
        }
        if (self.system.is_forked)() {
            return cpu("this process was forked after its parent had used a GPU".into());
        }
        let cpu_seconds = self.cpu_seconds(compiled, work, CpuRates::ASSUMED);
        let worth_a_look = self.candidates.get().is_some() || calls * cpu_seconds >= OPEN_SECONDS;
        if cpu_seconds < SHORTEST_CALL_SECONDS || !worth_a_look {
            return cpu(TOO_SMALL.into());
        }
        let adapters = match log.starting(|| self.candidates.get_or_init(|| self.find_candidates())) {
            Ok(adapters) => adapters,
            Err(reason) => return cpu(reason.clone()),
        };
        let (mut best, mut objection): (Option<(f64, Used)>, _) = (None, None);
        for adapter in adapters {
            match self.bid(adapter, compiled, work, calls, log) {
                Ok((total, reason)) if best.as_ref().is_none_or(|best| total < best.0) => {
                    best = Some((total, Used::new(Unit::Adapter(adapter.clone()), reason)));
                }
                Ok(_) => {}
                Err(reason) => objection = objection.or(Some(reason)),
            }
        }
        if let Some((_, used)) = best {
            return used;
        }
        let objection = objection.unwrap_or(NO_GPU.into());
        let gains = |adapter: &&Arc<Adapter>| self.gains_in_f32(adapter, compiled, work, calls);
        match adapters.iter().find(gains) {
            Some(adapter) => {
                self.gpu_for_f32.get_or_init(|| adapter.label());
                cpu(format!("{objection}; with the precision f32 it could use {}", adapter.label()).into())
            }
            None => cpu(objection),
        }
    }

    /// What `auto` takes for a sub-state of this many qubits.
    pub(super) fn choose_for_part(&self, qubits: usize, log: &mut Log) -> Used {
        if qubits < LARGE_QUBITS || !(self.system.may_have_gpu)() || (self.system.is_forked)() {
            return Used::cpu(if (self.system.may_have_gpu)() { TOO_SMALL } else { NO_GPU });
        }
        let adapters = match log.starting(|| self.candidates.get_or_init(|| self.find_candidates())) {
            Ok(adapters) => adapters,
            Err(reason) => return Used::new(Unit::Cpu, reason.clone()),
        };
        let precision = self.precision();
        let suits = |adapter: &&Arc<Adapter>| {
            adapter.facts.has(precision)
                && self.refusal(adapter).is_none()
                && qubits <= adapter.driver.largest_circuit(precision, true)
        };
        match adapters.iter().find(suits) {
            Some(adapter) => Used::new(Unit::Adapter(adapter.clone()), "it is the adapter for this rank"),
            None => Used::cpu("this rank's adapter cannot hold two parts of the state in this precision"),
        }
    }

    /// Whether a large job in f64 would leave the CPU for this adapter in f32. Nothing is planned or measured
    /// for the answer, so it counts one pass.
    fn gains_in_f32(&self, adapter: &Adapter, compiled: &CompiledJob, work: &Work, calls: f64) -> bool {
        let single = Work { precision: Precision::F32, ..*work };
        let here = calls * self.cpu_seconds(compiled, &single, CpuRates::ASSUMED);
        let there = || calls * single.gpu_seconds(adapter.rates(Precision::F32), Tier::Table, 1);
        work.precision == Precision::F64
            && here >= CALIBRATION_SECONDS
            && OPEN_SECONDS + there() < here
            && self.refusal(adapter).is_none()
            && compiled.job().qubits <= adapter.driver.largest_circuit(Precision::F32, work.backward > 0.0)
    }

    /// Once the CPU has run the job, its own times count instead of any rate.
    fn cpu_seconds(&self, compiled: &CompiledJob, work: &Work, rates: CpuRates) -> f64 {
        match compiled.cpu_pace(|pace| pace.measured()) {
            Some(correction) => correction * self.cpu_estimate(work, CpuRates::ASSUMED),
            None => self.cpu_estimate(work, rates),
        }
    }

    fn find_candidates(&self) -> Candidates {
        let adapters = (self.system.adapters)().map_err(|error| format!("{NO_GPU}: {error}"))?;
        let visibility = self.system.visibility(&adapters);
        visibility.doubt.into_iter().for_each(|doubt| self.warn(doubt));
        let mut adapters = visibility.visible;
        adapters.retain(|adapter| !adapter.is_software());
        if adapters.is_empty() {
            let hidden = !visibility.excluded.is_empty();
            return Err(if hidden { "CUDA_VISIBLE_DEVICES excludes every GPU" } else { NO_GPU }.into());
        }
        prefer_precision(&mut adapters, self.options.precision);
        Ok(self.system.ranked(adapters))
    }

    /// The seconds of the expected calls on this adapter with the reason to take it, or why the CPU is better.
    fn bid(
        &self,
        adapter: &Adapter,
        compiled: &CompiledJob,
        work: &Work,
        calls: f64,
        log: &mut Log,
    ) -> Result<(f64, String), Cow<'static, str>> {
        if !adapter.facts.has(work.precision) {
            return Err("no GPU here has f64".into());
        }
        let (refusal, idle_seconds) =
            compiled.standing(adapter, |it| (it.refusal.clone(), it.pace.idle_seconds()));
        if let Some(reason) = self.refusal(adapter).or(refusal.map(|refusal| refusal.0)) {
            return Err(reason.into());
        }
        if adapter.calibration(work.precision).is_none()
            && calls * self.cpu_seconds(compiled, work, CpuRates::ASSUMED) < CALIBRATION_SECONDS
        {
            return Err(TOO_SMALL.into());
        }
        let (_, cpu_rates) = log
            .starting(|| match idle_seconds >= SECOND_CHANCE_SECONDS {
                true => adapter.recalibrate(work.precision),
                false => adapter.calibrate(work.precision),
            })
            .map_err(|error| self.give_up(adapter, compiled, &error))?;
        let offer = log.compiling(|| compiled.cheapest_tier(adapter, (work, calls), &self.options));
        let offer: Offer =
            offer.map_err(|error| format!("{} cannot run the job: {error}", adapter.label()))?;
        let cpu_seconds = self.cpu_seconds(compiled, work, cpu_rates);
        let start = if adapter.driver.is_open() { 0.0 } else { OPEN_SECONDS };
        let [there, here] = [offer.call_seconds, cpu_seconds].map(|seconds| duration(1e3 * seconds));
        // Asking for the free memory takes time, so it is asked last, and only until the job has run there.
        let qubits = compiled.job().qubits;
        let fits = || {
            compiled.standing(adapter, |it| it.started.is_some())
                || qubits <= adapter.driver.largest_circuit(self.options.precision, work.backward > 0.0)
        };
        match start + offer.total(calls) {
            total if total < calls * cpu_seconds && !fits() => {
                Err(format!("a state of {qubits} qubits does not fit on {}", adapter.label()).into())
            }
            total if total < calls * cpu_seconds => Ok((total, format!("a call should take {there}, against {here} on the CPU"))),
            _ if offer.call_seconds >= cpu_seconds => {
                Err(format!("a call should take {here}, against {there} on {}", adapter.label()).into())
            }
            _ => Err(format!(
                "a call should take {here}, against {there} on {}, too little gain so far to repay its start of {}",
                adapter.label(),
                duration(1e3 * (start + offer.build_seconds))
            )
            .into()),
        }
    }
}

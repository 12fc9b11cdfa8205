//! Runs a program's jobs on its devices.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::adapter::Adapter;
use super::auto::Candidates;
use super::compiled::{CompiledJob, Standing};
use super::cost::{CpuRates, Work};
use super::device::Device;
use super::lock;
use super::log::{Log, Recorder, Unit, Used};
use super::options::{Kernels, Options};
use super::select::Selector;
use super::share::{self, Share};
use super::system::System;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::backend::wgsl::Tier;
use crate::backend::{Answer, Call, Executable, Monitor};
use crate::ir::job::Precision;
use crate::ir::plan::Plan;
use crate::support::error::{Error, Result};
use crate::support::memory;

pub(crate) struct Engine {
    pub(super) options: Options,
    pub(super) system: System,
    cpu: Cpu,
    cpu_name: OnceLock<String>,
    cpu_copy_rate: OnceLock<f64>,
    /// Empty for `auto`.
    named: Vec<Used>,
    pub(super) candidates: OnceLock<Candidates>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    warnings: Vec<String>,
    latest: Vec<Device>,
    /// The adapters that `auto` has given up, each with the reason.
    refusals: Vec<(String, String)>,
}

/// A job that is ready to run on one device.
pub(super) struct Ready {
    executable: Arc<dyn Executable>,
    /// What the rates say of this call, before any correction.
    estimate: f64,
    pub kernels: Option<Kernels>,
}

impl Engine {
    pub fn new(options: &Options) -> Result<Self> {
        Self::on(System::this(), options)
    }

    pub(super) fn on(system: System, options: &Options) -> Result<Self> {
        options.check()?;
        let mut selector = Selector { system: &system, precision: options.precision, warnings: Vec::new() };
        let named = selector.select(options.device.as_deref())?;
        let notes = Mutex::new(Notes { warnings: selector.warnings, ..Notes::default() });
        let (precision, threads) = (options.precision, options.threads.or_else(|| system.threads()));
        let cpu = Cpu::new(CpuOptions { precision, threads, optimize: options.optimize, memory: None });
        let (cpu_name, cpu_copy_rate, candidates) = Default::default();
        Ok(Self { options: options.clone(), system, cpu, cpu_name, cpu_copy_rate, named, candidates, notes })
    }

    pub fn precision(&self) -> Precision {
        self.options.precision
    }

    pub fn optimizes(&self) -> bool {
        self.options.optimize
    }

    pub fn run(&self, compiled: &CompiledJob, call: &Call<'_>, log: &mut Log) -> Result<Answer> {
        let work = Work::of(compiled.job(), call, self.options.precision);
        let calls = compiled.begin_call(self.options.repeats);
        match self.named.as_slice() {
            [only] => self.run_on(only.clone(), compiled, call, (&work, calls), log),
            [] => {
                let chosen = self.choose(compiled, &work, calls, log);
                let unit = chosen.unit.clone();
                match (self.run_on(chosen, compiled, call, (&work, calls), log), unit) {
                    (Err(error), Unit::Adapter(adapter)) if !matches!(error, Error::Interrupted) => {
                        let fallback = Used::new(Unit::Cpu, self.give_up(&adapter, compiled, &error));
                        self.run_on(fallback, compiled, call, (&work, calls), log)
                    }
                    (outcome, _) => outcome,
                }
            }
            _ => self.run_shared(compiled, call, (&work, calls), log),
        }
    }

    /// Runs a call on the CPU, whatever the options name. The CPU is then listed, with this reason.
    pub fn run_on_cpu(
        &self,
        compiled: &CompiledJob,
        call: &Call<'_>,
        reason: &'static str,
        log: &mut Log,
    ) -> Result<Answer> {
        let work = Work::of(compiled.job(), call, self.options.precision);
        self.run_on(Used::new(Unit::Cpu, reason), compiled, call, (&work, 1.0), log)
    }

    fn run_on(
        &self,
        mut used: Used,
        compiled: &CompiledJob,
        call: &Call<'_>,
        (work, calls): (&Work, f64),
        log: &mut Log,
    ) -> Result<Answer> {
        let ready = self.prepare(&used.unit, compiled, (work, calls), call.monitor, log)?;
        let plan = log.compiling(|| ready.executable.plan(call.batch))?;
        let progress = |done| call.monitor.progress(done);
        let recorder = Recorder::new(&progress, log.profiling);
        let start = Instant::now();
        let answer = ready.executable.run(&Call { monitor: &recorder, ..*call })?;
        self.note_time(&used.unit, compiled, start.elapsed().as_secs_f64(), ready.estimate);
        log.passes += sweeps(&plan, work);
        (used.kernels, used.spans, used.amplitudes) = (ready.kernels, recorder.spans.take(), work.amplitudes);
        log.add(used);
        Ok(answer)
    }

    /// Splits the batch among the named devices.
    fn run_shared(
        &self,
        compiled: &CompiledJob,
        call: &Call<'_>,
        (work, calls): (&Work, f64),
        log: &mut Log,
    ) -> Result<Answer> {
        // Draws depend on the device, so a seed repeats only if the shares owe nothing to a clock.
        let speeds = match call.ask.draws {
            Some(_) => vec![1.0; self.named.len()],
            None => log.starting(|| self.speeds(compiled, work))?,
        };
        let (mut shares, mut entries, mut passes) = (Vec::new(), Vec::new(), 0);
        for (named, samples) in self.named.iter().zip(share::apportion(call.batch, &speeds)) {
            let reason = format!("{}; it took {} of {} samples", named.reason, samples.len(), call.batch);
            let mut used = Used::new(named.unit.clone(), reason);
            if !samples.is_empty() {
                let work = work.part(samples.len() as f64 / call.batch as f64);
                let ready = self.prepare(&named.unit, compiled, (&work, calls), call.monitor, log)?;
                passes = passes.max(sweeps(&*log.compiling(|| ready.executable.plan(samples.len()))?, &work));
                (used.kernels, used.amplitudes) = (ready.kernels, work.amplitudes);
                shares.push(Share { executable: ready.executable, samples });
            }
            entries.push(used);
        }
        let (answer, spans) = share::run(&shares, call, log.profiling)?;
        entries
            .iter_mut()
            .filter(|used| used.amplitudes > 0.0)
            .zip(spans)
            .for_each(|(used, spans)| used.spans = spans);
        entries.into_iter().for_each(|used| log.add(used));
        log.passes += passes;
        Ok(answer)
    }

    /// The calls a second of each named device.
    fn speeds(&self, compiled: &CompiledJob, work: &Work) -> Result<Vec<f64>> {
        let mut cpu_rates = CpuRates::ASSUMED;
        let mut speeds = vec![None; self.named.len()];
        for (named, speed) in self.named.iter().zip(&mut speeds) {
            let Unit::Adapter(adapter) = &named.unit else { continue };
            self.check_process(adapter)?;
            let rates;
            (rates, cpu_rates) = adapter.calibrate()?;
            let tier = self.options.kernels.tier().unwrap_or(Tier::Table);
            *speed = Some(
                work.gpu_seconds(
                    rates,
                    tier,
                    compiled.on_adapter(adapter, &self.options)?.plan(1)?.passes.len(),
                )
                .recip(),
            );
        }
        Ok(speeds
            .into_iter()
            .map(|speed| speed.unwrap_or(self.cpu_estimate(work, cpu_rates).recip()))
            .collect())
    }

    pub(super) fn prepare(
        &self,
        unit: &Unit,
        compiled: &CompiledJob,
        (work, calls): (&Work, f64),
        monitor: &dyn Monitor,
        log: &mut Log,
    ) -> Result<Ready> {
        let Unit::Adapter(adapter) = unit else {
            let estimate = self.cpu_estimate(work, CpuRates::ASSUMED);
            return Ok(Ready { executable: compiled.on_cpu(&self.cpu).clone(), estimate, kernels: None });
        };
        self.check_process(adapter)?;
        let (job, options) = (compiled.job(), &self.options);
        let tier = log.compiling(|| compiled.cheapest_tier(adapter, (work, calls), options))?.tier;
        let mut executable = compiled.on_adapter(adapter, options)?;
        let started = compiled.standing(adapter, |standing| standing.started);
        if started.is_none_or(|started| (started, tier) == (Tier::Table, Tier::Generated)) {
            match log.starting(|| adapter.prove(options.settings(tier), job.wants_gradients(), monitor)) {
                Ok(()) if started.is_some() => executable.promote(),
                Ok(()) if executable.tier() != tier => {
                    executable =
                        log.compiling(|| adapter.driver.compile(job.clone(), options.settings(tier)))?;
                    compiled.standing(adapter, |standing| standing.executable = Some(executable.clone()));
                }
                Err(error @ Error::Device(_)) if started.is_some() => {
                    self.warn(format!("{error}; it keeps to the table-driven kernel"));
                }
                outcome => outcome?,
            }
            compiled.standing(adapter, |standing| standing.started = Some(tier));
        }
        let estimate = work.gpu_seconds(adapter.rates(), executable.tier(), executable.plan(1)?.passes.len());
        let kernels = options.optimize.then(|| Kernels::of(executable.tier()));
        Ok(Ready { executable, estimate, kernels })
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

    fn note_time(&self, unit: &Unit, compiled: &CompiledJob, seconds: f64, estimate: f64) {
        match unit {
            Unit::Cpu => compiled.cpu_pace(|pace| pace.add(seconds, estimate)),
            Unit::Adapter(adapter) => {
                compiled.standing(adapter, |standing| standing.pace.add(seconds, estimate))
            }
        }
    }

    pub(super) fn cpu_estimate(&self, work: &Work, rates: CpuRates) -> f64 {
        work.cpu_seconds(rates, self.cpu.threads(), self.options.optimize)
    }

    /// Warns of an adapter's failure, keeps `auto` away from it, and returns the reason. Lack of memory
    /// counts against this job only.
    pub(super) fn give_up(&self, adapter: &Adapter, compiled: &CompiledJob, error: &Error) -> String {
        let reason = format!("{} failed: {error}", adapter.label());
        self.warn(format!("{reason}; qcc goes on without it"));
        compiled.standing(adapter, |standing| {
            *standing = Standing { refusal: Some(reason.clone()), ..Standing::default() }
        });
        if matches!(error, Error::Device(_)) {
            lock(&self.notes).refusals.push((adapter.id.clone(), reason.clone()));
        }
        reason
    }

    pub(super) fn refusal(&self, adapter: &Adapter) -> Option<String> {
        lock(&self.notes).refusals.iter().find(|(id, _)| *id == adapter.id).map(|(_, reason)| reason.clone())
    }

    pub(super) fn warn(&self, warning: String) {
        let warnings = &mut lock(&self.notes).warnings;
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notes).warnings)
    }

    /// The devices of a finished request, which become the latest.
    pub fn devices_used(&self, log: &Log) -> Vec<Device> {
        let devices: Vec<Device> = match log.used.as_slice() {
            [] => self.idle_devices("the answer needed no simulation"),
            used => used.iter().map(|used| self.describe(used)).collect(),
        };
        let latest = &mut lock(&self.notes).latest;
        if *latest != devices {
            latest.clone_from(&devices);
        }
        devices
    }

    pub fn latest_devices(&self) -> Vec<Device> {
        let latest = lock(&self.notes).latest.clone();
        if latest.is_empty() {
            self.idle_devices("`auto` starts here, and chooses again at each call")
        } else {
            latest
        }
    }

    fn idle_devices(&self, reason: &'static str) -> Vec<Device> {
        let reason = if (self.system.may_have_gpu)() { reason } else { super::auto::NO_GPU };
        match self.named.as_slice() {
            [] => vec![self.describe(&Used::new(Unit::Cpu, reason))],
            named => named.iter().map(|used| self.describe(used)).collect(),
        }
    }

    pub fn describe(&self, used: &Used) -> Device {
        let device = match &used.unit {
            Unit::Cpu => Device::cpu(self.cpu_name.get_or_init(|| self.cpu.name()).clone(), &used.reason),
            Unit::Adapter(adapter) => Device::of_adapter(adapter, &used.reason),
        };
        Device { kernels: used.kernels, ..device }
    }

    /// Measures the bytes a second, read plus written, at which a device copies within its memory.
    pub fn copy_rate(&self, used: &Used) -> Result<f64> {
        match &used.unit {
            Unit::Cpu => Ok(*self.cpu_copy_rate.get_or_init(|| self.cpu.copy_rate())),
            Unit::Adapter(adapter) => adapter.copy_rate(),
        }
    }

    /// The first named device.
    pub(super) fn first_named(&self) -> Option<&Used> {
        self.named.first()
    }

    /// The refusal of a state that is wider than any job.
    pub fn too_wide(&self, qubits: usize) -> Error {
        let needed = memory::state_bytes(1, qubits, self.options.precision.amplitude_bytes());
        let what = format!("a state of {qubits} qubits");
        match self.first_named().map(|named| &named.unit) {
            Some(Unit::Adapter(adapter)) => {
                Error::Memory { what, device: adapter.label(), needed, available: adapter.driver.memory() }
            }
            _ => memory::refusal(&what, needed, memory::available()),
        }
    }

    /// The limits and settings that kernels are emitted for: the named adapter's, or WebGPU's defaults.
    /// `None` if the CPU is named, unless `always`.
    pub fn gpu_target(
        &self,
        always: bool,
    ) -> Option<(crate::backend::wgsl::Limits, crate::backend::wgsl::Settings)> {
        let limits = match self.first_named().map(|named| &named.unit) {
            Some(Unit::Cpu) if !always => return None,
            Some(Unit::Adapter(adapter)) => adapter.facts.limits,
            _ => crate::backend::wgsl::Limits::WEBGPU,
        };
        Some((limits, self.options.settings(self.options.kernels.tier().unwrap_or(Tier::Generated))))
    }

    /// A job's plan on the named device, or else on the CPU.
    pub fn plan(&self, compiled: &CompiledJob, batch: usize) -> Result<Arc<Plan>> {
        match self.gpu_target(false).filter(|_| !self.named.is_empty()) {
            Some((limits, settings)) => {
                crate::backend::wgsl::plan(compiled.job(), &limits, &settings).map(Arc::new)
            }
            None => compiled.on_cpu(&self.cpu).plan(batch),
        }
    }
}

/// The sweeps of a call that apply or undo gates.
fn sweeps(plan: &Plan, work: &Work) -> usize {
    let undone =
        plan.first_backward_pass.filter(|_| work.backward).map_or(0, |first| plan.passes.len() - first);
    plan.passes.len() + undone
}

//! A program's devices, and what has been learnt and said of them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::adapter::Adapter;
use super::auto::Candidates;
use super::compiled::{CompiledJob, Standing};
use super::cost::{CpuRates, SECOND_CHANCE_SECONDS, Work};
use super::device::Device;
use super::lock;
use super::log::{Log, Unit, Used};
use super::options::Options;
use super::select::Selector;

use super::system::System;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::backend::wgsl::Tier;

use crate::ir::job::Precision;
use crate::ir::plan::Plan;
use crate::runtime::ranks::Ranks;
use crate::support::error::{Error, Result};
use crate::support::memory;

pub(crate) struct Engine {
    pub(super) options: Options,
    pub(super) system: System,
    pub cpu: Cpu,
    cpu_name: OnceLock<String>,
    cpu_copy_rate: OnceLock<f64>,
    /// Empty for `auto`.
    pub(super) named: Vec<Used>,
    /// Tells its saved states from those of other programs.
    pub(super) number: u64,
    pub(super) candidates: OnceLock<Candidates>,
    /// The adapter that `auto` would have taken for a large job, had that been in f32.
    pub(crate) gpu_for_f32: OnceLock<String>,
    /// The least memory that any rank had at the start of the request.
    pub(super) agreed_room: AtomicU64,
    names_a_gpu: AtomicBool,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    warnings: Vec<String>,
    latest: Vec<Device>,
    /// The adapters that `auto` has given up, each with the reason.
    refusals: Vec<(String, String)>,
}

impl Engine {
    pub fn new(options: &Options) -> Result<Self> {
        Self::on(System::this(), options)
    }

    pub(super) fn on(mut system: System, options: &Options) -> Result<Self> {
        options.check()?;
        if let Some(machine) = options.several_ranks().and_then(Ranks::neighbours).filter(|it| it.count > 1) {
            system.variables.local_rank.get_or_insert(machine.local_rank);
            system.variables.local_world_size.get_or_insert(machine.on_its_cores);
        }
        let mut selector = Selector { system: &system, precision: options.precision, warnings: Vec::new() };
        let named = selector.select(options.device.as_deref())?;
        if named.len() > 1 && options.several_ranks().is_some() {
            return Err(Error::Value(
                "each rank uses one device, not a list; `gpu` gives each the adapter of its local rank"
                    .to_owned(),
            ));
        }
        let notes = Mutex::new(Notes { warnings: selector.warnings, ..Notes::default() });
        let (precision, threads) = (options.precision, options.threads.or_else(|| system.threads()));
        let cpu = Cpu::new(CpuOptions { precision, threads, optimize: options.optimize });
        let (cpu_name, cpu_copy_rate, candidates, gpu_for_f32) = Default::default();
        static ENGINES: AtomicU64 = AtomicU64::new(0);
        let number = ENGINES.fetch_add(1, Ordering::Relaxed);
        Ok(Self {
            options: options.clone(),
            number,
            system,
            cpu,
            cpu_name,
            cpu_copy_rate,
            names_a_gpu: matches!(named.first(), Some(Used { unit: Unit::Adapter(_), .. })).into(),
            named,
            candidates,
            gpu_for_f32,
            agreed_room: AtomicU64::new(0),
            notes,
        })
    }

    pub fn precision(&self) -> Precision {
        self.options.precision
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Among ranks, whether all do.
    pub fn names_a_gpu(&self) -> bool {
        self.names_a_gpu.load(Ordering::Relaxed)
    }

    /// The choice of method depends on it, and the ranks must all choose alike.
    pub fn agree_on_gpus(&self, ranks: &Ranks) -> Result<()> {
        ranks
            .reduce(self.names_a_gpu(), |a, b| a && b)
            .map(|all| self.names_a_gpu.store(all, Ordering::Relaxed))
    }

    pub(super) fn cpu_estimate(&self, work: &Work, rates: CpuRates) -> f64 {
        work.cpu_seconds(rates, self.cpu.threads(), self.options.optimize)
    }

    /// Warns of an adapter's failure, keeps `auto` away from it, and returns the reason. Lack of memory
    /// counts against this job only, and only for a while.
    pub(super) fn give_up(&self, adapter: &Adapter, compiled: &CompiledJob, error: &Error) -> String {
        let reason = format!("{} failed: {error}", adapter.label());
        self.warn(format!("{reason}; qcc goes on without it"));
        let seconds =
            if matches!(error, Error::Memory { .. }) { SECOND_CHANCE_SECONDS } else { f64::INFINITY };
        compiled.standing(adapter, |standing| {
            *standing = Standing { refusal: Some((reason.clone(), seconds)), ..Standing::default() }
        });
        if matches!(error, Error::Device(_)) {
            lock(&self.notes).refusals.push((adapter.id.clone(), reason.clone()));
        }
        reason
    }

    pub(super) fn refusal(&self, adapter: &Adapter) -> Option<String> {
        lock(&self.notes).refusals.iter().find(|(id, _)| *id == adapter.id).map(|(_, reason)| reason.clone())
    }

    pub fn warn(&self, warning: String) {
        let warnings = &mut lock(&self.notes).warnings;
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notes).warnings)
    }

    /// The devices of a finished request, which become the latest. The log then counts the work of all ranks.
    pub fn devices_used(&self, log: &mut Log) -> Result<Vec<Device>> {
        let devices: Vec<Device> = match (self.pool_logs(log)?, log.used.as_slice()) {
            (Some(of_all_ranks), _) => of_all_ranks,
            (None, []) => self.idle_devices("the answer needed no simulation"),
            (None, used) => used.iter().map(|used| self.describe(used)).collect(),
        };
        let latest = &mut lock(&self.notes).latest;
        if *latest != devices {
            latest.clone_from(&devices);
        }
        Ok(devices)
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

    /// A job's plan on the named device, or else on the CPU. For one with sum gates, that of its busiest leg.
    pub fn plan(&self, compiled: &CompiledJob, batch: usize) -> Result<Arc<Plan>> {
        let compiled = compiled.legs().map_or(compiled, |legs| legs.busiest());
        match self.gpu_target(false).filter(|_| !self.named.is_empty()) {
            Some((limits, settings)) => super::plan_for_gpu(compiled.job(), &limits, &settings),
            None => Ok(compiled.on_cpu(&self.cpu, batch, || Ok(()))?.plan().clone()),
        }
    }
}

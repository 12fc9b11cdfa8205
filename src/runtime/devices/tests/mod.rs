//! Tests on described devices, which compute on the CPU, and on this machine's real adapters.

mod choice;
mod doctor;
mod faults;
mod processes;
mod retries;
mod saved;
mod self_test;
mod several;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::adapter::{Adapter, Driver, Facts};
use super::cost::{CpuRates, Rates};
use super::system::{System, Variables};
use super::tiers::Tiered;
use super::visible::NVIDIA;
use super::{Engine, Options};
use crate::Program;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::backend::gpu::{self, GpuKind};
use crate::backend::wgsl::{Limits, Settings, Tier};
use crate::backend::{Answer, Call, Executable, Start};
use crate::ir::job::{Job, Precision};
use crate::ir::plan::Plan;
use crate::support::error::{Error, Result};
use crate::testing::Trial;

const INTEGRATED: Rates = Rates { latency_seconds: 4e-4, gate_seconds: 3e-11, copy_bytes_per_second: 40e9 };
const DISCRETE: Rates = Rates { latency_seconds: 2e-4, gate_seconds: 2e-12, copy_bytes_per_second: 400e9 };
const DATA_CENTRE: Rates =
    Rates { latency_seconds: 1.5e-4, gate_seconds: 4e-13, copy_bytes_per_second: 2800e9 };
/// So fast that `auto` takes it for the small circuits of a test.
const INSTANT: Rates = Rates { latency_seconds: 1e-6, gate_seconds: 1e-15, copy_bytes_per_second: 1e14 };

/// How a described device behaves, and what has been asked of it.
#[derive(Default)]
struct Behaviour {
    memory: u64,
    opened: AtomicBool,
    runs: AtomicUsize,
    samples: AtomicUsize,
    promotions: AtomicUsize,
    /// Its expectations are slightly off.
    wrong: AtomicBool,
    /// The same, but only in generated kernels.
    miscompiles: AtomicBool,
    lost: AtomicBool,
    /// Its calls build kernels.
    cold: AtomicBool,
}

struct Described {
    facts: Facts,
    rates: Rates,
    behaviour: Arc<Behaviour>,
}

impl Described {
    fn new(name: &str, kind: GpuKind, gibibytes: u64, rates: Rates) -> Self {
        let facts = Facts {
            name: name.to_owned(),
            kind,
            backend: "Vulkan",
            vendor: if kind == GpuKind::Discrete { NVIDIA } else { 1 },
            model: 1,
            driver: "1.0".to_owned(),
            pci_bus_id: String::new(),
            uuid: None,
            limits: Limits { workgroup_bytes: 32 << 10, binding_bytes: 1 << 30, ..Limits::WEBGPU },
            has_f64: kind == GpuKind::Discrete,
        };
        Self {
            facts,
            rates,
            behaviour: Arc::new(Behaviour { memory: gibibytes << 30, ..Behaviour::default() }),
        }
    }

    fn instant(name: &str) -> Self {
        Self::new(name, GpuKind::Discrete, 8, INSTANT)
    }

    fn adapter(&self, index: usize) -> Arc<Adapter> {
        let facts = Facts { pci_bus_id: format!("0000:0{index}:00.0"), ..self.facts.clone() };
        calibrated(index, facts, Box::new(self.behaviour.clone()), self.rates)
    }
}

/// An adapter that has been found to have these rates, and a consumer card's f64.
fn calibrated(index: usize, facts: Facts, driver: Box<dyn Driver>, rates: Rates) -> Arc<Adapter> {
    let adapter = Adapter::new(index, facts, driver, None);
    for (precision, slowdown) in [(Precision::F32, 1.0), (Precision::F64, 32.0)] {
        let rates = Rates { gate_seconds: slowdown * rates.gate_seconds, ..rates };
        adapter.update(|record| *record.calibration(precision) = Some((rates, CpuRates::ASSUMED)));
    }
    Arc::new(adapter)
}

/// A private device on the real adapter, passed off as a fast discrete GPU.
fn disguised(gpu: &gpu::Gpu, index: usize) -> (&'static gpu::Gpu, Arc<Adapter>) {
    let twin = gpu.twin(gpu.limits, false);
    (twin, calibrated(index, Facts { kind: GpuKind::Discrete, ..Facts::of(twin) }, Box::new(twin), INSTANT))
}

fn system_of(adapters: Vec<Arc<Adapter>>, variables: Variables) -> System {
    System {
        adapters: Box::new(move || Ok(adapters.clone())),
        may_have_gpu: || true,
        is_forked: || false,
        variables,
    }
}

fn adapters(described: &[Described]) -> Vec<Arc<Adapter>> {
    described.iter().enumerate().map(|(index, it)| it.adapter(index)).collect()
}

fn system(described: &[Described]) -> System {
    system_of(adapters(described), Variables::default())
}

fn program(trial: &Trial, system: System, options: &Options) -> Program {
    Program::on(trial.circuit.clone(), Engine::on(system, options).unwrap())
}

/// With these options and an instant device, `auto` leaves the CPU for [`busy_trial`].
fn eager() -> Options {
    Options::new().threads(1).repeats(1_000_000_000)
}

fn busy_trial() -> Trial {
    Trial::entangled(1, 11, 32)
}

fn ids(program: &Program) -> Vec<String> {
    program.devices().into_iter().map(|device| device.id).collect()
}

impl Driver for Arc<Behaviour> {
    fn memory(&self) -> u64 {
        self.memory
    }

    fn largest_circuit(&self, precision: Precision, gradients: bool) -> usize {
        (self.memory / precision.amplitude_bytes() as u64).ilog2() as usize - usize::from(gradients)
    }

    fn open(&self, _: Option<&Path>) -> Result<()> {
        self.opened.store(true, Relaxed);
        Ok(())
    }

    fn is_open(&self) -> bool {
        self.opened.load(Relaxed)
    }

    fn size_submissions(&self, _: f64) {}

    fn copy_rate(&self) -> Result<f64> {
        Ok(1e10)
    }

    fn compile(&self, job: Arc<Job>, settings: Settings) -> Result<Arc<dyn Tiered>> {
        let plan = super::plan_for_gpu(&job, &Limits::WEBGPU, &settings)?;
        let cpu = Cpu::new(CpuOptions { precision: settings.precision, threads: Some(1), optimize: true });
        let generated = AtomicBool::new(settings.tier == Tier::Generated);
        Ok(Arc::new(Arc::new(Imitation {
            plan,
            on_cpu: cpu.compile(&job, 1),
            behaviour: self.clone(),
            generated,
        })))
    }
}

struct Imitation {
    plan: Arc<Plan>,
    on_cpu: Arc<dyn Executable>,
    behaviour: Arc<Behaviour>,
    generated: AtomicBool,
}

impl Executable for Imitation {
    fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    fn run(&self, start: Start<'_>, call: &Call<'_>) -> Result<Answer> {
        self.behaviour.runs.fetch_add(1, Relaxed);
        self.behaviour.samples.store(call.batch, Relaxed);
        if self.behaviour.lost.load(Relaxed) {
            return Err(Error::Device("the device was lost".to_owned()));
        }
        let mut answer = self.on_cpu.run(start, call)?;
        let is_miscompiled = self.behaviour.miscompiles.load(Relaxed) && self.generated.load(Relaxed);
        let error = 1e-3 * f64::from(self.behaviour.wrong.load(Relaxed) || is_miscompiled);
        answer.readout.iter_mut().for_each(|number| *number += error);
        Ok(Answer { is_cold: self.behaviour.cold.load(Relaxed), ..answer })
    }
}

impl Tiered for Arc<Imitation> {
    fn promote(&self) {
        self.behaviour.promotions.fetch_add(1, Relaxed);
        self.generated.store(true, Relaxed);
    }

    fn current(&self) -> (Arc<dyn Executable>, Tier) {
        (self.clone(), if self.generated.load(Relaxed) { Tier::Generated } else { Tier::Table })
    }
}

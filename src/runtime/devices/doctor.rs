//! Tests every adapter against the CPU, and explains a missing GPU.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::adapter::Adapter;
use super::device::{self, Device, DeviceKind};
use super::explain::{Evidence, explain};
use super::options::Options;
use super::self_test::{NARROW, SelfTest, Subject, WIDE};
use super::system::System;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::backend::wgsl::Tier;
use crate::ir::job::Precision;

/// What [`doctor`] found. Printing it gives the report.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Checkup {
    /// The CPU, then every adapter.
    pub devices: Vec<DeviceCheck>,
    /// Why a GPU is missing or unused, each with the fix for this system.
    pub advice: Vec<String>,
}

/// The tests of one device.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct DeviceCheck {
    /// The device, with its limits.
    #[serde(flatten)]
    pub device: Device,
    /// Whether every test passed.
    pub passed: bool,
    /// One line for each test.
    pub tests: Vec<String>,
}

impl Checkup {
    /// Whether every device passed. A machine with no GPU is healthy.
    pub fn is_healthy(&self) -> bool {
        self.devices.iter().all(|check| check.passed)
    }
}

/// Runs small circuits with their gradients on every device and kind of kernel, and compares the answers.
pub fn doctor() -> Checkup {
    examine(&System::this(), &Evidence::gather())
}

pub(super) fn examine(system: &System, evidence: &Evidence) -> Checkup {
    let (adapters, mut advice) = match (system.adapters)() {
        Ok(adapters) => (adapters, Vec::new()),
        Err(error) => (Vec::new(), vec![format!("The adapters could not be listed: {error}.")]),
    };
    let outcomes =
        std::iter::once(vec![test_cpu()]).chain(adapters.iter().map(|adapter| test_adapter(adapter)));
    let check = |(device, outcomes): (Device, Vec<Outcome>)| {
        let passed = outcomes.iter().all(|outcome| outcome.1.is_ok());
        let line = |(name, outcome): Outcome| match outcome {
            Ok(deviation) => format!("{name}: passed, within {deviation:.0e}"),
            Err(fault) => format!("{name}: FAILED, {fault}"),
        };
        DeviceCheck { device, passed, tests: outcomes.into_iter().map(line).collect() }
    };
    let devices: Vec<DeviceCheck> = device::list(system).into_iter().zip(outcomes).map(check).collect();

    for check in devices.iter().filter(|check| !check.passed && check.device.kind != DeviceKind::Cpu) {
        advice.push(format!(
            "{} is faulty. Update its driver; until then qcc refuses the kernels that failed.",
            check.device.id
        ));
    }
    let visibility = system.visibility(&adapters);
    advice.extend(visibility.excluded.iter().map(|adapter| {
        format!(
            "CUDA_VISIBLE_DEVICES excludes {}, so `auto`, `gpu` and `all` leave it alone.",
            adapter.label()
        )
    }));
    advice.extend(visibility.doubt);
    let hardware: Vec<u32> = adapters
        .iter()
        .filter(|adapter| !adapter.is_software())
        .map(|adapter| adapter.facts.vendor)
        .collect();
    advice.extend(explain(evidence, &hardware, adapters.len() > hardware.len()));
    Checkup { devices, advice }
}

/// A test's name, and its deviation or its fault.
type Outcome = (String, Result<f64, String>);

fn judged(test: &SelfTest, deviation: crate::Result<f64>) -> Result<f64, String> {
    let deviation = deviation.map_err(|error| error.to_string())?;
    test.judge(deviation).map(|()| deviation)
}

fn test_cpu() -> Outcome {
    let cpu = Cpu::new(CpuOptions { precision: Precision::F32, threads: None, optimize: true });
    let test = SelfTest::new(Subject::Passes, Options::new().settings(Tier::Table), WIDE, true);
    let deviation = test.deviation(|job| test.on_cpu(&cpu, job), &());
    ("f32 against unoptimised f64, gradients".to_owned(), judged(&test, deviation))
}

fn tests_of(adapter: &Adapter) -> Vec<SelfTest> {
    use Subject::{Passes, SplitStates};
    let mut tests = Vec::new();
    for precision in [Precision::F32].into_iter().chain(adapter.facts.has_f64.then_some(Precision::F64)) {
        let options = Options::new().precision(precision);
        for settings in [Tier::Table, Tier::Generated].map(|tier| options.settings(tier)) {
            let shapes = [
                (Passes, WIDE, true),
                (Passes, WIDE, false),
                (Passes, NARROW, true),
                (SplitStates, WIDE, true),
            ];
            // A software adapter takes seconds to build the kernels of each test, and `auto` never chooses it.
            let sample = usize::from(settings.tier == Tier::Table || precision == Precision::F32);
            let shapes = &shapes[..if adapter.is_software() { sample } else { shapes.len() }];
            tests.extend(
                shapes
                    .iter()
                    .map(|&(subject, qubits, gradients)| SelfTest::new(subject, settings, qubits, gradients)),
            );
        }
        tests.extend(
            Subject::TOOLS.map(|subject| SelfTest::new(subject, options.settings(Tier::Table), WIDE, true)),
        );
    }
    tests
}

fn test_adapter(adapter: &Adapter) -> Vec<Outcome> {
    if let Err(error) = adapter.open() {
        return vec![("opening".to_owned(), Err(error.to_string()))];
    }
    let run = |test: &SelfTest| (test.to_string(), judged(test, adapter.deviation(test, &())));
    let outcomes: Vec<Outcome> = tests_of(adapter).iter().map(run).collect();
    if outcomes.iter().any(|outcome| outcome.1.is_err()) {
        adapter.distrust();
    }
    outcomes
}

impl Display for Checkup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for DeviceCheck { device, tests, .. } in &self.devices {
            let note = if device.kind == DeviceKind::SoftwareGpu { ", a software adapter" } else { "" };
            writeln!(f, "{}  {}{note}", device.id, device.name)?;
            tests.iter().try_for_each(|test| writeln!(f, "  {test}"))?;
        }
        self.advice.iter().try_for_each(|advice| writeln!(f, "\n{advice}"))
    }
}

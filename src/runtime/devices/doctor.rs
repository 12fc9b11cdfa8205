//! Tests every adapter against the CPU, and explains a missing GPU.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::adapter::Adapter;
use super::device::{self, Device, DeviceKind};
use super::explain::{Evidence, explain};
use super::options::Options;
use super::self_test;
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

/// Runs a small circuit with its gradients on every device and kind of kernel, and compares the answers.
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
        advice
            .push(format!("{} is faulty. Update its driver; until then `auto` avoids it.", check.device.id));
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

fn judged(deviation: crate::Result<f64>, precision: Precision) -> Result<f64, String> {
    let deviation = deviation.map_err(|error| error.to_string())?;
    self_test::judge(deviation, precision).map(|()| deviation)
}

fn test_cpu() -> Outcome {
    let cpu = Cpu::new(CpuOptions { precision: Precision::F32, threads: None, optimize: true });
    let deviation = self_test::deviation(|job| self_test::on_cpu(&cpu, job), true, &());
    ("f32 against unoptimised f64, gradients".to_owned(), judged(deviation, Precision::F32))
}

fn test_adapter(adapter: &Adapter) -> Vec<Outcome> {
    if let Err(error) = adapter.open() {
        return vec![("opening".to_owned(), Err(error.to_string()))];
    }
    let kinds =
        [(Tier::Table, Precision::F32), (Tier::Generated, Precision::F32), (Tier::Table, Precision::F64)];
    let test = |(tier, precision)| {
        let settings = Options::new().precision(precision).settings(tier);
        (self_test::name(settings, true), judged(adapter.deviation(settings, true, &()), precision))
    };
    let outcomes: Vec<Outcome> =
        kinds.into_iter().take(if adapter.facts.has_f64 { 3 } else { 2 }).map(test).collect();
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

//! The public description of a device.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use super::adapter::Adapter;
use super::options::Kernels;
use super::system::System;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::ir::job::Precision;

/// The CPU or a graphics adapter.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Device {
    /// What [`Options::device`](crate::Options::device) takes to choose it: `cpu` or `gpu:N`.
    pub id: String,
    /// Whether it is a real GPU.
    pub kind: DeviceKind,
    /// The model.
    pub name: String,
    /// Why a run used it, or in [`devices`] when one would. Never empty.
    pub reason: String,
    /// The kernels that it ran, if it is an adapter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Kernels>,
    /// Only [`devices`] and [`doctor`](crate::doctor) fill this in.
    #[serde(flatten)]
    pub limits: Option<DeviceLimits>,
}

/// What a device is made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DeviceKind {
    /// qcc's own SIMD code on the processor.
    Cpu,
    /// A hardware GPU.
    Gpu,
    /// A driver that imitates a GPU on the processor, far more slowly than [`DeviceKind::Cpu`].
    SoftwareGpu,
}

/// What a device can hold.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceLimits {
    /// The graphics API, or `cpu`.
    pub backend: String,
    /// The driver and its version.
    pub driver: String,
    /// The memory that a run may take.
    pub memory_bytes: u64,
    /// The largest buffer that a kernel can address. Larger states are split.
    pub max_binding_bytes: Option<u64>,
    /// The memory that a workgroup shares.
    pub workgroup_memory_bytes: Option<u32>,
    /// Whether it computes in f64.
    pub f64: bool,
    /// The widest f32 state that fits. Gradients need two states.
    pub max_qubits: usize,
}

impl Device {
    /// Measures the bytes a second, read plus written, at which it copies within its own memory.
    pub fn copy_rate(&self) -> crate::Result<f64> {
        let engine = super::Engine::new(&super::Options::new().device(&self.id))?;
        engine.first_named().map_or(Ok(0.0), |named| engine.copy_rate(named))
    }

    pub(super) fn cpu(name: String, reason: &str) -> Self {
        Self {
            id: "cpu".to_owned(),
            kind: DeviceKind::Cpu,
            name,
            reason: reason.to_owned(),
            kernels: None,
            limits: None,
        }
    }

    pub(super) fn of_adapter(adapter: &Adapter, reason: &str) -> Self {
        let kind = if adapter.is_software() { DeviceKind::SoftwareGpu } else { DeviceKind::Gpu };
        let (id, name) = (adapter.id.clone(), adapter.facts.name.clone());
        Self { id, kind, name, reason: reason.to_owned(), kernels: None, limits: None }
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.id, self.name, self.reason)
    }
}

impl Display for DeviceKind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::SoftwareGpu => "software-gpu",
        })
    }
}

/// The CPU, then every adapter, each with its limits.
pub fn devices() -> Vec<Device> {
    list(&System::this())
}

pub(super) fn list(system: &System) -> Vec<Device> {
    let cpu = Cpu::new(CpuOptions { precision: Precision::F32, threads: system.threads(), optimize: true });
    let memory_bytes = crate::support::memory::available();
    let limits = DeviceLimits {
        backend: "cpu".to_owned(),
        driver: format!("qcc {}", env!("CARGO_PKG_VERSION")),
        memory_bytes,
        max_binding_bytes: None,
        workgroup_memory_bytes: None,
        f64: true,
        max_qubits: (memory_bytes / Precision::F32.amplitude_bytes() as u64).max(1).ilog2() as usize,
    };
    let reason = "`auto` takes it for small jobs, and for all if there is no hardware GPU";
    let mut devices = vec![Device { limits: Some(limits), ..Device::cpu(cpu.name(), reason) }];
    let adapters = (system.adapters)().unwrap_or_default();
    let excluded = system.visibility(&adapters).excluded;
    for adapter in adapters {
        let reason = match excluded.iter().any(|other| other.id == adapter.id) {
            true => "CUDA_VISIBLE_DEVICES excludes it, so it runs only when named",
            false if adapter.is_software() => {
                "a software adapter, slower than `cpu`, which `auto` never takes"
            }
            false => "`auto` takes it when a job is large enough to repay its start",
        };
        let limits = DeviceLimits {
            backend: adapter.facts.backend.to_owned(),
            driver: adapter.facts.driver.clone(),
            memory_bytes: adapter.driver.memory(),
            max_binding_bytes: Some(adapter.facts.limits.binding_bytes),
            workgroup_memory_bytes: Some(adapter.facts.limits.workgroup_bytes),
            f64: adapter.facts.has_f64,
            max_qubits: adapter.driver.largest_circuit(Precision::F32, false),
        };
        devices.push(Device { limits: Some(limits), ..Device::of_adapter(&adapter, reason) });
    }
    devices
}

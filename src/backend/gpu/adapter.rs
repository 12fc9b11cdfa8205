//! The adapters of this machine, each listed once.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::device::{OpenDevice, panic_message};
use super::executable::GpuExecutable;
use super::stream::CommandStream;
use super::{clock, driver_version, lock, native};
use crate::backend::wgsl::{self, Buffer, Limits, MOST_QUBITS, Settings};
use crate::ir::job::{Job, Precision};
use crate::ir::plan::{Plan, Target};
use crate::support::error::{Error, Result};
use crate::support::memory;

/// The share of a device's memory budget past which an allocation fails instead of being paged out.
const BUDGET_PERCENT: u8 = 98;
/// What a run needs besides its states.
const OVERHEAD_BYTES: u64 = 128 << 20;

/// The process that loaded the drivers.
static OWNER: OnceLock<u32> = OnceLock::new();
/// Some drivers crash when two threads create devices at once.
static CREATION: Mutex<()> = Mutex::new(());

/// From the most to the least preferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GpuKind {
    Discrete,
    Integrated,
    Other,
    Software,
}

pub(crate) struct Gpu {
    pub name: String,
    pub kind: GpuKind,
    pub backend: &'static str,
    pub vendor: u32,
    pub device: u32,
    /// It changes whenever the compiler of shaders does.
    pub driver: String,
    /// Empty where the back end does not tell it.
    pub pci_bus_id: String,
    pub uuid: Option<[u8; 16]>,
    pub limits: Limits,
    pub has_f64: bool,
    pub has_timestamps: bool,
    /// Whether asking for timestamps loses the device.
    #[cfg(test)]
    pub(super) refuses_timestamps: bool,
    /// Whether kernels keep their bounds checks.
    pub(super) checked: bool,
    pub(super) raw: wgpu::Adapter,
    cache: OnceLock<PathBuf>,
    /// The calibrated speed, for a device that is opened again after a loss.
    work_per_second: Mutex<Option<f64>>,
    /// Devices are never dropped, because dropping one during exit crashes some drivers.
    opened: Mutex<Option<&'static OpenDevice>>,
}

/// Every adapter, the best kind first. The first call loads the drivers.
pub(crate) fn adapters() -> Result<&'static [Gpu]> {
    static FOUND: OnceLock<Result<Vec<Gpu>>> = OnceLock::new();
    OWNER.get_or_init(|| {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        super::background::spare_forks_the_exit_handlers();
        std::process::id()
    });
    refuse_if_forked()?;
    let found = FOUND.get_or_init(|| {
        catch_unwind(enumerate)
            .map_err(|panic| Error::Device(format!("listing the GPUs failed: {}", panic_message(&*panic))))
    });
    found.as_deref().map_err(Error::clone)
}

/// Whether this is a fork of the process that loaded the drivers, whose handles it must not touch.
pub(crate) fn is_forked() -> bool {
    OWNER.get().is_some_and(|owner| *owner != std::process::id())
}

pub(super) fn refuse_if_forked() -> Result<()> {
    if is_forked() {
        let advice = "use the CPU here, or start the process with `spawn`";
        return Err(Error::Device(format!(
            "a process that was forked after using a GPU cannot use one; {advice}"
        )));
    }
    Ok(())
}

fn enumerate() -> Vec<Gpu> {
    let flags = wgpu::InstanceFlags::empty();
    let mut descriptor =
        wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() }
            .with_env();
    // Set last, because reading the environment resets it.
    descriptor.memory_budget_thresholds.for_resource_creation = Some(BUDGET_PERCENT);
    let checked = descriptor.flags.contains(wgpu::InstanceFlags::VALIDATION);
    let instance = native::instance(descriptor);

    let mut found: Vec<Gpu> = Vec::new();
    // Vulkan comes before DX12, which may have only its slow shader compiler.
    for backend in [wgpu::Backends::VULKAN, wgpu::Backends::METAL, wgpu::Backends::DX12] {
        for raw in pollster::block_on(instance.enumerate_adapters(backend)) {
            let adapter = Gpu::new(raw, checked);
            if !found.iter().any(|known| known.identity().is_same_card(&adapter.identity())) {
                found.push(adapter);
            }
        }
    }
    found.sort_by(|a, b| (a.kind, &a.pci_bus_id).cmp(&(b.kind, &b.pci_bus_id)));
    found
}

/// What tells one card from another.
#[derive(Clone, Copy)]
pub(super) struct Identity<'a> {
    pub backend: &'a str,
    pub model: (u32, u32),
    pub pci_bus_id: &'a str,
    pub uuid: Option<[u8; 16]>,
}

impl Identity<'_> {
    pub fn is_same_card(&self, other: &Self) -> bool {
        if self.model != other.model {
            return false;
        }
        // A back end that sees one card of a model sees them all.
        if self.backend != other.backend {
            return true;
        }
        // Only Vulkan can load two drivers for a card, and DX12 gives identical cards the same bus id.
        let same_bus = !self.pci_bus_id.is_empty() && self.pci_bus_id == other.pci_bus_id;
        self.backend == "Vulkan" && (same_bus || self.uuid.is_some() && self.uuid == other.uuid)
    }
}

impl Gpu {
    pub(super) fn new(raw: wgpu::Adapter, checked: bool) -> Self {
        let (info, limits, features) = (raw.get_info(), raw.limits(), raw.features());
        let kind = match info.device_type {
            wgpu::DeviceType::DiscreteGpu => GpuKind::Discrete,
            wgpu::DeviceType::IntegratedGpu => GpuKind::Integrated,
            wgpu::DeviceType::Cpu => GpuKind::Software,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => GpuKind::Other,
        };
        let limits = Limits {
            workgroup_bytes: limits.max_compute_workgroup_storage_size,
            invocations: limits
                .max_compute_invocations_per_workgroup
                .min(limits.max_compute_workgroup_size_x),
            binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
            storage_buffers: limits.max_storage_buffers_per_shader_stage,
            submission_work: match kind {
                GpuKind::Discrete => 1 << 35,
                GpuKind::Integrated | GpuKind::Other => Limits::WEBGPU.submission_work,
                GpuKind::Software => 1 << 30,
            },
            // Under DX12 a subgroup's number is only inferred from the thread's.
            subgroups: features.contains(wgpu::Features::SUBGROUP) && info.backend != wgpu::Backend::Dx12,
        };
        Self {
            driver: driver_version::of(&info),
            name: info.name,
            kind,
            backend: match info.backend {
                wgpu::Backend::Vulkan => "Vulkan",
                wgpu::Backend::Metal => "Metal",
                _ => "DX12",
            },
            vendor: info.vendor,
            device: info.device,
            pci_bus_id: info.device_pci_bus_id,
            uuid: native::uuid(&raw),
            limits,
            has_f64: features.contains(wgpu::Features::SHADER_F64),
            has_timestamps: features.contains(wgpu::Features::TIMESTAMP_QUERY),
            #[cfg(test)]
            refuses_timestamps: false,
            checked,
            raw,
            cache: OnceLock::new(),
            work_per_second: Mutex::default(),
            opened: Mutex::new(None),
        }
    }

    fn identity(&self) -> Identity<'_> {
        let model = (self.vendor, self.device);
        Identity { backend: self.backend, model, pci_bus_id: &self.pci_bus_id, uuid: self.uuid }
    }

    /// The bytes that a run can have now, counting those that earlier runs have left allocated.
    pub fn memory(&self) -> u64 {
        if is_forked() {
            return 0;
        }
        let held = lock(&self.opened).map_or(0, OpenDevice::held_bytes);
        let free = match (self.kind, native::free_memory(&self.raw, held)) {
            (GpuKind::Software, _) | (_, None) => memory::available(),
            (GpuKind::Integrated, Some(free)) => free.min(memory::available()),
            (_, Some(free)) => free,
        };
        free.saturating_add(held)
    }

    /// The most qubits that its memory holds now. 0 if it lacks the precision.
    pub fn largest_circuit(&self, precision: Precision, gradients: bool) -> usize {
        if precision == Precision::F64 && !self.has_f64 {
            return 0;
        }
        let (memory, amplitude) = (self.memory(), precision.amplitude_bytes() as u64);
        let amplitudes = (memory - OVERHEAD_BYTES.min(memory / 4)) / (amplitude << u32::from(gradients));
        (amplitudes.max(1).ilog2() as usize).min(MOST_QUBITS)
    }

    /// Opens the device, which a run otherwise does. Compiled pipelines are kept in the folder `cache`.
    pub fn open(&self, cache: Option<&Path>) -> Result<()> {
        refuse_if_forked()?;
        if let Some(cache) = cache {
            self.cache.get_or_init(|| cache.to_owned());
        }
        self.opened().map(drop)
    }

    /// Tells the open device how much of a launch's work it was found to do in a second.
    pub fn size_submissions(&self, work_per_second: f64) {
        *lock(&self.work_per_second) = Some(work_per_second);
        lock(&self.opened).inspect(|device| device.submission_size.calibrate(work_per_second));
    }

    pub fn is_open(&self) -> bool {
        !is_forked() && lock(&self.opened).is_some_and(|device| !device.is_lost())
    }

    /// The open device, or a new one if there is none or it was lost.
    pub(super) fn opened(&self) -> Result<&'static OpenDevice> {
        refuse_if_forked()?;
        let mut opened = lock(&self.opened);
        if let Some(device) = opened.filter(|device| !device.is_lost()) {
            return Ok(device);
        }
        let _alone = lock(&CREATION);
        let open =
            || OpenDevice::open(self, self.cache.get().map(PathBuf::as_path)).map(Box::new).map(Box::leak);
        let mut device = open()?;
        if self.has_timestamps {
            #[cfg(test)]
            if self.refuses_timestamps {
                device.raw.destroy();
            }
            device.queries = clock::queries(device);
            if device.is_lost() {
                device = open()?;
            }
        }
        lock(&self.work_per_second).inspect(|speed| device.submission_size.calibrate(*speed));
        Ok(*opened.insert(device))
    }

    /// Frees the buffers if they are large and this job may have been the last to need them.
    pub(super) fn forget_job(&self, job: u64) {
        if !is_forked() {
            lock(&self.opened).inspect(|device| device.forget_job(job));
        }
    }

    /// Measures the bytes per second that a plain copy reads and writes.
    pub fn copy_rate(&self) -> Result<f64> {
        const LONG_ENOUGH: f64 = 0.02;
        // Together the buffers are larger than a GPU's caches, where its memory allows.
        let count = if self.kind == GpuKind::Discrete && self.memory() > 1 << 30 { 8 } else { 2 };
        let bits =
            (self.limits.binding_bytes / 8).ilog2().min(if self.kind == GpuKind::Software { 21 } else { 23 });
        let copy = |at| wgsl::copy(Buffer::Psi(at), Buffer::Psi((at + 1) % count), bits as usize);
        let round: Vec<_> = (0..count).step_by(2).map(copy).collect();
        let mut stream = CommandStream::begin(self.opened()?, 0, &())?;
        stream.reserve(&(0..count).map(|at| (Buffer::Psi(at), 8 << bits)).collect::<Vec<_>>(), 0)?;
        let mut timed = |rounds: usize| -> Result<(f64, f64)> {
            let launches: Vec<_> = round.iter().cycle().take(rounds * round.len()).cloned().collect();
            let (bytes, start) = (launches.iter().map(|launch| launch.bytes).sum::<u64>(), Instant::now());
            stream.launch(launches)?;
            stream.read(&[])?;
            Ok((bytes as f64, start.elapsed().as_secs_f64()))
        };
        // The first round builds the kernel and touches the memory.
        timed(1)?;
        let mut best = 0.0;
        for doublings in 0..12 {
            let (bytes, seconds) = timed(1 << doublings)?;
            best = f64::max(best, bytes / seconds);
            if seconds > LONG_ENOUGH && doublings > 0 {
                break;
            }
        }
        stream.release();
        Ok(best)
    }

    /// What a plan for this job should be made for. It neither opens the device nor allocates.
    pub fn target(&self, job: &Job, settings: &Settings) -> Result<Target> {
        refuse_if_forked()?;
        if settings.precision == Precision::F64 && !self.has_f64 {
            return Err(Error::Device(format!("{} has no f64; use f32, or the CPU", self.name)));
        }
        if job.qubits > MOST_QUBITS {
            let needed = memory::state_bytes(1, job.qubits, settings.precision.amplitude_bytes());
            memory::admit(
                needed,
                format_args!("a state of {} qubits", job.qubits),
                &self.name,
                self.memory(),
            )?;
        }
        wgsl::target(job, &self.limits, settings)
    }

    pub fn load(&'static self, plan: Arc<Plan>, settings: Settings) -> Arc<GpuExecutable> {
        Arc::new(GpuExecutable::new(self, plan, settings))
    }
}

//! The machine that a program finds itself on.

use std::sync::{Arc, OnceLock};

use super::adapter::{self, Adapter};
use super::visible::{Visibility, visibility};
use crate::backend::gpu::{self, GpuKind};
use crate::ir::job::Precision;
use crate::support::error::Result;

pub(super) struct System {
    /// Lists the adapters, which loads their drivers.
    pub adapters: Box<dyn Fn() -> Result<Vec<Arc<Adapter>>> + Send + Sync>,
    /// A cheap look that loads no driver. `false` is certain.
    pub may_have_gpu: fn() -> bool,
    /// Whether the GPU handles belong to a parent process.
    pub is_forked: fn() -> bool,
    pub variables: Variables,
}

/// The environment variables that choose devices, as they were when the program was made.
#[derive(Debug, Clone, Default)]
pub(super) struct Variables {
    pub device: Option<String>,
    pub cuda_visible_devices: Option<String>,
    pub cuda_counts_by_bus: bool,
    pub local_rank: Option<usize>,
    pub local_world_size: Option<usize>,
}

impl System {
    pub fn this() -> Self {
        let text = |name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let number = |name| text(name)?.trim().parse().ok();
        let variables = Variables {
            device: text("QCC_DEVICE").filter(|device| !device.trim().is_empty()),
            cuda_visible_devices: text("CUDA_VISIBLE_DEVICES"),
            cuda_counts_by_bus: text("CUDA_DEVICE_ORDER").is_some_and(|order| order == "PCI_BUS_ID"),
            local_rank: number("LOCAL_RANK"),
            local_world_size: number("LOCAL_WORLD_SIZE"),
        };
        Self { adapters: Box::new(adapter::installed), may_have_gpu, is_forked: gpu::is_forked, variables }
    }

    pub fn visibility(&self, adapters: &[Arc<Adapter>]) -> Visibility {
        visibility(
            adapters,
            self.variables.cuda_visible_devices.as_deref(),
            self.variables.cuda_counts_by_bus,
        )
    }

    /// The adapters, best first. Under `torchrun`, only the one for this rank among those of the best kind.
    pub fn ranked(&self, mut adapters: Vec<Arc<Adapter>>) -> Vec<Arc<Adapter>> {
        adapters.sort_by_key(|adapter| rank(adapter.facts.kind));
        let best = adapters.iter().take_while(|adapter| adapter.facts.kind == adapters[0].facts.kind).count();
        match self.variables.local_rank {
            Some(local_rank) if best > 0 => vec![adapters.swap_remove(local_rank % best)],
            _ => adapters,
        }
    }

    /// Ranks on one machine share its cores.
    pub fn threads(&self) -> Option<usize> {
        let ranks = self.variables.local_world_size.filter(|ranks| *ranks > 1)?;
        Some((std::thread::available_parallelism().ok()?.get() / ranks).max(1))
    }
}

/// Keeps the adapters that have this precision. If none has, all stay, so that a message can name one.
pub(super) fn prefer_precision(adapters: &mut Vec<Arc<Adapter>>, precision: Precision) {
    if adapters.iter().any(|adapter| adapter.facts.has(precision)) {
        adapters.retain(|adapter| adapter.facts.has(precision));
    }
}

pub(super) fn rank(kind: GpuKind) -> u8 {
    match kind {
        GpuKind::Discrete => 0,
        GpuKind::Integrated => 1,
        GpuKind::Other => 2,
        GpuKind::Software => 3,
    }
}

/// On Linux every GPU driver works through one of these files. Looking for them spares a machine with no
/// GPU the time and the memory of loading a software driver.
pub(super) fn may_have_gpu() -> bool {
    const NODES: [&str; 7] = [
        "/dev/dri",
        "/dev/nvidiactl",
        "/dev/dxg",
        "/dev/nvmap",
        "/dev/mali0",
        "/dev/kgsl-3d0",
        "/dev/galcore",
    ];
    static FOUND: OnceLock<bool> = OnceLock::new();
    !cfg!(target_os = "linux")
        || *FOUND.get_or_init(|| NODES.iter().any(|node| std::path::Path::new(node).exists()))
}

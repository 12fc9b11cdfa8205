//! Generated kernels depend on which columns differ between samples, and a batch of one cannot show that. When
//! more of them differ than before, new kernels are built in the background, and the old ones stand in.

use std::sync::{Arc, Weak};

use super::adapter::Gpu;
use super::background;
use crate::backend::wgsl::{Chunk, KernelSet};
use crate::backend::{Reads, Rows};

#[derive(Clone)]
pub(super) struct KernelSets {
    /// It allows every call so far.
    pub newest: Arc<KernelSet>,
    pub stand_in: Option<StandIn>,
}

#[derive(Clone)]
pub(super) struct StandIn {
    pub kernel_set: Arc<KernelSet>,
    /// The thread that builds the new kernels holds this until it ends.
    builder: Weak<()>,
}

impl StandIn {
    /// If the driver refuses one of the new kernels, the call that next needs it reports the error.
    pub fn new(gpu: &'static Gpu, old: Arc<KernelSet>, new: Arc<KernelSet>) -> Self {
        let held = Arc::new(());
        let builder = Arc::downgrade(&held);
        background::spawn(move || {
            build(gpu, &new, || Arc::strong_count(&new) > 1);
            drop(held);
        });
        Self { kernel_set: old, builder }
    }

    pub fn is_needed(&self) -> bool {
        self.builder.strong_count() > 0
    }
}

/// Builds the kernels of a training step from a background thread. It gives up if the driver refuses one, or
/// once they are no longer wanted.
pub(super) fn build(gpu: &Gpu, kernel_set: &KernelSet, is_wanted: impl Fn() -> bool) -> Option<()> {
    let cotangent = kernel_set.plan.first_backward_pass.map(|_| Rows::NONE);
    let reads = Reads { readout: true, cotangent, ..Reads::default() };
    let chunk = Chunk::single(kernel_set, reads);
    let launches = [chunk.forward(), chunk.backward()].concat();
    let device = background::in_driver(|| gpu.opened())?.ok()?;
    for kernel in device.pipelines.missing(launches.iter().map(|launch| &launch.kernel)) {
        is_wanted().then_some(())?;
        background::in_driver(|| device.pipelines.get(device, kernel))?.ok()?;
    }
    background::in_driver(|| device.pipelines.save())
}

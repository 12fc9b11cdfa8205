//! Checks of the generator that need no device.

mod addresses;
mod sources;

use std::sync::Arc;

use super::limits::Geometry;
use super::{Limits, Settings, Tier};
use crate::ir::job::{Job, Precision};
use crate::ir::plan::Plan;

const GENERATED: Settings = Settings {
    precision: Precision::F32,
    tier: Tier::Generated,
    max_buffer: None,
    optimize: true,
    subgroups: true,
};
const TABLE: Settings = Settings { tier: Tier::Table, ..GENERATED };

/// What a large card offers under Vulkan.
const LARGE: Limits = Limits {
    workgroup_bytes: 48 << 10,
    invocations: 1024,
    binding_bytes: (2 << 30) - 4,
    storage_buffers: 64,
    submission_work: 1 << 35,
    subgroups: true,
};

fn planned(job: &Job, limits: &Limits, settings: &Settings) -> (Arc<Plan>, Geometry) {
    let geometry = Geometry::new(job.qubits, job.wants_gradients(), limits, settings).unwrap();
    (Arc::new(crate::compile::schedule::plan(job, &geometry.target).unwrap()), geometry)
}

//! Checks of the generator that need no device.

mod addresses;
mod sources;

use super::{Limits, Settings, Tier};
use crate::ir::job::Precision;

const GENERATED: Settings =
    Settings { precision: Precision::F32, tier: Tier::Generated, max_buffer: None, optimize: true };
const TABLE: Settings = Settings { tier: Tier::Table, ..GENERATED };

/// What a large card offers under Vulkan.
const LARGE: Limits = Limits {
    workgroup_bytes: 48 << 10,
    invocations: 1024,
    binding_bytes: (2 << 30) - 4,
    storage_buffers: 64,
    submission_work: 1 << 35,
};

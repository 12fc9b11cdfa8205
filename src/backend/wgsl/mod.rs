//! Turns a plan into WGSL kernels and the dispatches that run them. It needs no device.
//!
//! `pass_code` and `ops` lower each pass to the work of one thread. `generated` prints that as a kernel,
//! and `table` encodes it for the fixed one. A `KernelSet` holds the result for a whole plan, with the
//! kernels of its readout, and a `Chunk` lists the buffers and launches for some samples.

mod bitwise;
mod blocks;
mod data;
mod emit;
mod entries;
mod fusion;
mod generated;
mod kernel;
mod kernel_set;
mod launch;
mod limits;
mod marginal;
mod measurement;
mod ops;
mod phases;
mod plain;
mod prologue;
mod registers;
mod scale;
mod script;
mod table;
#[cfg(test)]
mod tests;
mod thread;
mod tiled;
mod tiling;
mod tools;
mod values;

use std::sync::Arc;

pub use emit::{EmittedFile, ShaderLanguage};
pub(crate) use emit::{emit, validate};
pub(crate) use kernel::{FIRST_STORAGE_BINDING, Kernel, PARAMETER_BYTES, SHARED_VALUE_BYTES};
pub(crate) use kernel_set::{KernelSet, PROJECTED_QUBITS};
pub(crate) use launch::{Buffer, Launch};
pub(crate) use limits::{Limits, MOST_QUBITS, Settings, Tier};
pub(crate) use prologue::{Prologue, SourceBuffers};
pub(crate) use script::{Chunk, MOST_LOOKUPS, Origin};
pub(crate) use tools::{copy, stamp};
pub(crate) use values::{ALIGNMENT, decode, encode};

use crate::backend::Reads;
use crate::ir::job::Job;
use crate::ir::plan::{Plan, Target};
use crate::support::error::Result;

/// What the plan of this job should be made for, on a GPU with these limits.
pub(crate) fn target(job: &Job, limits: &Limits, settings: &Settings) -> Result<Target> {
    Ok(limits::Geometry::new(job.qubits, job.wants_gradients(), limits, settings)?.target)
}

/// The sweeps over the state besides the plan's passes. A plan with no readout is sampled, and `searches` asks for
/// blocks that the last pass cannot sum.
pub(crate) fn readout_sweeps(
    plan: &Arc<Plan>,
    limits: &Limits,
    settings: &Settings,
    searches: bool,
) -> Result<usize> {
    let kernel_set = KernelSet::new(plan, limits, settings, vec![false; plan.columns])?;
    if plan.readout.width() == 0 {
        return Ok(usize::from(searches || kernel_set.fused.is_none()));
    }
    let marginals = kernel_set.marginals.len() << u32::from(plan.first_backward_pass.is_some());
    Ok(kernel_set.expect.len() - kernel_set.fused_groups()
        + kernel_set.observe.len()
        + marginals
        + usize::from(searches))
}

/// The work of the launches that take one sample through a plan and its readout.
pub(crate) fn forward_work(plan: &Arc<Plan>, limits: &Limits, settings: &Settings) -> Result<u64> {
    let kernel_set = &KernelSet::new(plan, limits, settings, vec![false; plan.columns])?;
    let reads = Reads { readout: true, ..Reads::default() };
    let chunk = Chunk::single(kernel_set, reads);
    Ok(chunk.forward().iter().map(|launch| launch.work).sum())
}

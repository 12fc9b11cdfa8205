//! Turns a plan into WGSL kernels and the dispatches that run them. It needs no device.
//!
//! `pass_code` and `ops` lower each pass to the work of one thread. `generated` prints that as a kernel,
//! and `table` encodes it for the fixed one. A `KernelSet` holds the result for a whole plan, with the
//! kernels of its readout, and a `Chunk` lists the buffers and launches for some samples.

mod bitwise;
mod data;
mod emit;
mod generated;
mod kernel;
mod kernel_set;
mod launch;
mod limits;
mod marginal;
mod measurement;
mod ops;
mod plain;
mod registers;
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
pub(crate) use kernel_set::{KernelSet, Layout};
pub(crate) use launch::{Buffer, Launch};
pub(crate) use limits::{Limits, MOST_QUBITS, Settings, Tier};
pub(crate) use script::{Chunk, MOST_LOOKUPS};
pub(crate) use tools::{copy, stamp};
pub(crate) use values::{decode, encode};

use crate::ir::job::Job;
use crate::ir::plan::Plan;
use crate::support::error::Result;

/// The plan that a GPU with these limits runs.
pub(crate) fn plan(job: &Job, limits: &Limits, settings: &Settings) -> Result<Plan> {
    Ok(Arc::unwrap_or_clone(Layout::new(job, limits, settings)?.plan))
}

/// The sweeps over the state besides the plan's passes. A job with no readout is sampled.
pub(crate) fn readout_sweeps(job: &Job, limits: &Limits, settings: &Settings) -> Result<usize> {
    if job.readout.width() == 0 {
        return Ok(1);
    }
    let kernel_set = KernelSet::new(&Layout::new(job, limits, settings)?, vec![false; job.columns.len()]);
    Ok((kernel_set.expect.len() + kernel_set.marginals.len()) << u32::from(job.wants_gradients()))
}

//! Runs compiled kernels through wgpu. No other module imports wgpu.
//!
//! A [`Gpu`] opens one `OpenDevice` for the whole process. That keeps the pipelines, a pool of buffers for
//! states, and one `Workspace` of all other buffers. A call borrows the workspace for a `CommandStream`, which
//! turns launches into short submissions. States that the call keeps stay in their buffers, outside the pool.

mod adapter;
mod amplitudes;
mod background;
mod chunks;
mod clock;
mod constants;
mod device;
mod driver_version;
mod executable;
#[cfg(test)]
mod faults;
mod native;
mod outbox;
mod pipelines;
mod pool;
mod search;
mod slices;
mod stand_in;
mod stream;
mod submission_size;
#[cfg(test)]
mod tests;
mod workspace;

pub(crate) use adapter::{Gpu, GpuKind, adapters, is_forked};
pub(crate) use background::spawn as in_background;
pub(crate) use executable::GpuExecutable;
#[cfg(test)]
pub(crate) use faults::{InjectedFault, LaunchFilter, test_adapter};

use crate::support::lock;

//! Runs compiled kernels through wgpu. No other module imports wgpu.
//!
//! An [`Gpu`] opens one `OpenDevice` for the whole process, which keeps the pipelines and one `Workspace`
//! of buffers. A call borrows that workspace for a `CommandStream`, which turns launches into short submissions.

mod adapter;
mod background;
mod chunks;
mod clock;
mod device;
mod executable;
#[cfg(test)]
mod faults;
mod native;
mod pipelines;
mod search;
mod stream;
#[cfg(test)]
mod tests;
mod workspace;

pub(crate) use adapter::{Gpu, Kind, adapters, is_forked};
pub(crate) use executable::GpuExecutable;
#[cfg(test)]
pub(crate) use faults::{Fault, test_adapter};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What these mutexes guard stays consistent through a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

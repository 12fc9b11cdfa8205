//! Decides where a job runs, checks that the device is sound, and recovers when it fails.

mod adapter;
mod auto;
mod cache;
mod calibrate;
mod compiled;
mod cost;
mod device;
mod doctor;
mod engine;
mod explain;
mod log;
mod options;
mod select;
mod self_test;
mod share;
mod system;
#[cfg(test)]
mod tests;
mod visible;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use compiled::CompiledJob;
pub use device::{Device, DeviceKind, DeviceLimits, devices};
pub use doctor::{Checkup, DeviceCheck, doctor};
pub(crate) use engine::Engine;
pub(crate) use log::Log;
pub use options::{Kernels, Options};

/// These locks guard caches, which are whole after every step, so another thread's panic does not matter.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

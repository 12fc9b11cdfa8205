//! Decides where a job runs, checks that the device is sound, and recovers when it fails.

mod adapter;
mod auto;
mod cache;
mod calibrate;
mod compiled;
mod cost;
mod device;
mod dispatch;
mod distributed;
mod division;
mod doctor;
mod engine;
mod explain;
mod held;
mod legs;
mod log;
mod options;
mod pace;
mod prepare;
mod room;
mod saved;
mod select;
mod self_test;
mod share;
mod summary;
mod system;
#[cfg(test)]
mod tests;
mod tiers;
mod visible;

pub(crate) use compiled::{CompiledJob, plan_for_gpu};
pub use device::{Device, DeviceKind, DeviceLimits, devices};
pub(crate) use dispatch::Outlook;
pub(crate) use division::{Division, Load};
pub use doctor::{Checkup, DeviceCheck, doctor};
pub(crate) use engine::Engine;
pub(crate) use log::{Log, Used};
pub use options::{Kernels, Method, Options, Split};
pub(crate) use saved::Ticket;

use crate::support::lock;

//! A quantum circuit compiler: fused WGSL kernels for any GPU, SIMD for any CPU.

mod backend;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compile;
mod front;
mod ir;
mod runtime;
mod support;
#[cfg(test)]
mod testing;

pub use backend::Amplitudes;
pub use backend::wgsl::{EmittedFile, ShaderLanguage};
pub use front::build::builder::{Block, Builder};
pub use front::build::expr::Expr;
pub use front::build::integer::Integer;
pub use front::lower::source::Source;
pub use ir::circuit::Circuit;
pub use ir::circuit::array::Array;
pub use ir::circuit::inspect::ValueInfo;
pub use ir::circuit::observable::Observable;
pub use ir::draw::Drawing;
pub use ir::job::Precision;
pub use ir::noise_model::NoiseModel;
pub use num_complex::{Complex32, Complex64};
pub use runtime::bind::Values;
pub use runtime::devices::{
    Checkup, Device, DeviceCheck, DeviceKind, DeviceLimits, Kernels, Method, Options, Split, devices, doctor,
};
pub use runtime::profile::{DeviceLoad, Profile, ProfileStep};
pub use runtime::program::inspect::InspectOptions;
pub use runtime::program::inspection::Inspection;

pub use runtime::program::{Gradients, Program, Request, Results, Samples, SavedStates, State, Stats};
pub use runtime::ranks::{Communicator, Ranks};
pub use support::diagnostic::{Diagnostic, Diagnostics};
pub use support::error::{Error, Result};

/// Helpers that let the command read and word text as the library does. They know nothing of circuits, and
/// may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod text {
    pub use crate::support::decode::decode;
    pub use crate::support::diagnostic::counted;
    pub use crate::support::labels::{element_name, fitted, unravel};
    pub use crate::support::markup::Escaped;
    pub use crate::support::units::{duration, passes, rounded_bytes};
}

/// What the command and the Python module need to keep to the host's memory and to stop when asked. It may
/// change in any release.
#[doc(hidden)]
pub mod host {
    pub use crate::runtime::ranks::{MESSAGE_TAG, wait_until};
    pub use crate::support::interrupt::{on_thread, poll, watch};
    pub use crate::support::memory::{Tally, check as check_memory, zeros};
}

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/is-my-gpu-being-used.md")]
#[doc = include_str!("../docs/dynamic-circuits.md")]
#[doc = include_str!("../docs/wide-circuits.md")]
#[cfg_attr(feature = "mpi", doc = include_str!("../docs/distributed.md"))]
mod manual {}

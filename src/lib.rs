//! A quantum circuit compiler: fused WGSL kernels for any GPU, SIMD for any CPU.

mod backend;
#[cfg(feature = "cli")]
mod bench;
mod bind;
mod build;
mod circuit;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod codegen;
mod cpu;
#[cfg(feature = "cli")]
mod data;
mod devices;
mod diagnostic;
#[cfg(feature = "cli")]
mod draw;
mod dynamic;
mod error;
mod gates;
mod gpu;
mod job;
mod limits;
mod linalg;
mod lower;
#[cfg(feature = "cli")]
mod markup;
mod memory;
mod optimize;
mod plan;
mod profile;
mod program;
mod reduce;
mod schedule;
mod syntax;
#[cfg(test)]
mod testing;
#[cfg(feature = "cli")]
mod units;

pub use backend::Amplitudes;
pub use bind::Values;
pub use build::builder::{Block, Builder};
pub use build::expr::Expr;
pub use build::integer::Integer;
pub use circuit::Circuit;
pub use circuit::array::Array;
pub use circuit::inspect::ValueInfo;
pub use circuit::observable::Observable;
pub use devices::{
    Checkup, Device, DeviceCheck, DeviceKind, DeviceLimits, Kernels, Options, devices, doctor,
};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use error::{Error, Result};
pub use job::Precision;
pub use lower::source::Source;
pub use num_complex::{Complex32, Complex64};
pub use profile::{DeviceLoad, Profile, ProfileStep};
pub use program::{Gradients, Program, Request, Results, Samples, State, Stats};

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/is-my-gpu-being-used.md")]
#[doc = include_str!("../docs/dynamic-circuits.md")]
mod manual {}

//! A quantum circuit compiler: fused WGSL kernels for any GPU, SIMD for any CPU.

mod backend;
mod build;
mod circuit;
mod codegen;
mod cpu;
#[cfg(feature = "cli")]
mod data;
mod diagnostic;
#[cfg(feature = "cli")]
mod draw;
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
mod schedule;
mod syntax;
#[cfg(test)]
mod testing;
#[cfg(feature = "cli")]
mod units;

pub use build::builder::{Block, Builder};
pub use build::expr::Expr;
pub use build::integer::Integer;
pub use circuit::Circuit;
pub use circuit::array::Array;
pub use circuit::inspect::ValueInfo;
pub use circuit::observable::Observable;
pub use diagnostic::{Diagnostic, Diagnostics};
pub use error::{Error, Result};
pub use job::Precision;
pub use lower::source::Source;

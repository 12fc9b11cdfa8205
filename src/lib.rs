//! A quantum circuit compiler: fused WGSL kernels for any GPU, SIMD for any CPU.

mod backend;
mod circuit;
mod diagnostic;
mod error;
mod gates;
mod job;
mod linalg;
mod plan;
#[cfg(test)]
mod testing;

pub use circuit::Circuit;
pub use circuit::array::Array;
pub use diagnostic::Diagnostics;
pub use error::{Error, Result};
pub use job::Precision;

//! What every layer needs: errors, limits, memory, bits and small matrices.

pub(crate) mod bits;
pub(crate) mod diagnostic;
pub(crate) mod error;
pub(crate) mod limits;
pub(crate) mod linalg;
#[cfg(feature = "cli")]
pub(crate) mod markup;
pub(crate) mod memory;
#[cfg(feature = "cli")]
pub(crate) mod units;

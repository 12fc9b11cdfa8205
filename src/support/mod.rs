//! What every layer needs: errors, limits, memory, bits, small matrices and text.

pub(crate) mod bits;
pub(crate) mod decode;
pub(crate) mod diagnostic;
pub(crate) mod error;
pub(crate) mod labels;
pub(crate) mod limits;
pub(crate) mod linalg;
pub(crate) mod markup;
pub(crate) mod memory;
pub(crate) mod units;

//! From bytes to syntax trees.

pub(crate) mod decode;

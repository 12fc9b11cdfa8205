//! From text, or from calls to a builder, to a circuit.

pub(crate) mod build;
pub(crate) mod lower;
pub(crate) mod syntax;

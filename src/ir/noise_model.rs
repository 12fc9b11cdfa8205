//! The errors of a device, each tied to the name of an operation.

/// The noise of a device, which a [`Program`](crate::Program) adds to its circuit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NoiseModel {}

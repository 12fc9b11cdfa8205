//! Making circuits: the checked construction that every language shares, and the public builder on top of it.

mod adapters;
pub(crate) mod builder;
pub(crate) mod draft;
mod eigen;
mod elementary;
pub(crate) mod evolution;
pub(crate) mod expr;
pub(crate) mod functions;
pub(crate) mod integer;
mod memo;
pub(crate) mod naming;
pub(crate) mod noise;
mod outputs;
mod power;
mod rotation;
mod sums;
pub(crate) mod whole_inputs;

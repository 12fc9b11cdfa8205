//! Answers requests: binds values, picks a method and a device, and reports what happened.

pub(crate) mod bind;
pub(crate) mod branches;
mod density;
pub(crate) mod devices;
pub(crate) mod exact;
pub(crate) mod profile;
pub(crate) mod program;
pub(crate) mod ranks;

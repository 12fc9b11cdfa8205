//! Each representation of a circuit, from what the user wrote to what a device runs.

pub(crate) mod channels;
pub(crate) mod circuit;
pub(crate) mod distributed;
pub(crate) mod draw;
pub(crate) mod elements;
mod extent;
pub(crate) mod gates;
pub(crate) mod job;
pub(crate) mod noise_model;
pub(crate) mod plan;
mod print;
pub(crate) mod spelling;

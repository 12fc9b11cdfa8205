//! From a circuit and a request to plans. It knows a device only by its sizes.

pub(crate) mod density;
pub(crate) mod derive;
pub(crate) mod dynamic;
pub(crate) mod optimize;
pub(crate) mod reduce;
pub(crate) mod schedule;
pub(crate) mod sums;
pub(crate) mod trajectories;

//! Compiles circuits that branch: as flat `code` for branches that go their own ways, and as `exact` steps for
//! branches that advance together. `reuse` reorders a circuit for either, so that few of its qubits are live at once.

mod access;
mod chain;
mod code;
mod cone;
mod demand;
pub(crate) mod exact;
mod liveness;
pub(crate) mod reuse;
mod segment;
mod switches;

pub(crate) use access::postselects;
pub(crate) use chain::{Chain, ChainLink};
pub(crate) use code::{DynamicCode, FlatInstruction, ReadoutErrors};
pub(crate) use demand::Demand;
pub(crate) use segment::{Segment, job_of};

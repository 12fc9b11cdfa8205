//! The contract that the CPU and the GPU both meet.
//!
//! A back end states the sizes that it wants as a `Target`, and loads the plan that was made for them as an
//! [`Executable`]. A *call* is then one queue of operations on a batch of states:
//!
//! 1. a [`Start`] makes the states, from the host's amplitudes or from [`States`] that the device holds;
//! 2. the plan's passes run, unless the states are final already;
//! 3. the [`Reads`] take results from them, and end with the adjoint method if gradients are wanted;
//! 4. the states, or the gradients by their initial amplitudes, stay on the device if the call keeps them.
//!
//! The back end sees the whole queue at once, so a CPU takes each state through all of it while the state is
//! in its cache, and a GPU needs one round trip.

mod call;
pub(crate) mod cpu;
pub(crate) mod gpu;
mod monitor;
mod states;
pub(crate) mod wgsl;

use std::sync::Arc;

pub use call::Amplitudes;
pub(crate) use call::{Answer, Call, Reads, Rows, Traffic};
pub(crate) use monitor::{Monitor, Span, StatePieces, StateSink, Step};
pub(crate) use states::{RowSource, Selection, Slice, Start, States, Storage, Summand};

use crate::ir::plan::Plan;
use crate::support::error::Result;

/// A plan that is loaded for one device. Calls may come from several threads at once.
pub(crate) trait Executable: Send + Sync {
    fn plan(&self) -> &Arc<Plan>;

    /// Runs the whole batch, in chunks if memory demands it. A state that cannot fit even alone is
    /// refused with `Error::Memory` before anything is allocated.
    fn run(&self, start: Start<'_>, call: &Call<'_>) -> Result<Answer>;
}

//! The ranks of `MPI_COMM_WORLD`.

use mpi::Threading;
use mpi::environment::Universe;
use mpi::topology::{Communicator as _, SimpleCommunicator};
use mpi::traits::{Destination, Source};

use super::{Communicator, MESSAGE_TAG, Ranks, wait_until};
use crate::support::error::{Error, Result};

struct World {
    /// If qcc has started MPI, it ends it too.
    _universe: Option<Universe>,
}

impl Ranks {
    /// All processes that MPI's launcher has started. Every one must call this.
    ///
    /// Unless the caller has started MPI, this does, and MPI ends when the last copy of the result is dropped.
    pub fn mpi() -> Result<Self> {
        if mpi::environment::is_finalized() {
            return Err(Error::Device("MPI has ended, and cannot start again in this process".to_owned()));
        }
        Self::new(World {
            _universe: mpi::initialize_with_threading(Threading::Serialized).map(|started| started.0),
        })
    }
}

impl Communicator for World {
    fn rank(&self) -> usize {
        SimpleCommunicator::world().rank() as usize
    }

    fn size(&self) -> usize {
        SimpleCommunicator::world().size() as usize
    }

    fn exchange(&self, peer: usize, outgoing: &[u8], incoming: &mut [u8]) -> Result<()> {
        let world = SimpleCommunicator::world();
        let peer = world.process_at_rank(peer as mpi::Rank);
        mpi::request::scope(|scope| {
            let receiving = (!incoming.is_empty())
                .then(|| peer.immediate_receive_into_with_tag(scope, incoming, MESSAGE_TAG));
            let sending =
                (!outgoing.is_empty()).then(|| peer.immediate_send_with_tag(scope, outgoing, MESSAGE_TAG));
            let mut pending = [receiving, sending];
            wait_until(|_| {
                pending
                    .iter_mut()
                    .for_each(|request| *request = request.take().and_then(|it| it.test().err()));
                Ok(pending.iter().all(Option::is_none))
            })
        })
    }
}

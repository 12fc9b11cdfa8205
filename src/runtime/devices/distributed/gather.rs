//! Brings a distributed state to rank 0 in the order of its indices, a piece at a time.

use super::rank::RankCall;
use super::substate::{QubitPositions, SubState};
use super::unexpected;
use crate::backend::{Amplitudes, Slice};
use crate::support::bits::{bits, low_bits, move_bits};
use crate::support::error::Result;

impl RankCall<'_> {
    /// The job's final state, times a factor. It is empty if the call streams it.
    pub(super) fn final_state(&mut self, psi: &SubState, factor: f64) -> Result<Amplitudes> {
        let ordered = psi.placement.of(self.epochs.plan.wires.iter().copied());
        if !self.call.reads.streams {
            return self.collect((psi, &ordered), factor);
        }
        // Of the threads of one process, only the first has the sink.
        let sink = self.call.monitor.state_sink();
        let order =
            sink.map(|sink| (sink.bits.to_vec(), sink.shape.last().map_or(0, |size| size.ilog2() as usize)));
        let (places, width) = self.ranks.first(order)?.ok_or_else(unexpected)?;
        let mut positions = vec![None; width];
        places
            .iter()
            .zip(&ordered.positions)
            .for_each(|(bit, position)| positions[*bit as usize] = Some(*position));
        self.stream((psi, &positions), factor, &mut |piece| {
            sink.map_or(Ok(()), |sink| (sink.take)(sink.shape, piece))
        })?;
        Ok(Amplitudes::default())
    }

    /// All amplitudes of a state, times a factor.
    pub(super) fn whole(&mut self, state: &SubState, factor: f64) -> Result<Amplitudes> {
        self.collect((state, &state.placement), factor)
    }

    /// Every process gets them, but only one of its threads.
    fn collect(&mut self, (state, order): (&SubState, &QubitPositions), factor: f64) -> Result<Amplitudes> {
        let is_process = self.ranks.neighbours().is_some();
        let mut all = self
            .engine
            .room_for_copies(usize::from(is_process || self.ranks.rank() == 0), order.positions.len())?;
        let (positions, mut rest) =
            (Vec::from_iter(order.positions.iter().copied().map(Some)), all.bytes_mut());
        self.stream((state, &positions), factor, &mut |piece| {
            let piece = piece.bytes_mut();
            rest.split_off_mut(..piece.len()).ok_or_else(unexpected).map(|place| place.copy_from_slice(piece))
        })?;
        if is_process {
            self.ranks.broadcast(all.bytes_mut())?;
        }
        Ok(all)
    }

    /// Rank 0 gives each piece to `take`. `positions` has that of each bit of the indices, unless the amplitudes are 0
    /// where that bit is 1.
    fn stream(
        &mut self,
        (state, positions): (&SubState, &[Option<u8>]),
        factor: f64,
        take: &mut dyn FnMut(&mut Amplitudes) -> Result<()>,
    ) -> Result<()> {
        let (mut transfer, rank, local) =
            (self.transfer(positions.len(), 1), self.ranks.rank(), state.placement.local);
        let (near, far) = positions.split_at(transfer.piece_bits);
        let present = near.iter().zip(0u8..).filter_map(|(position, bit)| Some(((*position)?, bit)));
        let (mut inner, outer): (Vec<_>, Vec<_>) =
            present.partition(|(position, _)| usize::from(*position) < local);
        inner.sort_unstable();
        let (inner_bits, outer): (Vec<u8>, (Vec<u8>, Vec<u8>)) =
            (self.ranks.first(inner.iter().map(|(_, bit)| *bit).collect())?, outer.into_iter().unzip());
        let inner = Vec::from_iter(inner_bits.iter().filter_map(|bit| near[usize::from(*bit)]));
        let places =
            Vec::from_iter((0..1 << inner.len()).map(|count| move_bits(count, &inner_bits) as usize));
        let mut piece = Amplitudes::zeros(self.engine.precision(), 1 << near.len(), "a piece of the state")?;

        for number in 0..1u64 << far.len() {
            self.pause_before(number, &mut transfer)?;
            let first: Option<u64> = bits(number).map(|bit| Some(1 << far[usize::from(bit)]?)).sum();
            piece.bytes_mut().fill(0);
            for (first, part) in
                first.into_iter().flat_map(|first| (0..1 << outer.0.len()).map(move |part| (first, part)))
            {
                let index = first | move_bits(part, &outer.0);
                let (owner, slice) =
                    ((index >> local) as usize, Slice { start: index & low_bits(local), positions: &inner });
                if owner == rank {
                    transfer.read(state, slice, factor.into());
                }
                match (rank, owner) {
                    (0, 0) => std::mem::swap(&mut transfer.outgoing, &mut transfer.incoming),
                    (0, _) => transfer.swap(owner, None, Some(slice))?,
                    _ if owner == rank => transfer.swap(0, Some(slice), None)?,
                    _ => {}
                }
                if rank == 0 {
                    let words = &transfer.incoming[..transfer.words(slice)];
                    scatter(words, (move_bits(part, &outer.1) as usize, &places), piece.bytes_mut());
                }
            }
            if rank == 0 {
                transfer.attempt(|| take(&mut piece));
            }
        }
        transfer.settle(self.log)?;
        // A peer whose device has failed has sent anything.
        self.ranks.agree()
    }
}

/// Puts each amplitude at its place after the first.
fn scatter(words: &[u64], (first, places): (usize, &[usize]), piece: &mut [u8]) {
    let (each, piece) = (words.len() / places.len(), piece.as_chunks_mut().0);
    for (amplitude, place) in words.chunks_exact(each).zip(places) {
        (0..each).for_each(|word| piece[(first + place) * each + word] = amplitude[word].to_ne_bytes());
    }
}

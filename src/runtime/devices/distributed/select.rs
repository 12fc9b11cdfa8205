//! Makes sub-states: from the host's amplitudes, as copies, and as sums of other distributed states.

use std::time::Instant;

use super::rank::RankCall;
use super::substate::{QubitPositions, SubState, SubStates};
use super::unexpected;
use crate::backend::{Reads, RowSource, Selection, Slice, Start, Summand};
use crate::ir::job::Precision;
use crate::support::bits::{inverse, low_bits, move_bits};
use crate::support::error::Result;
use crate::support::linalg::C64;

/// Where the amplitudes of one summand come from and go to, in positions.
struct Route<'a> {
    /// `None` stands for the number 1, which every rank has.
    source: Option<&'a SubState>,
    goal: &'a QubitPositions,
    /// The old and the new position of each qubit that is carried over.
    carried: Vec<(u8, u8)>,
    /// The other positions that are 1, on either side.
    from: u64,
    to: u64,
    factor: C64,
}

impl Route<'_> {
    fn old_local(&self) -> usize {
        self.source.map_or(0, |source| source.placement.local)
    }

    /// The carried qubits that are local on both sides, with their numbers.
    fn staying(&self) -> impl Iterator<Item = (usize, (u8, u8))> {
        let stays = |(_, (from, to)): &(usize, (u8, u8))| {
            usize::from(*from) < self.old_local() && self.goal.is_local(*to)
        };
        self.carried.iter().copied().enumerate().filter(stays)
    }

    /// Where the amplitudes that go from one rank to another start on each, if any do.
    fn between(&self, sender: usize, receiver: usize) -> Option<(u64, u64)> {
        let old = self.source.map_or(0, |source| source.placement.start_of(sender));
        let (new, masks) =
            (self.goal.start_of(receiver), (low_bits(self.old_local()), low_bits(self.goal.local)));
        let (mut from, mut to) = (self.from, self.to);
        for &(was, is) in &self.carried {
            let value = (old >> was | new >> is) & 1;
            (from, to) = (from | value << was, to | value << is);
        }
        ((from & !masks.0, to & !masks.1) == (old, new)).then_some((from & masks.0, to & masks.1))
    }

    /// Whether any amplitude changes its rank.
    fn crosses_ranks(&self) -> bool {
        let ranks = |from: u64, to: u64| (from >> self.old_local(), to >> self.goal.local);
        let steps = self.carried.iter().map(|(from, to)| ranks(1 << from, 1 << to));
        self.source.is_some() && steps.chain([ranks(self.from, self.to)]).any(|(old, new)| old != new)
    }
}

impl RankCall<'_> {
    /// The current row of a selection, times `weight`. Its qubit `i` is `wires[i]` of the placement, and the
    /// sub-state has this `factor`.
    pub(super) fn select(
        &mut self,
        (selection, weight): (&Selection<'_>, C64),
        wires: &[u8],
        (placement, factor): (QubitPositions, C64),
    ) -> Result<SubState> {
        let goal = &placement.of(wires.iter().copied());
        let mut routes = Vec::new();
        for summand in selection.row(self.row).iter().filter(|summand| summand.factor != C64::ZERO) {
            let source = self.source(selection, summand)?;
            let old = source.map_or(&[][..], |source| &source.placement.positions);
            let carried = selection.sources[summand.source].carried.iter();
            routes.push(Route {
                source,
                goal,
                carried: carried
                    .map(|&(from, to)| (old[usize::from(from)], goal.positions[usize::from(to)]))
                    .collect(),
                from: move_bits(summand.from, old),
                to: move_bits(summand.to, &goal.positions),
                factor: summand.factor * weight,
            });
        }
        let mut state = self.make(&routes, placement, factor)?;
        routes
            .iter()
            .filter(|route| route.crosses_ranks())
            .try_for_each(|route| self.send(route, &mut state))?;
        Ok(state)
    }

    /// This rank's part of a summand's row.
    pub(super) fn source<'s>(
        &self,
        selection: &Selection<'s>,
        summand: &Summand,
    ) -> Result<Option<&'s SubState>> {
        let storage = selection.sources[summand.source].states.map(|states| states.storage::<SubStates>());
        Ok(storage.transpose()?.map(|storage| &storage.0[self.member][summand.row]))
    }

    /// A multiple of a state, in the same places.
    pub(super) fn copy(&mut self, state: &SubState, factor: C64) -> Result<SubState> {
        let carried = state.placement.positions.iter().map(|position| (*position, *position)).collect();
        let route = Route { source: Some(state), goal: &state.placement, carried, from: 0, to: 0, factor };
        self.make(&[route], state.placement.clone(), state.factor)
    }

    pub(super) fn zeros(&mut self, placement: QubitPositions, factor: C64) -> Result<SubState> {
        self.make(&[], placement, factor)
    }

    /// The state whose first wires have these amplitudes.
    pub(super) fn upload(&mut self, amplitudes: &[C64], placement: QubitPositions) -> Result<SubState> {
        let given = placement.of(0..amplitudes.len().ilog2() as u8);
        let (own, mut state) = (given.start_of(self.ranks.rank()), self.zeros(placement, C64::ONE)?);
        let wires = (0u8..).zip(given.positions.iter().copied());
        let first: u64 = wires.clone().map(|(wire, position)| (own >> position & 1) << wire).sum();
        let (wires, positions): (Vec<u8>, Vec<u8>) =
            wires.filter(|(_, position)| given.is_local(*position)).unzip();
        let mut transfer = self.transfer(wires.len(), 1);
        let pieces = u64::from(given.is_held_by(self.ranks.rank())) << (wires.len() - transfer.piece_bits);
        for piece in 0..pieces {
            let indices = (piece << transfer.piece_bits..).map(|count| first | move_bits(count, &wires));
            let numbers =
                indices.flat_map(|index| [amplitudes[index as usize].re, amplitudes[index as usize].im]);
            if self.engine.precision() == Precision::F32 {
                let parts: &mut [f32] = bytemuck::cast_slice_mut(&mut transfer.incoming);
                parts.iter_mut().zip(numbers).for_each(|(part, number)| *part = number as f32);
            } else {
                transfer.incoming.iter_mut().zip(numbers).for_each(|(word, number)| *word = number.to_bits());
            }
            transfer.write(
                &mut state,
                transfer.piece(Slice { start: 0, positions: &positions }, piece),
                false,
            );
        }
        transfer.settle(self.log).map(|()| state)
    }

    /// A sub-state with what the routes leave on this rank, which its device copies by itself.
    fn make(&mut self, routes: &[Route<'_>], placement: QubitPositions, factor: C64) -> Result<SubState> {
        let rank = self.ranks.rank();
        if !placement.is_held_by(rank) {
            return Ok(SubState { states: None, placement, factor });
        }
        let (mut sources, mut summands) = (Vec::new(), Vec::new());
        for (route, (from, to)) in routes.iter().filter_map(|route| Some((route, route.between(rank, rank)?)))
        {
            let states =
                route.source.map(|source| source.states.as_ref().ok_or_else(unexpected)).transpose()?;
            // A device counts a source's qubits by the layout that its handle has.
            let qubits = states.map_or(Vec::new(), |states| inverse(states.layout()));
            let carried = route.staying().map(|(_, (from, to))| (qubits[usize::from(from)], to)).collect();
            let factor = route.factor * route.source.map_or(C64::ONE, |source| source.factor) / factor;
            summands.push(Summand {
                source: sources.len(),
                row: 0,
                from: move_bits(from, &qubits),
                to,
                factor,
            });
            sources.push(RowSource { states, carried });
        }
        if summands.is_empty() {
            sources.push(RowSource { states: None, carried: Vec::new() });
            summands.push(Summand { source: 0, row: 0, from: 0, to: 0, factor: C64::ZERO });
        }
        let selection = Selection { sources, summands_in_a_row: summands.len(), summands };
        let reads = Reads { omits_norms: true, ..Reads::default() };
        let answer = self.launch((&self.epochs.holder, &mut None), Start::Select(&selection), reads, true)?;
        Ok(SubState { states: answer.states, placement, factor })
    }

    /// Adds what a route brings from other ranks. Each pair of ranks meets once, in an order that all of them keep.
    fn send(&mut self, route: &Route<'_>, state: &mut SubState) -> Result<()> {
        let (rank, size, source) =
            (self.ranks.rank(), self.ranks.size(), route.source.ok_or_else(unexpected)?);
        let mut staying = Vec::from_iter(route.staying());
        staying.sort_by_key(|(_, (from, to))| (*from.min(to), *to));
        let (order, mut transfer) =
            self.agree_on_transfer(staying.iter().map(|(number, _)| *number as u8).collect())?;
        let (old, new): (Vec<u8>, Vec<u8>) =
            order.iter().map(|number| route.carried[usize::from(*number)]).unzip();
        let start = Instant::now();
        for peer in (1..size.next_power_of_two()).map(|step| rank ^ step).filter(|peer| *peer < size) {
            let sent = route.between(rank, peer).map(|(start, _)| Slice { start, positions: &old });
            let received = route.between(peer, rank).map(|(_, start)| Slice { start, positions: &new });
            for piece in 0..u64::from(sent.or(received).is_some()) << (order.len() - transfer.piece_bits) {
                let [sent, received] =
                    [sent, received].map(|slice| slice.map(|slice| transfer.piece(slice, piece)));
                sent.into_iter().for_each(|slice| transfer.read(source, slice, route.factor));
                transfer.swap(peer, sent, received)?;
                received.into_iter().for_each(|slice| transfer.write(state, slice, true));
            }
        }
        self.note_exchange(start, transfer.sent_bytes);
        transfer.settle(self.log)
    }
}

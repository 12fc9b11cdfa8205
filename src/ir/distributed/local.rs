//! One rank's job in an epoch. Controls, phases and terms on global wires are decided by the rank's number.

use std::sync::Arc;

use super::{DistributedPlan, Epoch, Exchange};
use crate::ir::circuit::Qubit;
use crate::ir::elements::{Element, Sourced};
use crate::ir::job::{Condition, Invariant, Job, ObservableTerm, Readout};
use crate::ir::plan::{ControlledX, Dense, Linear, Reversal, Support};
use crate::support::bits::{low_bits, move_bits, odd};

/// Elements that are optimised already.
#[derive(Debug, Default)]
pub(crate) struct LocalElements {
    pub elements: Vec<Sourced>,
    /// Whether each applies on this rank. The others are scheduled too, so that like devices keep like layouts.
    pub applies: Vec<bool>,
    /// Whether its scales are probes.
    pub are_probes: bool,
    pub global_phase: Linear,
}

pub(crate) struct LocalJob {
    /// Its qubit `i` is the one at position `i` of the sub-state.
    pub job: Arc<Job>,
    pub places: ReadoutPlaces,
}

/// Where the numbers of a rank's readout go in the whole one.
#[derive(Default)]
pub(crate) struct ReadoutPlaces {
    /// For each term or entry, the place that it adds to, and its sign or 0.
    listed: Vec<(usize, f64)>,
    /// For each marginal, the place of its first outcome, and the bit of the place for each of its qubits.
    marginals: Vec<(usize, Vec<u8>)>,
}

impl ReadoutPlaces {
    /// The place and the sign of each number.
    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> {
        let outcomes = self.marginals.iter().flat_map(|(first, bits)| {
            (0..1 << bits.len()).map(move |outcome| (first + move_bits(outcome, bits) as usize, 1.0))
        });
        self.listed.iter().copied().chain(outcomes)
    }
}

/// What a rank sees of the wires.
struct RankView<'a> {
    positions: &'a [u8],
    /// The positions within the sub-state.
    local: u64,
    /// The bits that all its indices have at the other positions.
    own: u64,
}

impl DistributedPlan {
    /// The rank whose sub-state this one has in an epoch. Before a fork, that is another.
    pub fn acting_rank(&self, epoch: usize, (positions, rank): (&[u8], usize), grows: bool) -> usize {
        let alike = self.fork().filter(|_| grows && epoch == 0).map_or(0, |fork| fork.arriving);
        rank & !(move_bits(alike, positions) >> self.local) as usize
    }

    /// `positions` has that of each wire, those from `self.local` up being the bits of `rank`. If the sub-state
    /// `grows`, it has started as one number.
    pub fn local_job(&self, epoch: usize, (positions, rank): (&[u8], usize), grows: bool) -> LocalJob {
        let first_index = (self.acting_rank(epoch, (positions, rank), grows) as u64) << self.local;
        let view = RankView { positions, local: low_bits(self.local), own: first_index };
        let (own, is_last) = (&self.epochs[epoch], epoch + 1 == self.epochs.len());
        let mut elements = LocalElements {
            are_probes: own.reversal == Reversal::Probes,
            global_phase: if is_last { self.global_phase.clone() } else { Linear::default() },
            ..LocalElements::default()
        };
        let forking = self.fork().filter(|_| grows && epoch == 1).map_or(Vec::new(), forking);
        for Sourced { element, gate } in forking.iter().chain(&own.elements) {
            view.place(element, |element, applies| {
                elements.elements.push(Sourced { element, gate: *gate });
                elements.applies.push(applies);
            });
        }
        let terms = self.epochs.iter().map(|epoch| epoch.term_places.len()).sum();
        let (readout, places) = view.readout(own, terms);
        let is_undone = epoch >= self.first_backward;
        let job = Job {
            qubits: self.local,
            initial: if grows && epoch == 0 { 0 } else { self.local },
            gates: Vec::new(),
            elements: Some(Arc::new(elements)),
            columns: self.columns.iter().map(|is_wanted| *is_wanted && is_undone).collect(),
            // It has every pass undone.
            initial_gradient: epoch > self.first_backward || self.initial_gradient,
            readout,
            invariant: Invariant::None,
        };
        LocalJob { job: Arc::new(job), places }
    }
}

/// At a fork, each wire that arrives has the amplitudes of the one that leaves. A rank keeps those in which the two
/// are equal, and sets the new wire back to 0.
fn forking(fork: Exchange) -> Vec<Sourced> {
    let elements = fork.pairs().flat_map(|(leaving, arriving)| {
        let mask = 1 << leaving | 1 << arriving;
        let clear = |one: u8| Element::Scale {
            controls: Condition { mask, value: 1 << one },
            factor: Linear::constant(0.0),
        };
        let reset = ControlledX { target: arriving, controls: Condition::ones(1 << leaving) };
        [clear(leaving), clear(arriving), Element::ControlledX(reset)]
    });
    elements.map(|element| Sourced { element, gate: 0 }).collect()
}

impl RankView<'_> {
    /// The local part of a condition, and whether the rest holds.
    fn condition(&self, condition: Condition) -> (Condition, bool) {
        let placed = condition.moved(self.positions);
        (placed.within(self.local), placed.within(!self.local).holds(self.own))
    }

    /// The local part of a parity, and whether the rest is odd.
    fn parity(&self, wires: u64) -> (u64, bool) {
        let placed = move_bits(wires, self.positions);
        (placed & self.local, odd(placed & self.own))
    }

    /// Gives `add` the same elements on every rank, each with whether it applies on this one.
    fn place(&self, element: &Element, mut add: impl FnMut(Element, bool)) {
        let at = |wire: u8| self.positions[usize::from(wire)];
        match element {
            Element::Rotation { target, angle, controls } => {
                let (controls, holds) = self.condition(*controls);
                add(Element::Rotation { target: at(*target), angle: angle.clone(), controls }, holds);
            }
            Element::ControlledX(ControlledX { target, controls }) => {
                let (controls, holds) = self.condition(*controls);
                add(Element::ControlledX(ControlledX { target: at(*target), controls }), holds);
            }
            Element::Dense(Dense { targets, matrix }) => {
                add(Element::Dense(Dense { targets: targets.map(at), matrix: matrix.clone() }), true);
            }
            Element::Scale { controls, factor } => {
                let (controls, holds) = self.condition(*controls);
                add(Element::Scale { controls, factor: factor.clone() }, holds);
            }
            Element::Phase { support, angle } => {
                let ((controls, holds), (parity, is_odd)) =
                    (self.condition(support.controls), self.parity(support.parity));
                let phase = |parity, angle| Element::Phase { support: Support { controls, parity }, angle };
                // An odd rank takes the phase everywhere, and loses it where the local parity is odd too.
                if parity.count_ones() < support.parity.count_ones() {
                    add(phase(0, angle.clone()), holds && is_odd);
                }
                if parity != 0 || support.parity == 0 {
                    add(phase(parity, angle.scaled(if is_odd { -1.0 } else { 1.0 })), holds);
                }
            }
        }
    }

    fn readout(&self, epoch: &Epoch, all_terms: usize) -> (Readout, ReadoutPlaces) {
        let (mut readout, mut places) = (Readout::default(), ReadoutPlaces::default());
        for (term, (place, sign)) in epoch.readout.terms.iter().zip(&epoch.term_places) {
            let ((projector, holds), (z, is_odd)) = (self.condition(term.projector), self.parity(term.z));
            readout.terms.push(ObservableTerm { x: move_bits(term.x, self.positions), projector, z });
            places.listed.push((*place, f64::from(holds) * if is_odd { -sign } else { *sign }));
        }
        let mut first = all_terms;
        for wires in &epoch.readout.marginals {
            let (mut positions, mut bits, mut own) = (Vec::new(), Vec::new(), first);
            for (wire, bit) in wires.iter().zip(0u8..) {
                let position = self.positions[*wire as usize];
                if self.local >> position & 1 == 1 {
                    positions.push(Qubit::from(position));
                    bits.push(bit);
                }
                own += (self.own as usize >> position & 1) << bit;
            }
            if positions.is_empty() {
                readout.terms.push(ObservableTerm::default());
                places.listed.push((own, 1.0));
            } else {
                places.marginals.push((own, bits));
                readout.marginals.push(positions);
            }
            first += 1 << wires.len();
        }

        for (entry, place) in epoch.readout.entries.iter().zip(first..) {
            let index = move_bits(*entry, self.positions);
            if index & !self.local == self.own {
                readout.entries.push(index & self.local);
                places.listed.push((place, 1.0));
            }
        }
        (readout, places)
    }
}

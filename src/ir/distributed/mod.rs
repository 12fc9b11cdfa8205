//! A distributed plan: how several devices, the *ranks*, carry out a job on one state.
//!
//! Each rank holds the *sub-state* in which the *global* wires have the values of the bits of its number. Within an
//! *epoch* those wires stay the same and nothing targets them, so the ranks work alone. Between epochs an *exchange*
//! swaps some of them with local wires.
//!
//! A state that starts as 0 is spared its first exchange by a *fork*. The wires that would arrive are still 0, so the
//! ranks that differ in them all run the first epoch alike. Each then keeps the part that would have been sent to it.
//!
//! Every rank makes the same plan, whatever its own device is.

mod local;

pub(crate) use local::{LocalElements, LocalJob, ReadoutPlaces};

use crate::ir::elements::Sourced;
use crate::ir::job::{Job, Precision, Readout};
use crate::ir::plan::{AdjointSweep, Linear, Reversal, SweepStep};
use crate::support::bits::{bits, inverse};

/// A sub-state has at least this many qubits, which a dense block needs.
const LEAST_LOCAL_QUBITS: usize = 2;

/// How many of a state's qubits are global among this many ranks. Those past a power of two hold nothing.
pub(crate) fn global_qubits(qubits: usize, ranks: usize) -> usize {
    (ranks.max(1).ilog2() as usize).min(qubits.saturating_sub(LEAST_LOCAL_QUBITS))
}

/// Moves the positions within a sub-state as a plan with this layout does.
pub(crate) fn follow(positions: &mut [u8], layout: &[u8]) {
    positions
        .iter_mut()
        .for_each(|position| *position = *layout.get(usize::from(*position)).unwrap_or(position));
}

/// What a distributed plan is made for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DistributedTarget {
    /// The number of global qubits.
    pub globals: usize,
    pub allow_dense: bool,
    pub optimize: bool,
    pub precision: Precision,
}

impl DistributedTarget {
    /// `buffer` is the least [`Target::buffer`](super::plan::Target::buffer) of the ranks.
    pub fn new(job: &Job, (ranks, buffer): (usize, usize), optimize: bool, precision: Precision) -> Self {
        let globals = global_qubits(job.qubits, ranks);
        // A GPU's tile with gradients spans only two buffers, and a dense block can need four.
        let allow_dense = !job.wants_gradients() || job.qubits - globals <= buffer.saturating_add(1);
        Self { globals, allow_dense, optimize, precision }
    }
}

#[derive(Debug)]
pub(crate) struct DistributedPlan {
    pub qubits: usize,
    /// The qubits of a sub-state.
    pub local: usize,
    /// As in the job. Wire `i` starts as its qubit `i`.
    pub initial: usize,
    /// For each column, whether its gradient is wanted.
    pub columns: Vec<bool>,
    pub initial_gradient: bool,
    /// Never empty.
    pub epochs: Vec<Epoch>,
    /// The wire on which each of the job's qubits ends.
    pub wires: Vec<u8>,
    /// The last epoch applies it.
    pub global_phase: Linear,
    /// The adjoint method undoes the epochs from this one on.
    pub first_backward: usize,
    /// Its steps count epochs.
    pub sweep: AdjointSweep,
}

#[derive(Debug, Default)]
pub(crate) struct Epoch {
    /// The global wires.
    pub globals: u64,
    pub elements: Vec<Sourced>,
    pub reversal: Reversal,
    /// What is read after the elements, on wires. No term has an X or a Y on a global one.
    pub readout: Readout,
    /// The place of each term in the job's readout, and its sign there. Only the last epoch has marginals and entries.
    pub term_places: Vec<(usize, f64)>,
}

impl Epoch {
    /// The wires that cannot be global in it.
    pub fn local_wires(&self) -> u64 {
        let targets = self.elements.iter().map(|it| it.element.targets());
        targets.chain(self.readout.terms.iter().map(|term| term.x)).fold(0, |all, wires| all | wires)
    }

    pub fn gathers_gradients(&self, wanted: &[bool]) -> bool {
        let is_wanted = |form: &Linear| form.terms.iter().any(|(column, _)| wanted[*column as usize]);
        self.reversal != Reversal::Adjoint
            && self.elements.iter().filter_map(|it| it.element.form()).any(is_wanted)
    }
}

/// The wires that become global at an exchange, and those that become local.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Exchange {
    pub leaving: u64,
    pub arriving: u64,
}

impl Exchange {
    /// `None` if the global wires stay.
    pub fn between(before: u64, after: u64) -> Option<Self> {
        (before != after).then_some(Self { leaving: after & !before, arriving: before & !after })
    }

    /// Each wire that leaves, with the one that takes its place.
    pub fn pairs(self) -> impl Iterator<Item = (u8, u8)> {
        bits(self.leaving).zip(bits(self.arriving))
    }

    /// The amplitudes of a state that change their rank.
    pub fn amplitudes(self, qubits: usize) -> u64 {
        (1 << qubits) - (1 << (qubits - self.leaving.count_ones() as usize))
    }
}

impl DistributedPlan {
    /// Whether a sub-state can start as one number, and grow through the first epoch as any state does.
    pub fn grows(&self) -> bool {
        self.initial == 0 && !self.initial_gradient
    }

    /// The first exchange, if a sub-state that grows can do without it. The adjoint method could not undo that.
    pub fn fork(&self) -> Option<Exchange> {
        let is_possible =
            self.grows() && self.sweep.backward.is_empty() && self.epochs[0].term_places.is_empty();
        (is_possible && self.epochs.len() > 1).then(|| self.exchange_before(1)).flatten()
    }

    /// The exchange that comes before this epoch.
    pub fn exchange_before(&self, epoch: usize) -> Option<Exchange> {
        Exchange::between(self.epochs[epoch.checked_sub(1)?].globals, self.epochs[epoch].globals)
    }

    /// Those of a forward run, and then those of the adjoint method with each state that it moves.
    pub fn exchanges(&self) -> impl Iterator<Item = Exchange> {
        let steps = self.sweep.forward.iter().chain(&self.sweep.backward);
        let moves = steps.map(|step| match *step {
            SweepStep::Apply(epoch) if epoch > 1 || self.fork().is_none() => (epoch, 1),
            SweepStep::Undo(epoch) if epoch > self.first_backward => (epoch, 2),
            _ => (0, 0),
        });
        moves.flat_map(|(epoch, states)| std::iter::repeat_n(self.exchange_before(epoch), states)).flatten()
    }

    /// The position of each wire at the start. The `given` wires keep their bits of the rank where the first epoch
    /// allows that, so that fewer amplitudes move.
    pub fn first_positions(&self, given: &[(u8, usize)]) -> Vec<u8> {
        let (first, mut globals) = (&self.epochs[0], vec![None; self.qubits - self.local]);
        let allowed = if given.is_empty() { 0 } else { !first.local_wires() };
        for &(wire, bit) in
            given.iter().filter(|(wire, bit)| allowed >> wire & 1 == 1 && self.local + bit < self.qubits)
        {
            globals[bit] = Some(wire);
        }
        let kept: u64 = globals.iter().flatten().map(|wire| 1 << wire).sum();
        let mut others = bits(first.globals & !kept);
        let globals = Vec::from_iter(globals.into_iter().filter_map(|wire| wire.or_else(|| others.next())));
        let locals = (0..self.qubits as u8).filter(|wire| !globals.contains(wire));
        inverse(&Vec::from_iter(locals.chain(globals.iter().copied())))
    }
}

//! One history of measurement results, and where its state lies on the device.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::backend::States;
use crate::compile::trajectories::{X, Z};
use crate::ir::circuit::{Bit, Qubit};
use crate::runtime::devices::Used;
use crate::support::bits::{BitSet, bits, low_bits};

/// A measured qubit leaves the state, and comes back when a gate next needs it.
#[derive(Clone)]
pub(super) struct Branch {
    pub sample: usize,
    /// A whole number of shots, or a probability.
    pub weight: f64,
    /// Shared until one is set, since they may be many.
    pub bits: Rc<BitSet>,
    /// Those of the qubits outside the state that are at 1.
    pub ones: BitSet,
    /// `None` while no qubit is in the state.
    pub view: Option<RowView>,
    /// The loop iterations so far.
    pub iterations: u32,
    /// The true state is the view's, after this Pauli string on its qubits.
    pub frame: PauliFrame,
    /// How many pieces of its instruction's gates it has been through.
    pub pieces: u32,
    /// Whether every run comes this way, unless a postselection rejects it.
    pub is_certain: bool,
}

/// Two bits for each qubit.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct PauliFrame(BitSet);

impl PauliFrame {
    pub fn get(&self, qubit: Qubit) -> u8 {
        u8::from(self.0.get(2 * qubit)) * X + u8::from(self.0.get(2 * qubit + 1)) * Z
    }

    pub fn set(&mut self, qubit: Qubit, pauli: u8) {
        self.0.set(2 * qubit, pauli & X != 0);
        self.0.set(2 * qubit + 1, pauli & Z != 0);
    }
}

/// The states that one call has left, which are freed with the last branch that needs one.
pub(super) struct Batch {
    pub states: States,
    pub device: Used,
    /// The circuit's qubit for each of the job's.
    pub qubits: Vec<Qubit>,
}

/// The part of a row in which some qubits have the values that were measured. A measurement only narrows the
/// view; the device projects the row when gates next need it. Masks count the batch's qubits.
#[derive(Clone)]
pub(super) struct RowView {
    pub batch: Rc<Batch>,
    pub row: usize,
    /// The qubits that are still in the state.
    pub live: u64,
    /// Those of the others that were found at 1.
    pub found: u64,
    /// The qubits whose outcomes are in `odds`.
    pub tabled: u64,
    /// The squared norm of each outcome's part of the view.
    pub odds: SmallVec<[f64; 4]>,
    /// Known once it has been compared with others.
    pub fingerprint: Option<f64>,
}

impl RowView {
    pub fn squared_norm(&self) -> f64 {
        self.odds.iter().sum()
    }

    /// The bit of a qubit that is in the state.
    fn bit(&self, qubit: Qubit) -> Option<u64> {
        let place = self.batch.qubits.iter().position(|own| *own == qubit)?;
        Some(1 << place).filter(|bit| self.live & bit != 0)
    }

    /// The bit of an index of `odds` that stands for a tabled qubit.
    fn place_in_odds(&self, bit: u64) -> u32 {
        (self.tabled & (bit - 1)).count_ones()
    }
}

impl Branch {
    pub fn new(sample: usize, weight: f64) -> Self {
        let (bits, ones, frame) = Default::default();
        Self { sample, weight, bits, ones, view: None, iterations: 0, frame, pieces: 0, is_certain: false }
    }

    #[inline]
    pub fn set_bit(&mut self, bit: Bit, value: bool) {
        if Rc::strong_count(&self.bits) == 1 || self.bits.get(bit) != value {
            Rc::make_mut(&mut self.bits).set(bit, value);
        }
    }

    /// The qubits in its state.
    pub fn live(&self) -> impl Iterator<Item = Qubit> {
        self.view.iter().flat_map(|view| bits(view.live).map(|place| view.batch.qubits[usize::from(place)]))
    }

    /// Whether a measurement of the qubit has to wait for the device to find its probabilities.
    pub fn lacks_odds(&self, qubit: Qubit) -> bool {
        self.view.as_ref().is_some_and(|view| view.bit(qubit).is_some_and(|bit| view.tabled & bit == 0))
    }

    /// The odds of 0 and 1 in the view, if the qubit is in the state.
    pub fn odds(&self, qubit: Qubit) -> Option<[f64; 2]> {
        let view = self.view.as_ref()?;
        let run = 1 << view.place_in_odds(view.bit(qubit)?);
        let add = |[zero, one]: [f64; 2], (outcome, share): (usize, &f64)| match outcome & run {
            0 => [zero + share, one],
            _ => [zero, one + share],
        };
        Some(view.odds.iter().enumerate().fold([0.0; 2], add))
    }

    /// Makes it the branch in which a qubit of the view was found at `value`.
    pub fn collapse(&mut self, qubit: Qubit, value: bool) {
        match self.view.as_mut().and_then(|view| Some((view.bit(qubit)?, view))) {
            Some((bit, view)) if view.live != bit => {
                let (place, half) = (view.place_in_odds(bit), view.odds.len() / 2);
                for outcome in 0..half {
                    let low = outcome & ((1 << place) - 1);
                    view.odds[outcome] = view.odds[(outcome - low) << 1 | usize::from(value) << place | low];
                }
                view.odds.truncate(half);
                (view.live, view.tabled) = (view.live & !bit, view.tabled & !bit);
                view.found |= if value { bit } else { 0 };
                view.fingerprint = None;
            }
            _ => self.view = None,
        }
        self.ones.set(qubit, value != (self.frame.get(qubit) & X != 0));
        self.frame.set(qubit, 0);
    }

    /// Moves what the frame has on qubits outside the state into their values.
    pub fn settle_frame(&mut self) {
        let is_outside = |qubit: &Qubit| self.view.as_ref().is_none_or(|view| view.bit(*qubit).is_none());
        let outside: SmallVec<[Qubit; 16]> =
            self.frame.0.ones().map(|bit| bit / 2).filter(is_outside).collect();
        for qubit in outside {
            self.ones.set(qubit, self.ones.get(qubit) != (self.frame.get(qubit) & X != 0));
            self.frame.set(qubit, 0);
        }
    }

    /// Takes a row as its state. Its `idle` qubits only keep their places, and stay outside the state.
    pub fn attach(
        &mut self,
        (batch, row): (&Rc<Batch>, usize),
        idle: u64,
        (tabled, odds): (u64, SmallVec<[f64; 4]>),
    ) {
        let (live, qubit) =
            (low_bits(batch.qubits.len()) & !idle, |place: u8| batch.qubits[usize::from(place)]);
        bits(live).for_each(|place| self.ones.set(qubit(place), false));
        let found = bits(idle).map(|place| u64::from(self.ones.get(qubit(place))) << place).sum();
        self.view = Some(RowView { batch: batch.clone(), row, live, found, tabled, odds, fingerprint: None });
    }
}

/// Takes the states from branches, and gives each that is distinct once, with the place in that list of each
/// branch's. Those of one batch are neighbours.
///
/// So that no state depends on its branch, a qubit that is in any of their batches or is `joining` them counts as
/// 0 while it is outside, and has its value in the frame until that is [settled](Branch::settle_frame).
pub(super) fn take_states(branches: &mut [Branch], joining: &BitSet) -> (Vec<Branch>, Vec<usize>) {
    let batch = |branch: &Branch| branch.view.as_ref().map(|view| Rc::as_ptr(&view.batch));
    let (mut qubits, mut ranks) = (joining.clone(), FxHashMap::default());
    for branch in &*branches {
        let next = ranks.len();
        if *ranks.entry(batch(branch)).or_insert(next) == next {
            branch.view.iter().flat_map(|view| &view.batch.qubits).for_each(|qubit| qubits.set(*qubit, true));
        }
    }
    branches.sort_by_cached_key(|branch| ranks[&batch(branch)]);
    let (mut states, mut known) = (Vec::new(), FxHashMap::default());
    let place = |branch: &mut Branch| {
        for qubit in branch.ones.clone().ones().filter(|qubit| qubits.get(*qubit)) {
            branch.ones.set(qubit, false);
            branch.frame.set(qubit, X);
        }
        let part = branch.view.as_ref().map(|view| (view.row, view.live, view.found));
        let place = *known.entry((batch(branch), part)).or_insert(states.len());
        let view = branch.view.take();
        if place == states.len() {
            states.push(Branch { view, ..branch.clone() });
        }
        place
    };
    let places = branches.iter_mut().map(place).collect();
    (states, places)
}

/// The qubits that are in the state of any of these branches.
pub(super) fn live_qubits<'a>(branches: impl IntoIterator<Item = &'a Branch>) -> BitSet {
    let (mut live, mut seen) = (BitSet::default(), None);
    for branch in branches {
        let shape = branch.view.as_ref().map(|view| (Rc::as_ptr(&view.batch), view.live));
        if std::mem::replace(&mut seen, shape) != shape {
            branch.live().for_each(|qubit| live.set(qubit, true));
        }
    }
    live
}

//! A branch as a sum of parts of rows that lie on the device.
//!
//! A density matrix is held as the expectations of Pauli strings over the root of its dimension, with two index bits
//! to a qubit. So tracing a qubit out, or projecting it, only picks some of its amplitudes.

use std::f64::consts::SQRT_2;
use std::rc::Rc;

use smallvec::{SmallVec, smallvec};

use super::units::RowUnits;
use crate::backend::States;
use crate::compile::dynamic::exact::Tag;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::output::Factor;
use crate::support::bits::{BitSet, bits, low_bits};
use crate::support::linalg::C64;

/// What the host knows of a branch.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BranchRecord {
    pub bits: BitSet,
    /// Those of the qubits outside the state that are at 1.
    pub ones: BitSet,
    pub tag: Tag,
}

#[derive(Clone)]
pub(super) struct ExactBranch {
    pub record: BranchRecord,
    /// A state vector has exactly one.
    pub parts: SmallVec<[RowPart; 2]>,
    /// The loop iterations so far. Of histories that were added up the shortest counts, since the others may be rare.
    pub iterations: u32,
}

/// The amplitudes of a block of rows in which the bits of the qubits that have left are `found`, times a factor.
#[derive(Clone)]
pub(super) struct RowPart {
    /// `None` stands for the number 1, with which a circuit starts.
    pub kept: Option<Rc<KeptRows>>,
    pub block: usize,
    /// Those of the rows' qubits that are still in the state.
    pub live: u64,
    pub found: u64,
    pub factor: f64,
}

/// States or gradients on the device.
pub(super) struct DeviceRows {
    pub states: States,
    /// What each row is to be multiplied by.
    pub factors: Vec<C64>,
}

/// The states that a call has left.
pub(super) struct KeptRows {
    pub rows: Rc<DeviceRows>,
    /// The call's place on the tape, if it depends on anything that is trained.
    pub call: Option<usize>,
    /// The circuit's qubit for each of the job's.
    pub qubits: Vec<Qubit>,
    /// Each row's probability: its squared norm or its trace.
    pub weights: Vec<f64>,
    pub squared_norms: Vec<f64>,
    pub units: RowUnits,
    /// Those in which the rows would have their usual size again.
    pub suited_units: RowUnits,
    pub samples: usize,
}

impl KeptRows {
    /// The base-2 logarithm of the probability of some blocks, in the sample at this place.
    pub fn log_weight(&self, blocks: impl IntoIterator<Item = usize> + Clone, sample: usize) -> f64 {
        let rows = || blocks.clone().into_iter().map(|block| block * self.samples + sample);
        let rows = || rows().filter(|row| self.weights[*row] != 0.0);
        let unit = rows().map(|row| self.units.get(row)).fold(f64::MIN, f64::max);
        let weight: f64 = rows().map(|row| self.weights[row] * (self.units.get(row) - unit).exp2()).sum();
        weight.abs().log2() + unit
    }
}

impl RowPart {
    pub fn whole(kept: &Rc<KeptRows>, block: usize) -> Self {
        Self { kept: Some(kept.clone()), block, live: low_bits(kept.qubits.len()), found: 0, factor: 1.0 }
    }

    pub fn qubits(&self) -> impl Iterator<Item = Qubit> {
        self.kept.iter().flat_map(|kept| bits(self.live).map(|place| kept.qubits[usize::from(place)]))
    }

    pub fn holds(&self, qubit: Qubit) -> bool {
        self.place(qubit).is_some()
    }

    /// How many qubits have left it.
    pub fn narrowed(&self) -> usize {
        self.kept.as_ref().map_or(0, |kept| kept.qubits.len() - self.live.count_ones() as usize)
    }

    /// Tells it from parts with other amplitudes.
    fn identity(&self) -> (usize, usize, u64, u64) {
        (self.kept.as_ref().map_or(0, |kept| Rc::as_ptr(kept).addr()), self.block, self.live, self.found)
    }

    fn place(&self, qubit: Qubit) -> Option<usize> {
        self.kept
            .as_ref()?
            .qubits
            .iter()
            .position(|own| *own == qubit)
            .filter(|place| self.live >> place & 1 == 1)
    }
}

impl ExactBranch {
    pub fn start() -> Self {
        let one = RowPart { kept: None, block: 0, live: 0, found: 0, factor: 1.0 };
        Self { record: BranchRecord::default(), parts: smallvec![one], iterations: 0 }
    }

    /// What is left when a factor is traced with the state, which then lacks the qubit. With `None` it is the identity.
    /// A state vector takes projectors only. Unless the result is 0, it keeps the record.
    pub fn traced(&self, qubit: Qubit, factor: Option<Factor>, is_mixed: bool) -> Option<Self> {
        // The weight of each value of the qubit's index bits, and the factor's own values at 0 and 1.
        let (picked, diagonal): (&[(u64, f64)], _) = match factor {
            Some(Factor::P0) if !is_mixed => (&[(0, 1.0)], [1.0, 0.0]),
            Some(Factor::P1) if !is_mixed => (&[(1, 1.0)], [0.0, 1.0]),
            None => (&[(0, SQRT_2)], [1.0, 1.0]),
            Some(Factor::X) => (&[(1, SQRT_2)], [0.0, 0.0]),
            Some(Factor::Y) => (&[(3, SQRT_2)], [0.0, 0.0]),
            Some(Factor::Z) => (&[(2, SQRT_2)], [1.0, -1.0]),
            Some(Factor::P0) => (&[(0, SQRT_2 / 2.0), (2, SQRT_2 / 2.0)], [1.0, 0.0]),
            Some(Factor::P1) => (&[(0, SQRT_2 / 2.0), (2, -SQRT_2 / 2.0)], [0.0, 1.0]),
        };
        let (mut parts, known) = (SmallVec::new(), diagonal[usize::from(self.record.ones.get(qubit))]);
        for part in &self.parts {
            match part.place(qubit) {
                None => parts
                    .extend((known != 0.0).then(|| RowPart { factor: part.factor * known, ..part.clone() })),
                Some(place) => parts.extend(picked.iter().map(|(value, weight)| RowPart {
                    live: part.live & !(1 << place),
                    found: part.found | value << (place << usize::from(is_mixed)),
                    factor: part.factor * weight,
                    ..part.clone()
                })),
            }
        }
        (!parts.is_empty()).then(|| Self { record: self.record.clone(), parts, iterations: self.iterations })
    }

    /// The branch in which the qubit was found at `value`.
    pub fn collapsed(&self, qubit: Qubit, value: bool, is_mixed: bool) -> Option<Self> {
        let mut branch = self.traced(qubit, Some(if value { Factor::P1 } else { Factor::P0 }), is_mixed)?;
        branch.record.ones.set(qubit, value);
        Some(branch)
    }

    /// Its rows, if it is exactly one block of them.
    pub fn block(&self) -> Option<(&Rc<KeptRows>, usize)> {
        let [part] = &self.parts[..] else { return None };
        Some((part.kept.as_ref()?, part.block)).filter(|_| part.narrowed() == 0 && part.factor == 1.0)
    }
}

/// Sorts density matrices by their records, and adds up those that have the same.
pub(super) fn add_alike(branches: &mut Vec<ExactBranch>) {
    branches.sort_by(|a, b| a.record.cmp(&b.record));
    branches.dedup_by(|later, first| {
        if later.record != first.record {
            return false;
        }
        first.iterations = first.iterations.min(later.iterations);
        for part in later.parts.drain(..) {
            // The parts that a measurement has made often cancel, and those were added last.
            let recent = first.parts.len().saturating_sub(32);
            match first.parts[recent..].iter().position(|own| own.identity() == part.identity()) {
                Some(at) if first.parts[recent + at].factor == -part.factor && first.parts.len() > 1 => {
                    first.parts.remove(recent + at);
                }
                Some(at) => first.parts[recent + at].factor += part.factor,
                None => first.parts.push(part),
            }
        }
        true
    });
}

/// The qubits that are in the state of any of these branches.
pub(super) fn live_in(branches: &[ExactBranch]) -> BitSet {
    let (mut live, mut seen) = (BitSet::default(), None);
    for part in branches.iter().flat_map(|branch| &branch.parts) {
        let shape = (part.identity().0, part.live);
        if seen.replace(shape) != Some(shape) {
            part.qubits().for_each(|qubit| live.set(qubit, true));
        }
    }
    live
}

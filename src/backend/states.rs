//! The handle of a batch of states that a device holds, and the ways in which a call starts from one.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Call, Rows, Traffic};
use crate::ir::job::Condition;
use crate::ir::plan::Plan;
use crate::support::bits::{low_bits, move_bits};
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

/// The square of a norm below this, or above its inverse, may have left the range of `f32`.
const LEAST_KNOWN_NORM: f64 = 1e-18;

/// The final states of a call, or the gradients by its initial ones, one to a *row*, in the memory of the device
/// that made them. Dropping the handle returns that memory to the device's pool.
///
/// They are as the passes left them: not divided by their norm, and without their [factors](super::Answer::factors).
pub(crate) struct States {
    /// Its layout says where each qubit lies. Without one, as in gradients, that is the position of its number.
    pub plan: Option<Arc<Plan>>,
    pub qubits: usize,
    pub rows: usize,
    /// [Those of the call](super::Answer::gradient_norms) that made them.
    pub gradient_norms: Vec<f64>,
    pub storage: Box<dyn Storage>,
}

/// The memory behind a handle. Amplitudes cross as *words*: real and imaginary parts in turn, as they lie in memory.
pub(crate) trait Storage: Any + Send + Sync {
    /// Copies the amplitudes out, each times the factor.
    fn read(&self, _: Slice<'_>, _factor: C64, _words: &mut [u64]) -> Result<Traffic> {
        Err(foreign())
    }

    /// Copies amplitudes in, each times the factor. If it `adds`, they join those that are there.
    fn write(&mut self, _: Slice<'_>, _factor: C64, _adds: bool, _words: &[u64]) -> Result<Traffic> {
        Err(foreign())
    }
}

/// Some amplitudes of a handle of one row: the first is at `start`, and bit `i` of their count is `positions[i]`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slice<'a> {
    pub start: u64,
    pub positions: &'a [u8],
}

impl States {
    /// The position of each qubit.
    pub fn layout(&self) -> &[u8] {
        const UNMOVED: [u8; 64] = {
            let (mut positions, mut qubit) = ([0; 64], 0);
            while qubit < 64 {
                positions[qubit] = qubit as u8;
                qubit += 1;
            }
            positions
        };
        self.plan.as_ref().map_or(&UNMOVED[..self.qubits], |plan| &plan.layout)
    }

    pub fn storage<S: Any>(&self) -> Result<&S> {
        (&*self.storage as &dyn Any).downcast_ref().ok_or_else(foreign)
    }

    pub(super) fn storage_mut<S: Any>(&mut self) -> Result<&mut S> {
        (&mut *self.storage as &mut dyn Any).downcast_mut().ok_or_else(foreign)
    }

    pub fn into_storage<S: Any>(self) -> Result<S> {
        (self.storage as Box<dyn Any>).downcast().map(|storage| *storage).map_err(|_| foreign())
    }
}

impl std::fmt::Debug for States {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} states of {} qubits", self.rows, self.qubits)
    }
}

fn foreign() -> Error {
    Error::Internal("a device was handed the states of another".to_owned())
}

/// Where the states of a call come from.
pub(crate) enum Start<'a> {
    /// The job's initial qubits get `2^initial` amplitudes from the host; [`Rows::NONE`] when it has none.
    Upload(Rows<'a, C64>),
    /// The job's initial qubits get sums of rows that the device holds.
    Select(&'a Selection<'a>),
    /// The job goes on in the memory of these states, and its qubit `i` is the one at their position `i`. The
    /// amplitudes whose positions meet the condition are first multiplied by the factor, and the others cleared.
    Project { states: States, condition: Condition, factor: f64 },
    /// These states are final: this plan made them, with the same columns. The call uses them up.
    Resume(States),
    /// The selected rows are final: this job made them, with the same columns. The call works on plain copies.
    ResumeCopies(&'a Selection<'a>),
    /// Psi, which this plan made, and lambda, of one row each. The observable that the cotangent makes is added to
    /// lambda with no scale of its own, and the passes are undone on both in their own memory.
    Undo([&'a mut States; 2]),
}

impl Start<'_> {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Resume(_) | Self::ResumeCopies(_) | Self::Undo(_))
    }

    /// Refuses states that have another shape than the call needs, since kernels do not check their addresses.
    pub(super) fn check(&self, plan: &Arc<Plan>, call: &Call<'_>) -> Result<()> {
        let Call { batch, reads, .. } = *call;
        let fits = match self {
            Self::Upload(_) => true,
            Self::Project { states, .. } if states.plan.is_none() => false,
            Self::Select(selection) => selection.fits(plan.initial, batch),
            Self::ResumeCopies(_) | Self::Resume(_) | Self::Undo(_) if !plan.is_reversible() => false,
            Self::ResumeCopies(selection) => selection.fits(plan.qubits, batch),
            Self::Resume(states) => {
                states.rows == batch && states.plan.as_ref().is_some_and(|own| Arc::ptr_eq(own, plan))
            }
            Self::Undo(pair) => {
                batch == 1 && pair.iter().all(|states| (states.rows, states.qubits) == (1, plan.qubits))
            }
            Self::Project { states, .. } => {
                (states.rows, states.qubits, states.qubits) == (batch, plan.qubits, plan.initial)
            }
        };
        let seeds_fit = |seeds: &Selection<'_>| reads.cotangent.is_none() && seeds.fits(plan.qubits, batch);
        let fits = fits && reads.cotangent_states.is_none_or(seeds_fit);
        if fits { Ok(()) } else { Err(Error::Internal("a call's states do not fit its plan".to_owned())) }
    }
}

/// New rows, each the sum of a few summands. It copies rows, projects them, adds and drops qubits, and adds
/// multiples of one row to another.
#[derive(Debug)]
pub(crate) struct Selection<'a> {
    pub sources: Vec<RowSource<'a>>,
    /// `summands_in_a_row` for each new row.
    pub summands: Vec<Summand>,
    pub summands_in_a_row: usize,
}

/// States, and what becomes of their qubits.
#[derive(Debug)]
pub(crate) struct RowSource<'a> {
    /// `None` stands for the number 1, which is the state of no qubits.
    pub states: Option<&'a States>,
    /// Each qubit that is carried over, with the new qubit that it becomes. The others are projected out.
    pub carried: Vec<(u8, u8)>,
}

/// A multiple of one row of a source.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Summand {
    pub source: usize,
    pub row: usize,
    /// The source's qubits that are projected on 1.
    pub from: u64,
    /// The new qubits that no qubit is carried to and that are at 1.
    pub to: u64,
    /// With 0 the summand is skipped, and its other fields mean nothing.
    pub factor: C64,
}

impl<'a> Selection<'a> {
    /// Plain copies of these rows.
    pub fn copies(states: &'a States, rows: impl Iterator<Item = usize>) -> Self {
        let carried = (0..states.qubits as u8).map(|qubit| (qubit, qubit)).collect();
        Self {
            sources: vec![RowSource { states: Some(states), carried }],
            summands: rows.map(|row| Summand { source: 0, row, from: 0, to: 0, factor: C64::ONE }).collect(),
            summands_in_a_row: 1,
        }
    }

    pub fn row(&self, row: usize) -> &[Summand] {
        &self.summands[row * self.summands_in_a_row..][..self.summands_in_a_row]
    }

    /// How a row of cotangent states starts the adjoint method on a state that lacks this phase: what to multiply
    /// it by to get lambda, and what the gradients must then be multiplied by.
    ///
    /// The row's size is taken out as a power of two, so that lambda stays within the range of `f32` along any
    /// chain of calls.
    pub fn seed(&self, row: usize, phase: C64) -> (C64, f64) {
        let size = |summand: &Summand| {
            let norm = self.sources[summand.source].states.and_then(|it| it.gradient_norms.get(summand.row));
            let norm = norm.map_or(1.0, |norm| norm.sqrt().clamp(LEAST_KNOWN_NORM, LEAST_KNOWN_NORM.recip()));
            summand.factor.l1_norm() * norm
        };
        let summands = self.row(row).iter().filter(|summand| summand.factor != C64::ZERO);
        let Some(largest) = summands.map(size).max_by(f64::total_cmp) else { return (C64::ZERO, 0.0) };
        let scale = 2f64.powi(largest.log2().round().clamp(-960.0, 960.0) as i32);
        (phase.conj() / scale, scale / 2.0)
    }

    pub fn fits(&self, qubits: usize, batch: usize) -> bool {
        // Each source's rows, and the bits that `from` and `to` may have.
        let bounds = |source: &RowSource<'_>| {
            let (rows, own) = source.states.map_or((1, 0), |states| (states.rows, states.qubits));
            source.carried.iter().try_fold(
                (rows, low_bits(own), low_bits(qubits)),
                |(_, from, to), (old, new)| {
                    let (old, new) =
                        (from & 1u64.checked_shl((*old).into())?, to & 1u64.checked_shl((*new).into())?);
                    (old != 0 && new != 0).then_some((rows, from ^ old, to ^ new))
                },
            )
        };
        let bounds: SmallVec<[_; 4]> = self.sources.iter().map(bounds).collect();
        let fits = |summand: &Summand| {
            let bounds = bounds.get(summand.source).copied().flatten();
            bounds.is_some_and(|(rows, from, to)| {
                summand.row < rows && summand.from & !from | summand.to & !to == 0
            }) || summand.factor == C64::ZERO
        };
        bounds.iter().all(Option::is_some)
            && self.summands.len() == batch * self.summands_in_a_row
            && self.summands.iter().all(fits)
    }
}

impl RowSource<'_> {
    /// The positions of these of its qubits.
    pub(super) fn positions(&self, qubits: u64) -> u64 {
        self.states
            .and_then(|states| states.plan.as_ref())
            .map_or(qubits, |plan| move_bits(qubits, &plan.layout))
    }

    /// The old and the new position of each carried qubit, given the new qubits' positions unless those are their
    /// numbers. Those that are low on either side come first, so that a copy in this order uses whole runs of
    /// memory on both.
    pub(super) fn moves(&self, layout: Option<&[u8]>) -> SmallVec<[(u8, u8); 32]> {
        let old = |qubit: u8| self.positions(1 << qubit).trailing_zeros() as u8;
        let new = |qubit: u8| layout.map_or(qubit, |layout| layout[usize::from(qubit)]);
        let mut moves =
            SmallVec::<[_; 32]>::from_iter(self.carried.iter().map(|(from, to)| (old(*from), new(*to))));
        moves.sort_unstable_by_key(|(from, to)| (*from.min(to), *to));
        moves
    }
}

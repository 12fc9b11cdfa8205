//! The handle of a batch of states that a device holds, and the ways in which a call starts from one.

use std::any::Any;
use std::sync::Arc;

use super::Rows;
use crate::ir::job::Condition;
use crate::ir::plan::Plan;
use crate::support::bits::move_bits;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

/// The final states of a call, one to a *row*, in the memory of the device that made them. Dropping the handle
/// returns that memory to the device's pool.
///
/// They are as the passes left them: not divided by their norm, and without their global phase.
#[derive(Debug)]
pub(crate) struct States {
    /// Its layout says where each qubit lies.
    pub plan: Arc<Plan>,
    pub rows: usize,
    pub(super) storage: Box<dyn Any + Send + Sync>,
}

impl States {
    pub(super) fn storage<S: Any>(&self) -> Result<&S> {
        self.storage.downcast_ref().ok_or_else(foreign)
    }

    pub(super) fn into_storage<S: Any>(self) -> Result<S> {
        self.storage.downcast().map(|storage| *storage).map_err(|_| foreign())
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
}

impl Start<'_> {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Resume(_) | Self::ResumeCopies(_))
    }

    /// Refuses states that a call would take in place but that have another shape, since kernels do not
    /// check their addresses.
    pub(super) fn check(&self, plan: &Arc<Plan>, batch: usize) -> Result<()> {
        let fits = match self {
            Self::Upload(_) => true,
            Self::Select(selection) => selection.fits(plan.initial, batch),
            Self::ResumeCopies(_) | Self::Resume(_) if !plan.is_reversible() => false,
            Self::ResumeCopies(selection) => selection.fits(plan.qubits, batch),
            Self::Resume(states) => states.rows == batch && Arc::ptr_eq(&states.plan, plan),
            Self::Project { states, .. } => {
                (states.rows, states.plan.qubits, states.plan.qubits) == (batch, plan.qubits, plan.initial)
            }
        };
        if fits { Ok(()) } else { Err(Error::Internal("a call's states do not fit its plan".to_owned())) }
    }
}

/// New rows, each the sum of a few summands. It copies rows, projects them, adds and drops qubits, and adds
/// multiples of one row to another.
pub(crate) struct Selection<'a> {
    pub sources: Vec<RowSource<'a>>,
    /// `summands_in_a_row` for each new row.
    pub summands: Vec<Summand>,
    pub summands_in_a_row: usize,
}

/// States, and what becomes of their qubits.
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
    pub factor: C64,
}

impl<'a> Selection<'a> {
    /// Plain copies of these rows.
    pub fn copies(states: &'a States, rows: impl Iterator<Item = usize>) -> Self {
        let carried = (0..states.plan.qubits as u8).map(|qubit| (qubit, qubit)).collect();
        Self {
            sources: vec![RowSource { states: Some(states), carried }],
            summands: rows.map(|row| Summand { source: 0, row, from: 0, to: 0, factor: C64::ONE }).collect(),
            summands_in_a_row: 1,
        }
    }

    pub fn row(&self, row: usize) -> &[Summand] {
        &self.summands[row * self.summands_in_a_row..][..self.summands_in_a_row]
    }

    fn fits(&self, qubits: usize, batch: usize) -> bool {
        let masks = |source: &RowSource<'_>| {
            source
                .carried
                .iter()
                .fold((0u64, 0u64), |masks, (from, to)| (masks.0 | 1 << from, masks.1 | 1 << to))
        };
        let masks: Vec<_> = self.sources.iter().map(masks).collect();
        let fits = |summand: &Summand| {
            let (from, to) = masks[summand.source];
            let (rows, own) =
                self.sources[summand.source].states.map_or((1, 0), |it| (it.rows, it.plan.qubits));
            let is_apart = summand.from & from | summand.to & to == 0;
            is_apart && summand.row < rows && (summand.from | from) >> own | (summand.to | to) >> qubits == 0
        };
        self.summands.len() == batch * self.summands_in_a_row && self.summands.iter().all(fits)
    }
}

impl RowSource<'_> {
    /// The positions of these of its qubits.
    pub(super) fn positions(&self, qubits: u64) -> u64 {
        self.states.map_or(0, |states| move_bits(qubits, &states.plan.layout))
    }

    /// The old and the new position of each carried qubit, given the new qubits' positions. Those that are
    /// low on either side come first, so that a copy in this order uses whole runs of memory on both.
    pub(super) fn moves(&self, layout: &[u8]) -> Vec<(u8, u8)> {
        let old = |qubit: u8| self.positions(1 << qubit).trailing_zeros() as u8;
        let mut moves: Vec<_> =
            self.carried.iter().map(|(from, to)| (old(*from), layout[usize::from(*to)])).collect();
        moves.sort_by_key(|(from, to)| (*from.min(to), *to));
        moves
    }
}

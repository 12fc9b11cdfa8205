//! The order in which branches advance: together while memory allows, and otherwise a few at a time.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::branch::Branch;
use super::histories::Histories;

/// A branch's own fields weigh about as much as a state of this many qubits, and a batch's as one of this many.
const BRANCH_QUBITS: usize = 4;
const BATCH_QUBITS: usize = 12;
/// So many branches go round a loop in about the time of one.
const MOST_WITHOUT_SCOUT: usize = 16;

#[cfg(test)]
thread_local! {
    /// Lets tests treat small states as large ones.
    pub(super) static AT_ONCE: std::cell::Cell<Option<usize>> = const { std::cell::Cell::new(None) };
}

/// The amplitudes that advance together. They are fixed, not taken from the free memory, so that a seed
/// gives the same shots everywhere.
fn amplitudes_at_once() -> usize {
    #[cfg(test)]
    if let Some(amplitudes) = AT_ONCE.get() {
        return amplitudes;
    }
    1 << 20
}

/// How many branches with this many qubits advance together.
pub(super) fn rows_at_once(qubits: usize) -> usize {
    amplitudes_at_once().checked_shr(qubits.max(BRANCH_QUBITS) as u32).unwrap_or(0).max(1)
}

/// What waits at an instruction.
pub(super) enum Wave {
    Branches(Vec<Branch>),
    /// Shots that are part of the way through drawing their errors.
    Histories(Box<Histories>),
}

/// Branches, by the index of the instruction that they wait at.
pub(super) struct Waves {
    /// With the amplitudes that they keep from being freed.
    current: BTreeMap<usize, (Vec<Branch>, usize)>,
    /// Taken up, last first, when `current` has ended.
    postponed: Vec<(usize, Wave)>,
    /// The most loop iterations that a branch has taken.
    furthest: u32,
}

impl Waves {
    pub fn new(roots: Vec<Branch>) -> Self {
        Self { current: BTreeMap::new(), postponed: vec![(0, Wave::Branches(roots))], furthest: 0 }
    }

    /// The branches furthest behind, so that those which an `if` has parted meet again.
    pub fn next(&mut self) -> Option<(usize, Wave)> {
        let first = self.current.pop_first().map(|(at, (branches, _))| (at, Wave::Branches(branches)));
        first.or_else(|| self.postponed.pop())
    }

    /// Puts a wave behind all that go on now. Those must be lighter, which bounds the waves that wait.
    pub fn postpone(&mut self, at: usize, wave: Wave) {
        self.postponed.push((at, wave));
    }

    pub fn add(&mut self, at: usize, branches: Vec<Branch>) {
        if branches.is_empty() {
            return;
        }
        let batches = branches.iter().filter_map(|branch| Some(&branch.view.as_ref()?.batch));
        let mut previous = std::ptr::null();
        let held = batches
            .filter(|batch| std::mem::replace(&mut previous, Rc::as_ptr(batch)) != Rc::as_ptr(batch))
            .map(|batch| (batch.states.rows << batch.qubits.len()).max(1 << BATCH_QUBITS))
            .fold(branches.len() << BRANCH_QUBITS, usize::saturating_add);
        let (waiting, total) = self.current.entry(at).or_default();
        *total = total.saturating_add(held);
        if waiting.is_empty() { *waiting = branches } else { waiting.extend(branches) }
    }

    /// Postpones branches until the rest fit with this many qubits each. The lighter half goes on, so the
    /// postponed groups are never more than the logarithm of the shots.
    pub fn fit(&mut self, at: usize, branches: &mut Vec<Branch>, qubits: usize) {
        let room = rows_at_once(qubits);
        self.halve_while(at, branches, |branches| branches.len() > room);
    }

    /// Postpones the heavier half of several branches, for as long as they are too many.
    pub fn halve_while(
        &mut self,
        at: usize,
        branches: &mut Vec<Branch>,
        too_many: impl Fn(&[Branch]) -> bool,
    ) {
        if too_many(branches) {
            branches.sort_by(|a, b| a.weight.total_cmp(&b.weight));
        }
        while branches.len() > 1 && too_many(branches) {
            self.postpone(at, Wave::Branches(branches.split_off(branches.len() / 2)));
        }
    }

    /// Sends branches round a loop again.
    pub fn repeat(&mut self, head: usize, mut branches: Vec<Branch>) {
        // Now and then one of many branches goes ahead alone, so that an endless loop is found in the time of one shot.
        // None is sent where one has been, or the time would grow with the square of the iterations.
        let furthest = self.furthest;
        self.furthest = branches.iter().map(|branch| branch.iterations).fold(furthest, u32::max);
        let is_due = |it: &Branch| it.iterations > furthest.max(15) && it.iterations.is_power_of_two();
        if let Some(scout) = branches.iter().position(is_due).filter(|_| branches.len() > MOST_WITHOUT_SCOUT)
        {
            let scout = vec![branches.swap_remove(scout)];
            self.postpone(head, Wave::Branches(std::mem::replace(&mut branches, scout)));
        }
        // Those that have left the loop pile up behind it, so in time they go first.
        if self.current.values().map(|waiting| waiting.1).fold(0, usize::saturating_add)
            > amplitudes_at_once()
        {
            self.postpone(head, Wave::Branches(branches));
        } else {
            self.add(head, branches);
        }
    }
}

//! The order in which branches advance: together while memory allows, and otherwise a few at a time.

use std::collections::BTreeMap;

use super::branch::Branch;

/// The amplitudes that advance together. It is fixed, not taken from the free memory, so that a seed
/// gives the same shots everywhere.
pub(super) const AMPLITUDES_AT_ONCE: usize = 1 << 20;
/// A branch's own fields weigh about as much as a state of this many qubits.
const OVERHEAD_QUBITS: usize = 4;

/// Branches, by the index of the operation that they wait at.
pub(super) struct Waves {
    current: BTreeMap<usize, Vec<Branch>>,
    /// Taken up, last first, when `current` has ended.
    postponed: Vec<(usize, Vec<Branch>)>,
}

impl Waves {
    pub fn new(roots: Vec<Branch>) -> Self {
        Self { current: BTreeMap::new(), postponed: vec![(0, roots)] }
    }

    /// The branches furthest behind, so that those which an `if` has parted meet again.
    pub fn next(&mut self) -> Option<(usize, Vec<Branch>)> {
        self.current.pop_first().or_else(|| self.postponed.pop())
    }

    pub fn add(&mut self, at: usize, branches: Vec<Branch>) {
        if branches.is_empty() {
            return;
        }
        match self.current.get_mut(&at) {
            Some(waiting) => waiting.extend(branches),
            None => drop(self.current.insert(at, branches)),
        }
    }

    /// Postpones branches until the rest fit with this many qubits each. The lighter half goes on, so the
    /// postponed groups are never more than the logarithm of the shots.
    pub fn fit(&mut self, at: usize, branches: &mut Vec<Branch>, qubits: usize) {
        let room = AMPLITUDES_AT_ONCE.checked_shr(qubits.max(OVERHEAD_QUBITS) as u32).unwrap_or(0).max(1);
        if branches.len() > room {
            branches.sort_by(|a, b| a.weight.total_cmp(&b.weight));
        }
        while branches.len() > room {
            self.postponed.push((at, branches.split_off(branches.len() / 2)));
        }
    }

    /// Sends branches round a loop again.
    pub fn repeat(&mut self, head: usize, mut branches: Vec<Branch>) {
        // Now and then one branch goes ahead alone, so that an endless loop is found in the time of one shot.
        let is_due = |branch: &Branch| branch.rounds >= 16 && branch.rounds.is_power_of_two();
        if let Some(scout) = branches.iter().position(is_due).filter(|_| branches.len() > 1) {
            let scout = vec![branches.swap_remove(scout)];
            self.postponed.push((head, std::mem::replace(&mut branches, scout)));
        }
        // Those that have left the loop pile up behind it, so in time they go first.
        let size = |group: &Vec<Branch>| {
            group.len() * group[group.len() - 1].amplitudes.len().max(1 << OVERHEAD_QUBITS)
        };
        if self.current.values().map(size).sum::<usize>() > AMPLITUDES_AT_ONCE {
            self.postponed.push((head, branches));
        } else {
            self.add(head, branches);
        }
    }
}

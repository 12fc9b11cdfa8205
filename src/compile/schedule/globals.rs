//! Chooses the global wires of each epoch as tiles are chosen: by the waiting work that the other wires release.

use std::cmp::Reverse;

use super::beam::{self, Effort, PartialSchedule};
use super::queue::{self, Footprint};
use super::search::{Choice, QubitSearch};
use crate::ir::elements::Sourced;
use crate::support::bits::{bits, low_bits};
use crate::support::interrupt;

/// How many waiting elements the search looks at. One epoch of a wide circuit can take thousands.
const WINDOW: usize = 1 << 14;

/// The wires of a state, and those that are global now.
#[derive(Clone, Copy)]
pub(super) struct GlobalSearch {
    pub qubits: usize,
    /// How many are global.
    pub count: usize,
    /// 0 at the start, when any may be.
    pub current: u64,
}

impl GlobalSearch {
    fn effort(self) -> Effort {
        let (breadth, width) = match self.qubits {
            ..16 => (2, 1),
            16..22 => (8, 4),
            _ => (24, 24),
        };
        Effort { breadth, width }
    }

    /// The set among `allowed` that holds up the least of these, each of which needs all its wires local.
    pub fn best(self, needs: &[Choice], allowed: u64) -> u64 {
        self.least_harmful(needs, allowed, self.effort().breadth)[0].wires
    }

    /// Sets of global wires with the score that each holds up, the least first. Ties go to those that move the
    /// least, and then to high wires, which a plan is least likely to keep in its lanes.
    fn least_harmful(self, needs: &[Choice], allowed: u64, breadth: usize) -> Vec<Choice> {
        let mut sets = vec![Choice { wires: 0, score: 0 }];
        for _ in 0..self.count {
            let mut larger = Vec::new();
            for set in sets.iter().take(breadth) {
                interrupt::poll();
                let mut losses = [set.score; 64];
                for need in needs.iter().filter(|need| need.wires & set.wires == 0) {
                    bits(need.wires).for_each(|wire| losses[usize::from(wire)] += need.score);
                }
                let with =
                    |wire: u8| Choice { wires: set.wires | 1 << wire, score: losses[usize::from(wire)] };
                larger.extend(bits(allowed & !set.wires).map(with));
            }
            larger.sort_unstable_by_key(|set| {
                (set.score, (set.wires & !self.current).count_ones(), Reverse(set.wires))
            });
            larger.dedup();
            sets = larger;
        }
        sets
    }

    /// Cuts elements into runs, each with its global wires. An element is given by its index.
    pub fn cut(self, sourced: &[Sourced]) -> Vec<(u64, Vec<usize>)> {
        if self.count == 0 {
            return vec![(0, (0..sourced.len()).collect())];
        }
        let mut stream = Footprint::all(sourced).into_iter();
        let mut schedule = EpochSchedule { search: self, waiting: Vec::new() };
        let (mut runs, mut planned) = (Vec::<(u64, Vec<usize>)>::new(), Vec::new());
        loop {
            schedule.waiting.extend(stream.by_ref().take(WINDOW - schedule.waiting.len()));
            // What has come into the window may still suit the wires of the last run.
            let mut globals = schedule.search.current;
            let mut taken = if runs.is_empty() { Vec::new() } else { schedule.take(globals) };
            if taken.is_empty() {
                if schedule.waiting.is_empty() {
                    return runs;
                }
                if planned.is_empty() {
                    queue::set_urgencies(&mut schedule.waiting);
                    let rest = if stream.len() == 0 { 0 } else { WINDOW / 2 };
                    planned = beam::steps(&schedule, self.effort(), rest);
                    planned.reverse();
                }
                globals = planned.pop().unwrap_or_default();
                taken = schedule.take(globals);
            }
            let indices = taken.iter().filter_map(Footprint::index);
            match runs.last_mut() {
                Some((last, run)) if *last == globals => run.extend(indices),
                _ if taken.is_empty() => {}
                _ => runs.push((globals, indices.collect())),
            }
        }
    }
}

/// Its steps are sets of global wires.
#[derive(Clone)]
struct EpochSchedule {
    search: GlobalSearch,
    waiting: Vec<Footprint>,
}

impl EpochSchedule {
    fn take(&mut self, globals: u64) -> Vec<Footprint> {
        self.search.current = globals;
        queue::take(&mut self.waiting, low_bits(self.search.qubits) & !globals, usize::MAX, |_| true)
    }
}

impl PartialSchedule for EpochSchedule {
    fn waiting(&self) -> &[Footprint] {
        &self.waiting
    }

    fn choices(&self, breadth: usize) -> Vec<Choice> {
        let (search, waiting) = (self.search, &self.waiting[..]);
        let fits = |wires: u64| wires.count_ones() as usize + search.count <= search.qubits;
        let wires = low_bits(search.qubits);
        let cones = QubitSearch { waiting, wires, required: 0, limit: usize::MAX, fits }.cones();
        let total: u32 = cones.iter().map(|cone| cone.score).sum();
        let mut sets = search.least_harmful(&cones, wires, breadth);
        sets.retain(|set| set.score < total);
        if sets.is_empty() {
            sets = search.least_harmful(&cones, wires & !cones.first().map_or(0, |cone| cone.wires), breadth);
        }
        sets.iter().map(|set| Choice { score: total - set.score, ..*set }).collect()
    }

    fn advance(&mut self, globals: u64) {
        self.take(globals);
    }
}

//! Finds the sets of qubits that release the most waiting work.

use std::cmp::Reverse;
use std::ops::BitOr;

use super::queue::{Barrier, Footprint, Inheritance};
use crate::support::bits::bits;
use crate::support::interrupt;

/// A set of wires, each of which is required or targeted, and the score of what it releases.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Choice {
    pub wires: u64,
    pub score: u32,
}

pub(super) struct QubitSearch<'a, F> {
    pub waiting: &'a [Footprint],
    /// All that can be targeted.
    pub wires: u64,
    /// Wires that are in every set.
    pub required: u64,
    /// No set is better than one that releases elements of this length.
    pub limit: usize,
    /// If it holds for a set, it holds for its subsets.
    pub fits: F,
}

impl<F: Fn(u64) -> bool> QubitSearch<'_, F> {
    /// At least one set, the best first. Sets grow from small to large, and the best `breadth` of each size
    /// grow further. With a `breadth` of 0, targets are taken in the order that they come.
    pub fn best(&self, breadth: usize) -> Vec<Choice> {
        let (first, is_full) = self.first_fit();
        let mut found = vec![first];
        if breadth == 0 || is_full {
            return found;
        }
        let cones = self.cones();
        let free = cones.iter().filter(|cone| cone.wires == 0).map(|cone| cone.score).sum();
        let mut by_size = vec![vec![Choice { wires: self.required, score: free }]];
        let mut size = 0;
        while let Some(mut sets) = by_size.get_mut(size).map(std::mem::take) {
            rank(&mut sets);
            for set in sets.iter().take(breadth) {
                interrupt::poll();
                self.grow(*set, &cones, |added, larger| {
                    by_size.resize(by_size.len().max(size + added + 1), Vec::new());
                    by_size[size + added].push(larger);
                });
            }
            size += 1;
            found.extend(sets.iter().take(if size == by_size.len() { usize::MAX } else { 1 }));
        }
        rank(&mut found);
        found.truncate(found.partition_point(|set| set.score > 0).max(1));
        found
    }

    /// Offers each set that releases more with one or two more wires, which is the most that an element lacks.
    fn grow(&self, set: Choice, cones: &[Choice], mut offer: impl FnMut(usize, Choice)) {
        let (mut singles, mut gains, mut pairs) = (0, [0; 64], Vec::new());
        for cone in cones {
            let lacking = cone.wires & !set.wires;
            let rest = lacking & lacking.wrapping_sub(1);
            if lacking != 0 && rest == 0 {
                singles |= lacking;
                gains[lacking.trailing_zeros() as usize] += cone.score;
            } else if rest.is_power_of_two() {
                credit(&mut pairs, lacking, cone.score);
            }
        }
        let singles = bits(singles).map(|wire| (1, Choice { wires: 1 << wire, score: 0 }));
        for (count, added) in singles.chain(pairs.into_iter().map(|pair| (2, pair))) {
            let gain: u32 = bits(added.wires).map(|wire| gains[usize::from(wire)]).sum();
            let wires = set.wires | added.wires;
            if (self.fits)(wires) {
                offer(count, Choice { wires, score: set.score + added.score + gain });
            }
        }
    }

    /// Also tells whether the set reaches the limit.
    fn first_fit(&self) -> (Choice, bool) {
        interrupt::poll();
        let mut choice = Choice { wires: self.required, score: 0 };
        let (mut barrier, mut room) = (Barrier::default(), self.limit);
        for element in self.waiting {
            let wires = choice.wires | element.targets();
            if barrier.stops(element) || wires != choice.wires && !(self.fits)(wires) {
                barrier.add(element);
                if barrier.closes(self.wires) {
                    break;
                }
                continue;
            }
            choice = Choice { wires, score: choice.score + element.score() };
            room = room.saturating_sub(element.length.into());
            if room == 0 {
                break;
            }
        }
        (choice, room == 0)
    }

    /// An element's *cone* is its targets and those of all that must come before it, less the required
    /// wires. A set releases just the elements whose cones it holds. This lists the cones that fit, each with
    /// the score of its elements.
    pub fn cones(&self) -> Vec<Choice> {
        let (mut cones, mut barrier, mut earlier) = (Vec::new(), Barrier::default(), Inheritance::new());
        for element in self.waiting {
            if barrier.stops(element) {
                barrier.add(element);
                if barrier.closes(self.wires) {
                    break;
                }
                continue;
            }
            let cone = element.targets() & !self.required | earlier.received(element, u64::bitor);
            if !(self.fits)(self.required | cone) {
                barrier.add(element);
                continue;
            }
            earlier.hand_on(element, cone, u64::bitor);
            if element.worth > 0 {
                credit(&mut cones, cone, element.score());
            }
        }
        cones
    }
}

fn credit(sets: &mut Vec<Choice>, wires: u64, score: u32) {
    match sets.iter_mut().rfind(|set| set.wires == wires) {
        Some(set) => set.score += score,
        None => sets.push(Choice { wires, score }),
    }
}

fn rank(sets: &mut Vec<Choice>) {
    sets.sort_unstable_by_key(|set| (Reverse(set.score), set.wires));
    sets.dedup();
}

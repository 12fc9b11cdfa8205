//! Chooses the set of qubits that releases the most waiting work.

use smallvec::SmallVec;

use super::queue::{Barrier, Footprint};
use crate::support::bits::bits;
use crate::support::interrupt;

/// How hard to search. It rises with the state, since a saved pass must repay the search.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effort {
    /// Take targets in the order that they come.
    FirstFit,
    /// Also add the most rewarding qubit, again and again.
    Greedy,
    /// Also drop each qubit in turn and grow the set anew.
    Refined,
    /// Also start from every element that is ready.
    Thorough,
}

/// A set of wires, each of which is required or targeted, and the worth of what it releases.
#[derive(Debug, Clone, Copy)]
pub(super) struct Choice {
    pub wires: u64,
    pub worth: u32,
}

pub(super) struct QubitSearch<'a, F> {
    pub waiting: &'a [Footprint],
    /// Wires that are in every set.
    pub required: u64,
    /// Nothing more is released once the elements' length reaches this.
    pub limit: usize,
    pub fits: F,
}

/// The wires that each ready but unreleased element lacks.
type Wishes = SmallVec<[u64; 32]>;

impl<F: Fn(u64) -> bool> QubitSearch<'_, F> {
    pub fn best(&self, effort: Effort) -> Choice {
        let mut best = self.first_fit();
        if effort == Effort::FirstFit {
            return best;
        }
        let targeted = self.waiting.iter().fold(0, |wires, element| wires | element.targets());
        let mut starts = smallvec::smallvec![0];
        if effort == Effort::Thorough {
            self.release(self.required, targeted, Some(&mut starts));
        }
        for start in starts.into_iter().filter(|start| (self.fits)(self.required | start)) {
            best = better(best, self.grow(self.required | start, 0, targeted));
        }
        let mut improving = effort >= Effort::Refined;
        while improving {
            let before = best;
            for dropped in bits(before.wires & !self.required).map(|wire| 1 << wire) {
                let rest = self.release(best.wires & !dropped, targeted, None).wires;
                best = better(best, self.grow(rest, dropped, targeted));
            }
            improving = best.worth > before.worth;
        }
        best
    }

    fn first_fit(&self) -> Choice {
        interrupt::poll();
        let mut choice = Choice { wires: self.required, worth: 0 };
        let (mut barrier, mut room) = (Barrier::default(), self.limit);
        for element in self.waiting {
            let wires = choice.wires | element.targets();
            if barrier.stops(element) || wires != choice.wires && !(self.fits)(wires) {
                barrier.add(element);
                continue;
            }
            choice = Choice { wires, worth: choice.worth + u32::from(element.worth) };
            room = room.saturating_sub(element.length.into());
            if room == 0 {
                break;
            }
        }
        choice
    }

    /// Adds the wish with the best reward for each wire until nothing more fits.
    fn grow(&self, mut wires: u64, banned: u64, targeted: u64) -> Choice {
        loop {
            let mut wishes = Wishes::new();
            let now = self.release(wires, targeted, Some(&mut wishes));
            let possible = wishes.into_iter().filter(|wish| wish & banned == 0 && (self.fits)(wires | wish));
            let reward = |wish: &u64| {
                let gain = self.release(wires | wish, targeted, None).worth.saturating_sub(now.worth);
                std::cmp::Reverse(2 * gain / wish.count_ones())
            };
            match possible.min_by_key(reward) {
                Some(wish) => wires |= wish,
                None => return now,
            }
        }
    }

    fn release(&self, wires: u64, targeted: u64, mut wishes: Option<&mut Wishes>) -> Choice {
        interrupt::poll();
        let mut choice = Choice { wires: self.required, worth: 0 };
        let (mut barrier, mut room) = (Barrier::default(), self.limit);
        let watched = if wishes.is_some() { targeted } else { targeted & wires };
        for element in self.waiting {
            let (ready, missing) = (!barrier.stops(element), element.targets() & !wires);
            if ready && missing == 0 {
                choice.wires |= element.targets();
                choice.worth += u32::from(element.worth);
                room = room.saturating_sub(element.length.into());
            } else {
                barrier.add(element);
                if let Some(wishes) = wishes.as_mut().filter(|wishes| ready && !wishes.contains(&missing)) {
                    wishes.push(missing);
                }
            }
            if room == 0 || barrier.closes(watched) {
                break;
            }
        }
        choice
    }
}

fn better(first: Choice, second: Choice) -> Choice {
    if second.worth > first.worth { second } else { first }
}

//! Turns the readouts of separate states into the circuit's outputs, and cotangents the other way.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::ir::circuit::expr::{Angle, Exprs};
use crate::support::interrupt;

/// The slot that holds the number 1.
const ONE: Range<usize> = 0..1;

/// A small program over one sample's *slots*: the number 1, the readouts, then products of earlier slots.
#[derive(Debug, Default)]
pub(crate) struct Combination {
    pub slots: usize,
    /// How many outputs it makes.
    pub width: usize,
    products: Vec<OuterProduct>,
    /// Each with its first output.
    recipes: Vec<(usize, Recipe)>,
}

/// The outer product of two runs of slots; the left index varies fastest.
#[derive(Debug)]
struct OuterProduct {
    left: Range<usize>,
    right: Range<usize>,
    first: usize,
}

#[derive(Debug)]
enum Recipe {
    /// One output: weighted slots.
    Sum(Vec<(usize, f64)>),
    /// Several outputs: the slots from `first` on, with bit `i` of their index moved to `places[i]`.
    Spread { first: usize, places: Vec<u8> },
}

pub(super) struct CombinationBuilder {
    combination: Combination,
    known: FxHashMap<(usize, usize), Range<usize>>,
}

impl CombinationBuilder {
    pub fn new() -> Self {
        Self {
            combination: Combination { slots: ONE.end, ..Combination::default() },
            known: FxHashMap::default(),
        }
    }

    pub fn reserve(&mut self, count: usize) -> Range<usize> {
        self.combination.slots += count;
        self.combination.slots - count..self.combination.slots
    }

    /// Products that start alike share their slots, so n nested strings cost n products and not n^2.
    pub fn product(&mut self, factors: impl Iterator<Item = Range<usize>>) -> Range<usize> {
        factors.reduce(|left, right| self.times(left, right)).unwrap_or(ONE)
    }

    fn times(&mut self, left: Range<usize>, right: Range<usize>) -> Range<usize> {
        let key = (left.start, right.start);
        if let Some(slots) = self.known.get(&key) {
            return slots.clone();
        }
        let slots = self.reserve(left.len() * right.len());
        self.combination.products.push(OuterProduct { left, right, first: slots.start });
        self.known.insert(key, slots.clone());
        slots
    }

    pub fn add_sum(&mut self, terms: Vec<(usize, f64)>) {
        self.combination.recipes.push((self.combination.width, Recipe::Sum(terms)));
        self.combination.width += 1;
    }

    pub fn add_spread(&mut self, first: usize, places: Vec<u8>, width: usize) {
        self.combination.recipes.push((self.combination.width, Recipe::Spread { first, places }));
        self.combination.width += width;
    }

    pub fn finish(self) -> Combination {
        self.combination
    }
}

impl Combination {
    /// Whether cotangents can be found without the readouts.
    pub fn is_linear(&self) -> bool {
        self.products.is_empty()
    }

    /// Completes slots that hold the readouts, and fills `outputs`, which starts as zeros.
    pub fn forward(&self, slots: &mut [f64], outputs: &mut [f64]) {
        slots[ONE.start] = 1.0;
        for product in &self.products {
            product.for_each(|left, right, result| slots[result] = slots[left] * slots[right]);
        }
        self.for_each_weight(|output, slot, weight| outputs[output] += weight * slots[slot]);
    }

    /// As [`Self::forward`], for expressions.
    pub fn symbolic(&self, slots: &mut [Angle], exprs: &mut Exprs) -> Vec<Angle> {
        slots[ONE.start] = Angle::Constant(1.0);
        for product in &self.products {
            product.for_each(|left, right, result| slots[result] = exprs.times(slots[left], slots[right]));
        }
        let mut outputs = vec![Angle::Constant(0.0); self.width];
        self.for_each_weight(|output, slot, weight| {
            let term = exprs.times(Angle::Constant(weight), slots[slot]);
            outputs[output] = exprs.plus(outputs[output], term);
        });
        outputs
    }

    /// Fills `weights` with the cotangent of each slot.
    pub fn backward(&self, slots: &[f64], cotangent: &[f64], weights: &mut [f64]) {
        weights.fill(0.0);
        self.for_each_weight(|output, slot, weight| weights[slot] += weight * cotangent[output]);
        for product in self.products.iter().rev() {
            product.for_each(|left, right, result| {
                weights[left] += weights[result] * slots[right];
                weights[right] += weights[result] * slots[left];
            });
        }
    }

    /// Visits the readouts that one output depends on, last first, with its derivative by each.
    pub fn for_each_slope(&self, slots: &[f64], output: usize, mut visit: impl FnMut(usize, f64)) {
        let mut pending = BTreeMap::new();
        let (first_output, recipe) = &self.recipes[self.recipes.partition_point(|it| it.0 <= output) - 1];
        match recipe {
            Recipe::Sum(terms) => {
                terms.iter().for_each(|&(slot, weight)| *pending.entry(slot).or_default() += weight);
            }
            Recipe::Spread { first, places } => {
                let place = output - first_output;
                let index: usize = places.iter().enumerate().map(|(bit, at)| (place >> at & 1) << bit).sum();
                // Any other bit is that of an idle qubit, which is never 1.
                if index.count_ones() == place.count_ones() {
                    pending.insert(first + index, 1.0);
                }
            }
        }
        while let Some((slot, weight)) = pending.pop_last() {
            let earlier = &self.products[..self.products.partition_point(|product| product.first <= slot)];
            match earlier.last().and_then(|product| product.factors(slot)) {
                Some((left, right)) => {
                    *pending.entry(left).or_default() += weight * slots[right];
                    *pending.entry(right).or_default() += weight * slots[left];
                }
                None => visit(slot, weight),
            }
        }
    }

    fn for_each_weight(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for (output, recipe) in &self.recipes {
            match recipe {
                Recipe::Sum(terms) => terms.iter().for_each(|&(slot, weight)| visit(*output, slot, weight)),
                Recipe::Spread { first, places } => {
                    spread(places).zip(*first..).for_each(|(place, slot)| visit(output + place, slot, 1.0));
                }
            }
        }
    }
}

impl OuterProduct {
    /// The two slots whose product is `slot`, which is not before `first`.
    fn factors(&self, slot: usize) -> Option<(usize, usize)> {
        let (at, width) = (slot - self.first, self.left.len());
        (at < width * self.right.len()).then(|| (self.left.start + at % width, self.right.start + at / width))
    }

    fn for_each(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let mut result = self.first;
        for right in self.right.clone() {
            for left in self.left.clone() {
                interrupt::poll_at(result);
                visit(left, right, result);
                result += 1;
            }
        }
    }
}

/// Each number below `2^places.len()`, in order, with its bit `i` moved to `places[i]`.
pub(crate) fn spread(places: &[u8]) -> impl Iterator<Item = usize> + '_ {
    (0..1usize << places.len()).scan(0, move |image: &mut usize, index| {
        interrupt::poll_at(index);
        let current = *image;
        // Counting up toggles the trailing ones and the next bit: two bits on average.
        places.iter().take(index.trailing_ones() as usize + 1).for_each(|place| *image ^= 1 << place);
        Some(current)
    })
}

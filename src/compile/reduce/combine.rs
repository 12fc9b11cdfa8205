//! Turns the readouts of separate states into the circuit's outputs, and cotangents the other way.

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
    recipes: Vec<Recipe>,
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
    /// `width` outputs: the slots from `first` on, with bit `i` of their index moved to `places[i]`.
    Spread { first: usize, places: Vec<u8>, width: usize },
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
        self.combination.width += 1;
        self.combination.recipes.push(Recipe::Sum(terms));
    }

    pub fn add_spread(&mut self, first: usize, places: Vec<u8>, width: usize) {
        self.combination.width += width;
        self.combination.recipes.push(Recipe::Spread { first, places, width });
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

    /// Fills `weights` with the cotangent of each slot. Outputs beyond `cotangent` count for nothing.
    pub fn backward(&self, slots: &[f64], cotangent: &[f64], weights: &mut [f64]) {
        weights.fill(0.0);
        self.for_each_weight(|output, slot, weight| {
            weights[slot] += weight * cotangent.get(output).unwrap_or(&0.0)
        });
        for product in self.products.iter().rev() {
            product.for_each(|left, right, result| {
                weights[left] += weights[result] * slots[right];
                weights[right] += weights[result] * slots[left];
            });
        }
    }

    fn for_each_weight(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let mut output = 0;
        for recipe in &self.recipes {
            match recipe {
                Recipe::Sum(terms) => {
                    terms.iter().for_each(|&(slot, weight)| visit(output, slot, weight));
                    output += 1;
                }
                Recipe::Spread { first, places, width } => {
                    spread(places).zip(*first..).for_each(|(place, slot)| visit(output + place, slot, 1.0));
                    output += width;
                }
            }
        }
    }
}

impl OuterProduct {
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

//! Basis states: draws from their distribution, and the likeliest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Final;
use crate::backend::cpu::real::Real;
use crate::ir::plan::order::qubit_index;
use crate::support::interrupt;

impl<T: Real> Final<'_, T> {
    fn probabilities(&self, chunk: usize, sample: usize) -> impl Iterator<Item = (usize, f64)> {
        self.indices(chunk..chunk + 1).map(move |index| (index, self.amplitude(index, sample).norm_sqr()))
    }

    /// Appends the state at each of these rising points of the cumulative distribution.
    pub fn draw(&self, sample: usize, mut points: &[f64], draws: &mut Vec<u64>) {
        let norm = self.norms[sample];
        let mut chunks =
            self.chunk_weights(sample).enumerate().filter(|(_, weight)| *weight > 0.0).peekable();
        let mut passed = 0.0;
        while let Some((chunk, weight)) = chunks.next().filter(|_| !points.is_empty()) {
            interrupt::poll();
            // Whatever rounding leaves over goes to the last possible state, of the chunk and of them all.
            let inside = |point: &&f64| **point * norm < passed + weight || chunks.peek().is_none();
            let (own, later) = points.split_at(points.iter().take_while(inside).count());
            let mut possible =
                self.probabilities(chunk, sample).filter(|(_, probability)| *probability > 0.0);
            let (mut reached, mut index, mut named) = (passed, None, 0);
            for point in own {
                let before = index;
                while let Some((next, probability)) =
                    (index.is_none() || reached <= point * norm).then(|| possible.next()).flatten()
                {
                    (reached, index) = (reached + probability, Some(next));
                }
                if let Some(index) = index.filter(|_| index != before) {
                    named = qubit_index(self.plan, index as u64);
                }
                draws.push(named);
            }
            (points, passed) = (later, passed + weight);
        }
    }

    /// Appends the `count` likeliest states.
    pub fn top(&self, sample: usize, count: usize, top: &mut Vec<(u64, f64)>) {
        // Probabilities are never negative, so their bits sort as they do.
        let mut best: BinaryHeap<(Reverse<u64>, usize)> = BinaryHeap::new();
        let least = |best: &BinaryHeap<(Reverse<u64>, usize)>| match best.peek() {
            Some((Reverse(bits), _)) if best.len() == count => f64::from_bits(*bits),
            _ => -1.0,
        };
        for (chunk, weight) in self.chunk_weights(sample).enumerate() {
            interrupt::poll();
            if weight * 1.001 < least(&best) {
                continue;
            }
            for (index, probability) in self.probabilities(chunk, sample) {
                if probability > least(&best) {
                    if best.len() == count {
                        best.pop();
                    }
                    best.push((Reverse(probability.to_bits()), index));
                }
            }
        }
        let mut named: Vec<_> =
            best.into_iter().map(|(bits, index)| (bits, qubit_index(self.plan, index as u64))).collect();
        named.sort_unstable_by(|a, b| {
            interrupt::poll();
            a.cmp(b)
        });
        top.extend(
            named
                .into_iter()
                .map(|(Reverse(bits), index)| (index, f64::from_bits(bits) / self.divisor(sample))),
        );
    }
}

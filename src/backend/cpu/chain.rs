//! Draws shots through a chain of small matrices, one for each result of each link.
//!
//! Shots with the same results so far share a state. A lone shot tries the likeliest results first, and stops at its own.

use std::sync::{Mutex, PoisonError};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use super::Cpu;
use super::buffer::AlignedBuffer;
use super::real::Real;
use super::simd::{SLOTS_AT_ONCE, SimdKernels};
use super::threads::{self, Progress, ThreadPool};
use crate::ir::job::Precision;
use crate::support::draws::binomial;
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::{interrupt, lock};

/// A group is halved once it has more histories than this, or before a link could give it more than the second.
const USUAL_HISTORIES: usize = 256;
const MOST_HISTORIES: usize = 4096;
/// The groups that threads share. It is fixed, so that a seed gives the same shots everywhere.
const GROUPS_AT_ONCE: usize = 64;
/// A state with a smaller squared norm is scaled up, long before f32 could underflow.
const LEAST_NORM: f64 = 1e-6;

/// What gates, and the measurements after them, do to a state. There are at most 256 results.
pub(crate) struct Isometry {
    /// The amplitudes of a state before and after.
    pub inputs: usize,
    pub outputs: usize,
    /// For each result, one column after another.
    pub entries: Vec<C64>,
}

/// Is given the shots of some histories, and the results of each history's links.
pub(crate) type FoundHistories<'a> = dyn FnMut(&[u64], &[u8]) -> Result<()> + 'a;

impl Cpu {
    /// The first link has one input.
    pub fn draw_chain(
        &self,
        links: &[Isometry],
        shots: u64,
        generator: &mut impl Rng,
        found: &mut FoundHistories<'_>,
    ) -> Result<()> {
        let generator = Xoshiro256PlusPlus::from_rng(generator);
        match self.options.precision {
            Precision::F32 => self.draw(&*self.instructions.single, links, (shots, generator), found),
            Precision::F64 => self.draw(&*self.instructions.double, links, (shots, generator), found),
        }
    }

    fn draw<T: Real>(
        &self,
        kernels: &dyn SimdKernels<T>,
        links: &[Isometry],
        (shots, generator): (u64, Xoshiro256PlusPlus),
        found: &mut FoundHistories<'_>,
    ) -> Result<()> {
        let links =
            links.iter().map(|link| SlottedLink::new(link, kernels.lanes())).collect::<Result<Vec<_>>>()?;
        let width = links.iter().map(|link| link.width).fold(2 * kernels.lanes(), usize::max);
        let (mut states, results) = (vec![T::narrow(0.0); width], vec![0; links.len()]);
        states[0] = T::narrow(1.0);
        let mut groups =
            vec![HistoryGroup { done: 0, shots: vec![shots], norms: vec![1.0], states, results, generator }];
        while !groups.is_empty() {
            let round =
                Vec::from_iter(groups.drain(groups.len().saturating_sub(GROUPS_AT_ONCE)..).map(Mutex::new));
            let helpers = (round.len() > 1 && self.threads() > 1)
                .then(|| threads::helpers(self.threads() - 1))
                .flatten();
            let pool = ThreadPool { helpers: helpers.as_deref(), progress: &Progress::new(0), monitor: None };
            let run = |(): &mut (), at: usize, pool: &ThreadPool<'_>| {
                let mut group = lock(&round[at]);
                while let Some(link) = links.get(group.done).filter(|link| group.has_room_for(link)) {
                    interrupt::poll();
                    pool.advance(0)?;
                    group.advance(kernels, link);
                }
                Ok(())
            };
            pool.map(round.len(), || Ok(()), run)?;
            for mut group in
                round.into_iter().map(|it| it.into_inner().unwrap_or_else(PoisonError::into_inner))
            {
                if group.done == links.len() {
                    found(&group.shots, &group.results)?;
                } else {
                    groups.extend([group.split(), group]);
                }
            }
        }
        Ok(())
    }
}

/// A link as the kernel reads it.
struct SlottedLink<T> {
    /// The numbers of a new state.
    width: usize,
    /// Those that can happen, the likeliest first, and their matrices.
    results: Vec<u8>,
    matrices: AlignedBuffer<T>,
}

impl<T: Real> SlottedLink<T> {
    fn new(link: &Isometry, lanes: usize) -> Result<Self> {
        let Isometry { inputs, outputs, ref entries } = *link;
        let weigh = |matrix: &[C64]| matrix.iter().map(C64::norm_sqr).sum::<f64>();
        let mut possible: Vec<_> =
            entries.chunks(inputs * outputs).zip(0..=u8::MAX).map(|it| (weigh(it.0), it)).collect();
        possible.retain(|(weight, _)| *weight > 0.0);
        possible.sort_by(|a, b| b.0.total_cmp(&a.0));
        let width = 2 * outputs.max(lanes);
        let run = width.min(2 * lanes * SLOTS_AT_ONCE);
        let mut matrices = AlignedBuffer::new(possible.len() * inputs * width)?;
        // The buffer may have been used before, and the lanes beyond a small state must add nothing to its norm.
        matrices.fill(T::narrow(0.0));
        for (numbers, (_, (matrix, _))) in matrices.chunks_mut(inputs * width).zip(&possible) {
            for (input, column) in matrix.chunks(outputs).enumerate() {
                for (output, entry) in column.iter().enumerate() {
                    let place = output + output / lanes * lanes;
                    let at = (place / run * inputs + input) * run + place % run;
                    (numbers[at], numbers[at + lanes]) = (T::narrow(entry.re), T::narrow(entry.im));
                }
            }
        }
        Ok(Self { width, results: possible.iter().map(|(_, (_, result))| *result).collect(), matrices })
    }
}

/// Histories that have passed the same links. Each list has an equal part for each.
struct HistoryGroup<T> {
    done: usize,
    shots: Vec<u64>,
    /// The squared norms of the states.
    norms: Vec<f64>,
    states: Vec<T>,
    results: Vec<u8>,
    generator: Xoshiro256PlusPlus,
}

impl<T: Real> HistoryGroup<T> {
    fn has_room_for(&self, link: &SlottedLink<T>) -> bool {
        self.shots.len() <= USUAL_HISTORIES.min(MOST_HISTORIES / link.results.len())
    }

    fn split(&mut self) -> Self {
        let (all, half) = (self.shots.len(), self.shots.len() / 2);
        Self {
            done: self.done,
            shots: self.shots.split_off(half),
            norms: self.norms.split_off(half),
            states: self.states.split_off(self.states.len() / all * half),
            results: self.results.split_off(self.results.len() / all * half),
            generator: Xoshiro256PlusPlus::from_rng(&mut self.generator),
        }
    }

    fn advance(&mut self, kernels: &dyn SimdKernels<T>, link: &SlottedLink<T>) {
        let (histories, count) = (self.shots.len(), link.results.len());
        let (width, links) = (self.states.len() / histories, self.results.len() / histories);
        let matrices: Vec<&[T]> = link.matrices.chunks(link.matrices.len() / count).collect();
        let (mut products, mut norms) = (vec![T::narrow(0.0); count * link.width], vec![0.0; count]);
        let mut taken: Vec<(usize, u64)> = Vec::new();
        for history in 0..histories {
            let (state, shots) = (&self.states[history * width..][..width], self.shots[history]);
            let mut rest =
                if shots == 1 { self.generator.random::<f64>() * self.norms[history] } else { f64::INFINITY };
            let reaches = |place: &usize| {
                let product = &mut products[place * link.width..][..link.width];
                norms[*place] = kernels.multiply(matrices[*place], state, product);
                rest -= norms[*place];
                rest < 0.0
            };
            taken.clear();
            match (0..count).find(reaches) {
                Some(place) => taken.push((place, 1)),
                // A lone shot comes here if rounding has left a gap after the last result.
                None => divide(shots, &norms, &mut self.generator, &mut taken),
            }
            for (child, &(place, shots)) in taken.iter().enumerate() {
                let own = if child == 0 { history } else { self.copy(history, width, links) };
                let state = &mut self.states[own * width..][..link.width];
                state.copy_from_slice(&products[place * link.width..][..link.width]);
                (self.shots[own], self.norms[own]) = (shots, norms[place]);
                self.results[own * links + self.done] = link.results[place];
                if norms[place] < LEAST_NORM {
                    let factor = norms[place].sqrt().recip();
                    state.iter_mut().for_each(|number| *number = T::narrow((*number).into() * factor));
                    self.norms[own] = 1.0;
                }
            }
        }
        self.done += 1;
    }

    /// Gives the place of the new history.
    fn copy(&mut self, history: usize, width: usize, links: usize) -> usize {
        self.states.extend_from_within(history * width..(history + 1) * width);
        self.results.extend_from_within(history * links..(history + 1) * links);
        self.norms.push(self.norms[history]);
        self.shots.push(self.shots[history]);
        self.shots.len() - 1
    }
}

/// Lists the places that get some of the shots, by these odds, with their shots.
fn divide(mut shots: u64, odds: &[f64], generator: &mut impl Rng, taken: &mut Vec<(usize, u64)>) {
    let mut rest: f64 = odds.iter().sum();
    // The likeliest comes last, so that it gets what rounding leaves over.
    let likeliest = (0..odds.len()).max_by(|a, b| odds[*a].total_cmp(&odds[*b])).unwrap_or(0);
    for (place, own) in odds.iter().enumerate().filter(|(place, _)| *place != likeliest) {
        let drawn = binomial(shots, own / rest, generator);
        taken.extend((drawn > 0).then_some((place, drawn)));
        (shots, rest) = (shots - drawn, rest - own);
    }
    taken.extend((shots > 0).then_some((likeliest, shots)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cpu::arrangement::Caches;
    use crate::backend::cpu::tests::variants;
    use crate::testing::Random;

    /// Random orthonormal columns, divided into the matrices of so many results.
    fn isometry(random: &mut Random, inputs: usize, outputs: usize, results: usize) -> Isometry {
        let mut columns: Vec<Vec<C64>> = Vec::new();
        for _ in 0..inputs {
            let mut column =
                Vec::from_iter((0..outputs * results).map(|_| C64::new(random.signed(), random.signed())));
            for other in &columns {
                let overlap: C64 = other.iter().zip(&column).map(|(a, b)| a.conj() * b).sum();
                column.iter_mut().zip(other).for_each(|(own, other)| *own -= overlap * other);
            }
            let norm = column.iter().map(C64::norm_sqr).sum::<f64>().sqrt();
            columns.push(column.iter().map(|entry| entry / norm).collect());
        }
        let matrix = |result| columns.iter().flat_map(move |column| &column[result * outputs..][..outputs]);
        Isometry { inputs, outputs, entries: (0..results).flat_map(matrix).copied().collect() }
    }

    fn probability(links: &[Isometry], results: &[u8]) -> f64 {
        let apply = |state: Vec<C64>, (link, result): (&Isometry, &u8)| {
            let matrix = &link.entries[usize::from(*result) * link.inputs * link.outputs..];
            let row = |output| {
                (0..link.inputs).map(|input| matrix[input * link.outputs + output] * state[input]).sum()
            };
            (0..link.outputs).map(row).collect()
        };
        links.iter().zip(results).fold(vec![C64::ONE], apply).iter().map(C64::norm_sqr).sum()
    }

    #[test]
    fn histories_come_with_their_probabilities_alone_and_together() {
        let (mut random, mut generator) = (Random::new(1), Xoshiro256PlusPlus::seed_from_u64(1));
        let shapes = [(1, 64, 1), (64, 32, 2), (32, 8, 4), (8, 2, 4), (2, 1, 2)];
        let links = shapes.map(|(inputs, outputs, results)| isometry(&mut random, inputs, outputs, results));
        for cpu in variants(Caches::default()) {
            for (calls, shots) in [(1, 1_000_000), (200, 20)] {
                let mut counts = std::collections::BTreeMap::<Vec<u8>, u64>::new();
                let mut found = |shots: &[u64], results: &[u8]| {
                    let each = results.chunks(links.len()).zip(shots);
                    each.for_each(|(results, shots)| *counts.entry(results.to_vec()).or_default() += shots);
                    Ok(())
                };
                (0..calls).for_each(|_| cpu.draw_chain(&links, shots, &mut generator, &mut found).unwrap());
                assert_eq!(counts.values().sum::<u64>(), calls * shots);
                for (results, count) in counts {
                    let expected = probability(&links, &results) * (calls * shots) as f64;
                    assert!((count as f64 - expected).abs() < 5.0 * expected.sqrt() + 2.0, "{}", cpu.name());
                }
            }
        }
    }
}

//! Joins the basis states drawn from separate small states into bit strings of the whole circuit.

use num_complex::Complex;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand_distr::Exp1;
use rustc_hash::FxHashSet;

use super::samples::BitLayout;
use crate::backend::Amplitudes;
use crate::compile::reduce::{BitSource, Tail};
use crate::ir::circuit::Qubit;
use crate::support::draws::binomial;
use crate::support::error::Result;
use crate::support::{interrupt, memory};

pub(super) type Generator = Xoshiro256PlusPlus;

/// Basis states of some qubits, each with a count or a probability.
pub(super) struct Found<'a, T> {
    pub qubits: &'a [Qubit],
    pub states: Vec<(u64, T)>,
}

pub(super) const LIKELIEST: &str = "the list of the likeliest states";

/// How many small steps a loop takes between two polls.
const STEPS: usize = 1 << 14;

pub(super) fn shuffle<T>(mut items: &mut [T], generator: &mut Generator) {
    while !items.is_empty() {
        interrupt::poll();
        items = items.partial_shuffle(generator, STEPS).1;
    }
}

/// Fills `draws` with uniform numbers in rising order, without sorting: the gaps are exponential.
pub(super) fn fill_rising(draws: &mut [f64], generator: &mut Generator) {
    let mut total = 0.0;
    for (step, draw) in draws.iter_mut().enumerate() {
        interrupt::poll_at(step);
        total += generator.sample::<f64, _>(Exp1);
        *draw = total;
    }
    let scale = (total + generator.sample::<f64, _>(Exp1)).recip();
    for part in draws.chunks_mut(STEPS) {
        interrupt::poll();
        part.iter_mut().for_each(|draw| *draw = (*draw * scale).min(1f64.next_down()));
    }
}

/// Counts the runs of equal draws.
pub(super) fn tally(draws: &[u64]) -> Vec<(u64, u64)> {
    draws
        .chunk_by(|a, b| a == b)
        .inspect(|_| interrupt::poll())
        .map(|run| (run[0], run.len() as u64))
        .collect()
}

/// Shares `shots` among the basis states of one of `states`, in a time that does not grow with the shots.
pub(super) fn multinomial(
    states: &Amplitudes,
    row: std::ops::Range<usize>,
    mut shots: u64,
    generator: &mut Generator,
) -> Vec<(u64, u64)> {
    let probabilities: Vec<f64> = match states {
        Amplitudes::F32(all) => all[row].iter().map(|amplitude| amplitude.norm_sqr().into()).collect(),
        Amplitudes::F64(all) => all[row].iter().map(Complex::norm_sqr).collect(),
    };
    let running_sum = |sum: &mut f64, probability: &f64| {
        *sum += probability;
        Some(*sum)
    };
    let up_to: Vec<f64> = probabilities.iter().scan(0.0, running_sum).collect();
    let mut counts = Vec::new();
    for (index, probability) in probabilities.iter().enumerate().rev().filter(|(_, p)| **p > 0.0) {
        interrupt::poll();
        let count = binomial(shots, probability / up_to[index], generator);
        shots -= count;
        counts.extend((count > 0).then_some((index as u64, count)));
    }
    counts
}

/// Flips one bit of packed outcomes: a 0 with the first probability, and a 1 with the second.
pub(super) fn misread(
    (outcomes, counts): (&mut Vec<u8>, &mut Vec<u64>),
    row_bytes: usize,
    (bit, probabilities): (usize, [f64; 2]),
    generator: &mut Generator,
) -> Result<()> {
    for row in 0..counts.len() {
        interrupt::poll_at(row);
        let (mut start, mask) = (row * row_bytes, 1 << (bit % 8));
        let flipped = binomial(
            counts[row],
            probabilities[usize::from(outcomes[start + bit / 8] & mask != 0)],
            generator,
        );
        if flipped == 0 {
            continue;
        }
        if flipped < counts[row] {
            memory::reserve(outcomes, row_bytes, super::forward::SHOTS)?;
            memory::reserve(counts, 1, super::forward::SHOTS)?;
            counts[row] -= flipped;
            counts.push(flipped);
            outcomes.extend_from_within(start..start + row_bytes);
            start = outcomes.len() - row_bytes;
        }
        outcomes[start + bit / 8] ^= mask;
    }
    Ok(())
}

/// Packed outcomes and their counts, from the draws of independent groups of qubits.
pub(super) fn shots(
    groups: &[Found<'_, u64>],
    shots: u64,
    finish: &Finish<'_>,
    generator: &mut Generator,
) -> (Vec<u8>, Vec<u64>) {
    let (settled, open): (Vec<_>, Vec<_>) = groups.iter().partition(|group| group.states.len() <= 1);
    let counts = match open.as_slice() {
        [] => Vec::from_iter((shots > 0).then_some(shots)),
        [only] => only.states.iter().map(|state| state.1).collect(),
        _ => repeated([(1, shots as usize)], shots as usize),
    };
    let mut planes = Planes::new(finish.qubits, counts.len());
    for group in settled {
        planes.set_all(group.qubits, group.states.first().map_or(0, |state| state.0));
    }
    for (place, group) in open.iter().enumerate() {
        let repeats = |count: u64| if open.len() == 1 { 1 } else { count as usize };
        let mut states =
            repeated(group.states.iter().map(|&(state, count)| (state, repeats(count))), counts.len());
        if place > 0 {
            shuffle(&mut states, generator);
        }
        planes.set(group.qubits, &states);
    }
    (planes.pack(finish), counts)
}

/// Each number so many times, which add up to `total`.
fn repeated(runs: impl IntoIterator<Item = (u64, usize)>, total: usize) -> Vec<u64> {
    let mut numbers = Vec::with_capacity(total);
    for (number, count) in runs {
        for done in (0..count).step_by(STEPS) {
            interrupt::poll();
            numbers.resize(numbers.len() + STEPS.min(count - done), number);
        }
    }
    numbers
}

/// How many rows [`shots`] gives.
pub(super) fn rows(groups: &[Found<'_, u64>], shots: u64) -> u64 {
    let mut open = groups.iter().map(|group| group.states.len() as u64).filter(|states| *states > 1);
    let first = open.next().unwrap_or(1);
    if open.next().is_some() { shots } else { first }
}

/// About the fewest distinct outcomes that these draws make: none is likelier than the likeliest.
pub(super) fn fewest_outcomes(groups: &[Found<'_, u64>], shots: u64, bits: usize) -> u64 {
    let share = |group: &Found<'_, u64>| {
        group.states.iter().map(|state| state.1).max().unwrap_or(shots) as f64 / shots as f64
    };
    let likeliest: f64 = groups.iter().map(share).product();
    likeliest.recip().min((bits as f64).exp2()).min(rows(groups, shots) as f64) as u64
}

/// The `count` likeliest basis states of the whole circuit, from those of its independent groups.
pub(super) fn top(
    groups: &[Found<'_, f64>],
    count: usize,
    tail: &Tail,
    qubits: usize,
) -> Result<Vec<(String, f64)>> {
    // Each level ranks the products so far: the probability, the rank in the level before, and in the group.
    let mut levels: Vec<Vec<(f64, usize, usize)>> = vec![vec![(1.0, 0, 0)]];
    let mut held = memory::Tally::default();
    for group in groups {
        let mut level = Vec::new();
        for (before, (probability, ..)) in levels[levels.len() - 1].iter().enumerate() {
            // The pair of ranks (i, j) has at least (i + 1)(j + 1) - 1 others before it.
            let own = group.states.iter().take(count / (before + 1)).enumerate();
            interrupt::poll();
            memory::reserve(&mut level, own.len(), LIKELIEST)?;
            level.extend(own.map(|(rank, state)| (probability * state.1, before, rank)));
        }
        level.sort_unstable_by(|a, b| {
            interrupt::poll();
            b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2)))
        });
        level.truncate(count);
        level.shrink_to_fit();
        held.add(size_of_val(&*level) as u128, LIKELIEST)?;
        levels.push(level);
    }
    let best = &levels[groups.len()];
    let mut planes = Planes::new(qubits, best.len());
    let mut ranks: Vec<usize> = (0..best.len()).collect();
    for (group, level) in groups.iter().zip(&levels[1..]).rev() {
        planes
            .set(group.qubits, &ranks.iter().map(|rank| group.states[level[*rank].2].0).collect::<Vec<_>>());
        ranks.iter_mut().for_each(|rank| *rank = level[*rank].1);
    }
    let shown: Vec<BitSource> = (0..qubits as Qubit).map(BitSource::Measured).collect();
    let (rows, layout) = (planes.pack(&Finish { tail, shown: &shown, qubits }), BitLayout::plain(qubits));
    let text = |rank: usize| layout.text(&rows[rank * layout.row_bytes()..]);
    let mut top: Vec<(String, f64)> = best
        .iter()
        .inspect(|_| interrupt::poll())
        .enumerate()
        .map(|(rank, state)| (text(rank), state.0))
        .collect();
    if top.len() < count {
        // Qubits that were not simulated leave states of probability 0 unlisted.
        let listed: FxHashSet<String> = top.iter().map(|state| state.0.clone()).collect();
        let lowest = |index: usize| {
            interrupt::poll();
            let digits = format!("{index:b}");
            "0".repeat(qubits - digits.len()) + &digits
        };
        let unlisted = (0..count).map(lowest).filter(|state| !listed.contains(state));
        top.extend(unlisted.take(count - listed.len()).map(|state| (state, 0.0)));
    }
    Ok(top)
}

/// How basis states become the bits that are shown.
pub(super) struct Finish<'a> {
    pub tail: &'a Tail,
    pub shown: &'a [BitSource],
    pub qubits: usize,
}

/// Many basis states, as one run of bits for each qubit. An empty plane is all zeros.
struct Planes {
    planes: Vec<Vec<u64>>,
    states: usize,
}

impl Planes {
    fn new(qubits: usize, states: usize) -> Self {
        Self { planes: vec![Vec::new(); qubits], states }
    }

    fn set(&mut self, qubits: &[Qubit], states: &[u64]) {
        for (bit, qubit) in qubits.iter().enumerate() {
            let word =
                |states: &[u64]| states.iter().enumerate().map(|(at, state)| (state >> bit & 1) << at).sum();
            self.planes[*qubit as usize] =
                states.chunks(64).inspect(|_| interrupt::poll()).map(word).collect();
        }
    }

    /// Gives these qubits the same state everywhere.
    fn set_all(&mut self, qubits: &[Qubit], state: u64) {
        for (_, qubit) in qubits.iter().enumerate().filter(|(bit, _)| state >> bit & 1 == 1) {
            let words = self.states.div_ceil(64);
            self.planes[*qubit as usize] = repeated([(!0, words)], words);
        }
    }

    fn pack(mut self, finish: &Finish<'_>) -> Vec<u8> {
        let (words, width) = (self.states.div_ceil(64), finish.shown.len().div_ceil(8));
        finish.tail.apply(&mut self.planes, words);
        let mut rows = vec![0; self.states * width];
        // 64 rows at a time, which stay in the cache.
        for (word, block) in rows.chunks_mut(64 * width.max(1)).enumerate() {
            interrupt::poll();
            for (bit, source) in finish.shown.iter().enumerate() {
                let bits = match *source {
                    BitSource::Constant(value) => 0u64.wrapping_sub(value.into()),
                    BitSource::Measured(qubit) => self.planes[qubit as usize].get(word).copied().unwrap_or(0),
                };
                for (at, row) in block.chunks_exact_mut(width).enumerate().take_while(|_| bits != 0) {
                    row[bit / 8] |= ((bits >> at & 1) as u8) << (bit % 8);
                }
            }
        }
        rows
    }
}

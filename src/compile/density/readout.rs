//! A readout as sums of the expectations of Pauli strings, which are single amplitudes of the job.

use rustc_hash::FxHashMap;

use crate::ir::job::{ObservableTerm, Readout};
use crate::support::bits::{bits, move_bits};
use crate::support::error::Result;
use crate::support::{interrupt, memory};

/// What an entry takes in the lists and tables that hold it.
const BYTES_FOR_AN_ENTRY: u128 = 64;

/// Its inputs are the job's entries, of which the first is the trace.
#[derive(Debug, Default)]
pub(crate) struct LinearReadout {
    /// One for each term and each marginal.
    groups: Vec<StringGroup>,
    /// The group of all qubits, if shots are drawn.
    sampled: Option<StringGroup>,
}

/// One Pauli string times each string of I and Z on some other qubits. Their Hadamard transform gives the
/// first one times the projector on each outcome of those.
#[derive(Debug)]
struct StringGroup {
    entries: Vec<u32>,
    /// `None` takes every outcome.
    outcome: Option<usize>,
}

impl LinearReadout {
    /// With the indices of its entries. There are none if nothing is read.
    pub(super) fn new(readout: &Readout, sampled_qubits: Option<usize>) -> Result<(Self, Vec<u64>)> {
        if readout.width() == 0 && sampled_qubits.is_none() {
            return Ok(Default::default());
        }
        let (mut indices, mut known, mut held) =
            (vec![0], FxHashMap::from_iter([(0, 0)]), memory::Tally::default());
        let mut group = |string: u64, qubits: Vec<u8>, outcome| {
            held.add(BYTES_FOR_AN_ENTRY << qubits.len(), "the readout of a density matrix")?;
            let places: Vec<u8> = qubits.iter().map(|qubit| 2 * qubit + 1).collect();
            let entry = |subset: u64| {
                interrupt::poll_at(subset as usize);
                *known.entry(string | move_bits(subset, &places)).or_insert_with_key(|index| {
                    indices.push(*index);
                    indices.len() as u32 - 1
                })
            };
            Ok(StringGroup { entries: (0..1 << qubits.len()).map(entry).collect(), outcome })
        };
        let mut groups = Vec::new();
        for &ObservableTerm { x, projector, z } in &readout.terms {
            let string =
                bits(x).map(|qubit| 1 << (2 * qubit)).chain(bits(z).map(|qubit| 2u64 << (2 * qubit))).sum();
            let values = bits(projector.mask).map(|qubit| (projector.value >> qubit & 1) as usize);
            let outcome = values.enumerate().map(|(place, value)| value << place).sum();
            groups.push(group(string, bits(projector.mask).collect(), Some(outcome))?);
        }
        for qubits in &readout.marginals {
            groups.push(group(0, qubits.iter().map(|qubit| *qubit as u8).collect(), None)?);
        }
        let sampled = sampled_qubits.map(|qubits| group(0, (0..qubits as u8).collect(), None));
        let sampled: Result<_> = sampled.transpose();
        Ok((Self { groups, sampled: sampled? }, indices))
    }

    /// Appends one sample's readout. `trace` is the entry that stands for a trace of 1.
    pub fn read(&self, entries: &[f64], trace: f64, readout: &mut Vec<f64>) {
        for group in &self.groups {
            let start = readout.len();
            group.transform(entries, trace, readout);
            if let Some(outcome) = group.outcome {
                readout[start] = readout[start + outcome];
                readout.truncate(start + 1);
            }
        }
    }

    /// The probability of each basis state, or nothing if the job is not sampled.
    pub fn probabilities(&self, entries: &[f64]) -> Vec<f64> {
        let mut probabilities = Vec::new();
        self.sampled.iter().for_each(|group| group.transform(entries, entries[0], &mut probabilities));
        probabilities.iter_mut().for_each(|probability| *probability = probability.max(0.0));
        probabilities
    }

    pub fn is_sampled(&self) -> bool {
        self.sampled.is_some()
    }

    /// Adds to the weight of each entry, given those of one sample's readout.
    pub fn add_weights(&self, mut cotangent: &[f64], trace: f64, weights: &mut [f64]) {
        let mut own = Vec::new();
        for group in &self.groups {
            own.clear();
            own.resize(group.entries.len(), 0.0);
            let range = group.outcome.map_or(0..own.len(), |outcome| outcome..outcome + 1);
            own[range.clone()].copy_from_slice(cotangent.split_off(..range.len()).unwrap_or_default());
            average_hadamard(&mut own);
            group
                .entries
                .iter()
                .zip(&own)
                .for_each(|(entry, weight)| weights[*entry as usize] += weight / trace);
        }
    }
}

impl StringGroup {
    fn transform(&self, entries: &[f64], trace: f64, numbers: &mut Vec<f64>) {
        let start = numbers.len();
        numbers.extend(self.entries.iter().map(|entry| entries[*entry as usize] / trace));
        average_hadamard(&mut numbers[start..]);
    }
}

/// The Hadamard transform, divided by the length.
fn average_hadamard(numbers: &mut [f64]) {
    for bit in 0..numbers.len().ilog2() {
        for (zeros, ones) in numbers.chunks_exact_mut(2 << bit).map(|pair| pair.split_at_mut(1 << bit)) {
            zeros.iter_mut().zip(ones).for_each(|(a, b)| (*a, *b) = (a.midpoint(*b), (*a - *b) / 2.0));
        }
    }
}

//! The shots of one sample.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::basis::shuffle;
use crate::ir::circuit::Circuit;
use crate::support::error::Result;
use crate::support::{interrupt, memory};

/// Measurement outcomes. Their bits are those of the classical registers in order of declaration, or the
/// qubits if the circuit measures nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Samples {
    layout: Arc<BitLayout>,
    /// A packed row for each count. An outcome may stand more than once.
    outcomes: Vec<u8>,
    counts: Vec<u64>,
    /// Decides the order of the shots.
    seed: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct BitLayout {
    bits: usize,
    registers: Vec<(String, Range<usize>)>,
}

impl BitLayout {
    pub fn of(circuit: &Circuit) -> Self {
        if !circuit.shows_registers() {
            return Self::plain(circuit.qubits);
        }
        let mut layout = Self::plain(0);
        for register in &circuit.registers {
            let first = layout.bits;
            layout.bits += register.width as usize;
            layout.registers.push((register.name.clone(), first..layout.bits));
        }
        layout
    }

    pub fn plain(bits: usize) -> Self {
        Self { bits, registers: Vec::new() }
    }

    pub fn row_bytes(&self) -> usize {
        self.bits.div_ceil(8)
    }

    /// A packed row as a bit string.
    pub fn text(&self, row: &[u8]) -> String {
        let digits =
            |bits: Range<usize>| bits.rev().map(|bit| char::from(b'0' + (row[bit / 8] >> (bit % 8) & 1)));
        let mut text = String::with_capacity(self.bits + self.registers.len());
        let mut end = self.bits;
        for (_, bits) in self.registers.iter().skip(1).rev() {
            text.extend(digits(bits.clone()).chain([' ']));
            end = bits.start;
        }
        text.extend(digits(0..end));
        text
    }
}

impl Samples {
    pub(super) fn new(layout: Arc<BitLayout>, outcomes: Vec<u8>, counts: Vec<u64>, seed: u64) -> Self {
        Self { layout, outcomes, counts, seed }
    }

    /// The number of shots.
    pub fn shots(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The bits in one shot.
    pub fn bits(&self) -> usize {
        self.layout.bits
    }

    /// Each register's name and bits. There are none if the circuit measures nothing.
    pub fn registers(&self) -> impl ExactSizeIterator<Item = (&str, Range<usize>)> {
        self.layout.registers.iter().map(|(name, bits)| (name.as_str(), bits.clone()))
    }

    /// How often each outcome came. Bit 0 is rightmost; the last register comes first, and a space
    /// separates registers.
    pub fn counts(&self) -> BTreeMap<String, u64> {
        self.each_count().collect()
    }

    /// The entries of [`counts`](Self::counts) in their order, without holding them all.
    pub fn each_count(&self) -> impl ExactSizeIterator<Item = (String, u64)> {
        let row = |at: &u32| self.row(*at as usize);
        let mut order: Vec<u32> = (0..self.counts.len() as u32).collect();
        order.sort_unstable_by(|a, b| {
            interrupt::poll();
            row(a).iter().rev().cmp(row(b).iter().rev())
        });
        let is_same = move |a: &u32, b: &u32| {
            interrupt::poll();
            row(a) == row(b)
        };
        let mut next = 0;
        (0..order.chunk_by(is_same).count()).map(move |_| {
            let first = &order[next];
            let same = order[next..].iter().take_while(|other| is_same(first, other));
            let count = same.inspect(|_| next += 1).map(|at| self.counts[*at as usize]).sum();
            (self.layout.text(row(first)), count)
        })
    }

    /// Every shot in random order, each a row of `bits().div_ceil(8)` bytes in which bit `i` is
    /// `row[i / 8] >> (i % 8) & 1`. It fails only if memory is short.
    pub fn packed(&self) -> Result<Vec<u8>> {
        let (shots, width) = (self.shots() as usize, self.layout.row_bytes());
        memory::check(shots as u128 * (width + size_of::<u32>()) as u128, "the list of shots")?;
        let mut order = Vec::with_capacity(shots);
        for (at, count) in (0u32..).zip(&self.counts) {
            let first = order.len();
            order.extend(
                (first..first + *count as usize).inspect(|shot| interrupt::poll_at(*shot)).map(|_| at),
            );
        }
        shuffle(&mut order, &mut Xoshiro256PlusPlus::seed_from_u64(self.seed));
        let mut rows = Vec::with_capacity(shots * width);
        for part in order.chunks(1024) {
            interrupt::poll();
            part.iter().for_each(|at| rows.extend_from_slice(self.row(*at as usize)));
        }
        Ok(rows)
    }

    /// Packed rows, each with its count.
    pub(super) fn outcomes(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.counts.iter().enumerate().map(|(at, count)| (self.row(at), *count))
    }

    fn row(&self, at: usize) -> &[u8] {
        &self.outcomes[at * self.layout.row_bytes()..][..self.layout.row_bytes()]
    }
}

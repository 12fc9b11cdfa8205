//! Linear algebra on the bits of an index.

use crate::ir::plan::ControlledX;
use crate::support::bits::bits;

/// Packs the bits of `index` that `mask` selects.
pub(super) fn packed(index: u64, mask: u64) -> u64 {
    bits(mask).enumerate().fold(0, |found, (place, bit)| found | (index >> bit & 1) << place)
}

/// Spreads the low bits of `number` over the places that `mask` selects.
pub(super) fn spread(number: u64, mask: u64) -> u64 {
    bits(mask).enumerate().fold(0, |found, (place, bit)| found | (number >> place & 1) << bit)
}

pub(super) fn mask_of(positions: &[u8]) -> u64 {
    positions.iter().fold(0, |mask, position| mask | 1 << position)
}

/// The XOR of the columns that `index` selects.
pub(super) fn combine<T: Copy + Default + std::ops::BitXor<Output = T>>(columns: &[T], index: u64) -> T {
    bits(index).fold(T::default(), |sum, bit| sum ^ columns[usize::from(bit)])
}

/// An affine map of indices: `constant`, XOR the column of each position that is 1.
#[derive(Debug, Clone)]
pub(super) struct AffineMap {
    pub constant: u64,
    pub columns: Vec<u64>,
}

impl AffineMap {
    pub fn identity(positions: usize) -> Self {
        Self { constant: 0, columns: (0..positions).map(|position| 1 << position).collect() }
    }

    /// Where each amplitude is found after these controlled X gates, each with at most one control, if none is moved.
    pub fn after<'a>(mut self, cx_gates: impl IntoIterator<Item = &'a ControlledX>) -> Self {
        for cx in cx_gates {
            let column = self.columns[usize::from(cx.target)];
            if let Some(control) = bits(cx.controls.mask).next() {
                self.columns[usize::from(control)] ^= column;
            }
            if cx.controls.value == 0 {
                self.constant ^= column;
            }
        }
        self
    }

    /// This map, then a linear one.
    pub fn then(&self, linear: impl Fn(u64) -> u64) -> Self {
        Self {
            constant: linear(self.constant),
            columns: self.columns.iter().map(|&column| linear(column)).collect(),
        }
    }
}

/// Independent vectors in reduced echelon form: the highest bit of each, its pivot, is in no other.
#[derive(Debug, Clone, Default)]
pub(super) struct Basis {
    pub vectors: Vec<u64>,
}

impl Basis {
    /// The part of `vector` outside the span.
    pub fn remainder(&self, vector: u64) -> u64 {
        self.vectors.iter().fold(vector, |rest, &known| rest.min(rest ^ known))
    }

    /// Returns whether the span grew.
    pub fn extend(&mut self, vector: u64) -> bool {
        let rest = self.remainder(vector);
        if rest != 0 {
            self.vectors.iter_mut().for_each(|known| *known = (*known).min(*known ^ rest));
            self.vectors.insert(self.vectors.partition_point(|&known| known < rest), rest);
        }
        rest != 0
    }

    pub fn pivots(&self) -> u64 {
        self.vectors.iter().fold(0, |mask, vector| mask | 1 << vector.ilog2())
    }
}

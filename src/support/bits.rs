//! Masks and sets of bits.

use smallvec::SmallVec;

/// The set bits of a mask, lowest first.
#[inline]
pub(crate) fn bits(mut mask: u64) -> impl Iterator<Item = u8> + Clone {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as u8);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

/// Moves bit `i` of `mask` to `places[i]`.
#[inline]
pub(crate) fn move_bits(mask: u64, places: &[u8]) -> u64 {
    bits(mask).fold(0, |moved, bit| moved | 1 << places[usize::from(bit)])
}

/// Where each place is reached from, in a permutation.
pub(crate) fn inverse(places: &[u8]) -> Vec<u8> {
    let mut inverse = vec![0; places.len()];
    places.iter().zip(0..).for_each(|(to, from)| inverse[usize::from(*to)] = from);
    inverse
}

/// A mask of the `count` lowest bits.
#[inline]
pub(crate) fn low_bits(count: usize) -> u64 {
    (1 << count) - 1
}

/// Whether an odd number of bits is set.
#[inline]
pub(crate) fn odd(mask: u64) -> bool {
    mask.count_ones() & 1 == 1
}

/// A set of qubits or bits. Its last word is never 0, so equal sets compare equal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct BitSet(SmallVec<[u64; 2]>);

impl BitSet {
    pub fn get(&self, index: u32) -> bool {
        self.0.get(index as usize / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    /// Measured values are random, so the common path does not branch on the value.
    #[inline]
    pub fn set(&mut self, index: u32, value: bool) {
        let (at, bit) = (index as usize / 64, u64::from(value) << (index % 64));
        if let Some(word) = self.0.get_mut(at) {
            *word = *word & !(1 << (index % 64)) | bit;
            while self.0.last() == Some(&0) {
                self.0.pop();
            }
        } else if value {
            self.0.resize(at, 0);
            self.0.push(bit);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn ones(&self) -> impl Iterator<Item = u32> + '_ {
        (0..).zip(&self.0).flat_map(|(at, word)| bits(*word).map(move |bit| 64 * at + u32::from(bit)))
    }
}

impl FromIterator<u32> for BitSet {
    fn from_iter<I: IntoIterator<Item = u32>>(members: I) -> Self {
        let mut set = Self::default();
        members.into_iter().for_each(|member| set.set(member, true));
        set
    }
}

//! Many signed Pauli strings, 64 to a word, that Clifford rotations act on together. Only words that hold a
//! factor are stored, so short strings cost little however many qubits there are.

use smallvec::SmallVec;

use super::static_circuit::Operand;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::gate::Pauli;

/// The bound on the stored words, and on the factors that are listed at the end.
const MOST_WORDS: usize = 1 << 22;
pub(super) const MOST_FACTORS: usize = 1 << 24;

pub(super) type PauliString = SmallVec<[(Qubit, Pauli); 2]>;

/// exp(-i quarters pi/4 P), for 1, 2 or 3 quarters.
pub(super) struct QuarterTurn {
    pub paulis: PauliString,
    pub quarters: u8,
}

/// The X bits and the Z bits that 64 strings have on one qubit.
#[derive(Clone, Copy)]
struct PauliWord {
    index: usize,
    x: u64,
    z: u64,
}

pub(super) struct Strings {
    /// For each qubit, the words that are not 0, in rising order.
    planes: Vec<SmallVec<[PauliWord; 1]>>,
    negated: Vec<u64>,
    stored: usize,
    /// For each word, the power of i in a product, as two bits. All 0 between rotations.
    powers: Vec<Option<(u64, u64)>>,
    /// The words that have been worked on.
    pub steps: usize,
}

impl Strings {
    pub fn new(qubits: usize, strings: &[PauliString]) -> Self {
        let words = strings.len().div_ceil(64);
        let planes = vec![SmallVec::new(); qubits];
        let mut this =
            Self { planes, negated: vec![0; words], stored: 0, powers: vec![None; words], steps: 0 };
        for (index, string) in strings.iter().enumerate() {
            string
                .iter()
                .for_each(|&(qubit, pauli)| this.toggle(qubit, pauli, index / 64, 1 << (index % 64)));
        }
        this
    }

    pub fn is_too_large(&self) -> bool {
        self.stored > MOST_WORDS
    }

    /// Multiplies some strings of a word by a Pauli, apart from the phase.
    fn toggle(&mut self, qubit: Qubit, pauli: Pauli, index: usize, strings: u64) {
        let plane = &mut self.planes[qubit as usize];
        let at = plane.binary_search_by_key(&index, |word| word.index).unwrap_or_else(|at| {
            plane.insert(at, PauliWord { index, x: 0, z: 0 });
            self.stored += 1;
            at
        });
        let PauliWord { x, z, .. } = &mut plane[at];
        *x ^= if pauli == Pauli::Z { 0 } else { strings };
        *z ^= if pauli == Pauli::X { 0 } else { strings };
        if *x | *z == 0 {
            plane.remove(at);
            self.stored -= 1;
        }
    }

    pub fn commute_with(&self, operands: &[Operand]) -> bool {
        operands.iter().all(|&(qubit, axis)| {
            let commutes =
                |word: &PauliWord| axis.is_some_and(|axis| product_phase(word.x, word.z, axis).0 == 0);
            self.planes[qubit as usize].iter().all(commutes)
        })
    }

    /// What each string has on these qubits: two bits for each, X below Z. There may be some more than strings.
    pub fn on(&mut self, qubits: &[Qubit]) -> Vec<usize> {
        let mut parts = vec![0; 64 * self.negated.len()];
        self.steps += parts.len() / 8;
        for (place, qubit) in qubits.iter().enumerate() {
            for &PauliWord { index, x, z } in &self.planes[*qubit as usize] {
                for (part, bit) in parts[64 * index..].iter_mut().zip(0..64) {
                    *part |= ((x >> bit & 1 | (z >> bit & 1) << 1) as usize) << (2 * place);
                }
            }
        }
        parts
    }

    /// Replaces each string Q by U† Q U. Where Q and the turn's P anticommute, that is Q (cos - i sin P).
    pub fn pull_back(&mut self, turn: &QuarterTurn) {
        let mut reached: SmallVec<[usize; 8]> = SmallVec::new();
        for &(qubit, pauli) in &turn.paulis {
            self.steps += self.planes[qubit as usize].len();
            for word in &self.planes[qubit as usize] {
                let (odd, high) = self.powers[word.index].get_or_insert_with(|| {
                    reached.push(word.index);
                    (0, 0)
                });
                let (imaginary, negative) = product_phase(word.x, word.z, pauli);
                *high ^= (*odd & imaginary) ^ negative;
                *odd ^= imaginary;
            }
        }
        for index in reached {
            // The power of i in the product Q P is odd where they anticommute.
            let (odd, high) = self.powers[index].take().unwrap_or_default();
            self.negated[index] ^= odd & [high, !0, !high][usize::from(turn.quarters) - 1];
            if odd != 0 && turn.quarters != 2 && !self.is_too_large() {
                self.steps += turn.paulis.len();
                turn.paulis.iter().for_each(|&(qubit, pauli)| self.toggle(qubit, pauli, index, odd));
            }
        }
    }

    /// The first `count` strings, each with whether it is negated. `None` if they have too many factors.
    pub fn list(&self, count: usize) -> Option<Vec<(PauliString, bool)>> {
        let factors = self.planes.iter().flatten().map(|word| (word.x | word.z).count_ones() as usize);
        if factors.sum::<usize>() > MOST_FACTORS {
            return None;
        }
        let is_negated = |index: usize| self.negated[index / 64] >> (index % 64) & 1 == 1;
        let mut strings: Vec<_> = (0..count).map(|index| (PauliString::new(), is_negated(index))).collect();
        for (qubit, plane) in (0..).zip(&self.planes) {
            for &PauliWord { index, x, z } in plane {
                for (pauli, holders) in [(Pauli::X, x & !z), (Pauli::Y, x & z), (Pauli::Z, z & !x)] {
                    for bit in crate::support::bits::bits(holders) {
                        strings[64 * index + usize::from(bit)].0.push((qubit, pauli));
                    }
                }
            }
        }
        Some(strings)
    }
}

/// The product of two factors on one qubit: what is left of them, and the power of i.
pub(super) fn times(left: Option<Pauli>, right: Pauli) -> (Option<Pauli>, u8) {
    match left {
        None => (Some(right), 0),
        Some(left) if left == right => (None, 0),
        Some(left) => {
            let third = [Pauli::X, Pauli::Y, Pauli::Z][3 - left as usize - right as usize];
            (Some(third), if (left as usize + 1) % 3 == right as usize { 1 } else { 3 })
        }
    }
}

/// The strings whose factor times `pauli` has the phase ±i, and those where it is -i.
fn product_phase(x: u64, z: u64, pauli: Pauli) -> (u64, u64) {
    match pauli {
        Pauli::X => (z, z & x),
        Pauli::Y => (x ^ z, z & !x),
        Pauli::Z => (x, x & !z),
    }
}

//! Sums of Pauli strings, to and from matrices and projectors.
//!
//! A string is i^|x & z| X^x Z^z for two bit masks, so it moves column `c` to row `c ^ x`, with the sign of
//! the parity of `c & z`. The weights of the strings with one `x` are thus the Walsh transform of the entries
//! with that `x`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Qubit;
use super::expr::Angle;
use super::output::{Factor, Term};
use crate::support::diagnostic::{Fault, counted};
use crate::support::interrupt;
use crate::support::limits;
use crate::support::linalg::{C64, Matrix};

/// Weights below this share of the largest entry are rounding errors of the transform.
const NEGLIGIBLE: f64 = 1e-14;
/// A matrix computed in f32 is this far from Hermitian.
const HERMITIAN_ERROR: f64 = 1e-5;

/// A sum in which equal products merge, and keep the order of their first appearance.
#[derive(Default)]
pub(crate) struct TermSum(FxHashMap<Vec<(Qubit, Factor)>, (usize, f64)>);

impl TermSum {
    pub fn add(&mut self, term: Term) {
        let place = self.0.len();
        self.0.entry(term.factors).or_insert((place, 0.0)).1 += term.weight;
    }

    /// The terms that have not cancelled.
    pub fn into_terms(self) -> Vec<Term> {
        let mut terms: Vec<_> = self.0.into_iter().filter(|(_, (_, weight))| *weight != 0.0).collect();
        terms.sort_unstable_by_key(|(_, (place, _))| *place);
        terms.into_iter().map(|(factors, (_, weight))| Term { weight, factors }).collect()
    }
}

/// Multiplies out a product in which a factor with a sign stands for the projector (1 + sign factor) / 2.
pub(crate) fn expand(
    weight: f64,
    factors: impl Iterator<Item = ((Qubit, Factor), Option<f64>)>,
) -> Result<Vec<Term>, Fault> {
    let mut terms = vec![Term { weight, factors: Vec::new() }];
    for (factor, sign) in factors {
        let count = terms.len();
        if let Some(sign) = sign {
            if 2 * count as u64 > limits::OPERATIONS {
                return Err(Fault::limit("the projectors make too many Pauli strings", limits::OPERATIONS));
            }
            terms.iter_mut().for_each(|term| term.weight /= 2.0);
            terms.extend_from_within(..);
            terms[count..].iter_mut().for_each(|term| term.weight *= sign);
        }
        terms.iter_mut().rev().take(count).for_each(|term| term.factors.push(factor));
    }
    Ok(terms)
}

/// The same sum with no projectors, and no product twice.
pub(crate) fn strings(terms: &[Term]) -> Result<Vec<Term>, Fault> {
    let mut sum = TermSum::default();
    for term in terms {
        let signed = term.factors.iter().map(|&(qubit, factor)| match factor {
            Factor::P0 => ((qubit, Factor::Z), Some(1.0)),
            Factor::P1 => ((qubit, Factor::Z), Some(-1.0)),
            _ => ((qubit, factor), None),
        });
        expand(term.weight, signed)?.into_iter().for_each(|term| sum.add(term));
    }
    Ok(sum.into_terms())
}

/// Whether all of these strings commute.
pub(crate) fn commute(strings: &[Term]) -> bool {
    let differences = |a: &Term, b: &Term| {
        let differs = |(qubit, factor): &&(Qubit, Factor)| {
            b.factors.binary_search_by_key(qubit, |it| it.0).is_ok_and(|place| b.factors[place].1 != *factor)
        };
        a.factors.iter().filter(differs).count()
    };
    let off_diagonal = strings.iter().filter(|term| term.factors.iter().any(|it| it.1 != Factor::Z));
    off_diagonal.inspect(|_| interrupt::poll()).all(|a| strings.iter().all(|b| differences(a, b) % 2 == 0))
}

/// The strings of a Hermitian matrix, given by its rows, columns and numbers. The first qubit is the least
/// significant.
pub(crate) fn decompose(
    entries: impl IntoIterator<Item = (usize, usize, C64)>,
    qubits: &[Qubit],
) -> Result<Vec<Term>, Fault> {
    if qubits.len() > limits::AMPLITUDE_QUBITS {
        return Err(Fault::limit("too many qubits in one matrix", limits::AMPLITUDE_QUBITS));
    }
    let size = 1usize << qubits.len();
    let (mut by_x, mut largest) = (BTreeMap::<usize, Vec<(usize, C64)>>::new(), 0f64);
    for (row, column, entry) in entries {
        interrupt::poll();
        if row.max(column) >= size {
            let matrix = format!("a matrix on {}", counted(qubits.len(), "qubit"));
            return Err(Fault::new(format!("{matrix} has no entry in row {row} and column {column}")));
        }
        if !entry.is_finite() {
            return Err(Fault::new(format!("an entry of the matrix is {entry}")));
        }
        largest = largest.max(entry.l1_norm());
        by_x.entry(row ^ column).or_default().push((column, entry / size as f64));
    }
    let mut rising: Vec<(usize, Qubit)> = qubits.iter().copied().enumerate().collect();
    rising.sort_unstable_by_key(|(_, qubit)| *qubit);
    let (mut terms, mut weights) = (Vec::new(), Vec::new());
    weights.try_reserve(size).map_err(|_| Fault::new("a row of the matrix does not fit in memory"))?;
    for (x, entries) in by_x {
        interrupt::poll();
        weights.clear();
        weights.resize(size, C64::ZERO);
        entries.into_iter().for_each(|(column, entry)| weights[column] += entry);
        walsh_transform(&mut weights);
        for (z, weight) in weights.iter().enumerate().filter(|(_, it)| it.l1_norm() > NEGLIGIBLE * largest) {
            let weight = weight * phase(x, z).conj();
            if weight.im.abs() > HERMITIAN_ERROR * largest {
                return Err(Fault::new("the matrix is not Hermitian"));
            }
            if terms.len() as u64 >= limits::OPERATIONS {
                return Err(Fault::limit("the matrix has too many Pauli strings", limits::OPERATIONS));
            }
            let factors =
                rising.iter().filter_map(|&(place, qubit)| match (x >> place & 1, z >> place & 1) {
                    (1, 0) => Some((qubit, Factor::X)),
                    (1, 1) => Some((qubit, Factor::Y)),
                    (0, 1) => Some((qubit, Factor::Z)),
                    _ => None,
                });
            terms.push(Term { weight: weight.re, factors: factors.collect() });
        }
    }
    Ok(terms)
}

/// Each string times its own factor, if all of those are constant.
pub(crate) fn weighted(strings: &[Term], factors: &[Angle]) -> Option<Vec<Term>> {
    let times = |(term, factor): (&Term, &Angle)| {
        Some(Term { weight: term.weight * factor.constant()?, ..term.clone() })
    };
    strings.iter().zip(factors).map(times).collect()
}

/// The matrix of strings on `qubits`, which rise and include all of theirs.
pub(crate) fn matrix(strings: &[Term], qubits: &[Qubit]) -> Matrix {
    let size = 1usize << qubits.len();
    let mut by_x = Matrix { size, entries: vec![C64::ZERO; size * size] };
    for term in strings {
        let without = |other: Factor| -> usize {
            let factors = term.factors.iter().filter(|(_, factor)| *factor != other);
            factors.map(|(qubit, _)| 1 << qubits.partition_point(|it| it < qubit)).sum()
        };
        let (x, z) = (without(Factor::Z), without(Factor::X));
        by_x[(x, z)] += term.weight * phase(x, z);
    }
    from_phased_weights(by_x)
}

/// The sum of all strings, where the one with the masks `x` and `z` has its weight in row `x` and column `z`.
pub(crate) fn from_weights(weights: &Matrix) -> Matrix {
    from_phased_weights(Matrix::from_fn(weights.size, |x, z| weights[(x, z)] * phase(x, z)))
}

/// The reverse of [`from_weights`].
pub(crate) fn weights(matrix: &Matrix) -> Matrix {
    let size = matrix.size;
    let mut by_x = Matrix::from_fn(size, |x, column| matrix[(x ^ column, column)] / size as f64);
    by_x.entries.chunks_mut(size).for_each(walsh_transform);
    Matrix::from_fn(size, |x, z| by_x[(x, z)] * phase(x, z).conj())
}

fn from_phased_weights(mut by_x: Matrix) -> Matrix {
    by_x.entries.chunks_mut(by_x.size).for_each(walsh_transform);
    Matrix::from_fn(by_x.size, |row, column| by_x[(row ^ column, column)])
}

fn phase(x: usize, z: usize) -> C64 {
    [C64::ONE, C64::I, -C64::ONE, -C64::I][(x & z).count_ones() as usize % 4]
}

fn walsh_transform(numbers: &mut [C64]) {
    for half in (0..numbers.len().ilog2()).map(|bit| 1 << bit) {
        for block in numbers.chunks_mut(2 * half) {
            let (low, high) = block.split_at_mut(half);
            low.iter_mut().zip(high).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
        }
    }
}

//! Observables, and the algebra that multiplies them out.

use rustc_hash::FxHashMap;

use super::Qubit;
use super::inspect::check_distinct;
use super::output::{Factor, Term};
use crate::support::diagnostic::{Fault, counted};
use crate::support::error::Result;
use crate::support::limits;
use crate::support::linalg::C64;

/// A real-weighted sum of products of `X`, `Y`, `Z` and the projectors `P0` and `P1`.
///
/// ```
/// let mut built = qcc::Observable::new();
/// built.add_term(0.5, "ZZ", &[0, 1])?;
/// built.add_term(-1.0, "X", &[2])?;
/// assert_eq!(built, "0.5 Z0 Z1 - X2".parse()?);
/// # Ok::<(), qcc::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Observable {
    pub(crate) terms: Vec<Term>,
}

impl Observable {
    /// The sum of no terms.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a weighted product with one letter for each qubit: `I`, `X`, `Y`, `Z`, or `0` and `1` for the projectors.
    pub fn add_term(&mut self, weight: f64, letters: &str, qubits: &[usize]) -> Result<()> {
        if !weight.is_finite() {
            return Err(Fault::new(format!("the weight of a term is {weight}")).into());
        }
        self.terms.push(Term { weight, factors: spell(letters, qubits)? });
        Ok(())
    }
}

/// The factors that letters put on qubits, in rising order.
pub(crate) fn spell(letters: &str, qubits: &[usize]) -> Result<Vec<(Qubit, Factor)>, Fault> {
    if letters.chars().count() != qubits.len() {
        let qubits = counted(qubits.len(), "qubit");
        return Err(Fault::new(format!("`{letters}` does not have one letter for each of {qubits}")));
    }
    if qubits.iter().any(|qubit| *qubit >= limits::QUBITS) {
        return Err(Fault::limit("too many qubits", limits::QUBITS));
    }
    let qubits: Vec<Qubit> = qubits.iter().map(|qubit| *qubit as Qubit).collect();
    check_distinct(&qubits)?;
    let mut factors = Vec::with_capacity(qubits.len());
    for (letter, qubit) in letters.chars().zip(qubits) {
        let factor = match letter {
            'I' => continue,
            'X' => Factor::X,
            'Y' => Factor::Y,
            'Z' => Factor::Z,
            '0' => Factor::P0,
            '1' => Factor::P1,
            _ => return Err(Fault::new(format!("`{letter}` is none of I, X, Y, Z, 0 and 1"))),
        };
        factors.push((qubit, factor));
    }
    factors.sort_unstable();
    Ok(factors)
}

type Product = Vec<(Qubit, Factor)>;

/// An observable being multiplied out. Its weights are complex, since XY = iZ.
#[derive(Debug, Clone, Default)]
pub(crate) struct Polynomial(Vec<(C64, Product)>);

impl Polynomial {
    pub fn constant(weight: C64) -> Self {
        Self(vec![(weight, Vec::new())])
    }

    pub fn factor(qubit: Qubit, factor: Factor) -> Self {
        Self(vec![(C64::ONE, vec![(qubit, factor)])])
    }

    /// Its terms and their factors, counted together.
    pub fn size(&self) -> u64 {
        self.0.iter().map(|(_, product)| 1 + product.len() as u64).sum()
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The product `self * right`. `charge` is told the size of each term, and may refuse it.
    pub fn times(
        &self,
        right: &Self,
        mut charge: impl FnMut(u64) -> Result<(), Fault>,
    ) -> Result<Self, Fault> {
        let mut result = Vec::new();
        for (left_weight, left) in &self.0 {
            for (right_weight, right) in &right.0 {
                let size = 1 + (left.len() + right.len()) as u64;
                charge(size)?;
                let mut pending = vec![(left_weight * right_weight, left.clone(), 0)];
                while let Some((weight, mut product, done)) = pending.pop() {
                    let Some(&(qubit, factor)) = right.get(done) else {
                        result.push((weight, product));
                        continue;
                    };
                    match product.binary_search_by_key(&qubit, |(qubit, _)| *qubit) {
                        Err(place) => {
                            product.insert(place, (qubit, factor));
                            pending.push((weight, product, done + 1));
                        }
                        Ok(place) => {
                            for (share, factor) in multiply(product[place].1, factor) {
                                charge(size)?;
                                let mut product = product.clone();
                                product.splice(place..=place, factor.map(|factor| (qubit, factor)));
                                pending.push((weight * share, product, done + 1));
                            }
                        }
                    }
                }
            }
        }
        Ok(Self(result))
    }

    /// The real terms, with equal products merged.
    pub fn into_terms(self) -> Result<Vec<Term>, Fault> {
        let scale: f64 = self.0.iter().map(|(weight, _)| weight.l1_norm()).sum();
        if !scale.is_finite() {
            return Err(Fault::new("the observable's weights are not finite"));
        }
        let mut places = FxHashMap::default();
        let mut weights = vec![None; self.0.len()];
        for (i, (weight, product)) in self.0.iter().enumerate() {
            *weights[*places.entry(product).or_insert(i)].get_or_insert(C64::ZERO) += weight;
        }
        if weights.iter().flatten().any(|weight| weight.im.abs() > 1e-10 * scale) {
            let hint = "weights must be real, and different Paulis on one qubit multiply to an imaginary one";
            return Err(Fault::new("the observable is not Hermitian").hint(hint));
        }
        let terms = weights.into_iter().zip(self.0);
        Ok(terms.filter_map(|(weight, (_, factors))| Some(Term { weight: weight?.re, factors })).collect())
    }
}

/// The product of two factors on one qubit, as a sum. `None` is the identity.
fn multiply(left: Factor, right: Factor) -> Vec<(C64, Option<Factor>)> {
    use Factor::{P0, P1, X, Y, Z};
    let halves = |sign: f64, with_z: Vec<(C64, Option<Factor>)>, alone| {
        let mut sum = vec![(C64::from(0.5), Some(alone))];
        sum.extend(with_z.into_iter().map(|(weight, factor)| (weight * 0.5 * sign, factor)));
        sum
    };
    let sign = |projector| if projector == P0 { 1.0 } else { -1.0 };
    match (left, right) {
        (X, X) | (Y, Y) | (Z, Z) => vec![(C64::ONE, None)],
        (P0, P0) | (P1, P1) => vec![(C64::ONE, Some(left))],
        (P0, P1) | (P1, P0) => Vec::new(),
        (Z, projector @ (P0 | P1)) | (projector @ (P0 | P1), Z) => {
            vec![(sign(projector).into(), Some(projector))]
        }
        (P0 | P1, _) => halves(sign(left), multiply(Z, right), right),
        (_, P0 | P1) => halves(sign(right), multiply(left, Z), left),
        (X, Y) => vec![(C64::I, Some(Z))],
        (Y, Z) => vec![(C64::I, Some(X))],
        (Z, X) => vec![(C64::I, Some(Y))],
        (Y, X) => vec![(-C64::I, Some(Z))],
        (Z, Y) => vec![(-C64::I, Some(X))],
        (X, Z) => vec![(-C64::I, Some(Y))],
    }
}

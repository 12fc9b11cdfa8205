//! Observables, and the algebra that multiplies them out.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Qubit;
use super::inspect::check_distinct;
use super::output::{Factor, Term};
use super::pauli::{self, TermSum};
use crate::support::diagnostic::{Fault, counted};
use crate::support::error::Result;
use crate::support::interrupt;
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

    /// Adds a weighted product with one letter for each qubit: `I`, `X`, `Y`, `Z`, or a projector. Those on
    /// the eigenstates of Z are `0` and `1`, of X `+` and `-`, and of Y `r` and `l`.
    pub fn add_term(&mut self, weight: f64, letters: &str, qubits: &[usize]) -> Result<()> {
        check_weight(weight)?;
        let projector = |letter| match letter {
            '+' => Some(('X', 1.0)),
            '-' => Some(('X', -1.0)),
            'r' => Some(('Y', 1.0)),
            'l' => Some(('Y', -1.0)),
            _ => None,
        };
        if !letters.chars().any(|letter| projector(letter).is_some()) {
            self.terms.push(Term { weight, factors: spell(letters, qubits)? });
            return Ok(());
        }
        let paulis: String =
            letters.chars().map(|letter| projector(letter).map_or(letter, |it| it.0)).collect();
        let factors = spell(&paulis, qubits)?;
        let signs: FxHashMap<usize, f64> = letters
            .chars()
            .zip(qubits)
            .filter_map(|(letter, qubit)| Some((*qubit, projector(letter)?.1)))
            .collect();
        let signed = factors.into_iter().map(|factor| (factor, signs.get(&(factor.0 as usize)).copied()));
        self.terms.extend(pauli::expand(weight, signed)?);
        Ok(())
    }

    /// Adds a Hermitian matrix on `qubits`, the first least significant, as its sum of Pauli strings.
    ///
    /// Each entry is a row, a column and a number. Those left out are 0, and repeated ones add up.
    ///
    /// ```
    /// let mut flip = qcc::Observable::new();
    /// flip.add_matrix([(0, 1, 1.0.into()), (1, 0, 1.0.into())], &[3])?;
    /// assert_eq!(flip, "X3".parse()?);
    /// # Ok::<(), qcc::Error>(())
    /// ```
    pub fn add_matrix(
        &mut self,
        entries: impl IntoIterator<Item = (usize, usize, C64)>,
        qubits: &[usize],
    ) -> Result<()> {
        self.terms.extend(pauli::decompose(entries, &distinct_qubits(qubits)?)?);
        Ok(())
    }

    /// Adds `weight` times another observable.
    pub fn add_scaled(&mut self, weight: f64, other: &Self) -> Result<()> {
        other.terms.iter().try_for_each(|term| check_weight(weight * term.weight))?;
        self.terms
            .extend(other.terms.iter().map(|term| Term { weight: weight * term.weight, ..term.clone() }));
        Ok(())
    }

    /// The product AB of observables that commute, such as a square. For others it is (AB + BA) / 2.
    pub fn times(&self, other: &Self) -> Result<Self> {
        let polynomial = |terms: &[Term]| {
            Polynomial(
                terms.iter().map(|it| (Weight::from(C64::from(it.weight)), it.factors.clone())).collect(),
            )
        };
        let (right, mut sum) = (polynomial(&other.terms), TermSum::default());
        // Row by row, because equal products merge and all of them together might not fit.
        for left in self.terms.chunks(1) {
            interrupt::poll();
            let mut spent = 0;
            let row = polynomial(left).times(&right, |size| {
                spent += size;
                if spent > limits::STEPS {
                    return Err(Fault::limit("a product of observables takes too many steps", limits::STEPS));
                }
                Ok(())
            })?;
            row.0
                .into_iter()
                .for_each(|(weight, factors)| sum.add(Term { weight: weight.number.re, factors }));
        }
        let terms = sum.into_terms();
        terms.iter().try_for_each(|term| check_weight(term.weight))?;
        Ok(Self { terms })
    }
}

fn check_weight(weight: f64) -> Result<(), Fault> {
    if weight.is_finite() { Ok(()) } else { Err(Fault::new(format!("the weight of a term is {weight}"))) }
}

fn distinct_qubits(qubits: &[usize]) -> Result<Vec<Qubit>, Fault> {
    if qubits.iter().any(|qubit| *qubit >= limits::QUBITS) {
        return Err(Fault::limit("too many qubits", limits::QUBITS));
    }
    let qubits: Vec<Qubit> = qubits.iter().map(|qubit| *qubit as Qubit).collect();
    check_distinct(&qubits)?;
    Ok(qubits)
}

/// The factors that letters put on qubits, in rising order.
pub(crate) fn spell(letters: &str, qubits: &[usize]) -> Result<Vec<(Qubit, Factor)>, Fault> {
    if letters.chars().count() != qubits.len() {
        let qubits = counted(qubits.len(), "qubit");
        return Err(Fault::new(format!("`{letters}` does not have one letter for each of {qubits}")));
    }
    let qubits = distinct_qubits(qubits)?;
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
pub(crate) struct Polynomial(Vec<(Weight, Product)>);

/// The nodes of a circuit's expressions that are multiplied together, in rising order.
pub(crate) type Symbols = SmallVec<[u32; 2]>;

#[derive(Debug, Clone)]
struct Weight {
    number: C64,
    symbols: Symbols,
}

impl From<C64> for Weight {
    fn from(number: C64) -> Self {
        Self { number, symbols: Symbols::new() }
    }
}

impl Polynomial {
    pub fn constant(weight: C64) -> Self {
        Self(vec![(weight.into(), Vec::new())])
    }

    pub fn symbol(node: u32) -> Self {
        Self(vec![(Weight { number: C64::ONE, symbols: smallvec::smallvec![node] }, Vec::new())])
    }

    pub fn factor(qubit: Qubit, factor: Factor) -> Self {
        Self(vec![(C64::ONE.into(), vec![(qubit, factor)])])
    }

    /// Its terms and their factors, counted together.
    pub fn size(&self) -> u64 {
        self.0.iter().map(|(weight, product)| 1 + (weight.symbols.len() + product.len()) as u64).sum()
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
                let mut symbols =
                    Symbols::from_iter(left_weight.symbols.iter().chain(&right_weight.symbols).copied());
                symbols.sort_unstable();
                let size = 1 + (symbols.len() + left.len() + right.len()) as u64;
                charge(size)?;
                let mut pending =
                    vec![(left_weight.number * right_weight.number, Vec::new(), &left[..], &right[..])];
                while let Some((weight, mut product, left, right)) = pending.pop() {
                    let ([(a, left_factor), left_rest @ ..], [(b, right_factor), right_rest @ ..]) =
                        (left, right)
                    else {
                        product.extend(left.iter().chain(right));
                        result.push((Weight { number: weight, symbols: symbols.clone() }, product));
                        continue;
                    };
                    if a != b {
                        let (first, left, right) =
                            if a < b { (left[0], left_rest, right) } else { (right[0], left, right_rest) };
                        product.push(first);
                        pending.push((weight, product, left, right));
                        continue;
                    }
                    let shares = multiply(*left_factor, *right_factor);
                    (1..shares.len()).try_for_each(|_| charge(size))?;
                    let copies = std::iter::repeat_n(product, shares.len());
                    for ((share, factor), mut product) in shares.into_iter().zip(copies) {
                        product.extend(factor.map(|factor| (*a, factor)));
                        pending.push((weight * share, product, left_rest, right_rest));
                    }
                }
            }
        }
        Ok(Self(result))
    }

    /// The real terms, with equal products merged, for each product of symbols that multiplies some.
    pub fn into_sums(self) -> Result<Vec<(Symbols, Vec<Term>)>, Fault> {
        let scale: f64 = self.0.iter().map(|(weight, _)| weight.number.l1_norm()).sum();
        if !scale.is_finite() {
            return Err(Fault::new("the observable's weights are not finite"));
        }
        let mut places = FxHashMap::default();
        let mut weights = vec![None; self.0.len()];
        for (i, (weight, product)) in self.0.iter().enumerate() {
            *weights[*places.entry((&weight.symbols, product)).or_insert(i)].get_or_insert(C64::ZERO) +=
                weight.number;
        }
        if weights.iter().flatten().any(|weight| weight.im.abs() > 1e-10 * scale) {
            let hint = "weights must be real, and different Paulis on one qubit multiply to an imaginary one";
            return Err(Fault::new("the observable is not Hermitian").hint(hint));
        }
        let (mut sums, mut places) = (Vec::<(Symbols, Vec<Term>)>::new(), FxHashMap::default());
        for (weight, (Weight { symbols, .. }, factors)) in weights.into_iter().zip(self.0) {
            let Some(weight) = weight else { continue };
            let place = *places.entry(symbols).or_insert_with_key(|symbols| {
                sums.push((symbols.clone(), Vec::new()));
                sums.len() - 1
            });
            sums[place].1.push(Term { weight: weight.re, factors });
        }
        Ok(sums)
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

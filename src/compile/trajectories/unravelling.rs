//! A channel as a choice among operators, each a Pauli string after the same few gates at its own angles.
//!
//! Every operator is divided by its largest singular value, and is proposed in proportion to that value's square.
//! Accepting it with the share of the squared norm that it leaves then gives it its true probability.

use rustc_hash::FxHashMap;

use super::givens::{self, gray};
use super::piece::anticommute;
use super::{X, Z};
use crate::ir::channels::{ChannelDef, ChannelKind};
use crate::ir::circuit::expr::{Angle, Exprs};
use crate::support::bits::{bits, odd};
use crate::support::error::{Error, Result};
use crate::support::interrupt;
use crate::support::linalg::{C64, Matrix};

/// Entries and angles below this are rounding errors.
const NEGLIGIBLE: f64 = 1e-12;
/// So are the probabilities of a table's channel below this.
const NEGLIGIBLE_PROBABILITY: f64 = 1e-15;

/// The gates that stand for all the operators of a channel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChannelSlot {
    /// Two scales for each qubit: where it is 0, and where it is 1.
    Product,
    /// A scale for each basis state, and then a phase for each. A mixture of Pauli strings has neither.
    Diagonal { scales: bool, phases: bool },
    /// A unitary and the scales, unless all operators are unitary, and then another unitary.
    Dense { scales: bool },
}

impl ChannelSlot {
    pub const PAULI: Self = Self::Diagonal { scales: false, phases: false };

    pub fn of(definition: &ChannelDef) -> Self {
        if definition.kind == ChannelKind::Relaxation { Self::Product } else { Self::PAULI }
    }

    pub fn is_unitary(self) -> bool {
        matches!(self, Self::Diagonal { scales: false, .. } | Self::Dense { scales: false })
    }

    /// About how many plain gates take as long.
    pub fn cost(self, qubits: usize) -> f64 {
        match self {
            Self::PAULI => 0.0,
            Self::Product | Self::Diagonal { .. } => qubits as f64,
            Self::Dense { scales } => f64::from(1 + u8::from(scales)) * (2.0 * qubits as f64).exp2(),
        }
    }
}

pub(crate) struct Unravelling {
    /// The likeliest is first, and the others count as errors.
    pub choices: Vec<KrausChoice>,
    /// The sets of columns that the slot can have.
    pub(super) shapes: Vec<Vec<f64>>,
    /// The mean number of proposals until one is accepted. It is 1 for a mixture of unitaries.
    pub proposals: f64,
}

pub(crate) struct KrausChoice {
    /// The probability of proposing a later choice, given that no earlier one is.
    pub beyond: f64,
    /// Numbered as in the table of channels.
    pub(super) string: u32,
    pub(super) shape: usize,
}

/// An operator's weight, Pauli string and columns.
type Weighted = (f64, u32, Vec<f64>);

/// The factors and the shift of a table's channel at these strengths.
pub(crate) fn transfer_at(definition: &ChannelDef, strengths: impl Iterator<Item = f64>) -> (Vec<f64>, f64) {
    let strengths: Vec<Angle> = strengths.map(Angle::Constant).collect();
    let transfer = definition.transfer(&mut Exprs::default(), &strengths);
    let number = |angle| if let Angle::Constant(number) = angle { number } else { f64::NAN };
    (transfer.factors.into_iter().map(number).collect(), number(transfer.shift))
}

impl Unravelling {
    /// It fits the [`ChannelSlot::of`] the definition.
    pub fn standard(definition: &ChannelDef, strengths: impl Iterator<Item = f64>) -> Result<Self> {
        let (factors, shift) = transfer_at(definition, strengths);
        let mut operators = match definition.kind {
            ChannelKind::Relaxation => relaxation(factors[usize::from(X)], factors[usize::from(Z)], shift),
            _ => pauli_mixture(&factors),
        };
        operators.retain(|operator| operator.0 > NEGLIGIBLE_PROBABILITY);
        Self::new(operators)
    }

    pub fn kraus(operators: &[Matrix]) -> Result<(ChannelSlot, Self)> {
        let is_there = |operator: &&Matrix| operator.entries.iter().any(|it| it.l1_norm() > NEGLIGIBLE);
        let operators = operators.iter().filter(is_there).inspect(|_| interrupt::poll());
        let (slot, weighted) = match operators.clone().map(pauli_times_diagonal).collect() {
            Some(split) => diagonals(split),
            None => dense(operators)?,
        };
        Ok((slot, Self::new(weighted)?))
    }

    /// The probability of proposing an error.
    pub fn error_rate(&self) -> f64 {
        self.choices[0].beyond
    }

    fn new(mut operators: Vec<Weighted>) -> Result<Self> {
        operators.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut shapes, mut known, mut choices, mut later) =
            (Vec::new(), FxHashMap::default(), Vec::new(), 0.0);
        for (weight, string, columns) in operators.into_iter().rev() {
            // Operators that differ only in their Pauli strings must get the very same columns, to share a row.
            let rounded: Vec<i64> = columns.iter().map(|it| (it / NEGLIGIBLE).round() as i64).collect();
            let shape = *known.entry(rounded).or_insert_with(|| {
                shapes.push(columns);
                shapes.len() - 1
            });
            choices.push(KrausChoice { beyond: later / (later + weight), string, shape });
            later += weight;
        }
        choices.reverse();
        if !(later > 0.5 && later.is_finite() && shapes.iter().flatten().all(|it| it.is_finite())) {
            return Err(Error::Value("the strengths of a channel give no probabilities".to_owned()));
        }
        Ok(Self { choices, shapes, proposals: later.max(1.0) })
    }
}

/// An error negates the expectations of the strings that it anticommutes with, and this inverts that sum.
fn pauli_mixture(factors: &[f64]) -> Vec<Weighted> {
    let probability = |error: u32| {
        let signed =
            (0..).zip(factors).map(|(string, it)| if anticommute(error, string) { -it } else { *it });
        signed.sum::<f64>() / factors.len() as f64
    };
    (0..factors.len() as u32).map(|error| (probability(error), error, Vec::new())).collect()
}

/// One diagonal for a qubit that keeps its value and one for a qubit that jumps. A Z after either, which costs
/// nothing, takes away the coherence that they would leave in excess.
fn relaxation(coherence: f64, z: f64, shift: f64) -> Vec<Weighted> {
    let jumps = [-shift, shift].map(|shift| ((1.0 - z + shift) / 2.0).clamp(0.0, 1.0));
    let mut operators = Vec::new();
    for (flip, squares, coherence) in [(0, jumps.map(|it| 1.0 - it), coherence), (X, jumps, 0.0)] {
        let (weight, most) = (squares[0].max(squares[1]), (squares[0] * squares[1]).sqrt());
        let kept = if most > 0.0 { (coherence / most).clamp(-1.0, 1.0) } else { 1.0 };
        let scales = squares.map(|square| (square / weight).sqrt());
        for (string, share) in [(flip, 1.0 + kept), (flip | Z, 1.0 - kept)] {
            operators.push((weight * share / 2.0, string.into(), scales.into()));
        }
    }
    operators
}

/// The weight, and a Pauli string that follows a diagonal whose largest entry is 1, if the operator has that form.
fn pauli_times_diagonal(operator: &Matrix) -> Option<(f64, u32, Vec<C64>)> {
    let size = operator.size;
    let sizes = operator.entries.iter().map(C64::norm_sqr).enumerate();
    let (largest, weight) = sizes.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let (pivot, x) = (largest % size, (largest / size) ^ (largest % size));
    let is_stray =
        |(at, entry): (usize, &C64)| (at / size) ^ (at % size) != x && entry.l1_norm() > NEGLIGIBLE;
    if operator.entries.iter().enumerate().any(is_stray) {
        return None;
    }
    let diagonal: Vec<C64> = (0..size).map(|at| operator[(at ^ x, at)] / operator.entries[largest]).collect();
    let without = |z: usize| {
        diagonal
            .iter()
            .enumerate()
            .map(move |(at, it)| if odd(((at ^ pivot) & z) as u64) { -it } else { *it })
    };
    let nearness = |z: &usize| without(*z).map(|entry| entry.re).sum::<f64>();
    let z = (0..size).min_by(|a, b| nearness(b).total_cmp(&nearness(a)))?;
    let string =
        |mask: usize, pauli: u8| bits(mask as u64).map(|bit| u32::from(pauli) << (2 * bit)).sum::<u32>();
    Some((weight, string(x, X) | string(z, Z), without(z).collect()))
}

fn diagonals(operators: Vec<(f64, u32, Vec<C64>)>) -> (ChannelSlot, Vec<Weighted>) {
    let entries = || operators.iter().flat_map(|operator| &operator.2);
    let scales = entries().any(|entry| entry.norm_sqr() < 1.0 - NEGLIGIBLE);
    let phases = entries().any(|entry| entry.re < -NEGLIGIBLE || entry.im.abs() > NEGLIGIBLE);
    let product =
        |(weight, string, diagonal): &(f64, u32, Vec<C64>)| Some((*weight, *string, factors(diagonal)?));
    if let Some(products) = (scales && !phases).then(|| operators.iter().map(product).collect()).flatten() {
        return (ChannelSlot::Product, products);
    }
    let weighted = operators.iter().map(|(weight, string, diagonal)| {
        let sizes = diagonal.iter().filter(|_| scales).map(|entry| entry.norm_sqr().sqrt());
        (*weight, *string, sizes.chain(diagonal.iter().filter(|_| phases).map(|entry| entry.arg())).collect())
    });
    (ChannelSlot::Diagonal { scales, phases }, weighted.collect())
}

/// Two numbers for each qubit, if a real diagonal whose largest entry is 1 is their tensor product.
fn factors(diagonal: &[C64]) -> Option<Vec<f64>> {
    let largest = (0..diagonal.len()).max_by(|a, b| diagonal[*a].re.total_cmp(&diagonal[*b].re))?;
    let pair = |bit: u32| [largest & !(1 << bit), largest | 1 << bit].map(|at: usize| diagonal[at].re);
    let pairs: Vec<[f64; 2]> = (0..diagonal.len().ilog2()).map(pair).collect();
    let product =
        |at: usize| pairs.iter().enumerate().map(|(bit, pair)| pair[at >> bit & 1]).product::<f64>();
    (0..diagonal.len()).all(|at| (diagonal[at].re - product(at)).abs() < NEGLIGIBLE).then(|| pairs.concat())
}

fn dense<'a>(operators: impl Iterator<Item = &'a Matrix>) -> Result<(ChannelSlot, Vec<Weighted>)> {
    let decomposed =
        operators.map(|operator| Some((operator, operator.adjoint().times(operator).hermitian_eigen()?)));
    let decomposed: Vec<_> = decomposed.collect::<Option<_>>().ok_or_else(|| {
        Error::Internal("the singular values of a Kraus operator were not found".to_owned())
    })?;
    let differ = |squares: &[f64]| squares.iter().any(|it| (it - squares[0]).abs() > NEGLIGIBLE * squares[0]);
    let scales = decomposed.iter().any(|(_, eigen)| differ(&eigen.values));
    let mut weighted = Vec::new();
    for (operator, eigen) in decomposed {
        interrupt::poll();
        let (size, mut columns) = (operator.size, Vec::new());
        let mut falling: Vec<usize> = (0..size).collect();
        falling.sort_by(|a, b| eigen.values[*b].total_cmp(&eigen.values[*a]));
        let weight = eigen.values[falling[0]];
        let mut rest = operator.clone();
        if scales {
            let mut order = vec![0; size];
            falling.iter().enumerate().for_each(|(rank, vector)| order[gray(rank)] = *vector);
            let right = Matrix::from_fn(size, |row, column| eigen.vectors[(row, order[column])]);
            let (diagonal, angles) = givens::factor(right.adjoint());
            columns.extend(diagonal.iter().map(|entry| entry.arg()).chain(angles));
            rest = operator.times(&right);
        }
        let (diagonal, angles) = givens::factor(rest);
        columns.extend(diagonal.iter().filter(|_| scales).map(|entry| entry.norm() / weight.sqrt()));
        columns.extend(diagonal.iter().map(|entry| entry.arg()).chain(angles));
        weighted.push((weight, 0, columns));
    }
    Ok((ChannelSlot::Dense { scales }, weighted))
}

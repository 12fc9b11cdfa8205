//! Evolution under a sum of Pauli strings: exact, or as a Trotter product.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::memo::Memo;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::{Angle, Binary};
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::output::{Factor, Term};
use crate::ir::circuit::pauli;
use crate::ir::circuit::sum::SumOperator;
use crate::support::diagnostic::Fault;
use crate::support::groups::Groups;
use crate::support::interrupt;
use crate::support::limits;
use crate::support::linalg::C64;

/// Up to here the gates of an eigenbasis take less time than the calls of a polynomial.
const FEW_QUBITS: usize = 4;
/// So they do for a sum that has more than one in this many of all the strings on its qubits.
const DENSE_SHARE: usize = 16;

/// Constant sums, each with what multiplies it.
pub(crate) type WeightedSum = Vec<(Angle, Vec<Term>)>;

/// A Pauli sum that is ready to be evolved under, for any number of angles.
pub(crate) struct Hamiltonian {
    strings: Vec<Term>,
    /// What multiplies each string.
    weights: Vec<Angle>,
    /// Rising.
    qubits: Vec<Qubit>,
    commutes: bool,
}

impl Draft {
    pub fn generator(&mut self, sum: &WeightedSum) -> Result<Hamiltonian, Fault> {
        let qubits = qubits_of(sum.iter().flat_map(|(_, terms)| terms));
        qubits.last().map(|last| self.circuit.qubit(*last as usize)).transpose()?;
        let (mut strings, mut weights) = (Vec::new(), Vec::new());
        for (weight, terms) in sum {
            // A lone string stays even if its weight is 0, so that a noise model still finds its gate.
            let is_plain = |term: &Term| term.factors.iter().all(|factor| factor.1 <= Factor::Z);
            let own =
                if terms.len() == 1 && is_plain(&terms[0]) { terms.clone() } else { pauli::strings(terms)? };
            self.budget.work(8 * own.len() as u64)?;
            weights.extend(own.iter().map(|_| *weight));
            strings.extend(own);
        }
        self.budget.work(commutation_steps(strings.len()))?;
        Ok(Hamiltonian { commutes: pauli::commute(&strings), strings, weights, qubits })
    }

    /// exp(-i angle/2 H), exactly. The angle and the weights stay symbolic.
    pub fn evolve_under(&mut self, angle: Angle, generator: &Hamiltonian) -> Result<(), Fault> {
        let Hamiltonian { strings, weights, qubits, commutes } = generator;
        if *commutes {
            return self.rotations(angle, strings.iter().zip(weights.iter().copied()));
        }
        if let Some(strings) = generator.for_eigenbasis() {
            return self.in_eigenbasis(angle, &strings, qubits);
        }
        if let parts @ [_, _, ..] = &generator.independent_parts()[..] {
            return parts.iter().try_for_each(|part| self.evolve_under(angle, part));
        }
        let place =
            |&(qubit, factor): &(Qubit, Factor)| (qubits.partition_point(|it| *it < qubit) as Qubit, factor);
        let local = |term: &Term| Term { factors: term.factors.iter().map(place).collect(), ..*term };
        let operator = SumOperator::Evolution(strings.iter().map(local).collect());
        self.budget.store(strings.iter().map(|term| 1 + term.factors.len() as u64 / 8).sum())?;
        self.gate(Gate::new(Operator::Sum(operator), &[&[angle], &weights[..]].concat(), qubits))
    }

    /// Suzuki's product of the evolutions under each summand, which approaches exp(-i angle/2 H) for their sum H.
    pub(super) fn trotter(
        &mut self,
        angle: Angle,
        summands: &[Hamiltonian],
        steps: usize,
        order: usize,
    ) -> Result<(), Fault> {
        if steps == 0 || order == 0 || order > 1 && order % 2 == 1 {
            let fault = format!("a Trotter product cannot have {steps} steps of the order {order}");
            return Err(
                Fault::new(fault).hint("it takes at least one step, of the order 1 or of an even order")
            );
        }
        if order > limits::TROTTER_ORDER {
            return Err(Fault::limit("the order of the Trotter product is too high", limits::TROTTER_ORDER));
        }
        let mark = self.mark();
        self.trotter_step(angle, summands, 1.0 / steps as f64, order)?;
        let step: Vec<Gate> = self.gates_from(mark).map(|gate| gate.clone()).collect();
        (1..steps).take_while(|_| !step.is_empty()).try_for_each(|_| {
            interrupt::poll();
            step.iter().try_for_each(|gate| self.gate(gate.clone()))
        })
    }

    fn trotter_step(
        &mut self,
        angle: Angle,
        summands: &[Hamiltonian],
        share: f64,
        order: usize,
    ) -> Result<(), Fault> {
        self.budget.work(8)?;
        if order > 2 {
            let outer = 1.0 / (4.0 - 4f64.powf(1.0 / (order - 1) as f64));
            let shares = [outer, outer, 1.0 - 4.0 * outer, outer, outer];
            return shares
                .iter()
                .try_for_each(|own| self.trotter_step(angle, summands, share * own, order - 2));
        }
        let angle = self.binary(Binary::Multiply, Angle::Constant(share / order as f64), angle)?;
        let back = summands.iter().rev().filter(|_| order == 2);
        summands.iter().chain(back).try_for_each(|summand| self.evolve_under(angle, summand))
    }

    /// A rotation for each term of H in its eigenbasis, where all are products of Z.
    fn in_eigenbasis(&mut self, angle: Angle, strings: &[Term], qubits: &[Qubit]) -> Result<(), Fault> {
        static EIGENBASES: Memo<Vec<f64>> = Memo::new();
        self.budget.work((1 << (3 * qubits.len())) / 32)?;
        self.budget.store((1 << (2 * qubits.len())) / 4)?;
        let matrix = pauli::matrix(strings, qubits);
        let (vectors, energies) = EIGENBASES.get(&matrix, || {
            let eigen = matrix.interruptible_eigen().map_err(|error| Fault::new(error.to_string()))?;
            let eigen = eigen.map(|eigen| (eigen.vectors, eigen.values));
            eigen.ok_or_else(|| Fault::new("the eigenvectors that this evolution needs could not be found"))
        })?;
        let diagonal = energies.into_iter().enumerate().map(|(i, energy)| (i, i, C64::from(energy)));
        let diagonal = pauli::decompose(diagonal, qubits)?;
        let basis = Gate::new(Operator::Unitary(vectors), &[], qubits);
        self.gate(Gate { inverse: true, ..basis.clone() })?;
        self.rotations(angle, diagonal.iter().map(|term| (term, Angle::Constant(1.0))))?;
        self.gate(basis)
    }

    fn rotations<'t>(
        &mut self,
        angle: Angle,
        strings: impl ExactSizeIterator<Item = (&'t Term, Angle)>,
    ) -> Result<(), Fault> {
        // Weights that differ only in sign share one expression, so that the optimiser sees where they cancel.
        let shares = strings.len() > 1 && angle.node().is_some();
        for (term, weight) in strings {
            let (mark, negated) = (self.mark(), shares && term.weight < 0.0);
            let own = Angle::Constant(if negated { -term.weight } else { term.weight });
            let scaled = self.binary(Binary::Multiply, weight, angle)?;
            let scaled = self.binary(Binary::Multiply, own, scaled)?;
            self.evolve(scaled, &term.factors)?;
            if negated {
                self.invert(mark)?;
            }
        }
        Ok(())
    }
}

impl Hamiltonian {
    /// The sums that share no qubit. The identity is one of them, so that it stays a global phase.
    fn independent_parts(&self) -> Vec<Self> {
        let (mut groups, mut parts) = (Groups::default(), BTreeMap::new());
        self.strings.iter().for_each(|term| groups.join(term.factors.iter().map(|factor| factor.0)));
        for (term, weight) in self.strings.iter().zip(&self.weights) {
            let root = term.factors.first().map(|factor| groups.root(factor.0));
            let (strings, weights): &mut (Vec<_>, Vec<_>) = parts.entry(root).or_default();
            strings.push(term.clone());
            weights.push(*weight);
        }
        let part = |(strings, weights): (Vec<Term>, _)| Self {
            qubits: qubits_of(&strings),
            commutes: pauli::commute(&strings),
            strings,
            weights,
        };
        parts.into_values().map(part).collect()
    }

    /// The strings with their weights, if those are constant and an eigenbasis is the quicker way.
    fn for_eigenbasis(&self) -> Option<Vec<Term>> {
        let count = Some(self.qubits.len()).filter(|count| *count <= limits::UNITARY_QUBITS)?;
        let strings = pauli::weighted(&self.strings, &self.weights)?;
        (count <= FEW_QUBITS || DENSE_SHARE * strings.len() > 1 << (2 * count)).then_some(strings)
    }
}

/// Rising.
fn qubits_of<'t>(terms: impl IntoIterator<Item = &'t Term>) -> Vec<Qubit> {
    let qubits = terms.into_iter().flat_map(|term| &term.factors).map(|factor| factor.0);
    BTreeSet::from_iter(qubits).into_iter().collect()
}

/// What finding out whether so many strings commute may take.
pub(super) fn commutation_steps(strings: usize) -> u64 {
    (strings as u64).saturating_pow(2) / 64
}

/// The generator of an excitation that takes fermions from some modes to as many others. `between` are the qubits
/// whose parity gives its sign.
pub(super) fn excitation(from: &[Qubit], to: &[Qubit], between: &[Qubit]) -> Vec<Term> {
    let modes = from.len() + to.len();
    // Each mode's ladder operator is (X ± iY) / 2, and the products with an even number of Y cancel.
    let string = |ys: u32| {
        let factor =
            |(place, qubit): (u32, &Qubit)| (*qubit, [Factor::X, Factor::Y][(ys >> place & 1) as usize]);
        let mut factors: Vec<_> = (0..).zip(from.iter().chain(to)).map(factor).collect();
        factors.extend(between.iter().map(|qubit| (*qubit, Factor::Z)));
        factors.sort_unstable();
        let is_negative = (ys.count_ones().div_ceil(2) + (ys >> from.len()).count_ones()) % 2 == 1;
        Term { weight: if is_negative { -2.0 } else { 2.0 } / (modes as f64).exp2(), factors }
    };
    (0..1u32 << modes).filter(|ys| ys.count_ones() % 2 == 1).map(string).collect()
}

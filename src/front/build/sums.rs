//! The builder's operations and outputs that take weighted sums, symbolic matrices or whole states.

use super::builder::Builder;
use super::draft::{Budget, Draft, check_count};
use super::evolution::{self, WeightedSum};
use super::expr::Expr;
use crate::ir::circuit::Prepare;
use crate::ir::circuit::gate::Gate;
use crate::ir::circuit::observable::Observable;
use crate::support::diagnostic::Fault;
use crate::support::error::Result;
use crate::support::limits;

impl Builder {
    /// Applies exp(-i angle/2 H) exactly, on any number of qubits.
    pub fn evolve_sum(&mut self, angle: &Expr, generator: &Observable) -> Result<()> {
        self.evolve_weighted(angle, &[(1.0.into(), generator)])
    }

    /// The same, where H is the sum of each observable times a weight that may depend on inputs and params.
    pub fn evolve_weighted(&mut self, angle: &Expr, summands: &[(Expr, &Observable)]) -> Result<()> {
        let (angle, sum) = (self.angle(angle)?, self.weighted(summands)?);
        self.unroll(&sum, |draft| draft.generator(&sum).and_then(|it| draft.evolve_under(angle, &it)))
    }

    /// Applies the Trotter product that approaches exp(-i angle/2 H) for that sum. In each of its `steps`, the
    /// evolutions under the summands act in their order. `order` is 1, or even for Suzuki's symmetric products.
    pub fn trotter(
        &mut self,
        angle: &Expr,
        summands: &[(Expr, &Observable)],
        steps: usize,
        order: usize,
    ) -> Result<()> {
        let (angle, sum) = (self.angle(angle)?, self.weighted(summands)?);
        self.unroll(&sum, |draft| {
            let each = sum.chunks(1).map(|summand| draft.generator(&summand.to_vec()));
            let summands = each.collect::<Result<Vec<_>, _>>()?;
            draft.trotter(angle, &summands, steps, order)
        })
    }

    /// Applies a fermionic excitation. It is the rotation by half the angle that takes the state in which the qubits
    /// `from` are 1 and as many qubits `to` are 0 towards the reverse. The angle changes its sign where an odd number
    /// of the qubits `between` are 1, as the Jordan-Wigner encoding demands.
    pub fn excitation(
        &mut self,
        angle: &Expr,
        from: &[usize],
        to: &[usize],
        between: &[usize],
    ) -> Result<()> {
        let qubits = self.qubits(&[from, to, between].concat())?;
        if from.is_empty() || from.len() != to.len() {
            let (from, to) = (from.len(), to.len());
            let fault = Fault::new(format!("an excitation cannot take {from} fermions to {to} modes"));
            return Err(fault.hint("both lists need the same length, of at least 1").into());
        }
        if from.len() > limits::EXCITED_FERMIONS {
            return Err(Fault::limit("too many fermions in one excitation", limits::EXCITED_FERMIONS).into());
        }
        let (modes, between) = qubits.split_at(2 * from.len());
        let terms = evolution::excitation(&modes[..from.len()], &modes[from.len()..], between);
        self.evolve_sum(angle, &Observable { terms })
    }

    /// Applies a unitary whose entries, given row by row, may depend on inputs and params. `imaginary` may be empty.
    /// The first qubit is the least significant. A call whose values do not make it unitary fails.
    pub fn symbolic_unitary(&mut self, real: &[Expr], imaginary: &[Expr], qubits: &[usize]) -> Result<()> {
        let (real, imaginary, qubits) = (self.angles(real)?, self.angles(imaginary)?, self.qubits(qubits)?);
        self.write(2 + real.len(), |draft| {
            draft.budget.grant(0, (real.len() * real.len().isqrt()) as u64);
            let (operator, entries) = draft.symbolic_unitary(&real, &imaginary)?;
            check_count("unitary", "qubit", real.len().ilog2() as usize / 2, qubits.len())?;
            draft.gate(Gate::new(operator, &entries, &qubits))
        })
    }

    /// Adds one output: the sum of each observable's expectation in the final state, times a weight that may depend
    /// on inputs and params.
    pub fn expect_weighted(&mut self, summands: &[(Expr, &Observable)]) -> Result<()> {
        let sum = self.weighted(summands)?;
        self.write(1, |draft| draft.expect(sum, false))
    }

    /// The same output, of the state at this point, which must be outside blocks.
    pub fn snapshot_expect_weighted(&mut self, summands: &[(Expr, &Observable)]) -> Result<()> {
        let sum = self.weighted(summands)?;
        self.write(1, |draft| draft.expect(sum, true))
    }

    /// Adds one output: the probability of finding `qubits` in the state with these amplitudes, which are given as to
    /// [`Builder::prepare`].
    pub fn overlap(&mut self, real: &[Expr], imaginary: &[Expr], qubits: &[usize]) -> Result<()> {
        let (real, imaginary) = (self.angles(real)?, self.angles(imaginary)?);
        let state = Prepare { qubits: self.qubits(qubits)?, real, imaginary };
        self.write(1 + state.real.len(), |draft| draft.overlap(state))
    }

    fn weighted(&self, summands: &[(Expr, &Observable)]) -> Result<WeightedSum, Fault> {
        summands.iter().map(|(weight, it)| Ok((self.angle(weight)?, it.terms.clone()))).collect()
    }

    /// Adds gates that the sum unrolls to, or none. They get a budget of their own, beside what was written out.
    fn unroll(&self, sum: &WeightedSum, add: impl FnOnce(&mut Draft) -> Result<(), Fault>) -> Result<()> {
        let terms = || sum.iter().flat_map(|(_, terms)| terms);
        let size: u64 = terms().map(|term| 8 + term.factors.len() as u64).sum();
        self.write(0, |draft| {
            let (mark, outer) = (draft.mark(), std::mem::take::<Budget>(&mut draft.budget));
            draft
                .budget
                .grant(size, 32 * size + limits::STEPS + evolution::commutation_steps(terms().count()));
            let added = add(draft).inspect_err(|_| draft.circuit.body.truncate(mark));
            draft.budget = outer;
            added
        })
    }
}

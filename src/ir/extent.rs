//! How many qubits a circuit touches, and how large its outputs can be.

use super::channels::Channel;
use super::circuit::inspect::walk;
use super::circuit::output::{Output, PartForm, Term};
use super::circuit::{Circuit, Instruction};

impl Circuit {
    /// The number of qubits that a gate or a `prepare` acts on. The others stay 0, and take no memory.
    pub fn used_qubits(&self) -> usize {
        let mut used = vec![false; self.qubits];
        walk(&self.body, &mut |instruction| match instruction {
            Instruction::Gate(gate) if gate.channel().is_some_and(Channel::is_readout_error) => {}
            Instruction::Gate(gate) => gate.qubits().for_each(|qubit| used[qubit as usize] = true),
            Instruction::Prepare(it) => it.qubits.iter().for_each(|qubit| used[*qubit as usize] = true),
            _ => {}
        });
        used.into_iter().filter(|used| *used).count()
    }

    /// A bound on the size of every output, to which their rounding errors are proportional: the largest
    /// sum of an observable's absolute weights, with a probability counted as 1, and so is a weight that depends
    /// on an input or a param.
    pub fn output_bound(&self) -> f64 {
        let size = |terms: &[Term]| terms.iter().map(|term| term.weight.abs()).sum::<f64>();
        let of_part =
            |form: &PartForm| if let PartForm::Weighted(_, terms) = form { size(terms) } else { 1.0 };
        let bound = |(at, output): (usize, &Output)| match output {
            Output::Expect(terms) => {
                size(terms) + self.parts_of(at).iter().map(|it| of_part(&it.form)).sum::<f64>()
            }
            Output::Probs(_) => 1.0,
        };
        self.outputs.iter().enumerate().map(bound).fold(0.0, f64::max)
    }
}

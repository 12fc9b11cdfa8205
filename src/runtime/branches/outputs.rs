//! A circuit's outputs in finished branches. The device reads the qubits in a state, and the others are known.

use super::Machine;
use super::branch::Branch;
use super::calls::CallTask;
use crate::compile::reduce::{observable_term, spread};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::output::{Factor, Output, Term};
use crate::ir::job::Readout;
use crate::support::bits::BitSet;
use crate::support::error::Result;

impl Machine<'_> {
    /// Adds each branch's outputs, times its weight, to its sample's `width` sums.
    pub(super) fn add_outputs(
        &mut self,
        outputs: &[Output],
        branches: &mut [Branch],
        sums: &mut [f64],
        width: usize,
    ) -> Result<()> {
        let (qubits, numbers) = self.read(outputs, branches)?;
        let each = numbers.len() / branches.len();
        for (row, branch) in branches.iter().enumerate() {
            let sums = &mut sums[branch.sample * width..][..width];
            add_row(outputs, (&qubits, &numbers[row * each..][..each]), branch, branch.weight, sums);
        }
        Ok(())
    }

    /// The qubits of the branches' states, and each branch's readout of the outputs on those.
    pub(super) fn read(
        &mut self,
        outputs: &[Output],
        branches: &mut [Branch],
    ) -> Result<(Vec<Qubit>, Vec<f64>)> {
        Ok(if branches.iter().any(|branch| branch.view.is_some()) {
            let called = self.call(CallTask::default(), branches, |qubits| readout(outputs, qubits))?;
            (called.qubits, called.answer.readout)
        } else {
            (Vec::new(), vec![1.0; branches.len() * readout(outputs, &[]).width()])
        })
    }
}

/// Adds a multiple of a branch's outputs, given its row of what [`Machine::read`] gave. It ignores the frame.
pub(super) fn add_row(
    outputs: &[Output],
    (qubits, numbers): (&[Qubit], &[f64]),
    branch: &Branch,
    weight: f64,
    mut sums: &mut [f64],
) {
    let (mut terms, mut marginals) = numbers.split_at(terms(outputs).count());
    for output in outputs {
        let sums = sums.split_off_mut(..output.width()).unwrap_or_default();
        match output {
            Output::Expect(own) => {
                for (term, inside) in own.iter().zip(terms.split_off(..own.len()).unwrap_or_default()) {
                    sums[0] += weight * term.weight * inside * outside(term, &branch.ones, qubits);
                }
            }
            Output::Probs(own) => {
                let (inside, known) = outcome_places(own, &branch.ones, qubits);
                let shares = marginals.split_off(..1 << inside.len()).unwrap_or_default();
                spread(&inside).zip(shares).for_each(|(at, share)| sums[known | at] += weight * share);
            }
        }
    }
}

/// Of a distribution of the `listed` qubits: the places of those among `qubits`, and the outcome of the others.
pub(crate) fn outcome_places(listed: &[Qubit], ones: &BitSet, qubits: &[Qubit]) -> (Vec<u8>, usize) {
    let (inside, outside): (Vec<u8>, Vec<u8>) =
        (0..listed.len() as u8).partition(|place| qubits.contains(&listed[usize::from(*place)]));
    let is_one = |place: &&u8| ones.get(listed[usize::from(**place)]);
    (inside, outside.iter().filter(is_one).map(|place| 1 << place).sum())
}

/// The numbers in one branch's readout, but for large marginals, which its state outweighs.
pub(super) fn readout_width(outputs: &[Output]) -> usize {
    terms(outputs).count() + outputs.len()
}

fn terms(outputs: &[Output]) -> impl Iterator<Item = &Term> {
    outputs.iter().flat_map(|output| match output {
        Output::Expect(terms) => &terms[..],
        Output::Probs(_) => &[],
    })
}

/// The part of each term and each marginal that concerns these qubits.
pub(crate) fn readout(outputs: &[Output], qubits: &[Qubit]) -> Readout {
    let place = |qubit: &Qubit| qubits.iter().position(|own| own == qubit).map(|place| place as Qubit);
    let term = |term: &Term| {
        observable_term(term.factors.iter().filter_map(|(qubit, factor)| Some((place(qubit)?, *factor))))
    };
    let marginal = |output: &Output| match output {
        Output::Expect(_) => None,
        Output::Probs(own) => Some(own.iter().filter_map(place).collect()),
    };
    Readout {
        terms: terms(outputs).map(term).collect(),
        marginals: outputs.iter().filter_map(marginal).collect(),
        entries: Vec::new(),
    }
}

/// The product of the term's factors on other qubits than these, of which `ones` are at 1.
pub(crate) fn outside(term: &Term, ones: &BitSet, qubits: &[Qubit]) -> f64 {
    let value = |&(qubit, factor): &(Qubit, Factor)| match (factor, ones.get(qubit)) {
        (Factor::Z | Factor::P0, false) | (Factor::P1, true) => 1.0,
        (Factor::Z, true) => -1.0,
        _ => 0.0,
    };
    term.factors.iter().filter(|(qubit, _)| !qubits.contains(qubit)).map(value).product()
}

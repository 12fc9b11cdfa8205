//! Adds outputs to a draft, those that depend on its values too.

use super::draft::{Draft, check_amplitudes};
use super::evolution::WeightedSum;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::output::{Output, PartForm, SymbolicPart, Term};
use crate::ir::circuit::{Instruction, Prepare};
use crate::support::diagnostic::Fault;

impl Draft {
    /// Adds an output, which a snapshot takes from the state at this point.
    pub fn output(&mut self, output: Output, forms: Vec<PartForm>, is_snapshot: bool) -> Result<(), Fault> {
        let place = self.circuit.outputs.len() as u32;
        let qubits = Vec::from_iter(output.qubits().chain(forms.iter().flat_map(PartForm::qubits)));
        qubits.iter().max().map(|last| self.circuit.qubit(*last as usize)).transpose()?;
        if is_snapshot {
            if self.branches + self.modified > 0 {
                let fault = Fault::new("a snapshot cannot be modified, or depend on a measurement");
                return Err(fault.hint("every run must come to it exactly once, so move it out of the block"));
            }
            self.push(Instruction::Snapshot { output: place }, 1)?;
            qubits.into_iter().for_each(|qubit| self.touch(qubit));
        }
        self.circuit.outputs.push(output);
        self.circuit.parts.extend(forms.into_iter().map(|form| SymbolicPart { output: place, form }));
        Ok(())
    }

    pub fn expect(&mut self, sum: WeightedSum, is_snapshot: bool) -> Result<(), Fault> {
        let (mut own, mut forms) = (Vec::new(), Vec::new());
        for (weight, terms) in sum {
            let Angle::Constant(weight) = weight else {
                forms.push(PartForm::Weighted(weight, terms));
                continue;
            };
            own.extend(terms.into_iter().map(|term| Term { weight: weight * term.weight, ..term }));
        }
        if own.iter().any(|term| !term.weight.is_finite()) {
            return Err(Fault::new("the observable's weights are not finite"));
        }
        self.output(Output::Expect(own), forms, is_snapshot)
    }

    pub fn overlap(&mut self, state: Prepare) -> Result<(), Fault> {
        if self.branches + self.modified > 0 {
            let fault = Fault::new("`overlap` cannot be modified, or depend on a measurement");
            return Err(fault.hint("it reads the final state, so move it out of the block"));
        }
        check_amplitudes(&state, "overlap")?;
        self.budget.store(2 + (state.real.len() + state.imaginary.len()) as u64 / 6)?;
        self.output(Output::Expect(Vec::new()), vec![PartForm::Overlap(state)], false)
    }
}

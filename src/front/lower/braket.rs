//! Braket's noise pragmas, as channels of the table.

use smallvec::SmallVec;

use super::Lowerer;
use super::call::CallEffect;
use super::report::{At, Lowered};
use super::types::Scalar;
use crate::front::build::draft::check_count;
use crate::front::syntax::ast::Expression;
use crate::ir::channels::{self, Channel, ChannelDef};
use crate::ir::circuit::expr::Angle::{self, Constant};
use crate::ir::circuit::expr::Binary;
use crate::ir::circuit::gate::Operator;
use crate::support::diagnostic::Fault;

/// Braket's name for each channel, and the table's.
const NAMES: [(&str, &str); 9] = [
    ("bit_flip", "bit_flip"),
    ("phase_flip", "phase_flip"),
    ("pauli_channel", "pauli_channel"),
    ("depolarizing", "depolarize"),
    ("two_qubit_depolarizing", "depolarize2"),
    ("two_qubit_dephasing", "phase_flip2"),
    ("amplitude_damping", "amplitude_damp"),
    ("generalized_amplitude_damping", "generalized_amplitude_damp"),
    ("phase_damping", "phase_damp"),
];

impl<'a> Lowerer<'a> {
    /// What the pragma does, and to how many qubits.
    pub(super) fn braket_noise<'s>(
        &mut self,
        name: &'a str,
        arguments: &[Expression<'a>],
    ) -> Lowered<'a, (CallEffect<'s, 'a>, usize)> {
        if let ("kraus", [matrices]) = (name, arguments) {
            return self.kraus(matrices).map(|(operator, qubits)| (CallEffect::Reversed(operator), qubits));
        }
        let mut strengths = SmallVec::<[Angle; 4]>::new();
        for argument in arguments {
            let value = self.eval_for(Scalar::FLOAT, argument)?;
            strengths.push(self.real(value).and_then(|real| real.angle()).at(argument.span)?);
        }
        let definition = definition(name).at(name)?;
        check_count(name, "strength", definition.strengths.len(), strengths.len()).at(name)?;
        if name == "generalized_amplitude_damping" {
            // Braket gives the share of the ground state, and the table that of the excited one.
            check_probability(name, strengths[1]).at(arguments[1].span)?;
            strengths[1] = self.draft.binary(Binary::Subtract, Constant(1.0), strengths[1]).at(name)?;
        }
        Ok((CallEffect::Gate(Operator::Channel(Channel::Standard(definition)), strengths), definition.qubits))
    }
}

fn definition(name: &str) -> Result<&'static ChannelDef, Fault> {
    NAMES.iter().find(|(braket, _)| *braket == name).and_then(|(_, own)| channels::find(own)).ok_or_else(
        || {
            let known = NAMES.iter().map(|(braket, _)| *braket).chain(["kraus"]);
            let fault = Fault::new(format!("Braket has no noise called `{name}`"));
            fault.hint(format!("it has {}", Vec::from_iter(known.clone()).join(", "))).suggest(name, known)
        },
    )
}

fn check_probability(name: &str, probability: Angle) -> Result<(), Fault> {
    match probability {
        Constant(p) if !(0.0..=1.0).contains(&p) => {
            Err(Fault::new(format!("in `{name}`, the probability is {p}, but must lie between 0 and 1")))
        }
        _ => Ok(()),
    }
}

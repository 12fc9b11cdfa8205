//! Braket's noise pragmas, as channels of the table.

use smallvec::SmallVec;

use super::Lowerer;
use super::call::CallEffect;
use super::report::{At, Lowered};
use super::types::Scalar;
use crate::front::build::draft::{Draft, check_count};
use crate::front::syntax::ast::Expression;
use crate::ir::channels::{self, Channel, ChannelDef};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle::{self, Constant};
use crate::ir::circuit::expr::{Binary, Unary};
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::named::AUXILIARY;
use crate::support::diagnostic::Fault;
use crate::support::linalg::C64;

/// Braket's name for each channel, and the table's.
const NAMES: [(&str, &str); 8] = [
    ("bit_flip", "bit_flip"),
    ("phase_flip", "phase_flip"),
    ("pauli_channel", "pauli_channel"),
    ("depolarizing", "depolarize"),
    ("two_qubit_depolarizing", "depolarize2"),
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
        if name == "two_qubit_dephasing" {
            check_count(name, "strength", 1, strengths.len()).at(name)?;
            check_probability(name, strengths[0], 0.75).at(arguments[0].span)?;
            return Ok((CallEffect::PairDephasing(strengths[0]), 2));
        }
        let definition = definition(name).at(name)?;
        check_count(name, "strength", definition.strengths.len(), strengths.len()).at(name)?;
        if name == "generalized_amplitude_damping" {
            // Braket gives the share of the ground state, and the table that of the excited one.
            check_probability(name, strengths[1], 1.0).at(arguments[1].span)?;
            strengths[1] = self.draft.binary(Binary::Subtract, Constant(1.0), strengths[1]).at(name)?;
        }
        Ok((CallEffect::Gate(Operator::Channel(Channel::Standard(definition)), strengths), definition.qubits))
    }

    /// Z on the first qubit, on the second or on both, each with a third of the probability.
    pub(super) fn dephase_pair(
        &mut self,
        name: &'a str,
        probability: Angle,
        pair: &[Qubit],
    ) -> Lowered<'a, ()> {
        let Constant(p) = probability else {
            return self.named(name, AUXILIARY, pair, true, |this| {
                flip_phases(&mut this.draft, probability, pair).at(name)
            });
        };
        let entry = |i: usize| {
            let (string, row, column) = (i / 16, i / 4 % 4, i % 4);
            let sign = if (string & row).count_ones() % 2 == 0 { 1.0 } else { -1.0 };
            let size = if string == 0 { 1.0 - p } else { p / 3.0 }.sqrt();
            C64::from(if row == column { sign * size } else { 0.0 })
        };
        let channel = self.draft.kraus(4, &Vec::from_iter((0..64).map(entry))).at(name)?;
        self.draft.gate(Gate::new(Operator::Channel(channel), &[], pair)).at(name)
    }
}

/// The same for a probability p that comes with each run. The three errors strike independently, each with the
/// probability q for which (1 - 2q)^2 = 1 - 4p/3. That of both qubits is one of their parity.
fn flip_phases(draft: &mut Draft, probability: Angle, pair: &[Qubit]) -> Result<(), Fault> {
    let lost = draft.binary(Binary::Divide, probability, Constant(0.75))?;
    let kept = draft.binary(Binary::Subtract, Constant(1.0), lost)?;
    let root = draft.unary(Unary::Sqrt, kept)?;
    let twice = draft.binary(Binary::Subtract, Constant(1.0), root)?;
    let q = draft.binary(Binary::Divide, twice, Constant(2.0))?;
    let operator = Operator::Channel(Channel::Standard(definition("phase_flip")?));
    let (flip, parity) =
        (|qubit| Gate::new(operator.clone(), &[q], &[qubit]), || Gate::standard("cx", &[], pair));
    [flip(pair[0]), flip(pair[1]), parity(), flip(pair[1]), parity()]
        .into_iter()
        .try_for_each(|it| draft.gate(it))
}

fn definition(name: &str) -> Result<&'static ChannelDef, Fault> {
    NAMES.iter().find(|(braket, _)| *braket == name).and_then(|(_, own)| channels::find(own)).ok_or_else(
        || {
            let known = NAMES.iter().map(|(braket, _)| *braket).chain(["two_qubit_dephasing", "kraus"]);
            let fault = Fault::new(format!("Braket has no noise called `{name}`"));
            fault.hint(format!("it has {}", Vec::from_iter(known.clone()).join(", "))).suggest(name, known)
        },
    )
}

fn check_probability(name: &str, probability: Angle, most: f64) -> Result<(), Fault> {
    match probability {
        Constant(p) if !(0.0..=most).contains(&p) => {
            Err(Fault::new(format!("in `{name}`, the probability is {p}, but must lie between 0 and {most}")))
        }
        _ => Ok(()),
    }
}

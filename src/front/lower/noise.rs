//! Noise channels, and the names that noise models match.

use super::Lowerer;
use super::report::{At, Lowered};
use super::value::Value;
use crate::front::syntax::ast::{Expression, NamedBlock};
use crate::ir::circuit::gate::Operator;
use crate::ir::circuit::inspect::{check_distinct, walk};
use crate::ir::circuit::named::SWITCHED;
use crate::ir::circuit::{Instruction, Qubit};
use crate::support::diagnostic::Fault;

/// A `readout_error` as it was written, with its qubit and its place in the circuit's body.
pub(super) type WrittenReadoutError<'a> = (&'a str, Qubit, usize);

impl<'a> Lowerer<'a> {
    /// The channel of a list of matrices, and how many qubits it acts on.
    pub(super) fn kraus(&mut self, matrices: &Expression<'a>) -> Lowered<'a, (Operator, usize)> {
        let value = self.eval(matrices)?;
        let (shape, elements) = self.rectangular(&value).at(matrices.span)?;
        if !matches!(shape[..], [_, rows, columns] if rows == columns) {
            let fault = format!("`kraus` takes a list of square matrices, but this has the shape {shape:?}");
            let hint = "write their rows, as in `[[[1, 0], [0, 0]], [[0, 1], [0, 0]]]`";
            return Err(Fault::new(fault).hint(hint)).at(matrices.span);
        }
        let entries = elements.iter().map(Value::complex).collect::<Result<Vec<_>, _>>();
        let channel = entries.and_then(|entries| self.draft.kraus(shape[1], &entries)).at(matrices.span)?;
        Ok((Operator::Channel(channel), shape[1].ilog2() as usize))
    }

    /// Runs `inner` as one operation of this name.
    pub(super) fn named(
        &mut self,
        span: &'a str,
        name: &str,
        qubits: &[Qubit],
        whole: bool,
        inner: impl FnOnce(&mut Self) -> Lowered<'a, ()>,
    ) -> Lowered<'a, ()> {
        // Under `ctrl` or `pow` it becomes another operation.
        if self.phase_matters > 0 {
            return inner(self);
        }
        let run = self.draft.open_run(name, qubits, whole).at(span)?;
        let result = inner(self);
        result.and(self.draft.close_run(run).at(span))
    }

    pub(super) fn named_block(&mut self, span: &'a str, block: &NamedBlock<'a>) -> Lowered<'a, ()> {
        let qubits = self.qubits(&block.operands)?;
        check_distinct(&qubits).at(span)?;
        self.named(span, block.name, &qubits, block.whole, |this| this.outside_loops(&block.body))
    }

    /// Leaves a place for a model's `delay` error on each operand, or on every qubit if there is none.
    pub(super) fn delay(&mut self, span: &'a str, operands: &[Expression<'a>]) -> Lowered<'a, ()> {
        let values = self.operands(operands)?;
        let is_chosen = values.iter().any(|value| matches!(value, Value::Alternatives(_)));
        let name = if is_chosen { format!("{SWITCHED}delay") } else { "delay".to_owned() };
        let qubits = match &values[..] {
            // A model with errors for it is refused, whichever qubit it is.
            [first, ..] if is_chosen => self.all_qubits(&[first.first_alternative().clone()]).at(span)?,
            [] if self.draft.has_too_many_runs() => return Ok(()),
            [] => (0..self.draft.circuit.qubits as Qubit).collect(),
            values => self.all_qubits(values).at(span)?,
        };
        qubits.into_iter().try_for_each(|qubit| {
            self.draft.open_run(&name, &[qubit], true).and_then(|run| self.draft.close_run(run)).at(span)
        })
    }

    /// Warns of each `readout_error` whose qubit nothing reads afterwards.
    pub(super) fn check_readout_errors(&mut self) {
        let circuit = &self.draft.circuit;
        if self.readout_errors.is_empty() || !self.errors.is_empty() || !circuit.shows_registers() {
            return;
        }
        let mut last_reading = vec![0; circuit.qubits];
        for (place, statement) in circuit.body.iter().enumerate() {
            walk(std::slice::from_ref(statement), &mut |instruction| match instruction {
                Instruction::Measure { qubit, .. } | Instruction::Postselect { qubit, .. } => {
                    last_reading[*qubit as usize] = place
                }
                Instruction::Snapshot { output } => circuit.outputs[*output as usize]
                    .qubits()
                    .for_each(|qubit| last_reading[qubit as usize] = place),
                _ => {}
            });
        }
        for (output, _) in circuit.outputs.iter().zip(circuit.snapshot_numbers()).filter(|it| it.1.is_none())
        {
            output.qubits().for_each(|qubit| last_reading[qubit as usize] = usize::MAX);
        }
        for (span, qubit, place) in std::mem::take(&mut self.readout_errors) {
            if last_reading[qubit as usize] <= place {
                let fault = Fault::new(format!("nothing reads qubit {qubit} after this `readout_error`"));
                self.warn(span, fault.hint("it spoils only later readings, so put it before `measure`"));
            }
        }
    }
}

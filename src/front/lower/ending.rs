//! OpenQASM's `end`. Where a measurement decides it, it sets a hidden bit that guards all that follows.

use super::Lowerer;
use super::report::{At, Failure, Lowered};
use super::value::Value;
use crate::ir::circuit::classical::{Classical, ClassicalOp};
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::{Bit, Instruction};

#[derive(Default)]
pub(super) struct Ending {
    /// The length of the circuit's body where every run has ended.
    pub certain_at: Option<usize>,
    flag: Option<Bit>,
    /// How many times an `end` has been reached that only some runs come to.
    pub possible: usize,
}

impl<'a> Lowerer<'a> {
    pub(super) fn end(&mut self, span: &'a str) -> Lowered<'a, ()> {
        if self.draft.branches == 0 {
            self.ending.certain_at.get_or_insert(self.draft.mark());
            return Err(Failure::REPORTED);
        }
        let flag = match self.ending.flag {
            Some(flag) => flag,
            None => self.draft.add_bits(None, 1).at(span)?.start,
        };
        self.ending.flag = Some(flag);
        self.ending.possible += 1;
        self.store(vec![flag], Value::Int(1)).at(span)
    }

    /// Drops or guards what follows each `end`, and hides the registers that are not outputs.
    pub(super) fn close_circuit(&mut self) {
        let circuit = &mut self.draft.circuit;
        let Ending { certain_at, flag, .. } = self.ending;
        circuit.body.truncate(certain_at.unwrap_or(usize::MAX));
        if let Some(flag) = flag {
            guard(&mut circuit.body, flag);
        }
        let has_outputs = !self.outputs.is_empty();
        if has_outputs {
            circuit.registers = std::mem::take(&mut self.outputs);
        }
        if !(has_outputs || certain_at.is_some() || flag.is_some()) || circuit.qubits == 0 {
            return;
        }
        // Samples show the registers only of a circuit that has a measurement, so it gets one that never runs.
        let mut measures = false;
        walk(&circuit.body, &mut |instruction| {
            measures |= matches!(instruction, Instruction::Measure { .. })
        });
        if let Some(register) = circuit.registers.first().filter(|_| !measures) {
            let then = vec![Instruction::Measure { qubit: 0, bit: register.first }];
            circuit.body.push(Instruction::If {
                condition: Box::new(Classical::Constant(0.into())),
                then,
                otherwise: Vec::new(),
            });
        }
    }
}

/// Makes what follows an `end` depend on the flag being 0, and returns whether the block has an `end`.
fn guard(body: &mut Vec<Instruction>, flag: Bit) -> bool {
    let join = |op, left, right| Classical::Binary(op, Box::new(left), Box::new(right));
    let running = || {
        join(
            ClassicalOp::Equal,
            Classical::Bits { bits: vec![flag], signed: false },
            Classical::Constant(0.into()),
        )
    };
    let mut runs = vec![Vec::new()];
    for mut instruction in std::mem::take(body) {
        let is_end = matches!(&instruction, Instruction::Assign { bits, .. } if *bits == [flag]);
        let may_end = match &mut instruction {
            Instruction::If { then, otherwise, .. } => guard(then, flag) | guard(otherwise, flag),
            Instruction::While { condition, body } => {
                let may_end = guard(body, flag);
                if may_end {
                    **condition = join(ClassicalOp::And, running(), Classical::clone(condition));
                }
                may_end
            }
            _ => is_end,
        };
        runs.last_mut().into_iter().zip([instruction]).for_each(|(run, instruction)| run.push(instruction));
        runs.extend(may_end.then(Vec::new));
        if is_end {
            break;
        }
    }
    let may_end = runs.len() > 1;
    *body = runs.remove(0);
    let guarded = |then| Instruction::If { condition: Box::new(running()), then, otherwise: Vec::new() };
    body.extend(runs.into_iter().filter(|run| !run.is_empty()).map(guarded));
    may_end
}

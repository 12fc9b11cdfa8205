//! Finds the measurements that exact outputs ignore: those whose qubit and bit nothing later uses.

use super::access::is_readout_error;
use crate::compile::reduce::is_idle;
use crate::ir::circuit::Instruction;
use crate::ir::circuit::output::Output;
use crate::support::bits::BitSet;
use crate::support::interrupt;

/// The body's snapshots take their `outputs` from this list.
pub(super) fn without_unused_measurements(body: &[Instruction], outputs: &[Output]) -> Vec<Instruction> {
    Liveness { outputs, ..Liveness::default() }.prune(body)
}

/// What the rest of the circuit uses.
#[derive(Clone, Default)]
struct Liveness<'a> {
    outputs: &'a [Output],
    qubits: BitSet,
    bits: BitSet,
}

impl Liveness<'_> {
    /// Goes from the end of `body` to its start.
    fn prune(&mut self, body: &[Instruction]) -> Vec<Instruction> {
        let mut kept: Vec<_> = body.iter().rev().filter_map(|instruction| self.pass(instruction)).collect();
        kept.reverse();
        kept
    }

    fn pass(&mut self, instruction: &Instruction) -> Option<Instruction> {
        interrupt::poll();
        match instruction {
            Instruction::Measure { qubit, bit } if !self.qubits.get(*qubit) && !self.bits.get(*bit) => {
                return None;
            }
            Instruction::Measure { bit, .. } => self.bits.set(*bit, false),
            Instruction::Assign { bits, .. } => bits.iter().for_each(|bit| self.bits.set(*bit, false)),
            Instruction::If { condition, then, otherwise } => {
                let mut other = self.clone();
                let (then, otherwise) = (self.prune(then), other.prune(otherwise));
                self.qubits.add(&other.qubits);
                self.bits.add(&other.bits);
                condition.for_each_bit(&mut |bit| self.bits.set(bit, true));
                return Some(Instruction::If { condition: condition.clone(), then, otherwise });
            }
            _ => {}
        }
        self.mark(instruction);
        Some(instruction.clone())
    }

    /// Everything in a loop counts as used, since its body may come again.
    fn mark(&mut self, instruction: &Instruction) {
        let (read, blocks): (_, [&[Instruction]; 2]) = match instruction {
            Instruction::Gate(gate) => {
                let idles = is_readout_error(gate) || is_idle(gate);
                return gate.qubits().filter(|_| !idles).for_each(|qubit| self.qubits.set(qubit, true));
            }
            Instruction::Measure { qubit, .. }
            | Instruction::Reset { qubit }
            | Instruction::Postselect { qubit, .. } => {
                return self.qubits.set(*qubit, true);
            }
            Instruction::Snapshot { output } => {
                return self.outputs[*output as usize]
                    .qubits()
                    .for_each(|qubit| self.qubits.set(qubit, true));
            }
            Instruction::Prepare(_) => return,
            Instruction::Assign { value, .. } => (value, [&[], &[]]),
            Instruction::If { condition, then, otherwise } => (condition, [then, otherwise]),
            Instruction::While { condition, body } => (condition, [body, &[]]),
        };
        read.for_each_bit(&mut |bit| self.bits.set(bit, true));
        blocks.into_iter().flatten().for_each(|inner| self.mark(inner));
    }
}

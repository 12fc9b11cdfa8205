//! Takes off the end of a circuit in which basis states are only permuted, which the host does to measured qubits.

use super::Operation;
use crate::compile::dynamic::access::{DIAGONAL, Wire, for_each_access};
use crate::compile::reduce::Tail;
use crate::ir::circuit::Instruction;
use crate::support::bits::BitSet;
use crate::support::interrupt;

/// The operations that stay, and the tail with the measurements that must follow it.
pub(super) fn peel(operations: Vec<Operation>) -> (Vec<Operation>, Vec<Instruction>) {
    let (mut staying, mut tail) = (Vec::new(), Vec::new());
    // What the operations that stay use, and the bits that the tail uses.
    let (mut qubits, mut bits, mut tail_bits) = (BitSet::default(), BitSet::default(), BitSet::default());
    let mut permuted = BitSet::default();
    for operation in operations.into_iter().rev() {
        let Operation::Instruction(instruction) = operation else { continue };
        interrupt::poll();
        let (mut is_last, mut is_diagonal) = (true, true);
        for_each_access(&instruction, |wire, access| match wire {
            Wire::Qubit(qubit) => {
                (is_last, is_diagonal) = (is_last && !qubits.get(qubit), is_diagonal && access == DIAGONAL)
            }
            Wire::Bit(bit) => is_last &= !bits.get(bit) && !tail_bits.get(bit),
            Wire::Survival => {}
        });
        match &instruction {
            Instruction::Gate(_) if is_last && is_diagonal => {}
            Instruction::Gate(gate) if is_last && Tail::of(std::slice::from_ref(gate)).is_some() => {
                gate.qubits().for_each(|qubit| permuted.set(qubit, true));
                tail.push(instruction);
            }
            Instruction::Measure { bit, .. } if is_last => {
                tail_bits.set(*bit, true);
                tail.push(instruction);
            }
            _ => {
                for_each_access(&instruction, |wire, _| match wire {
                    Wire::Qubit(qubit) => qubits.set(qubit, true),
                    Wire::Bit(bit) => bits.set(bit, true),
                    Wire::Survival => {}
                });
                staying.push(Operation::Instruction(instruction));
            }
        }
    }
    staying.reverse();
    tail.reverse();
    let is_early =
        |it: &mut Instruction| matches!(it, Instruction::Measure { qubit, .. } if !permuted.get(*qubit));
    staying.extend(tail.extract_if(.., is_early).map(Operation::Instruction));
    (staying, tail)
}

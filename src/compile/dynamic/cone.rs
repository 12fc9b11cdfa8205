//! Drops the gates, channels and resets that nothing which is read can feel.

use crate::ir::channels::Channel;
use crate::ir::circuit::Instruction;
use crate::ir::circuit::inspect::walk;
use crate::support::bits::BitSet;
use crate::support::interrupt;

/// Goes from the end of `body`, where the states of the `needed` qubits matter, to its start.
pub(super) fn within_light_cone(body: &[Instruction], needed: &mut BitSet) -> Vec<Instruction> {
    let mut kept: Vec<_> = body.iter().rev().filter_map(|instruction| pass(instruction, needed)).collect();
    kept.reverse();
    kept
}

fn pass(instruction: &Instruction, needed: &mut BitSet) -> Option<Instruction> {
    interrupt::poll();
    match instruction {
        Instruction::Gate(gate) if gate.channel().is_some_and(Channel::is_readout_error) => {}
        Instruction::Gate(gate) if !gate.qubits().any(|qubit| needed.get(qubit)) => return None,
        Instruction::Reset { qubit } if !needed.get(*qubit) => return None,
        Instruction::Reset { qubit } => needed.set(*qubit, false),
        Instruction::If { condition, then, otherwise } => {
            let mut other = needed.clone();
            let (then, otherwise) =
                (within_light_cone(then, needed), within_light_cone(otherwise, &mut other));
            needed.add(&other);
            return Some(Instruction::If { condition: condition.clone(), then, otherwise });
        }
        // All of a loop is kept, since its body may come again.
        _ => walk(std::slice::from_ref(instruction), &mut |inner| match inner {
            Instruction::Gate(gate) => gate.qubits().for_each(|qubit| needed.set(qubit, true)),
            Instruction::Measure { qubit, .. } => needed.set(*qubit, true),
            _ => {}
        }),
    }
    Some(instruction.clone())
}

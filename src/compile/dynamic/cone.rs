//! Drops the gates, channels and resets that nothing which is read can feel.

use super::Segment;
use crate::compile::reduce::Tail;
use crate::compile::trajectories::NoiseSource;
use crate::ir::channels::Channel;
use crate::ir::circuit::Instruction;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::inspect::walk;
use crate::support::bits::BitSet;
use crate::support::interrupt;

/// Goes from the end of `body`, where the states of the `needed` qubits matter, to its start.
pub(super) fn within_light_cone(body: &[Instruction], needed: &mut BitSet) -> Vec<Instruction> {
    let mut kept: Vec<_> = body.iter().rev().filter_map(|instruction| pass(instruction, needed)).collect();
    kept.reverse();
    kept
}

/// Drops the diagonal gates after which basis states are only permuted, in a segment that ends in measurements.
pub(super) fn drop_trailing_phases(segment: &mut Segment, sources: &[NoiseSource]) {
    let (mut mixed, mut kept) = (BitSet::default(), Vec::new());
    for (gate, source) in segment.gates.drain(..).zip(segment.sources.drain(..)).rev() {
        let is_trailing = !gate.qubits().any(|qubit| mixed.get(qubit));
        let tail = (is_trailing && source.is_none()).then(|| Tail::of(std::slice::from_ref(&gate))).flatten();
        match tail {
            Some(_) if is_diagonal(&gate) => continue,
            Some(_) => {}
            None if is_trailing && source.is_some_and(|source| sources[source].permutes()) => {}
            None => gate.qubits().for_each(|qubit| mixed.set(qubit, true)),
        }
        kept.push((gate, source));
    }
    (segment.gates, segment.sources) = kept.into_iter().rev().unzip();
}

fn is_diagonal(gate: &Gate) -> bool {
    matches!(gate.operator, Operator::Standard(it) if it.steps.iter().all(|step| step.operands(b"XY+s") == 0))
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

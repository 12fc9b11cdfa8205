//! Drops the instructions that nothing which is read can feel.

use super::Segment;
use super::access::{DIAGONAL, Wire, WireAccess, for_each_access, is_readout_error, may_fail};
use crate::compile::reduce::{Tail, axis_of};
use crate::compile::trajectories::NoiseSource;
use crate::ir::channels::{self, Channel};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator, Pauli};
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Bit, Instruction, Qubit};
use crate::support::bits::BitSet;
use crate::support::interrupt;

/// What is read later, at a point of a walk from a circuit's end to its start.
#[derive(Clone, Default)]
pub(super) struct LightCone {
    /// For X, Y and Z, the qubits on which that may fail to commute with it.
    clashes: [BitSet; 3],
    bits: BitSet,
    /// Whether a measurement whose bit is not needed becomes a channel, as suits a density matrix.
    dephases: bool,
}

impl LightCone {
    pub fn of_bits(bits: &[Bit]) -> Self {
        Self { bits: bits.iter().copied().collect(), ..Self::default() }
    }

    pub fn for_matrices() -> Self {
        Self { dephases: true, ..Self::default() }
    }

    pub fn read(&mut self, output: &Output) {
        match output {
            Output::Probs(qubits) => qubits.iter().for_each(|qubit| self.widen(*qubit, DIAGONAL)),
            Output::Expect(terms) => {
                for (qubit, factor) in terms.iter().flat_map(|term| &term.factors) {
                    self.widen(*qubit, WireAccess::Along(axis_of(*factor)));
                }
            }
        }
    }

    /// Goes from the end of `body` to its start. Its snapshots take their `outputs` from this list.
    pub fn prune(&mut self, body: &[Instruction], outputs: &[Output]) -> Vec<Instruction> {
        let keep = |instruction: &Instruction| {
            if let Instruction::Snapshot { output } = instruction {
                self.read(&outputs[*output as usize]);
                return Some(instruction.clone());
            }
            self.pass(instruction)
        };
        let mut kept: Vec<_> = body.iter().rev().filter_map(keep).collect();
        kept.reverse();
        kept
    }

    /// What is needed of an instruction.
    pub fn pass(&mut self, instruction: &Instruction) -> Option<Instruction> {
        interrupt::poll();
        match instruction {
            Instruction::Gate(gate) if is_readout_error(gate) => return Some(instruction.clone()),
            Instruction::If { condition, then, otherwise } => {
                let mut other = self.clone();
                let (then, otherwise) = (self.prune(then, &[]), other.prune(otherwise, &[]));
                if then.is_empty() && otherwise.is_empty() && !may_fail(condition) {
                    return None;
                }
                self.clashes.iter_mut().zip(&other.clashes).for_each(|(own, other)| own.add(other));
                self.bits.add(&other.bits);
                condition.for_each_bit(&mut |bit| self.bits.set(bit, true));
                return Some(Instruction::If { condition: condition.clone(), then, otherwise });
            }
            _ => {}
        }
        let mut is_needed = false;
        for_each_access(instruction, |wire, access| {
            is_needed |= match (wire, access) {
                (Wire::Qubit(qubit), WireAccess::Along(axis)) => self.clashes[axis as usize].get(qubit),
                (Wire::Qubit(qubit), _) => self.clashes.iter().any(|qubits| qubits.get(qubit)),
                (Wire::Bit(bit), _) => access == WireAccess::Change && self.bits.get(bit),
                (Wire::Survival, _) => true,
            }
        });
        match instruction {
            _ if !is_needed => return None,
            Instruction::Reset { qubit } => {
                self.clashes.iter_mut().for_each(|qubits| qubits.set(*qubit, false));
                return Some(instruction.clone());
            }
            Instruction::Measure { qubit, bit } if self.dephases && !self.bits.get(*bit) => {
                self.widen(*qubit, DIAGONAL);
                let channel =
                    Operator::Channel(Channel::Standard(channels::find("phase_flip").expect("a channel")));
                return Some(Instruction::Gate(Gate::new(channel, &[Angle::Constant(0.5)], &[*qubit])));
            }
            Instruction::Measure { bit, .. } => self.bits.set(*bit, false),
            Instruction::Assign { bits, .. } => bits.iter().for_each(|bit| self.bits.set(*bit, false)),
            // All of a loop is kept, since its body may come again.
            _ => {}
        }
        for_each_access(instruction, |wire, access| match (wire, access) {
            (Wire::Qubit(qubit), _) => self.widen(qubit, access),
            (Wire::Bit(bit), WireAccess::Read) => self.bits.set(bit, true),
            _ => {}
        });
        Some(instruction.clone())
    }

    fn widen(&mut self, qubit: Qubit, access: WireAccess) {
        for axis in
            [Pauli::X, Pauli::Y, Pauli::Z].into_iter().filter(|axis| access != WireAccess::Along(*axis))
        {
            self.clashes[axis as usize].set(qubit, true);
        }
    }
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

//! What an instruction does to qubits and bits, which tells what it commutes with.

use crate::compile::reduce::{for_each_operand, is_idle};
use crate::ir::channels::Channel;
use crate::ir::circuit::classical::{Classical, ClassicalOp};
use crate::ir::circuit::gate::{Gate, Pauli};
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::{Bit, Instruction, Qubit};
use crate::support::bits::BitSet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Wire {
    Qubit(Qubit),
    Bit(Bit),
    /// Whether a run has passed the postselections so far.
    Survival,
}

/// Two accesses to a wire commute if they are equal, unless they are changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WireAccess {
    /// It commutes with this Pauli.
    Along(Pauli),
    Read,
    Change,
}

pub(super) const DIAGONAL: WireAccess = WireAccess::Along(Pauli::Z);

pub(super) fn is_readout_error(gate: &Gate) -> bool {
    gate.channel().is_some_and(Channel::is_readout_error)
}

/// Visits the accesses of an instruction and of all inside it. A `prepare` and a snapshot are left to the caller.
pub(super) fn for_each_access(instruction: &Instruction, mut visit: impl FnMut(Wire, WireAccess)) {
    walk(std::slice::from_ref(instruction), &mut |inner| {
        let read = match inner {
            Instruction::Gate(gate) if is_idle(gate) => return,
            Instruction::Gate(gate) => {
                return for_each_operand(gate, |(qubit, axis)| {
                    visit(Wire::Qubit(qubit), axis.map_or(WireAccess::Change, WireAccess::Along))
                });
            }
            Instruction::Measure { qubit, bit } => {
                visit(Wire::Qubit(*qubit), DIAGONAL);
                return visit(Wire::Bit(*bit), WireAccess::Change);
            }
            Instruction::Postselect { qubit, .. } => {
                visit(Wire::Qubit(*qubit), DIAGONAL);
                return visit(Wire::Survival, DIAGONAL);
            }
            Instruction::Reset { qubit } => return visit(Wire::Qubit(*qubit), WireAccess::Change),
            Instruction::Prepare(_) | Instruction::Snapshot { .. } => return,
            Instruction::Assign { bits, value } => {
                bits.iter().for_each(|bit| visit(Wire::Bit(*bit), WireAccess::Change));
                value
            }
            Instruction::If { condition, .. } | Instruction::While { condition, .. } => condition,
        };
        read.for_each_bit(&mut |bit| visit(Wire::Bit(bit), WireAccess::Read));
        // A run that was rejected before must not fail here.
        if may_fail(read) || matches!(inner, Instruction::While { .. }) {
            visit(Wire::Survival, WireAccess::Read);
        }
    });
}

pub(super) fn may_fail(expression: &Classical) -> bool {
    use ClassicalOp::{Divide, Place, Remainder, ShiftLeft, ShiftRight};
    match expression {
        Classical::Binary(op, left, right) => {
            matches!(op, Divide | Remainder | Place | ShiftLeft | ShiftRight)
                || may_fail(left)
                || may_fail(right)
        }
        _ => false,
    }
}

pub(crate) fn postselects(body: &[Instruction]) -> bool {
    let mut found = false;
    walk(body, &mut |instruction| found |= matches!(instruction, Instruction::Postselect { .. }));
    found
}

/// Whether it has channels that act on states, as readout errors do not.
pub(super) fn has_noise(body: &[Instruction]) -> bool {
    let mut found = false;
    walk(body, &mut |instruction| {
        found |= matches!(instruction, Instruction::Gate(gate) if gate.channel().is_some() && !is_readout_error(gate));
    });
    found
}

/// Whether a loop's body stores into a bit that its condition reads.
pub(super) fn can_end(condition: &Classical, body: &[Instruction]) -> bool {
    let (mut read, mut stores) = (BitSet::default(), false);
    condition.for_each_bit(&mut |bit| read.set(bit, true));
    for instruction in body {
        for_each_access(instruction, |wire, access| {
            stores |= matches!((wire, access), (Wire::Bit(bit), WireAccess::Change) if read.get(bit));
        });
    }
    // A postselection ends the runs that it rejects.
    stores || postselects(body)
}

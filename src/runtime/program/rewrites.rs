//! Changes a circuit to suit one kind of request.

use std::sync::Arc;

use crate::compile::reduce::StaticCircuit;
use crate::ir::channels::{self, Channel, MEASURED_BIT_ERROR};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::{Circuit, Instruction};
use crate::support::bits::BitSet;

pub(super) fn drop_snapshots(circuit: &mut Arc<Circuit>) {
    let is_snapshot = |instruction: &Instruction| matches!(instruction, Instruction::Snapshot { .. });
    if circuit.body.iter().any(is_snapshot) {
        Arc::make_mut(circuit).body.retain(|instruction| !is_snapshot(instruction));
    }
}

/// Lets readout errors spoil measured bits alone, so that outputs show the state itself.
pub(super) fn spare_outputs(body: &mut [Instruction]) {
    for instruction in body {
        if let Instruction::Gate(gate) = instruction
            && gate.channel().is_some_and(Channel::is_readout_error)
        {
            gate.operator = Operator::Channel(Channel::Standard(&MEASURED_BIT_ERROR));
        }
    }
}

/// Leaves out the channels that come after their qubits' last measurements, as the relaxation of a scheduled circuit's
/// last delays does. They would make the circuit dynamic.
pub(super) fn drop_unread_channels(body: &mut Vec<Instruction>) {
    let (mut used, mut unread) = (BitSet::default(), BitSet::default());
    for (at, instruction) in body.iter().enumerate().rev() {
        match instruction {
            Instruction::Gate(gate) if gate.channel().is_some() && gate.qubits().all(|it| !used.get(it)) => {
                unread.set(at as u32, true);
            }
            _ => walk(std::slice::from_ref(instruction), &mut |inner| match inner {
                Instruction::Gate(gate) => gate.qubits().for_each(|qubit| used.set(qubit, true)),
                Instruction::Measure { qubit, .. }
                | Instruction::Reset { qubit }
                | Instruction::Postselect { qubit, .. } => used.set(*qubit, true),
                _ => {}
            }),
        }
    }
    let mut places = 0..;
    body.retain(|_| places.next().is_some_and(|at| !unread.get(at)));
}

/// On a density matrix a reset is a channel, so it does not make the circuit dynamic.
pub(super) fn with_resets_as_channels(circuit: &Arc<Circuit>) -> Arc<Circuit> {
    let mut circuit = circuit.clone();
    let is_reset = |instruction: &Instruction| matches!(instruction, Instruction::Reset { .. });
    if let Some(damping) = channels::find("amplitude_damp").filter(|_| circuit.body.iter().any(is_reset)) {
        let (mut used, operator) =
            (vec![false; circuit.qubits], Operator::Channel(Channel::Standard(damping)));
        for instruction in &mut Arc::make_mut(&mut circuit).body {
            match *instruction {
                Instruction::Reset { qubit } if used[qubit as usize] => {
                    *instruction =
                        Instruction::Gate(Gate::new(operator.clone(), &[Angle::Constant(1.0)], &[qubit]));
                }
                Instruction::Gate(ref gate) => gate.qubits().for_each(|qubit| used[qubit as usize] = true),
                Instruction::Prepare(ref prepare) => {
                    prepare.qubits.iter().for_each(|qubit| used[*qubit as usize] = true)
                }
                _ => {}
            }
        }
    }
    circuit
}

/// Whether it has no noise that acts on the state, and would be static without its snapshots.
pub(super) fn has_one_state(circuit: &Circuit) -> bool {
    let is_pure =
        |circuit: &Circuit| StaticCircuit::of(circuit).is_ok_and(|unrolled| !unrolled.has_channels());
    if circuit.snapshots().next().is_none() {
        return is_pure(circuit);
    }
    let mut circuit = Arc::new(circuit.clone());
    drop_snapshots(&mut circuit);
    is_pure(&circuit)
}

//! Trailing gates that only permute basis states, which act on sampled bits instead of amplitudes.

use smallvec::SmallVec;

use super::cone::Reach;
use super::static_circuit::StaticCircuit;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::ir::gates::{Action, GateStep};
use crate::support::bits::BitSet;
use crate::support::interrupt;

type Controls = SmallVec<[Control; 2]>;

/// A reversible classical circuit.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tail {
    flips: Vec<BitFlip>,
    /// How many gates it stands for.
    pub(super) gates: usize,
}

#[derive(Debug, Clone)]
struct BitFlip {
    target: Qubit,
    controls: Controls,
}

impl Tail {
    /// The tail of `gates`, and the gates before it. Trailing phases are in neither: no sample shows them.
    pub(super) fn peel(unrolled: &StaticCircuit<'_>, gates: &[u32]) -> (Self, Vec<u32>) {
        let mut tail = Self::default();
        let rest = Reach::default().peel(unrolled, gates, |index| {
            if unrolled.operands(index).iter().all(|(_, axis)| *axis == Some(Pauli::Z)) {
                return true;
            }
            let Some(flips) = flips(unrolled.gates[index as usize].gate) else { return false };
            tail.flips.extend(flips.into_iter().rev());
            tail.gates += 1;
            true
        });
        tail.flips.reverse();
        (tail, rest)
    }

    /// The tail that these gates make, if each takes a basis state to one other.
    pub fn of(gates: &[Gate]) -> Option<Self> {
        let each = gates.iter().map(flips).collect::<Option<Vec<_>>>()?;
        Some(Self { flips: each.concat(), gates: gates.len() })
    }

    /// Applies the tail to the basis state in which these qubits are 1.
    pub fn apply_to(&self, ones: &mut BitSet) {
        for BitFlip { target, controls } in &self.flips {
            if controls.iter().all(|control| ones.get(control.qubit) == control.value) {
                ones.set(*target, !ones.get(*target));
            }
        }
    }

    pub(super) fn qubits(&self) -> impl Iterator<Item = Qubit> + '_ {
        self.flips
            .iter()
            .flat_map(|flip| flip.controls.iter().map(|control| control.qubit).chain([flip.target]))
    }

    /// Applies the tail to many basis states at once: `planes[qubit]` has a bit for each of them, in `words`
    /// words. An empty plane is all zeros.
    pub fn apply(&self, planes: &mut [Vec<u64>], words: usize) {
        let mut acting = vec![0; words];
        for flip in &self.flips {
            interrupt::poll();
            acting.fill(!0);
            for control in &flip.controls {
                let plane = &mut planes[control.qubit as usize];
                plane.resize(words, 0);
                let wanted = if control.value { 0 } else { !0 };
                acting.iter_mut().zip(plane).for_each(|(acting, bits)| *acting &= *bits ^ wanted);
            }
            let plane = &mut planes[flip.target as usize];
            plane.resize(words, 0);
            plane.iter_mut().zip(&acting).for_each(|(bits, acting)| *bits ^= acting);
        }
    }
}

/// Whether the gate takes each basis state to one other, whatever its angles.
pub(super) fn permutes(gate: &Gate) -> bool {
    let mixes = |step: &GateStep| step.operands(b"XY") != 0;
    match &gate.operator {
        Operator::Standard(definition) => !definition.steps.iter().any(mixes),
        Operator::Evolve(paulis) => paulis.iter().all(|pauli| *pauli == Pauli::Z),
        _ => false,
    }
}

/// What a built-in gate does to basis states, apart from phases, if it permutes them.
fn flips(gate: &Gate) -> Option<Vec<BitFlip>> {
    let Operator::Standard(definition) = gate.operator else { return None };
    if !permutes(gate) {
        return None;
    }
    let mut flips = Vec::new();
    for step in definition.steps {
        let controls = controls_of(gate, step);
        match step.action {
            Action::Phase(_) | Action::Rotate(_) => {}
            Action::ControlledX => {
                flips.push(BitFlip { target: operands_with(gate, step, b'+').next()?, controls })
            }
            Action::Swap => {
                let mut pair = operands_with(gate, step, b's');
                let (a, b) = (pair.next()?, pair.next()?);
                flips.extend([(a, b), (b, a), (a, b)].map(|(qubit, target)| {
                    let controls = controls.iter().copied().chain([Control { qubit, value: true }]).collect();
                    BitFlip { target, controls }
                }));
            }
        }
    }
    if gate.inverse {
        flips.reverse();
    }
    Some(flips)
}

/// The gate's targets that have this role in one of its steps.
pub(super) fn operands_with<'a>(
    gate: &'a Gate,
    step: &'a GateStep,
    role: u8,
) -> impl Iterator<Item = Qubit> + 'a {
    gate.targets.iter().zip(step.roles).filter(move |(_, own)| **own == role).map(|(qubit, _)| *qubit)
}

/// The controls of a step, those of the gate's modifiers included.
pub(super) fn controls_of(gate: &Gate, step: &GateStep) -> Controls {
    let own = |role, value| operands_with(gate, step, role).map(move |qubit| Control { qubit, value });
    gate.controls.iter().copied().chain(own(b'0', false)).chain(own(b'1', true)).collect()
}

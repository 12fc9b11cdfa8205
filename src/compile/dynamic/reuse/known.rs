//! Works out the start of a circuit for as long as its qubits stay unentangled, or only pass through entanglement in
//! pairs. That finds classical arithmetic and phase kickback, however their gates are spelled. Global phases are lost.

use super::Operation;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::ir::circuit::{Instruction, Qubit};
use crate::support::interrupt;
use crate::support::linalg::{C64, Matrix};

/// An amplitude this small is what rounding has left of a zero.
const ROUNDING: f64 = 1e-14;

pub(super) fn without_known_states(
    operations: Vec<Operation>,
    qubits: usize,
    prepared: &[Qubit],
) -> Vec<Operation> {
    let (written, pairs) = (Vec::with_capacity(operations.len()), Vec::new());
    let mut follower = StateFollower { states: vec![KnownState::ZERO; qubits], pairs, written };
    prepared.iter().for_each(|qubit| follower.states[*qubit as usize] = KnownState::Written);
    operations.into_iter().for_each(|operation| follower.add(operation));
    follower.written
}

/// The state that a qubit should have. Unless it is `Written`, the operations so far leave the qubit at 0.
#[derive(Clone, Copy)]
enum KnownState {
    Alone([C64; 2]),
    /// With the place of its pair.
    Paired(usize),
    Written,
}

#[derive(Default)]
struct EntangledPair {
    qubits: [Qubit; 2],
    amplitudes: [C64; 4],
    /// Those that make its state from zeros.
    gates: Vec<Gate>,
}

struct StateFollower {
    states: Vec<KnownState>,
    pairs: Vec<EntangledPair>,
    written: Vec<Operation>,
}

impl KnownState {
    const ZERO: Self = Self::Alone([C64::ONE, C64::ZERO]);

    fn of(amplitudes: [C64; 2]) -> Self {
        let amplitudes = amplitudes.map(|it| if it.norm() < ROUNDING { C64::ZERO } else { it });
        let norm = amplitudes[0].norm().hypot(amplitudes[1].norm());
        Self::Alone(amplitudes.map(|it| it / norm))
    }

    fn constant(self) -> Option<bool> {
        match self {
            Self::Alone([zero, one]) if zero == C64::ZERO || one == C64::ZERO => Some(zero == C64::ZERO),
            _ => None,
        }
    }
}

impl StateFollower {
    fn add(&mut self, operation: Operation) {
        interrupt::poll();
        let is_known = |qubit: Qubit| !matches!(self.states[qubit as usize], KnownState::Written);
        match &operation {
            Operation::Instruction(Instruction::Gate(gate))
                if matches!(gate.operator, Operator::Standard(_) | Operator::Evolve(_))
                    && gate.qubits().any(is_known) =>
            {
                gate.steps().into_iter().for_each(|step| self.step(step));
            }
            &Operation::Instruction(Instruction::Reset { qubit }) => {
                if !matches!(self.states[qubit as usize], KnownState::Alone(_)) {
                    self.write(operation);
                }
                self.states[qubit as usize] = KnownState::ZERO;
            }
            _ => self.write(operation),
        }
    }

    fn step(&mut self, step: Gate) {
        let Some(step) = self.without_constants(step) else { return };
        if step.angles.iter().any(|angle| angle.node().is_some()) || !self.follow(&step) {
            self.write(Operation::Instruction(Instruction::Gate(step)));
        }
    }

    /// Takes the qubits that are 0 or 1 out of its controls and its string of Z. `None` if it does nothing then.
    fn without_constants(&self, mut step: Gate) -> Option<Gate> {
        let constant = |qubit: Qubit| self.states[qubit as usize].constant();
        if step.controls.iter().any(|control: &Control| constant(control.qubit) == Some(!control.value)) {
            return None;
        }
        step.controls.retain(|control| constant(control.qubit).is_none());
        if let Operator::Evolve(axes) = &step.operator {
            let operands = step.targets.iter().copied().zip(axes.iter().copied());
            let (known, others): (Vec<_>, Vec<_>) =
                operands.partition(|(qubit, axis)| *axis == Pauli::Z && constant(*qubit).is_some());
            match (&known[..], &others[..], &step.controls[..]) {
                (_, [], []) => return None,
                ([], ..) | (_, [], _) => {}
                _ => {
                    step.inverse ^= known.iter().filter(|it| constant(it.0) == Some(true)).count() % 2 == 1;
                    step.targets = others.iter().map(|operand| operand.0).collect();
                    step.operator = Operator::Evolve(others.iter().map(|operand| operand.1).collect());
                }
            }
        }
        (!step.targets.is_empty() || !step.controls.is_empty()).then_some(step)
    }

    /// Applies a step with constant angles to the known states, if they allow it.
    fn follow(&mut self, step: &Gate) -> bool {
        let known = |qubit: Qubit| (qubit, self.states[qubit as usize]);
        let place = match Vec::from_iter(step.qubits().map(known))[..] {
            [(qubit, KnownState::Alone(amplitudes))] => {
                self.states[qubit as usize] = KnownState::of(applied(step, &[qubit], amplitudes));
                return true;
            }
            [(a, KnownState::Alone(low)), (b, KnownState::Alone(high))] => {
                let amplitudes = std::array::from_fn(|index| low[index & 1] * high[index >> 1]);
                let gates = [preparation(a, low), preparation(b, high)].into_iter().flatten().collect();
                self.pairs.push(EntangledPair { qubits: [a, b], amplitudes, gates });
                self.pairs.len() - 1
            }
            [(_, KnownState::Paired(place))] => place,
            [(_, KnownState::Paired(place)), (_, KnownState::Paired(other))] if place == other => place,
            _ => return false,
        };
        let pair = &mut self.pairs[place];
        pair.amplitudes = applied(step, &pair.qubits, pair.amplitudes);
        pair.gates.push(step.clone());
        let factors = factors(pair.amplitudes);
        for (qubit, state) in pair.qubits.into_iter().zip(factors.unwrap_or([KnownState::Paired(place); 2])) {
            self.states[qubit as usize] = state;
        }
        if factors.is_some() {
            pair.gates = Vec::new();
        }
        true
    }

    fn write(&mut self, operation: Operation) {
        for qubit in operation.qubits() {
            let gates = match std::mem::replace(&mut self.states[qubit as usize], KnownState::Written) {
                KnownState::Alone(amplitudes) => preparation(qubit, amplitudes).into_iter().collect(),
                KnownState::Paired(place) => {
                    let pair = std::mem::take(&mut self.pairs[place]);
                    pair.qubits
                        .into_iter()
                        .for_each(|qubit| self.states[qubit as usize] = KnownState::Written);
                    pair.gates
                }
                KnownState::Written => continue,
            };
            self.written
                .extend(gates.into_iter().map(|gate| Operation::Instruction(Instruction::Gate(gate))));
        }
        self.written.push(operation);
    }
}

fn applied<const N: usize>(step: &Gate, qubits: &[Qubit], amplitudes: [C64; N]) -> [C64; N] {
    let product = step.times(qubits, &Matrix::from_fn(N, |row, _| amplitudes[row]));
    std::array::from_fn(|row| product[(row, 0)])
}

/// The states of two qubits, unless they are entangled.
fn factors(state: [C64; 4]) -> Option<[KnownState; 2]> {
    let largest = (0..4).max_by(|a, b| state[*a].norm_sqr().total_cmp(&state[*b].norm_sqr()))?;
    let along = |bit: usize| KnownState::of([state[largest & !bit], state[largest | bit]]);
    ((state[0] * state[3] - state[1] * state[2]).norm() < ROUNDING).then(|| [along(1), along(2)])
}

/// The gate that takes a qubit from 0 to this state.
fn preparation(qubit: Qubit, [zero, one]: [C64; 2]) -> Option<Gate> {
    let angles = [2.0 * one.norm().atan2(zero.norm()), (one * zero.conj()).arg(), 0.0].map(Angle::Constant);
    match KnownState::Alone([zero, one]).constant() {
        Some(value) => value.then(|| Gate::standard("x", &[], &[qubit])),
        None => Some(Gate::standard("u3", &angles, &[qubit])),
    }
}

//! Lets gates be controlled by qubits that are outside the state. Each branch knows those, and so its own angles.

use std::f64::consts::{FRAC_PI_2, PI};

use smallvec::SmallVec;

use super::Segment;
use crate::compile::reduce::for_each_operand;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::support::bits::BitSet;

/// An angle that depends on known qubits.
#[derive(Clone, PartialEq)]
pub(crate) struct Switch {
    pub angle: Angle,
    scale: f64,
    /// It is 0 unless these hold.
    controls: SmallVec<[Control; 2]>,
    /// Each of these that is 1 negates it.
    signs: SmallVec<[Qubit; 2]>,
}

impl Switch {
    /// What the angle is multiplied by, where these qubits are 1.
    #[inline]
    pub fn factor(&self, ones: &BitSet) -> f64 {
        let holds = self.controls.iter().all(|control| ones.get(control.qubit) == control.value);
        let is_negated = self.signs.iter().fold(false, |odd, qubit| odd != ones.get(*qubit));
        f64::from(holds) * if is_negated { -self.scale } else { self.scale }
    }
}

/// Whether a known qubit on which the gate is diagonal can stay outside the state.
pub(super) fn is_switchable(gate: &Gate) -> bool {
    matches!(gate.operator, Operator::Standard(_) | Operator::Evolve(_))
}

/// The same segment without the qubits that are not `live` and that it leaves as they are. Switches take the
/// symbols from `first_symbol` on.
pub(super) fn without_known_qubits(segment: Segment, live: &BitSet, first_symbol: u32) -> Segment {
    let mut known: BitSet = segment.touched.ones().filter(|qubit| !live.get(*qubit)).collect();
    if segment.permutation.is_some() && known == segment.touched {
        return segment;
    }
    for gate in &segment.gates {
        for_each_operand(gate, |(qubit, axis)| {
            if axis != Some(Pauli::Z) || !is_switchable(gate) {
                known.set(qubit, false);
            }
        });
    }
    if known.is_empty() {
        return segment;
    }
    let mut writer = SwitchWriter { known, first_symbol, gates: Vec::new(), switches: Vec::new() };
    for gate in segment.gates {
        if gate.qubits().any(|qubit| writer.known.get(qubit)) {
            gate.steps().into_iter().for_each(|step| writer.step(step));
        } else {
            writer.gates.push(gate);
        }
    }
    Segment { switches: writer.switches, permutation: None, ..Segment::new(writer.gates) }
}

struct SwitchWriter {
    known: BitSet,
    first_symbol: u32,
    gates: Vec<Gate>,
    switches: Vec<Switch>,
}

impl SwitchWriter {
    fn step(&mut self, step: Gate) {
        if !step.qubits().any(|qubit| self.known.get(qubit)) {
            let is_global = step.qubits().next().is_none();
            return self.gates.extend((!is_global).then_some(step));
        }
        let (outside, mut inside): (SmallVec<_>, SmallVec<[Control; 2]>) =
            step.controls.iter().copied().partition(|control| self.known.get(control.qubit));
        let scale = if step.inverse { -1.0 } else { 1.0 };
        let switch = |angle| Switch { angle, scale, controls: outside.clone(), signs: SmallVec::new() };
        match (&step.operator, &step.targets[..]) {
            (Operator::Evolve(axes), targets) => {
                let operands = targets.iter().copied().zip(axes.iter().copied());
                let rotated: Vec<_> = operands.filter(|(qubit, _)| !self.known.get(*qubit)).collect();
                let signs = targets.iter().copied().filter(|qubit| self.known.get(*qubit)).collect();
                // With no target left, the rotation is a phase.
                let scale = if rotated.is_empty() { -0.5 * scale } else { scale };
                self.push(Switch { signs, scale, ..switch(step.angles[0]) }, &rotated, &inside);
            }
            (_, []) => self.push(switch(step.angles[0]), &[], &inside),
            (_, [others @ .., target]) => {
                // A swap is an X between two CX.
                let around = others.first().map(|other| Gate::standard("cx", &[], &[*target, *other]));
                inside.extend(others.iter().map(|other| Control { qubit: *other, value: true }));
                self.gates.extend(around.clone());
                self.push(switch(Angle::Constant(PI)), &[(*target, Pauli::X)], &inside);
                self.push(switch(Angle::Constant(FRAC_PI_2)), &[], &inside);
                self.gates.extend(around);
            }
        }
    }

    /// Adds a rotation of these operands, or a phase if there are none.
    fn push(&mut self, switch: Switch, rotated: &[(Qubit, Pauli)], controls: &[Control]) {
        let angle = [Angle::Symbol(self.first_symbol + self.switches.len() as u32)];
        let (targets, axes): (Vec<Qubit>, Vec<Pauli>) = rotated.iter().copied().unzip();
        let gate = match (rotated, controls) {
            ([], []) => return,
            ([], _) => Gate::standard("gphase", &angle, &[]),
            _ => Gate::new(Operator::Evolve(axes.into()), &angle, &targets),
        };
        self.gates.push(Gate { controls: controls.into(), ..gate });
        self.switches.push(switch);
    }
}

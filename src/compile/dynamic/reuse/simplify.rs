//! Removes the ties between qubits that are only a matter of spelling. Global phases are lost.

use super::known::without_known_states;
use super::{Operation, OutputPart};
use crate::compile::dynamic::access::{DIAGONAL, Wire, for_each_access, is_readout_error, postselects};
use crate::compile::reduce::is_idle;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate, Operator, Pauli};
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Instruction, Qubit};
use crate::support::interrupt;

/// How far back along a qubit the other CX of a pair is looked for.
const MOST_PASSED: usize = 8;

pub(super) fn simplified(operations: Vec<Operation>, qubits: usize, prepared: &[Qubit]) -> Vec<Operation> {
    let names_a_qubit = |operation: &Operation| match operation {
        Operation::Instruction(Instruction::Gate(gate)) => is_readout_error(gate),
        Operation::Instruction(instruction) => postselects(std::slice::from_ref(instruction)),
        _ => false,
    };
    let mut simplifier = Simplifier {
        places: (0..qubits as Qubit).collect(),
        renames: !operations.iter().any(names_a_qubit),
        written: Vec::with_capacity(operations.len()),
        wires: vec![Vec::new(); qubits],
    };
    operations.into_iter().for_each(|operation| simplifier.add(operation));
    without_known_states(simplifier.written.into_iter().flatten().collect(), qubits, prepared)
}

struct Simplifier {
    /// What each of the circuit's qubits is called now. A swap only changes these.
    places: Vec<Qubit>,
    /// Readout errors belong to a qubit and not to its state, and a postselection that fails names its qubit.
    renames: bool,
    written: Vec<Option<Operation>>,
    /// The places in `written` of the operations on each qubit.
    wires: Vec<Vec<usize>>,
}

impl Simplifier {
    fn add(&mut self, mut operation: Operation) {
        interrupt::poll();
        let place = |qubit: Qubit| self.places[qubit as usize];
        match &mut operation {
            Operation::Instruction(Instruction::Gate(gate)) if self.renames && is_plain(gate, "swap") => {
                return self.places.swap(gate.targets[0] as usize, gate.targets[1] as usize);
            }
            Operation::Instruction(instruction) => rename(instruction, &place),
            Operation::Read(OutputPart { output: Output::Probs(qubits), .. }) => {
                qubits.iter_mut().for_each(|qubit| *qubit = place(*qubit));
            }
            Operation::Read(OutputPart { output: Output::Expect(terms), .. }) => {
                for term in terms {
                    term.factors.iter_mut().for_each(|factor| factor.0 = place(factor.0));
                    term.factors.sort_unstable();
                }
            }
            Operation::Finish(qubit) => *qubit = place(*qubit),
        }
        match operation {
            Operation::Instruction(Instruction::Gate(gate)) => self.gate(gate),
            _ => self.write(operation),
        }
    }

    fn gate(&mut self, gate: Gate) {
        let is_zero = |step: &Gate| step.angles[..] == [Angle::Constant(0.0)];
        match gate.operator {
            _ if is_idle(&gate) => {}
            Operator::Standard(_) | Operator::Evolve(_) if gate.angles.contains(&Angle::Constant(0.0)) => {
                gate.steps().into_iter().filter(|step| !is_zero(step)).for_each(|step| self.write_gate(step));
            }
            _ => self.write_gate(gate),
        }
    }

    fn write_gate(&mut self, gate: Gate) {
        if cx_qubits(&gate).and_then(|pair| self.fold_parity(pair)).is_none() {
            self.write(Operation::Instruction(Instruction::Gate(gate)));
        }
    }

    /// Z rotations of a target between two CX become rotations by its parity with the control, and both CX vanish. So
    /// the target too is only acted on diagonally.
    fn fold_parity(&mut self, [control, target]: [Qubit; 2]) -> Option<()> {
        let gate = |at: usize| match &self.written[at] {
            Some(Operation::Instruction(Instruction::Gate(gate))) => Some(gate),
            _ => None,
        };
        let latest = |qubit: Qubit| self.wires[qubit as usize].iter().rev().take(MOST_PASSED).copied();
        let first = latest(target).find(|at| gate(*at).and_then(cx_qubits) == Some([control, target]))?;
        let passed = latest(control).position(|at| at == first)?;
        let mut keeps_control = true;
        for at in latest(control).take(passed) {
            for_each_access(&Instruction::Gate(gate(at)?.clone()), |wire, access| {
                keeps_control &= wire != Wire::Qubit(control) || access == DIAGONAL;
            });
        }
        let folded = |at| Some((at, by_parity(gate(at)?, control)?));
        let rotations: Vec<_> =
            latest(target).take_while(|at| *at != first).map(folded).collect::<Option<_>>()?;
        if !keeps_control {
            return None;
        }
        self.written[first] = None;
        for (qubit, added) in [(target, &[][..]), (control, &rotations[..])] {
            let wire = &mut self.wires[qubit as usize];
            let mut end = wire.split_off(wire.partition_point(|at| *at < first));
            end.splice(..1, added.iter().map(|rotation| rotation.0));
            end.sort_unstable();
            wire.extend(end);
        }
        for (at, rotation) in rotations {
            self.written[at] = Some(Operation::Instruction(Instruction::Gate(rotation)));
        }
        Some(())
    }

    fn write(&mut self, operation: Operation) {
        operation.qubits().into_iter().for_each(|qubit| self.wires[qubit as usize].push(self.written.len()));
        self.written.push(Some(operation));
    }
}

fn has_name(gate: &Gate, name: &str) -> bool {
    matches!(gate.operator, Operator::Standard(definition) if definition.name == name)
}

fn is_plain(gate: &Gate, name: &str) -> bool {
    gate.controls.is_empty() && has_name(gate, name)
}

fn cx_qubits(gate: &Gate) -> Option<[Qubit; 2]> {
    match (&gate.controls[..], &gate.targets[..]) {
        ([], [control, target]) if has_name(gate, "cx") => Some([*control, *target]),
        ([Control { qubit, value: true }], [target]) if has_name(gate, "x") => Some([*qubit, *target]),
        _ => None,
    }
}

/// The gate with one more qubit in its string, if it is a rotation by a string of Z that lacks this one.
fn by_parity(gate: &Gate, further: Qubit) -> Option<Gate> {
    let [step] = &gate.steps()[..] else { return None };
    let (mut targets, inverse) = match (&step.operator, &step.controls[..]) {
        (Operator::Evolve(axes), []) if axes.iter().all(|axis| *axis == Pauli::Z) => {
            (step.targets.clone(), step.inverse)
        }
        (_, [control]) if has_name(step, "gphase") => {
            ([control.qubit][..].into(), step.inverse ^ !control.value)
        }
        _ => return None,
    };
    (!gate.qubits().any(|qubit| qubit == further)).then(|| {
        targets.push(further);
        Gate {
            inverse,
            ..Gate::new(Operator::Evolve(vec![Pauli::Z; targets.len()].into()), &step.angles, &targets)
        }
    })
}

fn rename(instruction: &mut Instruction, place: &impl Fn(Qubit) -> Qubit) {
    match instruction {
        Instruction::Gate(gate) => *gate = gate.moved(place),
        Instruction::Measure { qubit, .. }
        | Instruction::Reset { qubit }
        | Instruction::Postselect { qubit, .. } => {
            *qubit = place(*qubit);
        }
        Instruction::If { then, otherwise, .. } => {
            then.iter_mut().chain(otherwise).for_each(|it| rename(it, place))
        }
        Instruction::While { body, .. } => body.iter_mut().for_each(|inner| rename(inner, place)),
        Instruction::Prepare(_) | Instruction::Snapshot { .. } | Instruction::Assign { .. } => {}
    }
}

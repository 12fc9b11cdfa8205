//! Decomposes gates into elements. A plain swap only renames two wires.

use std::f64::consts::{FRAC_PI_2, PI};
use std::sync::Arc;

use smallvec::SmallVec;

use super::NEGLIGIBLE;
use super::sink::Sink;
use super::subspace::Subspace;
use super::unitary::{TwoLevel, two_level_factors};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, NonUnitary, Operator, Pauli};
use crate::ir::elements::Element;
use crate::ir::gates::{Action, GateStep, StepAngle, modest_angle};
use crate::ir::job::Condition;
use crate::ir::plan::{ControlledX, Dense, Linear, Support};
use crate::support::bits::{bits, low_bits, move_bits, odd};
use crate::support::error::{Error, Result};
use crate::support::interrupt;
use crate::support::linalg::Matrix;

/// Enough for a triple excitation, whose 32 strings differ on five wires.
const MOST_DIFFERING_WIRES: u32 = 5;
/// It keeps the search from each gate of a long run short.
const MOST_SHARING: usize = 32;

pub(super) struct Decomposer<'a> {
    /// The wire that carries each of the job's qubits.
    pub wires: Vec<u8>,
    allow_dense: bool,
    next: &'a mut dyn Sink,
    gate: u32,
}

impl<'a> Decomposer<'a> {
    pub fn new(qubits: usize, allow_dense: bool, next: &'a mut dyn Sink) -> Self {
        Self { wires: (0..qubits as u8).collect(), allow_dense, next, gate: 0 }
    }

    pub fn decompose_all(&mut self, gates: &[Gate]) -> Result<()> {
        let mut index = 0;
        for mut run in gates.chunk_by(Gate::mixes_like) {
            while let [first, ..] = run {
                interrupt::poll();
                self.gate = index;
                let shared = if run.len() > 1 { self.shared_sweep(run) } else { 0 };
                if shared == 0 {
                    self.decompose(first)?;
                }
                (run, index) = (&run[shared.max(1)..], index + shared.max(1) as u32);
            }
        }
        Ok(())
    }

    fn controls(&self, gate: &Gate) -> Condition {
        gate.controls.iter().fold(Condition::ALWAYS, |all, control| {
            let bit = 1 << self.wires[control.qubit as usize];
            all.and(Condition { mask: bit, value: if control.value { bit } else { 0 } })
        })
    }

    /// The masks of a rotation's Pauli string.
    fn string(&self, gate: &Gate) -> (u64, u64) {
        let Operator::Evolve(paulis) = &gate.operator else { return (0, 0) };
        let without = |other| self.wires_where(gate, |place| paulis[place] != other);
        (without(Pauli::Z), without(Pauli::X))
    }

    /// Joins the first of these rotations, which mix the same pairs of amplitudes, and says how many it took.
    ///
    /// Their strings differ in Z on a few wires. So for each value of those wires they are one rotation, by a signed
    /// sum of their angles. In a fermionic excitation all but one of those sums are 0.
    fn shared_sweep(&mut self, run: &[Gate]) -> usize {
        let (x, first) = self.string(&run[0]);
        let (pivot, mut differing) = (x & x.wrapping_neg(), 0u64);
        let near = |gate: &Gate| {
            let z = self.string(gate).1;
            let widened = differing | (z ^ first) & !pivot;
            (widened.count_ones() <= MOST_DIFFERING_WIRES).then(|| differing = widened)?;
            Some((z, linear(gate.angles[0], gate.inverse ^ ((x & z).count_ones() & 2 != 0))))
        };
        let members: Vec<(u64, Linear)> = run.iter().take(MOST_SHARING).map_while(near).collect();
        let places: SmallVec<[u8; 8]> = bits(differing).collect();
        let rotation = |number: u64| {
            let (value, mut sum) = (move_bits(number, &places), Linear::default());
            members.iter().for_each(|(z, angle)| {
                sum.add(&angle.scaled(if odd((z ^ first) & value) { -1.0 } else { 1.0 }))
            });
            sum.as_constant()
                .is_none_or(|it| it.abs() >= NEGLIGIBLE)
                .then_some((Condition { mask: differing, value }, sum))
        };
        let rotations: Vec<(Condition, Linear)> = (0..1 << places.len()).filter_map(rotation).collect();
        if members.len() < 2 || rotations.len() > members.len() {
            return 0;
        }
        self.rotate_about(x, first, rotations, self.controls(&run[0]));
        members.len()
    }

    fn decompose(&mut self, gate: &Gate) -> Result<()> {
        let controls = self.controls(gate);
        match &gate.operator {
            Operator::Standard(definition) if gate.inverse => {
                definition.steps.iter().rev().for_each(|step| self.step(step, gate, controls));
            }
            Operator::Standard(definition) => {
                definition.steps.iter().for_each(|step| self.step(step, gate, controls));
            }
            Operator::Evolve(_) => {
                let (x, z) = self.string(gate);
                self.rotate(x, z, linear(gate.angles[0], gate.inverse), controls);
            }
            Operator::Unitary(matrix) if gate.inverse => self.unitary(&matrix.adjoint(), gate, controls),
            Operator::Unitary(matrix) => self.unitary(matrix, gate, controls),
            Operator::NonUnitary(NonUnitary::Scale) => {
                let factor = match gate.angles[0] {
                    Angle::Constant(value) => Linear::constant(value),
                    Angle::Symbol(column) => Linear::column(column),
                };
                self.emit(Element::Scale { controls, factor });
            }
            Operator::NonUnitary(NonUnitary::Matrix(matrix)) => return self.matrix(matrix, gate),
            Operator::Channel(_) | Operator::Sum(_) => {
                return Err(Error::Internal("a plan was asked of a channel or a sum".to_owned()));
            }
        }
        Ok(())
    }

    fn emit(&mut self, element: Element) {
        self.next.push(element, self.gate);
    }

    fn phase(&mut self, controls: Condition, parity: u64, angle: Linear) {
        Subspace::from(Support { controls, parity }).phase(angle, |element| self.emit(element));
    }

    fn cx(&mut self, target: u8, controls: Condition) {
        self.emit(Element::ControlledX(ControlledX { target, controls }));
    }

    fn wires_where(&self, gate: &Gate, chosen: impl Fn(usize) -> bool) -> u64 {
        let places = gate.targets.iter().enumerate().filter(|(place, _)| chosen(*place));
        places.fold(0, |mask, (_, qubit)| mask | 1 << self.wires[*qubit as usize])
    }

    fn step(&mut self, step: &GateStep, gate: &Gate, outer: Condition) {
        let [mut controls, mut ones, mut x, mut z, mut others] = [0u64; 5];
        for (role, qubit) in step.roles.iter().zip(&gate.targets) {
            let wire = 1 << self.wires[*qubit as usize];
            match role {
                b'0' => controls |= wire,
                b'1' => (controls, ones) = (controls | wire, ones | wire),
                b'X' => x |= wire,
                b'Y' => (x, z) = (x | wire, z | wire),
                b'Z' => z |= wire,
                b'.' => {}
                _ => others |= wire,
            }
        }
        let controls = outer.and(Condition { mask: controls, value: ones });
        let value = |angle| match angle {
            StepAngle::Fixed(value) => linear(Angle::Constant(value), gate.inverse),
            StepAngle::Argument(place) => linear(gate.angles[place], gate.inverse),
        };
        match step.action {
            Action::Rotate(angle) => self.rotate(x, z, value(angle), controls),
            Action::Phase(angle) => self.phase(controls, 0, value(angle)),
            Action::ControlledX => self.cx(others.trailing_zeros() as u8, controls),
            Action::Swap => self.swap(others, controls),
        }
    }

    fn swap(&mut self, pair: u64, controls: Condition) {
        let (a, b) = (pair.trailing_zeros() as u8, pair.ilog2() as u8);
        if controls == Condition::ALWAYS {
            self.wires.iter_mut().filter(|wire| pair >> **wire & 1 == 1).for_each(|wire| *wire ^= a ^ b);
        } else {
            self.cx(a, Condition::ones(1 << b));
            self.cx(b, controls.and(Condition::ones(1 << a)));
            self.cx(a, Condition::ones(1 << b));
        }
    }

    /// exp(-i angle/2 P), for the Pauli string with X on `x & !z`, Y on `x & z` and Z on `z & !x`.
    fn rotate(&mut self, x: u64, z: u64, angle: Linear, controls: Condition) {
        if x == 0 {
            self.phase(controls, 0, angle.scaled(-0.5));
            if z != 0 {
                self.phase(controls, z, angle);
            }
            return;
        }
        let angle = if (x & z).count_ones() & 2 == 0 { angle } else { angle.scaled(-1.0) };
        self.rotate_about(x, z, [(Condition::ALWAYS, angle)], controls);
    }

    /// CX gates gather the string's X part on one qubit, and phases there turn what is left into a lone Y. Each angle
    /// then rotates that qubit where its condition holds.
    fn rotate_about(
        &mut self,
        x: u64,
        z: u64,
        angles: impl IntoIterator<Item = (Condition, Linear)>,
        controls: Condition,
    ) {
        let target = x.trailing_zeros() as u8;
        let pivot = Condition::ones(1 << target);
        let y_count = (x & z).count_ones();
        let gather = |this: &mut Self| bits(x & !pivot.mask).for_each(|other| this.cx(other, pivot));
        let align = |this: &mut Self, sign: f64| {
            if y_count & 1 == 0 {
                this.phase(controls.and(pivot), 0, Linear::constant(sign * FRAC_PI_2));
            }
            if z & !pivot.mask != 0 {
                this.phase(controls.and(pivot), z & !pivot.mask, Linear::constant(sign * PI));
            }
        };
        gather(self);
        align(self, 1.0);
        for (condition, angle) in angles {
            self.emit(Element::Rotation { target, angle, controls: controls.and(condition) });
        }
        align(self, -1.0);
        gather(self);
    }

    fn target_wires(&self, gate: &Gate) -> SmallVec<[u8; 4]> {
        gate.targets.iter().map(|qubit| self.wires[*qubit as usize]).collect()
    }

    /// Any matrix is a dense block, or else scales between two unitaries.
    fn matrix(&mut self, matrix: &Matrix, gate: &Gate) -> Result<()> {
        if gate.targets.len() == 2 && self.allow_dense {
            self.unitary(matrix, gate, Condition::ALWAYS);
            return Ok(());
        }
        let failure = || Error::Internal("the singular values of a channel could not be found".to_owned());
        let ((left, values, right), wires) =
            (matrix.singular_values().ok_or_else(failure)?, self.target_wires(gate));
        self.unitary(&right, gate, Condition::ALWAYS);
        for (factor, value) in values.into_iter().zip(0..) {
            let controls = Condition { mask: low_bits(wires.len()), value }.moved(&wires);
            self.emit(Element::Scale { controls, factor: Linear::constant(factor) });
        }
        self.unitary(&left, gate, Condition::ALWAYS);
        Ok(())
    }

    fn unitary(&mut self, matrix: &Matrix, gate: &Gate, controls: Condition) {
        let wires = self.target_wires(gate);
        if let ([a, b], true, Condition::ALWAYS) = (&wires[..], self.allow_dense, controls) {
            let entries = std::array::from_fn(|row| std::array::from_fn(|column| matrix[(row, column)]));
            return self.emit(Element::Dense(Dense { targets: [*a, *b], matrix: Arc::new(entries) }));
        }
        for (factor, own) in two_level_factors(matrix) {
            let controls = controls.and(own.moved(&wires));
            match factor {
                TwoLevel::Ry { target, angle } => self.emit(Element::Rotation {
                    target: wires[target],
                    angle: Linear::constant(angle),
                    controls,
                }),
                TwoLevel::X { target } => self.cx(wires[target], controls),
                TwoLevel::Phase(angle) => self.phase(controls, 0, Linear::constant(angle)),
            }
        }
    }
}

fn linear(angle: Angle, negate: bool) -> Linear {
    let value = match angle {
        Angle::Constant(value) => Linear::constant(modest_angle(value)),
        Angle::Symbol(column) => Linear::column(column),
    };
    if negate { value.scaled(-1.0) } else { value }
}

//! Symbolic eigenvalues, for powers of gates whose angles are bound later.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::draft::Draft;
use super::eigen::CUT_TOLERANCE;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle::{self, Constant, Symbol};
use crate::ir::circuit::expr::Binary::{Add, Atan2, Divide, Multiply, Subtract};
use crate::ir::circuit::expr::Unary::{Ceil, Cos, Floor, Negate, Sin, Sqrt};
use crate::ir::circuit::gate::{Gate, Operator};
use crate::support::diagnostic::Fault;
use crate::support::linalg::{C64, Matrix};

/// The matrix w - i (x X + y Y + z Z), as [w, x, y, z].
type Quaternion = [Angle; 4];

const ZERO: Angle = Constant(0.0);
const IDENTITY: Quaternion = [Constant(1.0), ZERO, ZERO, ZERO];

impl Draft {
    /// The one angle of an elementary gate, negated if the gate is inverted.
    pub(super) fn signed_angle(&mut self, gate: &Gate) -> Result<Angle, Fault> {
        if gate.inverse { self.unary(Negate, gate.angles[0]) } else { Ok(gate.angles[0]) }
    }

    /// The same phase in (-pi, pi].
    pub(super) fn principal(&mut self, phase: Angle) -> Result<Angle, Fault> {
        let turns = self.excess_turns(phase)?;
        self.less(phase, turns, TAU)
    }

    /// Moves the two phases `centre + half` and `centre - half` into (-pi, pi], and returns them in that form.
    pub(super) fn principal_pair(&mut self, centre: Angle, half: Angle) -> Result<(Angle, Angle), Fault> {
        let (upper, lower) = (self.binary(Add, centre, half)?, self.binary(Subtract, centre, half)?);
        let (upper, lower) = (self.excess_turns(upper)?, self.excess_turns(lower)?);
        let (sum, difference) = (self.binary(Add, upper, lower)?, self.binary(Subtract, upper, lower)?);
        Ok((self.less(centre, sum, PI)?, self.less(half, difference, PI)?))
    }

    fn excess_turns(&mut self, phase: Angle) -> Result<Angle, Fault> {
        let beyond = self.binary(Subtract, phase, Constant(PI + CUT_TOLERANCE))?;
        let turns = self.binary(Divide, beyond, Constant(TAU))?;
        self.unary(Ceil, turns)
    }

    fn less(&mut self, angle: Angle, count: Angle, unit: f64) -> Result<Angle, Fault> {
        let excess = self.binary(Multiply, count, Constant(unit))?;
        self.binary(Subtract, angle, excess)
    }

    /// Emits the power of elementary steps that act on one qubit, or on none.
    pub(super) fn raise_on_one_qubit(
        &mut self,
        steps: &[Gate],
        qubit: Option<Qubit>,
        exponent: Angle,
    ) -> Result<(), Fault> {
        let (mut phase, mut turn) = (ZERO, IDENTITY);
        let Some(qubit) = qubit else {
            for step in steps {
                let own = self.signed_angle(step)?;
                phase = self.binary(Add, phase, own)?;
            }
            let phase = self.principal(phase)?;
            return self.scaled_phase(phase, exponent, &[]);
        };
        for step in steps {
            let (own_phase, own_turn) = self.split_phase(step, qubit)?;
            phase = self.binary(Add, phase, own_phase)?;
            turn = self.compose(own_turn, turn)?;
        }
        // Near minus the identity the angle would lose its digits beside pi, so the sign moves into the phase.
        let is_negative = self.binary(Divide, turn[0], Constant(-2.0)).and_then(|it| self.unary(Ceil, it))?;
        let sign = self.less(Constant(1.0), is_negative, 2.0)?;
        let phase = self.less(phase, is_negative, PI)?;
        for part in &mut turn {
            *part = self.times(sign, *part)?;
        }
        let [w, x, y, z] = turn;
        // The tiny fourth component keeps the value and its derivative finite at the identity.
        let sine = self.length(&[x, y, z, Constant(1e-30)])?;
        let half = self.binary(Atan2, sine, w)?;
        let (phase, half) = self.principal_pair(phase, half)?;
        self.scaled_phase(phase, exponent, &[])?;

        let half = self.binary(Multiply, exponent, half)?;
        let (cos, sin) = (self.unary(Cos, half)?, self.unary(Sin, half)?);
        let scale = self.binary(Divide, sin, sine)?;
        let raised = [cos, self.times(scale, x)?, self.times(scale, y)?, self.times(scale, z)?];
        self.rotate(raised, qubit)
    }

    /// Emits a rotation. Euler angles have no derivative at a pole, where the Z axis stays on itself. So if that
    /// axis ends within 45 degrees of one, a quarter turn is split off, which leaves it at least as far away.
    fn rotate(&mut self, turn: Quaternion, qubit: Qubit) -> Result<(), Fault> {
        let moved = self.sum_of_squares(&turn[1..3])?;
        let height = self.less(Constant(1.0), moved, 2.0)?;
        let square = self.times(height, height)?;
        let is_near = self.binary(Add, square, Constant(0.5)).and_then(|it| self.unary(Floor, it))?;
        let tilt = self.times(is_near, Constant(FRAC_PI_2))?;
        let first = self.about(1, tilt)?;
        let tilted = self.compose(turn, first)?;
        let angles = self.euler_angles(tilted)?;
        self.gate(Gate { inverse: true, ..Gate::standard("rx", &[tilt], &[qubit]) })?;
        self.gate(Gate::standard("rot", &angles, &[qubit]))
    }

    /// A step as a global phase times a rotation.
    fn split_phase(&mut self, step: &Gate, qubit: Qubit) -> Result<(Angle, Quaternion), Fault> {
        if !matches!(step.angles[..], [Symbol(_)]) {
            let matrix = step.times(&[qubit], &Matrix::identity(2));
            let phase = (matrix[(0, 0)] * matrix[(1, 1)] - matrix[(0, 1)] * matrix[(1, 0)]).arg() / 2.0;
            let [top, bottom] = [0, 1].map(|row| matrix[(row, 0)] * C64::cis(-phase));
            return Ok((Constant(phase), [top.re, -bottom.im, bottom.re, -top.im].map(Constant)));
        }
        let angle = self.signed_angle(step)?;
        match (&step.operator, step.controls.first()) {
            (Operator::Evolve(paulis), _) => Ok((ZERO, self.about(1 + paulis[0] as usize, angle)?)),
            (_, None) => Ok((angle, IDENTITY)),
            (_, Some(control)) => {
                let around_z = if control.value { angle } else { self.unary(Negate, angle)? };
                Ok((self.binary(Divide, angle, Constant(2.0))?, self.about(3, around_z)?))
            }
        }
    }

    fn about(&mut self, axis: usize, angle: Angle) -> Result<Quaternion, Fault> {
        let half = self.binary(Divide, angle, Constant(2.0))?;
        let mut turn = [self.unary(Cos, half)?, ZERO, ZERO, ZERO];
        turn[axis] = self.unary(Sin, half)?;
        Ok(turn)
    }

    /// Hamilton's product: `right` acts first.
    fn compose(&mut self, left: Quaternion, right: Quaternion) -> Result<Quaternion, Fault> {
        let mut product = [ZERO; 4];
        for (i, j) in (0..4).flat_map(|i| (0..4).map(move |j| (i, j))) {
            let negative = i != 0 && j != 0 && j != i % 3 + 1;
            let term = self.times(left[i], right[j])?;
            product[i ^ j] = self.binary(if negative { Subtract } else { Add }, product[i ^ j], term)?;
        }
        Ok(product)
    }

    /// The angles of `rot`.
    fn euler_angles(&mut self, [w, x, y, z]: Quaternion) -> Result<[Angle; 3], Fault> {
        let (mean, gap) = (self.binary(Atan2, z, w)?, self.binary(Atan2, x, y)?);
        let (sin, cos) = (self.length(&[x, y])?, self.length(&[w, z])?);
        let half = self.binary(Atan2, sin, cos)?;
        Ok([
            self.binary(Add, mean, gap)?,
            self.times(Constant(2.0), half)?,
            self.binary(Subtract, mean, gap)?,
        ])
    }

    fn length(&mut self, parts: &[Angle]) -> Result<Angle, Fault> {
        let sum = self.sum_of_squares(parts)?;
        self.unary(Sqrt, sum)
    }

    fn sum_of_squares(&mut self, parts: &[Angle]) -> Result<Angle, Fault> {
        let mut sum = ZERO;
        for part in parts {
            let square = self.times(*part, *part)?;
            sum = self.binary(Add, sum, square)?;
        }
        Ok(sum)
    }

    /// A product that drops a factor which meets an exact zero.
    pub fn times(&mut self, a: Angle, b: Angle) -> Result<Angle, Fault> {
        if a == ZERO || b == ZERO { Ok(ZERO) } else { self.binary(Multiply, a, b) }
    }
}

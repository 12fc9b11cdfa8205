//! Integers that depend on inputs alone, as angles. A circuit that only turns gates on and off by such
//! integers so stays static: it has a state and gradients, and runs a batch at once.

use std::f64::consts::PI;

use num_bigint::BigInt;

use super::draft::{Draft, weight};
use super::naming::as_bracket;
use crate::ir::circuit::Instruction;
use crate::ir::circuit::classical::{Classical, ClassicalOp, IntegerSize};
use crate::ir::circuit::expr::Angle::{self, Constant};
use crate::ir::circuit::expr::Binary::{Add, Divide, Greatest, Least, Multiply, Power, Subtract};
use crate::ir::circuit::expr::Unary::{Abs, Ceil, Floor};
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::named::SWITCHED;
use crate::support::diagnostic::Fault;

/// An `f64` holds every integer of this many bits.
pub(crate) const EXACT_BITS: u32 = f64::MANTISSA_DIGITS;

impl Draft {
    /// The integer as an expression, unless it reads bits or an `f64` might round it.
    pub fn exact_angle(&mut self, value: &Classical) -> Result<Option<Angle>, Fault> {
        exact_size(value).map(|_| self.angle_of(value)).transpose()
    }

    /// The same, though its sums, products and powers of 2 may be rounded as those of reals are.
    pub fn rounded_angle(&mut self, value: &Classical) -> Result<Option<Angle>, Fault> {
        use ClassicalOp as Op;
        let Classical::Binary(op @ (Op::Add | Op::Subtract | Op::Multiply | Op::ShiftLeft), left, right) =
            value
        else {
            return self.exact_angle(value);
        };
        let (Some(a), Some(b)) = (self.rounded_angle(left)?, self.rounded_angle(right)?) else {
            return Ok(None);
        };
        let result = match op {
            Op::Add => self.binary(Add, a, b),
            Op::Subtract => self.binary(Subtract, a, b),
            Op::Multiply => self.binary(Multiply, a, b),
            _ => self.binary(Power, Constant(2.0), b).and_then(|factor| self.binary(Multiply, a, factor)),
        };
        result.map(Some)
    }

    /// Applies a branch as gates whose angles vanish where they are not wanted, if that can be done.
    pub(super) fn scale_by_condition(
        &mut self,
        condition: &Classical,
        then: &[Instruction],
        otherwise: &[Instruction],
    ) -> Result<bool, Fault> {
        let scales = |instruction: &Instruction| matches!(instruction, Instruction::Gate(gate) if matches!(gate.operator, Operator::Standard(_) | Operator::Evolve(_)));
        if exact_size(condition).is_none() || !then.iter().chain(otherwise).all(scales) {
            return Ok(false);
        }
        let value = self.angle_of(condition)?;
        let holds = self.truth(value)?;
        let fails = self.binary(Subtract, Constant(1.0), holds)?;
        for (body, factor) in [(then, holds), (otherwise, fails)] {
            for instruction in body {
                if let Some(bracket) = as_bracket(instruction) {
                    self.prefixed_bracket(SWITCHED, bracket)?;
                    continue;
                }
                let Instruction::Gate(gate) = instruction else { continue };
                self.budget.grant(weight(gate), 0);
                let (name, qubits) = (gate.written_name(), Vec::from_iter(gate.qubits()));
                let run = self.open_run(&format!("{SWITCHED}{name}"), &qubits, true)?;
                let scaled = gate.steps().into_iter().try_for_each(|it| self.scaled_step(it, factor));
                scaled.and(self.close_run(run))?;
            }
        }
        Ok(true)
    }

    /// An elementary step if the factor is 1, and nothing if it is 0.
    fn scaled_step(&mut self, step: Gate, factor: Angle) -> Result<(), Fault> {
        // X and SWAP are rotations, up to a phase.
        let (angle, rotations): (f64, &[&str]) = match step.targets.len() {
            _ if !step.angles.is_empty() => {
                let angle = self.binary(Multiply, factor, step.angles[0])?;
                return self.gate(Gate { angles: [angle][..].into(), ..step });
            }
            1 => (PI, &["rx"]),
            _ => (PI / 2.0, &["rxx", "ryy", "rzz"]),
        };
        self.scaled_phase(Constant(angle / 2.0), factor, &step.controls)?;
        let angle = self.binary(Multiply, factor, Constant(angle))?;
        rotations.iter().try_for_each(|name| {
            self.gate(Gate {
                controls: step.controls.clone(),
                ..Gate::standard(name, &[angle], &step.targets)
            })
        })
    }

    /// The whole number that is nearest in the direction of 0.
    pub fn toward_zero(&mut self, value: Angle) -> Result<Angle, Fault> {
        let (above, below) =
            (self.binary(Greatest, value, Constant(0.0))?, self.binary(Least, value, Constant(0.0))?);
        let (above, below) = (self.unary(Floor, above)?, self.unary(Ceil, below)?);
        self.binary(Add, above, below)
    }

    fn quotient(&mut self, value: Angle, divisor: Angle) -> Result<Angle, Fault> {
        self.binary(Divide, value, divisor).and_then(|ratio| self.toward_zero(ratio))
    }

    /// The remainder that has the sign of the value.
    pub fn remainder(&mut self, value: Angle, divisor: Angle) -> Result<Angle, Fault> {
        self.quotient(value, divisor).and_then(|times| self.less_multiple(value, times, divisor))
    }

    fn angle_of(&mut self, value: &Classical) -> Result<Angle, Fault> {
        use ClassicalOp as Op;
        let (op, left, right) = match value {
            Classical::Binary(op, left, right) => (*op, left, right),
            Classical::Symbol { node, .. } => return Ok(Angle::Symbol(*node)),
            Classical::Constant(number) => return Ok(Constant(i64::try_from(number).unwrap_or(0) as f64)),
            Classical::Bits { .. } => return Err(Fault::new("measured bits are not an angle")),
        };
        let (a, b) = (self.angle_of(left)?, self.angle_of(right)?);
        let shift = || Constant(f64::from(right.constant().unwrap_or(0).min(EXACT_BITS + 1)).exp2());
        let is_mask = matches!(&**right, Classical::Constant(mask) if *mask >= BigInt::ZERO && mask & (mask + 1) == BigInt::ZERO);
        match op {
            Op::Add => self.binary(Add, a, b),
            Op::Subtract => self.binary(Subtract, a, b),
            Op::Multiply => self.binary(Multiply, a, b),
            Op::Divide => self.quotient(a, b),
            Op::Remainder => self.remainder(a, b),
            Op::ShiftLeft => self.binary(Multiply, a, shift()),
            Op::ShiftRight => self.floored_quotient(a, shift()),
            Op::BitAnd if is_mask => {
                self.binary(Add, b, Constant(1.0)).and_then(|period| self.modulo(a, period))
            }
            Op::BitAnd => self.common_bits(a, b, left.size().bits.max(right.size().bits)),
            Op::BitOr | Op::BitXor => {
                let common = self.common_bits(a, b, left.size().bits.max(right.size().bits))?;
                let only_left = self.binary(Subtract, a, common)?;
                let rest = if op == Op::BitOr { b } else { self.binary(Subtract, b, common)? };
                self.binary(Add, only_left, rest)
            }
            Op::And | Op::Or => {
                let (a, b) = (self.truth(a)?, self.truth(b)?);
                self.binary(if op == Op::And { Least } else { Greatest }, a, b)
            }
            _ => {
                let (a, b) = if matches!(op, Op::Less | Op::GreaterEqual) { (b, a) } else { (a, b) };
                let mut excess = self.binary(Subtract, a, b)?;
                if !matches!(op, Op::Equal | Op::NotEqual) {
                    excess = self.binary(Greatest, excess, Constant(0.0))?;
                }
                let differs = self.truth(excess)?;
                match op {
                    Op::NotEqual | Op::Less | Op::Greater => Ok(differs),
                    _ => self.binary(Subtract, Constant(1.0), differs),
                }
            }
        }
    }

    /// 1 for a whole number other than 0.
    fn truth(&mut self, value: Angle) -> Result<Angle, Fault> {
        self.unary(Abs, value).and_then(|size| self.binary(Least, size, Constant(1.0)))
    }

    fn floored_quotient(&mut self, value: Angle, divisor: Angle) -> Result<Angle, Fault> {
        self.binary(Divide, value, divisor).and_then(|ratio| self.unary(Floor, ratio))
    }

    fn less_multiple(&mut self, value: Angle, times: Angle, unit: Angle) -> Result<Angle, Fault> {
        self.binary(Multiply, times, unit).and_then(|multiple| self.binary(Subtract, value, multiple))
    }

    fn modulo(&mut self, value: Angle, period: Angle) -> Result<Angle, Fault> {
        self.floored_quotient(value, period).and_then(|periods| self.less_multiple(value, periods, period))
    }

    /// `a & b`, where the bit at the place `bits` is the sign.
    fn common_bits(&mut self, a: Angle, b: Angle, bits: u32) -> Result<Angle, Fault> {
        (0..=bits).try_fold(Constant(0.0), |sum, place| {
            let worth = f64::from(place).exp2();
            let mut bit = |value| {
                let shifted = self.floored_quotient(value, Constant(worth))?;
                self.modulo(shifted, Constant(2.0))
            };
            let (a, b) = (bit(a)?, bit(b)?);
            let both = self.binary(Least, a, b)?;
            self.less_multiple(sum, both, Constant(if place == bits { worth } else { -worth }))
        })
    }
}

/// The size of an integer that reads no bits, that no run can fail to compute, and whose parts an `f64` holds.
fn exact_size(value: &Classical) -> Option<IntegerSize> {
    use ClassicalOp::{Divide, Place, Remainder, ShiftLeft, ShiftRight};
    let size = match value {
        Classical::Bits { .. } | Classical::Binary(Place, ..) => return None,
        Classical::Binary(Divide | Remainder, _, by) if by.constant().is_none_or(|by| by == 0) => {
            return None;
        }
        Classical::Binary(ShiftLeft | ShiftRight, _, by) if by.constant().is_none() => return None,
        Classical::Binary(op, left, right) => {
            op.size(exact_size(left)?, exact_size(right)?, right.constant())
        }
        _ => value.size(),
    };
    (size.bits <= EXACT_BITS).then_some(size)
}

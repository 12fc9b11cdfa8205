//! OpenQASM's `angle`: an unsigned integer that counts equal parts of a turn, and wraps as one does.

use std::f64::consts::TAU;
use std::rc::Rc;

use num_bigint::BigInt;

use super::Lowerer;
use super::integers::nearest_integer;
use super::value::Value;
use crate::front::build::functions::Function;
use crate::front::build::whole_inputs::EXACT_BITS;
use crate::front::syntax::ast::Infix;
use crate::ir::circuit::classical::ClassicalOp::*;
use crate::ir::circuit::classical::IntegerSize;
use crate::ir::circuit::expr::{Angle, Binary, Unary};
use crate::support::diagnostic::Fault;

/// An angle that depends on an input is rounded only if it has at most this many bits. Rounding has no
/// derivative, so wider ones keep the input's own precision and can be trained.
const ROUNDED_BITS: u32 = 16;

#[derive(Debug)]
pub(super) struct FixedAngle {
    pub width: u32,
    /// An unsigned integer of that width, or the radians of an angle that is not rounded.
    pub value: Value,
}

impl FixedAngle {
    pub fn wrap(value: Value, width: u32) -> Value {
        Value::Fixed(Rc::new(Self { width, value }))
    }

    /// Its radians, unless only a run knows them.
    pub fn radians(&self) -> Result<Angle, Fault> {
        if !self.value.is_integer() {
            return self.value.angle();
        }
        let dropped = self.width.saturating_sub(64);
        let parts = u64::try_from(self.value.big()? >> dropped).unwrap_or(0) as f64;
        Ok(Angle::Constant(parts / f64::from(self.width - dropped).exp2() * TAU))
    }
}

impl Lowerer<'_> {
    /// The value as an angle of this width. Bits are copied if they are as many as a `sized` angle has.
    pub(super) fn fixed_angle(&mut self, value: Value, width: u32, sized: bool) -> Result<Value, Fault> {
        let parts = match &value {
            Value::Fixed(angle) if angle.width == width => return Ok(value),
            Value::Fixed(angle) if !matches!(angle.value, Value::Real(_)) => {
                self.resized(angle.value.clone(), angle.width, width)?
            }
            _ if sized && value.width() == Some(width) => value,
            _ => match self.real(value)? {
                Value::Real(radians @ Angle::Symbol(_)) if width > ROUNDED_BITS => {
                    let wrapped =
                        Function::Modulo.apply(&mut self.draft, &[radians, Angle::Constant(TAU)])?;
                    return Ok(FixedAngle::wrap(Value::Real(wrapped), width));
                }
                radians => self.nearest_parts(radians, width)?,
            },
        };
        Ok(FixedAngle::wrap(self.truncated(parts, width, false)?, width))
    }

    /// The unsigned integer that its bits spell.
    pub(super) fn angle_bits(&mut self, angle: &FixedAngle) -> Result<Value, Fault> {
        if !matches!(angle.value, Value::Real(_)) {
            return Ok(angle.value.clone());
        }
        let parts = self.nearest_parts(angle.value.clone(), angle.width)?;
        self.truncated(parts, angle.width, false)
    }

    /// Radians as a number of 2^`width`th parts of a turn. Ties go to the even one.
    fn nearest_parts(&mut self, radians: Value, width: u32) -> Result<Value, Fault> {
        let own = width.min(EXACT_BITS - 1);
        let scale = f64::from(own).exp2();
        match radians {
            Value::Real(Angle::Constant(radians)) => {
                let own = width.min(128);
                let parts = nearest_integer((radians / TAU).fract() * f64::from(own).exp2());
                self.resized(Value::word(parts, None), own, width)
            }
            Value::Real(radians) => {
                let draft = &mut self.draft;
                let turns = draft.binary(Binary::Divide, radians, Angle::Constant(TAU))?;
                let turns = Function::Modulo.apply(draft, &[turns, Angle::Constant(1.0)])?;
                // Adding 2^52 leaves no room for a fraction, so the sum is rounded to the nearest.
                let large = Angle::Constant(f64::from(EXACT_BITS - 1).exp2());
                let parts = draft.binary(Binary::Multiply, turns, Angle::Constant(scale))?;
                let parts = draft.binary(Binary::Add, parts, large)?;
                let parts = draft.binary(Binary::Subtract, parts, large)?;
                let parts = draft.unary(Unary::Floor, parts)?;
                let parts = Value::whole_input(parts, IntegerSize { bits: own + 1, signed: false }, None);
                self.resized(parts, own, width)
            }
            _ => {
                let fine = self.scaled(&radians, f64::from(ANY_ROUNDING).exp2() / TAU)?;
                self.resized(fine, ANY_ROUNDING, width)
            }
        }
    }

    /// Parts of a turn, counted in other parts. Ties go to the even one.
    fn resized(&mut self, parts: Value, from: u32, to: u32) -> Result<Value, Fault> {
        if from <= to {
            return if from == to {
                Ok(parts)
            } else {
                self.integers(ShiftLeft, parts, Value::Int((to - from).into()))
            };
        }
        let dropped = Value::Int((from - to).into());
        let kept = self.integers(ShiftRight, parts.clone(), dropped.clone())?;
        let odd = self.integers(BitAnd, kept, Value::Int(1))?;
        let nudge = self.integers(Add, odd, Value::word((BigInt::from(1) << (from - to - 1)) - 1, None))?;
        let raised = self.integers(Add, parts, nudge)?;
        self.integers(ShiftRight, raised, dropped)
    }

    /// An operator with an angle on one side or both. Where angles have no such operator, they count as reals.
    pub(super) fn angles(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
        let width_of = |value: &Value| if let Value::Fixed(angle) = value { angle.width } else { 0 };
        let width = width_of(&left).max(width_of(&right));
        let (angle_first, both) = (width_of(&left) > 0, width_of(&left) > 0 && width_of(&right) > 0);
        let other = if angle_first { &right } else { &left };
        let whole = other.is_integer() || other.is_measured();
        let basic = if let Infix::Basic(basic) = op { Some(basic) } else { None };
        // A number that the angle's width would round is left as it is.
        let turns = other.number().ok().map(|radians| radians / TAU).filter(|turns| {
            let parts = turns * f64::from(width.min(EXACT_BITS)).exp2();
            width > ROUNDED_BITS || (parts - parts.round()).abs() < 1e-9
        });
        let (op, factor) = match basic {
            Some(op @ (And | Or)) => {
                let (left, right) = (self.condition(left)?, self.condition(right)?);
                return self.binary(Infix::Basic(op), left, right);
            }
            Some(op @ Multiply) if whole => (op, true),
            Some(op @ (ShiftLeft | ShiftRight)) if whole && angle_first => (op, true),
            Some(op @ Divide) if whole && angle_first && !other.big().is_ok_and(|it| it < BigInt::ZERO) => {
                (op, true)
            }
            Some(op @ (BitAnd | BitOr | BitXor)) => (op, whole),
            Some(op @ (Divide | Remainder)) if both => (op, false),
            Some(op @ (Add | Subtract)) if both || turns.is_some() => (op, false),
            Some(op @ (Equal | NotEqual)) if !other.is_measured() || other.width() == Some(width) => {
                (op, false)
            }
            Some(op) if op.compares() && (both || turns.is_some_and(|it| (0.0..1.0).contains(&it))) => {
                (op, false)
            }
            _ => {
                let (left, right) = (self.real(left)?, self.real(right)?);
                return self.binary(op, left, right);
            }
        };
        let mut operand = |value: Value| match value {
            Value::Fixed(_) => self.fixed_angle(value, width, false),
            _ if factor => Ok(value),
            _ => self.fixed_angle(value, width, op.compares()),
        };
        let (left, right) = (operand(left)?, operand(right)?);
        let unrounded =
            |value: &Value| matches!(value, Value::Fixed(it) if matches!(it.value, Value::Real(_)));
        let is_smooth = matches!(op, Add | Subtract | Multiply) || (op == Divide && factor);
        if is_smooth && (unrounded(&left) || unrounded(&right)) && !left.reads_bits() && !right.reads_bits() {
            let (left, right) = (self.real(left)?, self.real(right)?);
            return self
                .binary(Infix::Basic(op), left, right)
                .and_then(|it| self.fixed_angle(it, width, false));
        }
        let (left, right) = (self.bit_pattern(left)?, self.bit_pattern(right)?);
        let result = self.integers(op, left, right)?;
        if op.compares() {
            return Ok(result);
        }
        let result = self.truncated(result, width, false)?;
        Ok(if op == Divide && both { result } else { FixedAngle::wrap(result, width) })
    }

    /// The integer that an angle's bits spell, or else the value itself.
    pub(super) fn bit_pattern(&mut self, value: Value) -> Result<Value, Fault> {
        if let Value::Fixed(angle) = &value { self.angle_bits(angle) } else { Ok(value) }
    }
}

/// The bits to which the terms of a sum are taken before the sum is rounded to an angle.
const ANY_ROUNDING: u32 = 48;

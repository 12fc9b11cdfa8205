//! Operators on integers of any size, whether they are known or computed from measured bits.

use std::rc::Rc;

use num_bigint::BigInt;

use super::Lowerer;
use super::eval::ALLOCATION;
use super::operators::inapplicable;
use super::value::{IntegerType, Value, Word};
use crate::front::build::draft::classical_weight;
use crate::front::build::integer::Integer;
use crate::front::syntax::ast::Infix;
use crate::ir::circuit::classical::ClassicalOp::*;
use crate::ir::circuit::classical::{Classical, ClassicalOp, IntegerSize};
use crate::ir::circuit::expr::Angle;
use crate::support::diagnostic::Fault;
use crate::support::limits;

/// The steps charged for one node of a `Classical`, which is as large as three list items.
const NODE: u64 = 16;

impl Lowerer<'_> {
    /// An operator as the language means it.
    pub(super) fn whole_numbers(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
        let kind = match op {
            Infix::Basic(And | Or) => None,
            // The exponent's type bounds a measured power of 2, which could not be held in bits otherwise.
            Infix::Power if right.reads_bits() && left.whole() == Ok(2) => common_type(&left, &right),
            Infix::Basic(ShiftLeft | ShiftRight) | Infix::Power => promoted(&left),
            _ => common_type(&left, &right),
        };
        let Some((width, signed)) = kind.filter(|_| self.is_qasm3()) else {
            return self.unbounded(op, left, right);
        };
        // The low bits of the other results do not depend on how the operands are read.
        let (left, right) = match op {
            Infix::Basic(op) if op.compares() || matches!(op, Divide | Remainder) => {
                (self.truncated(left, width, signed)?, self.truncated(right, width, signed)?)
            }
            _ => (left, right),
        };
        match self.unbounded(op, left, right)? {
            result if matches!(op, Infix::Basic(op) if op.compares()) || matches!(result, Value::Real(_)) => {
                Ok(result)
            }
            result => self.truncated(result, width, signed),
        }
    }

    /// The same, before C's types wrap the result.
    fn unbounded(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
        let measured = left.is_measured() || right.is_measured();
        match op {
            Infix::Basic(Divide) if self.is_qcc() => {
                Err(Fault::unsupported("a real number computed from bits")
                    .hint("`//` divides and rounds down"))
            }
            Infix::Basic(Remainder) if self.is_qcc() => {
                let negative = self.integers(Less, right.clone(), Value::Int(0))?;
                let twice = self.integers(Multiply, negative, Value::Int(2))?;
                let sign = self.integers(Subtract, Value::Int(1), twice)?;
                let period = self.integers(Multiply, right, sign)?;
                self.floored_remainder(left, period)
            }
            Infix::FloorDivide => {
                let rest = self.floored_remainder(left.clone(), right.clone())?;
                let multiple = self.integers(Subtract, left, rest)?;
                self.integers(Divide, multiple, right)
            }
            // OpenQASM's shift drops the bits that leave the width. A lone bit is shifted as a number.
            Infix::Basic(ShiftLeft) if !self.is_qcc() => {
                let width = left.width().filter(|width| *width > 1);
                let shifted = self.integers(ShiftLeft, left, right)?;
                match width {
                    Some(width) => self.truncated(shifted, width, false),
                    None => Ok(shifted),
                }
            }
            Infix::Basic(op) => self.integers(op, left, right),
            Infix::Power if measured && self.is_qasm3() && left.whole() == Ok(2) => {
                self.integers(ShiftLeft, Value::Int(1), right)
            }
            Infix::Power if measured && self.is_qasm3() && left.whole() == Ok(-1) => {
                let odd = self.integers(BitAnd, right, Value::Int(1))?;
                let twice = self.integers(Multiply, odd, Value::Int(2))?;
                self.integers(Subtract, Value::Int(1), twice)
            }
            Infix::Power if measured && self.is_qasm3() && right.count().is_ok() => (0..right.count()?)
                .try_fold(Value::Int(1), |power, _| self.integers(Multiply, power, left.clone())),
            Infix::Power if measured => Err(Fault::unsupported("a power of measured bits")),
            Infix::Power if right.whole()? < 0 => self.reals(op, left, right),
            Infix::Power => {
                let (base, exponent) = (left.big()?, right.whole()? as u64);
                let bits = base.bits().saturating_mul(exponent);
                check_size(bits.max(exponent))?;
                self.draft.budget.work(ALLOCATION + (bits / 256).pow(2))?;
                Ok(Value::word(base.pow(exponent as u32), None))
            }
            Infix::Concatenate => Err(inapplicable(op, "a number")),
        }
    }

    /// The remainder that has the sign of `period`.
    fn floored_remainder(&mut self, value: Value, period: Value) -> Result<Value, Fault> {
        let rest = self.integers(Remainder, value, period.clone())?;
        let raised = self.integers(Add, rest, period.clone())?;
        self.integers(Remainder, raised, period)
    }

    /// The bits of an integer, turned to the left by a distance that a run decides.
    pub(super) fn rotated(&mut self, value: Value, distance: Value) -> Result<Value, Fault> {
        let Some((width @ 1.., _)) = value.integer_type() else { return Err(value.mismatch("bits")) };
        let (bits, length) = (self.truncated(value, width, false)?, Value::Int(width.into()));
        let up = self.floored_remainder(distance, length.clone())?;
        let down = self.integers(Subtract, length, up.clone())?;
        let (high, low) =
            (self.integers(ShiftLeft, bits.clone(), up)?, self.integers(ShiftRight, bits, down)?);
        self.integers(BitOr, high, low).and_then(|all| self.truncated(all, width, false))
    }

    /// An index or a loop's bound. None is as large as 2^31, so such a one has wrapped around from below 0.
    pub(super) fn unwrapped(&mut self, value: Value) -> Result<Value, Fault> {
        match value.width() {
            Some(width @ 32..) => self.truncated(value, width, true),
            _ => Ok(value),
        }
    }

    /// An operator as the IR means it.
    pub(super) fn integers(&mut self, op: ClassicalOp, left: Value, right: Value) -> Result<Value, Fault> {
        let measured = left.is_measured() || right.is_measured();
        let fits =
            |value: &Value, width: u32| value.whole().is_ok_and(|it| it >= 0 && it >> width.min(63) == 0);
        let width = match (op, left.width(), right.width()) {
            (BitAnd | BitOr | BitXor, Some(a), Some(b)) => Some(a.max(b)),
            (BitAnd | BitOr | BitXor, Some(width), None) if fits(&right, width) => Some(width),
            (BitAnd | BitOr | BitXor, None, Some(width)) if fits(&left, width) => Some(width),
            (ShiftRight, width, _) => width,
            _ => None,
        };
        if measured {
            let integer = self.integer(left)?.join(op, self.integer(right)?)?;
            return Ok(Value::measured(integer, width.map(|width| (width, false))));
        }
        let (a, b) = (left.big()?, right.big()?);
        let allocation = if a.bits().max(b.bits()) > 64 { ALLOCATION } else { 1 };
        let long =
            if matches!(op, Multiply | Divide | Remainder) { a.bits() / 128 * (b.bits() / 128) } else { 0 };
        self.draft.budget.work(allocation + (a.bits() + b.bits()) / 64 + long)?;
        let result = op.apply(a, b).map_err(Fault::new)?;
        check_size(result.bits())?;
        self.draft.budget.work(result.bits() / 64)?;
        Ok(Value::word(result, width))
    }

    pub(super) fn complement(&mut self, value: Value) -> Result<Value, Fault> {
        match (&value, value.width()) {
            (Value::Fixed(angle), _) => {
                let ones = self.ones(angle.width)?;
                self.angles(Infix::Basic(BitXor), value, ones)
            }
            (_, Some(width)) => self.ones(width).and_then(|ones| self.integers(BitXor, value, ones)),
            (_, None) => self.whole_numbers(Infix::Basic(BitXor), value, Value::Int(-1)),
        }
    }

    fn ones(&mut self, width: u32) -> Result<Value, Fault> {
        self.draft.budget.work(ALLOCATION + u64::from(width) / 64)?;
        Ok(Value::word((BigInt::from(1) << width) - 1, Some(width)))
    }

    /// The integer that the low bits spell, in two's complement if `signed`. `width` is at least 1 if so.
    pub(super) fn truncated(&mut self, value: Value, width: u32, signed: bool) -> Result<Value, Fault> {
        let room = width - u32::from(signed);
        let size = match (&value, value.integer_type()) {
            (Value::Measured(_) | Value::Bits(_), Some((own, own_sign)))
                if own.saturating_sub(own_sign.into()) <= room =>
            {
                IntegerSize { bits: room, signed: own_sign }
            }
            (Value::Measured(measured), _) => measured.integer.value.size(),
            _ => self.leaf(&value)?.size(),
        };
        if size.bits <= room && (signed || !size.signed) {
            return self.with_type(value, (width, signed));
        }
        let ones = self.ones(width)?;
        if !signed {
            return self.integers(BitAnd, value, ones).and_then(|low| self.with_width(low, width));
        }
        let half = Value::word(BigInt::from(1) << room, None);
        let raised = self.integers(Add, value, half.clone())?;
        let low = self.integers(BitAnd, raised, ones)?;
        self.integers(Subtract, low, half).and_then(|result| self.with_type(result, (width, signed)))
    }

    /// Notes the width of an unsigned integer that fits in it.
    pub(super) fn with_width(&mut self, value: Value, width: u32) -> Result<Value, Fault> {
        self.with_type(value, (width, false))
    }

    fn with_type(&mut self, value: Value, (width, signed): IntegerType) -> Result<Value, Fault> {
        Ok(match value {
            _ if value.integer_type() == Some((width, signed)) => value,
            _ if value.is_measured() => Value::measured(self.integer(value)?, Some((width, signed))),
            _ => Value::Word(Rc::new(Word { value: value.big()?, width: Some(width), signed })),
        })
    }

    /// Joins at least one value as a balanced tree, so that neither depth nor copying grows with their number.
    pub(super) fn balanced(
        &mut self,
        values: &[Value],
        join: &mut impl FnMut(&mut Self, Value, Value) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        if let [only] = values {
            return Ok(only.clone());
        }
        let (first, second) = values.split_at(values.len().div_ceil(2));
        let (first, second) = (self.balanced(first, join)?, self.balanced(second, join)?);
        join(self, first, second)
    }

    /// The value as an expression that a run can evaluate.
    pub(super) fn integer(&mut self, value: Value) -> Result<Integer, Fault> {
        if let Value::Measured(shared) = value {
            return Rc::try_unwrap(shared).map(|measured| measured.integer).or_else(|shared| {
                self.draft.budget.work(NODE * classical_weight(&shared.integer.value))?;
                Ok(shared.integer.clone())
            });
        }
        let leaf = self.leaf(&value)?;
        self.draft.budget.work(NODE * classical_weight(&leaf))?;
        Ok(Integer::leaf(leaf))
    }

    fn leaf(&mut self, value: &Value) -> Result<Classical, Fault> {
        let leaf = match value {
            Value::Bits(bits) => Classical::Bits { bits: bits.bits.clone(), signed: bits.signed },
            Value::Real(angle) if !matches!(angle, Angle::Constant(value) if value.fract() == 0.0) => {
                return Err(
                    Fault::unsupported("a real number computed from bits").hint("test the bits with `if`")
                );
            }
            _ => Classical::Constant(value.big()?),
        };
        self.draft.budget.work(classical_weight(&leaf))?;
        Ok(leaf)
    }
}

/// The type of an operand in C's arithmetic. Narrower integers, and those without a width, count as plain numbers.
fn promoted(value: &Value) -> Option<IntegerType> {
    value.integer_type().filter(|(width, _)| *width >= 32)
}

/// The type to which C's usual arithmetic conversions take two operands.
fn common_type(left: &Value, right: &Value) -> Option<IntegerType> {
    match (promoted(left), promoted(right)) {
        (Some(left), Some(right)) => {
            [left, right].into_iter().max_by_key(|(width, signed)| (*width, !signed))
        }
        (Some((width, signed)), None) | (None, Some((width, signed))) => {
            // As a long literal does in C, a number that the type cannot hold widens the operation.
            let plain = if promoted(left).is_some() { right } else { left };
            let bits = plain.big().map_or(0, |number| Classical::Constant(number).size().bits);
            (bits < width || (bits == width && width >= 64)).then_some((width, signed))
        }
        (None, None) => None,
    }
}

/// Ties go to the even one. The number is finite.
pub(super) fn nearest_integer(number: f64) -> BigInt {
    match number.abs() < 2f64.powi(120) {
        true => (number.round_ties_even() as i128).into(),
        false => nearest_integer(number / 2f64.powi(64)) << 64,
    }
}

fn check_size(bits: u64) -> Result<(), Fault> {
    if bits > limits::BITS as u64 {
        Err(Fault::limit("the integer has too many bits", limits::BITS))
    } else {
        Ok(())
    }
}

//! Operators on integers of any size, whether they are known or computed from measured bits.

use std::rc::Rc;

use num_bigint::BigInt;

use super::Lowerer;
use super::eval::ALLOCATION;
use super::operators::inapplicable;
use super::value::{Measured, Value, Word};
use crate::front::build::draft::classical_weight;
use crate::front::build::integer::Integer;
use crate::front::syntax::ast::Infix;
use crate::ir::circuit::classical::ClassicalOp::*;
use crate::ir::circuit::classical::{Classical, ClassicalOp};
use crate::ir::circuit::expr::Angle;
use crate::support::diagnostic::Fault;
use crate::support::limits;

/// The steps charged for one node of a `Classical`, which is as large as three list items.
const NODE: u64 = 16;

impl Lowerer<'_> {
    /// An operator as the language means it.
    pub(super) fn whole_numbers(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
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
            return Ok(Value::Measured(Rc::new(Measured { integer, width })));
        }
        let (a, b) = (left.big()?, right.big()?);
        let long =
            if matches!(op, Multiply | Divide | Remainder) { a.bits() / 128 * (b.bits() / 128) } else { 0 };
        self.draft.budget.work(ALLOCATION + (a.bits() + b.bits()) / 64 + long)?;
        let result = op.apply(a, b).map_err(Fault::new)?;
        check_size(result.bits())?;
        self.draft.budget.work(result.bits() / 64)?;
        Ok(Value::word(result, width))
    }

    pub(super) fn complement(&mut self, value: Value) -> Result<Value, Fault> {
        let ones = value.width().map_or(Ok(Value::Int(-1)), |width| self.ones(width))?;
        self.integers(BitXor, value, ones)
    }

    fn ones(&mut self, width: u32) -> Result<Value, Fault> {
        self.draft.budget.work(ALLOCATION + u64::from(width) / 64)?;
        Ok(Value::word((BigInt::from(1) << width) - 1, Some(width)))
    }

    /// The integer that the low bits spell, in two's complement if `signed`. `width` is at least 1 if so.
    pub(super) fn truncated(&mut self, value: Value, width: u32, signed: bool) -> Result<Value, Fault> {
        let ones = self.ones(width)?;
        let low = match value.width() {
            Some(own) if own <= width => value,
            _ => self.integers(BitAnd, value, ones)?,
        };
        if !signed {
            return self.with_width(low, width);
        }
        let half = Value::word(BigInt::from(1) << (width - 1), None);
        let flipped = self.integers(BitXor, low, half.clone())?;
        match self.integers(Subtract, flipped, half)? {
            known if known.is_integer() => {
                Ok(Value::Word(Rc::new(Word { value: known.big()?, width: Some(width), signed })))
            }
            measured => Ok(measured),
        }
    }

    /// Notes the width of an integer that fits in it.
    pub(super) fn with_width(&mut self, value: Value, width: u32) -> Result<Value, Fault> {
        if !value.is_measured() {
            return Ok(Value::word(value.big()?, Some(width)));
        }
        Ok(Value::Measured(Rc::new(Measured { integer: self.integer(value)?, width: Some(width) })))
    }

    /// The value as an expression that a run can evaluate.
    pub(super) fn integer(&mut self, value: Value) -> Result<Integer, Fault> {
        let leaf = match value {
            Value::Measured(shared) => {
                return Rc::try_unwrap(shared).map(|measured| measured.integer).or_else(|shared| {
                    self.draft.budget.work(NODE * classical_weight(&shared.integer.value))?;
                    Ok(shared.integer.clone())
                });
            }
            Value::Bits(bits) => Classical::Bits { bits: bits.bits.clone(), signed: bits.signed },
            Value::Real(angle) if !matches!(angle, Angle::Constant(value) if value.fract() == 0.0) => {
                return Err(
                    Fault::unsupported("a real number computed from bits").hint("test the bits with `if`")
                );
            }
            _ => Classical::Constant(value.big()?),
        };
        self.draft.budget.work(NODE * classical_weight(&leaf))?;
        Ok(Integer::leaf(leaf))
    }
}

fn check_size(bits: u64) -> Result<(), Fault> {
    if bits > limits::BITS as u64 {
        Err(Fault::limit("the integer has too many bits", limits::BITS))
    } else {
        Ok(())
    }
}

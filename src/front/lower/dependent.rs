//! Real numbers that measurements decide: a constant, and a weight for each of some bits.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::rc::Rc;

use super::Lowerer;
use super::eval::ITEM;
use super::integers::nearest_integer;
use super::value::Value;
use crate::front::build::functions::Function;
use crate::front::syntax::Language;
use crate::front::syntax::ast::Infix;
use crate::ir::circuit::Bit;
use crate::ir::circuit::classical::ClassicalOp::*;
use crate::ir::circuit::classical::{Classical, IntegerSize};
use crate::ir::circuit::expr::Angle::{self, Constant};
use crate::ir::circuit::expr::{Binary, Unary};
use crate::support::diagnostic::Fault;

/// A real becomes an integer, to be compared or cut, in units of 1 over this.
const FINE: i64 = 1 << 40;
/// No `f64` holds the worth of a higher bit.
const MOST_BITS: u32 = 1000;

#[derive(Debug, Clone)]
pub(super) struct DependentReal {
    pub constant: Angle,
    /// What each bit adds if it is 1.
    pub terms: BTreeMap<Bit, Angle>,
}

impl DependentReal {
    /// The parts of a real number.
    pub fn of(value: &Value) -> Result<Rc<Self>, Fault> {
        match value {
            Value::Dependent(real) => Ok(real.clone()),
            _ => Ok(Rc::new(Self { constant: value.angle()?, terms: BTreeMap::new() })),
        }
    }

    pub fn into_value(mut self) -> Value {
        self.terms.retain(|_, weight| *weight != Constant(0.0));
        if self.terms.is_empty() { Value::Real(self.constant) } else { Value::Dependent(Rc::new(self)) }
    }
}

impl Lowerer<'_> {
    /// The number as a `Real`, or as a `Dependent` if it reads bits.
    pub(super) fn real(&mut self, value: Value) -> Result<Value, Fault> {
        match &value {
            Value::Real(_) | Value::Dependent(_) => return Ok(value),
            Value::Fixed(angle) if angle.value.is_measured() => {
                let parts = self.real(angle.value.clone())?;
                let unit = TAU / f64::from(angle.width).exp2();
                return self.binary(Infix::Basic(Multiply), parts, Value::real(unit));
            }
            _ if value.is_measured() && self.language == Language::Qasm3 => {}
            _ => return value.angle().map(Value::Real),
        }
        let integer = self.integer(value)?.value;
        if let Some(angle) = self.draft.exact_angle(&integer)? {
            return Ok(Value::Real(angle));
        }
        // Nothing bounds a power of 2 whose exponent is an input, but a real number holds it well.
        let is_unbounded = integer.size().bits > MOST_BITS;
        if (is_unbounded || matches!(integer, Classical::Binary(ShiftLeft, ..)))
            && let Some(angle) = self.draft.rounded_angle(&integer)?
        {
            return Ok(Value::Real(angle));
        }
        if is_unbounded {
            let fault = Fault::new("the integer may be too large for a real number");
            return Err(
                fault.hint("cast it to a type with a width, such as `uint[8]`, or fix an input with `-D`")
            );
        }
        let (bits, signed) = self.held_in_bits(integer)?;
        self.draft.budget.work(ITEM * bits.len() as u64)?;
        let mut terms = BTreeMap::new();
        for (place, bit) in bits.iter().enumerate() {
            let worth = (place as f64).exp2() * if signed && place + 1 == bits.len() { -1.0 } else { 1.0 };
            let weight = terms.entry(*bit).or_insert(Constant(0.0));
            *weight = self.draft.binary(Binary::Add, *weight, Constant(worth))?;
        }
        Ok(DependentReal { constant: Constant(0.0), terms }.into_value())
    }

    /// Bits that hold the integer, and whether they are signed.
    fn held_in_bits(&mut self, integer: Classical) -> Result<(Vec<Bit>, bool), Fault> {
        if let Classical::Bits { bits, signed } = integer {
            return Ok((bits, signed));
        }
        let IntegerSize { bits, signed } = integer.size();
        let bits: Vec<Bit> = self.draft.add_bits(None, bits as usize + usize::from(signed))?.collect();
        self.draft.assign(bits.clone(), integer)?;
        Ok((bits, signed))
    }

    /// An operator between reals, of which a run decides at least one.
    pub(super) fn dependent_reals(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
        let op = match op {
            Infix::Basic(op @ (And | Or)) => {
                let (left, right) = (self.condition(left)?, self.condition(right)?);
                return self.binary(Infix::Basic(op), left, right);
            }
            Infix::Basic(op) if op.compares() => {
                let excess = self.binary(Infix::Basic(Subtract), left, right)?;
                let sign = self.same_sign(excess)?;
                return self.binary(Infix::Basic(op), sign, Value::Int(0));
            }
            _ => op,
        };
        let (left, right) = (self.real(left)?, self.real(right)?);
        let (left, right) = (DependentReal::of(&left)?, DependentReal::of(&right)?);
        self.draft.budget.work(ITEM * (1 + left.terms.len() + right.terms.len()) as u64)?;
        let (op, left, right) = match op {
            _ if left.terms.is_empty() && right.terms.is_empty() => {
                return self.reals(op, Value::Real(left.constant), Value::Real(right.constant));
            }
            Infix::Basic(Add) => (Binary::Add, left, right),
            Infix::Basic(Subtract) => (Binary::Subtract, left, right),
            Infix::Basic(Multiply) if left.terms.is_empty() => (Binary::Multiply, right, left),
            Infix::Basic(Multiply) if right.terms.is_empty() => (Binary::Multiply, left, right),
            Infix::Basic(Divide) if right.terms.is_empty() => (Binary::Divide, left, right),
            _ => return Err(not_linear()),
        };
        let mut result = Rc::unwrap_or_clone(left);
        result.constant = self.draft.binary(op, result.constant, right.constant)?;
        if matches!(op, Binary::Multiply | Binary::Divide) {
            for weight in result.terms.values_mut() {
                *weight = self.draft.binary(op, *weight, right.constant)?;
            }
        }
        for (bit, weight) in &right.terms {
            let sum = result.terms.entry(*bit).or_insert(Constant(0.0));
            *sum = self.draft.binary(op, *sum, *weight)?;
        }
        Ok(result.into_value())
    }

    /// A known number, or an integer that a run computes, which is 0 just when the value is.
    pub(super) fn condition(&mut self, value: Value) -> Result<Value, Fault> {
        match value {
            Value::Fixed(_) => self.bit_pattern(value),
            Value::Dependent(_) | Value::Real(Angle::Symbol(_)) if self.language == Language::Qasm3 => {
                self.same_sign(value)
            }
            _ => Ok(value),
        }
    }

    /// A known number or an integer, with the sign of the real.
    fn same_sign(&mut self, real: Value) -> Result<Value, Fault> {
        match real {
            Value::Real(angle @ Angle::Symbol(_)) => {
                let sign = Function::Sign.apply(&mut self.draft, &[angle])?;
                let sign = self.draft.unary(Unary::Floor, sign)?;
                Ok(Value::whole_input(sign, IntegerSize { bits: 1, signed: true }, None))
            }
            // What the rounding of the terms leaves counts as 0.
            Value::Dependent(_) => {
                let fine = self.scaled(&real, FINE as f64)?;
                self.integers(Divide, fine, Value::Int(ROUNDING))
            }
            _ => Ok(real),
        }
    }

    /// A real without its fraction, as an integer.
    pub(super) fn whole_part(&mut self, value: Value) -> Result<Value, Fault> {
        match self.real(value)? {
            Value::Real(Constant(number)) => Ok(Value::word(Value::real(number.trunc()).big()?, None)),
            Value::Real(angle) => {
                let whole =
                    self.draft.toward_zero(angle).and_then(|it| self.draft.unary(Unary::Floor, it))?;
                // As in C, a number beyond an `int` has no certain result.
                Ok(Value::whole_input(whole, IntegerSize { bits: 32, signed: true }, None))
            }
            real => {
                // So that the rounding of the terms takes no whole number below itself.
                let fine = self.scaled(&real, FINE as f64 * (1.0 + 2.0 * f64::EPSILON))?;
                let negative = self.integers(Less, fine.clone(), Value::Int(0))?;
                let back = self.integers(Multiply, negative, Value::Int(2 * ROUNDING))?;
                let nudge = self.integers(Subtract, Value::Int(ROUNDING), back)?;
                self.integers(Add, fine, nudge).and_then(|fine| self.integers(Divide, fine, Value::Int(FINE)))
            }
        }
    }

    /// A real times a factor, with each term rounded to an integer.
    pub(super) fn scaled(&mut self, real: &Value, factor: f64) -> Result<Value, Fault> {
        let real = DependentReal::of(real)?;
        let whole = |weight: Angle| match weight {
            Constant(weight) if (weight * factor).is_finite() => {
                Ok(Value::word(nearest_integer(weight * factor), None))
            }
            Constant(_) => Err(Fault::new("the number is too large")),
            Angle::Symbol(_) => Err(not_linear()),
        };
        let mut terms = vec![whole(real.constant)?];
        for (bit, weight) in &real.terms {
            terms.push(self.integers(Multiply, Value::bits(vec![*bit]), whole(*weight)?)?);
        }
        self.balanced(&terms, &mut |this, left, right| this.integers(Add, left, right))
    }
}

/// How far, in fine units, the rounding of its terms may take a sum.
const ROUNDING: i64 = 64;

pub(super) fn not_linear() -> Fault {
    Fault::unsupported("this use of a real number that only a run knows").hint(
        "such numbers can be added, scaled and compared; test the bits with `if`, or fix an input with `-D`",
    )
}

//! Operators on reals, complex numbers, arrays and observables. `integers` has those on integers and bits.

use std::rc::Rc;

use super::Lowerer;
use super::eval::ALLOCATION;
use super::value::Value;
use crate::front::build::evolution::WeightedSum;
use crate::front::build::functions::Function;
use crate::front::syntax::Language;
use crate::front::syntax::ast::{Infix, Prefix, TimeSpan};
use crate::ir::circuit::classical::ClassicalOp::*;
use crate::ir::circuit::expr::{Angle, Binary, Unary};
use crate::ir::circuit::observable::Polynomial;
use crate::support::diagnostic::Fault;
use crate::support::linalg::C64;

impl Lowerer<'_> {
    pub(super) fn prefix(&mut self, prefix: Prefix, value: Value) -> Result<Value, Fault> {
        match (prefix, value) {
            (Prefix::Negate, Value::Real(angle)) => self.draft.unary(Unary::Negate, angle).map(Value::Real),
            (Prefix::Negate, Value::Complex(number)) => Ok(Value::Complex(C64::ZERO - number)),
            (Prefix::Negate, value) => self.binary(Infix::Basic(Multiply), Value::Int(-1), value),
            (Prefix::Not, value) => match self.condition(value)? {
                value if value.is_measured() => self.integers(Equal, value, Value::Int(0)),
                value => Ok(Value::truth(!value.holds()?)),
            },
            (Prefix::Complement, value) => self.complement(value),
        }
    }

    #[inline]
    pub(super) fn binary(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
        if let (Value::Int(a), Value::Int(b)) = (&left, &right)
            && let Some(result) = self.small(op, *a, *b)
        {
            return Ok(Value::Int(result));
        }
        let either = |test: fn(&Value) -> bool| test(&left) || test(&right);
        match op {
            Infix::Concatenate => self.concatenate(vec![left, right]),
            _ if either(Value::is_array) => self.elementwise(op, left, right),
            _ if either(|it| matches!(it, Value::Observable(_))) => self.observables(op, left, right),
            _ if either(|it| matches!(it, Value::Complex(_))) => {
                complexes(op, left.complex()?, right.complex()?)
            }
            _ if either(|it| matches!(it, Value::Duration(_))) => durations(op, &left, &right),
            _ if either(|it| matches!(it, Value::Fixed(_))) => self.angles(op, left, right),
            _ if self.is_qasm3() && needs_run(op, &left, &right) => self.dependent_reals(op, left, right),
            _ if either(Value::is_measured) => self.whole_numbers(op, left, right),
            Infix::Basic(Divide) if self.language != Language::Qasm3 => self.reals(op, left, right),
            _ if left.is_integer() && right.is_integer() => self.whole_numbers(op, left, right),
            _ => self.reals(op, left, right),
        }
    }

    /// The common case, unless it overflows or needs more care.
    #[inline]
    fn small(&self, op: Infix, a: i64, b: i64) -> Option<i64> {
        match op {
            Infix::Basic(Add) => a.checked_add(b),
            Infix::Basic(Subtract) => a.checked_sub(b),
            Infix::Basic(Multiply) => a.checked_mul(b),
            Infix::Basic(Remainder) if self.is_qcc() => a.checked_rem_euclid(b),
            Infix::Basic(Divide) if self.is_qasm3() => a.checked_div(b),
            Infix::Basic(Remainder) => a.checked_rem(b),
            Infix::FloorDivide if b > 0 => a.checked_div_euclid(b),
            Infix::Power => a.checked_pow(b.try_into().ok()?),
            Infix::Basic(Equal) => Some((a == b).into()),
            Infix::Basic(NotEqual) => Some((a != b).into()),
            Infix::Basic(Less) => Some((a < b).into()),
            Infix::Basic(LessEqual) => Some((a <= b).into()),
            Infix::Basic(Greater) => Some((a > b).into()),
            Infix::Basic(GreaterEqual) => Some((a >= b).into()),
            _ => None,
        }
    }

    pub(super) fn reals(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
        self.draft.budget.work(if op == Infix::Power { 4 } else { 1 })?;
        let (a, b) = (left.angle()?, right.angle()?);
        let compare =
            |holds: fn(&f64, &f64) -> bool| Ok(Value::truth(holds(&left.number()?, &right.number()?)));
        let angle = match op {
            Infix::Basic(Add) => self.draft.binary(Binary::Add, a, b),
            Infix::Basic(Subtract) => self.draft.binary(Binary::Subtract, a, b),
            Infix::Basic(Multiply) => self.draft.binary(Binary::Multiply, a, b),
            Infix::Basic(Divide) => self.draft.binary(Binary::Divide, a, b),
            Infix::Power => self.draft.binary(Binary::Power, a, b),
            // As in C, it has the sign of the dividend.
            Infix::Basic(Remainder) if self.is_qasm3() => match (a, b) {
                (Angle::Constant(a), Angle::Constant(b)) if b != 0.0 => Ok(Angle::Constant(a % b)),
                _ => self.draft.remainder(a, b),
            },
            Infix::Basic(Remainder) => Function::Modulo.apply(&mut self.draft, &[a, b]),
            Infix::FloorDivide => {
                let quotient = self.draft.binary(Binary::Divide, a, b)?;
                self.draft.unary(Unary::Floor, quotient)
            }
            Infix::Basic(Equal) => return compare(f64::eq),
            Infix::Basic(NotEqual) => return compare(f64::ne),
            Infix::Basic(Less) => return compare(f64::lt),
            Infix::Basic(LessEqual) => return compare(f64::le),
            Infix::Basic(Greater) => return compare(f64::gt),
            Infix::Basic(GreaterEqual) => return compare(f64::ge),
            Infix::Basic(And) => return compare(|a, b| *a != 0.0 && *b != 0.0),
            Infix::Basic(Or) => return compare(|a, b| *a != 0.0 || *b != 0.0),
            Infix::Basic(BitXor) if left.whole().is_err() || right.whole().is_err() => {
                return Err(
                    Fault::new("`^` is exclusive or, and needs whole numbers").hint("a power is `**`")
                );
            }
            _ => return self.whole_numbers(op, left, right),
        };
        angle.map(Value::Real)
    }

    /// Arithmetic between arrays of one length, or between an array and a number.
    fn elementwise(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
        if !matches!(
            op,
            Infix::Basic(Add | Subtract | Multiply | Divide | Remainder) | Infix::FloorDivide | Infix::Power
        ) {
            return Err(inapplicable(op, "an array"));
        }
        let length = self.length(if left.is_array() { &left } else { &right })?;
        if right.is_array() && self.length(&right)? != length {
            return Err(Fault::new(format!(
                "the arrays differ in length: {length} and {}",
                self.length(&right)?
            )));
        }
        self.draft.budget.work(length.saturating_mul(ALLOCATION))?;
        let mut results = Vec::with_capacity(length as usize);
        for place in 0..length {
            let mut item =
                |side: &Value| if side.is_array() { self.item(side, place) } else { Ok(side.clone()) };
            let (a, b) = (item(&left)?, item(&right)?);
            results.push(self.binary(op, a, b)?);
        }
        self.gather(results)
    }

    /// An observable, or a constant as a multiple of the identity.
    pub(super) fn polynomial(&mut self, value: Value) -> Result<Polynomial, Fault> {
        self.draft.budget.work(ALLOCATION)?;
        match value {
            Value::Observable(shared) => Rc::try_unwrap(shared).or_else(|shared| {
                self.draft.budget.work(ALLOCATION * shared.size())?;
                Ok(Polynomial::clone(&shared))
            }),
            Value::Real(Angle::Symbol(node)) => Ok(Polynomial::symbol(node)),
            Value::Int(_) | Value::Word(_) | Value::Real(_) | Value::Complex(_) => {
                Ok(Polynomial::constant(value.complex()?))
            }
            _ => Err(value.mismatch("an observable")),
        }
    }

    /// An observable as constant sums, each with the expression that multiplies it.
    pub(super) fn weighted_sum(&mut self, value: Value) -> Result<WeightedSum, Fault> {
        let sums = self.polynomial(value)?.into_sums()?;
        let weighted = sums.into_iter().map(|(symbols, terms)| {
            let times = |product, node| self.draft.binary(Binary::Multiply, product, Angle::Symbol(node));
            Ok((symbols.into_iter().try_fold(Angle::Constant(1.0), times)?, terms))
        });
        weighted.collect()
    }

    fn observables(&mut self, op: Infix, left: Value, right: Value) -> Result<Value, Fault> {
        let mut left = self.polynomial(left)?;
        let result = match op {
            Infix::Basic(Add) => {
                left.add(self.polynomial(right)?);
                left
            }
            Infix::Basic(Subtract) => {
                let right = self.polynomial(right)?;
                left.add(self.product(&right, &Polynomial::constant(-C64::ONE))?);
                left
            }
            Infix::Basic(Multiply) => {
                let right = self.polynomial(right)?;
                self.product(&left, &right)?
            }
            Infix::Basic(Divide) if matches!(right, Value::Real(Angle::Symbol(_))) => {
                let factor = self.draft.binary(Binary::Divide, Angle::Constant(1.0), right.angle()?)?;
                let factor = self.polynomial(Value::Real(factor))?;
                self.product(&left, &factor)?
            }
            Infix::Basic(Divide) => {
                let factor = complexes(op, C64::ONE, right.complex()?)?.complex()?;
                self.product(&left, &Polynomial::constant(factor))?
            }
            Infix::Power => (0..right.count()?).try_fold(Polynomial::constant(C64::ONE), |power, _| {
                self.draft.budget.work(ALLOCATION)?;
                self.product(&power, &left)
            })?,
            _ => return Err(inapplicable(op, "an observable")),
        };
        Ok(Value::Observable(Rc::new(result)))
    }

    fn product(&mut self, left: &Polynomial, right: &Polynomial) -> Result<Polynomial, Fault> {
        self.draft.budget.work(left.size() / 4)?;
        left.times(right, |size| self.draft.budget.work(ALLOCATION + size))
    }
}

fn complexes(op: Infix, a: C64, b: C64) -> Result<Value, Fault> {
    finite_complex(match op {
        Infix::Basic(Add) => a + b,
        Infix::Basic(Subtract) => a - b,
        Infix::Basic(Multiply) => a * b,
        Infix::Basic(Divide) if b == C64::ZERO => return Err(Fault::new("division by zero")),
        Infix::Basic(Divide) => a / b,
        Infix::Power if b.im == 0.0 && f64::from(b.re as i16) == b.re => a.powi(b.re as i32),
        Infix::Power => a.powc(b),
        _ => return Err(inapplicable(op, "a complex number")),
    })
}

pub(super) fn finite_complex(number: C64) -> Result<Value, Fault> {
    if number.is_finite() {
        Ok(Value::Complex(number))
    } else {
        Err(Fault::new("the value is not a finite number"))
    }
}

/// Whether an operator takes reals, and a run decides one of them or has to compare them.
fn needs_run(op: Infix, left: &Value, right: &Value) -> bool {
    let either = |test: fn(&Value) -> bool| test(left) || test(right);
    let computes = matches!(op, Infix::Basic(Add | Subtract | Multiply | Divide) | Infix::Power);
    match either(Value::is_measured) {
        _ if either(|it| matches!(it, Value::Dependent(_))) => true,
        true if computes => either(|it| matches!(it, Value::Real(_))),
        true => either(|it| matches!(it, Value::Real(_)) && it.big().is_err()),
        false => {
            matches!(op, Infix::Basic(op) if op.gives_truth())
                && either(|it| matches!(it, Value::Real(Angle::Symbol(_))))
        }
    }
}

fn durations(op: Infix, left: &Value, right: &Value) -> Result<Value, Fault> {
    let time = |value: &Value| if let Value::Duration(time) = value { *time } else { None };
    let both = time(left).zip(time(right)).filter(|(a, b)| a.in_samples == b.in_samples);
    let scaled = |time: Option<TimeSpan>, factor: Result<f64, Fault>| {
        Ok(Value::Duration(
            time.zip(factor.ok()).map(|(it, factor)| TimeSpan { length: it.length * factor, ..it }),
        ))
    };
    let sum = |sign: f64| both.map(|(a, b)| TimeSpan { length: a.length + sign * b.length, ..a });
    match (op, both) {
        (Infix::Basic(Add), _) => Ok(Value::Duration(sum(1.0))),
        (Infix::Basic(Subtract), _) => Ok(Value::Duration(sum(-1.0))),
        (Infix::Basic(Multiply), _) => {
            scaled(time(left).or(time(right)), left.number().or_else(|_| right.number()))
        }
        (Infix::Basic(Divide), _) if !matches!(right, Value::Duration(_)) => {
            scaled(time(left), right.number().map(f64::recip))
        }
        (Infix::Basic(Divide), Some((a, b))) => {
            crate::front::build::draft::finite(a.length / b.length).map(Value::Real)
        }
        (Infix::Basic(op), Some((a, b))) if op.compares() => {
            let order = a.length.total_cmp(&b.length) as i8;
            op.apply(order.into(), 0.into()).map(|holds| Value::word(holds, None)).map_err(Fault::new)
        }
        _ => Err(Fault::unsupported("a number computed from durations that only a machine knows")),
    }
}

pub(super) fn inapplicable(op: Infix, operand: &str) -> Fault {
    let symbol = match op {
        Infix::Basic(op) => op.symbol(),
        Infix::FloorDivide => "//",
        Infix::Power => "**",
        Infix::Concatenate => "++",
    };
    Fault::new(format!("`{symbol}` does not apply to {operand}"))
}

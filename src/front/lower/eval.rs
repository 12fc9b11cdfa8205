//! Expressions.

use std::f64::consts::{E, PI, TAU};
use std::rc::Rc;

use super::Lowerer;
use super::report::{At, Failure, Lowered};
use super::scope::Mutability;
use super::types::Scalar;
use super::value::{Progression, Value};
use crate::front::syntax::ast::{self, Base, Expression, ExpressionKind, Infix, Loop, Prefix};
use crate::ir::circuit::classical::ClassicalOp::{Add, And, Multiply, Or};
use crate::ir::circuit::observable::Polynomial;
use crate::support::diagnostic::Fault;
use crate::support::limits;
use crate::support::linalg::C64;

const CONSTANTS: [(&str, f64); 6] = [("pi", PI), ("π", PI), ("tau", TAU), ("τ", TAU), ("euler", E), ("ℇ", E)];

/// The steps charged for an allocation. They also bound the memory that values take.
pub(super) const ALLOCATION: u64 = 8;
/// The steps charged for each item of a list.
pub(super) const ITEM: u64 = 4;
/// A product of observables with more factors than this is not taken from left to right.
const SHORT_PRODUCT: usize = 8;

impl<'a> Lowerer<'a> {
    #[inline]
    pub(super) fn eval(&mut self, expr: &Expression<'a>) -> Lowered<'a, Value> {
        self.draft.budget.work(1).at(expr.span)?;
        self.operator_depth += 1;
        let value = self.eval_kind(expr);
        self.operator_depth -= 1;
        value
    }

    fn eval_kind(&mut self, expr: &Expression<'a>) -> Lowered<'a, Value> {
        let span = expr.span;
        match &expr.kind {
            ExpressionKind::Integer(value) => Ok(Value::Int(*value)),
            ExpressionKind::Real(value) => Ok(Value::real(*value)),
            ExpressionKind::Name(_) | ExpressionKind::Index(..) | ExpressionKind::Element(..) => {
                let reference = self.reference(expr)?;
                self.read(span, reference)
            }
            ExpressionKind::Chain(first, links) => self.chain(span, first, links),
            ExpressionKind::Prefix(prefix, inner) => {
                let prefix =
                    if *prefix == Prefix::Complement && is_truth(inner) { Prefix::Not } else { *prefix };
                let inner = self.eval(inner)?;
                self.prefix(prefix, inner).at(span)
            }
            ExpressionKind::Call(name, arguments) if self.subroutines.contains_key(name) => {
                let fault = || Fault::new(format!("`{name}` has no result")).hint("call it as a statement");
                self.without_doubt(|this| this.call_subroutine(name, arguments))?.ok_or_else(fault).at(span)
            }
            ExpressionKind::Call(name, arguments) => {
                let arguments = match *name {
                    "floor" | "mod" => self.without_doubt(|this| this.eval_all(arguments))?,
                    _ => self.eval_all(arguments)?,
                };
                self.function(name, arguments).at(span)
            }
            ExpressionKind::List(items) => {
                let items = self.eval_all(items)?;
                self.gather(items).at(span)
            }
            ExpressionKind::Wide(wide) => {
                self.draft.budget.work(ALLOCATION + wide.0.bits() / 64).at(span)?;
                Ok(Value::word(wide.0.clone(), wide.1))
            }
            ExpressionKind::Imaginary(value) => Ok(Value::Complex(C64::new(0.0, *value))),
            ExpressionKind::Duration(time) => Ok(Value::Duration(*time)),
            ExpressionKind::Physical(number) => self.physical_qubit(*number).map(Value::Qubit).at(span),
            ExpressionKind::Factor(_, qubit) if *qubit >= limits::QUBITS => {
                Err(Fault::limit("too many qubits", limits::QUBITS)).at(span)
            }
            ExpressionKind::Factor(factor, qubit) => {
                Ok(Value::Observable(Rc::new(Polynomial::factor(*qubit as u32, *factor))))
            }
            ExpressionKind::Range(range) => {
                let bounds = self.bounds(span, range)?;
                self.progression(span, range, bounds).map(Value::Range)
            }
            ExpressionKind::Sum(sum) => self.sum(span, sum),
            ExpressionKind::Cast(cast) => {
                let kind = self.scalar_type(&cast.0)?;
                let value = match kind.base {
                    Base::Float | Base::Angle => self.eval_for(kind, &cast.1)?,
                    _ => self.without_doubt(|this| this.eval(&cast.1))?,
                };
                self.convert(value, kind).at(span)
            }
            ExpressionKind::Measure(_) => {
                Err(Fault::new("a measurement can only be stored in bits")).at(span)
            }
        }
    }

    pub(super) fn eval_all(&mut self, exprs: &[Expression<'a>]) -> Lowered<'a, Vec<Value>> {
        let mut values = Vec::with_capacity(exprs.len());
        let last_call = self.last_call(exprs);
        for (place, expr) in exprs.iter().enumerate() {
            self.draft.budget.work(2).at(expr.span)?;
            let value = self.eval(expr)?;
            values.push(if place < last_call { self.before_call(value).at(expr.span)? } else { value });
        }
        Ok(values)
    }

    pub(super) fn eval_count(&mut self, expr: &Expression<'a>) -> Lowered<'a, usize> {
        self.eval(expr)?.count().at(expr.span)
    }

    pub(super) fn lookup(&mut self, name: &'a str) -> Lowered<'a, Value> {
        self.draft.budget.work(1 + name.len() as u64 / 32).at(name)?;
        if let Some(binding) = self.scope.find(name) {
            return Ok(binding.value.clone());
        }
        match CONSTANTS.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Ok(Value::real(*value)),
            None if matches!(name, "true" | "false") => Ok(Value::truth(name == "true")),
            None => Err(self.unknown_name(name)),
        }
    }

    #[cold]
    fn unknown_name(&self, name: &'a str) -> Failure<'a> {
        if self.doubtful.contains(name) {
            return Failure::REPORTED;
        }
        let fault = Fault::new(format!("`{name}` is not declared"));
        let fault = match name.strip_prefix(['X', 'Y', 'Z']).filter(|rest| rest.parse::<u32>().is_ok()) {
            Some(qubit) if self.is_qcc() => fault.hint(format!("write `{}({qubit})`", &name[..1])),
            _ if self.is_qcc() => {
                fault.hint("declare it before this line, with `const`, `input`, `param` or `bits`")
            }
            _ => fault.hint("declare it before this line"),
        };
        Failure::new(name, fault.suggest(name, self.scope.names().chain(["pi", "tau"])))
    }

    fn chain(
        &mut self,
        span: &'a str,
        first: &Expression<'a>,
        links: &[(Infix, Expression<'a>)],
    ) -> Lowered<'a, Value> {
        let mut left = self.eval(first)?;
        self.check_chain(span, links);
        let mut rest = links;
        while let [(op, right), later @ ..] = rest {
            self.draft.budget.work(1).at(span)?;
            let is_product = *op == Infix::Basic(Multiply) && matches!(left, Value::Observable(_));
            let joins = is_product || *op == Infix::Concatenate;
            let run = rest.iter().take_while(|link| joins && link.0 == *op).count();
            if run > if is_product { SHORT_PRODUCT } else { 0 } {
                left = self.join_all(span, left, &rest[..run])?;
                rest = &rest[run..];
                continue;
            }
            rest = later;
            if matches!(op, Infix::Basic(And | Or)) {
                left = self.logical(span, *op, left, right)?;
                continue;
            }
            if self.calls_subroutine(right) {
                left = self.before_call(left).at(span)?;
            }
            let value = self.eval(right).map_err(|failure| match (op, &right.kind) {
                (Infix::FloorDivide, ExpressionKind::Name(_)) => {
                    failure.hint("`//` divides; comments start with `#`")
                }
                _ => failure,
            })?;
            if !self.is_qcc() {
                self.check_operator(span, *op, &left, &value, right);
            }
            // In a long sum, the term at fault says more than the start of the sum.
            left = self.binary(*op, left, value).at(if links.len() > 2 { right.span } else { span })?;
        }
        Ok(left)
    }

    /// A run of one operator, which taken from left to right would copy all that it has at each step.
    fn join_all(
        &mut self,
        span: &'a str,
        first: Value,
        links: &[(Infix, Expression<'a>)],
    ) -> Lowered<'a, Value> {
        let (op, mut values) = (links[0].0, vec![first]);
        for (_, expr) in links {
            values.push(self.eval(expr)?);
        }
        let joined = match op {
            Infix::Concatenate => self.concatenate(values),
            _ => self.balanced(&values, &mut |this, left, right| this.binary(op, left, right)),
        };
        joined.at(span).inspect(|joined| self.check_register(span, joined))
    }

    /// `&&` or `||`, whose right side runs only if the left one leaves the result open.
    fn logical(
        &mut self,
        span: &'a str,
        op: Infix,
        left: Value,
        right: &Expression<'a>,
    ) -> Lowered<'a, Value> {
        let (left, is_or) = (self.condition(left).at(span)?, op == Infix::Basic(Or));
        if !left.is_measured() {
            if left.holds().at(span)? == is_or {
                return Ok(Value::truth(is_or));
            }
            let right = self.eval(right)?;
            return self.binary(op, Value::truth(!is_or), right).at(span);
        }
        let (right, mut effects) = self.captured(|this| {
            let right = this.eval(right)?;
            if this.is_qcc() { Ok(right) } else { this.condition(right).at(span) }
        })?;
        if effects.is_empty() {
            return self.binary(op, left, right).at(span);
        }
        let result = || {
            let flag: Vec<_> = self.draft.add_bits(None, 1)?.collect();
            self.convert(left, Scalar::BOOL).and_then(|left| self.store(flag.clone(), left))?;
            let mark = self.draft.mark();
            self.convert(right, Scalar::BOOL).and_then(|right| self.store(flag.clone(), right))?;
            effects.extend(self.draft.take_block(mark));
            let flag = Value::bits(flag);
            let open = if is_or { self.prefix(Prefix::Not, flag.clone())? } else { flag.clone() };
            self.integer(open).and_then(|open| self.draft.branch(open.value, effects, Vec::new()))?;
            Ok(flag)
        };
        result().at(span)
    }

    /// The start, the end and the step of a loop's range.
    pub(super) fn bounds(
        &mut self,
        span: &'a str,
        range: &ast::Range<'a>,
    ) -> Lowered<'a, (Value, Value, i64)> {
        let (Some(start), Some(end)) = (&range.start, &range.end) else {
            return Err(Fault::new("the range of a loop needs both its bounds")).at(span);
        };
        let (start, end) = (self.eval(start)?, self.eval(end)?);
        let step = range.step.as_ref().map_or(Ok(1), |step| self.eval(step)?.index().at(step.span))?;
        Ok((start, end, step))
    }

    pub(super) fn progression(
        &mut self,
        span: &'a str,
        range: &ast::Range<'a>,
        (start, end, step): (Value, Value, i64),
    ) -> Lowered<'a, Progression> {
        // Beside a small bound, an unsigned one that has wrapped around stands for what it wrapped from.
        let bound = |own: &Value, other: &Value, expr: &Option<Expression<'a>>| {
            let is_small = other.whole().is_ok_and(|other| other <= i32::MAX.into());
            if is_small { own.index() } else { own.whole() }.at(expr.as_ref().map_or(span, |expr| expr.span))
        };
        let (start, end) = (bound(&start, &end, &range.start)?, bound(&end, &start, &range.end)?);
        let included = if self.is_qcc() { 0 } else { step.signum() };
        let progression = Progression::new(start, i128::from(end) + i128::from(included), step).at(span)?;
        // `[0:n - 1]` may well be empty, but no loop that counts up starts at a variable and ends at 0.
        let is_literal = |bound: &Option<Expression>| {
            matches!(bound, Some(Expression { kind: ExpressionKind::Integer(_), .. }))
        };
        let is_backwards = is_literal(&range.end) && (is_literal(&range.start) || (end == 0 && start > 1));
        if progression.count == 0 && is_backwards && !self.is_qcc() {
            self.warn_of_empty_range(span);
        }
        Ok(progression)
    }

    fn sum(&mut self, span: &'a str, sum: &Loop<'a, Expression<'a>>) -> Lowered<'a, Value> {
        let over = self.eval(&sum.over)?;
        let count = self.length(&over).at(sum.over.span)?;
        self.draft.budget.work(count.saturating_mul(ITEM)).at(sum.over.span)?;
        let mut total = None;
        for place in 0..count {
            let item = self.item(&over, place).at(sum.over.span)?;
            let term = self.scoped(|this| {
                this.scope.declare(sum.name, item, Mutability::Fixed)?;
                this.eval(&sum.body)
            })?;
            total = Some(match total {
                Some(total) => self.binary(Infix::Basic(Add), total, term).at(span)?,
                None => term,
            });
        }
        Ok(total.unwrap_or(Value::Int(0)))
    }
}

/// Whether the expression is a truth value, which is one bit wide.
fn is_truth(expr: &Expression) -> bool {
    match &expr.kind {
        ExpressionKind::Chain(_, links) => {
            matches!(links.last(), Some((Infix::Basic(op), _)) if op.gives_truth())
        }
        ExpressionKind::Prefix(prefix, inner) => {
            *prefix == Prefix::Not || (*prefix == Prefix::Complement && is_truth(inner))
        }
        ExpressionKind::Name(name) => matches!(*name, "true" | "false"),
        _ => false,
    }
}

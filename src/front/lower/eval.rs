//! Expressions.

use std::f64::consts::{E, PI, TAU};
use std::rc::Rc;

use super::Lowerer;
use super::report::{At, Failure, Lowered};
use super::scope::Mutability;
use super::value::{Progression, Value};
use crate::front::syntax::Language;
use crate::front::syntax::ast::{self, Expression, ExpressionKind, Infix, Loop, Prefix};
use crate::ir::circuit::classical::ClassicalOp::{Add, And, Or};
use crate::ir::circuit::observable::Polynomial;
use crate::support::diagnostic::Fault;
use crate::support::limits;
use crate::support::linalg::C64;

const CONSTANTS: [(&str, f64); 6] = [("pi", PI), ("π", PI), ("tau", TAU), ("τ", TAU), ("euler", E), ("ℇ", E)];

/// The steps charged for an allocation. They also bound the memory that values take.
pub(super) const ALLOCATION: u64 = 8;
/// The steps charged for each item of a list.
pub(super) const ITEM: u64 = 4;

impl<'a> Lowerer<'a> {
    pub(super) fn eval(&mut self, expr: &Expression<'a>) -> Lowered<'a, Value> {
        let span = expr.span;
        self.draft.budget.work(1).at(span)?;
        match &expr.kind {
            ExpressionKind::Integer(value) => Ok(Value::Int(*value)),
            ExpressionKind::Real(value) => Ok(Value::real(*value)),
            ExpressionKind::Name(name) => self.lookup(name),
            ExpressionKind::Index(base, indices) => {
                let base = self.eval(base)?;
                self.indexed(&base, indices)
            }
            ExpressionKind::Element(name, index) => {
                let base = self.lookup(name)?;
                self.indexed(
                    &base,
                    &[Expression {
                        span: &span[name.len() + 1..span.len() - 1],
                        kind: ExpressionKind::Integer(*index),
                    }],
                )
            }
            ExpressionKind::Chain(first, links) => self.chain(span, first, links),
            ExpressionKind::Prefix(prefix, inner) => {
                let prefix =
                    if *prefix == Prefix::Complement && is_truth(inner) { Prefix::Not } else { *prefix };
                let inner = self.eval(inner)?;
                self.prefix(prefix, inner).at(span)
            }
            ExpressionKind::Call(name, arguments) => {
                let arguments = self.eval_all(arguments)?;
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
            ExpressionKind::Duration => Ok(Value::Duration),
            ExpressionKind::Physical(number) => self.physical_qubit(*number).map(Value::Qubit).at(span),
            ExpressionKind::Factor(_, qubit) if *qubit >= limits::QUBITS => {
                Err(Fault::limit("too many qubits", limits::QUBITS)).at(span)
            }
            ExpressionKind::Factor(factor, qubit) => {
                Ok(Value::Observable(Rc::new(Polynomial::factor(*qubit as u32, *factor))))
            }
            ExpressionKind::Range(range) => self.range(span, range),
            ExpressionKind::Sum(sum) => self.sum(span, sum),
            ExpressionKind::Cast(cast) => {
                let (kind, value) = (self.scalar_type(&cast.0)?, self.eval(&cast.1)?);
                self.convert(value, kind).at(span)
            }
            ExpressionKind::Measure(_) => {
                Err(Fault::new("a measurement can only be stored in bits")).at(span)
            }
        }
    }

    pub(super) fn eval_all(&mut self, exprs: &[Expression<'a>]) -> Lowered<'a, Vec<Value>> {
        let mut values = Vec::with_capacity(exprs.len());
        for expr in exprs {
            self.draft.budget.work(2).at(expr.span)?;
            values.push(self.eval(expr)?);
        }
        Ok(values)
    }

    pub(super) fn eval_whole(&mut self, expr: &Expression<'a>) -> Lowered<'a, i64> {
        self.eval(expr)?.whole().at(expr.span)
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
        for (op, right) in links {
            self.draft.budget.work(1).at(span)?;
            if matches!(op, Infix::Basic(And | Or)) && !left.is_measured() {
                let holds = left.holds().at(span)?;
                left = Value::truth(holds);
                if holds == (*op == Infix::Basic(Or)) {
                    continue;
                }
            }
            let value = self.eval(right).map_err(|failure| match (op, &right.kind) {
                (Infix::FloorDivide, ExpressionKind::Name(_)) => {
                    failure.hint("`//` divides; comments start with `#`")
                }
                _ => failure,
            })?;
            // In a long sum, the term at fault says more than the start of the sum.
            left = self.binary(*op, left, value).at(if links.len() > 2 { right.span } else { span })?;
        }
        Ok(left)
    }

    fn range(&mut self, span: &'a str, range: &ast::Range<'a>) -> Lowered<'a, Value> {
        let (Some(start), Some(end)) = (&range.start, &range.end) else {
            return Err(Fault::new("the range of a loop needs both its bounds")).at(span);
        };
        let (start, end) = (self.eval_whole(start)?, self.eval_whole(end)?);
        let step = range.step.as_ref().map_or(Ok(1), |step| self.eval_whole(step))?;
        let included = if self.language == Language::Qcc { 0 } else { step.signum() };
        Progression::new(start, i128::from(end) + i128::from(included), step).map(Value::Range).at(span)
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

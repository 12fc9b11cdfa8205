//! Blocks and branches. What is known is decided here; the rest goes into the IR.

use rustc_hash::FxHashSet;

use super::Lowerer;
use super::report::{At, Failure, Lowered};
use super::value::Value;
use crate::front::syntax::ast::{Expression, Expressions, Statement, Statements};
use crate::ir::circuit::Instruction;
use crate::ir::circuit::classical::ClassicalOp::{Equal, Or};
use crate::support::diagnostic::Fault;

/// Where a program goes after a statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    Break,
    Continue,
    Return,
    /// The loop's bits have been set to skip what follows.
    Skips,
    /// A measurement decides whether they have been.
    MaySkip,
}

/// The labels of a `case`, or none for the default, and its body.
type SwitchCase<'s, 'a> = (Vec<Value>, &'s [Statement<'a>]);

impl<'a> Lowerer<'a> {
    pub(super) fn block(&mut self, mut rest: &[Statement<'a>]) -> Lowered<'a, Flow> {
        self.scoped(|this| {
            let flow = this.until_jump(&mut rest)?;
            let mut latest = flow;
            while let (Flow::MaySkip, [first, ..]) = (latest, rest) {
                latest = this.unless_skipped(first.span, |this| this.until_jump(&mut rest))?;
            }
            Ok(flow)
        })
    }

    /// Takes statements from `rest` and runs them, up to the first that may jump.
    fn until_jump(&mut self, rest: &mut &[Statement<'a>]) -> Lowered<'a, Flow> {
        let mut failed = false;
        while let Some(statement) = rest.split_off_first() {
            match self.statement(statement) {
                Ok(Flow::Next) => {}
                Ok(flow) if !failed => return Ok(flow),
                Ok(_) => break,
                // The error is reported at the call, with the way there.
                Err(failure) if self.calls > 0 || self.ending.certain_at.is_some() => return Err(failure),
                Err(failure) => {
                    self.report(failure);
                    failed = true;
                    if self.errors.stopped {
                        break;
                    }
                }
            }
        }
        if failed { Err(Failure::REPORTED) } else { Ok(Flow::Next) }
    }

    /// The instructions that `inner` makes, for a branch or a loop on measured bits.
    pub(super) fn captured<T>(
        &mut self,
        inner: impl FnOnce(&mut Self) -> Lowered<'a, T>,
    ) -> Lowered<'a, (T, Vec<Instruction>)> {
        let mark = self.draft.mark();
        self.draft.branches += 1;
        self.preludes.push(Vec::new());
        let result = inner(self);
        self.draft.branches -= 1;
        let block = self.draft.take_block(mark);
        self.draft.circuit.body.extend(self.preludes.pop().unwrap_or_default());
        Ok((result?, block))
    }

    pub(super) fn unless_skipped(
        &mut self,
        span: &'a str,
        inner: impl FnOnce(&mut Self) -> Lowered<'a, Flow>,
    ) -> Lowered<'a, Flow> {
        let running = self.running().and_then(|running| self.integer(running)).at(span)?;
        let (flow, body) = self.captured(inner)?;
        self.draft.branch(running.value, body, Vec::new()).at(span)?;
        Ok(flow)
    }

    pub(super) fn measured_branch(
        &mut self,
        span: &'a str,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Lowered<'a, Flow>,
        otherwise: impl FnOnce(&mut Self) -> Lowered<'a, Flow>,
    ) -> Lowered<'a, Flow> {
        let condition = self.integer(condition).at(span)?.value;
        let (then, otherwise) = (self.captured(then)?, self.captured(otherwise)?);
        self.draft.branch(condition, then.1, otherwise.1).at(span)?;
        Ok(if (then.0, otherwise.0) == (Flow::Next, Flow::Next) { Flow::Next } else { Flow::MaySkip })
    }

    pub(super) fn eval_condition(&mut self, expr: &Expression<'a>) -> Lowered<'a, Value> {
        let value = self.eval(expr)?;
        self.condition(value).at(expr.span)
    }

    pub(super) fn branch(
        &mut self,
        condition: &Expression<'a>,
        then: &Statements<'a>,
        otherwise: &Statements<'a>,
    ) -> Lowered<'a, Flow> {
        let value = self.eval_condition(condition)?;
        if !value.is_measured() {
            return self.block(if value.holds().at(condition.span)? { then } else { otherwise });
        }
        self.measured_branch(condition.span, value, |this| this.block(then), |this| this.block(otherwise))
    }

    pub(super) fn switch(
        &mut self,
        subject: &Expression<'a>,
        written: &[(Expressions<'a>, Statements<'a>)],
    ) -> Lowered<'a, Flow> {
        let value = self.eval(subject)?;
        let (mut cases, mut seen) = (Vec::<SwitchCase>::new(), FxHashSet::default());
        for (labels, body) in written {
            let values = self.eval_all(labels)?;
            for (label, expr) in values.iter().zip(labels) {
                let label = label.big().at(expr.span)?;
                self.draft.budget.work(8 + label.bits() / 64).at(expr.span)?;
                if !seen.insert(label) {
                    return Err(Fault::new("two cases have this label").hint("remove one of them"))
                        .at(expr.span);
                }
            }
            cases.push((values, body));
        }
        if !value.is_measured() {
            let known = value.big().at(subject.span)?;
            let matches = |labels: &[Value]| {
                labels.is_empty() || labels.iter().any(|it| it.big().as_ref() == Ok(&known))
            };
            return self
                .block(cases.iter().find(|(labels, _)| matches(labels)).map_or(&[], |(_, body)| body));
        }
        if cases.last().is_none_or(|(labels, _)| !labels.is_empty()) {
            cases.push((Vec::new(), &[]));
        }
        self.choose(subject.span, &value, &cases)
    }

    /// Branches to one of the cases, the last of which takes what is left. Halving them keeps the nesting low.
    fn choose(&mut self, span: &'a str, subject: &Value, cases: &[SwitchCase<'_, 'a>]) -> Lowered<'a, Flow> {
        if let [(_, body)] = cases {
            return self.block(body);
        }
        let (first, second) = cases.split_at(cases.len() / 2);
        let labels: Vec<&Value> = first.iter().flat_map(|(labels, _)| labels).collect();
        let among = self.is_among(subject, &labels).at(span)?;
        self.measured_branch(
            span,
            among,
            |it| it.choose(span, subject, first),
            |it| it.choose(span, subject, second),
        )
    }

    fn is_among(&mut self, subject: &Value, labels: &[&Value]) -> Result<Value, Fault> {
        if let [label] = labels {
            return self.integers(Equal, subject.clone(), Value::clone(label));
        }
        let (first, second) = labels.split_at(labels.len() / 2);
        let (first, second) = (self.is_among(subject, first)?, self.is_among(subject, second)?);
        self.integers(Or, first, second)
    }
}

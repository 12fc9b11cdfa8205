//! Blocks, branches and loops. What is known is decided or unrolled here; the rest goes into the IR.
//!
//! The IR has no jumps, so a `break` or `continue` that a measurement decides sets hidden bits, and what
//! follows it in the loop is guarded by them.

use rustc_hash::FxHashSet;

use super::Lowerer;
use super::report::{At, Failure, Lowered};
use super::scope::Mutability;
use super::value::Value;
use crate::front::build::draft::too_many_steps;
use crate::front::syntax::ast::{Expression, Expressions, Loop, Statement, StatementKind, Statements};
use crate::ir::circuit::classical::ClassicalOp::{And, Equal, Or};
use crate::ir::circuit::{Bit, Instruction};
use crate::support::diagnostic::Fault;

/// Where a program goes after a statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    Break,
    Continue,
    /// The loop's bits have been set to skip what follows.
    Skips,
    /// A measurement decides whether they have been.
    MaySkip,
}

pub(super) struct OpenLoop {
    /// How many branches were open around an unrolled loop. A jump from inside no others is known.
    unrolled_at: Option<usize>,
    flags: Option<Flags>,
    may_break: bool,
}

#[derive(Clone, Copy)]
struct Flags {
    /// The rest of this round is skipped.
    skip: Bit,
    /// So are all later rounds.
    done: Bit,
}

/// The labels of a `case`, or none for the default, and its body.
type SwitchCase<'s, 'a> = (Vec<Value>, &'s [Statement<'a>]);

impl<'a> Lowerer<'a> {
    pub(super) fn block(&mut self, mut rest: &[Statement<'a>]) -> Lowered<'a, Flow> {
        self.scoped(|this| {
            let flow = this.until_jump(&mut rest)?;
            let mut latest = flow;
            while let (Flow::MaySkip, [first, ..]) = (latest, rest) {
                this.spill_changed(rest)?;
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
                Err(failure) if self.calls > 0 => return Err(failure),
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
    fn captured(
        &mut self,
        inner: impl FnOnce(&mut Self) -> Lowered<'a, Flow>,
    ) -> Lowered<'a, (Flow, Vec<Instruction>)> {
        let mark = self.draft.mark();
        self.draft.branches += 1;
        let flow = inner(self);
        self.draft.branches -= 1;
        Ok((flow?, self.draft.take_block(mark)))
    }

    fn unless_skipped(
        &mut self,
        span: &'a str,
        inner: impl FnOnce(&mut Self) -> Lowered<'a, Flow>,
    ) -> Lowered<'a, Flow> {
        let running = self.running().and_then(|running| self.integer(running)).at(span)?;
        let (flow, body) = self.captured(inner)?;
        self.draft.branch(running.value, body, Vec::new()).at(span)?;
        Ok(flow)
    }

    /// Whether the innermost loop is not skipping.
    fn running(&mut self) -> Result<Value, Fault> {
        match self.loops.last().and_then(|open| open.flags) {
            Some(flags) => self.integers(Equal, Value::bits(vec![flags.skip]), Value::Int(0)),
            None => Ok(Value::truth(true)),
        }
    }

    fn measured_branch(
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

    pub(super) fn branch(
        &mut self,
        condition: &Expression<'a>,
        then: &Statements<'a>,
        otherwise: &Statements<'a>,
    ) -> Lowered<'a, Flow> {
        let value = self.eval(condition)?;
        if !value.is_measured() {
            return self.block(if value.holds().at(condition.span)? { then } else { otherwise });
        }
        self.spill_changed(then)?;
        self.spill_changed(otherwise)?;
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
        written.iter().try_for_each(|(_, body)| self.spill_changed(body))?;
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

    /// `break` if `leaves`, and otherwise `continue`.
    pub(super) fn jump(&mut self, leaves: bool) -> Result<Flow, Fault> {
        let Some(open) = self.loops.last_mut() else {
            return Err(Fault::new(format!(
                "`{}` is not inside a loop",
                if leaves { "break" } else { "continue" }
            )));
        };
        if open.unrolled_at == Some(self.draft.branches) {
            return Ok(if leaves { Flow::Break } else { Flow::Continue });
        }
        let flags = match open.flags {
            Some(flags) => flags,
            None => {
                self.draft.add_bits(None, 2).map(|bits| Flags { skip: bits.start, done: bits.start + 1 })?
            }
        };
        open.flags = Some(flags);
        open.may_break |= leaves;
        self.store(vec![flags.skip, flags.done], Value::Int(if leaves { 0b11 } else { 0b01 }))?;
        Ok(Flow::Skips)
    }

    fn in_loop(
        &mut self,
        span: &'a str,
        rounds: impl FnOnce(&mut Self) -> Lowered<'a, ()>,
    ) -> Lowered<'a, ()> {
        self.loops.push(OpenLoop { unrolled_at: Some(self.draft.branches), flags: None, may_break: false });
        let result = rounds(self);
        let open = self.loops.pop();
        result?;
        match open {
            Some(OpenLoop { flags: Some(flags), may_break: true, .. }) => {
                self.store(vec![flags.skip, flags.done], Value::Int(0)).at(span)
            }
            _ => Ok(()),
        }
    }

    fn may_break(&self) -> bool {
        self.loops.last().is_some_and(|open| open.may_break)
    }

    /// One round of the innermost loop.
    fn round(&mut self, span: &'a str, body: &[Statement<'a>]) -> Lowered<'a, Flow> {
        self.draft.budget.work(4).at(span)?;
        let flow = self.block(body)?;
        if let (Flow::Skips | Flow::MaySkip, Some(flags)) =
            (flow, self.loops.last().and_then(|open| open.flags))
        {
            self.store(vec![flags.skip], Value::bits(vec![flags.done])).at(span)?;
        }
        Ok(flow)
    }

    pub(super) fn for_loop(
        &mut self,
        Loop { name, kind, over, body }: &Loop<'a, Statements<'a>>,
    ) -> Lowered<'a, ()> {
        let (span, items) = (over.span, self.eval(over)?);
        let kind = kind.as_ref().map(|kind| self.scalar_type(kind)).transpose()?;
        let count = self.length(&items).at(span)?;
        if count > self.draft.budget.steps && !has_break(body) {
            return Err(too_many_steps()).at(span);
        }
        self.in_loop(span, |this| {
            for place in 0..count {
                let item = this.item(&items, place).at(span)?;
                let flow = this.scoped(|this| {
                    match kind {
                        Some(kind) => this.loop_variable(name, kind, item)?,
                        None => this.scope.declare(name, item, Mutability::Fixed)?,
                    }
                    if !this.may_break() {
                        return this.round(span, body);
                    }
                    this.spill_changed(body)?;
                    this.unless_skipped(span, |this| this.round(span, body))
                })?;
                if flow == Flow::Break {
                    break;
                }
            }
            Ok(())
        })
    }

    pub(super) fn while_loop(
        &mut self,
        condition: &Expression<'a>,
        body: &Statements<'a>,
    ) -> Lowered<'a, ()> {
        let span = condition.span;
        self.in_loop(span, |this| {
            loop {
                let value = this.eval(condition)?;
                if !value.is_measured() && !value.holds().at(span)? {
                    return Ok(());
                }
                if value.is_measured() || this.may_break() {
                    return this.measured_loop(condition, body);
                }
                if this.round(span, body)? == Flow::Break {
                    return Ok(());
                }
            }
        })
    }

    /// The rounds of the innermost loop that measurements decide.
    fn measured_loop(&mut self, condition: &Expression<'a>, body: &Statements<'a>) -> Lowered<'a, ()> {
        let span = condition.span;
        if let Some(open) = self.loops.last_mut() {
            open.unrolled_at = None;
        }
        self.spill_changed(body)?;
        let mut value = self.eval(condition)?;
        let (_, body) = self.captured(|this| this.round(span, body))?;
        if self.may_break() {
            value = self.running().and_then(|running| self.integers(And, running, value)).at(span)?;
        }
        self.integer(value).and_then(|condition| self.draft.repeat(condition.value, body)).at(span)
    }
}

fn has_break(body: &[Statement]) -> bool {
    body.iter().any(|it| matches!(it.kind, StatementKind::Break) || it.blocks().into_iter().any(has_break))
}

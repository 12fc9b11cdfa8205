//! Loops, and the jumps out of them and out of subroutines. What is known is unrolled; the rest goes into the IR.
//!
//! The IR has no jumps, so a jump that a measurement decides sets hidden bits, and what follows it is guarded
//! by them. The body of a subroutine counts as a loop of one round, which `return` breaks out of.

use super::Lowerer;
use super::control::Flow;
use super::report::{At, Lowered};
use super::scope::Mutability;
use super::types::Scalar;
use super::value::{Progression, Value};
use crate::front::build::draft::too_many_steps;
use crate::front::syntax::ast::{Expression, ExpressionKind, Loop, Statement, StatementKind, Statements};
use crate::ir::circuit::Bit;
use crate::ir::circuit::classical::ClassicalOp::{Add, And, Equal, GreaterEqual, LessEqual};
use crate::support::diagnostic::Fault;

pub(super) struct OpenLoop {
    /// How many branches were open around an unrolled loop. A jump from inside no others is known.
    unrolled_at: Option<usize>,
    is_call: bool,
    flags: Option<Flags>,
    may_break: bool,
    may_return: bool,
}

#[derive(Clone, Copy)]
struct Flags {
    /// The rest of this round is skipped.
    skip: Bit,
    /// So are all later rounds.
    done: Bit,
}

impl<'a> Lowerer<'a> {
    /// Whether the innermost loop is not skipping.
    pub(super) fn running(&mut self) -> Result<Value, Fault> {
        match self.loops.last().and_then(|open| open.flags) {
            Some(flags) => self.integers(Equal, Value::bits(vec![flags.skip]), Value::Int(0)),
            None => Ok(Value::truth(true)),
        }
    }

    /// `break` if `leaves`, and otherwise `continue`.
    pub(super) fn jump(&mut self, leaves: bool) -> Result<Flow, Fault> {
        let Some(open) = self.loops.last().filter(|open| !open.is_call) else {
            return Err(Fault::new(format!(
                "`{}` is not inside a loop",
                if leaves { "break" } else { "continue" }
            )));
        };
        if open.unrolled_at == Some(self.draft.branches) {
            return Ok(if leaves { Flow::Break } else { Flow::Continue });
        }
        self.set_flags(self.loops.len() - 1, leaves).map(|()| Flow::Skips)
    }

    /// The jump of a `return`.
    pub(super) fn leave_call(&mut self) -> Result<Flow, Fault> {
        if self.loops.first().is_some_and(|call| call.unrolled_at == Some(self.draft.branches)) {
            return Ok(Flow::Return);
        }
        self.loops.iter_mut().for_each(|open| open.may_return = true);
        (0..self.loops.len()).try_for_each(|level| self.set_flags(level, true)).map(|()| Flow::Skips)
    }

    fn set_flags(&mut self, level: usize, leaves: bool) -> Result<(), Fault> {
        let open = &mut self.loops[level];
        let flags = match open.flags {
            Some(flags) => flags,
            None => {
                self.draft.add_bits(None, 2).map(|bits| Flags { skip: bits.start, done: bits.start + 1 })?
            }
        };
        open.flags = Some(flags);
        open.may_break |= leaves;
        self.store(vec![flags.skip, flags.done], Value::Int(if leaves { 0b11 } else { 0b01 }))
    }

    /// Runs the body of a subroutine.
    pub(super) fn until_return(&mut self, span: &'a str, body: &[Statement<'a>]) -> Lowered<'a, ()> {
        let outer = std::mem::take(&mut self.loops);
        let result = self.in_loop(span, true, |this| this.block(body));
        self.loops = outer;
        result.map(drop)
    }

    /// `rounds` gives the flow of the last round.
    fn in_loop(
        &mut self,
        span: &'a str,
        is_call: bool,
        rounds: impl FnOnce(&mut Self) -> Lowered<'a, Flow>,
    ) -> Lowered<'a, Flow> {
        let unrolled_at = Some(self.draft.branches);
        self.loops.push(OpenLoop { unrolled_at, is_call, flags: None, may_break: false, may_return: false });
        let last = rounds(self);
        let (open, last) = (self.loops.pop(), last?);
        if let Some(OpenLoop { flags: Some(flags), may_break: true, .. }) = open {
            self.store(vec![flags.skip, flags.done], Value::Int(0)).at(span)?;
        }
        Ok(match open {
            _ if last == Flow::Return => Flow::Return,
            Some(OpenLoop { may_return: true, .. }) => Flow::MaySkip,
            _ => Flow::Next,
        })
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

    /// The variable holds a copy of the item, in the loop's type.
    fn loop_variable(&mut self, name: &'a str, kind: Option<Scalar>, item: Value) -> Lowered<'a, ()> {
        let Some(kind) = kind else { return self.scope.declare(name, item, Mutability::Fixed) };
        let variable = self.new_variable(kind, item).at(name)?;
        self.scope.declare(name, Value::Variable(variable), Mutability::Variable)
    }

    pub(super) fn for_loop(&mut self, repeated: &Loop<'a, Statements<'a>>) -> Lowered<'a, Flow> {
        let Loop { name, kind, over, body } = repeated;
        let (span, kind) = (over.span, kind.as_ref().map(|kind| self.scalar_type(kind)).transpose()?);
        let items = match &over.kind {
            ExpressionKind::Range(range) if self.is_qasm3() => match self.bounds(span, range)? {
                bounds if bounds.0.is_measured() || bounds.1.is_measured() => {
                    return self.in_loop(span, false, |this| this.counted_loop(repeated, kind, bounds));
                }
                bounds => Value::Range(self.progression(span, range, bounds)?),
            },
            ExpressionKind::List(_) if self.is_qasm3() => {
                self.eval(over).and_then(|it| self.snapshot(it).at(span))?
            }
            _ => self.eval(over)?,
        };
        let count = self.length(&items).at(span)?;
        if count > self.draft.budget.steps && !has_exit(body) && self.subroutines.is_empty() {
            return Err(too_many_steps()).at(span);
        }
        self.in_loop(span, false, |this| {
            for place in 0..count {
                let item = this.item(&items, place).at(span)?;
                let round = |this: &mut Self| {
                    this.scoped(|this| {
                        this.loop_variable(name, kind, item).and_then(|()| this.round(span, body))
                    })
                };
                let flow = if this.may_break() { this.unless_skipped(span, round) } else { round(this) }?;
                if matches!(flow, Flow::Break | Flow::Return) {
                    return Ok(flow);
                }
            }
            Ok(Flow::Next)
        })
    }

    /// A `for` over a range whose bounds a run decides.
    fn counted_loop(
        &mut self,
        Loop { name, over, body, .. }: &Loop<'a, Statements<'a>>,
        kind: Option<Scalar>,
        (start, end, step): (Value, Value, i64),
    ) -> Lowered<'a, Flow> {
        let span = over.span;
        let mut hold = |bound: Value| {
            let bound = self.unwrapped(bound)?;
            self.new_variable(Scalar::INT, bound)
        };
        let (counter, end) = (hold(start).at(span)?, hold(end).at(span)?);
        Progression::new(0, 0, step).and_then(|_| self.spill(&counter)).at(span)?;
        self.spill_changed(body)?;
        let (count, end) = (counter.borrow().value.clone(), end.borrow().value.clone());
        let goes_on =
            self.integers(if step > 0 { LessEqual } else { GreaterEqual }, count.clone(), end).at(span)?;
        self.repeat(span, goes_on, |this| {
            this.scoped(|this| {
                this.loop_variable(name, kind.or(Some(Scalar::INT)), count.clone())?;
                this.integers(Add, count, Value::Int(step))
                    .and_then(|next| this.set(&counter, next))
                    .at(span)?;
                this.round(span, body)
            })
        })
    }

    pub(super) fn while_loop(
        &mut self,
        condition: &Expression<'a>,
        body: &Statements<'a>,
    ) -> Lowered<'a, Flow> {
        let (span, ends) = (condition.span, self.ending.possible);
        self.in_loop(span, false, |this| {
            loop {
                // A subroutine in the condition must not run after a `break`.
                if this.may_break() && this.calls_subroutine(condition) {
                    return this.measured_loop(condition, None, body);
                }
                let value = this.eval_condition(condition)?;
                if !value.is_measured() && !value.holds().at(span)? {
                    return Ok(Flow::Next);
                }
                if value.is_measured() || this.may_break() || this.ending.possible > ends {
                    return this.measured_loop(condition, Some(value), body);
                }
                if let flow @ (Flow::Break | Flow::Return) = this.round(span, body)? {
                    return Ok(flow);
                }
            }
        })
    }

    /// The rounds of a `while` that a run decides. `first` is the value of the condition before the first of them.
    fn measured_loop(
        &mut self,
        condition: &Expression<'a>,
        mut first: Option<Value>,
        body: &Statements<'a>,
    ) -> Lowered<'a, Flow> {
        let span = condition.span;
        self.spill_changed(body)?;
        self.spill_passed_in(condition)?;
        if !self.calls_subroutine(condition) {
            let mark = self.draft.mark();
            let value = self.eval_condition(condition)?;
            if self.draft.mark() == mark {
                return self.repeat(span, value, |this| this.round(span, body));
            }
            first = Some(value);
        }
        // The condition takes instructions, so they come again at the end of each round and leave it in a bit.
        let flag: Vec<Bit> = self.draft.add_bits(None, 1).at(span)?.collect();
        let note = |this: &mut Self, value: Value| {
            let stored = this.convert(value, Scalar::BOOL).and_then(|holds| this.store(flag.clone(), holds));
            stored.map(|()| Flow::Next).at(span)
        };
        let test = |this: &mut Self| {
            let test = |this: &mut Self| this.eval(condition).and_then(|value| note(this, value));
            if this.may_break() { this.unless_skipped(span, test) } else { test(this) }
        };
        match first {
            Some(value) => note(self, value)?,
            None => test(self)?,
        };
        self.repeat(span, Value::bits(flag.clone()), |this| this.round(span, body).and_then(|_| test(this)))
    }

    /// Puts the rest of the innermost loop into the IR.
    fn repeat(
        &mut self,
        span: &'a str,
        mut condition: Value,
        round: impl FnOnce(&mut Self) -> Lowered<'a, Flow>,
    ) -> Lowered<'a, Flow> {
        if let Some(open) = self.loops.last_mut() {
            open.unrolled_at = None;
        }
        let floor = std::mem::replace(&mut self.loop_floor, self.draft.branches + 1);
        let captured = self.captured(round);
        self.loop_floor = floor;
        let (_, body) = captured?;
        if self.may_break() {
            condition = self.running().and_then(|running| self.integers(And, running, condition)).at(span)?;
        }
        self.integer(condition).and_then(|condition| self.draft.repeat(condition.value, body)).at(span)?;
        Ok(Flow::Next)
    }
}

fn has_exit(body: &[Statement]) -> bool {
    body.iter().any(|it| {
        matches!(it.kind, StatementKind::Break | StatementKind::End) || it.blocks().into_iter().any(has_exit)
    })
}

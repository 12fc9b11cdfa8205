//! Expressions. The languages differ in their operators and in a few forms.

use nom::Parser;
use nom::character::complete::{char, usize};
use nom::sequence::preceded;

use super::ast::{Expression, ExpressionKind, Expressions, Infix, Loop, Prefix, Range};
use super::number::bit_string;
use super::token::{Parsed, Problem, consumed, is_name_start};
use super::{Language, Syntax, qasm3};
use crate::ir::circuit::classical::ClassicalOp::*;
use crate::support::diagnostic::Fault;
use crate::support::limits;

/// How tightly prefix operators bind. Only powers bind tighter.
const PREFIX: u8 = 12;

impl<'a> Syntax<'a> {
    pub(super) fn expressions(&self, input: &'a str) -> Parsed<'a, Expressions<'a>> {
        self.list(input, |input| self.expression(input)).map(|(rest, items)| (rest, items.into()))
    }

    /// Expressions between the bracket that starts `open` and its partner.
    pub(super) fn arguments(&self, open: &'a str) -> Parsed<'a, Expressions<'a>> {
        self.enclosed_list(open, |input| self.expression(input)).map(|(rest, items)| (rest, items.into()))
    }

    /// An expression in these brackets, which must come next.
    pub(super) fn wrapped(&self, input: &'a str, quoted: &'static str) -> Parsed<'a, Expression<'a>> {
        self.require(quoted)(input)?;
        self.enclosed(self.skip(input), |input| self.expression(input))
    }

    pub(super) fn expression(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        let (rest, start) = self.operators(input, 0)?;
        let Some(rest) = self.after_operator(rest, "..").filter(|_| self.language == Language::Qcc) else {
            return Ok((rest, start));
        };
        let (mut rest, end) = self.operators(rest, 0)?;
        let mut step = None;
        if let Some(after) = self.after_keyword(rest, "by") {
            (rest, step) = self.operators(after, 0).map(|(rest, step)| (rest, Some(step)))?;
        }
        self.count(input, 2)?;
        self.node(
            input,
            rest,
            ExpressionKind::Range(Box::new(Range { start: Some(start), step, end: Some(end) })),
        )
    }

    /// An expression whose operators all bind at least as tightly as `loosest`.
    fn operators(&self, input: &'a str, loosest: u8) -> Parsed<'a, Expression<'a>> {
        let (mut rest, first) = self.nested(input, || self.prefixed(input))?;
        let mut links = Vec::new();
        let mut compared = false;
        while let Some((symbol, op, level)) = self.operator(self.skip(rest)).filter(|it| it.2 >= loosest) {
            let comparison = matches!(op, Infix::Basic(op) if op.compares());
            if compared && comparison && self.language == Language::Qcc {
                let fault = Fault::new("comparisons do not chain").hint("write `a < b && b < c`");
                return Err(Problem::wrong(symbol, fault));
            }
            compared = comparison;
            let after = self.skip_lines(&self.skip(rest)[symbol.len()..]);
            let tighter = if op == Infix::Power { PREFIX } else { level + 1 };
            let (after, right) = self.nested(after, || self.operators(after, tighter))?;
            links.push((op, right));
            rest = after;
        }
        if links.is_empty() {
            return Ok((rest, first));
        }
        self.node(input, rest, ExpressionKind::Chain(Box::new(first), links.into()))
    }

    /// The binary operator that starts the input: its text, its meaning and how tightly it binds.
    pub(super) fn operator(&self, input: &'a str) -> Option<(&'a str, Infix, u8)> {
        let qcc = self.language == Language::Qcc;
        // OpenQASM has C's order, in which `a & 1 == 1` is a trap. The qcc language has Rust's.
        let (bitwise, equality, order) = if qcc { (5, 4, 4) } else { (4, 7, 8) };
        let (length, op, level) = match input.as_bytes() {
            [b'+', b'+', ..] if self.language == Language::Qasm3 => {
                return Some((&input[..2], Infix::Concatenate, 1));
            }
            [b'*', b'*', ..] => return Some((&input[..2], Infix::Power, PREFIX + 1)),
            [b'^', ..] if self.caret_is_power.get() => return Some((&input[..1], Infix::Power, PREFIX + 1)),
            [b'/', b'/', ..] => return Some((&input[..2], Infix::FloorDivide, 11)),
            [b'-', b'>', ..] | [b'/', b'*', ..] => return None,
            [b'|', b'|', ..] => (2, Or, 2),
            [b'&', b'&', ..] => (2, And, 3),
            [b'|', ..] => (1, BitOr, bitwise),
            [b'^', ..] => (1, BitXor, bitwise + 1),
            [b'&', ..] => (1, BitAnd, bitwise + 2),
            [b'<', b'<', ..] => (2, ShiftLeft, 9),
            [b'>', b'>', ..] => (2, ShiftRight, 9),
            [b'=', b'=', ..] => (2, Equal, equality),
            [b'!', b'=', ..] => (2, NotEqual, equality),
            [b'<', b'=', ..] => (2, LessEqual, order),
            [b'>', b'=', ..] => (2, GreaterEqual, order),
            [b'<', ..] => (1, Less, order),
            [b'>', ..] => (1, Greater, order),
            [b'+', ..] => (1, Add, 10),
            [b'-', ..] => (1, Subtract, 10),
            [b'*', ..] => (1, Multiply, 11),
            [b'/', ..] => (1, Divide, 11),
            [b'%', ..] => (1, Remainder, 11),
            _ => return None,
        };
        Some((&input[..length], Infix::Basic(op), level))
    }

    fn prefixed(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        let start = self.skip(input);
        let prefix = match start.as_bytes().first() {
            Some(b'-') => Prefix::Negate,
            Some(b'!') => Prefix::Not,
            Some(b'~') => Prefix::Complement,
            Some(b'+') if !start.starts_with("++") => {
                return self.operators(self.skip_lines(&start[1..]), PREFIX);
            }
            _ => return self.indexed(input, |input| self.atom(input)),
        };
        let (rest, inner) = self.operators(self.skip_lines(&start[1..]), PREFIX)?;
        self.node(start, rest, ExpressionKind::Prefix(prefix, Box::new(inner)))
    }

    /// What `base` parses, and the indices that follow it.
    pub(super) fn indexed(
        &self,
        input: &'a str,
        base: impl FnOnce(&'a str) -> Parsed<'a, Expression<'a>>,
    ) -> Parsed<'a, Expression<'a>> {
        let (mut rest, mut expr) = base(input)?;
        for _ in 0..=limits::AXES {
            let Some(open) = self.at(rest, '[') else { return Ok((rest, expr)) };
            let (after, indices) =
                self.enclosed(open, |input| self.list(input, |input| self.index(input)))?;
            (rest, expr) = self.node(input, after, ExpressionKind::Index(Box::new(expr), indices.into()))?;
        }
        Err(Problem::wrong(expr.span, Fault::limit("too many axes", limits::AXES)))
    }

    /// An index, or in OpenQASM 3 a range with colons.
    pub(super) fn index(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        if self.language != Language::Qasm3 {
            return self.expression(input);
        }
        let bound = |input| match self.skip(input).starts_with([':', ']', ',']) {
            true => Ok((input, None)),
            false => self.expression(input).map(|(rest, bound)| (rest, Some(bound))),
        };
        let (rest, start) = bound(input)?;
        let Some(rest) = self.after(rest, ":") else {
            return start.map(|index| (rest, index)).ok_or_else(|| Problem::expected(input, "an index"));
        };
        let (rest, second) = bound(rest)?;
        let (rest, range) = match self.after(rest, ":") {
            Some(rest) => bound(rest).map(|(rest, end)| (rest, Range { start, step: second, end }))?,
            None => (rest, Range { start, step: None, end: second }),
        };
        self.count(input, 2)?;
        self.node(input, rest, ExpressionKind::Range(Box::new(range)))
    }

    fn atom(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        let start = self.skip(input);
        let (rest, kind) = match (start.chars().next(), self.language) {
            (Some('('), _) => {
                let (rest, inner) = self.wrapped(start, "`(`")?;
                return Ok((rest, Expression { span: consumed(start, rest), ..inner }));
            }
            (Some('0'..='9' | '.'), _) => self.number(start)?,
            (Some('['), Language::Qcc) | (Some('{'), Language::Qasm3) => {
                self.arguments(start).map(|(rest, items)| (rest, ExpressionKind::List(items)))?
            }
            (Some('"'), Language::Qasm3) => bit_string(start)?,
            (Some('$'), Language::Qasm3) => physical(start)?,
            (Some('`'), Language::Qcc) => {
                self.name(start).map(|(rest, name)| (rest, ExpressionKind::Name(name)))?
            }
            (Some(letter), _) if is_name_start(letter) => self.named(start)?,
            _ => return Err(Problem::expected(input, "a value")),
        };
        self.node(start, rest, kind)
    }

    /// What starts with a word: a name, a call, a sum or a cast.
    fn named(&self, input: &'a str) -> Parsed<'a, ExpressionKind<'a>> {
        let (rest, name) = self.name(input)?;
        match self.language {
            Language::Qcc if name == "sum" && self.loop_head(rest).is_ok() => {
                let (rest, (name, over)) =
                    (|input| self.loop_head(input), |input| self.expression(input)).parse(rest)?;
                let (rest, body) = self.wrapped(self.skip_lines(rest), "`{`")?;
                return Ok((rest, ExpressionKind::Sum(Box::new(Loop { name, kind: None, over, body }))));
            }
            Language::Qasm3 if qasm3::is_type(name) && self.skip(rest).starts_with(['(', '[']) => {
                let (rest, cast) =
                    (|input| self.kind(input), |input| self.wrapped(input, "`(`")).parse(input)?;
                return Ok((rest, ExpressionKind::Cast(Box::new(cast))));
            }
            Language::Qasm3 if name == "durationof" && self.at(rest, '(').is_some() => {
                // A statement's head may be parsed twice, which nesting would make exponential.
                if self.timing.replace(true) {
                    return Err(Problem::unsupported(name, "`durationof` inside another"));
                }
                let parsed = self.enclosed(self.skip(rest), |input| self.block(input));
                self.timing.set(false);
                return parsed.map(|(rest, _)| (rest, ExpressionKind::Duration(None)));
            }
            _ => {}
        }
        match self.at(rest, '(') {
            Some(open) => {
                self.arguments(open).map(|(rest, arguments)| (rest, ExpressionKind::Call(name, arguments)))
            }
            None => Ok((rest, ExpressionKind::Name(name))),
        }
    }

    /// `NAME in`.
    pub(super) fn loop_head(&self, input: &'a str) -> Parsed<'a, &'a str> {
        nom::sequence::terminated(|input| self.name(input), self.require("`in`")).parse(input)
    }
}

pub(super) fn physical<'a>(input: &'a str) -> Parsed<'a, ExpressionKind<'a>> {
    let parsed: Parsed<'a, _> =
        preceded(char('$'), usize).map(ExpressionKind::Physical).parse_complete(input);
    parsed.map_err(|_| Problem::expected(input, "the number of a physical qubit, such as `$0`"))
}

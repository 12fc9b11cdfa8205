//! Observables as people type them (`0.5 Z0 Z1 - X2`), and as OpenFermion and PennyLane print them.

use std::f64::consts::FRAC_1_SQRT_2;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::character::complete::{alpha1, char, one_of, usize};
use nom::combinator::{opt, recognize};
use nom::sequence::preceded;

use super::Syntax;
use super::ast::{Expression, ExpressionKind, Infix, Prefix};
use super::number::{decimal, imaginary};
use super::token::{Parsed, Problem, consumed};
use crate::ir::circuit::classical::ClassicalOp::{Add, Divide, Multiply, Subtract};
use crate::ir::circuit::output::Factor;
use crate::support::diagnostic::Fault;

const FORM: &str = "write terms such as `0.5 Z0 Z1 - X2 + P1(3)`";

impl<'a> Syntax<'a> {
    pub(super) fn observable(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        self.terms(self.after(input, "QubitOperator:").unwrap_or(input))
    }

    fn terms(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        self.nested(input, || {
            self.chain(input, Self::product, |rest, next| match next.chars().next() {
                Some('+') => Some((&next[1..], Add)),
                Some(minus @ ('-' | '−')) => Some((&next[minus.len_utf8()..], Subtract)),
                // A list may have one weighted term on each line, and no signs between them.
                Some('0'..='9' | '.' | '(') if consumed(rest, next).contains('\n') => Some((next, Add)),
                _ => None,
            })
        })
    }

    fn product(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        self.chain(input, Self::signed, |rest, next| match next.chars().next() {
            Some('*' | '@') => Some((&next[1..], Multiply)),
            Some('/') => Some((&next[1..], Divide)),
            Some('A'..='Z' | 'a'..='z' | '(' | '[') if !consumed(rest, next).contains('\n') => {
                Some((next, Multiply))
            }
            _ => None,
        })
    }

    /// Items joined by what `link` finds, given the input after an item and the same past any space.
    fn chain(
        &self,
        input: &'a str,
        item: fn(&Self, &'a str) -> Parsed<'a, Expression<'a>>,
        link: impl Fn(&'a str, &'a str) -> Option<(&'a str, crate::ir::circuit::classical::ClassicalOp)>,
    ) -> Parsed<'a, Expression<'a>> {
        let (mut rest, first) = item(self, input)?;
        let mut links = Vec::new();
        while let Some((after, op)) = link(rest, self.skip(rest)) {
            let (after, right) = item(self, after)?;
            links.push((Infix::Basic(op), right));
            rest = after;
        }
        if links.is_empty() {
            return Ok((rest, first));
        }
        self.node(input, rest, ExpressionKind::Chain(Box::new(first), links.into()))
    }

    fn signed(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        if let Ok((rest, sign)) = one_of::<_, _, ()>("+-−").parse_complete(self.skip(input)) {
            let (rest, inner) = self.nested(rest, || self.signed(rest))?;
            return match sign {
                '+' => Ok((rest, inner)),
                _ => self.node(input, rest, ExpressionKind::Prefix(Prefix::Negate, Box::new(inner))),
            };
        }
        let (rest, base) = self.factor(input)?;
        let Some(rest) = self.after(rest, "**") else { return Ok((rest, base)) };
        let (rest, exponent) = self.factor(rest)?;
        self.node(input, rest, ExpressionKind::Chain(Box::new(base), [(Infix::Power, exponent)].into()))
    }

    fn factor(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        let start = self.skip(input);
        let (rest, kind) = match start.chars().next() {
            Some('[') if self.after(&start[1..], "]").is_some() => {
                self.enclosed(start, |it| Ok((it, ExpressionKind::Integer(1))))?
            }
            Some('(' | '[') => {
                self.enclosed(start, |input| self.terms(input)).map(|(rest, it)| (rest, it.kind))?
            }
            Some('0'..='9' | '.') => {
                let (rest, number) =
                    decimal(start).map_err(|_| Problem::expected(input, "a finite number"))?;
                match rest.strip_prefix('j') {
                    Some(rest) => (rest, imaginary(consumed(start, rest), &number)?),
                    None => (rest, number),
                }
            }
            Some('A'..='Z' | 'a'..='z') => self.named_factor(start)?,
            _ => return Err(Problem::expected(input, "a term such as `0.5 Z0 Z1`")),
        };
        self.node(start, rest, kind)
    }

    fn named_factor(&self, input: &'a str) -> Parsed<'a, ExpressionKind<'a>> {
        let module = opt(alt((tag("qml."), tag("np."))));
        let numpy = alt((tag("float64"), tag("float32"), tag("complex128")));
        let names = alt((recognize((char('P'), one_of("01"))), numpy, alpha1));
        let parsed: Parsed<'a, _> = preceded(module, names).parse_complete(input);
        let (rest, name) = parsed.map_err(|_| Problem::expected(input, "an operator such as `Z0`"))?;
        let factor = match name {
            "X" | "x" | "PauliX" => Factor::X,
            "Y" | "y" | "PauliY" => Factor::Y,
            "Z" | "z" | "PauliZ" => Factor::Z,
            "P0" => Factor::P0,
            "P1" => Factor::P1,
            "I" | "Identity" => return self.wires(rest).map(|(rest, _)| (rest, ExpressionKind::Integer(1))),
            "H" | "Hadamard" if rest.starts_with('(') => return self.hadamard(name, rest),
            "Projector" if rest.starts_with('(') => return self.projector(name, rest),
            "float64" | "float32" | "complex128" | "array" | "tensor" if rest.starts_with('(') => {
                return self.enclosed(rest, |input| {
                    let (rest, inner) = self.terms(input)?;
                    Ok((self.after(rest, ", requires_grad=True").unwrap_or(rest), inner.kind))
                });
            }
            _ => {
                return Err(Problem::wrong(
                    name,
                    Fault::new(format!("unknown operator `{name}`")).hint(FORM),
                ));
            }
        };
        // `P01` could be read in two ways.
        let ambiguous = name.starts_with("P0") || name.starts_with("P1");
        match self.wires(rest)? {
            (after, qubits) if qubits.len() == 1 && (!ambiguous || rest.starts_with(['(', '_'])) => {
                Ok((after, ExpressionKind::Factor(factor, qubits[0])))
            }
            _ => Err(Problem::wrong(
                name,
                Fault::new(format!("`{name}` needs the number of one qubit")).hint(FORM),
            )),
        }
    }

    /// (X + Z) / sqrt(2).
    fn hadamard(&self, span: &'a str, open: &'a str) -> Parsed<'a, ExpressionKind<'a>> {
        let (rest, qubits) = self.wires(open)?;
        let [qubit] = qubits[..] else { return Err(Problem::expected(open, "the number of one qubit")) };
        let part = |kind| Expression { span, kind };
        let links = [
            (Infix::Basic(Add), part(ExpressionKind::Factor(Factor::Z, qubit))),
            (Infix::Basic(Multiply), part(ExpressionKind::Real(FRAC_1_SQRT_2))),
        ];
        Ok((
            rest,
            ExpressionKind::Chain(Box::new(part(ExpressionKind::Factor(Factor::X, qubit))), links.into()),
        ))
    }

    /// `3`, `_3`, `(3)`, `([0, 1])`, `(wires=[3])`, `()` or nothing.
    fn wires(&self, input: &'a str) -> Parsed<'a, Vec<usize>> {
        if !input.starts_with('(') {
            let attached = opt(preceded(opt(char('_')), usize));
            return attached.map(|qubit| qubit.into_iter().collect()).parse_complete(input);
        }
        self.enclosed(input, |input| match self.after(input, ")") {
            Some(_) => Ok((input, Vec::new())),
            None => self.wire_numbers(input),
        })
    }

    fn wire_numbers(&self, input: &'a str) -> Parsed<'a, Vec<usize>> {
        self.numbers(self.after(input, "wires=").unwrap_or(input))
    }

    /// A whole number or a list of them.
    fn numbers(&self, input: &'a str) -> Parsed<'a, Vec<usize>> {
        let number = |input| {
            usize::<_, ()>(self.skip(input)).map_err(|_| Problem::expected(input, "the number of a qubit"))
        };
        match self.at(input, '[') {
            Some(open) => self.enclosed_list(open, number),
            None => number(input).map(|(rest, only)| (rest, vec![only])),
        }
    }

    /// `(array([0, 1]), wires=[2, 3])`.
    fn projector(&self, name: &'a str, open: &'a str) -> Parsed<'a, ExpressionKind<'a>> {
        let state = |input| match self.after(input, "array").and_then(|rest| self.at(rest, '(')) {
            Some(open) => self.enclosed(open, |input| self.numbers(input)),
            None => self.numbers(input),
        };
        let mut parts = (state, self.require("`,`"), |input| self.wire_numbers(input));
        let (rest, (state, (), qubits)) = self.enclosed(open, |input| parts.parse(input))?;
        if state.len() != qubits.len() || state.iter().any(|bit| *bit > 1) {
            return Err(Problem::unsupported(name, "a projector on anything but a basis state"));
        }
        let factors = state.iter().zip(qubits).map(|(bit, qubit)| {
            (
                Infix::Basic(Multiply),
                Expression {
                    span: name,
                    kind: ExpressionKind::Factor([Factor::P0, Factor::P1][*bit], qubit),
                },
            )
        });
        Ok((
            rest,
            ExpressionKind::Chain(
                Box::new(Expression { span: name, kind: ExpressionKind::Integer(1) }),
                factors.collect(),
            ),
        ))
    }
}

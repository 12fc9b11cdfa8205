//! The statements that only OpenQASM 3 has.

use nom::Parser;

use super::Syntax;
use super::ast::*;
use super::token::{Parsed, Problem};
use crate::support::diagnostic::Fault;

pub(crate) const KEYWORDS: &[&str] = &[
    "qubit",
    "bit",
    "bool",
    "int",
    "uint",
    "float",
    "angle",
    "duration",
    "stretch",
    "complex",
    "array",
    "const",
    "input",
    "output",
    "let",
    "for",
    "while",
    "switch",
    "else",
    "break",
    "continue",
    "box",
    "delay",
    "nop",
    "pragma",
    "def",
    "extern",
    "return",
    "end",
    "cal",
    "defcal",
    "defcalgrammar",
];

const INSTEAD_OF_DEF: &str = "use a `gate`, or write the body where it is called";

fn base(word: &str) -> Option<Base> {
    Some(match word {
        "qubit" => Base::Qubit,
        "bit" => Base::Bit,
        "bool" => Base::Bool,
        "int" => Base::Int,
        "uint" => Base::Uint,
        "float" => Base::Float,
        "angle" => Base::Angle,
        "duration" | "stretch" => Base::Duration,
        _ => return None,
    })
}

/// Whether the word starts a cast.
pub(super) fn is_type(word: &str) -> bool {
    base(word).is_some_and(|base| base != Base::Qubit)
}

impl<'a> Syntax<'a> {
    /// The statement at `input`, whose first word is a keyword that ends at `rest`.
    pub(super) fn qasm3_statement(
        &self,
        word: &'a str,
        input: &'a str,
        rest: &'a str,
    ) -> Parsed<'a, StatementKind<'a>> {
        let (rest, kind) = match word {
            "pragma" => return self.pragma(input, rest),
            "for" => return self.qasm_for(rest),
            "switch" => return self.switch(rest),
            "while" => {
                let (rest, (condition, body)) =
                    (|it| self.wrapped(it, "`(`"), |it| self.body(it)).parse(rest)?;
                return Ok((rest, StatementKind::While(Box::new(condition), body)));
            }
            "box" => {
                let (rest, (_, body)) = (|it| self.width(it), |it| self.block(it)).parse(rest)?;
                return Ok((rest, StatementKind::Body(body)));
            }
            "delay" | "nop" => {
                let (rest, (_, qubits)) = (|it| self.width(it), |it| self.operands(it)).parse(rest)?;
                (rest, StatementKind::Idle(qubits))
            }
            "break" => (rest, StatementKind::Break),
            "continue" => (rest, StatementKind::Continue),
            "let" => {
                let mut parts = (|it| self.name(it), self.require("`=`"), |it| self.expression(it));
                let (rest, (name, (), value)) = parts.parse(rest)?;
                let shape = Box::default();
                (rest, Declaration { name, role: Role::Let, kind: None, shape, value: Some(value) }.into())
            }
            "const" => self.declaration(rest, Role::Const)?,
            "input" => self.declaration(rest, Role::Input)?,
            "output" if self.after_keyword(rest, "bit").is_some() => {
                self.declaration(rest, Role::Variable)?
            }
            "output" => return Err(Problem::unsupported(word, "an `output` that is not of type `bit`")),
            "def" | "return" => {
                return Err(Problem::wrong(
                    word,
                    Fault::unsupported("subroutines (`def`)").hint(INSTEAD_OF_DEF),
                ));
            }
            "extern" => return Err(Problem::unsupported(word, "`extern` functions")),
            "end" => return Err(Problem::unsupported(word, "the `end` statement")),
            "cal" | "defcal" | "defcalgrammar" => {
                return Err(Problem::unsupported(word, &format!("pulse calibrations (`{word}`)")));
            }
            "else" => return Err(Problem::wrong(word, Fault::new("`else` does not follow an `if`"))),
            _ => self.declaration(input, Role::Variable)?,
        };
        self.semicolon(rest, kind)
    }

    /// A scalar type with its width.
    pub(super) fn kind(&self, input: &'a str) -> Parsed<'a, Type<'a>> {
        match self.name(input) {
            Ok((_, word @ "complex")) => Err(Problem::unsupported(word, "variables of type `complex`")),
            Ok((rest, word)) if base(word).is_some() => {
                let (rest, width) = self.width(rest)?;
                Ok((rest, Type { base: base(word).unwrap_or(Base::Int), width }))
            }
            _ => Err(Problem::expected(input, "a type")),
        }
    }

    fn declaration(&self, input: &'a str, role: Role) -> Parsed<'a, StatementKind<'a>> {
        let (rest, (kind, shape)) = match self.after_keyword(input, "array") {
            Some(rest) => {
                self.require("`[`")(rest)?;
                let mut parts = (|it| self.kind(it), self.require("`,`"), |it| self.expressions(it));
                let (rest, (kind, (), shape)) = self.enclosed(self.skip(rest), |input| parts.parse(input))?;
                (rest, (kind, shape))
            }
            None => self.kind(input).map(|(rest, kind)| (rest, (kind, Expressions::default())))?,
        };
        let (mut rest, name) = self.name(rest)?;
        let mut value = None;
        let settable = role != Role::Input && kind.base != Base::Qubit;
        if settable && (role == Role::Const || self.after(rest, "=").is_some()) {
            let (after, ((), initializer)) = (self.require("`=`"), |it| self.initializer(it)).parse(rest)?;
            (rest, value) = (after, Some(initializer));
        }
        Ok((rest, Declaration { name, role, kind: Some(kind), shape, value }.into()))
    }

    fn qasm_for(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        // Early exporters left the type out.
        let (rest, kind) = match self.loop_head(input) {
            Ok(_) => (input, None),
            Err(_) => self.kind(input).map(|(rest, kind)| (rest, Some(kind)))?,
        };
        let (rest, name) = self.loop_head(rest)?;
        let (rest, over) = match self.at(rest, '[') {
            Some(open) => self.enclosed(open, |input| self.index(input))?,
            None => self.expression(rest)?,
        };
        let (rest, body) = self.body(rest)?;
        Ok((rest, StatementKind::For(Box::new(Loop { name, kind, over, body }))))
    }

    fn switch(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let (mut rest, (subject, ())) = (|it| self.wrapped(it, "`(`"), self.require("`{`")).parse(input)?;
        let mut cases = Vec::new();
        loop {
            let defaulted = cases.last().is_some_and(|(labels, _): &(Expressions, _)| labels.is_empty());
            let (after, labels) = if let Some(rest) = self.after(rest, "}") {
                return Ok((rest, StatementKind::Switch(Box::new(subject), cases.into())));
            } else if defaulted {
                return Err(Problem::expected(rest, "`}` after the `default` case"));
            } else if let Some(rest) = self.after_keyword(rest, "case") {
                self.expressions(rest)?
            } else {
                let rest = self
                    .after_keyword(rest, "default")
                    .ok_or_else(|| Problem::expected(rest, "`case` or `default`"));
                (rest?, Expressions::default())
            };
            let (after, body) = self.block(after)?;
            cases.push((labels, body));
            rest = after;
        }
    }
}

//! The statements that only OpenQASM 3 has.

use std::rc::Rc;

use nom::Parser;

use super::Syntax;
use super::ast::*;
use super::qcc::restate;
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

fn base(word: &str) -> Option<Base> {
    Some(match word {
        "qubit" => Base::Qubit,
        "bit" => Base::Bit,
        "bool" => Base::Bool,
        "int" => Base::Int,
        "uint" => Base::Uint,
        "float" => Base::Float,
        "complex" => Base::Complex,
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
                (
                    rest,
                    if word == "delay" { StatementKind::Delay(qubits) } else { StatementKind::Idle(qubits) },
                )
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
            "output" => self.declaration(rest, Role::Output)?,
            "def" => return self.subroutine(rest),
            "return" if self.at(rest, ';').is_some() => (rest, StatementKind::Return(None)),
            "return" => {
                let (rest, value) = self.initializer(rest)?;
                (rest, StatementKind::Return(Some(Box::new(value))))
            }
            "end" => (rest, StatementKind::End),
            "extern" => {
                let fault = Fault::unsupported("`extern` functions").hint("write the function with `def`");
                return Err(Problem::wrong(word, fault));
            }
            "cal" | "defcal" | "defcalgrammar" => {
                let fault = Fault::unsupported(&format!("pulse calibrations (`{word}`)"));
                return Err(Problem::wrong(word, fault.hint("say what the gate does with `gate`")));
            }
            "else" => return Err(Problem::wrong(word, Fault::new("`else` does not follow an `if`"))),
            _ => self.declaration(input, Role::Variable)?,
        };
        self.semicolon(rest, kind)
    }

    /// A scalar type with its width.
    pub(super) fn kind(&self, input: &'a str) -> Parsed<'a, Type<'a>> {
        match self.name(input) {
            Ok((rest, "complex")) => {
                let parts = |input| (self.require("`float`"), |it| self.width(it)).parse(input);
                let (rest, ((), width)) = match self.at(rest, '[') {
                    Some(open) => self.enclosed(open, parts)?,
                    None => (rest, ((), None)),
                };
                Ok((rest, Type { base: Base::Complex, width }))
            }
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

    /// A subroutine's definition after its keyword.
    fn subroutine(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let (rest, name) = self.name(input)?;
        self.require("`(`")(rest)?;
        let (mut rest, parameters) = self.enclosed_list(self.skip(rest), |input| self.parameter(input))?;
        let mut result = None;
        if let Some(after) = self.after(rest, "->") {
            (rest, result) = self.kind(after).map(|(rest, kind)| (rest, Some(kind)))?;
        }
        let (rest, body) = self.block(rest)?;
        Ok((rest, StatementKind::Subroutine(Rc::new(Subroutine { name, parameters, result, body }))))
    }

    fn parameter(&self, input: &'a str) -> Parsed<'a, Parameter<'a>> {
        let (rest, word) = self.name(input).map_err(|problem| restate(problem, input, "a type"))?;
        let (rest, (kind, axes)) = match word {
            "qreg" | "creg" => {
                let (rest, (name, width)) = (|it| self.name(it), |it| self.width(it)).parse(rest)?;
                let kind = Type { base: if word == "qreg" { Base::Qubit } else { Base::Bit }, width };
                return Ok((rest, Parameter { name, kind, axes: None, mutable: false }));
            }
            "readonly" | "mutable" => {
                let (open, ()) = self.require("`array`")(rest)?;
                self.require("`[`")(open)?;
                let mut parts = (|it| self.kind(it), self.require("`,`"), |it| self.parameter_axes(it));
                let (rest, (kind, (), axes)) = self.enclosed(self.skip(open), |input| parts.parse(input))?;
                (rest, (kind, Some(axes)))
            }
            "array" => {
                let fault = Fault::new("an array is passed by reference");
                return Err(Problem::wrong(word, fault.hint("write `readonly` or `mutable` before `array`")));
            }
            _ => self.kind(input).map(|(rest, kind)| (rest, (kind, None)))?,
        };
        let (rest, name) = self.name(rest)?;
        Ok((rest, Parameter { name, kind, axes, mutable: word == "mutable" }))
    }

    fn parameter_axes(&self, input: &'a str) -> Parsed<'a, ParameterAxes<'a>> {
        let Some(rest) = self.after_keyword(input, "#dim") else {
            return (|it| self.expressions(it)).map(ParameterAxes::Lengths).parse(input);
        };
        let (rest, ((), count)) = (self.require("`=`"), |it| self.expression(it)).parse(rest)?;
        Ok((rest, ParameterAxes::Count(count)))
    }

    fn qasm_for(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        // Early exporters left the type out.
        let (rest, kind) = match self.loop_head(input) {
            Ok(_) => (input, None),
            Err(_) if self.after_keyword(input, "qubit").is_some() => {
                return Err(Problem::expected(input, "a classical type"));
            }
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

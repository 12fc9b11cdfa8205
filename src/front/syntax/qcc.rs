//! The statements of the qcc language, and the calls and assignments that OpenQASM shares with it.

use std::rc::Rc;

use nom::Parser;

use super::ast::*;
use super::token::{Failed, Parsed, Problem, consumed};
use super::{Language, Syntax};
use crate::support::diagnostic::Fault;

pub(crate) const KEYWORDS: &[&str] = &[
    "qubits",
    "const",
    "let",
    "input",
    "param",
    "bits",
    "var",
    "gate",
    "for",
    "if",
    "else",
    "while",
    "break",
    "continue",
    "prepare",
    "measure",
    "reset",
    "barrier",
    "expect",
    "probs",
    "version",
    "named",
    "inlined",
    "postselect",
    "snapshot",
];

impl<'a> Syntax<'a> {
    pub(super) fn qcc_statement(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let ended = |(rest, kind)| match self.at_end(rest) {
            true => Ok((rest, kind)),
            false => Err(Problem::expected(rest, "the end of the statement")),
        };
        if input.starts_with('{') {
            return self.block(input).map(|(rest, body)| (rest, StatementKind::Body(body)));
        }
        let (rest, word) = self.name(input).map_err(|problem| restate(problem, input, "a statement"))?;
        if self.is_assignment(rest) {
            return self.assignment(input).and_then(ended);
        }
        // A file's own gate beats a keyword wherever the statement reads as a call of it.
        if input.starts_with('`') || !KEYWORDS.contains(&word) {
            return self.call(input).and_then(ended);
        }
        if self.is_taken(word) && self.reads_as_call(rest) {
            return self.call(input).and_then(ended);
        }
        match word {
            "gate" => self.definition(rest, KEYWORDS, true),
            "for" => {
                let mut parts = (|it| self.loop_head(it), |it| self.expression(it), |it| self.block(it));
                let (rest, (name, over, body)) = parts.parse(rest)?;
                Ok((rest, StatementKind::For(Box::new(Loop { name, kind: None, over, body }))))
            }
            "if" => self.qcc_if(rest),
            "named" | "inlined" => {
                let (rest, name) = self.name(rest)?;
                let (rest, operands) = match self.at(rest, '{') {
                    Some(_) => (rest, Expressions::default()),
                    None => self.expressions(rest)?,
                };
                let (rest, body) = self.block(rest)?;
                let block = NamedBlock { name, whole: word == "named", operands, body };
                Ok((rest, StatementKind::Named(Box::new(block))))
            }
            "while" => {
                let (rest, (condition, body)) =
                    (|it| self.expression(it), |it| self.block(it)).parse(rest)?;
                Ok((rest, StatementKind::While(Box::new(condition), body)))
            }
            _ => self.qcc_simple(word, rest).and_then(ended),
        }
    }

    /// A statement that holds no block, after its keyword.
    fn qcc_simple(&self, word: &'a str, rest: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let expression = |input| self.expression(input);
        let expressions = |input| self.expressions(input);
        match word {
            "qubits" => expression.map(StatementKind::Qubits).parse(rest),
            "version" => match self.number(self.skip(rest))? {
                (after, ExpressionKind::Integer(1)) => Ok((after, StatementKind::Nothing)),
                (after, _) => {
                    let number = consumed(self.skip(rest), after);
                    let fault = Fault::unsupported(&format!("version {number} of the qcc language"));
                    Err(Problem::wrong(
                        number,
                        Fault { fatal: true, ..fault.hint("this release reads version 1") },
                    ))
                }
            },
            "const" => self.qcc_binding(rest, Role::Const),
            "let" => self.qcc_binding(rest, Role::Let),
            "input" => self.qcc_array(rest, Role::Input),
            "param" => self.qcc_array(rest, Role::Param),
            "bits" => self.qcc_array(rest, Role::Variable),
            "var" => self.qcc_array(rest, Role::Hidden),
            "prepare" => {
                self.require("`(`")(rest)?;
                let (rest, (amplitudes, qubits)) =
                    (|it| self.arguments(it), expressions).parse(self.skip(rest))?;
                Ok((rest, StatementKind::Prepare { amplitudes, qubits }))
            }
            "measure" => {
                let (rest, (qubits, ())) = (expressions, self.require("`->`")).parse(rest)?;
                let (rest, bits) = expressions(self.skip_lines(rest))?;
                Ok((rest, StatementKind::Measure { qubits, bits: Some(bits) }))
            }
            "reset" => expressions.map(StatementKind::Reset).parse(rest),
            "barrier" => (|input| self.operands(input)).map(StatementKind::Idle).parse(rest),
            "postselect" => {
                let Some(open) = self.at(rest, '(') else {
                    let fault = Fault::new("`postselect` needs the value that its qubits must read");
                    return Err(Problem::wrong(
                        word,
                        fault.hint("write `postselect(0)` or `postselect(1)` before the qubits"),
                    ));
                };
                let (rest, value) = self.enclosed(open, expression)?;
                let (rest, qubits) = expressions(rest)?;
                Ok((rest, StatementKind::Postselect { value: Box::new(value), qubits }))
            }
            "expect" | "probs" => {
                self.qcc_output(word, rest).map(|(rest, it)| (rest, StatementKind::Output(it)))
            }
            "snapshot" => {
                let mut kinds = ["expect", "probs"].into_iter();
                let (kind, rest) = kinds
                    .find_map(|kind| Some((kind, self.after_keyword(rest, kind)?)))
                    .ok_or_else(|| Problem::expected(rest, "`expect` or `probs`"))?;
                self.qcc_output(kind, rest).map(|(rest, it)| (rest, StatementKind::Snapshot(it)))
            }
            "break" => Ok((rest, StatementKind::Break)),
            "continue" => Ok((rest, StatementKind::Continue)),
            _ => Err(Problem::wrong(word, Fault::new("`else` does not follow an `if` block"))),
        }
    }

    /// What follows `expect` or `probs`.
    fn qcc_output(&self, word: &str, rest: &'a str) -> Parsed<'a, WrittenOutput<'a>> {
        match word {
            "expect" => self.expression(rest).map(|(rest, it)| (rest, WrittenOutput::Expect(it))),
            _ => self.expressions(rest).map(|(rest, it)| (rest, WrittenOutput::Probs(it))),
        }
    }

    fn qcc_binding(&self, input: &'a str, role: Role) -> Parsed<'a, StatementKind<'a>> {
        let (rest, (name, ())) = (|it| self.name(it), self.require("`=`")).parse(input)?;
        let (rest, value) = self.expression(self.skip_lines(rest))?;
        Ok((rest, Declaration { name, role, kind: None, shape: Box::default(), value: Some(value) }.into()))
    }

    fn qcc_array(&self, input: &'a str, role: Role) -> Parsed<'a, StatementKind<'a>> {
        let (rest, name) = self.name(input)?;
        let mut declaration = Declaration { name, role, kind: None, shape: Box::default(), value: None };
        let open = self.at(rest, '[');
        if matches!(role, Role::Variable | Role::Hidden) {
            let (rest, width) = self.width(rest)?;
            declaration.kind = Some(Type { base: Base::Bit, width });
            return Ok((rest, declaration.into()));
        }
        let Some(open) = open else { return Ok((rest, declaration.into())) };
        let (rest, shape) = self.enclosed(open, |input| self.expressions(input))?;
        Ok((rest, Declaration { shape, ..declaration }.into()))
    }

    /// `[WIDTH]`, if it is there.
    pub(super) fn width(&self, input: &'a str) -> Parsed<'a, Option<Expression<'a>>> {
        match self.at(input, '[') {
            Some(open) => self.wrapped(open, "`[`").map(|(rest, width)| (rest, Some(width))),
            None => Ok((input, None)),
        }
    }

    fn qcc_if(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let (mut rest, (condition, then)) = (|it| self.expression(it), |it| self.block(it)).parse(input)?;
        let mut otherwise = Statements::default();
        if let Some(after) = self.after_keyword(self.skip_lines(rest), "else") {
            if self.after_keyword(after, "if").is_some() {
                (rest, otherwise) = self.statement(after).map(|(rest, chained)| (rest, [chained].into()))?;
            } else if !self.is_taken("else") || self.skip_lines(after).starts_with('{') {
                (rest, otherwise) = self.block(after)?;
            }
        }
        Ok((rest, StatementKind::If { condition: Box::new(condition), then, otherwise }))
    }

    fn at_end(&self, input: &'a str) -> bool {
        matches!(self.skip(input).as_bytes().first(), None | Some(b';' | b'\n' | b'}'))
    }

    /// Whether the input after a name is that of a call with no modifiers. It looks no further than the
    /// statement's head, so that nested blocks are not parsed twice.
    pub(super) fn reads_as_call(&self, input: &'a str) -> bool {
        let nodes = self.nodes.get();
        let head = self.call_arguments(input).and_then(|(rest, _)| self.operands(rest));
        self.nodes.set(nodes);
        head.is_ok_and(|(rest, _)| self.at_end(rest))
    }

    /// A gate's definition after its keyword.
    pub(super) fn definition(
        &self,
        input: &'a str,
        keywords: &[&str],
        has_body: bool,
    ) -> Parsed<'a, StatementKind<'a>> {
        let names = |input| self.name(input);
        let (mut rest, name) = self.name(input)?;
        let (mut angles, mut qubits, mut body) = (Vec::new(), Vec::new(), None);
        if let Some(open) = self.at(rest, '(') {
            (rest, angles) = self.enclosed_list(open, names)?;
        }
        if !self.skip_lines(rest).starts_with('{') {
            (rest, qubits) = self.list(rest, names)?;
        }
        if has_body {
            (rest, body) = self.block(rest).map(|(rest, body)| (rest, Some(body)))?;
        }
        self.take_name(name, keywords);
        Ok((rest, StatementKind::Define(Rc::new(Definition { name, angles, qubits, body }))))
    }

    /// A gate or a block with its modifiers and operands.
    pub(super) fn call(&self, mut input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let mut modifiers = Vec::new();
        let (rest, callee, arguments) = loop {
            if self.language == Language::Qcc && input.starts_with('{') {
                let (rest, body) = self.block(input)?;
                break (rest, Callee::Body(body), Expressions::default());
            }
            let (rest, name) = self.name(input).map_err(|problem| restate(problem, input, "a gate"))?;
            let (rest, arguments) = self.call_arguments(rest)?;
            let Some(next) = self.after_operator(rest, "@") else {
                break (rest, Callee::Gate(name), arguments);
            };
            if self.language == Language::Qasm2 {
                return Err(super::qasm::needs_version_3(name, "a gate modifier"));
            }
            self.count(input, 2)?;
            modifiers.push(modifier(name, arguments)?);
            input = next;
        };
        let (rest, operands) = self.operands(rest).and_then(|(after, operands)| {
            let spaced =
                self.language == Language::Qcc && self.at(rest, '(').is_some() && arguments.is_empty();
            if spaced && !self.at_end(after) {
                let fault =
                    Fault::new("a gate's parameters open right after its name").hint("remove the space");
                return Err(Problem::wrong(consumed(rest, self.skip(rest)), fault));
            }
            Ok((after, operands))
        })?;
        Ok((rest, StatementKind::Call(GateCall { modifiers: modifiers.into(), callee, arguments, operands })))
    }

    fn call_arguments(&self, input: &'a str) -> Parsed<'a, Expressions<'a>> {
        let open = if self.language == Language::Qcc { input } else { self.skip(input) };
        if !open.starts_with('(') {
            return Ok((input, Expressions::default()));
        }
        self.caret_is_power.set(self.language == Language::Qasm2);
        let parsed = self.arguments(open);
        self.caret_is_power.set(false);
        parsed
    }

    /// The qubits that a statement acts on, which may be none.
    pub(super) fn operands(&self, input: &'a str) -> Parsed<'a, Expressions<'a>> {
        if self.at_end(input) {
            return Ok((input, Expressions::default()));
        }
        if self.language == Language::Qcc {
            return self.expressions(input);
        }
        self.list(input, |input| self.operand(input)).map(|(rest, items)| (rest, items.into()))
    }

    /// Whether the name that ends where `input` starts is the target of an assignment.
    pub(super) fn is_assignment(&self, input: &'a str) -> bool {
        let next = self.skip(input);
        if next.starts_with('[') {
            let nodes = self.nodes.get();
            let indexed = self.indexed(next, |input| self.node(input, input, ExpressionKind::Integer(0)));
            self.nodes.set(nodes);
            return indexed.is_ok_and(|(rest, _)| self.assigner(rest).is_some());
        }
        self.assigner(next).is_some()
    }

    /// The input after `=` or `+=` and the like, and the operator.
    fn assigner(&self, input: &'a str) -> Option<(&'a str, Option<Infix>)> {
        let input = self.skip(input);
        let (rest, op) = match self.operator(input) {
            Some((symbol, op, _)) => (&input[symbol.len()..], Some(op)),
            None => (input, None),
        };
        rest.strip_prefix('=').map(|rest| (self.skip_lines(rest), op))
    }

    pub(super) fn assignment(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let (rest, target) = self.operand(input)?;
        let (rest, op) = self.assigner(rest).ok_or_else(|| Problem::expected(rest, "`=`"))?;
        let (rest, value) = if op.is_none() { self.initializer(rest) } else { self.expression(rest) }?;
        Ok((rest, StatementKind::Assign(Box::new((target, op, value)))))
    }
}

fn modifier<'a>(name: &'a str, arguments: Expressions<'a>) -> Result<Modifier<'a>, Failed<'a>> {
    const NAMES: [&str; 4] = ["ctrl", "negctrl", "inv", "pow"];
    let mut arguments = arguments.into_iter();
    match (name, arguments.next(), arguments.next()) {
        ("ctrl" | "negctrl", count, None) => Ok(Modifier::Control { value: name == "ctrl", count }),
        ("inv", None, None) => Ok(Modifier::Inverse),
        ("pow", Some(exponent), None) => Ok(Modifier::Power(exponent)),
        _ => {
            let problem = if NAMES.contains(&name) { "wrong arguments for the" } else { "unknown" };
            let fault = Fault::new(format!("{problem} modifier `{name}`"))
                .hint("the modifiers are `ctrl`, `ctrl(n)`, `negctrl`, `negctrl(n)`, `inv` and `pow(k)`");
            Err(Problem::wrong(name, fault.suggest(name, NAMES)))
        }
    }
}

/// Names what was wanted where a name was the way to start it.
pub(super) fn restate<'a>(problem: Failed<'a>, input: &'a str, what: &'static str) -> Failed<'a> {
    match problem {
        nom::Err::Failure(Problem::Expected(..)) => Problem::expected(input, what),
        other => other,
    }
}

impl<'a> From<Declaration<'a>> for StatementKind<'a> {
    fn from(declaration: Declaration<'a>) -> Self {
        Self::Declare(Box::new(declaration))
    }
}

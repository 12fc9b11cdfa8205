//! The statements of OpenQASM 2, which OpenQASM 3 has too, and pragmas.

use nom::Parser;
use nom::bytes::complete::{take_till1, take_while1};
use nom::character::complete::one_of;
use nom::sequence::delimited;

use super::ast::*;
use super::expr::physical;
use super::qcc::restate;
use super::token::{Failed, Parsed, Problem, consumed, is_name_part, is_name_start, line_end, word};
use super::{Language, Syntax, qasm3};
use crate::support::diagnostic::Fault;
use crate::support::limits;

pub(crate) const KEYWORDS: &[&str] =
    &["OPENQASM", "include", "qreg", "creg", "gate", "opaque", "measure", "reset", "barrier", "if"];

impl<'a> Syntax<'a> {
    pub(super) fn qasm_statement(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let three = self.language == Language::Qasm3;
        if let Some(text) = self.after_keyword(input, "#pragma") {
            return self.pragma(input, text);
        }
        if three && input.starts_with('@') && input[1..].starts_with(is_name_start) {
            return self.pragma(input, &input[1..]);
        }
        if three && input.starts_with('{') {
            return self.block(input).map(|(rest, body)| (rest, StatementKind::Body(body)));
        }
        let (rest, word) = self.name(input).map_err(|problem| restate(problem, input, "a statement"))?;
        let (rest, kind) = match word {
            "gate" => return self.definition(rest, qasm3::KEYWORDS, true),
            "if" => return self.qasm_if(rest),
            "OPENQASM" => self.version(rest)?,
            "include" => self.file_name(rest)?,
            "qreg" => self.register(rest, Base::Qubit)?,
            "creg" => self.register(rest, Base::Bit)?,
            "opaque" => self.definition(rest, qasm3::KEYWORDS, false)?,
            "measure" => self.qasm_measure(rest)?,
            "reset" => {
                self.operand(rest).map(|(rest, qubits)| (rest, StatementKind::Reset([qubits].into())))?
            }
            "barrier" => self.operands(rest).map(|(rest, qubits)| (rest, StatementKind::Idle(qubits)))?,
            _ if self.at(rest, '[').is_some() && !qasm3::KEYWORDS.contains(&word) => {
                self.assignment(input)?
            }
            _ if self.is_assignment(rest) => self.assignment(input)?,
            _ if qasm3::KEYWORDS.contains(&word) => {
                // Qiskit's OpenQASM 2 has a gate called `delay`.
                let gate = self.is_taken(word) || (word == "delay" && !three);
                match (gate && self.reads_as_call(rest), three) {
                    (true, _) => self.call(input)?,
                    (false, true) => return self.qasm3_statement(word, input, rest),
                    (false, false) if gate => self.call(input)?,
                    (false, false) => return Err(needs_version_3(word, &format!("`{word}`"))),
                }
            }
            _ => self.call(input)?,
        };
        self.semicolon(rest, kind)
    }

    pub(super) fn semicolon(&self, input: &'a str, kind: StatementKind<'a>) -> Parsed<'a, StatementKind<'a>> {
        self.require("`;`")(input).map(|(rest, ())| (rest, kind))
    }

    fn version(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let (rest, number) =
            version_number(self.skip(input)).map_err(|_| Problem::expected(input, "a version"))?;
        match version_language(number) {
            Some(language) if language == self.language => Ok((rest, StatementKind::Nothing)),
            Some(_) => {
                Err(Problem::wrong(number, Fault::new("the version differs from the start of the program")))
            }
            None => {
                let fault =
                    Fault::unsupported(&format!("OpenQASM {number}")).hint("the versions are 2 and 3");
                Err(Problem::wrong(number, Fault { fatal: true, ..fault }))
            }
        }
    }

    fn file_name(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let name = take_till1(|c| matches!(c, '"' | '\'' | '\n'));
        let parsed: Parsed<'a, _> =
            delimited(one_of("\"'"), name, one_of("\"'")).parse_complete(self.skip(input));
        let (rest, name) = parsed.map_err(|_| Problem::expected(input, "a file name in quotes"))?;
        Ok((rest, StatementKind::Include(name)))
    }

    fn register(&self, input: &'a str, base: Base) -> Parsed<'a, StatementKind<'a>> {
        let (rest, name) = self.name(input)?;
        if self.language == Language::Qasm2 {
            self.require("`[`")(rest)?;
        }
        let (rest, width) = self.width(rest)?;
        let kind = Some(Type { base, width });
        Ok((
            rest,
            Declaration { name, role: Role::Variable, kind, shape: Box::default(), value: None }.into(),
        ))
    }

    fn qasm_measure(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let (rest, qubits) = self.operand(input)?;
        let qubits = [qubits].into();
        if self.language == Language::Qasm3 && self.after(rest, "->").is_none() {
            return Ok((rest, StatementKind::Measure { qubits, bits: None }));
        }
        let (rest, ((), bits)) = (self.require("`->`"), |input| self.operand(input)).parse(rest)?;
        Ok((rest, StatementKind::Measure { qubits, bits: Some([bits].into()) }))
    }

    fn qasm_if(&self, input: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let (mut rest, (condition, then)) =
            (|it| self.wrapped(it, "`(`"), |it| self.body(it)).parse(input)?;
        let mut otherwise = Statements::default();
        if let Some(after) = self.after_keyword(rest, "else").filter(|_| self.language == Language::Qasm3) {
            (rest, otherwise) = self.body(after)?;
        }
        Ok((rest, StatementKind::If { condition: Box::new(condition), then, otherwise }))
    }

    /// A block, or one statement in its place.
    pub(super) fn body(&self, input: &'a str) -> Parsed<'a, Statements<'a>> {
        match self.at(input, '{') {
            Some(open) if self.language == Language::Qasm2 => {
                Err(needs_version_3(&open[..1], "a block after `if`"))
            }
            Some(open) => self.block(open),
            None => self.statement(input).map(|(rest, statement)| (rest, [statement].into())),
        }
    }

    /// A register, a part of one, or a physical qubit.
    pub(super) fn operand(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        let input = self.skip(input);
        if let Some((rest, name, index)) = element(input).filter(|(rest, ..)| self.at(rest, '[').is_none()) {
            self.count(input, 2)?;
            return self.node(input, rest, ExpressionKind::Element(name, index));
        }
        self.indexed(input, |input| {
            let (rest, kind) = match self.at(input, '$') {
                Some(start) if self.language == Language::Qasm2 => {
                    return Err(needs_version_3(&start[..1], "a physical qubit"));
                }
                Some(start) => physical(start)?,
                None => self.name(input).map(|(rest, name)| (rest, ExpressionKind::Name(name)))?,
            };
            self.node(input, rest, kind)
        })
    }

    /// The right side of `=`.
    pub(super) fn initializer(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        match self.after_keyword(input, "measure").filter(|_| self.language != Language::Qcc) {
            Some(_) if self.language == Language::Qasm2 => {
                Err(needs_version_3(&self.skip(input)[.."measure".len()], "`= measure`"))
            }
            Some(rest) => {
                let (rest, qubits) = self.operand(rest)?;
                self.node(input, rest, ExpressionKind::Measure([qubits].into()))
            }
            None => self.expression(input),
        }
    }

    /// A pragma or an annotation that starts at `input`, and whose text runs from `text` to the line's end.
    pub(super) fn pragma(&self, input: &'a str, text: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let rest = line_end(text);
        let (span, line) = (consumed(input, rest), consumed(text, rest));
        let mut words = line.split(|c| !is_name_part(c)).filter(|word| !word.is_empty());
        let changes_answer = |word: &str| {
            let word = word.to_ascii_lowercase();
            ["noise", "kraus", "unitary", "depolariz", "lindblad"].iter().any(|sign| word.contains(sign))
        };
        let mut head = words.clone();
        match (head.next(), head.next()) {
            (Some("braket"), Some("result" | "verbatim")) => Ok((rest, StatementKind::Nothing)),
            (Some("braket"), Some(name @ "unitary")) if self.language == Language::Qasm3 => {
                let after = &line[line.find(name).unwrap_or(0) + name.len()..];
                self.braket_unitary(name, after).map(|(_, call)| (rest, call))
            }
            (Some("braket"), Some(name @ "noise")) => {
                let after = &line[line.find(name).unwrap_or(0) + name.len()..];
                self.braket_noise(after).map(|(_, call)| (rest, call))
            }
            (Some("braket"), other) => {
                Err(Problem::unsupported(span, &format!("Braket's `{}` pragma", other.unwrap_or(""))))
            }
            _ if words.any(changes_answer) => {
                Err(Problem::unsupported(span, "a pragma that adds noise or a unitary"))
            }
            _ => Ok((rest, StatementKind::Nothing)),
        }
    }

    /// `([[0, 1], [1, 0]]) q[0]`, which is all of `line`.
    fn braket_unitary(&self, name: &'a str, line: &'a str) -> Parsed<'a, StatementKind<'a>> {
        self.require("`(`")(line)?;
        let (rest, matrix) = self.enclosed(self.skip(line), |input| self.braket_matrix(input))?;
        self.braket_call(Callee::BraketUnitary(name), [matrix].into(), rest)
    }

    /// `bit_flip(0.1) q[0]`, which is all of `line`. The matrices of `kraus` become one list.
    fn braket_noise(&self, line: &'a str) -> Parsed<'a, StatementKind<'a>> {
        let (rest, name) = self.name(line).map_err(|problem| restate(problem, line, "a channel"))?;
        self.require("`(`")(rest)?;
        let open = self.skip(rest);
        let (rest, arguments) = if name == "kraus" {
            let (rest, matrices) = self.enclosed_list(open, |input| self.braket_matrix(input))?;
            self.node(open, rest, ExpressionKind::List(matrices.into()))
                .map(|(rest, list)| (rest, [list].into()))?
        } else {
            self.arguments(open)?
        };
        self.braket_call(Callee::BraketNoise(name), arguments, rest)
    }

    fn braket_matrix(&self, input: &'a str) -> Parsed<'a, Expression<'a>> {
        let rows = |input, row: &dyn Fn(&'a str) -> Parsed<'a, Expression<'a>>| {
            self.require("`[`")(input)?;
            let (rest, items) = self.enclosed_list(self.skip(input), row)?;
            self.node(input, rest, ExpressionKind::List(items.into()))
        };
        rows(input, &|input| rows(input, &|input| self.expression(input)))
    }

    /// The call whose operands are the rest of the line.
    fn braket_call(
        &self,
        callee: Callee<'a>,
        arguments: Expressions<'a>,
        line: &'a str,
    ) -> Parsed<'a, StatementKind<'a>> {
        let (rest, operands) = self.operands(line)?;
        if !self.between_statements(rest).is_empty() {
            return Err(Problem::expected(rest, "the end of the line"));
        }
        Ok((rest, StatementKind::Call(GateCall { modifiers: Box::default(), callee, arguments, operands })))
    }
}

/// The rest of the input, the name and the index, if it starts as `q[3]` does.
#[inline]
pub(super) fn element(input: &str) -> Option<(&str, &str, i64)> {
    let (rest, name) = word(input).ok().filter(|(_, name)| name.len() <= limits::NAME_BYTES)?;
    let rest = rest.strip_prefix('[')?;
    let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    Some((rest.strip_prefix(']')?, name, digits.parse().ok()?))
}

pub(super) fn version_number(input: &str) -> Parsed<'_, &str> {
    take_while1(|c: char| c.is_ascii_digit() || c == '.').parse_complete(input)
}

pub(super) fn version_language(number: &str) -> Option<Language> {
    match number.split('.').next() {
        Some("2") => Some(Language::Qasm2),
        Some("3") => Some(Language::Qasm3),
        _ => None,
    }
}

pub(super) fn needs_version_3<'a>(span: &'a str, what: &str) -> Failed<'a> {
    let fault = Fault::new(format!("{what} is not part of OpenQASM 2"));
    Problem::wrong(span, fault.hint("if the file is OpenQASM 3, start it with `OPENQASM 3.0;`"))
}

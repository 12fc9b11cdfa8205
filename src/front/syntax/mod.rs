//! From text to syntax trees. The parsers are written with nom, and `grammar/` holds their EBNF.
//!
//! A program is parsed one top-level statement at a time, so that a long file never has a whole tree.

pub(crate) mod ast;
mod detect;
mod expr;
#[cfg(test)]
mod grammar;
mod number;
mod observable;
mod plain;
mod qasm;
mod qasm3;
mod qcc;
mod recover;
mod token;

use std::cell::{Cell, RefCell};

use ast::{Expression, Statement};
pub(crate) use detect::detect;
pub(crate) use plain::PlainCall;
pub(crate) use recover::declared_names;
use token::{Parsed, Problem};

use crate::support::diagnostic::Fault;
use crate::support::limits;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Qcc,
    Qasm2,
    Qasm3,
}

/// The words that start statements other than calls.
pub(crate) fn keywords<'a>(language: Language) -> impl Iterator<Item = &'a str> {
    let lists: &[&[&str]] = match language {
        Language::Qcc => &[qcc::KEYWORDS],
        Language::Qasm2 => &[qasm::KEYWORDS],
        Language::Qasm3 => &[qasm::KEYWORDS, qasm3::KEYWORDS],
    };
    lists.iter().copied().flatten().copied()
}

/// The state that the parsing functions share.
pub(crate) struct Syntax<'a> {
    language: Language,
    depth: Cell<usize>,
    /// Nodes made since the tree was last dropped.
    pub nodes: Cell<usize>,
    /// Whether the innermost bracket is one that lets a statement run over line ends.
    bracketed: Cell<bool>,
    /// OpenQASM 2 reads `^` as a power in angles, and pytket as exclusive or on bits.
    caret_is_power: Cell<bool>,
    /// Whether a `durationof` is open.
    timing: Cell<bool>,
    /// Whether `nodes` and `depth` may pass their limits.
    pub any_size: bool,
    /// The keywords that the file has taken as names of its own gates.
    taken: RefCell<Vec<&'a str>>,
}

/// Text that does not parse.
#[derive(Debug)]
pub(crate) struct SyntaxError<'a> {
    pub span: &'a str,
    pub fault: Fault,
    /// The statement that was given up.
    pub skipped: &'a str,
}

impl<'a> Syntax<'a> {
    pub fn new(language: Language) -> Self {
        Self {
            language,
            depth: Cell::new(0),
            nodes: Cell::new(0),
            bracketed: Cell::new(false),
            caret_is_power: Cell::new(false),
            timing: Cell::new(false),
            any_size: false,
            taken: RefCell::default(),
        }
    }

    /// Refuses more than a few levels of nesting, so that parsing takes little stack.
    pub fn keep_shallow(&self) {
        self.depth.set(limits::NESTING - 6);
    }

    /// Takes the next top-level statement from `input`, or skips one that does not parse.
    pub fn next(&self, input: &mut &'a str) -> Option<Result<Statement<'a>, SyntaxError<'a>>> {
        let start = self.between_statements(input);
        if start.is_empty() {
            return None;
        }
        Some(match self.statement(start) {
            Ok((rest, statement)) => {
                *input = rest;
                Ok(statement)
            }
            Err(error) => {
                let mut error = self.explain(error, start);
                (error.skipped, *input) = start.split_at(self.extent(start, error.span));
                Err(error)
            }
        })
    }

    /// The whole text as a constant. Several, with commas between them, form a list.
    pub fn whole_constant(&self, text: &'a str) -> Result<Expression<'a>, SyntaxError<'a>> {
        self.whole(text, |input| {
            let (rest, items) = self.expressions(input)?;
            match <[Expression; 1]>::try_from(items.into_vec()) {
                Ok([only]) => Ok((rest, only)),
                Err(items) => self.node(input, rest, ast::ExpressionKind::List(items.into())),
            }
        })
    }

    /// The whole text as an observable.
    pub fn whole_observable(&self, text: &'a str) -> Result<Expression<'a>, SyntaxError<'a>> {
        self.whole(text, |input| self.observable(input))
    }

    fn whole(
        &self,
        text: &'a str,
        parser: impl FnOnce(&'a str) -> Parsed<'a, Expression<'a>>,
    ) -> Result<Expression<'a>, SyntaxError<'a>> {
        self.bracketed.set(true);
        let parsed = parser(text).and_then(|(rest, expr)| match self.skip(rest) {
            "" => Ok(expr),
            _ => Err(Problem::expected(rest, "an operator or the end of the text")),
        });
        parsed.map_err(|error| self.explain(error, text))
    }

    fn statement(&self, input: &'a str) -> Parsed<'a, Statement<'a>> {
        let input = self.skip(input);
        let (rest, kind) = self.nested(input, || match self.language {
            Language::Qcc => self.qcc_statement(input),
            Language::Qasm2 | Language::Qasm3 => self.qasm_statement(input),
        })?;
        self.count(input, 3)?;
        Ok((rest, Statement { span: token::consumed(input, rest), kind }))
    }
}

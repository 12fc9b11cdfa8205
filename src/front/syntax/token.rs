//! Words, punctuation and what lies between them. Every parser skips the space in front of its token.

use nom::bytes::complete::{tag, take_till, take_while};
use nom::character::complete::{char, satisfy};
use nom::combinator::recognize;
use nom::error::{ErrorKind, ParseError};
use nom::sequence::delimited;
use nom::{Err, IResult, Parser};
use smallvec::SmallVec;

use super::ast::{Expression, ExpressionKind, Statements};
use super::{Language, Syntax};
pub(super) use crate::ir::spelling::{is_name_part, is_name_start};
use crate::support::diagnostic::Fault;
use crate::support::limits;

pub(super) type Parsed<'a, T> = IResult<&'a str, T, Problem<'a>>;
pub(super) type Failed<'a> = Err<Problem<'a>>;

#[derive(Debug)]
pub(super) enum Problem<'a> {
    /// The rest of the input does not start with what is described.
    Expected(&'a str, &'static str),
    /// A bracket that is not closed where the rest of the input starts.
    Unclosed { rest: &'a str, open: &'a str },
    /// A span, and what is wrong with it.
    Wrong(&'a str, Box<Fault>),
}

impl<'a> ParseError<&'a str> for Problem<'a> {
    fn from_error_kind(input: &'a str, _: ErrorKind) -> Self {
        Self::Expected(input, "something else")
    }

    fn append(_: &'a str, _: ErrorKind, other: Self) -> Self {
        other
    }
}

impl<'a> Problem<'a> {
    pub fn expected(rest: &'a str, what: &'static str) -> Failed<'a> {
        Err::Failure(Self::Expected(rest, what))
    }

    pub fn wrong(span: &'a str, fault: Fault) -> Failed<'a> {
        Err::Failure(Self::Wrong(span, Box::new(fault)))
    }

    pub fn unsupported(span: &'a str, what: &str) -> Failed<'a> {
        Self::wrong(span, Fault::unsupported(what))
    }
}

/// The part of `input` that lies before `rest`.
pub(super) fn consumed<'a>(input: &'a str, rest: &str) -> &'a str {
    &input[..input.len() - rest.len()]
}

#[inline]
pub(super) fn word(input: &str) -> Parsed<'_, &str> {
    let (ascii, rest) = input
        .split_at(input.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count());
    if ascii.bytes().next().is_some_and(|first| !first.is_ascii_digit())
        && rest.bytes().next().is_none_or(|next| next.is_ascii())
    {
        return Ok((rest, ascii));
    }
    recognize((satisfy(is_name_start), take_while(is_name_part))).parse_complete(input)
}

/// The input from its first line end on.
pub(super) fn line_end(input: &str) -> &str {
    &input[input.find('\n').unwrap_or(input.len())..]
}

impl<'a> Syntax<'a> {
    /// Skips space and comments, but not a line end that ends a statement.
    #[inline]
    pub(super) fn skip(&self, input: &'a str) -> &'a str {
        match input.as_bytes().first() {
            Some(b'$'..=b'.' | b'0'..=b'~') => input,
            Some(b' ') if matches!(input.as_bytes().get(1), Some(b'$'..=b'.' | b'0'..=b'~')) => &input[1..],
            _ => self.skip_space(input, self.language != Language::Qcc || self.bracketed.get()),
        }
    }

    pub(super) fn skip_lines(&self, input: &'a str) -> &'a str {
        self.skip_space(input, true)
    }

    fn skip_space(&self, mut input: &'a str, lines: bool) -> &'a str {
        let qcc = self.language == Language::Qcc;
        loop {
            input = match input.as_bytes() {
                [b' ' | b'\t', ..] => &input[1..],
                [b'\n', ..] if lines => &input[1..],
                [b'\n', ..] => return input,
                [b'#', ..] if qcc => line_end(input),
                [b'/', b'/', ..] if !qcc => line_end(input),
                [b'/', b'*', ..] if !qcc => match input[2..].split_once("*/") {
                    Some((_, rest)) => rest,
                    None => return input,
                },
                [b'!'..=b'~', ..] => return input,
                // Text copied from a page brings other spaces, and joined files bring byte-order marks.
                _ => match input
                    .strip_prefix(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
                {
                    Some(rest) => rest,
                    None => return input,
                },
            };
        }
    }

    pub(super) fn between_statements(&self, mut input: &'a str) -> &'a str {
        loop {
            input = self.skip_lines(input);
            match input.strip_prefix(';') {
                Some(rest) => input = rest,
                None => return input,
            }
        }
    }

    /// The input after this punctuation, if it comes next.
    #[inline]
    pub(super) fn after(&self, input: &'a str, symbol: &str) -> Option<&'a str> {
        self.skip(input).strip_prefix(symbol)
    }

    /// The input after an operator and the line ends that may follow one.
    #[inline]
    pub(super) fn after_operator(&self, input: &'a str, symbol: &str) -> Option<&'a str> {
        self.after(input, symbol).map(|rest| self.skip_lines(rest))
    }

    pub(super) fn after_keyword(&self, input: &'a str, keyword: &str) -> Option<&'a str> {
        self.after(input, keyword).filter(|rest| !rest.starts_with(is_name_part))
    }

    /// A parser of the punctuation or keyword in `quoted`, which has backquotes for the error.
    pub(super) fn require(&self, quoted: &'static str) -> impl Fn(&'a str) -> Parsed<'a, ()> {
        move |input| {
            let symbol = &quoted[1..quoted.len() - 1];
            match tag::<_, _, ()>(symbol).parse_complete(self.skip(input)) {
                Ok((rest, _)) if !(symbol.ends_with(is_name_part) && rest.starts_with(is_name_part)) => {
                    Ok((rest, ()))
                }
                _ => Err(Problem::expected(input, quoted)),
            }
        }
    }

    pub(super) fn name(&self, input: &'a str) -> Parsed<'a, &'a str> {
        let start = self.skip(input);
        let parsed = if self.language == Language::Qcc && start.starts_with('`') {
            delimited(char('`'), take_till(|c: char| c == '`' || c.is_control()), char('`'))
                .parse_complete(start)
        } else {
            word(start)
        };
        match parsed {
            Ok((_, name)) if name.len() > limits::NAME_BYTES => {
                Err(Problem::wrong(name, Fault::limit("the name has too many bytes", limits::NAME_BYTES)))
            }
            Ok((rest, name)) if !name.is_empty() => Ok((rest, name)),
            _ => Err(Problem::expected(input, "a name")),
        }
    }

    /// One item or more, with commas between them. A last comma may stand before a bracket, or OpenQASM's semicolon.
    pub(super) fn list<T>(
        &self,
        mut input: &'a str,
        item: impl Fn(&'a str) -> Parsed<'a, T>,
    ) -> Parsed<'a, Vec<T>> {
        let mut items = SmallVec::<[T; 3]>::new();
        loop {
            let (rest, parsed) = item(input)?;
            self.count(input, 1)?;

            items.push(parsed);
            match self.after_operator(rest, ",") {
                Some(next)
                    if next.starts_with([')', ']', '}', ';'])
                        && (self.bracketed.get() || self.language != Language::Qcc) =>
                {
                    return Ok((next, items.into_vec()));
                }
                Some(next) => input = next,
                None => return Ok((rest, items.into_vec())),
            }
        }
    }

    /// What `inner` parses between the bracket that starts `open` and its partner.
    pub(super) fn enclosed<T>(
        &self,
        open: &'a str,
        inner: impl FnOnce(&'a str) -> Parsed<'a, T>,
    ) -> Parsed<'a, T> {
        let outer = self.bracketed.replace(true);
        let parsed = inner(&open[1..]).and_then(|(rest, value)| match self.after(rest, closer(open)) {
            Some(rest) => Ok((rest, value)),
            None => Err(Err::Failure(Problem::Unclosed { rest, open: &open[..1] })),
        });
        self.bracketed.set(outer);
        parsed
    }

    /// A list between brackets, which may be empty.
    pub(super) fn enclosed_list<T>(
        &self,
        open: &'a str,
        item: impl Fn(&'a str) -> Parsed<'a, T>,
    ) -> Parsed<'a, Vec<T>> {
        self.enclosed(open, |input| match self.after(input, closer(open)) {
            Some(_) => Ok((input, Vec::new())),
            None => self.list(input, item),
        })
    }

    /// The input from this opening bracket on, if it comes next.
    #[inline]
    pub(super) fn at(&self, input: &'a str, bracket: char) -> Option<&'a str> {
        Some(self.skip(input)).filter(|start| start.starts_with(bracket))
    }

    /// Statements between braces.
    pub(super) fn block(&self, input: &'a str) -> Parsed<'a, Statements<'a>> {
        let open = self.skip_lines(input);
        let mut rest = open.strip_prefix('{').ok_or_else(|| Problem::expected(input, "`{`"))?;
        let mut statements = Vec::new();
        loop {
            rest = self.between_statements(rest);
            if let Some(rest) = rest.strip_prefix('}') {
                return Ok((rest, statements.into()));
            }
            if rest.is_empty() {
                let fault = Fault::new("this `{` is never closed").hint("add the missing `}`");
                return Err(Problem::wrong(&open[..1], fault));
            }
            let (after, statement) = self.statement(rest)?;
            statements.push(statement);
            rest = after;
        }
    }

    pub(super) fn nested<T>(&self, input: &'a str, parser: impl FnOnce() -> Parsed<'a, T>) -> Parsed<'a, T> {
        // A statement and its first operand take a level each without being inside anything. In a circuit's own
        // text, an operator on bits takes two.
        let spare = 2 + if self.any_size { 2 * limits::CONDITION_NESTING + 8 } else { 0 };
        if self.depth.get() >= limits::NESTING + spare {
            return Err(Problem::wrong(
                &input[..0],
                Fault::limit("the nesting is too deep", limits::NESTING),
            ));
        }
        self.depth.set(self.depth.get() + 1);
        let parsed = parser();
        self.depth.set(self.depth.get() - 1);
        parsed
    }

    #[inline]
    pub(super) fn count(&self, input: &'a str, nodes: usize) -> Result<(), Failed<'a>> {
        self.nodes.set(self.nodes.get() + nodes);
        if self.nodes.get() > limits::SYNTAX_NODES && !self.any_size {
            let fault = Fault::limit(
                "too many syntax nodes in one statement and the definitions",
                limits::SYNTAX_NODES,
            );
            return Err(Problem::wrong(&input[..0], fault));
        }
        Ok(())
    }

    /// The expression that spans from `input` to `rest`.
    #[inline]
    pub(super) fn node(
        &self,
        input: &'a str,
        rest: &'a str,
        kind: ExpressionKind<'a>,
    ) -> Parsed<'a, Expression<'a>> {
        self.count(input, 1)?;
        Ok((rest, Expression { span: consumed(self.skip(input), rest), kind }))
    }

    /// Notes a gate's name, which from here on is no keyword.
    pub(super) fn take_name(&self, name: &'a str, keywords: &[&str]) {
        if keywords.contains(&name) && !self.is_taken(name) {
            self.taken.borrow_mut().push(name);
        }
    }

    pub(super) fn is_taken(&self, name: &str) -> bool {
        self.taken.borrow().contains(&name)
    }
}

pub(super) fn closer(open: &str) -> &'static str {
    match open.as_bytes()[0] {
        b'(' => ")",
        b'[' => "]",
        _ => "}",
    }
}

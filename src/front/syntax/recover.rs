//! What to say about text that does not parse, and where to go on after it.

use super::token::{Failed, Problem, closer, consumed, is_name_part, line_end, word};
use super::{Language, Syntax, SyntaxError, keywords};
use crate::ir::gates;
use crate::support::diagnostic::{Fault, closest};

/// Characters that word processors and web pages put in place of plain ones.
const LOOKALIKES: [(&str, char); 5] = [("−–—", '-'), ("“”„", '"'), ("×·", '*'), ("；", ';'), ("，", ',')];

fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// The names that a statement which does not parse may have meant to declare: the words of its head.
pub(crate) fn declared_names(skipped: &str) -> impl Iterator<Item = &str> {
    const OTHERS: [&str; 12] = [
        "if",
        "for",
        "while",
        "switch",
        "measure",
        "reset",
        "barrier",
        "expect",
        "probs",
        "prepare",
        "postselect",
        "snapshot",
    ];
    let head = skipped.split(['{', '=', '\n']).next().unwrap_or_default();
    let mut words = head.split(|c| !is_name_part(c)).filter(|word| !word.is_empty()).take(16).peekable();
    let is_keyword = |word| keywords(Language::Qcc).chain(keywords(Language::Qasm3)).any(|it| it == word);
    let declares = words.peek().is_some_and(|first| is_keyword(*first) && !OTHERS.contains(first));
    words.filter(move |_| declares)
}

impl<'a> Syntax<'a> {
    /// Words the failure of the statement that starts at `start`.
    pub(super) fn explain(&self, failed: Failed<'a>, start: &'a str) -> SyntaxError<'a> {
        let (span, fault) = match failed {
            nom::Err::Incomplete(_) => (&start[..0], Fault::new("the text ends too early")),
            nom::Err::Error(problem) | nom::Err::Failure(problem) => match problem {
                Problem::Wrong(span, fault) => (span, *fault),
                Problem::Expected(rest, what) => self.unexpected(start, rest, what, None),
                Problem::Unclosed { rest, open } => {
                    let hint =
                        format!("a `{open}` is still open: close it, or add the missing comma or operator");
                    self.unexpected(start, rest, &format!("`{}`", closer(open)), Some(hint))
                }
            },
        };
        SyntaxError { span, fault, skipped: start }
    }

    fn unexpected(
        &self,
        start: &'a str,
        rest: &'a str,
        what: &str,
        hint: Option<String>,
    ) -> (&'a str, Fault) {
        let qcc = self.language == Language::Qcc;
        let next = self.skip_lines(rest);
        if !qcc && next.starts_with("/*") {
            return (&next[..2], Fault::new("this comment is never closed").hint("end it with `*/`"));
        }
        let token = match next.chars().next() {
            Some(first) if is_name_part(first) => consumed(next, next.trim_start_matches(is_name_part)),
            first => &next[..first.map_or(0, char::len_utf8)],
        };
        let before = &start[..offset(start, rest)];
        // What is missing at the end of a line is reported there, not at the next line's first word.
        let (span, found) = if !before.is_empty() && (next.is_empty() || consumed(rest, next).contains('\n'))
        {
            let end = before.trim_end().len();
            (&start[end..end], format!("the end of the {}", if next.is_empty() { "text" } else { "line" }))
        } else if token.is_empty() {
            (token, "the end of the text".to_owned())
        } else {
            (token, format!("`{}`", token.chars().take(40).collect::<String>()))
        };
        let line = before.rsplit('\n').next().unwrap_or_default();
        let lookalike = LOOKALIKES.iter().find(|(others, _)| !span.is_empty() && others.contains(span));
        let first_word = word(start).map_or("", |(_, word)| word);
        let known =
            keywords(self.language).any(|keyword| keyword == first_word) || gates::find(first_word).is_some();
        let meant = closest(first_word, keywords(self.language)).filter(|_| !known && first_word.len() > 3);
        let hint = match (what, lookalike) {
            _ if span == "\x1b" => "remove the terminal's colour codes from the file".to_owned(),
            (_, Some((_, plain))) => format!("type a plain `{plain}` in its place"),
            _ if qcc && (line.contains("//") || next.starts_with("//")) => {
                "comments start with `#`".to_owned()
            }
            _ if !qcc && span == "#" => "comments in OpenQASM start with `//`".to_owned(),
            _ if meant.is_some() => {
                format!("did you mean `{}`, not `{first_word}`?", meant.unwrap_or_default())
            }
            ("a statement", _) if span == "}" => "this `}` closes nothing".to_owned(),
            ("a statement", _) if qcc && self.operator(next).is_some() => {
                "to continue a statement, end the line before with the operator".to_owned()
            }
            ("a statement", _) => "a statement starts with a keyword or the name of a gate".to_owned(),
            ("`;`", _) if span.is_empty() => "end each statement with `;`".to_owned(),
            ("`;`" | "the end of the statement", _) => {
                "put `,` between operands and `;` between statements".to_owned()
            }
            ("a name", _) if !qcc && span.starts_with(|c: char| c.is_ascii_digit()) => {
                "OpenQASM names a qubit by its register, as in `q[0]`".to_owned()
            }
            _ => hint.unwrap_or_else(|| format!("write {what} here")),
        };
        (span, Fault::new(format!("expected {what}, found {found}")).hint(hint))
    }

    /// How many bytes of `start` belong to the statement that failed at `span`. At least one.
    pub(super) fn extent(&self, start: &'a str, span: &'a str) -> usize {
        let failed_at = offset(start, span);
        let ends_with_line =
            self.language == Language::Qcc || span.is_empty() || start.starts_with(['#', '@']);
        let mut braces = 0usize;
        let mut rest = start;
        while let Some(c) = rest.chars().next() {
            let comment = c == '#' || (c == '/' && self.language != Language::Qcc && rest.starts_with("//"));
            let past = offset(start, rest) >= failed_at;
            rest = if comment { line_end(rest) } else { &rest[c.len_utf8()..] };
            match c {
                '/' if self.language != Language::Qcc && rest.starts_with('*') => {
                    rest = rest[1..].split_once("*/").map_or(&rest[rest.len()..], |(_, after)| after);
                }
                '{' => braces += 1,
                '}' => braces = braces.saturating_sub(1),
                _ => {}
            }
            let ends = matches!(c, ';' | '}') || (c == '\n' && ends_with_line);
            if past && braces == 0 && ends && self.after_keyword(self.skip_lines(rest), "else").is_none() {
                break;
            }
        }
        offset(start, rest)
    }
}

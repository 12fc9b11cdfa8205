//! Which language a text is in.

use super::qasm::{version_language, version_number};
use super::token::{is_name_start, line_end, word};
use super::{Language, Syntax, qasm3};

/// The version line decides. Without one, the first declaration that only one side has tells the qcc
/// language from OpenQASM, which is version 2 unless it uses the syntax of version 3.
pub(crate) fn detect(text: &str) -> Language {
    let syntax = Syntax::new(Language::Qasm3);
    let mut tokens = Tokens { syntax: &syntax, rest: text };
    let (mut is_qasm, mut uses_three) = (false, false);
    let (mut previous, mut own_gates) = (";", Vec::new());
    while let Some((token, starts_line)) = tokens.next() {
        let starts_statement = matches!(previous, ";" | "{" | "}") || (starts_line && !is_qasm);
        let next = syntax.skip(tokens.rest);
        match token {
            "OPENQASM" if starts_statement && !is_qasm => {
                let version = version_number(next).ok().and_then(|(_, number)| version_language(number));
                return version.unwrap_or(Language::Qasm3);
            }
            "qubits" if starts_statement && !is_qasm => return Language::Qcc,
            "qreg" | "creg" | "opaque" if starts_statement => is_qasm |= next.starts_with(is_name_start),
            "include" if starts_statement && next.starts_with(['"', '\'']) => {
                is_qasm = true;
                uses_three |= next[1..].starts_with("stdgates.inc");
            }
            "$" => (is_qasm, uses_three) = (true, true),
            "@" => uses_three = true,
            "*" => uses_three |= tokens.rest.starts_with('*'),
            "measure" => uses_three |= previous == "=",
            "{" => uses_three |= previous == ")",
            ":" => uses_three = true,
            _ if !qasm3::KEYWORDS.contains(&token) => {}
            _ if matches!(previous, "gate" | "opaque") && !own_gates.contains(&token) => {
                own_gates.push(token)
            }
            _ if starts_statement && !own_gates.contains(&token) && !next.starts_with('=') => {
                uses_three |= token != "delay" || next.starts_with('[');
                let named = word(next).is_ok_and(|(rest, _)| syntax.skip(rest).starts_with(';'));
                is_qasm |= matches!(token, "qubit" | "bit") && (named || next.starts_with('['));
            }
            _ => {}
        }
        if is_qasm && uses_three {
            return Language::Qasm3;
        }
        previous = token;
    }
    if is_qasm { Language::Qasm2 } else { Language::Qcc }
}

/// Words and single characters, past strings and the comments of every language.
struct Tokens<'s, 'a> {
    syntax: &'s Syntax<'a>,
    rest: &'a str,
}

impl<'a> Iterator for Tokens<'_, 'a> {
    /// A token, and whether it is the first of its line.
    type Item = (&'a str, bool);

    fn next(&mut self) -> Option<Self::Item> {
        let mut start = self.syntax.skip(self.rest);
        while start.starts_with('#') {
            start = self.syntax.skip(line_end(start));
        }
        let starts_line = self.rest[..self.rest.len() - start.len()].contains('\n');
        let length = match start.chars().next()? {
            '/' if start.starts_with("/*") => return None,
            quote @ ('"' | '`') => start[1..].find([quote, '\n']).map_or(start.len(), |end| end + 2),
            first => word(start).map_or(first.len_utf8(), |(_, word)| word.len()),
        };
        self.rest = &start[length..];
        Some((&start[..length], starts_line))
    }
}

//! Errors that point into source text.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::support::error::Error;

/// Every error found in one source text. It prints them as a compiler does.
#[derive(Debug, Clone)]
pub struct Diagnostics(pub(crate) Vec<Diagnostic>);

/// One error in source text.
#[derive(Debug, Clone)]
pub struct Diagnostic {
    pub(crate) fault: Fault,
    pub(crate) place: Place,
    /// Other places that explain it, such as the calls that it came through.
    pub(crate) notes: Vec<(String, Place)>,
}

/// What is wrong, before it has a place.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fault {
    pub message: String,
    pub hint: Option<String>,
    /// A limit was passed, so nothing after it is looked at.
    pub fatal: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The line, or the part of a long one that lies around the place.
    excerpt: String,
    marked: Range<usize>,
}

impl Diagnostics {
    /// The errors, in the order of the source. There is at least one.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Diagnostic> {
        self.0.iter()
    }

    /// What `to_string` gives, with a terminal's colours.
    pub fn colored(&self) -> String {
        self.render(&Renderer::styled(), "\x1b[1;91m", "\x1b[0m")
    }

    fn render(&self, renderer: &Renderer, bold: &str, plain: &str) -> String {
        let rendered = self.0.iter().map(|Diagnostic { fault, place, notes }| {
            let mut main = Group::with_level(Level::ERROR).element(place.snippet(AnnotationKind::Primary));
            if let Some(hint) = &fault.hint {
                main = main.element(Level::HELP.with_name("hint").message(printable(hint)));
            }
            let message = printable(&fault.message);
            let mut text = format!("{place}: {bold}error{plain}: {message}\n{}", renderer.render(&[main]));
            for (note, place) in notes {
                let group = Group::with_level(Level::NOTE).element(place.snippet(AnnotationKind::Context));
                text += &format!("\n{place}: note: {}\n{}", printable(note), renderer.render(&[group]));
            }
            text
        });
        rendered.collect::<Vec<_>>().join("\n\n")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain(), "", ""))
    }
}

impl std::error::Error for Diagnostics {}

impl Diagnostic {
    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.fault.message
    }

    /// How to put it right.
    pub fn hint(&self) -> Option<&str> {
        self.fault.hint.as_deref()
    }

    /// The name of the file.
    pub fn file(&self) -> &str {
        &self.place.file
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        self.place.line
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        self.place.column
    }
}

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, fatal: false }
    }

    /// A refusal because `what` passes a limit.
    #[cold]
    pub fn limit(what: &str, limit: impl fmt::Display) -> Self {
        Self { fatal: true, ..Self::new(format!("{what}: the limit is {limit}")) }
    }

    /// A refusal of something that is valid in its language.
    #[cold]
    pub fn unsupported(what: &str) -> Self {
        Self::new(format!("not supported: {what}")).hint("rewrite the program without it")
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Hints at the candidate that is closest to a misspelt name, or else keeps the present hint.
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match closest(name, candidates) {
            Some(meant) => self.hint(format!("did you mean `{meant}`?")),
            None => self,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Circuit(fault.to_string())
    }
}

impl Place {
    /// The place of these bytes of a file's text.
    pub fn new(file: &str, text: &str, bytes: Range<usize>) -> Self {
        const CONTEXT: usize = 60;
        let (before, after) = text.split_at(bytes.start);
        let line = before.bytes().filter(|byte| *byte == b'\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.split('\n').next().unwrap_or_default();
        let column = before.chars().count() + 1;
        let (marked, after) = after.split_at(bytes.len().min(after.len()));

        let shown = |text: &str| match text.char_indices().nth(CONTEXT) {
            Some((end, _)) => (printable(&text[..end]) + "...", false),
            None => (printable(text), true),
        };
        let mut excerpt = match before.char_indices().nth_back(CONTEXT) {
            Some((start, _)) => format!("...{}", printable(&before[start..])),
            None => printable(before),
        };
        let (marked, whole) = shown(marked);
        let start = excerpt.len();
        excerpt += &marked;
        if whole {
            excerpt += &shown(after).0;
        }
        Self { file: file.to_owned(), line, column, excerpt, marked: start..start + marked.len() }
    }

    fn snippet(&self, kind: AnnotationKind) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
        Snippet::source(&self.excerpt).line_start(self.line).annotation(kind.span(self.marked.clone()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", printable(&self.file), self.line, self.column)
    }
}

/// Keeps a file's control characters from reaching the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// The candidate that `name` most likely misspells.
pub(crate) fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 40;
    let (lowered, length) = (name.to_lowercase(), name.chars().count());
    let allowed = if length == 1 { 0 } else { length.max(3) / 3 };
    candidates
        .into_iter()
        .filter(|other| *other != name && other.len().abs_diff(name.len()) <= allowed)
        .filter(|other| other.len() <= LONGEST_COMPARED)
        .map(|other| (strsim::osa_distance(&lowered, &other.to_lowercase()), other))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, other)| (*distance, other.chars().next() != lowered.chars().next(), *other))
        .map(|(_, other)| other)
}

/// "1 qubit", "2 qubits".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

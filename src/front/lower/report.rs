//! Faults on their way to becoming diagnostics.

use super::Lowerer;
use crate::support::diagnostic::{Diagnostic, Diagnostics, Fault};
use crate::support::error::Error;
use crate::support::limits;

pub(super) type Lowered<'a, T> = Result<T, Failure<'a>>;

/// A long chain of calls shows its innermost ones and its outermost.
const SHOWN_CALLS: usize = 4;

/// Why a statement was given up. It is empty if the cause has been reported, or if the program has ended.
pub(super) struct Failure<'a>(Option<Box<Report<'a>>>);

struct Report<'a> {
    span: &'a str,
    fault: Fault,
    note: Option<(&'static str, &'a str)>,
    /// The gates' names in the calls that led here, innermost first.
    calls: Vec<&'a str>,
}

impl<'a> Failure<'a> {
    pub const REPORTED: Self = Self(None);

    #[cold]
    pub fn new(span: &'a str, fault: Fault) -> Self {
        Self(Some(Box::new(Report { span, fault, note: None, calls: Vec::new() })))
    }

    pub fn note(mut self, text: &'static str, span: &'a str) -> Self {
        self.0.iter_mut().for_each(|report| report.note = Some((text, span)));
        self
    }

    pub fn hint(mut self, hint: &str) -> Self {
        self.0.iter_mut().for_each(|report| report.fault.hint = Some(hint.to_owned()));
        self
    }

    pub fn through(mut self, call: &'a str) -> Self {
        self.0.iter_mut().for_each(|report| report.calls.push(call));
        self
    }
}

pub(super) trait At<T> {
    /// Gives a fault its place.
    fn at(self, span: &str) -> Lowered<'_, T>;
}

impl<T> At<T> for Result<T, Fault> {
    #[inline]
    fn at(self, span: &str) -> Lowered<'_, T> {
        self.map_err(|fault| Failure::new(span, fault))
    }
}

#[derive(Default)]
pub(super) struct Errors {
    found: Vec<Diagnostic>,
    /// Nothing more is to be looked at.
    pub stopped: bool,
}

impl Errors {
    pub fn is_empty(&self) -> bool {
        self.found.is_empty() && !self.stopped
    }

    pub fn into_error(self) -> Error {
        if self.found.is_empty() {
            return Error::Internal("an error in the source has no place".to_owned());
        }
        Diagnostics(self.found).into()
    }
}

/// The text of each warning, with the address of what it is about.
#[derive(Default)]
pub(super) struct Warnings(Vec<(usize, String)>);

impl Warnings {
    pub fn into_texts(self) -> Vec<String> {
        self.0.into_iter().map(|(_, text)| text).collect()
    }
}

impl<'a> Lowerer<'a> {
    /// Notes a likely mistake, once for each place however often a loop comes by.
    #[cold]
    pub(super) fn warn(&mut self, span: &'a str, fault: Fault) {
        let (address, found) = (span.as_ptr().addr(), &mut self.warnings.0);
        if found.len() < limits::ERRORS && found.iter().all(|(earlier, _)| *earlier != address) {
            found.extend(self.files.place(span).map(|place| (address, format!("{place}: {fault}"))));
        }
    }

    pub(super) fn report(&mut self, failure: Failure<'a>) {
        let Some(report) = failure.0 else {
            self.errors.stopped |= self.errors.found.is_empty() && self.ending.certain_at.is_none();
            return;
        };
        let Report { span, fault, note, mut calls } = *report;
        if calls.len() > SHOWN_CALLS {
            calls.drain(SHOWN_CALLS - 1..calls.len() - 1);
        }
        let calls = calls.into_iter().map(|name| (format!("reached through this call of `{name}`"), name));
        let mut places = [(String::new(), span)]
            .into_iter()
            .chain(note.map(|(text, span)| (text.to_owned(), span)))
            .chain(calls)
            .filter_map(|(text, span)| Some((text, self.files.place(span)?)));
        let Some((_, place)) = places.next() else {
            self.errors.stopped = true;
            return;
        };
        self.errors.stopped |= fault.fatal || self.errors.found.len() + 1 >= limits::ERRORS;
        self.errors.found.push(Diagnostic { fault, place, notes: places.collect() });
    }
}

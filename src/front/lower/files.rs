//! The texts of one program, which spans point into.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use super::source::{Source, read, too_large};
use crate::support::diagnostic::{Fault, Place};
use crate::support::limits;

/// Their gates are always there, so including one does nothing.
pub(super) const LIBRARIES: [&str; 6] =
    ["qelib1.inc", "stdgates.inc", "hqslib1.inc", "hqslib1_dev.inc", "oqclib1.inc", "braket_gates.inc"];

/// Keeps included texts alive for as long as syntax trees borrow from them.
pub(super) struct Shelf(Vec<OnceCell<String>>);

impl Shelf {
    pub fn new() -> Self {
        Self(vec![OnceCell::new(); limits::FILES - 1])
    }
}

struct SourceFile<'a> {
    name: String,
    text: &'a str,
    path: Option<PathBuf>,
}

pub(super) struct Files<'a> {
    shelf: &'a Shelf,
    read: Vec<SourceFile<'a>>,
    /// The files that are being lowered, outermost first.
    open: Vec<usize>,
}

impl<'a> Files<'a> {
    pub fn new(source: &'a Source, shelf: &'a Shelf) -> Self {
        let main = SourceFile { name: source.name.clone(), text: &source.text, path: source.path.clone() };
        Self { shelf, read: vec![main], open: vec![0] }
    }

    /// The text of a neighbour of the present file, or none for a built-in library.
    pub fn open(&mut self, name: &str) -> Result<Option<&'a str>, Fault> {
        if LIBRARIES.contains(&name) {
            return Ok(None);
        }
        let refusal = |why: &str| Fault::new(format!("cannot include `{name}`: {why}"));
        let present = self.open.last().and_then(|index| self.read[*index].path.as_deref());
        let Some(folder) = present.and_then(Path::parent) else {
            let fault = refusal("the source did not come from a file");
            return Err(fault.hint("pass the path of the source, not its text").suggest(name, LIBRARIES));
        };
        let path = folder.join(name.replace('\\', "/"));
        if !path.is_file() {
            let fault = refusal("there is no such file");
            return Err(fault.hint("the name is relative to the including file").suggest(name, LIBRARIES));
        }
        let real = path.canonicalize().ok();
        let is_same =
            |index: &usize| self.read[*index].path.as_ref().and_then(|it| it.canonicalize().ok()) == real;
        if real.is_some() && self.open.iter().any(is_same) {
            return Err(refusal("it includes itself"));
        }
        let place = self.shelf.0.get(self.read.len() - 1);
        let place = place.ok_or_else(|| Fault::limit("too many files", limits::FILES))?;
        let text = read(&path).map_err(|why| refusal(&why))?;
        if self.read.iter().map(|file| file.text.len()).sum::<usize>() + text.len() > limits::SOURCE_BYTES {
            return Err(refusal(&too_large()));
        }
        let text = place.get_or_init(|| text);
        self.open.push(self.read.len());
        self.read.push(SourceFile { name: path.display().to_string(), text, path: Some(path) });
        Ok(Some(text))
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.read.iter().filter_map(|file| std::path::absolute(file.path.as_ref()?).ok()).collect()
    }

    pub fn close(&mut self) {
        self.open.pop();
    }

    /// Where a span lies, unless that is in a built-in definition.
    pub fn place(&self, span: &str) -> Option<Place> {
        self.read.iter().find_map(|file| {
            let start = span.as_ptr().addr().checked_sub(file.text.as_ptr().addr())?;
            let end = start + span.len();
            (end <= file.text.len()).then(|| Place::new(&file.name, file.text, start..end))
        })
    }
}

//! Source text and the ways to read it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use crate::ir::circuit::Circuit;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::observable::Observable;
use crate::support::decode::{decode, normalize};
use crate::support::error::{Error, Result};
use crate::support::{limits, memory};

/// A program in the qcc language, OpenQASM 2 or OpenQASM 3, with what reading it needs.
/// The language is recognised by content.
///
/// ```
/// let text = "const n = 2; qubits n; h 0..n";
/// let circuit = qcc::Source::text(text).named("plus.qcc").define("n", 5.0).parse()?;
/// assert_eq!(circuit.qubits(), 5);
/// # Ok::<(), qcc::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Source {
    pub(super) name: String,
    /// This and `defines` are shared with the parser's thread.
    pub(super) text: Arc<String>,
    /// `include` looks beside it. Only a source that came from a file may read other files.
    pub(super) path: Option<PathBuf>,
    pub(super) defines: Arc<Vec<(String, Array)>>,
    pub(super) any_size: bool,
}

impl Source {
    /// Source text. It cannot `include` files, other than the built-in gate libraries.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            name: "<source>".to_owned(),
            text: normalize(text.into()).into(),
            path: None,
            defines: Arc::default(),
            any_size: false,
        }
    }

    /// Source text in UTF-8, UTF-16, UTF-32 or Windows-1252.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        decode(bytes.into())
            .map(Self::text)
            .map_err(|why| Error::Io(format!("cannot read the source: {why}")))
    }

    /// The text of a file, which may `include` its neighbours.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = read(path).map_err(|why| Error::Io(format!("cannot read {}: {why}", path.display())))?;
        Ok(Self {
            name: path.display().to_string(),
            text: text.into(),
            path: Some(path.to_owned()),
            ..Self::text("")
        })
    }

    /// The text of a stream, in any encoding that [`bytes`](Self::bytes) takes, with the name that errors show.
    /// Reading stops at the limit on a source's size.
    pub fn read(name: &str, stream: impl Read) -> Result<Self> {
        let text = read_limited(stream, 0).map_err(|why| Error::Io(format!("cannot read {name}: {why}")))?;
        Ok(Self::text(text).named(name))
    }

    /// Sets the file name that errors show.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Overrides a top-level `const`, as `-D` does.
    #[must_use]
    pub fn define(mut self, name: impl Into<String>, value: impl Into<Array>) -> Self {
        let (name, defines) = (name.into(), Arc::make_mut(&mut self.defines));
        defines.retain(|(earlier, _)| *earlier != name);
        defines.push((name, value.into()));
        self
    }

    /// Lifts the limits on the size of the text, of one statement and of its nesting, so that a circuit of any size can be
    /// read back from its own text.
    #[must_use]
    pub fn any_size(self) -> Self {
        Self { any_size: true, ..self }
    }

    /// The decoded text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The circuit, or every error in the text.
    pub fn parse(&self) -> Result<Circuit> {
        self.parse_with_warnings().map(|(circuit, _)| circuit)
    }

    /// The same, with a line for each place that is accepted but is almost surely a mistake.
    ///
    /// ```
    /// let (_, warnings) = qcc::Source::text("qubit[4] q; x q[3:0];").parse_with_warnings()?;
    /// assert!(warnings[0].contains("the range is empty"));
    /// # Ok::<(), qcc::Error>(())
    /// ```
    pub fn parse_with_warnings(&self) -> Result<(Circuit, Vec<String>)> {
        self.check_size()?;
        super::program::circuit(self)
    }

    /// The text as an observable: `0.5 Z0 Z1 - X2`, or as OpenFermion or PennyLane print one.
    pub fn parse_observable(&self) -> Result<Observable> {
        self.check_size()?;
        super::program::observable(self)
    }

    /// The text as a constant expression of the qcc language, such as `pi / 2` or `[[0, 1], [1, 2]]`.
    pub fn parse_constant(&self) -> Result<Array> {
        self.check_size()?;
        super::program::constant(self)
    }

    fn check_size(&self) -> Result<()> {
        if self.text.len() > limits::SOURCE_BYTES && !self.any_size {
            return Err(Error::Circuit(format!("cannot read {}: {}", self.name, too_large())));
        }
        Ok(())
    }
}

pub(super) fn read(path: &Path) -> Result<String, String> {
    let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    if size > limits::SOURCE_BYTES as u64 {
        return Err(too_large());
    }
    read_limited(file, size as usize)
}

/// A pipe does not tell its size, so the limit is kept while reading.
fn read_limited(stream: impl Read, expected: usize) -> Result<String, String> {
    memory::check(expected as u128, "its text").map_err(|error| error.to_string())?;
    let mut bytes = Vec::with_capacity(expected);
    stream
        .take(limits::SOURCE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| error.to_string())?;
    if bytes.len() > limits::SOURCE_BYTES { Err(too_large()) } else { decode(bytes) }
}

pub(super) fn too_large() -> String {
    format!("the source is too large: the limit is {} MiB", limits::SOURCE_BYTES >> 20)
}

impl Circuit {
    /// Reads source text in any of the three languages. [`Source`] has more options.
    pub fn parse(text: &str) -> Result<Self> {
        Source::text(text).parse()
    }

    /// Reads a source file in any of the three languages.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Source::file(path)?.parse()
    }
}

impl FromStr for Circuit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl Observable {
    /// Reads a file that holds one observable: as `0.5 Z0 Z1 - X2`, or as OpenFermion or PennyLane print it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Source::file(path)?.parse_observable()
    }
}

impl FromStr for Observable {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Source::text(text).named("<observable>").parse_observable()
    }
}

//! Numbers from the command line and from `.npy`, JSON and CSV files, and files written whole.
//!
//! A file gives the numbers that its author meant, or an error that says where it is unclear.

mod columns;
mod gaps;
mod json;
mod npy;
mod number;
mod output;
mod table;
mod temporary;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(crate) use npy::NpyPieces;
pub(crate) use output::PendingFile;
pub(crate) use output::UsedFiles;
pub use output::write_output;
pub(crate) use temporary::remove_temporary_files;

use crate::host::check_memory;
use crate::text::{decode, rounded_bytes};
use crate::{Array, Error, Result, Source};

const LARGEST_FILE: u64 = 1 << 30;

/// What is wrong with some data, without the name of its file.
type DataProblem = String;

/// The `const`, `input` or `param` that data is read for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub name: &'a str,
    /// The declared shape. A `const` has none.
    pub shape: Option<&'a [usize]>,
}

/// Reads a comma-separated or bracketed list, or the file that follows an `@`. Warnings come with it.
pub(crate) fn read_argument(text: &str, wanted: Destination<'_>) -> Result<(Array, Vec<String>)> {
    let mut warnings = Vec::new();
    let (origin, array) = match text.strip_prefix('@') {
        Some(path) => {
            let extension = Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
            (path.to_owned(), parse_file(read_bytes(&expanded(path))?, &extension, wanted, &mut warnings))
        }
        None => (format!("{}={}", wanted.name, excerpt(text)), parse_inline(text, wanted)),
    };
    let located = |message| format!("{origin}: {message}");
    Ok((array.map_err(located).map_err(Error::Value)?, warnings.into_iter().map(located).collect()))
}

/// A path that followed an `@`, where shells leave a `~` as it is.
pub(crate) fn expanded(path: &str) -> PathBuf {
    let in_home = path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| path.into())
}

/// The content of a file of at most a gibibyte.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let failed = |why: String| Error::Io(format!("cannot read {}: {why}", path.display()));
    let too_large = || failed(format!("it is larger than {}", rounded_bytes(LARGEST_FILE.into())));
    let file = File::open(path).map_err(|error| failed(error.to_string()))?;
    // A pipe has no length to check beforehand.
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    if length > LARGEST_FILE {
        return Err(too_large());
    }
    check_memory(length.into(), format_args!("reading {}", path.display()))?;
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(|error| failed(error.to_string()))?;
    if bytes.len() as u64 > LARGEST_FILE { Err(too_large()) } else { Ok(bytes) }
}

fn parse_file(
    bytes: Vec<u8>,
    extension: &str,
    wanted: Destination<'_>,
    warnings: &mut Vec<String>,
) -> Result<Array, DataProblem> {
    if bytes.starts_with(npy::MAGIC) {
        return fit(npy::parse(&bytes)?, wanted);
    }
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(
            "this is a workbook or an archive; save a sheet as CSV, or one array with numpy.save".into()
        );
    }
    if extension == "npy" {
        return Err("this is not a NumPy array; write one with numpy.save".into());
    }
    let text = without_code_fence(decode(bytes)?);
    if text.trim().is_empty() {
        return Err("the file is empty".into());
    }
    let looks_like_json = text.trim_start().starts_with(['[', '{']) && text.trim_end().ends_with([']', '}']);
    let count = |marks: &[u8]| text.bytes().filter(|byte| marks.contains(byte)).count();
    if extension == "json" || looks_like_json {
        check_room(count(b",") * json::BYTES_FOR_A_VALUE + count(b"[") * json::BYTES_FOR_A_LIST)?;
        fit(json::parse(&text, wanted.name)?, wanted)
    } else {
        let cells = text.split([',', ';', '\t', '|', ' ', '\n']).filter(|cell| !cell.is_empty()).count();
        check_room(3 * text.len() + cells * table::BYTES_FOR_A_CELL + count(b"\n") * table::BYTES_FOR_A_ROW)?;
        fit_table(table::parse(&text, wanted.shape, warnings)?, wanted)
    }
}

fn check_room(bytes: usize) -> Result<(), DataProblem> {
    check_memory(bytes as u128, "reading its numbers").map_err(|error| error.to_string())
}

/// Empties the lines of a Markdown fence, so that the others keep their numbers.
fn without_code_fence(text: String) -> String {
    if !text.trim_start().starts_with("```") {
        return text;
    }
    let lines = text.lines().map(|line| if line.trim_start().starts_with("```") { "" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}

fn parse_inline(text: &str, wanted: Destination<'_>) -> Result<Array, DataProblem> {
    let text = text.trim();
    if text.is_empty() {
        return Err("no number follows the `=`".into());
    }
    let plain = text.split(',').map(|item| item.trim().parse().ok().filter(|x: &f64| x.is_finite()));
    let array = match plain.collect::<Option<Vec<f64>>>() {
        Some(numbers) if numbers.len() == 1 => Array::scalar(numbers[0]),
        Some(numbers) => numbers.into(),
        None => expression(text)?,
    };
    fit(array, wanted)
}

/// Evaluates text such as `pi/2`, `0, pi` or `[[0, 1], [1, 2]]`.
fn expression(text: &str) -> Result<Array, DataProblem> {
    if Path::new(text).is_file() {
        return Err(format!("to read the file, put an `@` before its name: `@{text}`"));
    }
    Source::text(text).named("<value>").parse_constant().map_err(|error| {
        let is_expression = text.contains(['[', '(', '*', '/']);
        let details = if is_expression { format!("\n{error}") } else { String::new() };
        format!("this is not a number or a list of numbers, such as 0.5,pi/2 or [[1, 2], [3, 4]]{details}")
    })
}

/// Gives an array its declared shape, after at most one batch axis. One sample may come flattened.
fn fit(array: Array, wanted: Destination<'_>) -> Result<Array, DataProblem> {
    let Some(declared) = wanted.shape else { return Ok(array) };
    let size: usize = declared.iter().product();
    match *array.shape() {
        ref given if given == declared || given.get(1..) == Some(declared) => Ok(array),
        [] | [_] if array.data().len() == size => reshaped(array, None, declared),
        [samples] if size == 1 => reshaped(array, Some(samples), declared),
        [samples, flat] if flat == size => reshaped(array, Some(samples), declared),
        [] => Err(misfit(wanted.name, declared, "one number")),
        [count] => Err(misfit(wanted.name, declared, &format!("{count} numbers"))),
        ref given => Err(misfit(wanted.name, declared, &format!("the shape {given:?}"))),
    }
}

/// A table holds one sample, with any trailing axes along its rows, or one sample in each row.
fn fit_table(table: Array, wanted: Destination<'_>) -> Result<Array, DataProblem> {
    let (Some(declared), &[rows, columns]) = (wanted.shape, table.shape()) else { return Ok(table) };
    let size: usize = declared.iter().product();
    let splits_an_axis =
        (0..=declared.len()).all(|axis| declared[axis..].iter().product::<usize>() != columns);
    if rows * columns == size && !splits_an_axis {
        reshaped(table, None, declared)
    } else if columns == size {
        reshaped(table, Some(rows), declared)
    } else if size == 1 && rows == 1 {
        reshaped(table, Some(columns), declared)
    } else {
        Err(misfit(wanted.name, declared, &format!("a table of {rows} by {columns} numbers")))
    }
}

fn reshaped(array: Array, samples: Option<usize>, declared: &[usize]) -> Result<Array, DataProblem> {
    let shape: Vec<usize> = samples.into_iter().chain(declared.iter().copied()).collect();
    new_array(shape, array.into_data())
}

fn new_array(shape: Vec<usize>, data: Vec<f64>) -> Result<Array, DataProblem> {
    Array::new(shape, data).map_err(|error| error.to_string())
}

fn misfit(name: &str, declared: &[usize], found: &str) -> DataProblem {
    match declared.iter().product::<usize>() {
        1 => format!("`{name}` takes one number, or a list with one for each sample; found {found}"),
        size => format!(
            "`{name}` has the shape {declared:?}: it takes {size} numbers, or a row of {size} for each sample; \
             found {found}"
        ),
    }
}

/// The start of a user's text, safe to print inside a message.
fn excerpt(text: &str) -> String {
    const LONGEST: usize = 40;
    let shown = text.chars().take(LONGEST).map(|c| if c.is_control() { '\u{fffd}' } else { c });
    shown.chain(text.chars().nth(LONGEST).map(|_| '…')).collect()
}

/// A place in an array, such as `[2][0]`.
fn subscripts(index: &[usize]) -> String {
    index.iter().map(|place| format!("[{place}]")).collect()
}

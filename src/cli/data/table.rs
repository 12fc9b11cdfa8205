//! CSV and its relatives, as spreadsheets, data frames and people write them.

use csv::StringRecord;

use super::columns::{clear_labels, sort_numbered};
use super::gaps::{self, EmptyRow};
use super::number::{DecimalMark, Readings, is_missing_marker, is_number, is_numeric_looking};
use super::{DataProblem, excerpt, new_array};
use crate::Array;

/// What reading takes beside the text.
pub(super) const BYTES_FOR_A_CELL: usize = size_of::<Readings>() + 24;
pub(super) const BYTES_FOR_A_ROW: usize = 192;

pub(super) struct TableRow {
    /// The line of the file where it starts, from 1.
    pub line: usize,
    pub cells: StringRecord,
}

impl TableRow {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    fn problem(&self, column: usize, what: &str) -> DataProblem {
        format!("row {}, column {}: {what}", self.line, column + 1)
    }

    fn not_a_number(&self, column: usize) -> DataProblem {
        let what = match self.cell(column) {
            "" => "the cell is empty, but its column holds numbers".to_owned(),
            cell if is_missing_marker(cell) => format!("`{}` is not a finite number", excerpt(cell)),
            cell if is_numeric_looking(cell) => {
                format!("`{}` is not a plain number such as -1234.5 or 1e-3", excerpt(cell))
            }
            cell => {
                format!(
                    "`{}` is not a number; a column of text needs a header, and no numbers in it",
                    excerpt(cell)
                )
            }
        };
        self.problem(column, &what)
    }

    fn first_fault(&self) -> DataProblem {
        self.not_a_number(
            self.cells.iter().position(|cell| !cell.is_empty() && !is_number(cell)).unwrap_or(0),
        )
    }
}

/// The numbers of a table, as (rows, columns). Lines end in `\n`.
pub(super) fn parse(
    text: &str,
    declared: Option<&[usize]>,
    warnings: &mut Vec<String>,
) -> Result<Array, DataProblem> {
    let (written, (text, stated)) = (text, without_directives(text));
    let mut separator = stated.unwrap_or_else(|| guess_separator(&text));
    let (mut rows, mut empty) = split(&text, separator)?;
    let mut mark = None;
    if stated.is_none() && separator == b',' && is_column_of_decimals(&rows, declared)? {
        (separator, mark) = (b';', Some(DecimalMark::Comma));
        (rows, empty) = split(&text, separator)?;
    }
    warnings.extend(gaps::remove_units(&mut rows));
    warnings.extend(clear_labels(&mut rows));
    let (header, body) = divide(&rows)?;
    let mut columns = data_columns(header, body, separator)?;
    warnings.extend(gaps::check_empty_rows(&empty, header, body, columns.len())?);
    warnings.extend(gaps::blank_line(written, body).filter(|_| columns.len() == 1));
    warnings.extend(header.and_then(|header| sort_numbered(header, &mut columns)));
    let mut readings = Vec::new();
    for row in body {
        for &column in &columns {
            let cell = Readings::of(row.cell(column));
            cell.point.or(cell.comma).ok_or_else(|| row.not_a_number(column))?;
            readings.push(cell);
        }
    }
    let place = |index: usize| (&body[index / columns.len()], columns[index % columns.len()]);
    let mark = mark.map_or_else(|| decimal_mark(&readings, separator, place), Ok)?;
    let data = readings.iter().enumerate().map(|(index, cell)| {
        let (row, column) = place(index);
        let mixed = || format!("`{}` has another decimal mark than the cells before it", row.cell(column));
        cell.with(mark).ok_or_else(|| row.problem(column, &mixed()))
    });
    new_array(vec![body.len(), columns.len()], data.collect::<Result<_, _>>()?)
}

/// Empties comments and Excel's `sep=;` line, and returns the separator that this line states.
fn without_directives(text: &str) -> (String, Option<u8>) {
    let mut stated = None;
    let mut kept = String::with_capacity(text.len());
    for line in text.lines() {
        let comment = line.trim_start().strip_prefix('#').is_some_and(|rest| {
            let rest = rest.trim_start_matches('#');
            rest.starts_with([' ', '\t']) || rest.starts_with(char::is_lowercase)
        });
        match line.trim_matches('"').as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] if kept.trim().is_empty() => {
                stated = Some(*separator);
            }
            _ if comment => {}
            _ => kept.push_str(line),
        }
        kept.push('\n');
    }
    (kept, stated)
}

/// The separator that stands in most of the lines that open with a number.
fn guess_separator(text: &str) -> u8 {
    let opens_with_number =
        |line: &&str| line.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_numeric);
    let numeric: Vec<&str> = text.lines().filter(opens_with_number).take(1000).collect();
    let lines = if numeric.is_empty() { text.lines().rev().take(1000).collect() } else { numeric };
    let unquoted: Vec<String> = lines
        .iter()
        .map(|line| line.trim().split('"').step_by(2).collect::<Vec<_>>().join("q").replace(",\t", ","))
        .filter(|line| !line.is_empty())
        .collect();
    let is_common = |separator: &u8| {
        2 * unquoted.iter().filter(|line| line.contains(char::from(*separator))).count() >= unquoted.len()
    };
    [b';', b'\t', b'|', b',', b' '].into_iter().find(is_common).unwrap_or(b',')
}

/// The rows that hold anything, and those whose cells are all empty. A blank line is neither.
fn split(text: &str, separator: u8) -> Result<(Vec<TableRow>, Vec<EmptyRow>), DataProblem> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut rows, mut empty) = (Vec::new(), Vec::new());
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        // A record's position lies before the empty lines that were skipped to reach it.
        let (line, rest) = record.position().map_or((0, ""), |start| {
            let from = text.get(start.byte() as usize..).unwrap_or_default();
            let rest = from.trim_start_matches('\n');
            (start.line() as usize + from.len() - rest.len(), rest)
        });
        // After a separator and a space, the reader leaves the quotes on a cell.
        let cells = record.iter().map(|cell| {
            let cell = cell.trim();
            cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(cell)
        });
        let row =
            TableRow { line, cells: cells.filter(|cell| separator != b' ' || !cell.is_empty()).collect() };
        if row.filled().next().is_some() {
            rows.push(row);
        } else if row.cells.len() > 1 || rest.starts_with('"') {
            empty.push(EmptyRow { line, is_one_cell: record.len() == 1 });
        }
    }
    Ok((rows, empty))
}

/// Splits off the titles and headers, and returns the row just above the numbers with them.
fn divide(rows: &[TableRow]) -> Result<(Option<&TableRow>, &[TableRow]), DataProblem> {
    let Some(start) = rows.iter().position(|row| row.filled().all(is_number)) else {
        let partly_numeric = rows.iter().find(|row| row.filled().any(is_number));
        let spoiled = partly_numeric.or(rows.last().filter(|row| row.filled().any(is_numeric_looking)));
        return Err(spoiled.map_or("the file holds no numbers".to_owned(), TableRow::first_fault));
    };
    let (above, body) = rows.split_at(start);
    let width = body[0].filled().count();
    let Some(last) = above.last() else { return numbered_header(body) };
    let adjacent = last.line + 1 == body[0].line;
    // A first row with a bad cell must not pass for a header.
    let is_spoiled_data = match last.filled().count() {
        filled if filled >= width => last.filled().any(is_number) || last.filled().all(is_numeric_looking),
        _ => adjacent && last.filled().any(is_number),
    };
    if is_spoiled_data {
        return Err(last.first_fault());
    }
    Ok(((adjacent || last.filled().count() >= width).then_some(last), body))
}

/// A data frame names its columns 0, 1, 2, … by default, which reads like a first row of numbers.
fn numbered_header(rows: &[TableRow]) -> Result<(Option<&TableRow>, &[TableRow]), DataProblem> {
    let (first, others) = (&rows[0], &rows[1..]);
    let is_whole = |cell: &str| cell.parse::<i64>().is_ok();
    if others.is_empty() || !first.filled().enumerate().all(|(place, cell)| cell == place.to_string()) {
        return Ok((None, rows));
    }
    if first.cell(0).is_empty() && others.iter().all(|row| is_whole(row.cell(0))) {
        return Ok((Some(first), others));
    }
    if first.filled().count() > 1 && !others.iter().any(|row| row.filled().any(is_whole)) {
        let what = "this row may be numbers, or the names 0, 1, … of a data frame's columns; \
                    delete it if it is a header, or write its first cell as 0.0";
        return Err(first.problem(0, what));
    }
    Ok((None, rows))
}

/// The columns that hold data: neither wholly empty nor a data frame's unnamed index.
fn data_columns(
    header: Option<&TableRow>,
    body: &[TableRow],
    separator: u8,
) -> Result<Vec<usize>, DataProblem> {
    let width = body.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let mut used = vec![false; width];
    for (column, cell) in body.iter().flat_map(|row| row.cells.iter().enumerate()) {
        used[column] |= !cell.is_empty();
    }
    let mut columns: Vec<usize> = (0..width).filter(|column| used[*column]).collect();
    if let Some(header) = header.filter(|header| header.filled().count() > 1 || header.cell(0).is_empty()) {
        let is_named = |column: usize| !["", "Unnamed: 0"].contains(&header.cell(column));
        let counts_rows = body.iter().all(|row| row.cell(0).parse::<u64>().is_ok());
        if counts_rows && !is_named(0) && columns.len() > 1 && columns[1..].iter().all(|c| is_named(*c)) {
            columns.remove(0);
        }
        if let Some(empty) = (0..width).find(|column| is_named(*column) && !used[*column]) {
            return Err(body[0].not_a_number(empty));
        }
        if separator == b',' && header.cells.len() < width && used[header.cells.len()..].contains(&true) {
            let long = body.iter().find(|row| row.cells.len() == width).unwrap_or(&body[0]);
            let what =
                "the row is longer than the header; if its commas are decimal marks, separate cells with `;`";
            return Err(long.problem(header.cells.len(), what));
        }
    }
    Ok(columns)
}

/// Whether lines such as `0,5` are one column of decimals rather than two of whole numbers.
fn is_column_of_decimals(rows: &[TableRow], declared: Option<&[usize]>) -> Result<bool, DataProblem> {
    let is_digits = |cell: &str| !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit());
    let could_be = |row: &TableRow| {
        is_digits(row.cell(0).trim_start_matches('-'))
            && row.cells.len() <= 2
            && row.cells.iter().skip(1).all(is_digits)
    };
    let start = rows.iter().position(could_be).unwrap_or(rows.len());
    let (above, body) = rows.split_at(start);
    let Some(pair) = body.iter().find(|row| row.cells.len() == 2) else { return Ok(false) };
    if !body.iter().all(could_be) || above.last().is_some_and(|row| row.cells.len() > 1) {
        return Ok(false);
    }
    // No program writes a whole number as `-0` or `05`.
    if body.iter().any(|row| row.cell(0) == "-0" || row.cell(1).len() > 1 && row.cell(1).starts_with('0')) {
        return Ok(true);
    }
    if above.last().is_none_or(|title| title.line + 1 != body[0].line) {
        return Ok(false);
    }
    match declared {
        Some(shape) if shape.iter().product::<usize>() != 2 && shape.last() != Some(&2) => Ok(true),
        _ => Err(pair.problem(
            0,
            &format!(
                "under a header of one cell, `{},{}` may be one number or two; \
                 add a first line `sep=;` for one, or `sep=,` for two",
                pair.cell(0),
                pair.cell(1)
            ),
        )),
    }
}

/// The mark of the first cell that can have only one. With no such cell, `1,234` or `1.234` may be unclear.
fn decimal_mark<'a>(
    readings: &[Readings],
    separator: u8,
    place: impl Fn(usize) -> (&'a TableRow, usize),
) -> Result<DecimalMark, DataProblem> {
    if let Some(mark) = readings.iter().find_map(|cell| cell.evidence()) {
        return Ok(mark);
    }
    let (usual, unusual) =
        if separator == b';' { (DecimalMark::Comma, '.') } else { (DecimalMark::Point, ',') };
    match (0..readings.len()).map(place).find(|(row, column)| row.cell(*column).contains(unusual)) {
        None => Ok(usual),
        Some((row, column)) => {
            let cell = row.cell(column);
            let (whole, decimal) = (cell.replace(unusual, ""), cell.replace(unusual, "."));
            let what = format!("`{cell}` may mean {whole} or {decimal}; write it as {whole} or as {cell}0");
            Err(row.problem(column, &what))
        }
    }
}

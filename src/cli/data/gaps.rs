//! Rows of a table that hold no numbers, and may or may not be missing samples.

use super::DataProblem;
use super::number::{is_missing_marker, is_number, is_numeric_looking};
use super::table::TableRow;

/// Such as `,,` or `""`, as a data frame writes a row of NaN.
pub(super) struct EmptyRow {
    pub line: usize,
    pub is_one_cell: bool,
}

/// Refuses an empty row inside the table, which would shift every later sample. Spreadsheets also write such
/// rows around a table, so those get a warning. They never write `""`.
pub(super) fn check_empty_rows(
    empty: &[EmptyRow],
    header: Option<&TableRow>,
    body: &[TableRow],
    columns: usize,
) -> Result<Option<String>, DataProblem> {
    let header = header.filter(|header| header.filled().count() >= columns);
    let inside = header.unwrap_or(&body[0]).line..body[body.len() - 1].line;
    let near = empty.iter().filter(|row| header.is_none() || row.line > inside.start);
    if let Some(row) = near.clone().find(|row| row.is_one_cell || inside.contains(&row.line)) {
        return Err(format!("row {}: its numbers are missing; fill them in, or delete the row", row.line));
    }
    Ok(near.map(|row| format!("row {} holds no numbers and is left out", row.line)).next())
}

/// In a table of one column, a spreadsheet writes a missing number as a blank line.
pub(super) fn blank_line(text: &str, body: &[TableRow]) -> Option<String> {
    let mut inside = (1..).zip(text.lines()).take(body[body.len() - 1].line).skip(body[0].line);
    inside
        .find(|(_, line)| line.trim().is_empty())
        .map(|(row, _)| format!("row {row} is blank and is left out"))
}

/// Takes out a row of units under the header in which a dash says "no unit". A dash may also stand for a missing
/// number, so a row with nothing else above the numbers gets a warning.
pub(super) fn remove_units(rows: &mut Vec<TableRow>) -> Option<String> {
    let at = rows.iter().position(|row| row.filled().any(is_dash))?;
    let is_unit = |cell: &str| {
        let is_per = cell.starts_with("1/") && cell.contains(char::is_alphabetic);
        is_dash(cell) || is_per || !is_numeric_looking(cell)
    };
    let (header, units) = (&rows[at.checked_sub(1)?], &rows[at]);
    let is_name = |cell: &str| !is_number(cell) && !is_missing_marker(cell);
    let is_above_numbers =
        !rows[..at].iter().any(|row| row.cells.len() == units.cells.len() && row.filled().all(is_number));
    let has_header = header.filled().count() >= units.filled().count() && header.filled().all(is_name);
    if !(has_header && is_above_numbers && units.filled().all(is_unit)) {
        return None;
    }
    let units = rows.remove(at);
    rows[at - 1].line = units.line;
    let numbers = rows[at..].iter().find(|row| row.filled().any(is_number))?;
    let mut columns = units.cells.iter().zip(&numbers.cells);
    let names_a_unit = columns.any(|(unit, below)| is_number(below) && !unit.is_empty() && !is_dash(unit));
    (!names_a_unit)
        .then(|| format!("row {} holds only dashes above the numbers and is taken for units", units.line))
}

fn is_dash(cell: &str) -> bool {
    !cell.is_empty() && cell.chars().all(|c| "-−–—".contains(c))
}

//! What a table's header says of its columns: which hold labels, and in what order they belong.

use super::excerpt;
use super::number::{is_number, is_numeric_looking};
use super::table::TableRow;

/// Empties the named columns that hold only labels, remarks or dates, and tells which they were.
pub(super) fn clear_labels(rows: &mut [TableRow]) -> Vec<String> {
    let Some(header) = rows.iter().rposition(|row| !row.filled().any(is_number)) else { return Vec::new() };
    let (above, rows) = rows.split_at_mut(header);
    let names = rows[0].filled().count();
    // What looked like the header is then a row whose numbers are spoiled.
    if above.iter().any(|row| row.filled().count() >= names && row.filled().any(is_number)) {
        return Vec::new();
    }
    let is_label = |cell: &str| (!is_numeric_looking(cell) || is_date(cell)) && !is_summary(cell);
    let holds_labels = |column: &usize| {
        let mut cells =
            rows[1..].iter().map(|row| row.cell(*column)).filter(|cell| !cell.is_empty()).peekable();
        !rows[0].cell(*column).is_empty() && cells.peek().is_some() && cells.all(is_label)
    };
    let columns: Vec<usize> = (0..rows[0].cells.len()).filter(holds_labels).collect();
    if columns.is_empty() || columns.len() == names {
        return Vec::new();
    }
    let warning = |column: &usize| {
        format!("column {}, `{}`, holds text and is left out", column + 1, excerpt(rows[0].cell(*column)))
    };
    let warnings = columns.iter().map(warning).collect();
    for row in rows {
        let kept = row.cells.iter().enumerate();
        row.cells = kept
            .map(|(column, cell)| if columns.binary_search(&column).is_ok() { "" } else { cell })
            .collect();
    }
    warnings
}

/// The label of a row that is no sample, such as a spreadsheet's last.
fn is_summary(cell: &str) -> bool {
    let word = cell.trim_end_matches(':');
    ["total", "grand total", "sum", "mean", "average"].iter().any(|name| word.eq_ignore_ascii_case(name))
}

/// Such as `2024-01-02`, `1/2/24` or `12:30:00`.
fn is_date(cell: &str) -> bool {
    let separates_digits =
        |three: &[u8]| three[0].is_ascii_digit() && b"-/:".contains(&three[1]) && three[2].is_ascii_digit();
    cell.as_bytes().windows(3).filter(|three| separates_digits(three)).count() >= 2
}

/// Sorts columns whose names differ only in a number, as in `x0, x1, x10, x2`, and tells if any moved.
pub(super) fn sort_numbered(header: &TableRow, columns: &mut [usize]) -> Option<String> {
    let numbered = |column: usize| {
        let name = header.cell(column).trim_end_matches([']', ')', '_']);
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        Some((stem, name[stem.len()..].parse::<u64>().ok()?, column))
    };
    let mut names = columns.iter().map(|column| numbered(*column)).collect::<Option<Vec<_>>>()?;
    if names.is_sorted() {
        return None;
    }
    names.sort_unstable();
    if !names.windows(2).all(|pair| pair[0].0 == pair[1].0 && pair[1].1 - pair[0].1 == 1) {
        return None;
    }
    columns.iter_mut().zip(names).for_each(|(column, name)| *column = name.2);
    let [first, second] = [columns[0], columns[1]].map(|column| excerpt(header.cell(column)));
    Some(format!("the columns are read in the order of their numbers: `{first}`, `{second}` and so on"))
}

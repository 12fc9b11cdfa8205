//! Aligned columns of text.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str, style};

/// Prints rows under a header, with the first column to the left and the others to the right. Columns that
/// do not fit the width continue in another block, beside the first column again.
pub(super) fn print(
    header: &[String],
    rows: &[Vec<String>],
    width: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let lines = || (!header.is_empty()).then_some(header).into_iter().chain(rows.iter().map(Vec::as_slice));
    let columns = lines().map(<[String]>::len).min().unwrap_or(0);
    let widths: Vec<usize> = (0..columns)
        .map(|column| lines().map(|line| measure_text_width(&line[column])).max().unwrap_or(0))
        .collect();
    let mut first = 1;
    while first < columns {
        let ends = widths[first..].iter().scan(widths[0], |end, width| {
            *end += width + 2;
            Some(*end)
        });
        let block = first..first + ends.take_while(|end| *end <= width).count().max(1);
        if first > 1 {
            writeln!(out)?;
        }
        for (number, line) in lines().enumerate() {
            let mut text = pad_str(&line[0], widths[0], Alignment::Left, None).into_owned();
            for column in block.clone() {
                text += &pad_str(&line[column], widths[column] + 2, Alignment::Right, None);
            }
            let text = style(text.trim_end());
            writeln!(out, "{}", if number == 0 && !header.is_empty() { text.bold() } else { text })?;
        }
        first = block.end;
    }
    Ok(())
}

/// Prints `name  text` lines with the texts aligned.
pub(super) fn print_fields(fields: &[(&str, String)], out: &mut dyn Write) -> io::Result<()> {
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    fields
        .iter()
        .try_for_each(|(name, text)| writeln!(out, "{}  {text}", style(format!("{name:width$}")).dim()))
}

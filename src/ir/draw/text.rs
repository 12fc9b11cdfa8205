//! A layout in box-drawing characters.

use console::{Alignment, measure_text_width, pad_str, pad_str_with};

use super::item::Mark;
use super::layout::{Column, Grid};

pub(super) fn render(layout: &Grid, width: usize) -> String {
    // Odd widths give every column a middle for its vertical lines.
    let widths = layout.widths(
        |mark| (measure_text_width(&glyphs(mark)) | 1) + 1,
        2,
        |text| measure_text_width(text) + 2,
    );
    let margin = layout.margin() + 2;
    let bands = layout.fold(&widths, width.saturating_sub(margin + 2));
    let mut page = Vec::new();
    for (index, band) in bands.iter().enumerate() {
        let (opening, closing) =
            (if index == 0 { '─' } else { '«' }, if index + 1 == bands.len() { "" } else { "»" });
        let mut captions = String::new();
        // Each wire, then the gap below it.
        let mut lines: Vec<String> = (layout.wires.iter())
            .flat_map(|name| {
                [
                    format!("{}: {opening}", pad_str(name, margin - 2, Alignment::Right, None)),
                    " ".repeat(margin + 1),
                ]
            })
            .collect();
        let mut left = margin + 1;
        for (column, &width) in layout.columns[band.clone()].iter().zip(&widths[band.clone()]) {
            if let Column::Divider(caption, _) = column {
                captions = pad_str(&captions, left, Alignment::Left, None).into_owned() + caption;
            }
            for (row, (line, cell)) in lines.iter_mut().zip(cells(column, layout.wires.len())).enumerate() {
                let filler = if row % 2 == 0 { '─' } else { ' ' };
                let alignment =
                    if matches!(column, Column::Divider(..)) { Alignment::Left } else { Alignment::Center };
                line.push_str(&pad_str_with(&cell, width - 1, alignment, None, filler));
                line.push(filler);
            }
            left += width;
        }
        lines.iter_mut().step_by(2).for_each(|wire| wire.push_str(closing));
        lines.pop();
        let lines = (!captions.is_empty()).then_some(&captions).into_iter().chain(&lines);
        page.push(lines.map(|line| line.trim_end().to_owned() + "\n").collect::<String>());
    }
    page.join("\n")
}

/// What a column shows on each wire and in the gap below it.
fn cells(column: &Column, wires: usize) -> Vec<String> {
    let Column::Items(items) = column else { return vec!["┊".to_owned(); 2 * wires] };
    let mut cells = vec![String::new(); 2 * wires];
    for item in items {
        for (line, cell) in cells[2 * item.rows().start()..2 * item.rows().end()].iter_mut().enumerate() {
            *cell = if line % 2 == 0 { "┼" } else { "│" }.to_owned();
        }
        for (row, mark) in &item.0 {
            cells[2 * row] = glyphs(mark);
        }
    }
    cells
}

fn glyphs(mark: &Mark) -> String {
    match mark {
        Mark::Gate(text) | Mark::NonUnitary(text) => format!("┤{text}├"),
        Mark::Noise(text) => format!("╢{text}╟"),
        Mark::Control(true) => "●".to_owned(),
        Mark::Control(false) => "○".to_owned(),
        Mark::ControlledX => "⊕".to_owned(),
        Mark::Swap => "×".to_owned(),
    }
}

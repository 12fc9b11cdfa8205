//! A layout as one SVG picture.

use std::fmt::{self, Write};
use std::ops::Range;

use console::measure_text_width;

use super::Titled;
use super::item::Mark;
use super::layout::{Column, Grid};
use crate::support::markup::Escaped;

/// The advance of one character of the 13-pixel monospace font, rounded up.
pub(super) const CHARACTER: usize = 8;
const ROW: usize = 36;
const CAPTION: usize = 22;
const EDGE: usize = 16;

/// A page that inlines the picture takes its styles too, so they name the class of its marks.
const STYLE: &str = ".qcc text{font:13px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1b2430}\
    .qcc line,.qcc circle,.qcc path{stroke:#1b2430;stroke-width:1.4;fill:none}\
    .qcc .wire{stroke:#8a94a3;stroke-width:1}.qcc .divider{stroke:#5b6675;stroke-width:1;stroke-dasharray:4 3}\
    .qcc .gate{fill:#dce9fb;stroke:#2f62ad}.qcc .other{fill:#fdebcf;stroke:#b5731a}\
    .qcc .on{fill:#1b2430}.qcc .off{fill:#fff}.qcc .shade{fill:#44608a;shape-rendering:crispEdges}\
    .qcc .noise{fill:#fbe0e0;stroke:#b03a3a;stroke-dasharray:4 2}\
    .qcc .note{fill:#5b6675}.qcc .middle{text-anchor:middle}.qcc .end{text-anchor:end}";

/// The layouts one below the other, each after its title, and then the notes.
pub(super) fn render(parts: &[Titled], notes: &[String], width: usize) -> String {
    let mut picture = Picture { body: String::new(), top: EDGE, right: 0 };
    picture.draw(parts, notes, width).expect("writing to a string cannot fail");
    let (width, height) = (picture.right + EDGE, picture.top + EDGE);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
         <style>{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
         <g class=\"qcc\">\n{}</g>\n</svg>\n",
        picture.body
    )
}

struct Picture {
    body: String,
    /// Where the next band or line of text starts.
    top: usize,
    right: usize,
}

impl Picture {
    fn draw(&mut self, parts: &[Titled], notes: &[String], width: usize) -> fmt::Result {
        for (title, layout) in parts {
            title.iter().try_for_each(|title| self.paragraph(title))?;
            let widths = layout.widths(|mark| mark_width(mark) + 12, 12, |text| text_width(text) + 16);
            let left = EDGE + (layout.margin() + 1) * CHARACTER;
            let bands = layout.fold(&widths, width.saturating_sub(left + EDGE + 3 * CHARACTER));
            let mut tint = 0;
            for (index, band) in bands.iter().enumerate() {
                self.band(layout, &widths, band.clone(), left, index + 1 < bands.len(), &mut tint)?;
            }
        }
        notes.iter().try_for_each(|note| self.paragraph(note))
    }

    fn paragraph(&mut self, text: &str) -> fmt::Result {
        self.text("note", EDGE, self.top + CAPTION / 2, text)?;
        self.right = self.right.max(EDGE + text_width(text));
        self.top += CAPTION;
        Ok(())
    }

    /// `tint` is that of the section that is open.
    fn band(
        &mut self,
        layout: &Grid,
        widths: &[usize],
        band: Range<usize>,
        left: usize,
        continues: bool,
        tint: &mut usize,
    ) -> fmt::Result {
        let starts = widths[band.clone()]
            .iter()
            .scan(left + CHARACTER, |x, width| Some(std::mem::replace(x, *x + width)));
        let columns: Vec<(&Column, usize, usize)> =
            band.clone().zip(starts).map(|(i, x)| (&layout.columns[i], x, widths[i])).collect();
        let right = left + 2 * CHARACTER + widths[band].iter().sum::<usize>();
        let captioned = columns.iter().any(|(column, ..)| matches!(column, Column::Divider(..)));
        let top = self.top + if captioned { CAPTION } else { 0 };
        let (bottom, wire) = (top + layout.wires.len() * ROW, |row: usize| top + row * ROW + ROW / 2);
        for &(column, x, width) in &columns {
            if let Column::Divider(_, from_here) = column {
                *tint = *from_here;
            }
            if *tint > 0 {
                let (height, percent) = (bottom - self.top, 9 * (*tint).min(4));
                writeln!(
                    self.body,
                    r#"<rect class="shade" x="{x}" y="{}" width="{width}" height="{height}" opacity="0.{percent:02}"/>"#,
                    self.top
                )?;
            }
        }
        for (row, name) in layout.wires.iter().enumerate() {
            self.text("end", left - CHARACTER, wire(row), name)?;
            self.line("wire", (left, wire(row)), (right, wire(row)))?;
            if continues {
                self.text("note", right + 2, wire(row), "»")?;
            }
        }
        for (column, x, width) in columns {
            match column {
                Column::Divider(caption, _) => {
                    self.line("divider", (x, self.top), (x, bottom))?;
                    self.text("note", x + 6, self.top + CAPTION / 2, caption)?;
                }
                Column::Items(items) => {
                    for item in items {
                        let x = x + width / 2;
                        if item.0.len() > 1 {
                            self.line(
                                "link",
                                (x, wire(*item.rows().start())),
                                (x, wire(*item.rows().end())),
                            )?;
                        }
                        item.0.iter().try_for_each(|(row, mark)| self.mark(mark, x, wire(*row)))?;
                    }
                }
            }
        }
        self.right = self.right.max(right + CHARACTER);
        self.top = bottom + EDGE;
        Ok(())
    }

    fn mark(&mut self, mark: &Mark, x: usize, y: usize) -> fmt::Result {
        match mark {
            Mark::Gate(text) | Mark::NonUnitary(text) | Mark::Noise(text) => {
                let class = match mark {
                    Mark::Gate(_) => "gate",
                    Mark::Noise(_) => "noise",
                    _ => "other",
                };
                let width = mark_width(mark);
                let (left, top) = (x - width / 2, y - 13);
                writeln!(
                    self.body,
                    r#"<rect class="{class}" x="{left}" y="{top}" width="{width}" height="26" rx="4"/>"#
                )?;
                self.text("middle", x, y, text)
            }
            Mark::Control(on) => {
                writeln!(
                    self.body,
                    r#"<circle class="{}" cx="{x}" cy="{y}" r="4.5"/>"#,
                    if *on { "on" } else { "off" }
                )
            }
            Mark::ControlledX => writeln!(
                self.body,
                r#"<circle class="off" cx="{x}" cy="{y}" r="9"/><path d="M{x} {y}m-9 0h18m-9-9v18"/>"#
            ),
            Mark::Swap => writeln!(self.body, r#"<path d="M{x} {y}m-6-6l12 12m0-12l-12 12"/>"#),
        }
    }

    fn line(&mut self, class: &str, (x1, y1): (usize, usize), (x2, y2): (usize, usize)) -> fmt::Result {
        writeln!(self.body, r#"<line class="{class}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>"#)
    }

    /// Text whose middle is at the height `y`.
    fn text(&mut self, class: &str, x: usize, y: usize, text: &str) -> fmt::Result {
        writeln!(self.body, r#"<text class="{class}" x="{x}" y="{}">{}</text>"#, y + 4, Escaped(text))
    }
}

fn text_width(text: &str) -> usize {
    measure_text_width(text) * CHARACTER
}

fn mark_width(mark: &Mark) -> usize {
    match mark {
        Mark::Gate(text) | Mark::NonUnitary(text) | Mark::Noise(text) => (text_width(text) + 12).max(26),
        Mark::Control(_) | Mark::ControlledX | Mark::Swap => 18,
    }
}

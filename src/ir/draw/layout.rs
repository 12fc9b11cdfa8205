//! Places items in columns, and folds the columns to a width.

use std::ops::{Range, RangeInclusive};

use console::measure_text_width;
use rustc_hash::FxHashMap;

use super::item::{self, Item, Mark};
use crate::ir::circuit::{Bit, Qubit};
use crate::support::error::{Error, Result};
use crate::support::labels;

const MOST_WIRES: usize = 1000;
const MOST_IDLE_WIRES: usize = 8;
const MOST_CELLS: usize = 1_000_000;
const LONGEST_LABEL: usize = 44;

/// One item's marks, each with its row, from the top down.
pub(super) struct PlacedItem(pub Vec<(usize, Mark)>);

impl PlacedItem {
    pub fn rows(&self) -> RangeInclusive<usize> {
        self.0[0].0..=self.0[self.0.len() - 1].0
    }
}

pub(super) enum Column {
    /// No two share a row.
    Items(Vec<PlacedItem>),
    Divider(String, usize),
}

pub(super) struct Grid {
    /// The name of each row's wire.
    pub wires: Vec<String>,
    pub columns: Vec<Column>,
}

impl Grid {
    /// Puts each item in the first free column. Idle wires are left out if there are many.
    pub fn new(
        items: &[Item],
        qubits: &[Qubit],
        name: impl Fn(Qubit) -> String,
        width: usize,
    ) -> Result<Self> {
        let too_large = |why: String| Error::Circuit(format!("the circuit is too large to draw: {why}"));
        let used = item::qubits(items);
        let shown = if qubits.len() <= used.len() + MOST_IDLE_WIRES { qubits } else { &used };
        if shown.len() > MOST_WIRES {
            return Err(too_large(format!("it has {} wires, and the limit is {MOST_WIRES}", shown.len())));
        }
        let wires: Vec<String> = shown.iter().map(|qubit| labels::fitted(&name(*qubit), width / 4)).collect();
        let mut layout = Self { wires, columns: Vec::new() };
        let longest = width.saturating_sub(layout.margin() + 10).clamp(1, LONGEST_LABEL);
        let rows: FxHashMap<Qubit, usize> =
            shown.iter().enumerate().map(|(row, qubit)| (*qubit, row)).collect();

        let mut free = vec![0; shown.len()];
        let mut free_bits: FxHashMap<Bit, usize> = FxHashMap::default();
        for item in items {
            match item {
                Item::Divider(caption, tint) => {
                    layout.columns.push(Column::Divider(labels::fitted(caption, longest), *tint));
                    free.fill(layout.columns.len());
                }
                Item::Marks { marks, bits } => {
                    let mut placed = PlacedItem(
                        marks.iter().map(|(qubit, mark)| (rows[qubit], fitted(mark, longest))).collect(),
                    );
                    placed.0.sort_by_key(|(row, _)| *row);
                    let waits =
                        free[placed.rows()].iter().chain(bits.iter().filter_map(|bit| free_bits.get(bit)));
                    let column = waits.copied().max().unwrap_or(0);
                    free[placed.rows()].fill(column + 1);
                    free_bits.extend(bits.iter().map(|bit| (*bit, column + 1)));
                    match layout.columns.get_mut(column) {
                        Some(Column::Items(others)) => others.push(placed),
                        _ => layout.columns.push(Column::Items(vec![placed])),
                    }
                }
            }
        }
        if shown.len() * layout.columns.len() > MOST_CELLS {
            return Err(too_large(format!("{} wires by {} columns", shown.len(), layout.columns.len())));
        }
        Ok(layout)
    }

    /// The width of the longest wire name.
    pub fn margin(&self) -> usize {
        self.wires.iter().map(|name| measure_text_width(name)).max().unwrap_or(0)
    }

    /// The columns of each band of a page that has `room` for them. A divider stays with what follows it.
    pub fn fold(&self, widths: &[usize], room: usize) -> Vec<Range<usize>> {
        let mut bands = Vec::new();
        let (mut start, mut filled) = (0, 0);
        for (index, (column, width)) in self.columns.iter().zip(widths).enumerate() {
            let next = widths.get(index + 1).filter(|_| matches!(column, Column::Divider(..)));
            if index > start && filled + width + next.unwrap_or(&0) > room {
                bands.push(start..index);
                (start, filled) = (index, 0);
            }
            filled += width;
        }
        bands.push(start..widths.len());
        bands
    }

    /// Each column's width, from those of its marks. A divider takes `divider`, and more if its caption
    /// would otherwise run into the next one.
    pub fn widths(
        &self,
        mark: impl Fn(&Mark) -> usize,
        divider: usize,
        caption: impl Fn(&str) -> usize,
    ) -> Vec<usize> {
        let mut widths = vec![0; self.columns.len()];
        let mut since_divider = 0;
        for (column, width) in self.columns.iter().zip(&mut widths).rev() {
            match column {
                Column::Items(items) => {
                    *width = items.iter().flat_map(|item| &item.0).map(|(_, m)| mark(m)).max().unwrap_or(0);
                    // Only the next column is sure to share the divider's band.
                    since_divider = *width;
                }
                Column::Divider(text, _) => {
                    *width = divider.max(caption(text).saturating_sub(since_divider));
                    since_divider = 0;
                }
            }
        }
        widths
    }
}

fn fitted(mark: &Mark, width: usize) -> Mark {
    match mark {
        Mark::Noise(text) => Mark::Noise(labels::fitted(text, width)),
        Mark::Gate(text) => Mark::Gate(labels::fitted(text, width)),
        Mark::NonUnitary(text) => Mark::NonUnitary(labels::fitted(text, width)),
        other => other.clone(),
    }
}

//! Time against qubits, on a logarithmic scale, as inline SVG.

use std::fmt::{self, Display};

use crate::text::{Escaped, duration};

const WIDTH: f64 = 380.0;
const HEIGHT: f64 = 270.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = HEIGHT - 40.0;

/// How one device's curves look.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pen {
    pub index: usize,
    pub dashed: bool,
}

pub(super) struct Curve {
    pub name: String,
    pub pen: Pen,
    /// Qubits, in rising order, and milliseconds.
    pub points: Vec<(usize, f64)>,
    /// The size to circle.
    pub marked: Option<usize>,
}

/// At least one curve has a point.
pub(super) struct Plot(pub Vec<Curve>);

impl Pen {
    /// Okabe and Ito's colours, which people with any colour vision can tell apart.
    const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777"];
    /// Devices past the last colour differ in the shape of their points.
    const SHAPES: [&str; 3] =
        ["m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", "m-3.5-3.5h7v7h-7z", "m0-5l4.5 8h-9z"];

    pub fn colour(self) -> &'static str {
        Self::COLOURS[self.index % Self::COLOURS.len()]
    }

    fn line(self, points: &str) -> String {
        let dashes = if self.dashed { r#" stroke-dasharray="5 4""# } else { "" };
        format!(
            r#"<polyline points="{points}" fill="none" stroke="{}" stroke-width="2"{dashes}/>"#,
            self.colour()
        )
    }

    fn point(self, x: f64, y: f64, title: &str) -> String {
        let shape = Self::SHAPES[self.index / Self::COLOURS.len() % Self::SHAPES.len()];
        format!(
            r#"<path d="M{x:.1} {y:.1}{shape}" fill="{}"><title>{}</title></path>"#,
            self.colour(),
            Escaped(title)
        )
    }

    /// A piece of a curve, for legends.
    pub fn swatch(self) -> String {
        format!(
            r#"<svg class="swatch" viewBox="0 0 34 12">{}{}</svg>"#,
            self.line("0,6 34,6"),
            self.point(17.0, 6.0, "")
        )
    }
}

impl Display for Plot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let points = || self.0.iter().flat_map(|curve| curve.points.iter().copied());
        let mut sizes: Vec<usize> = points().map(|(qubits, _)| qubits).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let (narrowest, widest) = (sizes[0] as f64 - 0.5, sizes[sizes.len() - 1] as f64 + 0.5);
        let decades = || points().map(|(_, ms)| ms.log10().floor() as i32);
        let (lowest, highest) = (decades().min().unwrap_or(0), decades().max().unwrap_or(0) + 1);
        let x = |qubits: usize| LEFT + (RIGHT - LEFT) * (qubits as f64 - narrowest) / (widest - narrowest);
        let y = |ms: f64| {
            BOTTOM - (BOTTOM - TOP) * (ms.log10() - f64::from(lowest)) / f64::from(highest - lowest)
        };

        writeln!(out, r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Time against qubits">"#)?;
        for decade in lowest..=highest {
            let ms = 10f64.powi(decade);
            let (y, label) = (y(ms), duration(ms).replace(".00 ", " ").replace(".0 ", " "));
            writeln!(out, r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#)?;
            writeln!(out, r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, LEFT - 6.0, y + 4.0)?;
        }
        let mut free = 0.0;
        for size in sizes {
            if x(size) >= free {
                writeln!(
                    out,
                    r#"<text x="{:.1}" y="{}" text-anchor="middle">{size}</text>"#,
                    x(size),
                    BOTTOM + 16.0
                )?;
                free = x(size) + 18.0;
            }
        }
        writeln!(
            out,
            r#"<text x="{}" y="{}" text-anchor="middle">qubits</text>"#,
            (LEFT + RIGHT) / 2.0,
            HEIGHT - 6.0
        )?;
        for curve in &self.0 {
            let corners: Vec<String> =
                curve.points.iter().map(|&(n, ms)| format!("{:.1},{:.1}", x(n), y(ms))).collect();
            writeln!(out, "{}", curve.pen.line(&corners.join(" ")))?;
            for &(qubits, ms) in &curve.points {
                let (x, y) = (x(qubits), y(ms));
                writeln!(
                    out,
                    "{}",
                    curve.pen.point(x, y, &format!("{}: {} at {qubits} qubits", curve.name, duration(ms)))
                )?;
                if curve.marked == Some(qubits) {
                    writeln!(
                        out,
                        r#"<circle cx="{x:.1}" cy="{y:.1}" r="8" fill="none" stroke="{}"/>"#,
                        curve.pen.colour()
                    )?;
                }
            }
        }
        writeln!(out, "</svg>")
    }
}

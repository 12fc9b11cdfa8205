//! Elements as text. Numbers are wires, and `@` names the gate that an element came from.
//!
//! The text is exact unless the format has a precision, as in `{:.4}`.

use std::fmt::{self, Display, Formatter};

use super::{Element, ElementCircuit, Sourced};
use crate::ir::plan::Linear;
use crate::ir::plan::text::{cx_text, linear_text, list, number_text, phase_text, rotation_text, scale_text};
use crate::support::linalg::C64;

impl Display for ElementCircuit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "qubits {}, initial {}, columns {}", self.qubits, self.initial, self.columns)?;
        for Sourced { element, gate } in &self.elements {
            element.fmt(f)?;
            writeln!(f, " @{gate}")?;
        }
        if self.global_phase != Linear::default() {
            writeln!(f, "global({})", linear_text(&self.global_phase, f.precision()))?;
        }
        if !self.wires.iter().copied().eq(0..self.qubits as u8) {
            writeln!(f, "wires {}", list(self.wires.iter(), " "))?;
        }
        Ok(())
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let decimals = f.precision();
        let entry = |entry: &C64| match [entry.re, entry.im].map(|part| number_text(part, decimals)) {
            [real, imaginary] if imaginary == "0" => real,
            [real, imaginary] if real == "0" => imaginary + "i",
            [real, imaginary] => format!("{real}+{imaginary}i").replace("+-", "-"),
        };
        f.write_str(&match self {
            Self::Rotation { target, angle, controls } => {
                rotation_text(&linear_text(angle, decimals), *target, *controls)
            }
            Self::ControlledX(cx) => cx_text(cx),
            Self::Phase { support, angle } => phase_text(&linear_text(angle, decimals), *support),
            Self::Scale { controls, factor } => scale_text(&linear_text(factor, decimals), *controls),
            Self::Dense(dense) => {
                let rows = dense.matrix.iter().map(|row| list(row.iter().map(entry), " "));
                format!("dense {} [{}]", list(dense.targets.iter(), " "), list(rows, "; "))
            }
        })
    }
}

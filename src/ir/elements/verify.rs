//! Checks that elements are well formed, as every rewrite and the scheduler assume.

use super::Element;
use crate::ir::job::Condition;
use crate::ir::plan::verify::{Verdict, is_permutation, require};
use crate::ir::plan::{ControlledX, Linear};
use crate::support::bits::low_bits;
use crate::support::linalg::{C64, Matrix};

/// How far from unitary a dense block may be. It can be the product of millions of rounded matrices.
const UNITARY_TOLERANCE: f64 = 1e-6;

/// What elements may refer to. They are checked one by one, because they stream between rewrites.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounds {
    pub qubits: usize,
    pub columns: usize,
    /// Whether every gate of the job is unitary, as every element must then be.
    pub is_unitary: bool,
}

impl Bounds {
    /// Names the first fault, and shows the element.
    pub fn verify_element(self, element: &Element, gate: u32) -> Verdict {
        let verdict = match element {
            Element::Rotation { target, angle, controls } => {
                self.verify_operands(&[*target], *controls, 0).and_then(|()| self.verify_angle(angle))
            }
            Element::ControlledX(ControlledX { target, controls }) => {
                self.verify_operands(&[*target], *controls, 0)
            }
            Element::Phase { support, angle } => self
                .verify_operands(&[], support.controls, support.parity)
                .and_then(|()| self.verify_angle(angle)),
            Element::Dense(dense) => self
                .verify_operands(&dense.targets, Condition::ALWAYS, 0)
                .and_then(|()| self.verify_matrix(&dense.matrix)),
            Element::Scale { controls, factor } => require(!self.is_unitary, "a scale is not unitary")
                .and_then(|()| self.verify_operands(&[], *controls, 0))
                .and_then(|()| self.verify_angle(factor)),
        };
        verdict.map_err(|fault| format!("{fault} in `{element} @{gate}`"))
    }

    pub fn verify_wires(self, wires: &[u8]) -> Verdict {
        require(wires.len() == self.qubits && is_permutation(wires), "the wire map is not a permutation")
    }

    fn verify_operands(self, targets: &[u8], controls: Condition, parity: u64) -> Verdict {
        let read = controls.mask | parity;
        let in_range = targets.iter().all(|target| usize::from(*target) < self.qubits);
        require(in_range && read & !low_bits(self.qubits) == 0, "a wire is out of range")?;
        let distinct = targets.iter().fold(read, |all, target| all | 1 << target).count_ones();
        let written = targets.len() as u32 + controls.mask.count_ones() + parity.count_ones();
        require(distinct == written, "a wire appears twice")?;
        require(controls.value & !controls.mask == 0, "a control's value lies outside its mask")
    }

    fn verify_angle(self, Linear { constant, terms }: &Linear) -> Verdict {
        require(
            constant.is_finite() && terms.iter().all(|term| term.1.is_finite()),
            "an angle is not finite",
        )?;
        require(terms.iter().all(|term| (term.0 as usize) < self.columns), "a column is out of range")?;
        require(terms.is_sorted_by(|a, b| a.0 < b.0), "an angle's columns do not rise")?;
        require(terms.iter().all(|term| term.1 != 0.0), "a column has the weight 0")
    }

    fn verify_matrix(self, rows: &[[C64; 4]; 4]) -> Verdict {
        let matrix = Matrix::from_fn(4, |row, column| rows[row][column]);
        let is_unitary =
            || matrix.times(&matrix.adjoint()).distance(&Matrix::identity(4)) < UNITARY_TOLERANCE;
        let is_finite = matrix.entries.iter().all(|entry| entry.is_finite());
        require(is_finite && (!self.is_unitary || is_unitary()), "the matrix is not unitary")
    }
}

//! `-O0`: each gate is one sweep of a plain kernel, with no tiles and no workgroup memory.

use std::sync::Arc;

use super::bitwise::mask_of;
use super::kernel::{Kernel, shader};
use super::limits::Geometry;
use super::ops::matrix_values;
use super::table::Opcode;
use super::tools::item_kernel;
use super::values::{Coefficient, Coefficients, Slot, TermProduct};
use crate::ir::job::Condition;
use crate::ir::plan::{ControlledX, Op, Pass, PhaseTerm, Plan, Rotation, Support};

#[derive(Debug, Clone)]
pub(super) struct PlainGate {
    pub code: Opcode,
    /// One thread works on the amplitudes that differ in these positions.
    pub targets: u64,
    pub support: Support,
    pub slot: Option<Slot>,
}

impl PlainGate {
    pub fn parameters(&self) -> [(&'static str, u64); 6] {
        let bit = self.targets & self.targets.wrapping_neg();
        [
            ("bit", bit),
            ("high_bit", self.targets ^ bit),
            ("mask", self.support.controls.mask),
            ("expected", self.support.controls.value),
            ("parity", self.support.parity),
            ("slot", self.slot.map_or(0, Slot::encoded).into()),
        ]
    }
}

pub(super) fn kernel(code: Opcode, geometry: &Geometry) -> Arc<Kernel> {
    item_kernel("plain", geometry.precision)
        .parameters(&["state_bits", "bit", "high_bit", "mask", "expected", "parity", "slot"])
        .writes("psi", "complex")
        .values()
        .code(format!("{}const KIND = {}u;\n", Opcode::declarations(), code as u32))
        .code(shader!("values"))
        .code(shader!("plain"))
        .finish()
}

/// The gates of a pass, unless it grows, reorders or crosses buffers: those need the tile kernel.
pub(super) fn gates(
    plan: &Plan,
    pass: &Pass,
    geometry: &Geometry,
    values: &mut Coefficients,
) -> Option<Vec<PlainGate>> {
    let unmoved = pass.store.iter().enumerate().all(|(position, &place)| position == usize::from(place));
    if !unmoved || pass.live_before != geometry.width || geometry.shard_bits() < geometry.width {
        return None;
    }
    let mut list = List { plan, values, gates: Vec::new() };
    for stage in &pass.stages {
        stage.moves.iter().for_each(|cx| list.cx(cx));
        for op in &stage.ops {
            match op {
                Op::Rotation(rotation) => list.rotation(rotation),
                Op::ControlledX(cx) => list.cx(cx),
                Op::Phase(terms) => terms.iter().for_each(|term| list.phase(term, Condition::ALWAYS)),
                Op::Dense(dense) => {
                    let entries = matrix_values(dense, dense.targets[0] > dense.targets[1], false);
                    list.push(Opcode::Dense, mask_of(&dense.targets), Support::default(), &entries);
                }
            }
        }
    }
    Some(list.gates)
}

struct List<'a> {
    plan: &'a Plan,
    values: &'a mut Coefficients,
    gates: Vec<PlainGate>,
}

impl List<'_> {
    fn push(&mut self, code: Opcode, targets: u64, support: Support, values: &[Coefficient]) {
        let slot = (!values.is_empty()).then(|| self.values.push(values));
        self.gates.push(PlainGate { code, targets, support, slot });
    }

    fn cx(&mut self, cx: &ControlledX) {
        self.push(Opcode::ControlledX, 1 << cx.target, Support { controls: cx.controls, parity: 0 }, &[]);
    }

    fn phase(&mut self, term: &PhaseTerm, within: Condition) {
        if let Some(support) = super::ops::narrowed(term.support, within) {
            let product = TermProduct::of(&self.plan.angles[term.angle as usize], false);
            self.push(Opcode::Phase, 0, support, &[Coefficient::Product(product)]);
        }
    }

    /// The phases that depend on the target alone join the rotation's sweep.
    fn rotation(&mut self, rotation: &Rotation) {
        let (plan, half) = (self.plan, rotation.controls.and(Condition::ones(1 << rotation.target)));
        let joins = |term: &&PhaseTerm| term.support == Support::default();
        let joined = |terms: &[PhaseTerm]| {
            let mut product = TermProduct::default();
            for term in terms.iter().filter(joins) {
                product.multiply(&TermProduct::of(&plan.angles[term.angle as usize], false));
            }
            Coefficient::Product(product)
        };
        let circle = Coefficient::Circle(plan.angles[rotation.angle as usize].value.scaled(0.5));
        rotation.before.iter().filter(|term| !joins(term)).for_each(|term| self.phase(term, half));
        let support = Support { controls: rotation.controls, parity: 0 };
        self.push(
            Opcode::Rotation,
            1 << rotation.target,
            support,
            &[joined(&rotation.before), circle, joined(&rotation.after)],
        );
        rotation.after.iter().filter(|term| !joins(term)).for_each(|term| self.phase(term, half));
    }
}

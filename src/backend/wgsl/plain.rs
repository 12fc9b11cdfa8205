//! `-O0`: each gate is one sweep of a plain kernel, with no tiles and no workgroup memory.

use std::sync::Arc;

use super::bitwise::mask_of;
use super::kernel::{Kernel, shader};
use super::limits::Geometry;
use super::ops::matrix_values;
use super::table::Code;
use super::tools::item_kernel;
use super::values::{Slot, Value, Values};
use crate::ir::job::Condition;
use crate::ir::plan::{Flip, Linear, Op, Pass, PhaseTerm, Plan, Support, Turn};

#[derive(Debug, Clone)]
pub(super) struct PlainGate {
    pub code: Code,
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

pub(super) fn kernel(code: Code, has_own: bool, geometry: &Geometry) -> Arc<Kernel> {
    item_kernel("plain", geometry.precision)
        .parameters(&["state_bits", "bit", "high_bit", "mask", "expected", "parity", "slot"])
        .writes("psi", "complex")
        .values()
        .code(format!("{}const KIND = {}u;\n", Code::declarations(), code as u32))
        .any_value(has_own)
        .code(shader!("plain"))
        .finish()
}

/// The gates of a pass, unless it grows, reorders or crosses buffers: those need the tile kernel.
pub(super) fn gates(
    plan: &Plan,
    pass: &Pass,
    geometry: &Geometry,
    values: &mut Values,
) -> Option<Vec<PlainGate>> {
    let unmoved = pass.store.iter().enumerate().all(|(position, &place)| position == usize::from(place));
    if !unmoved || pass.live_before != geometry.width || geometry.shard_bits() < geometry.width {
        return None;
    }
    let mut list = List { plan, values, gates: Vec::new() };
    for stage in &pass.stages {
        stage.moves.iter().for_each(|flip| list.flip(flip));
        for op in &stage.ops {
            match op {
                Op::Turn(turn) => list.turn(turn),
                Op::Flip(flip) => list.flip(flip),
                Op::Phase(terms) => terms.iter().for_each(|term| list.phase(term, Condition::ALWAYS)),
                Op::Dense(dense) => {
                    let entries = matrix_values(dense, dense.targets[0] > dense.targets[1], false);
                    list.push(Code::Dense, mask_of(&dense.targets), Support::default(), &entries);
                }
            }
        }
    }
    Some(list.gates)
}

struct List<'a> {
    plan: &'a Plan,
    values: &'a mut Values,
    gates: Vec<PlainGate>,
}

impl List<'_> {
    fn push(&mut self, code: Code, targets: u64, support: Support, values: &[Value]) {
        let slot = (!values.is_empty()).then(|| self.values.push(values));
        self.gates.push(PlainGate { code, targets, support, slot });
    }

    fn flip(&mut self, flip: &Flip) {
        self.push(Code::Flip, 1 << flip.target, Support { controls: flip.controls, parity: 0 }, &[]);
    }

    fn phase(&mut self, term: &PhaseTerm, within: Condition) {
        if let Some(support) = super::ops::narrowed(term.support, within) {
            let angle = self.plan.angles[term.angle as usize].value.clone();
            self.push(Code::Phase, 0, support, &[Value::Circle(angle)]);
        }
    }

    /// The phases that depend on the target alone join the rotation's sweep.
    fn turn(&mut self, turn: &Turn) {
        let (plan, half) = (self.plan, turn.controls.and(Condition::ones(1 << turn.target)));
        let joins = |term: &&PhaseTerm| term.support == Support::default();
        let joined = |terms: &[PhaseTerm]| {
            let mut sum = Linear::default();
            terms.iter().filter(joins).for_each(|term| sum.add(&plan.angles[term.angle as usize].value));
            Value::Circle(sum)
        };
        let rotation = Value::Circle(plan.angles[turn.angle as usize].value.scaled(0.5));
        turn.before.iter().filter(|term| !joins(term)).for_each(|term| self.phase(term, half));
        let support = Support { controls: turn.controls, parity: 0 };
        self.push(
            Code::Turn,
            1 << turn.target,
            support,
            &[joined(&turn.before), rotation, joined(&turn.after)],
        );
        turn.after.iter().filter(|term| !joins(term)).for_each(|term| self.phase(term, half));
    }
}

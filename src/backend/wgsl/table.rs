//! The fixed tile kernel, and the table that tells it what to do.

use std::sync::Arc;

use super::kernel::{Kernel, shader};
use super::limits::Geometry;
use super::ops::{RegisterOp, RegisterSet, Test};
use super::thread::{Address, ThreadCode};
use super::values::Slot;

/// The table that all fixed kernels of a job read.
pub(super) type Table = Vec<[u32; 4]>;

/// What may end a segment, as `shaders/table.wgsl` reads it.
const ENDS_DENSE: u32 = 8;
const ENDS_FLUSHED: u32 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Opcode {
    Rotation,
    ControlledX,
    Dense,
    /// Multiplies the thread's running factor by a value.
    PhaseFactor,
    /// Does the same, then applies the factor and starts a new one.
    Phase,
    RotationOverlap,
    PhaseOverlap,
    /// Keeps the sum of the overlaps since the last.
    Keep,
}

impl Opcode {
    /// The constants by which shaders know the codes.
    pub fn declarations() -> String {
        let names = [
            (Self::Rotation, "ROTATION"),
            (Self::ControlledX, "CONTROLLED_X"),
            (Self::Dense, "DENSE"),
            (Self::PhaseFactor, "FACTOR"),
            (Self::Phase, "PHASE"),
            (Self::RotationOverlap, "ROTATION_OVERLAP"),
            (Self::PhaseOverlap, "PHASE_OVERLAP"),
            (Self::Keep, "KEEP"),
        ];
        names.iter().map(|&(code, name)| format!("const {name} = {}u;\n", code as u32)).collect()
    }
}

/// The kernel for every pass with this direction and number of bindings.
pub(super) fn kernel(pass_code: &ThreadCode, geometry: &Geometry) -> Arc<Kernel> {
    let name = if pass_code.backward { "table_backward" } else { "table" };
    let at_once = geometry.states_at_once(pass_code.states(), pass_code.tiling.thread_bits());
    let draft = (pass_code.tiling)
        .draft(name, geometry, &[true; 2][..pass_code.states()], at_once * pass_code.registers())
        .any_tiling()
        .values()
        .parameters(&[
            "load_at",
            "store_at",
            "slots_at",
            "segments_at",
            "segments_end",
            "unread",
            "unwritten",
        ])
        .reads("table", "vec4<u32>")
        .code(format!("{}const STATES_AT_ONCE = {at_once}u;\n", Opcode::declarations()))
        .code(shader!("values"));
    let (draft, tiling) = (draft.code(shader!("table")), &pass_code.tiling);
    if pass_code.backward {
        return draft.sums(tiling, geometry).code(shader!("table_backward")).main("    run_pass();\n");
    }
    // Only a last pass has terms, but a kernel of its own would take as long again to build.
    draft
        .term_sums(pass_code.registers(), tiling, geometry)
        .code(shader!("table_forward"))
        .main("    run_pass();\n    if launch.terms != 0u {\n        find_indices();\n        sum_terms();\n    }\n")
}

/// Adds a pass to the table, and returns the parameters that point the kernel at it.
pub(super) fn describe(pass_code: &ThreadCode, table: &mut Table) -> Vec<(&'static str, u32)> {
    let (load_at, store_at) = (push_address(table, &pass_code.load), push_address(table, &pass_code.store));
    let slots: Vec<u32> = pass_code.stages.iter().map(|stage| push_address(table, &stage.slots)).collect();
    let mut segments = Vec::new();
    for (index, stage) in pass_code.stages.iter().enumerate() {
        let mut start = table.len() as u32;
        let mut open = None;
        for op in &stage.ops {
            segments.extend(open.take());
            let end = table.len() as u32;
            let ending = match *op {
                RegisterOp::Dense { bits, slot } => ENDS_DENSE | bits[0] | bits[1] | slot.encoded() << 8,
                RegisterOp::Flush { first, count } => ENDS_FLUSHED | count << 8 | first << 16,
                _ => {
                    push_op(table, op);
                    continue;
                }
            };
            open = Some([std::mem::replace(&mut start, end), end, ending, 0]);
        }
        let [start, end, ending, _] = open.unwrap_or([start, table.len() as u32, 0, 0]);
        segments.push([start, end, ending, slots.get(index + 1).copied().unwrap_or(0)]);
    }
    let segments_at = table.len() as u32;
    table.extend(segments);
    vec![
        ("load_at", load_at),
        ("store_at", store_at),
        ("slots_at", slots[0]),
        ("segments_at", segments_at),
        ("segments_end", table.len() as u32),
        ("unread", pass_code.unread),
        ("unwritten", pass_code.unwritten),
    ]
}

fn push_address(table: &mut Table, address: &Address) -> u32 {
    let at = table.len() as u32;
    let used = address.who.iter().rposition(|&column| column != 0).map_or(0, |last| last + 1);
    let quads = address.who[..used].chunks(4);
    table.push([address.registers[0], address.registers[1], address.registers[2], quads.len() as u32]);
    table.push([address.constant, 0, 0, 0]);
    table.extend(quads.map(|quad| std::array::from_fn(|place| quad.get(place).copied().unwrap_or(0))));
    at
}

fn push_op(table: &mut Table, op: &RegisterOp) {
    let mut push = |code: Opcode, bits: u32, on: RegisterSet, slot: Option<Slot>| {
        let Test { mask, value, parity, odd } = on.test;
        let head = bits | u32::from(odd) << 3 | (code as u32) << 4 | (on.registers & 255) << 8;
        let slot =
            u16::try_from(slot.map_or(0, Slot::encoded)).expect("a pass is short, so it has few values");
        table.push([mask, value, parity, head | u32::from(slot) << 16]);
    };
    let all = RegisterSet { registers: u32::MAX, test: Test::default() };
    match *op {
        RegisterOp::Shear { .. } => unreachable!("only generated kernels shear"),
        RegisterOp::Tangent { .. }
        | RegisterOp::QuarterTurns { .. }
        | RegisterOp::FactoredDense { .. }
        | RegisterOp::RealDense { .. } => {
            unreachable!("only generated kernels have these")
        }
        RegisterOp::Dense { .. } | RegisterOp::Flush { .. } => unreachable!("these end a segment"),
        RegisterOp::Rotation { bit, slot, on } => push(Opcode::Rotation, bit, on, Some(slot)),
        RegisterOp::ControlledX { bit, on } => push(Opcode::ControlledX, bit, on, None),
        RegisterOp::Phase(ref factors) => {
            for factor in factors {
                for (index, &(test, slot)) in factor.parts.iter().enumerate() {
                    let code =
                        if index + 1 == factor.parts.len() { Opcode::Phase } else { Opcode::PhaseFactor };
                    push(code, 0, RegisterSet { registers: factor.registers, test }, slot);
                }
            }
        }
        RegisterOp::RotationOverlap { bit, on } => {
            push(Opcode::RotationOverlap, bit, on, None);
            push(Opcode::Keep, 0, all, None);
        }
        RegisterOp::PhaseOverlap(ref selections) => {
            selections.iter().for_each(|&on| push(Opcode::PhaseOverlap, 0, on, None));
            push(Opcode::Keep, 0, all, None);
        }
    }
}

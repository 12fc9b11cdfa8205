//! The straight-line kernel of one pass. Angles stay in buffers, so it depends on structure alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::bitwise::packed;
use super::fusion::FusedSums;
use super::kernel::Kernel;
use super::limits::Geometry;
use super::ops::RegisterOp;
use super::registers::{Body, ComplexVariable, Name, define, statement};
use super::thread::{Address, ThreadCode};
use super::tiling::STATE_NAMES;

/// With a fusion, the kernel ends in its sums. A launch that has no place for them skips that.
pub(super) fn kernel(pass_code: &ThreadCode, fusion: Option<FusedSums>, geometry: &Geometry) -> Arc<Kernel> {
    let (tiling, registers) = (&pass_code.tiling, pass_code.registers());
    let at_once = geometry.states_at_once(pass_code.states(), tiling.thread_bits());
    let mut writer = Writer { pass_code, at_once, body: Body::default() };
    writer.main();
    fusion.inspect(|fusion| writer.fused_sums(*fusion));
    let sums = fusion.is_some() || !pass_code.gradients.is_empty();
    let amplitudes = if sums || pass_code.stages.len() > 1 { at_once * registers } else { 1 };
    let name = if pass_code.backward { "backward" } else { "pass" };
    let draft = tiling
        .draft(name, geometry, &[true; 2][..pass_code.states()], amplitudes)
        .values()
        .only_tiling(tiling);
    let draft = match fusion {
        Some(FusedSums::Terms(_)) => draft
            .reads("table", "vec4<u32>")
            .code("var<private> held: array<complex, REGISTERS>;\n")
            .term_sums(registers, tiling, geometry),
        _ if sums => draft.sums(tiling, geometry),
        _ => draft,
    };
    draft.main(&writer.body.text)
}

struct Writer<'a> {
    pass_code: &'a ThreadCode,
    /// How many states workgroup memory holds.
    at_once: usize,
    body: Body,
}

/// The addresses of a thread's registers.
struct Places {
    base: Name,
    /// The bits in which `base` can be 1.
    varying: u32,
    offsets: Vec<u32>,
}

impl Places {
    /// Constants that can be added rather than XORed fit in a load instruction.
    fn of(&self, register: usize, added: u32) -> String {
        let (base, offset) = (self.base, self.offsets[register]);
        match (offset & self.varying, (offset & !self.varying) + added) {
            (0, added) => format!("{base} + {added}u"),
            (mixed, added) => format!("({base} ^ {mixed}u) + {added}u"),
        }
    }

    /// The condition under which an address has no bit of `mask`: `None` for never, empty for always.
    fn avoids(&self, register: usize, mask: u32) -> Option<String> {
        let offset = self.offsets[register] & mask;
        match mask & self.varying {
            _ if offset & !self.varying != 0 => None,
            0 => Some(String::new()),
            varying => Some(format!("({} & {varying}u) == {offset}u", self.base)),
        }
    }
}

impl Writer<'_> {
    fn main(&mut self) {
        let pass_code = self.pass_code;
        statement!(self.body, "let who = here.who;");
        statement!(self.body, "let own = here.sample * launch.own_stride + launch.own_at;");
        self.load();
        let mut slots = None;
        for (index, stage) in pass_code.stages.iter().enumerate() {
            statement!(self.body, "// Stage {index}");
            if index > 0 {
                if pass_code.stages[index - 1].ops.iter().any(|op| matches!(op, RegisterOp::Flush { .. })) {
                    statement!(self.body, "workgroupBarrier();");
                }
                let old = slots.unwrap_or_else(|| self.places(&pass_code.stages[0].slots, "here.local_tile"));
                slots = Some(self.exchange(&old, &stage.slots));
            }
            self.body.stage(&stage.ops);
            // Coming after the first stage, this lets arithmetic start while loads are still on their way.
            if index == 0 && pass_code.load != pass_code.store {
                statement!(self.body, "// Threads store where others have loaded.\n    storageBarrier();");
            }
        }
        self.store();
    }

    /// Computes the part of an address that the registers share, added to `origin`.
    fn places(&mut self, address: &Address, origin: &str) -> Places {
        // Columns of a single bit that move by the same distance share a shift.
        let (mut shifts, mut products) = (BTreeMap::<i32, u32>::new(), Vec::new());
        for (bit, &column) in address.who.iter().enumerate().filter(|(_, column)| **column != 0) {
            if column.is_power_of_two() {
                *shifts.entry(column.ilog2() as i32 - bit as i32).or_default() |= column;
            } else {
                products.push((format!("extractBits(who, {bit}u, 1u) * {column}u"), column));
            }
        }
        let shifted = shifts.into_iter().map(|(shift, columns)| match shift {
            ..0 => (format!("(who >> {}u) & {columns:#x}u", -shift), columns),
            _ => (format!("(who & {:#x}u) << {shift}u", columns >> shift), columns),
        });
        let (mut base, mut varying) = (define!(self.body, "{origin}"), 0);
        for (term, columns) in shifted.chain(products) {
            // GPUs do an OR in one instruction with the mask or the shift before it.
            base = define!(self.body, "{base} {} ({term})", if varying & columns == 0 { '|' } else { '^' });
            varying |= columns;
        }
        Places {
            base,
            varying,
            offsets: (0..self.pass_code.registers()).map(|at| address.offset(at)).collect(),
        }
    }

    fn load(&mut self) {
        let places = self.places(&self.pass_code.load, "here.origin");
        for (state, name) in STATE_NAMES.iter().enumerate().take(self.pass_code.states()) {
            let mut amplitudes: Vec<ComplexVariable> = Vec::new();
            for register in 0..self.pass_code.registers() {
                let at = places.of(register, 0);
                let found =
                    if self.is_split() { format!("load({state}u, {at})") } else { format!("{name}0[{at}]") };
                let vector = match places.avoids(register, self.pass_code.unread) {
                    None => define!(self.body, "complex()"),
                    Some(condition) if condition.is_empty() => define!(self.body, "{found}"),
                    Some(condition) => {
                        statement!(self.body, "var loaded{register} = complex();");
                        statement!(self.body, "if {condition} {{ loaded{register} = {found}; }}");
                        define!(self.body, "loaded{register}")
                    }
                };
                amplitudes.push(self.body.parts(vector));
            }
            self.body.states.push(amplitudes);
        }
    }

    fn exchange(&mut self, old: &Places, next: &Address) -> Places {
        let state_size = (self.pass_code.registers() as u32) << self.pass_code.tiling.thread_bits();
        let registers: Vec<_> = self.registers().collect();
        let mut places = None;
        for turn in registers.chunks(self.at_once * self.pass_code.registers()) {
            let start = |state: usize| (state - turn[0].0) as u32 * state_size;
            if places.is_some() {
                statement!(self.body, "workgroupBarrier();");
            }
            for &(state, register) in turn {
                let ([re, im], at) = (self.body.states[state][register], old.of(register, start(state)));
                statement!(self.body, "amplitudes[{at}] = complex({re}, {im});");
            }
            statement!(self.body, "workgroupBarrier();");
            let places = places.get_or_insert_with(|| self.places(next, "here.local_tile"));
            for &(state, register) in turn {
                let vector = define!(self.body, "amplitudes[{}]", places.of(register, start(state)));
                self.body.states[state][register] = self.body.parts(vector);
            }
        }
        places.expect("a thread has registers")
    }

    fn store(&mut self) {
        let places = self.places(&self.pass_code.store, "here.origin");
        statement!(self.body, "if here.stores {{");
        for (state, register) in self.registers() {
            let ([re, im], at) = (self.body.states[state][register], places.of(register, 0));
            let store = if self.is_split() {
                format!("store({state}u, {at}, complex({re}, {im}));")
            } else {
                format!("{}0[{at}] = complex({re}, {im});", STATE_NAMES[state])
            };
            match places.avoids(register, self.pass_code.unwritten) {
                None => {}
                Some(condition) if condition.is_empty() => statement!(self.body, "    {store}"),
                Some(condition) => statement!(self.body, "    if {condition} {{ {store} }}"),
            }
        }
        statement!(self.body, "}}");
    }

    fn fused_sums(&mut self, fusion: FusedSums) {
        statement!(self.body, "if launch.sums_stride != 0u {{");
        let amplitudes = self.body.states[0].clone();
        match fusion {
            FusedSums::Terms(_) => {
                for (register, [re, im]) in amplitudes.into_iter().enumerate() {
                    statement!(self.body, "    held[{register}] = complex({re}, {im});");
                }
                statement!(self.body, "    find_indices();\n        sum_terms();");
            }
            FusedSums::Blocks(layout) => {
                let mut sums = vec![None; 1 << layout.parts.count_ones()];
                for (register, parts) in amplitudes.into_iter().enumerate() {
                    let sum = &mut sums
                        [packed(self.pass_code.store.offset(register).into(), layout.parts) as usize];
                    for part in parts {
                        let before = sum.map_or(String::new(), |before: Name| format!("{before} + "));
                        *sum = Some(define!(self.body, "{before}{part} * {part}"));
                    }
                }
                sums.iter().flatten().for_each(|sum| statement!(self.body, "keep({sum});"));
                statement!(self.body, "flush(0u, {}u);", sums.len());
            }
        }
        statement!(self.body, "}}");
    }

    /// Each state's number with each register's.
    fn registers(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.pass_code.registers();
        (0..self.pass_code.states() * count).map(move |index| (index / count, index % count))
    }

    fn is_split(&self) -> bool {
        self.pass_code.tiling.bound.len() > 1
    }
}

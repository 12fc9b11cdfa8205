//! The names that noise models match. Definitions are inlined, so a circuit notes beside its body which runs
//! of instructions were written as one operation. Nothing but noise depends on them.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Qubit;
use super::gate::{Gate, Operator};

/// Starts the name of an operation that an input turns on and off by scaling its angles.
pub(crate) const SWITCHED: &str = "if ";
/// The name of gates that qcc adds on its own, which no device would run and so take no errors.
pub(crate) const AUXILIARY: &str = "auxiliary gates";
/// The name of the run that stands for all those beyond the limit.
pub(crate) const UNRECORDED: &str = "too many names";

/// A longer name is shortened.
const LONGEST_NAME: usize = 200;

/// Instructions that follow each other in one block, and were written as one operation. There may be none.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NamedRun {
    pub name: Arc<str>,
    pub qubits: SmallVec<[Qubit; 4]>,
    /// Whether its gates only spell it out, and so take no errors of their own. Otherwise they do, unless the
    /// model knows the name.
    pub whole: bool,
}

/// The start of a run, or the end of the innermost one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RunEdge {
    /// How many instructions and ends of blocks come before it in the text.
    pub place: usize,
    pub starts: Option<NamedRun>,
}

/// Hands out a circuit's edges to something that walks its body.
pub(crate) struct EdgeCursor<'a> {
    rest: &'a [RunEdge],
    place: usize,
}

impl<'a> EdgeCursor<'a> {
    pub fn new(edges: &'a [RunEdge]) -> Self {
        Self { rest: edges, place: 0 }
    }

    /// Whether the next call of [`advance`](Self::advance) gives any.
    pub fn has_more_here(&self) -> bool {
        self.rest.first().is_some_and(|edge| edge.place <= self.place)
    }

    /// The edges that stand here. Call it before each instruction, and at the end of each block. An `If`
    /// always has two blocks.
    pub fn advance(&mut self) -> &'a [RunEdge] {
        let count = self.rest.iter().take_while(|edge| edge.place <= self.place).count();
        let here;
        (here, self.rest) = self.rest.split_at(count);
        self.place += 1;
        here
    }
}

/// The name itself if the language can spell it, and otherwise a stand-in. Labels may be any text.
pub(crate) fn spellable(name: &str) -> Cow<'_, str> {
    let is_odd = |c: char| c == '`' || c.is_control();
    if (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(is_odd) {
        return name.into();
    }
    // Stored circuits hold it, so the hash (FNV-1a) must never change.
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    let start: String = name.chars().filter(|c| !is_odd(*c)).take(40).collect();
    format!("{start}~{hash:016x}").into()
}

impl Gate {
    /// What Qiskit calls the gate with its modifiers: `ctrl @ x` is `cx`, and `inv @ s` is `sdg`.
    pub fn written_name(&self) -> Cow<'static, str> {
        const INVERSES: [(&str, &str); 6] =
            [("s", "sdg"), ("sdg", "s"), ("t", "tdg"), ("tdg", "t"), ("sx", "sxdg"), ("sxdg", "sx")];
        const RENAMED: [(&str, &str); 4] =
            [("c3x", "mcx"), ("c4x", "mcx"), ("c3sqrtx", "c3sx"), ("rc3x", "rcccx")];
        let base = match &self.operator {
            Operator::Standard(definition) => definition.written,
            Operator::Evolve(_) => "evolve",
            Operator::Sum(sum) => sum.name(),
            Operator::Unitary(_) | Operator::NonUnitary(_) => "unitary",
            Operator::Channel(channel) => channel.name(),
        };
        let mut others = RENAMED.iter().chain(INVERSES.iter().filter(|_| self.inverse));
        let base = others.find(|it| it.0 == base).map_or(base, |it| it.1);
        if self.controls.is_empty() {
            return base.into();
        }
        let name = match self.controls.len() {
            count @ ..=2 => "c".repeat(count) + base,
            _ => format!("mc{base}"),
        };
        if self.controls.iter().all(|control| control.value) {
            return name.into();
        }
        let bits = self.controls.iter().take(64).enumerate();
        format!("{name}_o{}", bits.map(|(i, control)| u64::from(control.value) << i).sum::<u64>()).into()
    }
}

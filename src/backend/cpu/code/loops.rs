//! One loop over a block of the scratch tile, with every address worked out.

use smallvec::SmallVec;

use super::draft::{LoopAction, LoopDraft, PendingPhase, express};
use super::frame::Form;
use super::{DENSE_NUMBERS, LaneLayout, Lanes, MOST_AXES, Point};
use crate::ir::plan::AngleId;
use crate::support::bits::{bits, odd};

/// For each bit of a table's index, the entries in which it is 1.
const ENTRIES_WITH_BIT: [u64; 6] = [
    0xAAAA_AAAA_AAAA_AAAA,
    0xCCCC_CCCC_CCCC_CCCC,
    0xF0F0_F0F0_F0F0_F0F0,
    0xFF00_FF00_FF00_FF00,
    0xFFFF_0000_FFFF_0000,
    0xFFFF_FFFF_0000_0000,
];

/// With fewer axes to a visit, a loop's own work outweighs the arithmetic.
const LEAST_WIDTH: usize = 2;

/// Byte offsets that are combined by XOR.
#[derive(Debug, Clone, Default)]
pub(crate) struct Walk {
    /// Going from visit `n - 1` to visit `n` takes the step `n.trailing_zeros()`.
    pub steps: [u32; 16],
    /// From a visit's first vector to its partner along each axis.
    pub axes: [u32; MOST_AXES],
}

impl Walk {
    /// Every bit that any offset has.
    #[inline(always)]
    pub fn reach(&self) -> u32 {
        let union = |offsets: &[u32]| offsets.iter().fold(0, |all, offset| all | offset);
        union(&self.steps) | union(&self.axes)
    }
}

/// A form that must be 1, and a step within the block that changes it and no earlier one, if there is one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Constraint {
    pub form: Form,
    pub remedy: Option<Point>,
}

impl Constraint {
    /// The point of the same block that meets every constraint, if any does.
    #[inline(always)]
    pub fn meet(constraints: &[Self], mut point: Point) -> Option<Point> {
        for constraint in constraints {
            if !constraint.form.at(point.index) {
                point = point ^ constraint.remedy?;
            }
        }
        Some(point)
    }
}

/// The entries and lanes of a table that one angle's phase multiplies.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Patch {
    pub angle: AngleId,
    pub entries: u64,
    pub lanes: Lanes,
}

#[derive(Debug, Clone)]
pub(crate) struct BlockLoop {
    pub action: LoopAction,
    /// How many of its targets lie across vectors.
    pub axes: usize,
    /// The axes of one visit: those, then idle ones up to [`LEAST_WIDTH`] if the block has enough.
    /// A controlled X's kernel always takes that many, and may meet a slot twice.
    pub width: usize,
    pub lane_targets: SmallVec<[u8; 4]>,
    /// The lanes in which its controls hold.
    pub lanes: Lanes,
    /// Whether it visits every vector that may not be 0, so that it can change the state's scale.
    pub complete: bool,
    pub constraints: SmallVec<[Constraint; MOST_AXES]>,
    pub visits: u32,
    pub vectors: Walk,
    /// The masks whose parities index the table of phases.
    pub basis: SmallVec<[u64; 6]>,
    pub entries: Walk,
    /// Empty when there is no table.
    pub patches: Vec<Patch>,
    /// Whether the table follows the rotations.
    pub table_is_last: bool,
    /// Where its coefficients start, counted in complex vectors: those of the action, then the table.
    pub first_coefficient: usize,
    pub action_size: usize,
    pub rotation_gradients: bool,
    pub table_gradients: bool,
}

impl BlockLoop {
    /// `block` spans the vectors at hand. Those with a bit of `zero` set in their index hold only zeros.
    pub(super) fn new(
        draft: LoopDraft,
        block: &[Point],
        zero: u64,
        geometry: &LaneLayout,
        slot: impl Fn(u64) -> u32,
    ) -> Self {
        // A dense block cannot do without its idle axes, so it visits zeros too where they are needed for those.
        let skipped =
            if matches!(draft.action, LoopAction::Dense(..)) { block.len() - LEAST_WIDTH } else { 64 };
        let empty = bits(zero).take(skipped).map(|bit| Form { mask: 1 << bit, inverted: true });
        let lower_halves = draft.axes.iter().map(|axis| axis.value.equals(false));
        let mut free: SmallVec<[Point; 16]> = block.into();
        let constrain = |form: Form| {
            let remedy = free.iter().position(|step| form.sees(step.index)).map(|at| free.remove(at));
            for step in free.iter_mut().filter(|step| form.sees(step.index)) {
                *step = *step ^ remedy.unwrap_or_default();
            }
            Constraint { form, remedy }
        };
        let constraints =
            empty.chain(draft.conditions.iter().copied()).chain(lower_halves).map(constrain).collect();
        let (mut vectors, mut entries) = (Walk::default(), Walk::default());
        let entry = |index| entry_at(&draft.basis, index) * geometry.slot_bytes as u32;
        let mut axes: SmallVec<[Point; MOST_AXES]> = draft
            .axes
            .iter()
            .map(|axis| Point { index: axis.direction, slot: slot(axis.direction) })
            .collect();
        let lacking = LEAST_WIDTH.saturating_sub(axes.len());
        if lacking <= free.len() {
            axes.extend(free.drain(..lacking));
        }
        for (place, step) in free.iter().enumerate() {
            (vectors.steps[place], entries.steps[place]) = (step.slot, entry(step.index));
        }
        for (place, axis) in axes.iter().enumerate() {
            (vectors.axes[place], entries.axes[place]) = (axis.slot, entry(axis.index));
        }
        let mut all_patches = Vec::with_capacity(draft.terms.len());
        draft.terms.iter().for_each(|term| all_patches.extend(patches(term, &draft)));
        Self {
            patches: all_patches,
            table_is_last: draft.table_is_last,
            action_size: match &draft.action {
                LoopAction::Rotations(angles) => angles.len(),
                LoopAction::ControlledX | LoopAction::Permutation(_) => 1,
                LoopAction::Dense(..) => DENSE_NUMBERS.div_ceil(2 * geometry.lanes),
            },
            action: draft.action,
            axes: draft.axes.len(),
            width: axes.len(),
            lane_targets: draft.lane_targets,
            lanes: draft.lanes,
            complete: draft.conditions.is_empty(),
            constraints,
            visits: 1 << free.len(),
            vectors,
            basis: draft.basis,
            entries,
            first_coefficient: 0,
            rotation_gradients: false,
            table_gradients: false,
        }
    }

    pub fn rotations(&self) -> &[AngleId] {
        match &self.action {
            LoopAction::Rotations(angles) => angles,
            _ => &[],
        }
    }

    pub fn table_size(&self) -> usize {
        usize::from(!self.patches.is_empty()) << self.basis.len()
    }

    pub fn coefficients(&self) -> std::ops::Range<usize> {
        self.first_coefficient..self.first_coefficient + self.action_size + self.table_size()
    }
}

#[inline(always)]
pub(crate) fn entry_at(basis: &[u64], index: u64) -> u32 {
    basis.iter().rev().fold(0, |entry, mask| entry << 1 | u32::from(odd(mask & index)))
}

fn patches(term: &PendingPhase, draft: &LoopDraft) -> impl Iterator<Item = Patch> + use<> {
    let all = u64::MAX >> (64 - (1 << draft.basis.len()));
    let mut factors = term.open_factors(&draft.conditions).map(|factor| {
        let members = bits(express(factor.mask, &draft.basis).1);
        members.fold(if factor.inverted { all } else { 0 }, |entries, bit| {
            entries ^ ENTRIES_WITH_BIT[usize::from(bit)]
        })
    });
    let first = factors.next().unwrap_or(all);
    let rest = factors.fold(all, |entries, factor| entries & factor);
    let halves = [(rest & first, term.lanes & !term.opposed), (rest & !first, term.lanes & term.opposed)];
    let angle = term.angle;
    halves.into_iter().filter(|half| half.1 != 0).map(move |(entries, lanes)| Patch { angle, entries, lanes })
}

//! Groups a pass's operations into loops, and its phases into as few tables as it can.
//!
//! A table costs as much as two rotations however many phases it holds, so each phase waits until an
//! operation needs it, and then joins the earlier table that grows least. A loop of its own is the last resort.

use std::sync::Arc;

use smallvec::SmallVec;

use super::frame::{Axis, Form, Frame};
use super::{LaneLayout, Lanes, MOST_AXES, MOST_LANES, has_many_registers};
use crate::ir::job::Condition;
use crate::ir::plan::{AngleId, ControlledX, Dense, DenseFactors, Op, PhaseTerm, Rotation};
use crate::support::bits::{bits, low_bits, odd};
use crate::support::linalg::C64;

/// How many loops back a phase looks for a table.
const LOOK_BACK: usize = 12;
/// A phase with more factors than this is rare among amplitudes, so it gets a loop that visits only those.
const MOST_TABLE_FACTORS: usize = 3;

type Axes = SmallVec<[Axis; MOST_AXES]>;
type LaneTargets = SmallVec<[u8; 4]>;

/// A phase that applies in `lanes` of the vectors where every factor is 1.
#[derive(Debug, Clone)]
pub(super) struct PendingPhase {
    pub factors: SmallVec<[Form; 2]>,
    pub lanes: Lanes,
    /// The lanes in which the first factor must be 0 instead.
    pub opposed: Lanes,
    /// The lane qubits that it depends on.
    reads: u64,
    pub angle: AngleId,
}

#[derive(Debug, Clone)]
pub(crate) enum LoopAction {
    /// A rotation for each axis and each lane target, with phases from a table before or after them.
    Rotations(SmallVec<[AngleId; 4]>),
    ControlledX,
    /// Several controlled X gates within vectors: for each lane, the one that it comes from.
    Permutation([u8; MOST_LANES]),
    /// Rows and columns count the axes first, then the lane targets.
    Dense(Arc<[[C64; 4]; 4]>, DenseForm),
}

/// The cheapest way to multiply by a dense block.
#[derive(Debug, Clone)]
pub(crate) enum DenseForm {
    Complex,
    Real,
    Factored(Box<DenseFactors>),
}

#[derive(Debug, Clone)]
pub(super) struct LoopDraft {
    pub stage: usize,
    pub action: LoopAction,
    pub axes: Axes,
    /// The lane qubits that it targets, each as a mask.
    pub lane_targets: LaneTargets,
    /// It acts in `lanes` of the vectors where every condition is 1.
    pub conditions: SmallVec<[Form; 2]>,
    pub lanes: Lanes,
    /// Independent masks whose parities index the table, each free of the leading bits of those before it.
    pub basis: SmallVec<[u64; 6]>,
    pub terms: Vec<PendingPhase>,
    /// Whether the table follows the rotations.
    pub table_is_last: bool,
}

/// What is left of `mask` after taking out members of a table's basis, and which those were.
pub(super) fn express(mut mask: u64, basis: &[u64]) -> (u64, u64) {
    let mut members = 0;
    for (place, member) in basis.iter().enumerate() {
        if mask ^ member < mask {
            mask ^= member;
            members |= 1 << place;
        }
    }
    (mask, members)
}

impl PendingPhase {
    fn commutes(&self, axes: &[Axis], lane_targets: &[u8]) -> bool {
        lane_targets.iter().all(|target| self.reads & u64::from(*target) == 0)
            && axes.iter().all(|axis| self.factors.iter().all(|factor| !factor.sees(axis.direction)))
    }

    /// The factors that can serve as a loop's conditions.
    fn plain_factors(&self) -> &[Form] {
        &self.factors[usize::from(self.opposed != 0)..]
    }

    /// The factors that a loop with these conditions has to look up.
    pub fn open_factors(&self, conditions: &[Form]) -> impl Iterator<Item = Form> {
        let (mixed, plain) = self.factors.split_at(usize::from(self.opposed != 0));
        mixed.iter().chain(plain.iter().filter(|factor| !conditions.contains(factor))).copied()
    }
}

impl LoopDraft {
    /// The table's basis once it holds this term too.
    fn basis_with(&self, term: &PendingPhase, most: usize) -> Option<SmallVec<[u64; 6]>> {
        let covers = self.conditions.iter().all(|condition| term.plain_factors().contains(condition));
        if !covers || !matches!(self.action, LoopAction::Rotations(_)) {
            return None;
        }
        let mut basis = self.basis.clone();
        for factor in term.open_factors(&self.conditions) {
            match express(factor.mask, &basis).0 {
                0 => {}
                _ if basis.len() == most => return None,
                rest => basis.push(rest),
            }
        }
        Some(basis)
    }

    /// For each lane, the one that it comes from, if that is all that the loop does.
    fn permutation(&self) -> Option<[u8; MOST_LANES]> {
        match (&self.action, &self.lane_targets[..]) {
            (LoopAction::Permutation(sources), _) => Some(*sources),
            (LoopAction::ControlledX, [target]) => Some(std::array::from_fn(|lane| {
                lane as u8 ^ if self.lanes >> lane & 1 == 1 { *target } else { 0 }
            })),
            _ => None,
        }
    }
}

pub(super) struct Drafter<'a> {
    pub frame: Frame,
    pub stage: usize,
    geometry: &'a LaneLayout,
    table_bits: usize,
    drafts: Vec<LoopDraft>,
    pending: Vec<PendingPhase>,
}

impl<'a> Drafter<'a> {
    pub fn new(geometry: &'a LaneLayout, live: usize) -> Self {
        // Filling a table must cost little beside the loop that uses it.
        let table_bits = (live - geometry.lane_qubits).saturating_sub(4).clamp(MOST_TABLE_FACTORS, 6);
        let frame = Frame::new(geometry.lane_qubits, live);
        Self { frame, stage: 0, geometry, table_bits, drafts: Vec::new(), pending: Vec::new() }
    }

    pub fn add(&mut self, op: &Op) {
        match op {
            Op::Phase(terms) => self.hold(terms, Condition::ALWAYS),
            Op::Rotation(rotation) => {
                let upper = rotation.controls.and(Condition::ones(1 << rotation.target));
                self.hold(&rotation.before, upper);
                self.rotation(rotation);
                self.hold(&rotation.after, upper);
            }
            Op::ControlledX(cx) if self.frame.fold(*cx) => {}
            Op::ControlledX(ControlledX { target, controls }) => {
                self.alone(LoopAction::ControlledX, &[*target], *controls);
                self.join_permutations();
            }
            Op::Dense(Dense { targets: [a, b], matrix }) => {
                // Lanes are the lowest positions, so the higher target goes first.
                let (targets, matrix) = match a > b {
                    true => ([*a, *b], matrix.clone()),
                    false => {
                        ([*b, *a], Arc::new([0, 2, 1, 3].map(|row| [0, 2, 1, 3].map(|at| matrix[row][at]))))
                    }
                };
                let dense = Dense { targets, matrix };
                let form = match dense.factors() {
                    _ if dense.is_real() => DenseForm::Real,
                    factors => factors.map(Box::new).map_or(DenseForm::Complex, DenseForm::Factored),
                };
                self.alone(LoopAction::Dense(dense.matrix, form), &targets, Condition::ALWAYS);
            }
        }
    }

    pub fn finish(mut self) -> (Vec<LoopDraft>, Frame) {
        // The latest have the fewest loops to choose from.
        std::mem::take(&mut self.pending).into_iter().rev().for_each(|term| self.place(term, 0));
        (self.drafts, self.frame)
    }

    fn lanes_where(&self, holds: impl Fn(u64) -> bool) -> Lanes {
        (0..self.geometry.lanes).fold(0, |lanes, lane| lanes | Lanes::from(holds(lane as u64)) << lane)
    }

    /// A condition's part across vectors, and the lanes in which the rest holds.
    fn split(&self, condition: Condition) -> (SmallVec<[Form; 2]>, Lanes) {
        let form =
            |position| Some(self.frame.axis(position)?.value.equals(condition.value >> position & 1 == 1));
        let lanes = match condition.within(low_bits(self.geometry.lane_qubits)) {
            Condition::ALWAYS => self.geometry.all_lanes(),
            within => self.lanes_where(|lane| within.holds(lane)),
        };
        (bits(condition.mask).filter_map(form).collect(), lanes)
    }

    fn hold(&mut self, terms: &[PhaseTerm], implied: Condition) {
        let lane_qubits = low_bits(self.geometry.lane_qubits);
        for &PhaseTerm { support, angle } in terms {
            let controls = support.controls.and(implied);
            let (mut factors, mut lanes) = self.split(controls);
            let mut opposed = 0;
            if support.parity != 0 {
                let odd_lanes = self.lanes_where(|lane| odd(lane & support.parity & lane_qubits));
                if support.parity & !lane_qubits == 0 {
                    lanes &= odd_lanes;
                } else {
                    factors.insert(0, self.frame.parity(support.parity));
                    opposed = odd_lanes;
                }
            }
            let reads = (controls.mask | support.parity) & lane_qubits;
            self.pending.push(PendingPhase { factors, lanes, opposed, reads, angle });
        }
    }

    fn draft(&self, action: LoopAction, controls: Condition) -> LoopDraft {
        let (conditions, lanes) = self.split(controls);
        let (axes, lane_targets, basis, terms) = Default::default();
        let stage = self.stage;
        LoopDraft { stage, action, axes, lane_targets, conditions, lanes, basis, terms, table_is_last: false }
    }

    /// The targets across and within vectors, and the waiting phases that must come before them.
    fn approach(&mut self, targets: &[u8]) -> (Axes, LaneTargets, SmallVec<[PendingPhase; 4]>) {
        let axes: Axes = targets.iter().filter_map(|target| self.frame.axis(*target)).collect();
        let lanes: LaneTargets = targets[axes.len()..].iter().map(|target| 1 << target).collect();
        let due = self.pending.extract_if(.., |term| !term.commutes(&axes, &lanes)).collect();
        (axes, lanes, due)
    }

    fn alone(&mut self, action: LoopAction, targets: &[u8], controls: Condition) {
        let (axes, lane_targets, due) = self.approach(targets);
        self.drafts.push(self.draft(action, controls));
        due.into_iter().for_each(|term| self.place(term, 1));
        if let Some(draft) = self.drafts.last_mut() {
            (draft.axes, draft.lane_targets) = (axes, lane_targets);
        }
    }

    /// Makes one loop of the last two, if both only exchange the lanes of the same vectors.
    fn join_permutations(&mut self) {
        if let [.., earlier, last] = &mut self.drafts[..]
            && (earlier.stage, &earlier.conditions) == (last.stage, &last.conditions)
            && let (Some(first), Some(second)) = (earlier.permutation(), last.permutation())
        {
            earlier.action = LoopAction::Permutation(second.map(|lane| first[usize::from(lane)]));
            if !earlier.lane_targets.contains(&last.lane_targets[0]) {
                earlier.lane_targets.push(last.lane_targets[0]);
            }
            self.drafts.pop();
        }
    }

    fn rotation(&mut self, rotation: &Rotation) {
        let (axes, lane_targets, due) = self.approach(&[rotation.target]);
        let joins = rotation.controls == Condition::ALWAYS
            && self.drafts.last().is_some_and(|last| {
                self.has_room(last, &axes, &lane_targets)
                    && due.iter().all(|term| term.commutes(&last.axes, &last.lane_targets))
            });
        if !joins {
            self.drafts.push(self.draft(LoopAction::Rotations(SmallVec::new()), rotation.controls));
        }
        due.into_iter().for_each(|term| self.place(term, 1));
        if let Some(LoopDraft {
            action: LoopAction::Rotations(angles),
            axes: across,
            lane_targets: within,
            ..
        }) = self.drafts.last_mut()
        {
            angles.insert(if axes.is_empty() { angles.len() } else { across.len() }, rotation.angle);
            across.extend(axes);
            within.extend(lane_targets);
        }
    }

    /// Whether a loop can take one more rotation, which must commute with those that it has.
    fn has_room(&self, draft: &LoopDraft, axes: &[Axis], lane_targets: &[u8]) -> bool {
        let has_lanes = draft.lane_targets.len() + lane_targets.len() > 0;
        let most = MOST_AXES - usize::from(has_lanes && !has_many_registers(self.geometry.slot_bytes));
        let independent = |a: &Axis, b: &Axis| !a.value.sees(b.direction) && !b.value.sees(a.direction);
        matches!(draft.action, LoopAction::Rotations(_))
            && draft.stage == self.stage
            && !draft.table_is_last
            && (draft.conditions.is_empty() && draft.lanes == self.geometry.all_lanes())
            && draft.axes.len() + axes.len() <= most
            && axes.iter().all(|new| draft.axes.iter().all(|old| independent(new, old)))
            && lane_targets.iter().all(|target| !draft.lane_targets.contains(target))
    }

    /// Applies a term before the operations of the last `open` loops, whose targets are not yet filled in.
    fn place(&mut self, term: PendingPhase, open: usize) {
        let rare = term.factors.len() > MOST_TABLE_FACTORS;
        let mut best: Option<((bool, usize), usize, _, bool)> = None;
        for (at, draft) in self.drafts.iter().enumerate().rev().take(LOOK_BACK) {
            let (follows, is_new) =
                (!term.commutes(&draft.axes, &draft.lane_targets), draft.terms.is_empty());
            if (!follows || is_new || draft.table_is_last)
                && !(rare && is_new && draft.conditions.is_empty())
                && let Some(basis) = draft.basis_with(&term, self.table_bits)
            {
                let cost = (is_new, basis.len() - draft.basis.len());
                if best.as_ref().is_none_or(|(least, ..)| cost < *least) {
                    best = Some((cost, at, basis, follows));
                }
                if cost == (false, 0) {
                    break;
                }
            }
            if follows {
                break;
            }
        }
        let (_, at, basis, follows) = best.unwrap_or_else(|| {
            let mut draft = self.draft(LoopAction::Rotations(SmallVec::new()), Condition::ALWAYS);
            if rare {
                draft.conditions = term.plain_factors().into();
            }
            let (at, basis) =
                (self.drafts.len() - open, draft.basis_with(&term, self.table_bits).unwrap_or_default());
            self.drafts.insert(at, draft);
            ((true, 0), at, basis, false)
        });
        let draft = &mut self.drafts[at];
        (draft.basis, draft.table_is_last) = (basis, draft.table_is_last || follows);
        draft.terms.push(term);
    }
}

//! Writes elements as a plan's operations, letting each phase ride along with a rotation where it can.

use super::queue::Footprint;
use crate::ir::elements::{Element, Sourced};
use crate::ir::job::Condition;
use crate::ir::plan::{
    AngleId, AngleKind, ControlledX, Dense, Linear, Op, PhaseTerm, PlanAngle, Rotation, Support,
};
use crate::support::bits::{bits, move_bits};

pub(super) struct Emitter<'a> {
    pub sourced: &'a [Sourced],
    /// Empty, or whether each element is written.
    pub applies: &'a [bool],
    /// For each column, whether its gradient is wanted.
    pub wanted: &'a [bool],
    pub angles: &'a mut Vec<PlanAngle>,
    /// What scales become.
    pub scales: AngleKind,
}

impl<'a> Emitter<'a> {
    fn elements<'u>(&self, footprints: &'u [Footprint]) -> impl Iterator<Item = &'a Element> + use<'a, 'u> {
        let (sourced, applies) = (self.sourced, self.applies);
        let indices = footprints.iter().filter_map(Footprint::index);
        indices
            .filter(move |index| applies.get(*index) != Some(&false))
            .map(move |index| &sourced[index].element)
    }

    fn angle(&mut self, value: &Linear, kind: AngleKind) -> AngleId {
        let wanted =
            kind != AngleKind::Factor && value.terms.iter().any(|(column, _)| self.wanted[*column as usize]);
        self.angles.push(PlanAngle { value: value.clone(), wanted, kind });
        self.angles.len() as AngleId - 1
    }

    pub fn moves(&self, footprints: &[Footprint], positions: &[u8]) -> Vec<ControlledX> {
        let cx = |element: &Element| match element {
            Element::ControlledX(cx) => Some(placed(*cx, positions)),
            _ => None,
        };
        self.elements(footprints).filter_map(cx).collect()
    }

    pub fn ops(&mut self, footprints: &[Footprint], positions: &[u8]) -> Vec<Op> {
        let ops = Vec::with_capacity(footprints.iter().filter(|element| element.targets() != 0).count() + 1);
        let mut list = OpList { ops, pending: Vec::new(), written: [0; 64], last_phase: None };
        let place = |wire: u8| positions[usize::from(wire)];
        for element in self.elements(footprints) {
            match element {
                Element::Phase { support, angle } => {
                    let (controls, parity) =
                        (support.controls.moved(positions), move_bits(support.parity, positions));
                    list.pending.push(PhaseTerm {
                        support: Support { controls, parity },
                        angle: self.angle(angle, AngleKind::Angle),
                    });
                }
                Element::Scale { controls, factor } => {
                    let support = Support { controls: controls.moved(positions), parity: 0 };
                    list.pending.push(PhaseTerm { support, angle: self.angle(factor, self.scales) });
                }
                Element::Rotation { target, angle, controls } => list.push(Op::Rotation(Rotation {
                    target: place(*target),
                    before: Vec::new(),
                    angle: self.angle(angle, AngleKind::Angle),
                    after: Vec::new(),
                    controls: controls.moved(positions),
                })),
                Element::ControlledX(cx) => list.push(Op::ControlledX(placed(*cx, positions))),
                Element::Dense(dense) => {
                    list.push(Op::Dense(Dense {
                        targets: dense.targets.map(place),
                        matrix: dense.matrix.clone(),
                    }));
                }
            }
        }
        std::mem::take(&mut list.pending).into_iter().for_each(|term| list.settle(term));
        list.ops
    }
}

fn placed(cx: ControlledX, positions: &[u8]) -> ControlledX {
    ControlledX { target: positions[usize::from(cx.target)], controls: cx.controls.moved(positions) }
}

struct OpList {
    ops: Vec<Op>,
    /// Phases that no operation has had to follow yet.
    pending: Vec<PhaseTerm>,
    /// For each position, how many operations there were after the last one that targeted it was added.
    written: [usize; 64],
    last_phase: Option<usize>,
}

impl OpList {
    fn push(&mut self, mut op: Op) {
        let (targets, mut pending) = (op.targets(), std::mem::take(&mut self.pending));
        for term in pending.extract_if(.., |term| term.support.mask() & targets != 0) {
            if let Op::Rotation(rotation) = &mut op
                && let Some(rider) = riding(term, rotation)
            {
                add_rider(&mut rotation.before, rider);
            } else {
                self.settle(term);
            }
        }
        self.pending = pending;
        self.ops.push(op);
        bits(targets).for_each(|at| self.written[usize::from(at)] = self.ops.len());
    }

    /// Applies a term somewhere after the last operation that targets one of its positions.
    fn settle(&mut self, term: PhaseTerm) {
        let earliest = bits(term.support.mask()).map(|at| self.written[usize::from(at)]).max().unwrap_or(0);
        if let Some(Op::Rotation(rotation)) = self.ops[..earliest].last_mut()
            && let Some(rider) = riding(term, rotation)
        {
            add_rider(&mut rotation.after, rider);
        } else if let Some(Op::Phase(terms)) =
            self.last_phase.filter(|at| *at >= earliest).map(|at| &mut self.ops[at])
        {
            terms.push(term);
        } else {
            self.last_phase = Some(self.ops.len());
            self.ops.push(Op::Phase(vec![term]));
        }
    }
}

/// Most rotations have one rider, and a long circuit has no memory to spare for more.
fn add_rider(riders: &mut Vec<PhaseTerm>, rider: PhaseTerm) {
    if riders.is_empty() {
        *riders = vec![rider];
    } else {
        riders.push(rider);
    }
}

/// The term as part of a rotation, if it applies only where the rotation's controls hold and its target is 1.
fn riding(term: PhaseTerm, rotation: &Rotation) -> Option<PhaseTerm> {
    let implied = rotation.controls.and(Condition::ones(1 << rotation.target));
    let Support { controls, parity } = term.support;
    let support = Support { controls: controls.within(!implied.mask), parity };
    (controls.within(implied.mask) == implied).then_some(PhaseTerm { support, ..term })
}

//! Lowers a stage's operations to what one thread does with its registers.

use super::bitwise::mask_of;
use super::phases;
use super::scale::CommonScale;
use super::values::{Coefficient, Coefficients, Slot, TermProduct};
use crate::ir::job::Condition;
use crate::ir::plan::{AngleId, Dense, Op, Pass, PhaseTerm, Plan, Rotation, Support, three_products};
use crate::support::bits::odd;
use crate::support::linalg::C64;

/// How many gradients a thread keeps before its team sums them.
const KEPT_GRADIENTS: usize = 16;

/// A condition on `who`, the bits of the index that a thread's registers share.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Test {
    pub mask: u32,
    pub value: u32,
    pub parity: u32,
    /// Whether an odd or an even number of the `parity` bits must be set.
    pub odd: bool,
}

impl Test {
    pub fn always(self) -> bool {
        self == Self::default()
    }
}

/// Some registers, in the threads that pass a test.
#[derive(Debug, Clone, Copy)]
pub(super) struct RegisterSet {
    /// A bit for each register.
    pub registers: u32,
    pub test: Test,
}

/// Multiplies some registers by each value whose test holds. No value means -1.
#[derive(Debug, Clone)]
pub(super) struct PhaseFactor {
    pub registers: u32,
    pub parts: Vec<(Test, Option<Slot>)>,
}

/// `bit` and `bits` are masks of the register's number.
#[derive(Debug, Clone)]
pub(super) enum RegisterOp {
    /// A rotation of every pair, from [`Coefficient::Shears`].
    Shear {
        bit: u32,
        slot: Slot,
    },
    /// A rotation of every pair that leaves out its cosine. The value's real part is the tangent.
    Tangent {
        bit: u32,
        slot: Slot,
    },
    Rotation {
        bit: u32,
        slot: Slot,
        on: RegisterSet,
    },
    ControlledX {
        bit: u32,
        on: RegisterSet,
    },
    /// Sixteen values, row by row. `bits[0]` is the least significant bit of a row or column.
    Dense {
        bits: [u32; 2],
        slot: Slot,
    },
    /// The same from its [factors](Dense::factors), two numbers to a value: each entry's [`three_products`], then the rotation.
    FactoredDense {
        bits: [u32; 2],
        slot: Slot,
    },
    /// A real block. `used` has a bit for each entry that is not 0, row by row, and those come two to a value.
    RealDense {
        bits: [u32; 2],
        used: u16,
        slot: Slot,
    },
    Phase(Vec<PhaseFactor>),
    /// Multiplies one set of registers by i, and one by -1.
    QuarterTurns {
        times_i: u32,
        negated: u32,
    },
    /// Keeps the gradient of a rotation.
    RotationOverlap {
        bit: u32,
        on: RegisterSet,
    },
    /// Keeps the sum of Im(conj(lambda) psi) over these.
    PhaseOverlap(Vec<RegisterSet>),
    /// Sums the newest `count` kept numbers over the team, into the slots from `first` on.
    Flush {
        first: u32,
        count: u32,
    },
}

impl RegisterOp {
    /// Multiply-adds for each amplitude, roughly.
    pub fn arithmetic(&self) -> u64 {
        match self {
            Self::Dense { .. } | Self::Flush { .. } => 16,
            Self::FactoredDense { .. } => 9,
            Self::RealDense { used, .. } => used.count_ones().div_ceil(2).into(),
            Self::Phase(factors) => factors.iter().map(|factor| 2 + factor.parts.len() as u64).sum(),
            Self::QuarterTurns { .. } => 0,
            Self::Tangent { .. } => 2,
            _ => 4,
        }
    }
}

/// Which positions a thread holds in registers, and which make up `who`, each from its lowest bit up.
pub(super) struct RegisterMap {
    pub held: Vec<u8>,
    pub who: Vec<u8>,
}

impl RegisterMap {
    fn bit(&self, position: u8) -> u32 {
        picked(1 << position, &self.held)
    }

    fn selection(&self, controls: Condition) -> RegisterSet {
        self.with_parity(controls, (0, false), (0, false))
    }

    fn with_parity(&self, controls: Condition, held: (u32, bool), who: (u32, bool)) -> RegisterSet {
        let (mask, value) = (picked(controls.mask, &self.held), picked(controls.value, &self.held));
        let selected = |register: &u32| register & mask == value && odd((register & held.0).into()) == held.1;
        let registers =
            (0..1 << self.held.len()).filter(selected).fold(0, |set, register| set | 1 << register);
        let (mask, value) = (picked(controls.mask, &self.who), picked(controls.value, &self.who));
        RegisterSet { registers, test: Test { mask, value, parity: who.0, odd: who.1 } }
    }

    /// Disjoint selections that together make a support.
    fn selections(&self, Support { controls, parity }: Support) -> Vec<RegisterSet> {
        let (held, who) = (picked(parity, &self.held), picked(parity, &self.who));
        let parities: &[(bool, bool)] = match (held != 0, who != 0) {
            (true, true) => &[(true, false), (false, true)],
            alone => &[alone],
        };
        let all = parities.iter().map(|parity| self.with_parity(controls, (held, parity.0), (who, parity.1)));
        all.filter(|selection| selection.registers != 0).collect()
    }
}

/// The part of `support` where `within` holds, unless their controls contradict each other.
pub(super) fn narrowed(support: Support, within: Condition) -> Option<Support> {
    let agree = support.controls.within(within.mask) == within.within(support.controls.mask);
    agree.then(|| Support { controls: support.controls.and(within), ..support })
}

/// Bit `i` of the result is the bit of `mask` at `positions[i]`.
fn picked(mask: u64, positions: &[u8]) -> u32 {
    positions
        .iter()
        .enumerate()
        .fold(0, |found, (place, position)| found | ((mask >> position & 1) as u32) << place)
}

/// Lowers the stages of one pass, in the order that they run.
pub(super) struct Lowering<'a> {
    plan: &'a Plan,
    values: &'a mut Coefficients,
    backward: bool,
    /// Generated kernels have cheaper forms of uncontrolled rotations and of phases.
    generated: bool,
    scale: CommonScale,
    ops: Vec<RegisterOp>,
    /// For each slot of the pass's sums: the angle, and the factor that makes the sum its gradient.
    pub gradients: Vec<(AngleId, f64)>,
    flushed: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(
        plan: &'a Plan,
        pass: &Pass,
        values: &'a mut Coefficients,
        backward: bool,
        generated: bool,
    ) -> Self {
        let ops = pass.stages.iter().flat_map(|stage| &stage.ops);
        let scaled =
            ops.filter(|op| matches!(op, Op::Rotation(rotation) if scaled_angle(plan, rotation).is_some()));
        let scale = CommonScale::new(scaled.count());
        Self { plan, values, backward, generated, scale, ops: Vec::new(), gradients: Vec::new(), flushed: 0 }
    }

    pub fn stage(&mut self, ops: &[&Op], placement: &RegisterMap, is_last: bool) -> Vec<RegisterOp> {
        let held = mask_of(&placement.held);
        let lists = phases::lists(ops, self.backward, |term| self.gains_from_company(term, held));
        let mut lists = lists.into_iter().peekable();
        for index in 0..=ops.len() {
            while let Some(list) = lists.next_if(|list| list.before == index) {
                self.phase(&list.terms, placement);
            }
            match ops.get(index) {
                Some(Op::Rotation(rotation)) => self.rotation(rotation, placement),
                Some(Op::ControlledX(cx)) => {
                    let (bit, on) = (placement.bit(cx.target), placement.selection(cx.controls));
                    self.ops.push(RegisterOp::ControlledX { bit, on });
                }
                Some(Op::Dense(dense)) => self.dense(dense, placement),
                Some(Op::Phase(_)) | None => {}
            }
        }
        if is_last {
            self.flush();
        }
        std::mem::take(&mut self.ops)
    }

    /// What this direction applies.
    fn applied(&self, id: AngleId) -> TermProduct {
        TermProduct::of(&self.plan.angles[id as usize], self.backward)
    }

    /// Not if it is free as it is, nor if the host would compute more sines for each sample.
    fn gains_from_company(&self, term: &PhaseTerm, held: u64) -> bool {
        let angle = &self.plan.angles[term.angle as usize].value;
        let is_free = term.support.mask() & !held == 0 && self.applied(term.angle).quarter_turns().is_some();
        self.generated && !is_free && !self.values.varies(angle)
    }

    fn is_wanted(&self, id: AngleId) -> bool {
        self.backward && self.plan.angles[id as usize].wanted
    }

    fn keep(&mut self, op: RegisterOp, angle: AngleId, factor: f64) {
        self.ops.push(op);
        self.gradients.push((angle, factor));
        if self.gradients.len() - self.flushed == KEPT_GRADIENTS {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let (first, count) = (self.flushed as u32, (self.gradients.len() - self.flushed) as u32);
        if count > 0 {
            self.ops.push(RegisterOp::Flush { first, count });
        }
        self.flushed = self.gradients.len();
    }

    fn rotation(&mut self, rotation: &Rotation, placement: &RegisterMap) {
        let (bit, on) = (placement.bit(rotation.target), placement.selection(rotation.controls));
        if self.is_wanted(rotation.angle) {
            self.keep(RegisterOp::RotationOverlap { bit, on }, rotation.angle, 1.0);
        }
        let angle = self.applied(rotation.angle).angle.scaled(0.5);
        let op = if let Some(constant) = scaled_angle(self.plan, rotation).filter(|_| self.generated) {
            let point = C64::cis(constant / 2.0);
            let mut push = |value| self.values.push(&[Coefficient::Constant(value)]);
            match self.scale.settle(point.re) {
                Some(owed) => RegisterOp::Rotation { bit, slot: push(point * owed), on },
                None => RegisterOp::Tangent { bit, slot: push(C64::from(point.im / point.re)) },
            }
        } else if self.generated && rotation.controls == Condition::ALWAYS {
            RegisterOp::Shear { bit, slot: self.values.push(&[Coefficient::Shears(angle)]) }
        } else {
            RegisterOp::Rotation { bit, slot: self.values.push(&[Coefficient::Circle(angle)]), on }
        };
        self.ops.push(op);
    }

    fn dense(&mut self, dense: &Dense, placement: &RegisterMap) {
        let mut bits = dense.targets.map(|target| placement.bit(target));
        if self.generated && dense.is_real() {
            let entry = |at: usize| {
                if self.backward { dense.matrix[at % 4][at / 4].re } else { dense.matrix[at / 4][at % 4].re }
            };
            let places = (0..16).filter(|at| entry(*at) != 0.0);
            let (used, numbers) = (places.clone().map(|at| 1 << at).sum(), Vec::from_iter(places.map(entry)));
            let slot = self.push_real(&numbers);
            return self.ops.push(RegisterOp::RealDense { bits, used, slot });
        }
        if let Some(factors) = dense.factors().filter(|_| self.generated && !self.backward) {
            let entries = factors.matrix.as_flattened().iter().copied().flat_map(three_products);
            let numbers: Vec<f64> = entries.chain(factors.rotation).collect();
            let slot = self.push_real(&numbers);
            return self.ops.push(RegisterOp::FactoredDense { bits, slot });
        }
        // The table kernel moves bit 2 to the place that the other bit leaves free.
        let swapped = matches!(bits, [2, 1] | [4, 1] | [2, 4]);
        if swapped {
            bits.reverse();
        }
        let slot = self.values.push(&matrix_values(dense, swapped, self.backward));
        self.ops.push(RegisterOp::Dense { bits, slot });
    }

    /// Places real numbers two to a value.
    fn push_real(&mut self, numbers: &[f64]) -> Slot {
        let pairs = numbers.chunks(2).map(|pair| C64::new(pair[0], pair.get(1).copied().unwrap_or(0.0)));
        self.values.push(&pairs.map(Coefficient::Constant).collect::<Vec<_>>())
    }

    fn phase(&mut self, terms: &[PhaseTerm], placement: &RegisterMap) {
        let selected: Vec<_> =
            terms.iter().map(|term| (term.angle, placement.selections(term.support))).collect();
        self.phase_gradients(&selected);
        let sets = selected.iter().flat_map(|(id, sets)| sets.iter().map(move |set| (*id, *set)));
        let terms: Vec<_> = sets.map(|(id, set)| (self.applied(id), set)).collect();
        self.ops.extend(phases::lowered(&terms, 1 << placement.held.len(), self.generated, self.values));
    }

    /// Terms whose angles depend on the columns in the same way share one sum.
    fn phase_gradients(&mut self, terms: &[(AngleId, Vec<RegisterSet>)]) {
        let plan = self.plan;
        let mut sums: Vec<(_, (AngleId, Vec<RegisterSet>))> = Vec::new();
        for (id, selections) in terms.iter().filter(|term| self.is_wanted(term.0) && !term.1.is_empty()) {
            let sum = entry(&mut sums, &plan.angles[*id as usize].value.terms);
            sum.0 = *id;
            sum.1.extend(selections);
        }
        for (_, (id, selections)) in sums {
            self.keep(RegisterOp::PhaseOverlap(selections), id, -2.0);
        }
    }
}

/// The angle of a rotation that can leave its cosine to the common scale. The growth must be known when
/// the kernel is written, and the adjoint method relies on shears that have the same sign both ways.
fn scaled_angle(plan: &Plan, rotation: &Rotation) -> Option<f64> {
    let is_suited = rotation.controls == Condition::ALWAYS && plan.first_backward_pass.is_none();
    plan.angles[rotation.angle as usize].value.as_constant().filter(|_| is_suited)
}

/// The entries of a dense operation or its adjoint, row by row, with its targets in either order.
pub(super) fn matrix_values(dense: &Dense, swapped: bool, adjoint: bool) -> [Coefficient; 16] {
    let order = if swapped { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
    std::array::from_fn(|index| {
        let (row, column) = (order[index / 4], order[index % 4]);
        Coefficient::Constant(if adjoint {
            dense.matrix[column][row].conj()
        } else {
            dense.matrix[row][column]
        })
    })
}

/// The value under `key` in a short list that keeps the order of insertion.
pub(super) fn entry<K: PartialEq, V: Default>(list: &mut Vec<(K, V)>, key: K) -> &mut V {
    let place = list.iter().position(|known| known.0 == key).unwrap_or_else(|| {
        list.push((key, V::default()));
        list.len() - 1
    });
    &mut list[place].1
}

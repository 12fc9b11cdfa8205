//! A plan: the passes over memory that carry out a job on one kind of device.
//!
//! Everything here speaks of *positions*, the bits of an amplitude's index in memory. A pass may
//! store its tile's qubits at new positions, so a position means the qubit that was there when the
//! pass loaded it.
//!
//! The state grows: positions are handed out as qubits are first needed, so before a pass only the
//! first `2^live_before` amplitudes are defined. The rest count as zero and must not be read.
//!
//! # Gradients
//!
//! The adjoint sweep runs the same plan backwards on two states: psi, and lambda = O psi for the
//! observable O that the cotangent makes of the readout. A pass then loads through `store`, undoes
//! its stages last to first, and writes only the amplitudes whose fresh positions are 0. With both
//! states taken at the same point, just before or just after an operation:
//!
//! - a phase term's angle has the gradient `-2 Im(conj(lambda) psi)`, summed where the term applies;
//! - a rotation's angle has `Re(conj(lambda1) psi0 - conj(lambda0) psi1)`, summed over the rotated pairs;
//! - the initial amplitudes have `2 lambda` at the start, as (d/d real, d/d imaginary).
//!
//! A readout of entries is linear, and lambda starts as half of their weights. A pass that is not unitary cannot be
//! undone, so psi then comes from [checkpoints](AdjointSweep).

mod checkpoints;
mod dense;
mod linear;
pub(crate) mod order;
pub(crate) mod text;
pub(super) mod verify;

pub(crate) use checkpoints::{AdjointSweep, SweepStep, stops};
pub(crate) use dense::{Dense, DenseFactors, three_products};
pub(crate) use linear::Linear;

use crate::ir::job::{Condition, Invariant, Readout};
use crate::support::bits::odd;
use crate::support::linalg::C64;

/// What the scheduler needs to know of a back end. All sizes count qubits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    /// A tile's size. At least `run + 2`, unless the whole state is smaller.
    pub tile: usize,
    /// Every tile holds the positions below this, so memory is touched in runs of `2^run` amplitudes.
    pub run: usize,
    /// The positions below this are SIMD lanes: every stage holds them and their qubits never move.
    /// At most `run`. A GPU has none.
    pub lanes: usize,
    /// The positions that a stage holds, besides the lanes. At least 2.
    pub stage: usize,
    /// The positions from this one up select a buffer. At least `tile`.
    pub buffer: usize,
    /// The most buffer-selecting positions in one tile. At least 1.
    pub crossing: usize,
    /// A pass ends once it has this many operations and phase terms, a dense block counting as six.
    /// That bounds a kernel's length.
    pub pass_length: usize,
    /// Whether extra passes over a still small state are cheap, as they are without dispatch costs.
    pub grow_slowly: bool,
    /// The scheduler searches as hard as it would for a CPU's state of this many more qubits.
    pub patience: isize,
    /// Whether the first and last stage of a pass gain from not holding the run. It needs `lanes` to be 0.
    pub spare_run: bool,
    /// False for `-O0`: no optimisation, every position live from the start, and one operation to a pass.
    pub optimize: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    /// What it was made for.
    pub target: Target,
    pub invariant: Invariant,
    pub qubits: usize,
    /// The initial amplitudes fill positions `0..initial`. With none, the state starts as the number 1.
    /// Zeros follow, up to the first pass's `live_before`, which exceeds `initial` only under `-O0`.
    pub initial: usize,
    /// Never empty. The last leaves every position live.
    pub passes: Vec<Pass>,
    /// The angles that operations refer to.
    pub angles: Vec<PlanAngle>,
    /// The number of the job's columns.
    pub columns: usize,
    pub initial_gradient: bool,
    /// The adjoint sweep undoes the passes from this one on. `None` when no gradient is wanted.
    pub first_backward_pass: Option<usize>,
    /// The passes leave out a factor of exp(i global_phase), which only the state vector shows.
    pub global_phase: Linear,
    /// The final position of each of the job's qubits.
    pub layout: Vec<u8>,
    /// The job's readout, in final positions.
    pub readout: Readout,
}

/// An index into [`Plan::angles`]. Each use has its own.
pub(crate) type AngleId = u32;

#[derive(Debug, Clone)]
pub(crate) struct PlanAngle {
    pub value: Linear,
    /// Whether it depends on a column whose gradient is wanted.
    pub wanted: bool,
    pub kind: AngleKind,
}

/// What a phase term multiplies by. A rotation always has an angle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AngleKind {
    /// exp(i value).
    Angle,
    /// The value itself, in both directions. Its gradient is left to a probe.
    Factor,
    /// Always 1. It stands right after a factor, where its gradient as a phase, taken with psi times -i, is the gradient
    /// by the factor's logarithm.
    Probe,
}

impl AngleKind {
    pub fn multiplier(self, value: f64) -> C64 {
        match self {
            Self::Angle => C64::cis(value),
            Self::Factor => value.into(),
            Self::Probe => C64::ONE,
        }
    }
}

/// What going back through a pass does to psi.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Reversal {
    /// The pass is unitary, so that undoes it.
    #[default]
    Inverse,
    /// It spoils psi. Such a pass gathers no gradients.
    Adjoint,
    /// The pass holds only probes.
    Probes,
}

/// One sweep over the live state, a tile at a time.
#[derive(Debug, Clone)]
pub(crate) struct Pass {
    pub live_before: usize,
    /// Positions `live_before..live` are fresh: they are in the tile, and amplitudes where one is 1 load as 0.
    pub live: usize,
    /// The `min(target.tile, qubits)` positions in a tile. The other live positions number the tiles.
    pub tile: u64,
    /// May be empty, in a pass that only grows the state.
    pub stages: Vec<Stage>,
    /// For each live position, where it is stored. Only the tile's positions move, among themselves.
    pub store: Vec<u8>,
    /// The job's gates that end in this pass, rising. Each gate is in exactly one pass.
    pub gates: Vec<u32>,
    /// It is set only in plans with gradients.
    pub reversal: Reversal,
}

/// Operations on a few of the tile's positions, held in registers or in the first-level cache.
#[derive(Debug, Clone)]
pub(crate) struct Stage {
    /// Controlled X gates that come before `ops`, with a target anywhere in the tile and at most one control. They
    /// are affine maps of the index, so they fold into the tile's addresses. None involves a lane.
    pub moves: Vec<ControlledX>,
    /// The lanes and `target.stage` more of the tile's positions, or all if it has fewer. Every target
    /// in `ops` is among them. Controls and phase terms may use any live position.
    pub held: u64,
    /// May be empty in the last stage of a pass.
    pub ops: Vec<Op>,
}

#[derive(Debug, Clone)]
pub(crate) enum Op {
    Rotation(Rotation),
    ControlledX(ControlledX),
    /// The product of these terms.
    Phase(Vec<PhaseTerm>),
    Dense(Dense),
}

/// Phases on the half where `target` is 1, a real rotation, then more such phases.
#[derive(Debug, Clone)]
pub(crate) struct Rotation {
    pub target: u8,
    /// Terms that do not mention `target`, and apply only where it is 1.
    pub before: Vec<PhaseTerm>,
    /// RY: (a0, a1) becomes (c a0 - s a1, s a0 + c a1), with c and s of half this angle.
    pub angle: AngleId,
    /// Like `before`.
    pub after: Vec<PhaseTerm>,
    /// Governs the phases too.
    pub controls: Condition,
}

/// X on `target` where the controls hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ControlledX {
    pub target: u8,
    pub controls: Condition,
}

/// Multiplies the amplitudes that `support` selects by exp(i angle), or as the angle's [kind](AngleKind) says.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PhaseTerm {
    pub support: Support,
    pub angle: AngleId,
}

/// The indices where `controls` hold and, unless `parity` is 0, an odd number of its bits are set.
/// The two masks share no bit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Support {
    pub controls: Condition,
    pub parity: u64,
}

impl Support {
    pub fn holds(self, index: u64) -> bool {
        self.controls.holds(index) && (self.parity == 0 || odd(index & self.parity))
    }

    /// Every bit that it reads.
    pub fn mask(self) -> u64 {
        self.controls.mask | self.parity
    }
}

impl Op {
    /// The positions whose values it mixes or exchanges.
    pub fn targets(&self) -> u64 {
        match self {
            Self::Rotation(Rotation { target, .. }) | Self::ControlledX(ControlledX { target, .. }) => {
                1 << target
            }
            Self::Phase(_) => 0,
            Self::Dense(dense) => 1 << dense.targets[0] | 1 << dense.targets[1],
        }
    }
}

impl Pass {
    /// Every angle that its operations use.
    pub fn angles(&self) -> impl Iterator<Item = AngleId> {
        self.stages.iter().flat_map(|stage| &stage.ops).flat_map(|op| {
            let (before, own, after): (&[PhaseTerm], _, &[PhaseTerm]) = match op {
                Op::Rotation(rotation) => (&rotation.before, Some(rotation.angle), &rotation.after),
                Op::Phase(terms) => (terms, None, &[]),
                Op::ControlledX(_) | Op::Dense(_) => (&[], None, &[]),
            };
            before.iter().chain(after).map(|term| term.angle).chain(own)
        })
    }
}

impl Plan {
    /// The position of each qubit before the first pass or, if `is_final`, after the last.
    pub fn layout_at(&self, is_final: bool) -> Vec<u8> {
        if is_final { self.layout.clone() } else { (0..self.initial as u8).collect() }
    }

    /// How many passes the adjoint method undoes.
    pub fn backward_passes(&self) -> usize {
        self.first_backward_pass.map_or(0, |first| self.passes.len() - first)
    }

    pub fn gathers_gradients(&self, pass: &Pass) -> bool {
        pass.angles().any(|angle| self.angles[angle as usize].wanted)
    }

    /// Whether the adjoint method needs nothing but the final states.
    pub fn is_reversible(&self) -> bool {
        self.passes.iter().all(|pass| pass.reversal == Reversal::Inverse)
    }

    /// Adds the gradients of one sample's angles to those of its columns.
    pub fn add_column_gradients(&self, angle_gradient: impl Fn(usize) -> f64, columns: &mut [f64]) {
        for (index, angle) in self.angles.iter().enumerate().filter(|(_, angle)| angle.wanted) {
            let gradient = angle_gradient(index);
            for &(column, weight) in &angle.value.terms {
                columns[column as usize] += f64::from(weight) * gradient;
            }
        }
    }
}

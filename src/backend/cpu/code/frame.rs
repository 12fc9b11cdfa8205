//! The affine map between a pass's current positions and the index at which it loaded each vector.
//!
//! X and CX gates only change this map, so they move no data.

use crate::ir::plan::ControlledX;
use crate::support::bits::{bits, odd};

/// One bit that is an affine function of a load index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Form {
    pub mask: u64,
    pub inverted: bool,
}

impl Form {
    #[inline(always)]
    pub fn at(self, index: u64) -> bool {
        odd(self.mask & index) ^ self.inverted
    }

    /// Whether a step in this direction changes it.
    pub fn sees(self, direction: u64) -> bool {
        odd(self.mask & direction)
    }

    /// The form that is 1 where this one equals `value`.
    pub fn equals(self, value: bool) -> Self {
        Self { inverted: self.inverted == value, ..self }
    }

    fn plus(self, other: Self) -> Self {
        Self { mask: self.mask ^ other.mask, inverted: self.inverted ^ other.inverted }
    }
}

/// A position as seen from the load index: its value, and the step that changes it alone.
#[derive(Debug, Clone, Copy)]
pub(super) struct Axis {
    pub value: Form,
    pub direction: u64,
}

pub(super) struct Frame {
    lane_qubits: usize,
    /// One for each live position above the lanes.
    axes: Vec<Axis>,
}

impl Frame {
    pub fn new(lane_qubits: usize, live: usize) -> Self {
        let unit = |bit: usize| Axis { value: Form { mask: 1 << bit, inverted: false }, direction: 1 << bit };
        Self { lane_qubits, axes: (0..live - lane_qubits).map(unit).collect() }
    }

    /// `None` for a lane.
    pub fn axis(&self, position: u8) -> Option<Axis> {
        usize::from(position).checked_sub(self.lane_qubits).map(|bit| self.axes[bit])
    }

    /// The axes of these positions, lanes left out.
    pub fn axes(&self, positions: u64) -> impl Iterator<Item = Axis> {
        bits(positions).filter_map(|position| self.axis(position))
    }

    /// The parity of these positions, lanes left out.
    pub fn parity(&self, positions: u64) -> Form {
        self.axes(positions).fold(Form::default(), |sum, axis| sum.plus(axis.value))
    }

    /// Takes in a controlled X if it is affine and involves no lane.
    pub fn fold(&mut self, ControlledX { target, controls }: ControlledX) -> bool {
        let involved = controls.mask | 1 << target;
        if controls.mask.count_ones() > 1 || (involved.trailing_zeros() as usize) < self.lane_qubits {
            return false;
        }
        let condition = self.parity(controls.mask).equals(controls.value != 0);
        let target = &mut self.axes[usize::from(target) - self.lane_qubits];
        target.value = target.value.plus(condition);
        let direction = target.direction;
        bits(controls.mask >> self.lane_qubits)
            .for_each(|bit| self.axes[usize::from(bit)].direction ^= direction);
        true
    }
}

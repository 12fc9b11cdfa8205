//! The numbers that kernels read instead of angles. The host computes them in double precision,
//! because a GPU's own sines are good to only eleven bits.

use std::ops::Range;

use super::kernel::SHARED_VALUE_BYTES;
use crate::ir::job::Precision;
use crate::ir::plan::Linear;
use crate::support::linalg::C64;

/// Every device can bind a buffer from a multiple of this many bytes on.
pub(crate) const ALIGNMENT: u64 = 256;

#[derive(Debug, Clone)]
pub(super) enum Coefficient {
    Constant(C64),
    /// The cosine and sine of an angle.
    Circle(Linear),
    /// The tangent and sine that make a rotation by this angle from three shears. Where its cosine is
    /// negative they give minus the rotation, which keeps both within 1.
    Shears(Linear),
}

impl Coefficient {
    fn angle(&self) -> Option<&Linear> {
        match self {
            Self::Constant(_) => None,
            Self::Circle(angle) | Self::Shears(angle) => Some(angle),
        }
    }

    pub fn evaluate(&self, column: impl Fn(u32) -> f64) -> C64 {
        match self {
            Self::Constant(value) => *value,
            Self::Circle(angle) => C64::cis(angle.evaluate(column)),
            Self::Shears(angle) => {
                let point = C64::cis(angle.evaluate(column));
                let point = if point.re < 0.0 { -point } else { point };
                C64::new(point.im / (1.0 + point.re), point.im)
            }
        }
    }

    /// Whether applying it also negates the state.
    pub fn negates(&self, column: impl Fn(u32) -> f64) -> bool {
        matches!(self, Self::Shears(angle) if C64::cis(angle.evaluate(column)).re < 0.0)
    }
}

/// Where a kernel finds a value, counted from the start of its block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot {
    pub index: u32,
    /// Whether each sample has its own.
    pub is_own: bool,
}

impl Slot {
    /// As `shaders/values.wgsl` reads it.
    pub fn encoded(self) -> u32 {
        self.index << 1 | u32::from(self.is_own)
    }
}

/// The values of one pass.
#[derive(Debug, Clone, Default)]
pub(super) struct ValueRange {
    pub shared: Range<usize>,
    pub own: Range<usize>,
}

/// The values of all passes.
#[derive(Debug)]
pub(super) struct Coefficients {
    pub shared: Vec<Coefficient>,
    pub own: Vec<Coefficient>,
    /// For each column, whether it may differ between samples.
    pub varying: Vec<bool>,
    /// For each shared and each own value, how many were pushed before it. That decides how it is rounded,
    /// whichever columns vary.
    pub turns: [Vec<u32>; 2],
    pushed: u32,
    value_bytes: usize,
    starts: (usize, usize),
}

impl Coefficients {
    pub fn new(varying: Vec<bool>, precision: Precision) -> Self {
        let value_bytes = precision.amplitude_bytes();
        Self {
            shared: Vec::new(),
            own: Vec::new(),
            varying,
            turns: Default::default(),
            pushed: 0,
            value_bytes,
            starts: (0, 0),
        }
    }

    /// Whether an angle may differ between samples.
    pub fn varies(&self, angle: &Linear) -> bool {
        angle.terms.iter().any(|term| self.varying[term.0 as usize])
    }

    /// Places these side by side, and returns the slot of the first.
    pub fn push(&mut self, values: &[Coefficient]) -> Slot {
        let mut angles = values.iter().filter_map(Coefficient::angle);
        let bytes = (self.shared.len() - self.starts.0 + values.len()) * self.value_bytes;
        let is_own = bytes as u64 > SHARED_VALUE_BYTES || angles.any(|angle| self.varies(angle));
        let (list, start) =
            if is_own { (&mut self.own, self.starts.1) } else { (&mut self.shared, self.starts.0) };
        let index = (list.len() - start) as u32;
        list.extend_from_slice(values);
        self.turns[usize::from(is_own)].extend((self.pushed..).take(values.len()));
        self.pushed += values.len() as u32;
        Slot { index, is_own }
    }

    /// Closes the block that holds the values pushed since the last call.
    pub fn end_block(&mut self) -> ValueRange {
        let block =
            ValueRange { shared: self.starts.0..self.shared.len(), own: self.starts.1..self.own.len() };
        let padded = self.shared.len().next_multiple_of(ALIGNMENT as usize / self.value_bytes);
        self.shared.resize(padded, Coefficient::Constant(C64::ZERO));
        self.turns[0].resize(padded, 0);
        self.starts = (self.shared.len(), self.own.len());
        block
    }
}

/// Real numbers as the bytes of a device buffer.
pub(crate) fn encode(precision: Precision, numbers: impl Iterator<Item = f64>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(numbers.size_hint().0 * precision.amplitude_bytes() / 2);
    match precision {
        Precision::F32 => numbers.for_each(|number| bytes.extend_from_slice(&(number as f32).to_le_bytes())),
        Precision::F64 => numbers.for_each(|number| bytes.extend_from_slice(&number.to_le_bytes())),
    }
    bytes
}

pub(crate) fn decode(precision: Precision, bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.chunks_exact(precision.amplitude_bytes() / 2).map(move |number| match precision {
        Precision::F32 => bytemuck::pod_read_unaligned::<f32>(number).into(),
        Precision::F64 => bytemuck::pod_read_unaligned(number),
    })
}

pub(crate) fn parts(number: C64) -> [f64; 2] {
    [number.re, number.im]
}

//! The numbers that kernels read instead of angles. The host computes them in double precision,
//! because a GPU's own sines are good to only eleven bits.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use super::kernel::SHARED_VALUE_BYTES;
use crate::ir::job::Precision;
use crate::ir::plan::{AngleKind, Linear, PlanAngle};
use crate::support::linalg::C64;

/// Every device can bind a buffer from a multiple of this many bytes on.
pub(crate) const ALIGNMENT: u64 = 256;

#[derive(Debug, Clone)]
pub(super) enum Coefficient {
    Constant(C64),
    /// The cosine and sine of an angle.
    Circle(Linear),
    /// The product of some phase terms.
    Product(TermProduct),
    /// The tangent and sine that make a rotation by this angle from three shears. Where its cosine is
    /// negative they give minus the rotation, which keeps both within 1.
    Shears(Linear),
}

/// exp(i angle), times some real factors.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct TermProduct {
    pub angle: Linear,
    pub factors: Vec<Linear>,
}

impl TermProduct {
    /// What one term multiplies by, in either direction.
    pub fn of(angle: &PlanAngle, backward: bool) -> Self {
        match angle.kind {
            AngleKind::Angle => {
                Self { angle: angle.value.scaled(if backward { -1.0 } else { 1.0 }), factors: Vec::new() }
            }
            AngleKind::Factor => Self { angle: Linear::default(), factors: vec![angle.value.clone()] },
            AngleKind::Probe => Self::default(),
        }
    }

    pub fn multiply(&mut self, other: &Self) {
        self.angle.add(&other.angle);
        self.factors.extend_from_slice(&other.factors);
    }

    /// The power of i that it is, if it is one.
    pub fn quarter_turns(&self) -> Option<u8> {
        let angle = self.angle.as_constant().filter(|angle| angle.abs() < 64.0 && self.factors.is_empty())?;
        let turns = (angle / FRAC_PI_2).round();
        ((angle - turns * FRAC_PI_2).abs() < 1e-14).then(|| turns.rem_euclid(4.0) as u8)
    }
}

impl Coefficient {
    /// All that it depends on.
    fn forms(&self) -> impl Iterator<Item = &Linear> {
        let (angle, factors): (_, &[Linear]) = match self {
            Self::Constant(_) => (None, &[]),
            Self::Circle(angle) | Self::Shears(angle) => (Some(angle), &[]),
            Self::Product(product) => (Some(&product.angle), &product.factors),
        };
        angle.into_iter().chain(factors)
    }

    pub fn evaluate(&self, column: impl Fn(u32) -> f64) -> C64 {
        match self {
            Self::Constant(value) => *value,
            Self::Circle(angle) => C64::cis(angle.evaluate(column)),
            Self::Product(TermProduct { angle, factors }) => {
                let size: f64 = factors.iter().map(|factor| factor.evaluate(&column)).product();
                C64::cis(angle.evaluate(column)) * size
            }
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
        let mut angles = values.iter().flat_map(Coefficient::forms);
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

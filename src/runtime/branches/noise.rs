//! A circuit's noise at the strengths of one call: its channels, the cuts that suit them, and its readout errors.

use std::sync::Arc;

use rand::Rng;
use rustc_hash::FxHashMap;

use super::branch::Branch;
use crate::compile::dynamic::{DynamicCode, FlatInstruction};
use crate::compile::trajectories::{Cut, Cutter, NoiseSource, Unravelling, Z, transfer_at};
use crate::ir::channels::Channel;
use crate::ir::circuit::Bit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::Gate;
use crate::runtime::bind::Bound;
use crate::support::bits::BitSet;
use crate::support::draws::binomial;
use crate::support::error::Result;
use crate::support::interrupt;

pub(crate) struct BoundNoise {
    /// For each source, unless its strengths differ between samples.
    shared: Vec<Option<Arc<Unravelling>>>,
    /// By instruction.
    cuts: FxHashMap<usize, Vec<Cut>>,
}

impl BoundNoise {
    pub fn new(code: &DynamicCode, bound: &Bound<'_>, shots: u64) -> Result<Self> {
        let mut this = Self { shared: Vec::new(), cuts: FxHashMap::default() };
        for gate in code.readout_errors.values().flatten() {
            bound.check_finite(nodes(&gate.angles))?;
        }
        if !code.is_noisy() || bound.batch() == 0 {
            return Ok(this);
        }
        let mut extremes = Vec::new();
        for source in &code.noise.list {
            let mut varies = false;
            if let NoiseSource::Standard(_, strengths) = source {
                bound.check_finite(nodes(strengths))?;
                varies = nodes(strengths).any(|node| bound.shared(node).is_none());
            }
            let first = unravel(source, bound, 0)?;
            let mut most = (first.error_rate(), first.proposals);
            for sample in (1..bound.batch()).take_while(|_| varies) {
                let own = unravel(source, bound, sample)?;
                most = (most.0.max(own.error_rate()), most.1.max(own.proposals));
            }
            extremes.push(most);
            this.shared.push(Some(first).filter(|_| !varies));
        }
        let mut cutter = Cutter::new(&code.noise.list, &extremes, shots);
        let mut live = BitSet::from_iter(code.prepared.iter().copied());
        for (at, instruction) in code.instructions.iter().enumerate() {
            match instruction {
                FlatInstruction::Gates(segment) => {
                    live.add(&segment.touched);
                    this.cuts.insert(at, cutter.cut(&segment.gates, &segment.sources, live.ones().count()));
                }
                FlatInstruction::Measure { qubit, .. } if live.get(*qubit) => {
                    live.set(*qubit, false);
                    cutter.pass_measurement();
                }
                _ => {}
            }
        }
        Ok(this)
    }

    /// The pieces of an instruction's gates. There are none without noise.
    pub(super) fn cuts(&self, at: usize) -> &[Cut] {
        self.cuts.get(&at).map_or(&[], Vec::as_slice)
    }

    pub(super) fn varies(&self, source: usize) -> bool {
        self.shared[source].is_none()
    }

    /// The channels with these sources, in one sample.
    pub(super) fn channels(
        &self,
        code: &DynamicCode,
        sources: &[usize],
        (bound, sample): (&Bound<'_>, usize),
    ) -> Result<Vec<Arc<Unravelling>>> {
        let mut own = FxHashMap::<usize, Arc<Unravelling>>::default();
        let channel = |source: &usize| {
            if let Some(known) = self.shared[*source].as_ref().or_else(|| own.get(source)) {
                return Ok(known.clone());
            }
            let fresh = unravel(&code.noise.list[*source], bound, sample)?;
            own.insert(*source, fresh.clone());
            Ok(fresh)
        };
        sources.iter().map(channel).collect()
    }
}

fn nodes(angles: &[Angle]) -> impl Iterator<Item = u32> {
    angles.iter().filter_map(|angle| angle.node())
}

fn unravel(source: &NoiseSource, bound: &Bound<'_>, sample: usize) -> Result<Arc<Unravelling>> {
    interrupt::poll();
    Ok(match source {
        NoiseSource::Kraus(_, unravelling) => unravelling.clone(),
        NoiseSource::Standard(definition, strengths) => {
            Unravelling::standard(definition, strengths.iter().map(|it| bound.number(*it, sample)))?.into()
        }
    })
}

/// What readout errors make of a result s, which is 1 or -1: its mean becomes `factor * s + shift`.
#[derive(Clone, Copy)]
pub(super) struct Misreading {
    pub factor: f64,
    pub shift: f64,
}

impl Misreading {
    pub const NONE: Self = Self { factor: 1.0, shift: 0.0 };

    pub fn of<'a>(errors: impl IntoIterator<Item = &'a Gate>, bound: &Bound<'_>, sample: usize) -> Self {
        errors.into_iter().fold(Self::NONE, |before, error| {
            let Some(Channel::Standard(definition)) = error.channel() else { return before };
            let (factors, shift) =
                transfer_at(definition, error.angles.iter().map(|it| bound.number(*it, sample)));
            let factor = factors[usize::from(Z)];
            Self { factor: factor * before.factor, shift: factor * before.shift + shift }
        })
    }

    /// The probability that a bit with this value reads as the other.
    pub fn flip(self, value: bool) -> f64 {
        ((1.0 - self.factor + if value { self.shift } else { -self.shift }) / 2.0).clamp(0.0, 1.0)
    }
}

/// Splits off the shots in which the errors flip the bit.
pub(super) fn misread(
    branches: &mut Vec<Branch>,
    (errors, bound): (&[Gate], &Bound<'_>),
    bit: Bit,
    generator: &mut impl Rng,
) {
    let varies =
        errors.iter().flat_map(|error| nodes(&error.angles)).any(|node| bound.shared(node).is_none());
    let (mut sample, mut misreading) = (0, Misreading::of(errors, bound, 0));
    for at in 0..branches.len() {
        let branch = &mut branches[at];
        if varies && branch.sample != sample {
            (sample, misreading) = (branch.sample, Misreading::of(errors, bound, branch.sample));
        }
        let value = branch.bits.get(bit);
        let flipped = binomial(branch.weight as u64, misreading.flip(value), generator) as f64;
        if flipped == branch.weight {
            branch.set_bit(bit, !value);
        } else if flipped > 0.0 {
            branch.weight -= flipped;
            let mut other = Branch { weight: flipped, ..branch.clone() };
            other.set_bit(bit, !value);
            branches.push(other);
        }
    }
}

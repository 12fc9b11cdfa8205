//! A call's numbers as the contents of device buffers, and the buffers' contents as answers.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::blueprint::Blueprint;
use super::launch::{Buffer, slices};
use super::script::Chunk;
use super::values::{Value, decode, encode, parts};
use crate::backend::{Answer, Call};
use crate::error::Result;
use crate::linalg::C64;

/// Large rows of given amplitudes are converted and sent this many at a time.
const AMPLITUDES_AT_A_TIME: u64 = 1 << 21;

impl Blueprint {
    /// The factor that the kernels leave out of a sample's state.
    pub fn phase(&self, call: &Call<'_>, sample: usize) -> C64 {
        let column = |index| call.column(index, sample);
        let (values, used) = (&self.values, &self.forward_values);
        let applied = values.shared[used.shared.clone()].iter().chain(&values.own[used.own.clone()]);
        let sign = if applied.filter(|value| value.negates(column)).count() % 2 == 0 { 1.0 } else { -1.0 };
        C64::cis(self.plan.global_phase.evaluate(column)) * sign
    }
}

impl Chunk<'_> {
    fn range(&self, first: usize) -> Range<usize> {
        first..first + self.samples as usize
    }

    /// Calls `write` with a buffer, an offset and bytes, for all that the kernels read. `first` is the
    /// chunk's first sample in the call.
    pub fn upload(
        &self,
        call: &Call<'_>,
        first: usize,
        mut write: impl FnMut(Buffer, u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (blueprint, precision) = (self.blueprint, self.blueprint.precision());
        let evaluate = |value: &Value, sample| parts(value.evaluate(|index| call.column(index, sample)));
        write(Buffer::Table, 0, bytemuck::cast_slice(&blueprint.table))?;
        let shared = blueprint.values.shared.iter().flat_map(|value| evaluate(value, first));
        write(Buffer::SharedValues, 0, &encode(precision, shared))?;
        let row = |sample| blueprint.values.own.iter().flat_map(move |value| evaluate(value, sample));
        write(Buffer::OwnValues, 0, &encode(precision, self.range(first).flat_map(row)))?;

        let (bits, shards) = blueprint.given_shards();
        let rows = if self.shares_given { 1 } else { self.samples };
        for shard in shards {
            let amplitude = |at: u64| {
                let (sample, offset) = (first + (at >> bits) as usize, at as usize % (1 << bits));
                parts(
                    call.given
                        .row(sample)
                        .get((shard as usize) << bits | offset)
                        .copied()
                        .unwrap_or(C64::ONE),
                )
            };
            for piece in slices(0..rows << bits, AMPLITUDES_AT_A_TIME) {
                let offset = piece.start * 2 * blueprint.real_bytes();
                write(Buffer::Given(shard), offset, &encode(precision, piece.flat_map(amplitude)))?;
            }
        }

        let Some(cotangent) = self.ask.cotangent.filter(|_| self.differentiates()) else { return Ok(()) };
        let weights = self.range(first).flat_map(|sample| {
            let probes =
                blueprint.probes.iter().map(move |&(place, sign)| sign * cotangent.row(sample)[place]);
            std::iter::once(0.0).chain(probes)
        });
        write(Buffer::Weights, 0, &encode(precision, weights))?;
        for marginal in &blueprint.marginals {
            for piece in 0..marginal.pieces() {
                let row =
                    |sample| marginal.readout_places(piece).map(move |place| cotangent.row(sample)[place]);
                let bytes = encode(precision, self.range(first).flat_map(row));
                write(Buffer::MarginalWeights(marginal.number, piece), 0, &bytes)?;
            }
        }
        Ok(())
    }

    /// The buffers that [`Self::answer`] needs, with their sizes.
    pub fn results(&self) -> Vec<(Buffer, u64)> {
        let mut buffers = self.buffers();
        buffers.retain(|(buffer, _)| match buffer {
            Buffer::Given(_) => self.returns_given(),
            other => matches!(other, Buffer::Sums | Buffer::Marginal(..)),
        });
        buffers
    }

    /// Adds the chunk's readout and gradients to the answer, and returns the squared norm of each state.
    pub fn answer(&self, contents: &FxHashMap<Buffer, Vec<u8>>, answer: &mut Answer) -> Vec<f64> {
        let (blueprint, plan) = (self.blueprint, &self.blueprint.plan);
        let row = |buffer, sample: usize| {
            let length = contents[&buffer].len() / self.samples as usize;
            decode(blueprint.precision(), &contents[&buffer][sample * length..][..length])
        };
        let mut angles = vec![0.0; plan.angles.len()];
        let mut norms = Vec::new();
        for sample in self.range(0) {
            let sums: Vec<f64> = row(Buffer::Sums, sample).collect();
            let (norm, (probes, gradients)) = (sums[0], sums[1..].split_at(blueprint.probes.len()));
            norms.push(norm);
            if self.ask.readout {
                let readout = grow(&mut answer.readout, plan.readout.width());
                for (&(place, sign), sum) in blueprint.probes.iter().zip(probes) {
                    readout[place] = sign * sum / norm;
                }
                for marginal in &blueprint.marginals {
                    for piece in 0..marginal.pieces() {
                        let sums = row(Buffer::Marginal(marginal.number, piece), sample);
                        marginal
                            .readout_places(piece)
                            .zip(sums)
                            .for_each(|(place, sum)| readout[place] = sum / norm);
                    }
                }
            }
            if self.ask.cotangent.is_some() {
                for (&(angle, factor), sum) in blueprint.gradients.iter().zip(gradients) {
                    angles[angle as usize] = factor * sum / norm;
                }
                plan.add_column_gradients(
                    |angle| angles[angle],
                    grow(&mut answer.column_gradients, plan.columns),
                );
            }
            if self.returns_given() {
                let mut lambda =
                    blueprint.given_shards().1.flat_map(|shard| row(Buffer::Given(shard), sample));
                let amplitudes = std::iter::from_fn(|| Some(C64::new(lambda.next()?, lambda.next()?)));
                answer.given_gradients.extend(amplitudes.map(|amplitude| amplitude * (2.0 / norm)));
            }
        }
        norms
    }
}

/// Appends zeros, and returns them.
fn grow(numbers: &mut Vec<f64>, count: usize) -> &mut [f64] {
    let start = numbers.len();
    numbers.resize(start + count, 0.0);
    &mut numbers[start..]
}

//! A call's numbers as the contents of device buffers, and the buffers' contents as answers.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::kernel_set::KernelSet;
use super::launch::{Buffer, slices};
use super::script::Chunk;
use super::values::{Coefficient, decode, encode, parts};
use crate::backend::{Answer, Call, Rows};
use crate::ir::job::{Invariant, Precision};
use crate::support::dither::dithered;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// Values and initial amplitudes are converted and sent about this many at a time.
const AT_A_TIME: u64 = 1 << 21;
/// Fewer are computed before another thread would have woken.
const VALUES_TO_A_THREAD: u64 = 1 << 13;

impl KernelSet {
    /// The contents of [`Buffer::Table`].
    pub fn table(&self) -> &[[u32; 4]] {
        &self.table
    }

    /// The factor that the kernels leave out of a sample's state.
    pub fn phase(&self, call: &Call<'_>, sample: usize) -> C64 {
        self.phases(call, sample..sample + 1).sum()
    }

    /// The same for several samples of one chunk.
    pub fn phases(&self, call: &Call<'_>, samples: Range<usize>) -> impl Iterator<Item = C64> {
        let sign = move |values: &[Coefficient], sample| {
            let negations = values.iter().filter(|value| value.negates(|index| call.column(index, sample)));
            if negations.count() % 2 == 0 { 1.0 } else { -1.0 }
        };
        let (values, used) = (&self.values, &self.forward_values);
        let shared = sign(&values.shared[used.shared.clone()], samples.start);
        samples.map(move |sample| {
            let angle = self.plan.global_phase.evaluate(|index| call.column(index, sample));
            C64::cis(angle) * shared * sign(&values.own[used.own.clone()], sample)
        })
    }
}

impl Chunk<'_> {
    fn range(&self, first: usize) -> Range<usize> {
        first..first + self.samples as usize
    }

    /// Calls `write` with a buffer, an offset and bytes, for all that the kernels read but the table.
    /// `first` is the chunk's first sample in the call.
    pub fn upload(
        &self,
        call: &Call<'_>,
        initial: Option<Rows<'_, C64>>,
        first: usize,
        mut write: impl FnMut(Buffer, u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (kernel_set, precision) = (self.kernel_set, self.kernel_set.precision());
        let columns = call.columns;
        let evaluate = |(&turn, value): (&u32, &Coefficient), sample: usize| {
            let column = |index: u32| columns[index as usize][sample.min(columns[index as usize].len() - 1)];
            let exact = parts(value.evaluate(column));
            if precision == Precision::F32 { exact.map(|part| dithered(part, turn)) } else { exact }
        };
        let (values, used) = (&kernel_set.values, self.values());
        let shared = values.turns[0][used.shared.clone()].iter().zip(&values.shared[used.shared]);
        let shared = shared.flat_map(|value| evaluate(value, first));
        write(Buffer::SharedValues, 0, &encode(precision, shared))?;

        let (turns, own) = (&values.turns[1][used.own.clone()], &values.own[used.own]);
        let rows = |samples: Range<u64>| {
            let row = |sample: u64| {
                turns.iter().zip(own).flat_map(move |value| evaluate(value, first + sample as usize))
            };
            encode(precision, samples.flat_map(row))
        };
        let valued = if own.is_empty() { 0 } else { self.samples };
        for piece in slices(0..valued, AT_A_TIME.div_ceil(own.len().max(1) as u64)) {
            let offset = piece.start * own.len() as u64 * 2 * kernel_set.real_bytes();
            let shares: Vec<_> = slices(piece, VALUES_TO_A_THREAD.div_ceil(own.len() as u64)).collect();
            // For a large batch of small states, the sines take the host longer than the passes take a GPU.
            let bytes = match &shares[..] {
                [only] => rows(only.clone()),
                _ => shares.into_par_iter().map(rows).collect::<Vec<_>>().concat(),
            };
            write(Buffer::OwnValues, offset, &bytes)?;
        }

        let (bits, shards) = kernel_set.initial_shards();
        let shards = shards.filter(|_| initial.is_some());
        let initial = initial.unwrap_or(Rows::NONE);
        let initial = if initial.width == 0 { Rows { data: &[C64::ONE][..], width: 1 } } else { initial };
        let (start, rows) = if initial.is_shared() { (0, 1) } else { (first * initial.width, self.samples) };
        for shard in shards {
            // Rows lie side by side, and a row of several shards is the only one of its chunk.
            let amplitudes = &initial.data[start + ((shard as usize) << bits)..];
            for piece in slices(0..rows << bits, AT_A_TIME) {
                let numbers =
                    amplitudes[piece.start as usize..piece.end as usize].iter().copied().flat_map(parts);
                write(
                    Buffer::Initial(shard),
                    piece.start * 2 * kernel_set.real_bytes(),
                    &encode(precision, numbers),
                )?;
            }
        }

        let Some(cotangent) = self.reads.cotangent.filter(|_| self.differentiates()) else { return Ok(()) };
        let weights = self.range(first).flat_map(|sample| {
            let terms =
                kernel_set.terms.iter().map(move |&(place, sign)| sign * cotangent.row(sample)[place]);
            std::iter::once(0.0).chain(terms)
        });
        write(Buffer::Weights, 0, &encode(precision, weights))?;
        for marginal in &kernel_set.marginals {
            for piece in 0..marginal.pieces() {
                let row =
                    |sample| marginal.readout_places(piece).map(move |place| cotangent.row(sample)[place]);
                let bytes = encode(precision, self.range(first).flat_map(row));
                write(Buffer::MarginalWeights(marginal.number, piece), 0, &bytes)?;
            }
        }
        if kernel_set.entries.count > 0 {
            let row = |sample| {
                let half = kernel_set.phase(call, sample).conj() / 2.0;
                cotangent.row(sample).iter().flat_map(move |weight| parts(half * weight))
            };
            write(Buffer::EntryWeights, 0, &encode(precision, self.range(first).flat_map(row)))?;
        }
        Ok(())
    }

    /// The buffers that [`Self::answer`] needs, with their sizes.
    pub fn results(&self) -> Vec<(Buffer, u64)> {
        let mut buffers = self.buffers();
        buffers.retain(|(buffer, _)| match buffer {
            Buffer::Initial(_) => self.returns_initial(),
            other => matches!(
                other,
                Buffer::Sums | Buffer::Marginal(..) | Buffer::Entries | Buffer::GradientBlocks
            ),
        });
        buffers
    }

    /// Adds the chunk's readout and gradients to the answer, and returns the squared norm of each state.
    /// Those of final states are `known`. For a density matrix it is the square of the trace.
    pub fn answer(
        &self,
        contents: &FxHashMap<Buffer, Vec<u8>>,
        (call, first, known): (&Call<'_>, usize, &[f64]),
        answer: &mut Answer,
    ) -> Vec<f64> {
        let (kernel_set, plan) = (self.kernel_set, &self.kernel_set.plan);
        let row = |buffer, sample: usize| {
            let length = contents[&buffer].len() / self.samples as usize;
            decode(kernel_set.precision(), &contents[&buffer][sample * length..][..length])
        };
        let mut angles = vec![0.0; plan.angles.len()];
        let (mut norms, mut sums, term_slots) = (Vec::new(), Vec::new(), self.term_slots());
        for sample in self.range(0) {
            sums.clear();
            sums.extend(row(Buffer::Sums, sample));
            let (terms, gradients) = sums.split_at(term_slots);
            let mut entries = Vec::new();
            if kernel_set.entries.count > 0 {
                let (mut numbers, phase) =
                    (row(Buffer::Entries, sample), kernel_set.phase(call, first + sample));
                entries.extend(std::iter::from_fn(|| {
                    Some((C64::new(numbers.next()?, numbers.next()?) * phase).re)
                }));
            }
            let norm = match (plan.invariant, entries.first()) {
                (Invariant::Trace, Some(trace)) => (trace / Invariant::trace(plan.qubits)).powi(2),
                _ if self.is_final() => known[sample],
                _ => terms[0],
            };
            norms.push(norm);
            let norm = plan.invariant.divisor(norm);
            if self.reads.readout {
                let readout = grow(&mut answer.readout, plan.readout.width());
                readout.iter_mut().zip(entries).for_each(|(number, entry)| *number = entry / norm);
                for (&(place, sign), sum) in kernel_set.terms.iter().zip(&terms[1..]) {
                    readout[place] = sign * sum / norm;
                }
                for marginal in &kernel_set.marginals {
                    for piece in 0..marginal.pieces() {
                        let sums = row(Buffer::Marginal(marginal.number, piece), sample);
                        marginal
                            .readout_places(piece)
                            .zip(sums)
                            .for_each(|(place, sum)| readout[place] = sum / norm);
                    }
                }
            }
            let seeds = self.reads.cotangent_states;
            let scale = seeds.map_or(1.0, |seeds| seeds.seed(first + sample, C64::ONE).1);
            if self.reads.differentiates() {
                for (&(angle, factor), sum) in kernel_set.gradients.iter().zip(gradients) {
                    angles[angle as usize] = scale * factor * sum / norm;
                }
                plan.add_column_gradients(
                    |angle| angles[angle],
                    grow(&mut answer.column_gradients, plan.columns),
                );
            }
            if self.keeps_gradients {
                answer.factors.push((2.0 * scale / norm).into());
                answer.gradient_norms.push(row(Buffer::GradientBlocks, sample).step_by(2).sum());
            }
            if self.returns_initial() {
                let mut lambda =
                    kernel_set.initial_shards().1.flat_map(|shard| row(Buffer::Initial(shard), sample));
                let amplitudes = std::iter::from_fn(|| Some(C64::new(lambda.next()?, lambda.next()?)));
                answer.initial_gradients.extend(amplitudes.map(|amplitude| amplitude * (2.0 * scale / norm)));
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

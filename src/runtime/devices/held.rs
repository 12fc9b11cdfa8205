//! Calls that start from the host but need several on one device, which holds their states in between.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex;

use super::compiled::CompiledJob;
use super::dispatch::Outlook;
use super::division::Load;
use super::engine::Engine;
use super::legs::Combined;
use super::log::{Log, Used};
use super::saved::Ticket;
use crate::backend::{Amplitudes, Answer, Call, Reads, Rows, Start};
use crate::support::cost;
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::memory;

/// Held states cannot be cut into chunks by a back end, so a batch runs in parts of about this size.
const PART_BYTES: u128 = 64 << 20;

/// The adjoint method loses nothing on a row whose largest part is within this factor of 1, even in f32.
const SAFE_RANGE: f64 = 65536.0;

impl Engine {
    /// As [`Engine::run`], for a job that has sum gates.
    pub(super) fn run_in_legs(
        &self,
        compiled: &Arc<CompiledJob>,
        (initial, call): (Rows<'_, C64>, &Call<'_>),
        log: &mut Log,
    ) -> Result<Answer> {
        self.in_parts(compiled, call, log, |device, samples, call, log| {
            self.run_on(device, compiled, (Start::Upload(initial.slice(samples)), call), log)
        })
    }

    /// The gradients of a real loss whose gradient by each final state is its row of `seeds`, global phase included.
    /// `ticket` has the final states of the whole call, if they were saved.
    pub fn run_seeded(
        &self,
        compiled: &Arc<CompiledJob>,
        (initial, call): (Rows<'_, C64>, &Call<'_>),
        seeds: Rows<'_, C64>,
        ticket: Option<&Ticket>,
        log: &mut Log,
    ) -> Result<Answer> {
        let run = |device: &Used,
                   samples: &Range<usize>,
                   call: &Call<'_>,
                   ticket: Option<&Ticket>,
                   log: &mut Log| {
            let (rows, sizes) = within_range(seeds.slice(samples), samples.len());
            let upload = Call { columns: &[], reads: Reads::default(), keeps: true, ..*call };
            let start = Start::Upload(Rows { data: &rows, ..seeds });
            let held =
                Combined::kept(self.run_on(device, compiled.holder(), (start, &upload), log)?)?.times(&sizes);
            let reads = Reads { cotangent_states: Some(&held.selection()), state: true, ..Reads::default() };
            let (start, call) = (Start::Upload(initial.slice(samples)), &Call { reads, ..*call });
            let resume =
                |ticket| self.resume(compiled, (ticket, &Vec::from_iter(samples.clone())), call, log);
            let resumed = ticket.map(resume).transpose()?.flatten();
            let mut answer = resumed.map_or_else(|| self.run_on(device, compiled, (start, call), log), Ok)?;
            let states = std::mem::take(&mut answer.amplitudes);
            for (row, gradients) in answer.column_gradients.chunks_mut(call.columns.len().max(1)).enumerate()
            {
                let (seed, first) = (seeds.row(samples.start + row), row * seeds.width);
                let by_phase = match &states {
                    Amplitudes::F32(all) => along_the_phase(seed, &all[first..]),
                    Amplitudes::F64(all) => along_the_phase(seed, &all[first..]),
                };
                for &(column, weight) in &answer.phase_weights {
                    gradients[column as usize] += f64::from(weight) * by_phase;
                }
            }
            Ok(answer)
        };
        if let Some(device) = ticket.and_then(Ticket::only_device)
            && let Some(answer) = self.unless_lost(run(&device, &(0..call.batch), call, ticket, log))?
        {
            return Ok(answer);
        }
        self.in_parts(compiled, call, log, |device, samples, call, log| run(device, samples, call, None, log))
    }

    fn in_parts(
        &self,
        compiled: &Arc<CompiledJob>,
        call: &Call<'_>,
        log: &mut Log,
        run: impl Fn(&Used, &Range<usize>, &Call<'_>, &mut Log) -> Result<Answer>,
    ) -> Result<Answer> {
        let bytes = memory::state_bytes(1, compiled.job().qubits, self.precision().amplitude_bytes());
        let rows = (PART_BYTES / bytes).clamp(1, call.batch as u128) as usize;
        let outlook = || {
            let runs = if call.reads.differentiates() || !compiled.has_sums() {
                1.0 + cost::BACKWARD_RUNS
            } else {
                1.0
            };
            Some(Outlook {
                compiled: compiled.clone(),
                rows: rows as f64,
                calls: runs * call.batch.div_ceil(rows) as f64,
            })
        };
        let division = self.divide(Load::of_call(compiled, call));
        let hand = division.samples(call.batch);
        let own = self.pinned(division, outlook, log, |device, log| {
            let part = |first: usize| {
                let samples = first..hand.end.min(first + rows);
                let columns = call.columns_of(&samples);
                run(device, &samples, &call.part(&samples, &columns), log)
            };
            Ok(Answer::join(hand.clone().step_by(rows).map(part).collect::<Result<Vec<_>>>()?))
        })?;
        self.pool_answers(division, own, (compiled, call))
    }
}

/// The rows, and what each has been divided by.
fn within_range<'a>(seeds: Rows<'a, C64>, count: usize) -> (Cow<'a, [C64]>, Vec<f64>) {
    // Bits order like the sizes that they stand for, and their maximum is vectorised.
    let largest = |row: usize| {
        let parts: &[u64] = bytemuck::cast_slice(seeds.row(row));
        f64::from_bits(parts.iter().map(|bits| bits & u64::MAX >> 1).max().unwrap_or(0))
    };
    let size =
        |largest: f64| match largest.is_normal() && !(SAFE_RANGE.recip()..SAFE_RANGE).contains(&largest) {
            true => largest,
            false => 1.0,
        };
    let sizes: Vec<f64> = (0..count).map(largest).map(size).collect();
    if sizes.iter().all(|size| *size == 1.0) {
        return (seeds.data.into(), sizes);
    }
    let rows =
        sizes.iter().enumerate().flat_map(|(row, size)| seeds.row(row).iter().map(move |it| it / size));
    (rows.collect(), sizes)
}

/// A change of the global phase moves the state along i times itself.
fn along_the_phase<T: Copy + Into<f64>>(seed: &[C64], state: &[Complex<T>]) -> f64 {
    seed.iter().zip(state).map(|(by, own)| by.im * own.re.into() - by.re * own.im.into()).sum()
}

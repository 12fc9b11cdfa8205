//! Calls that start from the host but need several on one device, which holds their states in between.

use std::ops::Range;
use std::sync::Arc;

use super::compiled::CompiledJob;
use super::dispatch::Outlook;
use super::engine::Engine;
use super::legs::Combined;
use super::log::{Log, Used};
use crate::backend::{Answer, Call, Reads, Rows, Start};
use crate::support::cost;
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::memory;

/// Held states cannot be cut into chunks by a back end, so a batch runs in parts of about this size.
const PART_BYTES: u128 = 64 << 20;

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
    pub fn run_seeded(
        &self,
        compiled: &Arc<CompiledJob>,
        (initial, call): (Rows<'_, C64>, &Call<'_>),
        seeds: Rows<'_, C64>,
        log: &mut Log,
    ) -> Result<Answer> {
        self.in_parts(compiled, call, log, |device, samples, call, log| {
            // Each row goes to the device with its largest part at 1, since f32 has a narrow range.
            let largest =
                |sample| seeds.row(sample).iter().fold(f64::MIN_POSITIVE, |most, it| most.max(it.l1_norm()));
            let sizes: Vec<f64> = samples.clone().map(largest).collect();
            let mut rows = Vec::with_capacity(samples.len() * seeds.width);
            for (sample, unit) in samples.clone().zip(sizes.iter().map(|size| size.recip())) {
                rows.extend(seeds.row(sample).iter().map(|entry| entry * unit));
            }
            let upload = Call { columns: &[], reads: Reads::default(), keeps: true, ..*call };
            let start = Start::Upload(Rows { data: &rows, ..seeds });
            let held =
                Combined::kept(self.run_on(device, compiled.holder(), (start, &upload), log)?)?.times(&sizes);
            let reads = Reads { cotangent_states: Some(&held.selection()), state: true, ..Reads::default() };
            let start = Start::Upload(initial.slice(samples));
            let mut answer = self.run_on(device, compiled, (start, &Call { reads, ..*call }), log)?;
            // A change of the global phase moves the state along i times itself.
            let states = std::mem::take(&mut answer.amplitudes).widened();
            let gradients = answer.column_gradients.chunks_mut(call.columns.len().max(1));
            for ((sample, state), gradients) in samples.clone().zip(states.chunks(seeds.width)).zip(gradients)
            {
                let by_phase: f64 =
                    seeds.row(sample).iter().zip(state).map(|(g, a)| g.im * a.re - g.re * a.im).sum();
                for &(column, weight) in &answer.phase_weights {
                    gradients[column as usize] += f64::from(weight) * by_phase;
                }
            }
            Ok(answer)
        })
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
        self.pinned(outlook, log, |device, log| {
            let part = |first: usize| {
                let samples = first..call.batch.min(first + rows);
                let columns = call.columns_of(&samples);
                run(device, &samples, &call.part(&samples, &columns), log)
            };
            Ok(Answer::join((0..call.batch).step_by(rows).map(part).collect::<Result<Vec<_>>>()?))
        })
    }
}

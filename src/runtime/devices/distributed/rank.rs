//! One rank's part in a call.

use std::time::Instant;

use super::compiled::CompiledEpochs;
use super::substate::{SubState, SubStates};
use super::unexpected;
use crate::backend::{Answer, Call, Reads, Rows, Selection, Span, Start, Step};
use crate::ir::job::{Condition, Job};
use crate::runtime::devices::dispatch::Loaded;
use crate::runtime::devices::log::Recorder;
use crate::runtime::devices::{CompiledJob, Engine, Log, Used};
use crate::runtime::ranks::Ranks;
use crate::support::error::Result;
use crate::support::linalg::C64;

/// A call's [`Start`], with only this rank's part of the states that it takes.
pub(super) enum RankStart<'a> {
    Upload(Rows<'a, C64>),
    Select(&'a Selection<'a>),
    /// The last row is first.
    Project(Vec<SubState>, Condition, f64),
}

impl<'a> RankStart<'a> {
    pub fn for_each(start: Start<'a>, members: usize, (job, call): (&Job, &Call<'_>)) -> Result<Vec<Self>> {
        let seeds_fit = call.reads.cotangent_states.is_none_or(|seeds| seeds.fits(job.qubits, call.batch));
        Ok(match start {
            _ if !seeds_fit => return Err(unexpected()),
            Start::Upload(rows) => (0..members).map(|_| Self::Upload(rows)).collect(),
            Start::Select(selection) if selection.fits(job.initial, call.batch) => {
                (0..members).map(|_| Self::Select(selection)).collect()
            }
            Start::Project { states, condition, factor }
                if (states.rows, states.qubits) == (call.batch, job.qubits) =>
            {
                let project =
                    |rows: Vec<_>| Self::Project(rows.into_iter().rev().collect(), condition, factor);
                states.into_storage::<SubStates>()?.0.into_iter().map(project).collect()
            }
            _ => return Err(unexpected()),
        })
    }
}

pub(super) struct RankCall<'a> {
    pub engine: &'a Engine,
    pub device: &'a Used,
    pub log: &'a mut Log,
    pub ranks: &'a Ranks,
    /// Which of this process's devices it has.
    pub member: usize,
    pub epochs: &'a CompiledEpochs,
    pub call: &'a Call<'a>,
    /// The row that runs now, and its columns.
    pub row: usize,
    columns: Vec<&'a [f64]>,
    /// The row's calls of epochs that have ended, and all that it has.
    pub steps: (usize, usize),
}

impl<'a> RankCall<'a> {
    pub fn new(
        (engine, device, log): (&'a Engine, &'a Used, &'a mut Log),
        (ranks, member): (&'a Ranks, usize),
        epochs: &'a CompiledEpochs,
        call: &'a Call<'a>,
    ) -> Self {
        Self { engine, device, log, ranks, member, epochs, call, row: 0, columns: Vec::new(), steps: (0, 1) }
    }

    /// The answer, which is the same on all ranks, and this rank's part of each row that is kept.
    pub fn run(mut self, mut start: RankStart<'_>) -> Result<(Answer, Vec<SubState>)> {
        let (call, plan) = (self.call, &self.epochs.plan);
        let (runs, passes) = ((self.log.forward_runs, self.log.backward_runs), self.log.passes);
        let (mut answers, mut kept) = (Vec::new(), Vec::new());
        let steps = plan.epochs.len() + usize::from(call.reads.differentiates()) * plan.sweep.backward.len();
        for row in 0..call.batch {
            (self.row, self.columns, self.steps) = (row, call.columns_of(&(row..row + 1)), (0, steps));
            // The rows of a batch share their passes.
            self.log.passes = passes;
            let (mut walk, mut answer) = self.forward(&mut start)?;
            if call.reads.differentiates() {
                kept.extend(self.differentiate(walk, &mut answer)?);
            } else if call.keeps {
                walk.psi.placement = walk.psi.placement.of(plan.wires.iter().copied());
                kept.push(walk.psi);
                answer.factors.push(C64::ONE);
            }
            answers.push(answer);
        }
        // Each state counts once, however many ranks and epochs it has.
        let rows = if self.ranks.rank() == 0 { call.batch as u64 } else { 0 };
        (self.log.forward_runs, self.log.backward_runs) =
            (runs.0 + rows, runs.1 + rows * u64::from(call.reads.differentiates()));
        let phase_weights =
            call.reads.cotangent_states.map_or(Vec::new(), |_| plan.global_phase.terms.to_vec());
        Ok((Answer { phase_weights, ..Answer::join(answers) }, kept))
    }

    /// The share of the call that is done.
    pub fn done(&self) -> f64 {
        (self.row as f64 + self.steps.0 as f64 / self.steps.1 as f64) / self.call.batch as f64
    }

    /// Calls one of this rank's jobs. It runs as it was `loaded` before, if it was, so that its layouts stay.
    pub fn launch(
        &mut self,
        (compiled, loaded): (&CompiledJob, &mut Option<Loaded>),
        start: Start<'_>,
        reads: Reads<'_>,
        keeps: bool,
    ) -> Result<Answer> {
        let (whole, ranks, before) = (self.call, self.ranks, self.done());
        let share = ((self.steps.1 * whole.batch) as f64).recip();
        let progress = |done: f64| {
            whole.monitor.progress((before + share * done).min(1.0))?;
            ranks.heartbeat()
        };
        let columns = &self.columns[..compiled.job().columns.len()];
        let call = &Call { batch: 1, columns, reads, keeps, monitor: &Recorder::new(&progress, false) };
        let loaded = match loaded {
            Some(loaded) => loaded,
            None => loaded.insert(self.engine.load_on(self.device, compiled, (&start, call), self.log)?),
        };
        let answer = self.engine.run_loaded(loaded, compiled, (start, call), self.log);
        self.log.first_pass = 0;
        answer
    }

    /// Notes that parts of a state have changed their ranks since `start`, and that this one has sent these bytes.
    pub fn note_exchange(&mut self, start: Instant, bytes: u64) {
        self.log.traffic.exchanges += u64::from(self.ranks.rank() == 0);
        self.log.traffic.exchanged_bytes += bytes;
        if self.log.profiling {
            self.log.add(Used {
                spans: vec![Span::until_now(Step::Exchange, start, 2 * bytes)],
                ..self.device.clone()
            });
        }
    }
}

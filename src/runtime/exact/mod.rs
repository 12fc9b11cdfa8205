//! Exact outputs of dynamic circuits, and their gradients.
//!
//! All branches of some samples advance together, and their states are never normalised. So every step is linear: a
//! measurement only says which parts of which rows make up a branch, and the next call gathers those. For gradients
//! the calls are noted on a *tape*, and the adjoint method goes through them backwards.

mod branch;
mod calls;
mod gathering;
mod jobs;
mod reading;
mod steps;
mod tape;
mod units;

pub(crate) use jobs::ExactJobs;
pub(crate) use reading::FinalStates;
#[cfg(test)]
pub(crate) use tape::SECTION_BYTES;

use std::ops::Range;

use self::branch::ExactBranch;
use self::tape::Tape;
use crate::backend::{Monitor, Reads};
use crate::ir::circuit::expr::Angle;
use crate::runtime::bind::{Adjoints, Bound, GradientSink};
use crate::runtime::branches::{MAX_EXACT_BRANCHES, Watch, WorkBudget};
use crate::runtime::devices::{Engine, Log, Used};
use crate::support::error::Result;
use crate::support::memory;

/// One request's way through the steps.
pub(crate) struct ExactRun<'a> {
    jobs: &'a ExactJobs,
    engine: &'a Engine,
    device: &'a Used,
    log: &'a mut Log,
    bound: &'a Bound<'a>,
    watch: Watch<'a>,
    pub work: WorkBudget,
    /// The least probability of a postselection so far, given those before it.
    least_postselected: f64,
    most_branches: usize,
    /// The samples that advance now. Each branch has a *block* of rows, one for each of them.
    samples: Vec<usize>,
    /// For each of those, what a postselection in the current step of the top level may have left by rounding alone.
    doubts: Vec<Option<steps::DoubtfulPostselection>>,
    /// For each, the base-2 logarithm of the share that all postselections so far have kept, in whichever branches.
    log_kept: Vec<f64>,
    /// `code.width` for each sample of the batch.
    outputs: Vec<f64>,
    tape: Option<Tape<'a>>,
}

impl<'a> ExactRun<'a> {
    pub fn new(
        jobs: &'a ExactJobs,
        (engine, device, log): (&'a Engine, &'a Used, &'a mut Log),
        bound: &'a Bound<'a>,
        monitor: &'a dyn Monitor,
    ) -> Self {
        let (samples, doubts, log_kept, outputs) = Default::default();
        Self {
            jobs,
            engine,
            device,
            log,
            bound,
            watch: Watch { monitor, done: 0.0 },
            work: WorkBudget::UNLIMITED,
            least_postselected: 1.0,
            most_branches: MAX_EXACT_BRANCHES,
            samples,
            doubts,
            log_kept,
            outputs,
            tape: None,
        }
    }

    /// The outputs of each sample, one after the other. It also adds their gradients to each sink. So many samples
    /// advance `together`, and those outside the range get zeros.
    pub fn outputs(
        &mut self,
        (samples, together): (Range<usize>, usize),
        sinks: &mut [&mut GradientSink<'_>],
    ) -> Result<Vec<f64>> {
        let (jobs, batch) = (self.jobs, self.bound.batch());
        self.outputs = memory::filled(batch, jobs.code.width, 0.0, "the outputs")?;
        for first in samples.clone().step_by(together) {
            let window = first..samples.end.min(first + together);
            let mut all = Vec::new();
            for sink in sinks.iter_mut() {
                let each = sink.rows() / batch;
                all.push((
                    Adjoints::new(sink, &jobs.trainable, window.start * each..window.end * each),
                    each,
                ));
            }
            for samples in self.alike(window) {
                self.tape = (!all.is_empty()).then(Tape::default);
                self.follow(samples)?;
                let Some(mut tape) = self.tape.take() else { continue };
                for (adjoints, each) in &mut all {
                    (0..*each).try_for_each(|row| self.backward(&mut tape, adjoints, (row, *each)))?;
                }
            }
            all.into_iter().for_each(|(mut adjoints, _)| adjoints.flush());
        }
        self.warn_of_rare_results();
        Ok(std::mem::take(&mut self.outputs))
    }

    /// Reads the final states of pure code, unless it has several branches. `found` is given some samples and
    /// their states, whose qubits include the `listed`.
    pub fn states(
        &mut self,
        (reads, listed): (Reads<'_>, usize),
        mut found: impl FnMut(&[usize], FinalStates) -> Result<()>,
    ) -> Result<()> {
        self.most_branches = 1;
        for samples in self.alike(0..self.bound.batch()) {
            let branches = self.follow(samples)?;
            let states = self.read_states(branches, listed, reads)?;
            found(&self.samples, states)?;
        }
        self.warn_of_rare_results();
        Ok(())
    }

    /// The samples in groups that agree on the integers which decide the circuit's course.
    fn alike(&self, samples: Range<usize>) -> Vec<Vec<usize>> {
        let integers = |sample: &usize| {
            let (bound, sample) = (self.bound, *sample);
            self.jobs
                .code
                .integers
                .iter()
                .map(move |node| bound.number(Angle::Symbol(*node), sample).to_bits())
        };
        let mut samples: Vec<usize> = samples.collect();
        samples.sort_by(|a, b| integers(a).cmp(integers(b)));
        samples.chunk_by(|a, b| integers(a).eq(integers(b))).map(<[usize]>::to_vec).collect()
    }

    /// Takes samples through all steps.
    fn follow(&mut self, samples: Vec<usize>) -> Result<Vec<ExactBranch>> {
        let code = &self.jobs.code;
        let share = samples.len() as f64 / (self.bound.batch() * code.steps.len().max(1)) as f64;
        (self.doubts, self.log_kept) = (vec![None; samples.len()], vec![0.0; samples.len()]);
        self.samples = samples;
        let mut branches = vec![self.start()?];
        for step in &code.steps {
            self.step(step, &mut branches)?;
            self.check_doubts(&mut branches)?;
            self.watch.done += share;
        }
        Ok(branches)
    }
}

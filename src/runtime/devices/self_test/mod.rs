//! Small jobs whose answers on an adapter are compared with the CPU's. A call needs only those that cover its own
//! kernels, and they are as like its job as they can be, so most of what they build it would have built anyway.

mod jobs;
mod runs;

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

pub(super) use jobs::layered_job;

use super::compiled::CompiledJob;
use super::log::Recorder;
use super::options::Kernels;
use crate::backend::cpu::{Cpu, CpuOptions};
use crate::backend::wgsl::{PROJECTED_QUBITS, Settings, Tier};
use crate::backend::{Executable, Monitor, Reads, Start};
use crate::ir::job::{Job, Precision};
use crate::ir::plan::Plan;
use crate::support::error::Result;

/// Several such states share a workgroup, as do all of up to 9 qubits.
pub(super) const NARROW: usize = 5;
/// So many tiles that threads join to add up their sums. All states of more than one tile have the same kernels.
pub(super) const WIDE: usize = 15;
const LARGEST_TILE: usize = 12;

/// What a self-test is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    /// Gates and observable terms.
    Passes,
    /// The same, on a state that lies in several buffers.
    SplitStates,
    Marginals,
    /// The readout of a density matrix, and the checkpoints of its gradients.
    Entries,
    Draws,
    Top,
    Select,
    Project,
}

impl Subject {
    /// Those that have kernels which both tiers share.
    pub const TOOLS: [Self; 6] =
        [Self::Marginals, Self::Entries, Self::Draws, Self::Top, Self::Select, Self::Project];

    /// What any call of a plan needs.
    pub fn of_plan(plan: &Plan) -> impl Iterator<Item = Self> + use<> {
        let has_marginals = plan.readout.marginals.iter().any(|qubits| qubits.len() > PROJECTED_QUBITS);
        let is_split = plan.qubits > plan.target.buffer;
        needed([
            (true, Self::Passes),
            (is_split, Self::SplitStates),
            (has_marginals, Self::Marginals),
            (!plan.readout.entries.is_empty(), Self::Entries),
        ])
    }

    /// What one call needs besides.
    pub fn of_call(start: &Start<'_>, reads: &Reads<'_>) -> impl Iterator<Item = Self> + use<> {
        let selects = matches!(start, Start::Select(_) | Start::ResumeCopies(_));
        needed([
            (reads.draws.is_some(), Self::Draws),
            (reads.top > 0, Self::Top),
            (selects || reads.cotangent_states.is_some(), Self::Select),
            (matches!(start, Start::Project { .. }), Self::Project),
        ])
    }
}

fn needed<const N: usize>(subjects: [(bool, Subject); N]) -> impl Iterator<Item = Subject> {
    subjects.into_iter().filter_map(|(is_needed, subject)| is_needed.then_some(subject))
}

/// Printing it gives its name. Tests of one name prove the same kernels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct SelfTest {
    subject: Subject,
    pub settings: Settings,
    qubits: usize,
    gradients: bool,
}

impl SelfTest {
    /// The test that stands for jobs of this many qubits.
    pub fn new(subject: Subject, settings: Settings, qubits: usize, gradients: bool) -> Self {
        // A state that has to be padded runs on the table-driven kernel, even without the optimiser.
        let settings = match settings.optimize || qubits > 2 {
            true => settings,
            false => Settings { optimize: true, tier: Tier::Table, ..settings },
        };
        let amplitude = settings.precision.amplitude_bytes() as u64;
        let buffer = (settings.max_buffer.unwrap_or(u64::MAX) / amplitude).max(1).ilog2() as usize;
        let shard = buffer.min(LARGEST_TILE);
        // No tile is larger than a buffer.
        let (qubits, max_buffer) = match (subject, qubits.min(buffer)) {
            (Subject::SplitStates, _) => (shard + WIDE - LARGEST_TILE, Some(amplitude << shard)),
            (_, ..=9) => (NARROW, None),
            // Each of these can have a size of workgroup to itself.
            (_, qubits @ 10..=LARGEST_TILE) => (qubits, None),
            _ => (WIDE, None),
        };
        // Teams that share a workgroup never use subgroups, so one test serves either way.
        let subgroups = settings.subgroups || qubits == NARROW;
        Self { subject, settings: Settings { max_buffer, subgroups, ..settings }, qubits, gradients }
    }

    /// Narrow states fill whole workgroups and a part of one more.
    fn batch(&self) -> usize {
        if self.qubits == NARROW { 35 } else { 2 }
    }

    pub fn job(&self) -> Job {
        jobs::job(self)
    }

    /// The largest difference between any number of the answer and that of the CPU in f64.
    pub fn deviation(
        &self,
        compile: impl FnOnce(Arc<Job>) -> Result<Arc<dyn Executable>>,
        monitor: &dyn Monitor,
    ) -> Result<f64> {
        // The caller may stop the test, but it is no part of the caller's progress.
        let progress = |_| monitor.progress(0.0);
        let monitor = &Recorder::new(&progress, false);
        let job = Arc::new(self.job());
        let cpu = Cpu::new(CpuOptions { precision: Precision::F64, threads: Some(1), optimize: false });
        let expected = runs::numbers(self, &*self.on_cpu(&cpu, job.clone())?, monitor)?;
        let found = runs::numbers(self, &*compile(job)?, monitor)?;
        if found.len() != expected.len() || found.iter().any(|number| !number.is_finite()) {
            return Ok(f64::INFINITY);
        }
        Ok(found.iter().zip(expected).map(|(found, expected)| (found - expected).abs()).fold(0.0, f64::max))
    }

    pub fn on_cpu(&self, cpu: &Cpu, job: Arc<Job>) -> Result<Arc<dyn Executable>> {
        CompiledJob::new(job).on_cpu(cpu, self.batch(), || Ok(()))
    }

    /// What is wrong with a deviation, if anything.
    pub fn judge(&self, deviation: f64) -> Result<(), String> {
        let tolerance = if self.settings.precision == Precision::F32 { 2e-5 } else { 1e-10 };
        if deviation <= tolerance {
            return Ok(());
        }
        Err(format!("it differs from the CPU by {deviation:.1e}, and {tolerance:.0e} is allowed"))
    }
}

impl Display for SelfTest {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { subject, settings, qubits, gradients } = *self;
        let kernels = if settings.optimize { Kernels::of(settings.tier).to_string() } else { "plain".into() };
        let (name, differentiates) = match subject {
            Subject::Passes => (format!("{kernels} kernels"), gradients),
            Subject::SplitStates => (format!("{kernels} kernels on split states"), gradients),
            Subject::Marginals => ("marginals".into(), gradients),
            Subject::Entries => ("entries of density matrices".into(), gradients),
            Subject::Draws => (format!("draws after {kernels} kernels"), gradients),
            Subject::Top => ("likeliest states".into(), false),
            Subject::Select => ("selection".into(), false),
            Subject::Project => ("projection".into(), false),
        };
        let gradients = if differentiates { ", gradients" } else { "" };
        let sums = if settings.subgroups { "" } else { ", without subgroups" };
        write!(f, "{name}, {}, {qubits} qubits{gradients}{sums}", settings.precision)
    }
}

//! Plans a request, and emits its kernels, without running it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use super::averaging::FEWER_MATRICES;
use super::branching::with_live_qubits;
use super::inspection::Inspection;
use super::{Program, Request, Simulation, asked};
use crate::backend::wgsl::{self, EmittedFile, Limits, Settings, ShaderLanguage, Tier};
use crate::compile::schedule::distribute;
use crate::compile::sums::CutJob;
use crate::ir::circuit::Qubit;
use crate::ir::distributed::{DistributedPlan, DistributedTarget, follow};
use crate::ir::job::{Job, MAX_STATE_QUBITS, Precision};
use crate::ir::plan::Plan;
use crate::runtime::devices::{CompiledJob, Method, plan_for_gpu};
use crate::support::bits::low_bits;
use crate::support::error::{Error, Result};
use crate::support::units::rounded_bytes;

/// No plan changes beyond this many samples.
const LARGEST_BATCH: usize = 1 << 30;

/// What [`Program::inspect`] and [`Program::emit`] plan for, beyond the program's own options.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct InspectOptions {
    batch: usize,
    workgroup_memory: Option<u32>,
    ranks: Option<usize>,
}

impl InspectOptions {
    /// One sample, and the device's own limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// The samples in a call, on which the CPU's plan depends.
    pub fn batch(self, samples: usize) -> Self {
        Self { batch: samples, ..self }
    }

    /// The bytes of workgroup memory, from 1 KiB to 1 MiB, on which a GPU's plan depends.
    pub fn workgroup_memory(self, bytes: u32) -> Self {
        Self { workgroup_memory: Some(bytes), ..self }
    }

    /// Plans each state as distributed over this many ranks, which need not exist.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks: Some(ranks), ..self }
    }
}

/// What plans are made for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Hardware {
    Cpu(Precision),
    Gpu(Limits, Settings),
}

/// The copies of a job share a batch, and so its passes.
pub(super) struct PlannedJob {
    pub qubits: usize,
    /// Its one plan, or that of the last rank in each epoch.
    pub plans: Vec<Arc<Plan>>,
    pub distributed: Option<DistributedPlan>,
    pub readout_sweeps: usize,
    pub copies: Vec<JobCopy>,
}

/// Where one copy of a job lies in the circuit.
pub(super) struct JobCopy {
    /// The circuit's qubit for each of the job's.
    pub qubits: Vec<Qubit>,
    /// The place in the circuit's body of each of the job's gates. Empty in a dynamic circuit.
    pub origins: Vec<u32>,
}

impl Program {
    /// Plans a request without running it, so it needs no values and opens no GPU. The plan is for the
    /// first device that the program's options name, or else for a GPU with WebGPU's default limits.
    /// A rank's part that is too wide for such a GPU is planned for the CPU.
    pub fn inspect(&self, request: &Request<'_>, options: &InspectOptions) -> Result<Inspection> {
        match self.plan_for(self.hardware(options, false)?, request, options) {
            // Only a cluster of CPUs can hold parts that are too wide for any GPU.
            Err(Error::Device(_)) if options.ranks > Some(1) && !self.engine.names_a_gpu() => {
                self.plan_for(Hardware::Cpu(self.precision()), request, options)
            }
            outcome => outcome,
        }
    }

    /// The GPU kernels of a request, each state's followed by its `manifest.json`. With several states, a
    /// file's name starts with `state1-`, `state2-` and so on. Unless an adapter is named, they are for
    /// WebGPU's default limits. Their text may change between releases.
    pub fn emit(
        &self,
        request: &Request<'_>,
        options: &InspectOptions,
        language: ShaderLanguage,
    ) -> Result<Vec<EmittedFile>> {
        let Inspection { hardware: Hardware::Gpu(limits, settings), jobs, .. } =
            self.plan_for(self.hardware(options, true)?, request, options)?
        else {
            return Err(Error::Internal("kernels were asked of a plan for the CPU".to_owned()));
        };
        let mut files = Vec::new();
        let numbered = |name: &str, number: usize, count: usize| {
            if count > 1 { format!("{name}{number}-") } else { String::new() }
        };
        for (planned, state) in jobs.iter().zip(1..) {
            for (plan, epoch) in planned.plans.iter().zip(1..) {
                let prefix =
                    numbered("state", state, jobs.len()) + &numbered("epoch", epoch, planned.plans.len());
                let own = wgsl::emit(plan, &limits, &settings, language)?;
                files.extend(
                    own.into_iter().map(|file| EmittedFile { name: prefix.clone() + &file.name, ..file }),
                );
            }
        }
        Ok(files)
    }

    /// `for_kernels` takes a GPU even if the CPU is named.
    fn hardware(&self, options: &InspectOptions, for_kernels: bool) -> Result<Hardware> {
        if let Some(bytes) = options.workgroup_memory.filter(|bytes| !(1 << 10..=1 << 20).contains(bytes)) {
            return Err(Error::Value(format!("workgroup memory is from 1 KiB to 1 MiB, not {bytes} bytes")));
        }
        if options.ranks == Some(0) {
            return Err(Error::Value("a plan is for 1 rank or more, not 0".to_owned()));
        }
        Ok(self.engine.gpu_target(for_kernels).map_or(
            Hardware::Cpu(self.precision()),
            |(limits, settings)| {
                let workgroup_bytes = options.workgroup_memory.unwrap_or(limits.workgroup_bytes);
                Hardware::Gpu(Limits { workgroup_bytes, ..limits }, settings)
            },
        ))
    }

    fn plan_for(
        &self,
        hardware: Hardware,
        request: &Request<'_>,
        options: &InspectOptions,
    ) -> Result<Inspection> {
        if !self.circuit.parts.is_empty() && (request.outputs || request.wants_gradients()) {
            let names: Vec<&str> = self.circuit.values().map(|value| value.name()).collect();
            let gradients_of = request.gradients_of.or(request.wants_gradients().then_some(&names[..]));
            let outputs = Request::new().outputs();
            return self.with_measuring(&outputs, |it| {
                it.plan_for(hardware, &Request { gradients_of, ..outputs }, options)
            });
        }
        let batch = options.batch;
        let plan_whole = |job: &Arc<Job>, copies: Vec<JobCopy>, sampled: bool| {
            let buffer = if let Hardware::Gpu(limits, settings) = &hardware {
                limits.buffer_qubits(settings)
            } else {
                usize::MAX
            };
            let (ranks, optimize) = (options.ranks.unwrap_or(1), self.engine.options().optimize);
            let target = DistributedTarget::new(job, (ranks, buffer), optimize, self.precision());
            let distributed = (target.globals > 0).then(|| distribute(job, &target)).transpose()?;
            let plans = match &distributed {
                None => vec![self.plan_on(
                    hardware,
                    job,
                    batch.clamp(1, LARGEST_BATCH).saturating_mul(copies.len()),
                )?],
                Some(distributed) => self.plan_epochs(hardware, distributed)?,
            };
            let read = plans
                .iter()
                .enumerate()
                .filter(|(at, plan)| at + 1 == plans.len() || plan.readout.width() > 0);
            let sweeps = read.map(|(_, plan)| hardware.readout_sweeps(plan, sampled, request.top > 0));
            Ok(PlannedJob {
                qubits: job.qubits,
                readout_sweeps: sweeps.sum::<Result<_>>()?,
                plans,
                distributed,
                copies,
            })
        };
        let plan = |job: &Arc<Job>, copies: Vec<JobCopy>, sampled: bool| -> Result<Vec<PlannedJob>> {
            if !job.has_sums() {
                return Ok(vec![plan_whole(job, copies, sampled)?]);
            }
            // Each job that its calls take is shown once.
            let copies = || {
                copies.iter().map(|it| JobCopy { qubits: it.qubits.clone(), origins: Vec::new() }).collect()
            };
            let legs = CutJob::new(job).jobs;
            legs.iter()
                .enumerate()
                .map(|(at, leg)| plan_whole(leg, copies(), sampled && at + 1 == legs.len()))
                .collect()
        };
        let of_run = |(qubits, job): (Vec<Qubit>, Arc<Job>), sampled| {
            plan(&job, vec![JobCopy { qubits, origins: Vec::new() }], sampled)
        };
        let compiled = self.compiled_parts(request)?.swap_remove(0).2;
        let (circuit, method, reason) = (compiled.circuit.clone(), compiled.method, compiled.reason.clone());
        let (reduction, dynamic, live_qubits, jobs) = Default::default();
        let ranks = options.ranks.unwrap_or(1);
        let mut inspection =
            Inspection { circuit, hardware, ranks, method, reason, reduction, dynamic, live_qubits, jobs };
        match &compiled.simulation {
            Simulation::Static(method) => {
                let jobs = method.reduction.parts.iter().zip(&method.compiled).map(|(part, compiled)| {
                    let copies = part.copies.iter();
                    let copies =
                        copies.map(|it| JobCopy { qubits: it.qubits.clone(), origins: it.origins.clone() });
                    plan(compiled.job(), copies.collect(), part.sampled && !part.is_mixed)
                });
                inspection.jobs = jobs.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
                inspection.reduction = Some(method.reduction.summary.clone());
            }
            Simulation::Drawn(branching) => {
                for jobs in branching.for_outputs.iter().map(|(jobs, _)| jobs).chain(&branching.for_shots) {
                    inspection.live_qubits = jobs.code.reuses_qubits.then_some(jobs.live_qubits);
                    self.check_plannable(jobs.live_qubits)
                        .map_err(|error| with_live_qubits(error, jobs.live_qubits, false))?;
                    for job in jobs.code.jobs() {
                        self.check_plannable(job.0.len())?;
                        inspection.jobs.extend(of_run(job, true)?);
                    }
                }
                inspection.dynamic.clone_from(&branching.cause);
            }
            Simulation::Averaged(averaging) => {
                let jobs = asked(averaging.likeliest(&self.engine, batch.max(1)))?;
                if jobs.code.is_mixed && method == Method::Branches {
                    (inspection.method, inspection.reason) =
                        (Method::Density, Some(FEWER_MATRICES.to_owned()));
                }
                for segment in jobs.code.segments.list.iter().filter(|segment| !segment.touched.is_empty()) {
                    self.check_plannable(jobs.code.index_bits(segment.touched.len()))?;
                    inspection.jobs.extend(of_run(jobs.job_on_its_own(segment)?, false)?);
                }
                inspection.live_qubits =
                    jobs.code.reuses_qubits.then_some(jobs.code.demand.total.live_qubits);
                inspection.dynamic.clone_from(&averaging.cause);
            }
            Simulation::Apart => asked(None)?,
        }
        Ok(inspection)
    }

    fn plan_on(&self, hardware: Hardware, job: &Arc<Job>, batch: usize) -> Result<Arc<Plan>> {
        match &hardware {
            Hardware::Cpu(_) => self.engine.plan(&CompiledJob::new(job.clone()), batch),
            Hardware::Gpu(limits, settings) => plan_for_gpu(job, limits, settings),
        }
    }

    /// The plans of the last rank, on which every control on a global qubit holds.
    fn plan_epochs(&self, hardware: Hardware, whole: &DistributedPlan) -> Result<Vec<Arc<Plan>>> {
        let (mut positions, rank) =
            (whole.first_positions(&[]), low_bits(whole.qubits - whole.local) as usize);
        let plan = |epoch: usize| {
            let pairs = whole.exchange_before(epoch).into_iter().flat_map(|exchange| exchange.pairs());
            pairs.for_each(|(a, b)| positions.swap(a.into(), b.into()));
            let local = whole.local_job(epoch, (&positions, rank), whole.grows());
            let plan = self.plan_on(hardware, &local.job, 1)?;
            follow(&mut positions, &plan.layout);
            Ok(plan)
        };
        (0..whole.epochs.len()).map(plan).collect()
    }

    fn check_plannable(&self, index_bits: usize) -> Result<()> {
        if index_bits > MAX_STATE_QUBITS { Err(self.engine.too_wide(index_bits)) } else { Ok(()) }
    }
}

impl Hardware {
    pub fn precision(&self) -> Precision {
        match self {
            Self::Cpu(precision) => *precision,
            Self::Gpu(_, settings) => settings.precision,
        }
    }

    fn readout_sweeps(&self, plan: &Arc<Plan>, sampled: bool, ranked: bool) -> Result<usize> {
        let readout = &plan.readout;
        Ok(match self {
            Self::Gpu(limits, settings) => {
                let searches = sampled && (ranked || readout.width() > 0);
                wgsl::readout_sweeps(plan, limits, settings, searches)?
            }
            // The norm, all the terms, each marginal, and the start of the adjoint sweep.
            Self::Cpu(_) => {
                1 + readout.terms.len().min(1)
                    + readout.marginals.len()
                    + usize::from(plan.first_backward_pass.is_some())
            }
        })
    }
}

impl Display for Hardware {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self::Gpu(limits, settings) = self else { return write!(f, "this CPU, {}", self.precision()) };
        let kernels = match settings.tier {
            _ if !settings.optimize => "plain",
            Tier::Generated => "generated",
            Tier::Table => "table",
        };
        let memory = rounded_bytes(limits.workgroup_bytes.into());
        write!(f, "a GPU with {memory} of workgroup memory, {}, {kernels} kernels", settings.precision)
    }
}

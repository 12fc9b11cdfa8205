//! What a request would simulate, and how, found without running it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use serde::Serialize;

use super::{Method, Program, Request};
use crate::backend::wgsl::{self, File, Language, Limits, Settings, Tier};
use crate::compile::reduce::Summary;
use crate::ir::circuit::Qubit;
use crate::ir::job::{Job, Precision};
use crate::ir::plan::Plan;
use crate::runtime::devices::CompiledJob;
use crate::support::error::{Error, Result, rounded_bytes};

/// What plans are made for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    Cpu(Precision),
    Gpu(Limits, Settings),
}

pub(crate) struct Inspection {
    pub target: Target,
    /// What a static circuit's request does without.
    pub reduction: Option<Summary>,
    /// What makes the circuit dynamic. Each run of gates then counts as a state.
    pub dynamic: Option<String>,
    pub states: Vec<Simulated>,
}

/// One job. Its copies share a batch, and so its passes.
pub(crate) struct Simulated {
    job: Arc<Job>,
    pub plan: Arc<Plan>,
    pub sweeps: Sweeps,
    pub copies: Vec<Placed>,
}

pub(crate) struct Placed {
    /// The circuit's qubit for each of the job's.
    pub qubits: Vec<Qubit>,
    /// The place in the circuit's body of each of the job's gates. Empty in a dynamic circuit.
    pub origins: Vec<u32>,
}

/// The sweeps over a state.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct Sweeps {
    pub forward_passes: usize,
    pub backward_passes: usize,
    pub readout_passes: usize,
}

impl Program {
    /// The named device, or else WebGPU's default limits. `for_kernels` passes over a named CPU.
    pub(crate) fn target(&self, for_kernels: bool) -> Target {
        let gpu = self.engine.gpu_target(for_kernels);
        gpu.map_or(Target::Cpu(self.precision()), |(limits, settings)| Target::Gpu(limits, settings))
    }

    pub(crate) fn inspect(&self, request: &Request<'_>, batch: usize, target: Target) -> Result<Inspection> {
        let simulate = |job: &Arc<Job>, copies: Vec<Placed>, sampled: bool| {
            let plan = match &target {
                Target::Cpu(_) => self.engine.plan(&CompiledJob::new(job.clone()), batch * copies.len())?,
                Target::Gpu(limits, settings) => Arc::new(wgsl::plan(job, limits, settings)?),
            };
            let sweeps = Sweeps {
                forward_passes: plan.passes.len(),
                backward_passes: plan.first_backward_pass.map_or(0, |first| plan.passes.len() - first),
                readout_passes: target.readout_sweeps(job, sampled)?,
            };
            Ok(Simulated { job: job.clone(), plan, sweeps, copies })
        };
        match &*self.method(&request.key(&self.circuit)?)? {
            Method::Static(staged) => {
                let states = staged.reduction.parts.iter().map(|part| {
                    let copies = part.copies.iter();
                    let copies =
                        copies.map(|it| Placed { qubits: it.qubits.clone(), origins: it.origins.clone() });
                    simulate(&part.job, copies.collect(), part.sampled)
                });
                let reduction = Some(staged.reduction.summary.clone());
                Ok(Inspection { target, reduction, dynamic: None, states: states.collect::<Result<_>>()? })
            }
            Method::Dynamic(branching) => {
                let codes = branching.for_outputs.iter().map(|(code, _)| code).chain(&branching.for_shots);
                let states = codes.flat_map(|code| code.jobs());
                let states = states
                    .map(|(qubits, job)| simulate(&job, vec![Placed { qubits, origins: Vec::new() }], true));
                let dynamic = Some(branching.cause.clone());
                Ok(Inspection { target, reduction: None, dynamic, states: states.collect::<Result<_>>()? })
            }
        }
    }
}

impl Target {
    pub fn precision(&self) -> Precision {
        match self {
            Self::Cpu(precision) => *precision,
            Self::Gpu(_, settings) => settings.precision,
        }
    }

    fn readout_sweeps(&self, job: &Job, sampled: bool) -> Result<usize> {
        let readout = &job.readout;
        Ok(match self {
            Self::Gpu(..) if readout.width() == 0 => 1,
            Self::Gpu(limits, settings) => {
                wgsl::readout_sweeps(job, limits, settings)? + usize::from(sampled)
            }
            // The norm, all the terms, each marginal, and the start of the adjoint sweep.
            Self::Cpu(_) => {
                1 + readout.terms.len().min(1) + readout.marginals.len() + usize::from(job.wants_gradients())
            }
        })
    }
}

impl Display for Target {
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

impl Sweeps {
    pub fn total(self) -> usize {
        self.forward_passes + self.backward_passes + self.readout_passes
    }
}

impl Inspection {
    pub fn sweeps(&self) -> Sweeps {
        let sum = |count: fn(&Sweeps) -> usize| self.states.iter().map(|state| count(&state.sweeps)).sum();
        Sweeps {
            forward_passes: sum(|sweeps| sweeps.forward_passes),
            backward_passes: sum(|sweeps| sweeps.backward_passes),
            readout_passes: sum(|sweeps| sweeps.readout_passes),
        }
    }

    /// The bytes that one sample's sweeps read and write.
    pub fn bytes_moved(&self) -> f64 {
        let amplitudes = self.states.iter().map(|Simulated { plan, sweeps, copies, .. }| {
            let size = |qubits: usize| (qubits as f64).exp2();
            let moved = |first: usize| -> f64 {
                plan.passes[first..].iter().map(|pass| size(pass.live_before) + size(pass.live)).sum()
            };
            // The adjoint sweep carries two states.
            let backward = plan.first_backward_pass.map_or(0.0, |first| 2.0 * moved(first));
            copies.len() as f64 * (moved(0) + backward + sweeps.readout_passes as f64 * size(plan.qubits))
        });
        amplitudes.sum::<f64>() * self.target.precision().amplitude_bytes() as f64
    }

    /// Each state's kernels and manifest. With several states, a file's name starts with its state's number.
    pub fn kernels(&self, language: Language) -> Result<Vec<File>> {
        let Target::Gpu(limits, settings) = &self.target else {
            return Err(Error::Internal("kernels were asked of a plan for the CPU".to_owned()));
        };
        let mut files = Vec::new();
        for (state, number) in self.states.iter().zip(1..) {
            let prefix = if self.states.len() > 1 { format!("state{number}-") } else { String::new() };
            let own = wgsl::emit(&state.job, limits, settings, language)?;
            files.extend(own.into_iter().map(|file| File { name: prefix.clone() + &file.name, ..file }));
        }
        Ok(files)
    }
}

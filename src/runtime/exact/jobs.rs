//! The jobs of exact steps, which depend on the qubits that the branches turn out to hold.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::compile::density::DensityJob;
use crate::compile::dynamic::exact::ExactCode;
use crate::compile::dynamic::{Segment, job_of};
use crate::ir::circuit::Qubit;
use crate::ir::job::{Invariant, Job, MAX_STATE_QUBITS, Readout};
use crate::runtime::branches::remember;
use crate::runtime::devices::{CompiledJob, Outlook};
use crate::support::cost::BACKWARD_RUNS;
use crate::support::error::Result;
use crate::support::lock;

/// The amplitudes in a call that samples are batched up to, and the most gradients of nodes that the host holds.
const AMPLITUDES_AT_ONCE: f64 = (1 << 20) as f64;
const GRADIENTS_AT_ONCE: usize = 1 << 24;

pub(crate) struct ExactJobs {
    pub code: ExactCode,
    /// For each expression node, whether its gradient is wanted.
    pub trainable: Vec<bool>,
    /// Whether a channel's strength is among those. Only by one does a state without weight have a slope.
    pub trains_strengths: bool,
    compiled: Mutex<FxHashMap<ExactKey, Arc<ExactJob>>>,
}

/// All that makes one job differ from another. It counts the circuit's qubits, also where each takes two index bits.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct ExactKey {
    pub qubits: usize,
    pub initial: usize,
    /// The number of a segment, with the circuit's qubit for each of the job's.
    pub gates: Option<(usize, Vec<Qubit>)>,
    pub readout: Readout,
    /// Whether it starts from the amplitudes of `prepare`s.
    pub is_prepared: bool,
    pub initial_gradient: bool,
    pub is_normalised: bool,
}

pub(super) struct ExactJob {
    pub compiled: Arc<CompiledJob>,
    /// The expression node behind each column, before a density matrix turns those into its own.
    pub symbols: Vec<u32>,
    pub density: Option<DensityJob>,
    /// The numbers that are read from a row.
    pub width: usize,
    pub has_channels: bool,
}

impl ExactJobs {
    pub fn new(code: ExactCode, trainable: Vec<bool>) -> Self {
        let channels =
            code.segments.list.iter().flat_map(|it| &it.gates).filter(|gate| gate.channel().is_some());
        let mut strengths = channels.flat_map(|gate| &gate.angles).filter_map(|angle| angle.node());
        Self {
            trains_strengths: strengths.any(|node| trainable[node as usize]),
            code,
            trainable,
            compiled: Mutex::default(),
        }
    }

    /// How many samples should advance together.
    pub fn samples_at_once(&self) -> usize {
        let for_gradients = GRADIENTS_AT_ONCE / (self.trainable.len() * self.code.width).max(1);
        ((AMPLITUDES_AT_ONCE / self.code.demand.amplitudes.max(16.0)) as usize).min(for_gradients).max(1)
    }

    pub(super) fn get(&self, key: ExactKey) -> Result<Arc<ExactJob>> {
        if let Some(job) = lock(&self.compiled).get(&key) {
            return Ok(job.clone());
        }
        let job = Arc::new(self.build(&key)?);
        Ok(remember(&self.compiled, key, job))
    }

    fn build(&self, key: &ExactKey) -> Result<ExactJob> {
        let of_segment =
            |(number, qubits): &(usize, Vec<Qubit>)| job_of(&self.code.segments.list[*number].gates, qubits);
        let (job, symbols) = key.gates.as_ref().map(of_segment).unwrap_or_default();
        let job = Job {
            elements: None,
            qubits: key.qubits,
            initial: key.initial,
            columns: symbols.iter().map(|node| self.trainable[*node as usize]).collect(),
            initial_gradient: key.initial_gradient,
            readout: key.readout.clone(),
            invariant: if key.is_normalised { Invariant::Norm } else { Invariant::None },
            gates: job.gates,
        };
        let (width, has_channels) =
            (job.readout.width(), job.gates.iter().any(|gate| gate.channel().is_some()));
        let density = match (self.code.is_mixed, key.is_prepared) {
            (false, _) => None,
            (true, true) => Some(DensityJob::new(&job, false)?),
            (true, false) => Some(DensityJob::continuing(&job)?),
        };
        let job = density.as_ref().map_or_else(|| Arc::new(job), |density| density.job.clone());
        Ok(ExactJob { compiled: Arc::new(CompiledJob::new(job)), symbols, density, width, has_channels })
    }

    /// A segment's job on the qubits that it touches, with those.
    pub fn job_on_its_own(&self, segment: &Segment) -> Result<(Vec<Qubit>, Arc<Job>)> {
        let qubits: Vec<Qubit> = segment.touched.ones().collect();
        let job = self.build(&self.key_on(segment.number, qubits.clone()))?;
        Ok((qubits, job.compiled.job().clone()))
    }

    /// A guess at the calls of a run in which so many samples advance together.
    pub fn outlook(&self, batch: usize, together: usize) -> Option<Outlook> {
        let demand = &self.code.demand;
        let (cost, segment, qubits) = demand.heaviest.as_ref()?;
        let fits = (1..=MAX_STATE_QUBITS).contains(&self.code.index_bits(qubits.len()));
        let job = fits.then(|| self.get(self.key_on(segment.number, qubits.clone())))?.ok()?;
        let runs = if self.trainable.contains(&true) { 2.0 + BACKWARD_RUNS } else { 1.0 };
        // The guess of the branches has no bound, but a call's rows do.
        let rows = (demand.total.cost / demand.calls / cost).min(1024.0) * together.min(batch) as f64;
        let calls = runs * demand.calls * batch.div_ceil(together) as f64;
        Some(Outlook { compiled: job.compiled.clone(), rows, calls })
    }

    fn key_on(&self, segment: usize, qubits: Vec<Qubit>) -> ExactKey {
        let initial = if segment == 0 && self.code.prepared.is_empty() { 0 } else { qubits.len() };
        ExactKey { qubits: qubits.len(), initial, gates: Some((segment, qubits)), ..ExactKey::default() }
    }
}

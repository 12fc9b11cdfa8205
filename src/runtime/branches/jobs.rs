//! The jobs of a dynamic circuit, which depend on the qubits that its branches turn out to hold.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::waves::rows_at_once;
use crate::compile::dynamic::{DynamicCode, FlatInstruction};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::gates;
use crate::ir::job::{Invariant, Job, MAX_STATE_QUBITS, Readout};
use crate::runtime::devices::{CompiledJob, Outlook};
use crate::support::bits::{BitSet, bits};
use crate::support::lock;

/// The jobs that are kept beyond a few for each instruction.
const SPARE_JOBS: usize = 1024;

pub(crate) struct Jobs {
    pub code: DynamicCode,
    compiled: Mutex<FxHashMap<JobKey, Arc<BranchJob>>>,
}

/// All that makes one job differ from another.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct JobKey {
    pub qubits: usize,
    pub initial: usize,
    /// The qubits that get an X first.
    pub flipped: u64,
    pub gates: JobGates,
    pub readout: Readout,
    pub invariant: Invariant,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) enum JobGates {
    #[default]
    None,
    /// Those of this instruction, with the circuit's qubit for each of the job's.
    Segment(usize, Vec<Qubit>),
    /// A rotation of each qubit, by angles that no circuit has a reason to share.
    Scrambling,
}

pub(super) struct BranchJob {
    pub compiled: Arc<CompiledJob>,
    /// The expression node behind each column.
    pub nodes: Vec<u32>,
}

impl Jobs {
    pub fn new(code: DynamicCode) -> Self {
        Self { code, compiled: Mutex::default() }
    }

    pub(super) fn get(&self, key: JobKey) -> Arc<BranchJob> {
        if let Some(job) = lock(&self.compiled).get(&key) {
            return job.clone();
        }
        let job = Arc::new(self.build(&key));
        let mut compiled = lock(&self.compiled);
        if compiled.len() > SPARE_JOBS + 8 * self.code.instructions.len() {
            compiled.clear();
        }
        compiled.entry(key).or_insert(job).clone()
    }

    fn build(&self, key: &JobKey) -> BranchJob {
        let gate = |name, angles: &[Angle], qubit: Qubit| {
            Some(Gate::new(Operator::Standard(gates::find(name)?), angles, &[qubit]))
        };
        let (mut job, mut nodes) = (Job::default(), Vec::new());
        match &key.gates {
            JobGates::None => {}
            JobGates::Segment(at, qubits) => {
                if let FlatInstruction::Gates(segment) = &self.code.instructions[*at] {
                    (job, nodes) = segment.job(qubits);
                }
            }
            JobGates::Scrambling => job.gates.extend((0..key.qubits as Qubit).filter_map(|qubit| {
                let wobble = |rate: f64| (rate * f64::from(qubit + 1)).sin();
                gate("u3", &[1.5 + 0.4 * wobble(1.7), 0.0, 3.0 * wobble(2.9)].map(Angle::Constant), qubit)
            })),
        }
        job.gates.splice(..0, bits(key.flipped).filter_map(|qubit| gate("x", &[], qubit.into())));
        let JobKey { qubits, initial, invariant, .. } = *key;
        let job = Job { qubits, initial, invariant, readout: key.readout.clone(), ..job };
        BranchJob { compiled: Arc::new(CompiledJob::new(Arc::new(job))), nodes }
    }

    /// A guess at the calls of a run, from one walk through the instructions in which every measurement doubles
    /// the branches. `None` if there are no gates that a device could run.
    pub fn outlook(&self, batch: usize, shots: Option<u64>) -> Option<Outlook> {
        let most = batch as f64 * shots.map_or(super::MAX_EXACT_BRANCHES as f64, |shots| shots as f64);
        let (mut live, mut rows) = (BitSet::from_iter(self.code.prepared.iter().copied()), batch as f64);
        let (mut total, mut calls, mut heaviest) = (0.0, 0.0, None::<(f64, usize, Vec<Qubit>)>);
        for (at, instruction) in self.code.instructions.iter().enumerate() {
            match instruction {
                FlatInstruction::Gates(segment)
                    if segment.permutation.is_none() || segment.touched.ones().any(|it| live.get(it)) =>
                {
                    live.add(&segment.touched);
                    let qubits: Vec<Qubit> = live.ones().take(MAX_STATE_QUBITS + 1).collect();
                    if qubits.len() > MAX_STATE_QUBITS {
                        break;
                    }
                    let cost = segment.gates.len() as f64 * (qubits.len() as f64).exp2();
                    (total, calls) =
                        (total + rows * cost, calls + (rows / rows_at_once(qubits.len()) as f64).ceil());
                    if heaviest.as_ref().is_none_or(|(most, ..)| cost > *most) {
                        heaviest = Some((cost, at, qubits));
                    }
                }
                FlatInstruction::Measure { qubit, .. } if live.get(*qubit) => {
                    live.set(*qubit, false);
                    rows = (2.0 * rows).min(most);
                }
                _ => {}
            }
        }
        let (cost, at, qubits) = heaviest.filter(|_| total > 0.0)?;
        let key = JobKey { qubits: qubits.len(), gates: JobGates::Segment(at, qubits), ..JobKey::default() };
        Some(Outlook { compiled: self.get(key).compiled.clone(), rows: total / calls / cost, calls })
    }
}

//! The jobs of a dynamic circuit, which depend on the qubits that its branches turn out to hold.

use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::noise::BoundNoise;
use super::waves::rows_at_once;
use crate::compile::dynamic::{DynamicCode, FlatInstruction, job_of};
use crate::compile::trajectories::{NoisyPiece, standard};
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Control, Gate};
use crate::ir::circuit::output::Factor;
use crate::ir::job::{Invariant, Job, MAX_STATE_QUBITS, Readout};
use crate::runtime::devices::{CompiledJob, Outlook};
use crate::support::bits::{BitSet, bits};
use crate::support::lock;

/// The most jobs that are kept, and the most pieces. A longer circuit compiles its own again in each run.
const MOST_JOBS: usize = 8192;

pub(crate) struct Jobs {
    pub code: Box<DynamicCode>,
    /// The most qubits in a state that every run has.
    pub live_qubits: usize,
    compiled: Mutex<FxHashMap<JobKey, Arc<BranchJob>>>,
    pieces: Mutex<FxHashMap<PieceKey, Arc<NoisyPiece>>>,
}

/// The number of a segment, and some of its gates.
pub(super) type PieceKey = (usize, Range<usize>);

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
    /// Those of the segment with this number, with the circuit's qubit for each of the job's.
    Segment(usize, Vec<Qubit>),
    /// The same for a piece.
    Piece(PieceKey, Vec<Qubit>),
    /// The [`weighing`] of these factors, on these qubits.
    Weighing(Vec<(Qubit, Factor)>, Vec<Qubit>),
    /// A rotation of each qubit, by angles that no circuit has a reason to share.
    Scrambling,
}

pub(super) struct BranchJob {
    pub compiled: Arc<CompiledJob>,
    /// The expression node behind each column, unless the caller brings the columns and this picks one of those.
    pub symbols: Vec<u32>,
}

impl Jobs {
    pub fn new(code: DynamicCode) -> Self {
        Self {
            live_qubits: code.demand(1).live_qubits,
            code: Box::new(code),
            compiled: Mutex::default(),
            pieces: Mutex::default(),
        }
    }

    pub(super) fn piece(&self, key: &PieceKey) -> Arc<NoisyPiece> {
        if let Some(piece) = lock(&self.pieces).get(key) {
            return piece.clone();
        }
        let piece = Arc::new(self.code.piece(key.0, key.1.clone()));
        remember(&self.pieces, key.clone(), piece)
    }

    pub(super) fn get(&self, key: JobKey) -> Arc<BranchJob> {
        if let Some(job) = lock(&self.compiled).get(&key) {
            return job.clone();
        }
        let job = Arc::new(self.build(&key));
        remember(&self.compiled, key, job)
    }

    fn build(&self, key: &JobKey) -> BranchJob {
        let gate = |name, angles: &[Angle], qubit: Qubit| standard(name, angles, &[qubit], &[]);
        let (mut job, mut symbols) = (Job::default(), Vec::new());
        match &key.gates {
            JobGates::None => {}
            JobGates::Segment(segment, qubits) => {
                (job, symbols) = job_of(&self.code.segments.list[*segment].gates, qubits)
            }
            JobGates::Piece(piece, qubits) => (job, symbols) = job_of(&self.piece(piece).gates, qubits),
            JobGates::Weighing(factors, qubits) => {
                (job, symbols) = job_of(&weighing(factors, self.code.qubits as Qubit), qubits)
            }
            JobGates::Scrambling => job.gates.extend((0..key.qubits as Qubit).map(|qubit| {
                let wobble = |rate: f64| (rate * f64::from(qubit + 1)).sin();
                gate("u3", &[1.5 + 0.4 * wobble(1.7), 0.0, 3.0 * wobble(2.9)].map(Angle::Constant), qubit)
            })),
        }
        job.gates.splice(..0, bits(key.flipped).map(|qubit| gate("x", &[], qubit.into())));
        let JobKey { qubits, initial, invariant, .. } = *key;
        let job = Job { qubits, initial, invariant, readout: key.readout.clone(), ..job };
        BranchJob { compiled: Arc::new(CompiledJob::new(Arc::new(job))), symbols }
    }

    /// A guess at the calls of a run, from one walk through the instructions in which every measurement doubles
    /// the branches. `None` if there are no gates that a device could run, or a chain leaves a GPU nothing to gain.
    pub fn outlook(&self, batch: usize, shots: Option<u64>, noise: &BoundNoise) -> Option<Outlook> {
        if self.code.chain.is_some() {
            return None;
        }
        let most = batch as f64 * shots.map_or(super::MAX_EXACT_BRANCHES as f64, |shots| shots as f64);
        let (mut live, mut rows) = (BitSet::from_iter(self.code.prepared.iter().copied()), batch as f64);
        let (mut total, mut calls, mut heaviest) = (0.0, 0.0, None::<(f64, JobKey)>);
        'walk: for (at, instruction) in self.code.instructions.iter().enumerate() {
            match instruction {
                FlatInstruction::Gates(segment)
                    if segment.permutation.is_none() || segment.touched.ones().any(|it| live.get(it)) =>
                {
                    let cuts = noise.cuts(at);
                    for cut in cuts.iter().map(Some).chain(cuts.is_empty().then_some(None)) {
                        let key = cut.map(|cut| (segment.number, cut.gates.clone()));
                        let piece = key.as_ref().map(|key| self.piece(key));
                        let (gates, touched) = piece
                            .as_ref()
                            .map_or((&segment.gates, &segment.touched), |it| (&it.gates, &it.touched));
                        live.add(touched);
                        let qubits: Vec<Qubit> = live.ones().take(MAX_STATE_QUBITS + 1).collect();
                        let width = qubits.len();
                        if width > MAX_STATE_QUBITS {
                            break 'walk;
                        }
                        let rows = cut.map_or(rows, |cut| rows.max(batch as f64 * cut.rows));
                        let cost = gates.len() as f64 * (width as f64).exp2();
                        (total, calls) =
                            (total + rows * cost, calls + (rows / rows_at_once(width) as f64).ceil());
                        if heaviest.as_ref().is_none_or(|(most, _)| cost > *most) {
                            let invariant = piece.map(|piece| piece.invariant()).unwrap_or_default();
                            let gates = match key {
                                Some(key) => JobGates::Piece(key, qubits),
                                None => JobGates::Segment(segment.number, qubits),
                            };
                            heaviest =
                                Some((cost, JobKey { qubits: width, gates, invariant, ..JobKey::default() }));
                        }
                    }
                }
                FlatInstruction::Measure { qubit, .. } if live.get(*qubit) => {
                    live.set(*qubit, false);
                    rows = (2.0 * rows).min(most);
                }
                _ => {}
            }
        }
        let (cost, key) = heaviest.filter(|_| total > 0.0)?;
        Some(Outlook { compiled: self.get(key).compiled.clone(), rows: total / calls / cost, calls })
    }
}

/// Keeps what was compiled, unless another thread was quicker.
pub(crate) fn remember<K: Hash + Eq, V>(
    known: &Mutex<FxHashMap<K, Arc<V>>>,
    key: K,
    value: Arc<V>,
) -> Arc<V> {
    let mut known = lock(known);
    if known.len() >= MOST_JOBS {
        known.clear();
    }
    known.entry(key).or_insert(value).clone()
}

/// Gates after which the X of a fresh qubit has the expectation of a product of any observables along the axes of
/// these factors. Each has two columns: its values where its Pauli is 1, and where it is -1.
fn weighing(factors: &[(Qubit, Factor)], fresh: Qubit) -> Vec<Gate> {
    let mut gates = vec![standard("h", &[], &[fresh], &[])];
    for (&(qubit, factor), column) in factors.iter().zip((0..).step_by(2)) {
        let to_z: &[&str] = match factor {
            Factor::X => &["h"],
            Factor::Y => &["sdg", "h"],
            Factor::Z | Factor::P0 | Factor::P1 => &[],
        };
        gates.extend(to_z.iter().map(|name| standard(name, &[], &[qubit], &[])));
        gates.extend([false, true].map(|value| {
            let controls = [Control { qubit: fresh, value: true }, Control { qubit, value }];
            Gate::scale(Angle::Symbol(column + u32::from(value)), &controls)
        }));
    }
    gates
}

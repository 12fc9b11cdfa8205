//! Takes branches through one call on their device.

use std::rc::Rc;
use std::sync::Arc;

use smallvec::smallvec;

use super::ExactRun;
use super::branch::{DeviceRows, ExactBranch, KeptRows, RowPart, live_in};
use super::gathering::{Gathering, LinkedRows, selection};
use super::jobs::{ExactJob, ExactKey};
use crate::backend::{Answer, Call, Reads, Rows, Start};
use crate::compile::dynamic::Segment;
use crate::ir::circuit::Qubit;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::output::Factor;
use crate::ir::job::{Invariant, MAX_STATE_QUBITS, ObservableTerm, Precision, Readout};
use crate::runtime::density::{NodeNumbers, outer_products};
use crate::support::bits::BitSet;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::memory;

/// A call, as much of it as is needed to make it again.
pub(super) struct ExactCall {
    pub job: Arc<ExactJob>,
    /// It has no sources if the call starts from `prepare`s.
    pub gathering: Gathering,
}

/// A call that is about to be made.
pub(super) struct PlannedCall {
    pub call: ExactCall,
    /// The rows of each source.
    pub inputs: Vec<Option<Rc<DeviceRows>>>,
    pub qubits: Vec<Qubit>,
}

/// A job's columns, each with one number for all samples or one for each.
pub(super) struct SampleColumns {
    pub columns: Vec<Vec<f64>>,
    /// In a density matrix's job, what they were computed from.
    pub nodes: Option<NodeNumbers>,
}

impl ExactRun<'_> {
    /// The one branch of the circuit's start.
    pub(super) fn start(&mut self) -> Result<ExactBranch> {
        let (code, mut branch) = (&self.jobs.code, ExactBranch::start());
        self.bound.check_prepares(&code.prepares)?;
        if code.prepared.is_empty() {
            return Ok(branch);
        }
        let (qubits, trainable) = (code.prepared.clone(), &self.jobs.trainable);
        let initial_gradient = self.bound.prepared_nodes(&code.prepares).any(|node| trainable[node as usize]);
        let key =
            ExactKey { initial: qubits.len(), is_prepared: true, initial_gradient, ..ExactKey::default() };
        let job = self.job(ExactKey { readout: self.weight_readout(), ..key }, &qubits)?;
        let gathering = Gathering { blocks: 1, ..Gathering::default() };
        let kept =
            self.keep(PlannedCall { call: ExactCall { job, gathering }, inputs: Vec::new(), qubits })?;
        branch.parts = smallvec![RowPart::whole(&kept, 0)];
        Ok(branch)
    }

    /// Applies gates, if there are any. Afterwards each branch is one block of the same rows, which it gives.
    pub(super) fn advance(
        &mut self,
        gates: Option<&Segment>,
        branches: &mut Vec<ExactBranch>,
    ) -> Result<Rc<KeptRows>> {
        self.drop_idle_qubit(branches);
        let (qubits, initial) = self.qubits_for(branches, gates, &BitSet::default());
        // Density matrices that differ only in qubits which join the state are added up on the way.
        let joined = |(at, branch): (usize, &ExactBranch)| {
            let mut record = branch.record.clone();
            qubits[..initial].iter().for_each(|qubit| record.ones.set(*qubit, false));
            (record, at)
        };
        let (mut records, is_mixed): (Vec<_>, _) =
            (branches.iter().enumerate().map(joined).collect(), self.jobs.code.is_mixed);
        if is_mixed {
            records.sort();
        }
        let groups: Vec<_> = records.chunk_by(|a, b| is_mixed && a.0 == b.0).collect();
        let blocks = groups
            .iter()
            .enumerate()
            .flat_map(|(block, group)| group.iter().map(move |(_, at)| (*at, block)));
        let key = ExactKey { initial, readout: self.weight_readout(), ..ExactKey::default() };
        let planned =
            self.plan(blocks.map(|(at, block)| (&branches[at], block)), gates, (qubits, key), false)?;
        let kept = self.keep(planned)?;
        let advanced = |(block, group): (usize, &&[(_, usize)])| ExactBranch {
            record: Clone::clone(&group[0].0),
            parts: smallvec![RowPart::whole(&kept, block)],
            iterations: group.iter().map(|(_, at)| branches[*at].iterations).min().unwrap_or(0),
        };
        let advanced: Vec<_> = groups.iter().enumerate().map(advanced).collect();
        *branches = advanced;
        Ok(kept)
    }

    /// Takes out the qubit that a call was given because it had none.
    pub(super) fn drop_idle_qubit(&self, branches: &mut [ExactBranch]) {
        let (idle, is_mixed) = (self.jobs.code.idle_qubit, self.jobs.code.is_mixed);
        for branch in branches.iter_mut().filter(|it| it.parts.iter().any(|part| part.holds(idle))) {
            if let Some(without) = branch.traced(idle, (!is_mixed).then_some(Factor::P0), is_mixed) {
                *branch = without;
            }
        }
    }

    /// The qubits of a call, and how many of them come first and start from the branches' states. Those rise, and
    /// include the `listed`. The others are 0 in every branch.
    pub(super) fn qubits_for(
        &self,
        branches: &[ExactBranch],
        gates: Option<&Segment>,
        listed: &BitSet,
    ) -> (Vec<Qubit>, usize) {
        let touched = || gates.iter().flat_map(|segment| segment.touched.ones());
        let is_set = |qubit: &Qubit| branches.iter().any(|branch| branch.record.ones.get(*qubit));
        let mut initial = live_in(branches);
        initial.add(listed);
        touched().filter(is_set).for_each(|qubit| initial.set(qubit, true));
        let mut qubits: Vec<Qubit> = initial.ones().collect();
        let count = qubits.len().max(1);
        qubits.extend(touched().filter(|qubit| !initial.get(*qubit)));
        if qubits.is_empty() {
            qubits.push(self.jobs.code.idle_qubit);
        }
        (qubits, count)
    }

    /// Each branch comes with the block that it adds to. The key lacks what the other arguments say.
    pub(super) fn plan<'b>(
        &mut self,
        branches: impl Iterator<Item = (&'b ExactBranch, usize)>,
        gates: Option<&Segment>,
        (qubits, key): (Vec<Qubit>, ExactKey),
        is_read: bool,
    ) -> Result<PlannedCall> {
        self.check_width(qubits.len())?;
        let sizes = (self.samples.len(), self.jobs.code.is_mixed);
        let (gathering, kept) = Gathering::new(branches, &qubits[..key.initial], sizes, is_read)?;
        let initial_gradient = gathering.sources.iter().any(|source| source.call.is_some());
        let gates = gates.map(|segment| (segment.number, qubits.clone()));
        let job = self.job(ExactKey { gates, initial_gradient, ..key }, &qubits)?;
        let inputs = kept.iter().map(|kept| Some(kept.as_ref()?.rows.clone())).collect();
        Ok(PlannedCall { call: ExactCall { job, gathering }, inputs, qubits })
    }

    /// Makes a call, whose `reads` count the numbers of the job before a density matrix has changed it.
    pub(super) fn call(
        &mut self,
        (call, inputs): (&ExactCall, &[Option<Rc<DeviceRows>>]),
        columns: &SampleColumns,
        reads: Reads<'_>,
        keeps: bool,
    ) -> Result<Answer> {
        let ExactCall { job, gathering } = call;
        let (samples, rows) = (self.samples.len(), gathering.blocks * self.samples.len());
        self.work.spend(&job.compiled, rows)?;
        let (own, mut weights) = (job.compiled.job(), Vec::new());
        let (entries, trace) = (own.readout.width(), Invariant::trace(own.qubits));
        let mut reads = reads;
        if let Some((density, cotangent)) = job.density.as_ref().zip(reads.cotangent) {
            weights = memory::filled(rows, entries, 0.0, "the cotangent")?;
            let each = weights.chunks_mut(entries).enumerate();
            each.for_each(|(row, weights)| density.readout.add_weights(cotangent.row(row), trace, weights));
        }
        reads.cotangent = reads
            .cotangent
            .map(|it| if job.density.is_some() { Rows { data: &weights, width: entries } } else { it });

        let varying = columns.columns.iter().filter(|column| column.len() > 1).count();
        memory::check(8 * varying as u128 * rows as u128, "the angles of the batch")?;
        let tiled =
            |column: &Vec<f64>| if column.len() > 1 { column.repeat(gathering.blocks) } else { Vec::new() };
        let tiled: Vec<Vec<f64>> = columns.columns.iter().map(tiled).collect();
        let columns = columns.columns.iter().zip(&tiled);
        let columns: Vec<&[f64]> =
            columns.map(|(own, tiled)| if tiled.is_empty() { &own[..] } else { tiled }).collect();

        let (prepared, selected);
        let start = if gathering.sources.is_empty() {
            let amplitudes = self.prepared()?;
            let states = Rows { data: &amplitudes, width: 1 << self.jobs.code.prepared.len() };
            prepared = if job.density.is_some() { outer_products(states)? } else { amplitudes };
            Start::Upload(Rows { data: &prepared, width: 1 << own.initial })
        } else {
            let linked = inputs.iter().enumerate().map(|(source, rows)| LinkedRows {
                rows: rows.as_deref(),
                gathering,
                source,
            });
            selected = selection(&Vec::from_iter(linked), (gathering.blocks, samples), false)?;
            Start::Select(&selected)
        };
        let call = Call { batch: rows, columns: &columns, reads, keeps, monitor: &self.watch };
        let mut answer = self.engine.run_on(self.device, &job.compiled, (start, &call), self.log)?;
        if let Some(density) = job.density.as_ref().filter(|_| reads.readout) {
            let found = std::mem::take(&mut answer.readout);
            found.chunks(entries).for_each(|row| density.readout.read(row, trace, &mut answer.readout));
        }
        Ok(answer)
    }

    pub(super) fn columns(&self, job: &ExactJob) -> Result<SampleColumns> {
        let (bound, code) = (self.bound, &self.jobs.code);
        bound.check_finite(job.symbols.iter().copied())?;
        let least = least_strength(self.engine.precision());
        let column = |node: &u32| {
            // A loop drops the branches that have no weight, and would lose their slopes by a strength of 0 or 1.
            let is_nudged = job.has_channels && code.has_loops && self.jobs.trainable[*node as usize];
            let adjusted = |number: f64| match () {
                () if !code.is_mixed => job.compiled.modest(number),
                () if is_nudged && (0.0..=1.0).contains(&number) => number.clamp(least, 1.0 - least),
                () => number,
            };
            let samples = if bound.shared(*node).is_some() { &self.samples[..1] } else { &self.samples[..] };
            samples.iter().map(|sample| adjusted(bound.number(Angle::Symbol(*node), *sample))).collect()
        };
        let columns: Vec<Vec<f64>> = job.symbols.iter().map(column).collect();
        let Some(density) = &job.density else { return Ok(SampleColumns { columns, nodes: None }) };
        let nodes = NodeNumbers::new(density, &columns)?;
        Ok(SampleColumns { columns: nodes.columns(density), nodes: Some(nodes) })
    }

    /// The amplitudes that the `prepare`s give each sample, or all of them.
    pub(super) fn prepared(&self) -> Result<Vec<C64>> {
        self.bound.prepared_states(&self.jobs.code.prepares, self.samples.iter().copied())
    }

    fn keep(&mut self, PlannedCall { call, inputs, qubits }: PlannedCall) -> Result<Rc<KeptRows>> {
        let (is_mixed, columns) = (self.jobs.code.is_mixed, self.columns(&call.job)?);
        let mut answer =
            self.call((&call, &inputs), &columns, Reads { readout: is_mixed, ..Reads::default() }, true)?;
        let (units, samples) = (call.gathering.units.clone(), self.samples.len());
        let suited_units = if self.jobs.code.postselects {
            units.suited(&answer.norms, (samples, is_mixed))
        } else {
            units.clone()
        };
        let squared_norms = std::mem::take(&mut answer.norms);
        let weights = if is_mixed { std::mem::take(&mut answer.readout) } else { squared_norms.clone() };
        let rows = DeviceRows::of(answer)?;
        let bytes = memory::state_bytes(
            weights.len(),
            call.job.compiled.job().qubits,
            self.engine.precision().amplitude_bytes(),
        );
        let call = self.tape.as_mut().and_then(|tape| tape.add_kept(call, &inputs, (&rows, bytes)));
        Ok(Rc::new(KeptRows { rows, call, qubits, weights, squared_norms, units, suited_units, samples }))
    }

    /// A state vector's norm comes with every answer.
    fn weight_readout(&self) -> Readout {
        let trace = self.jobs.code.is_mixed.then(ObservableTerm::default);
        Readout { terms: trace.into_iter().collect(), ..Readout::default() }
    }

    fn job(&mut self, key: ExactKey, qubits: &[Qubit]) -> Result<Arc<ExactJob>> {
        self.check_width(qubits.len())?;
        let jobs = self.jobs;
        self.log.compiling(|| jobs.get(ExactKey { qubits: qubits.len(), ..key }))
    }

    pub(super) fn check_width(&self, qubits: usize) -> Result<()> {
        let bits = self.jobs.code.index_bits(qubits);
        if bits > MAX_STATE_QUBITS { Err(self.engine.too_wide(bits)) } else { Ok(()) }
    }
}

impl DeviceRows {
    /// What a call has kept.
    pub fn of(answer: Answer) -> Result<Rc<Self>> {
        let states =
            answer.states.ok_or_else(|| Error::Internal("a call did not keep its states".to_owned()))?;
        Ok(Rc::new(Self { states, factors: answer.factors }))
    }
}

/// A strength that changes results about as much as rounding does, and yet gives what it causes a weight.
fn least_strength(precision: Precision) -> f64 {
    if precision == Precision::F32 { 2.5e-7 } else { 1e-13 }
}

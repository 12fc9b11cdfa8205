//! Takes one row through the epochs, and reads it.

use std::sync::Arc;

use super::compiled::CompiledEpoch;
use super::rank::{RankCall, RankStart};
use super::substate::{QubitPositions, SubState};
use super::unexpected;
use crate::backend::{Answer, Reads, RowSource, Selection, Start, Summand};
use crate::ir::distributed::{Exchange, follow};
use crate::ir::job::{Condition, Invariant};
use crate::ir::plan::SweepStep;
use crate::runtime::devices::dispatch::Loaded;
use crate::support::bits::low_bits;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;
use crate::support::memory;

/// A row on its way through the epochs.
pub(super) struct EpochWalk {
    pub psi: SubState,
    /// One for each epoch so far.
    pub visits: Vec<EpochVisit>,
    pub checkpoints: Vec<Option<SubState>>,
}

/// How an epoch ran, which is how it is undone and run again.
pub(super) struct EpochVisit {
    /// The wires that its exchange swapped.
    pub pairs: Vec<(u8, u8)>,
    /// Those of psi after that exchange.
    pub placement: QubitPositions,
    pub factor: C64,
    /// `None` on a rank that holds no part.
    pub job: Option<Arc<CompiledEpoch>>,
    pub loaded: Option<Loaded>,
    /// The passes of the epochs before it.
    pub first_pass: usize,
}

/// What an epoch does to psi before its passes.
#[derive(Clone, Copy)]
enum EpochStart {
    /// Psi has no memory yet, and is the state 0.
    Growth,
    /// As in [`Start::Project`], on wires.
    Projection(Condition, f64),
}

const UNCHANGED: EpochStart = EpochStart::Projection(Condition::ALWAYS, 1.0);

impl RankCall<'_> {
    /// The final state, and all of the answer but its gradients.
    pub(super) fn forward(&mut self, start: &mut RankStart<'_>) -> Result<(EpochWalk, Answer)> {
        let (plan, reads) = (&self.epochs.plan, self.call.reads);
        let (psi, mut opening) = self.begin(start)?;
        let checkpoints = (0..plan.sweep.checkpoints).map(|_| None).collect();
        let grows = matches!(opening, EpochStart::Growth);
        let mut walk = EpochWalk { psi, visits: Vec::new(), checkpoints };
        // This rank's part of the readout, and then of the squared norm.
        let mut sums =
            memory::filled(1, usize::from(reads.readout) * self.epochs.width + 1, 0.0, "the outputs")?;
        for step in &plan.sweep.forward {
            match *step {
                SweepStep::Apply(epoch) => {
                    self.enter(epoch, &mut walk, grows)?;
                    self.apply(
                        epoch,
                        &mut walk,
                        std::mem::replace(&mut opening, UNCHANGED),
                        Some(&mut sums),
                    )?;
                }
                SweepStep::Save { checkpoint, .. } if reads.differentiates() => {
                    self.save(checkpoint, &mut walk)?
                }
                _ => {}
            }
        }
        let own_norm = sums[sums.len() - 1];
        let mut readout = self.ranks.sum(sums)?;
        let norm = readout.pop().unwrap_or_default();
        self.check_soundness(norm, &readout)?;
        let divisor = self.epochs.invariant.divisor(norm);
        readout.iter_mut().for_each(|number| *number /= divisor);
        let mut answer = Answer { norms: vec![norm], readout, ..Answer::default() };
        if reads.draws.is_some() || reads.top > 0 {
            (answer.draws, answer.top) = self.search(&mut walk, own_norm, divisor)?;
        }
        if reads.state {
            answer.amplitudes = self.final_state(&walk.psi, divisor.sqrt().recip())?;
        }
        Ok((walk, answer))
    }

    fn begin(&mut self, start: &mut RankStart<'_>) -> Result<(SubState, EpochStart)> {
        let plan = &self.epochs.plan;
        let planned = || QubitPositions { local: plan.local, positions: plan.first_positions(&[]) };
        Ok(match start {
            RankStart::Upload(_) if plan.grows() => {
                (SubState { states: None, placement: planned(), factor: C64::ONE }, EpochStart::Growth)
            }
            RankStart::Upload(_) if plan.initial == 0 => (self.upload(&[C64::ONE], planned())?, UNCHANGED),
            RankStart::Upload(rows) => (self.upload(rows.row(self.row), planned())?, UNCHANGED),
            RankStart::Select(selection) => {
                let positions = plan.first_positions(&self.global_already(selection)?);
                let (wires, placement) =
                    (Vec::from_iter(0..plan.initial as u8), QubitPositions { local: plan.local, positions });
                (self.select((selection, C64::ONE), &wires, (placement, C64::ONE))?, UNCHANGED)
            }
            RankStart::Project(rows, condition, factor) => {
                (rows.pop().ok_or_else(unexpected)?, EpochStart::Projection(*condition, *factor))
            }
        })
    }

    /// The wires that are global in the row's first summand, each with its bit of the rank.
    fn global_already(&self, selection: &Selection<'_>) -> Result<Vec<(u8, usize)>> {
        let Some(summand) = selection.row(self.row).iter().find(|it| it.factor != C64::ZERO) else {
            return Ok(Vec::new());
        };
        let Some(SubState { placement, .. }) = self.source(selection, summand)? else {
            return Ok(Vec::new());
        };
        let bit =
            |qubit: u8| usize::from(placement.positions[usize::from(qubit)]).checked_sub(placement.local);
        Ok(selection.sources[summand.source]
            .carried
            .iter()
            .filter_map(|&(from, to)| Some((to, bit(from)?)))
            .collect())
    }

    /// Makes the exchange before an epoch, and finds this rank's job in it.
    fn enter(&mut self, epoch: usize, walk: &mut EpochWalk, grows: bool) -> Result<()> {
        let (epochs, rank, globals) = (self.epochs, self.ranks.rank(), walk.psi.placement.globals());
        let own = &epochs.plan.epochs[epoch];
        // A state from an earlier call has its own global wires.
        let wanted = if epoch == 0 && globals & own.local_wires() == 0 { globals } else { own.globals };
        let pairs = Vec::from_iter(Exchange::between(globals, wanted).into_iter().flat_map(Exchange::pairs));
        if grows && epoch == 1 && epochs.plan.fork().is_some() {
            walk.psi.placement.swap(&pairs);
        } else {
            self.exchange(&mut walk.psi, &pairs)?;
        }
        let placement = walk.psi.placement.clone();
        let job = placement.is_held_by(rank).then(|| epochs.job(epoch, (&placement.positions, rank), grows));
        let loaded = walk.visits.iter().filter_map(|visit| visit.loaded.as_ref());
        let first_pass =
            loaded.filter(|_| self.log.profiling).map(|it| it.executable.plan().passes.len()).sum();
        walk.visits.push(EpochVisit {
            pairs,
            placement,
            factor: walk.psi.factor,
            job,
            loaded: None,
            first_pass,
        });
        Ok(())
    }

    /// Runs an epoch that psi has been through before.
    pub(super) fn repeat(&mut self, epoch: usize, walk: &mut EpochWalk) -> Result<()> {
        self.exchange(&mut walk.psi, &walk.visits[epoch].pairs)?;
        self.apply(epoch, walk, UNCHANGED, None)
    }

    pub(super) fn save(&mut self, checkpoint: usize, walk: &mut EpochWalk) -> Result<()> {
        walk.checkpoints[checkpoint] = None;
        walk.checkpoints[checkpoint] = Some(self.copy(&walk.psi, C64::ONE)?);
        Ok(())
    }

    fn apply(
        &mut self,
        epoch: usize,
        walk: &mut EpochWalk,
        opening: EpochStart,
        sums: Option<&mut [f64]>,
    ) -> Result<()> {
        let (EpochWalk { psi, visits, .. }, rank) = (walk, self.ranks.rank());
        let EpochVisit { job: Some(job), loaded, factor: sign, first_pass, .. } = &mut visits[epoch] else {
            return Ok(());
        };
        let is_first = self.epochs.plan.acting_rank(0, (&psi.placement.positions, rank), epoch == 0) == 0;
        let one = Summand { source: 0, row: 0, from: 0, to: 0, factor: f64::from(is_first).into() };
        let sources = vec![RowSource { states: None, carried: Vec::new() }];
        let zero = Selection { sources, summands: vec![one], summands_in_a_row: 1 };
        let start = match opening {
            EpochStart::Growth => Start::Select(&zero),
            EpochStart::Projection(condition, factor) => {
                let (condition, local) =
                    (condition.moved(&psi.placement.positions), low_bits(psi.placement.local));
                let factor = factor * f64::from(condition.within(!local).holds(psi.placement.start_of(rank)));
                let states = psi.states.take().ok_or_else(unexpected)?;
                Start::Project { states, condition: condition.within(local), factor }
            }
        };
        let is_last = epoch + 1 == self.epochs.plan.epochs.len();
        let readout = sums.is_some() && self.call.reads.readout && job.compiled.job().readout.width() > 0;
        let reads = Reads { readout, omits_norms: !is_last, ..Reads::default() };
        self.log.first_pass = *first_pass;
        let answer = self.launch((&job.compiled, loaded), start, reads, true)?;
        self.steps.0 += 1;

        let states = answer.states.ok_or_else(unexpected)?;
        follow(&mut psi.placement.positions, states.layout());
        (psi.states, psi.factor) = (Some(states), *sign * answer.factors.first().ok_or_else(unexpected)?);
        if let Some(sums) = sums {
            let sign = job.sign_of_readout(*sign);
            job.places
                .iter()
                .zip(answer.readout)
                .for_each(|((place, own), number)| sums[place] += sign * own * number);
            sums[sums.len() - 1] = answer.norms[0];
        }
        Ok(())
    }

    /// No device sees the whole state, so its invariant is checked here.
    fn check_soundness(&self, norm: f64, readout: &[f64]) -> Result<()> {
        let (plan, invariant) = (&self.epochs.plan, self.epochs.invariant);
        let square = match (invariant, readout.first()) {
            (Invariant::Trace, Some(trace)) => (trace / Invariant::trace(plan.qubits)).powi(2),
            (Invariant::Trace, None) => 1.0,
            _ => norm,
        };
        if invariant == Invariant::None
            || invariant.allows(square, plan.epochs.iter().map(|it| 2 * it.elements.len()).sum())
        {
            return Ok(());
        }
        Err(Error::Device(format!(
            "the devices gave a wrong result: their state has the squared norm {square}, not 1"
        )))
    }
}

//! The adjoint method on a distributed state: psi and lambda go back through the epochs, and through their exchanges.

use super::forward::{EpochVisit, EpochWalk};
use super::rank::RankCall;
use super::substate::SubState;
use super::unexpected;
use crate::backend::{Answer, Reads, Rows, Start};
use crate::ir::job::Condition;
use crate::ir::plan::SweepStep;
use crate::support::bits::{low_bits, move_bits};
use crate::support::error::Result;
use crate::support::linalg::{C64, add};

impl RankCall<'_> {
    /// Adds the row's gradients to its answer, and gives those of the initial amplitudes if the call keeps them.
    pub(super) fn differentiate(
        &mut self,
        mut walk: EpochWalk,
        answer: &mut Answer,
    ) -> Result<Option<SubState>> {
        let (plan, reads) = (&self.epochs.plan, self.call.reads);
        let like_psi = (walk.psi.placement.clone(), walk.psi.factor);
        // Lambda is divided by a scale, which keeps it within the range of `f32`.
        let (mut lambda, weights, scale) = match reads.cotangent_states {
            Some(seeds) => {
                let (weight, scale) = seeds.seed(self.row, C64::ONE);
                (self.select((seeds, weight), &plan.wires, like_psi)?, Vec::new(), scale)
            }
            None => {
                let cotangent = reads.cotangent.unwrap_or(Rows::NONE);
                let (row, scale) = (cotangent.row(self.row), cotangent.scale(self.row));
                (
                    self.zeros(like_psi.0, like_psi.1)?,
                    row.iter().map(|weight| weight / scale).collect(),
                    scale,
                )
            }
        };
        let mut gradients = vec![0.0; plan.columns.len()];
        for step in &plan.sweep.backward {
            match *step {
                SweepStep::Apply(epoch) => self.repeat(epoch, &mut walk)?,
                SweepStep::Save { checkpoint, .. } => self.save(checkpoint, &mut walk)?,
                SweepStep::Restore { checkpoint, for_probes, .. } => {
                    walk.psi.states = None;
                    let saved = walk.checkpoints[checkpoint].as_ref().ok_or_else(unexpected)?;
                    walk.psi = self.copy(saved, if for_probes { -C64::I } else { C64::ONE })?;
                }
                SweepStep::Undo(epoch) => {
                    let (visit, mut pair) = (&mut walk.visits[epoch], [&mut walk.psi, &mut lambda]);
                    add(&mut gradients, &self.undo(visit, &mut pair, &weights)?);
                    for state in pair.into_iter().filter(|_| epoch > plan.first_backward) {
                        self.exchange(state, &visit.pairs)?;
                    }
                }
            }
        }
        drop(walk);
        let factor = scale / self.epochs.invariant.divisor(answer.norms[0]);
        answer.column_gradients = self.ranks.sum(gradients)?.iter().map(|it| factor * it).collect();
        if !plan.initial_gradient {
            return Ok(None);
        }
        lambda.placement = lambda.placement.of(0..plan.initial as u8);
        if !self.call.keeps {
            let gradients = self.whole(&lambda, 1.0)?.widened();
            answer.initial_gradients = gradients.iter().map(|it| 2.0 * factor * it).collect();
            return Ok(None);
        }
        answer.factors.push((2.0 * factor).into());
        answer.gradient_norms = self.trim(&mut lambda).and_then(|norm| self.ranks.sum(vec![norm]))?;
        Ok(Some(lambda))
    }

    /// Undoes an epoch's passes, and gives this rank's part of each column's gradient.
    fn undo(
        &mut self,
        visit: &mut EpochVisit,
        pair: &mut [&mut SubState; 2],
        weights: &[f64],
    ) -> Result<Vec<f64>> {
        let mut gradients = Vec::new();
        if let (Some(job), [Some(psi), Some(lambda)]) =
            (&visit.job, pair.each_mut().map(|it| it.states.as_mut()))
        {
            let sign = job.sign_of_readout(visit.factor);
            let weight =
                |(place, own): (usize, f64)| weights.get(place).map_or(0.0, |weight| sign * own * weight);
            let data = &Vec::from_iter(job.places.iter().map(weight));
            let reads = Reads { cotangent: Some(Rows { data, width: data.len() }), ..Reads::default() };
            let start = Start::Undo([psi, lambda]);
            self.log.first_pass = visit.first_pass;
            gradients =
                self.launch((&job.compiled, &mut visit.loaded), start, reads, false)?.column_gradients;
        }
        self.steps.0 += 1;
        pair.iter_mut()
            .for_each(|state| (state.placement, state.factor) = (visit.placement.clone(), visit.factor));
        Ok(gradients)
    }

    /// Clears what does not belong to the state, and gives the squared norm of what is left.
    fn trim(&mut self, state: &mut SubState) -> Result<f64> {
        let placement = &state.placement;
        let Some(states) = state.states.take().filter(|_| placement.is_held_by(self.ranks.rank())) else {
            return Ok(0.0);
        };
        let mask =
            low_bits(placement.local) & !move_bits(low_bits(placement.positions.len()), &placement.positions);
        let start = Start::Project { states, condition: Condition { mask, value: 0 }, factor: 1.0 };
        let answer = self.launch((&self.epochs.holder, &mut None), start, Reads::default(), true)?;
        state.states = answer.states;
        Ok(answer.norms[0])
    }
}

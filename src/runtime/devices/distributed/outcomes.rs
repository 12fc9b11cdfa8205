//! Basis states of a distributed state: draws from their distribution, and the likeliest.

use super::forward::EpochWalk;
use super::rank::RankCall;
use super::unexpected;
use crate::backend::{Answer, Reads, Rows, Start};
use crate::support::bits::{inverse, move_bits};
use crate::support::error::Result;

/// Those that were drawn, and the likeliest with their probabilities.
type BasisStates = (Vec<u64>, Vec<(u64, f64)>);

impl RankCall<'_> {
    /// A draw goes to the rank in whose part of the total probability it falls.
    pub(super) fn search(
        &mut self,
        walk: &mut EpochWalk,
        own_norm: f64,
        divisor: f64,
    ) -> Result<BasisStates> {
        let (plan, Reads { draws, top, .. }, rank) = (&self.epochs.plan, self.call.reads, self.ranks.rank());
        let norms = self.ranks.gather(own_norm)?;
        let (before, total): (f64, f64) = (norms[..rank].iter().sum(), norms.iter().sum());
        let points = draws.map_or(&[][..], |draws| draws.row(self.row));
        // Whatever rounding leaves over goes to the last rank that can take it.
        let bound = |rank: usize| match norms[rank..].iter().any(|norm| *norm > 0.0) {
            true => {
                let reached: f64 = norms[..rank].iter().sum();
                points.partition_point(|point| point * total < reached)
            }
            false if rank == 0 => 0,
            false => points.len(),
        };
        let within = |point: &f64| ((point * total - before) / own_norm).max(0.0).min(1f64.next_down());
        let own = Vec::from_iter(points[bound(rank)..bound(rank + 1)].iter().map(within));

        let (mut found, visit) = (Answer::default(), walk.visits.last_mut().ok_or_else(unexpected)?);
        if let Some(job) = visit.job.as_ref().filter(|_| !own.is_empty() || top > 0) {
            let draws = (!own.is_empty()).then(|| Rows { data: &own, width: own.len() });
            let start = Start::Resume(walk.psi.states.take().ok_or_else(unexpected)?);
            found = self.launch(
                (&job.compiled, &mut visit.loaded),
                start,
                Reads { draws, top, ..Reads::default() },
                true,
            )?;
            walk.psi.states = found.states.take();
        }
        // The job counts its qubits by the positions that they had when it started.
        let qubits = inverse(&visit.placement.of(plan.wires.iter().copied()).positions);
        let named = |index: u64| move_bits(index | visit.placement.start_of(rank), &qubits);
        let likeliest = found.top.iter().map(|&(index, probability)| (named(index), probability / divisor));
        let own: BasisStates = (found.draws.into_iter().map(named).collect(), likeliest.collect());
        self.ranks.reduce(own, |(mut draws, mut likeliest), more| {
            draws.extend(more.0);
            likeliest.extend(more.1);
            likeliest.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            likeliest.truncate(top);
            (draws, likeliest)
        })
    }
}

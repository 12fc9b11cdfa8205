//! The values of a plan's angles for the samples in one state.

use crate::ir::plan::{AngleId, Plan};
use crate::support::linalg::C64;

#[derive(Clone, Copy)]
pub(crate) struct Angles<'a> {
    pub plan: &'a Plan,
    /// Each has one number for all samples, or one for each.
    pub columns: &'a [&'a [f64]],
    pub first_sample: usize,
    /// Whether each lane is a sample of its own.
    pub per_lane: bool,
}

impl Angles<'_> {
    /// Whether the angle differs from lane to lane.
    pub fn varies(&self, angle: AngleId) -> bool {
        let terms = &self.plan.angles[angle as usize].value.terms;
        self.per_lane && terms.iter().any(|(column, _)| self.columns[*column as usize].len() > 1)
    }

    pub fn value(&self, angle: AngleId, lane: usize) -> f64 {
        self.plan.angles[angle as usize].value.evaluate(|column| self.column(column, lane))
    }

    pub fn global_phase(&self, lane: usize) -> f64 {
        self.plan.global_phase.evaluate(|column| self.column(column, lane))
    }

    /// The factor that the passes leave out of each of the first samples.
    pub fn phases(&self, samples: usize) -> impl Iterator<Item = C64> {
        let first = C64::cis(self.global_phase(0));
        let varies = self.plan.global_phase.terms.iter().any(|term| self.columns[term.0 as usize].len() > 1);
        (0..samples)
            .map(move |lane| if varies && lane > 0 { C64::cis(self.global_phase(lane)) } else { first })
    }

    /// Lanes past the end of the batch repeat its last sample.
    fn column(&self, column: u32, lane: usize) -> f64 {
        let column = self.columns[column as usize];
        column[(self.first_sample + lane).min(column.len() - 1)]
    }
}

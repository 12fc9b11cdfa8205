//! The values of a plan's angles for the samples in one state.

use super::circle::cosines_and_sines;
use super::code::MOST_LANES;
use crate::ir::plan::{AngleId, Linear, Plan};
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

    /// In the first lane.
    pub fn value(&self, angle: AngleId) -> f64 {
        self.plan.angles[angle as usize].value.evaluate(|column| self.column(column, 0))
    }

    pub fn global_phase(&self, lane: usize) -> f64 {
        self.plan.global_phase.evaluate(|column| self.column(column, lane))
    }

    /// The value of a form in each of the first lanes.
    #[inline(always)]
    pub fn in_lanes(&self, form: &Linear, values: &mut [f64]) {
        values.fill(form.constant);
        for &(column, weight) in &form.terms {
            let (weight, numbers) = (f64::from(weight), self.columns[column as usize]);
            match numbers.get(self.first_sample..self.first_sample + values.len()) {
                Some(own) => values.iter_mut().zip(own).for_each(|(value, own)| *value += weight * own),
                None => (0..)
                    .zip(&mut *values)
                    .for_each(|(lane, value)| *value += weight * self.column(column, lane)),
            }
        }
    }

    /// The factor that the passes leave out of each of the first samples.
    pub fn phases(&self, samples: usize) -> impl Iterator<Item = C64> + use<> {
        let form = &self.plan.global_phase;
        let count =
            if form.terms.iter().any(|term| self.columns[term.0 as usize].len() > 1) { samples } else { 1 };
        let [mut angles, mut cosines, mut sines] = [[0.0; MOST_LANES]; 3];
        self.in_lanes(form, &mut angles[..count]);
        cosines_and_sines(&angles[..count], &mut cosines[..count], &mut sines[..count]);
        (0..samples).map(move |lane| C64::new(cosines[lane.min(count - 1)], sines[lane.min(count - 1)]))
    }

    /// Lanes past the end of the batch repeat its last sample.
    fn column(&self, column: u32, lane: usize) -> f64 {
        let column = self.columns[column as usize];
        column[(self.first_sample + lane).min(column.len() - 1)]
    }
}

//! Postselections can make a probability smaller than any float, and one branch far lighter than another. So each row
//! has its own *unit*: the base-2 logarithm of the probability that a weight of 1 stands for.

use std::rc::Rc;

/// Units are multiples of this, so that rows are seldom scaled, and then without rounding.
const STEP: f64 = 8.0;
/// The most that a row is scaled up by. Only a row of zeros meets it, and must stay finite in f32. Its gradient
/// needs the true scale, which stays on the host.
const LARGEST_SCALE: f64 = 1e30;
const LARGEST_SCALE_BACKWARDS: f64 = 1e280;

/// One for each row, or none while all are 0.
#[derive(Clone, Default)]
pub(super) struct RowUnits(Option<Rc<[f64]>>);

impl RowUnits {
    pub fn new(units: Vec<f64>) -> Self {
        Self(units.iter().any(|unit| *unit != 0.0).then(|| units.into()))
    }

    pub fn are_zero(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn get(&self, row: usize) -> f64 {
        self.0.as_ref().map_or(0.0, |units| units[row])
    }

    /// The units that suit rows with these squared norms. A row of zeros may still have a slope, so it keeps its
    /// distance from the heaviest row of its sample.
    pub fn suited(&self, norms: &[f64], (samples, is_mixed): (usize, bool)) -> Self {
        let fall = |norm: f64| (norm.log2() / if is_mixed { 2.0 } else { 1.0 } / STEP).trunc() * STEP;
        let mut units: Vec<f64> =
            norms.iter().enumerate().map(|(row, norm)| self.get(row) + fall(*norm)).collect();
        for sample in 0..samples {
            let rows = || (sample..norms.len()).step_by(samples);
            let heaviest =
                rows().filter(|row| norms[*row] > 0.0).max_by(|a, b| units[*a].total_cmp(&units[*b]));
            let common = heaviest.map_or(0.0, |row| fall(norms[row]));
            rows().filter(|row| norms[*row] == 0.0).for_each(|row| units[row] = self.get(row) + common);
        }
        Self::new(units)
    }
}

/// What amplitudes are multiplied by, to go from one unit to another.
#[inline]
pub(super) fn scale(from: f64, to: f64, is_mixed: bool, is_backwards: bool) -> f64 {
    let largest = if is_backwards { LARGEST_SCALE_BACKWARDS } else { LARGEST_SCALE };
    if from == to { 1.0 } else { ((from - to) * if is_mixed { 1.0 } else { 0.5 }).exp2().min(largest) }
}

//! exp(-i angle/2 H) as a polynomial in H, and its gradients.

use super::eigenbasis;
use super::vectors::{AngleSink, Combined, LegCalls};
use crate::compile::sums::SumGate;
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::output::Term;
use crate::ir::job::Precision;
use crate::support::error::{Error, Result};
use crate::support::limits;
use crate::support::linalg::{C64, Eigen};
use crate::support::series::{NewtonPoints, quadrature};

/// The most phase that one polynomial covers. Beyond it the degree grows almost in proportion.
const LONGEST_PHASE: f64 = 32.0;
/// The least. Stretching a tiny exponent over the whole interval would drown a tangent qubit's half in rounding.
const SHORTEST_PHASE: f64 = 0.25;
/// A polynomial's derivatives are worst at the ends of its interval, so the spectrum stays away from those.
const MARGIN: f64 = 1.03;

/// From this phase on an eigenbasis is taken if there is one, because a polynomial gathers rounding errors.
const PHASE_FOR_AN_EIGENBASIS: f64 = 500.0;

/// The exponent of each distinct sample, as exp(-i (shift + the sum of each string times its weight)).
struct Exponents<'s> {
    /// Sample after sample.
    weights: Vec<f64>,
    shifts: Vec<f64>,
    /// The largest sum of a sample's weights' sizes.
    phase: f64,
    /// Far below the precision's rounding, so that derivatives are as close.
    tolerance: f64,
    /// Half of each sample's angle.
    times: Vec<f64>,
    eigen: Option<&'s Eigen>,
}

impl<'s> Exponents<'s> {
    fn new(calls: &LegCalls<'_>, sum: &'s SumGate, strings: &[Term]) -> Result<Self> {
        let (mut weights, mut shifts, mut times, mut phase) = (Vec::new(), Vec::new(), Vec::new(), 0f64);
        let mut eigen = None;
        for sample in 0..calls.distinct(sum) {
            let (half, mut shift, mut size) =
                (sign(sum) * calls.number(sum.gate.angles[0], sample) / 2.0, 0.0, 0.0);
            for (term, weight) in strings.iter().zip(&sum.gate.angles[1..]) {
                let mut weight = half * term.weight * calls.number(*weight, sample);
                if term.factors.is_empty() && sum.gate.controls.is_empty() {
                    shift += std::mem::take(&mut weight);
                }
                size += weight.abs();
                weights.push(weight);
            }
            if size > PHASE_FOR_AN_EIGENBASIS {
                eigen = eigenbasis::of(sum, strings)?;
            }
            if size > limits::EVOLUTION_PHASE as f64 && eigen.is_none() || !(size + shift).is_finite() {
                return Err(Error::Value(format!(
                    "an evolution is too long: half its angle times the sum of its weights' sizes is {:e}, and the \
                     limit is {}",
                    size + shift.abs(),
                    limits::EVOLUTION_PHASE
                )));
            }
            shifts.push(shift);
            times.push(half);
            phase = phase.max(size);
        }
        let tolerance = if calls.engine.precision() == Precision::F32 { 1e-10 } else { 1e-17 };
        Ok(Self { weights, shifts, phase, tolerance, times, eigen })
    }

    /// Applies this share of the evolution, which may be negative.
    fn apply(
        &self,
        calls: &mut LegCalls<'_>,
        sum: &SumGate,
        share: f64,
        mut states: Combined,
    ) -> Result<Combined> {
        if let Some(eigen) = self.eigen {
            return eigenbasis::apply(
                calls,
                (sum, eigen),
                |row| share * self.times[row % self.times.len()],
                &states,
            );
        }
        let steps = (share.abs() * self.phase / LONGEST_PHASE).ceil().max(1.0);
        let phase = (MARGIN * share.abs() * self.phase / steps).max(SHORTEST_PHASE);
        let newton = NewtonPoints::new(phase, self.tolerance);
        let (coefficients, count) = (newton.coefficients(phase), sum.gate.angles.len() - 1);
        // The spectrum now lies between -2 and 2. Each row ends with the weight of the identity.
        let scaled = |weight: &f64| 2.0 * share / steps / phase * weight;
        let mut weights: Vec<f64> =
            self.weights.chunks(count).flat_map(|row| row.iter().map(scaled).chain([0.0])).collect();
        for _ in 0..steps as u64 {
            let mut terms = coefficients.iter().zip(newton.points()).rev();
            let mut inner = states.scaled(|_| coefficients[coefficients.len() - 1]);
            terms.next();
            for (coefficient, point) in terms {
                weights.chunks_mut(count + 1).for_each(|row| row[count] = -point);
                inner = calls.product(sum, &weights, &inner)?.plus(states.scaled(|_| *coefficient));
            }
            states = calls.settled(sum, &inner)?;
        }
        Ok(states.scaled(|row| C64::cis(-share * self.shifts[row % self.shifts.len()])))
    }
}

fn sign(sum: &SumGate) -> f64 {
    if sum.gate.inverse { -1.0 } else { 1.0 }
}

pub(super) fn forward(
    calls: &mut LegCalls<'_>,
    sum: &SumGate,
    strings: &[Term],
    psi: Combined,
) -> Result<Combined> {
    Exponents::new(calls, sum, strings)?.apply(calls, sum, 1.0, psi)
}

/// A string's weight has the gradient of a rotation about it, averaged over the evolution. H itself commutes with the
/// evolution, so for the angle alone one point is enough.
pub(super) fn backward(
    calls: &mut LegCalls<'_>,
    sum: &SumGate,
    strings: &[Term],
    (mut psi, mut lambda): (Combined, Combined),
    add: AngleSink<'_>,
) -> Result<(Combined, Combined)> {
    let (exponents, angles) = (Exponents::new(calls, sum, strings)?, &sum.gate.angles);
    let (steps, rule) = match sum.trains_weights {
        true => {
            let steps = (exponents.phase / LONGEST_PHASE).ceil().max(1.0);
            (steps, quadrature((exponents.phase / steps).max(SHORTEST_PHASE), exponents.tolerance))
        }
        false => (1.0, vec![(0.0, 1.0)]),
    };
    let mut undone = 0.0;
    let mut go_back = |calls: &mut LegCalls<'_>, (psi, lambda): (Combined, Combined), to: f64| {
        let share = std::mem::replace(&mut undone, to) - to;
        if share == 0.0 {
            return Ok((psi, lambda));
        }
        Ok((exponents.apply(calls, sum, share, psi)?, exponents.apply(calls, sum, share, lambda)?))
    };
    let points =
        (0..steps as u64).flat_map(|step| rule.iter().map(move |(at, weight)| (step as f64 + at, weight)));
    for (crossing, (at, weight)) in sum.crossing.into_iter().cycle().zip(points) {
        (psi, lambda) = go_back(calls, (psi, lambda), at / steps)?;
        for (row, crossed) in calls.crossed(crossing, &psi, &lambda)?.chunks(strings.len()).enumerate() {
            let number = |angle: Angle| calls.number(angle, row);
            for (place, (term, crossed)) in (1..).zip(strings.iter().zip(crossed)) {
                let by_product = sign(sum) * term.weight * weight / steps * crossed / 4.0;
                add(row, 0, by_product * number(angles[place]));
                add(row, place, by_product * number(angles[0]));
            }
        }
    }
    go_back(calls, (psi, lambda), 1.0)
}

//! Evaluates and differentiates the formulas of derived circuits.

use super::{Adjoints, Bound, GradientSink, Values};
use crate::compile::derive::Formula;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::expr::Angle;
use crate::support::error::{Error, Result};
use crate::support::{interrupt, memory};

impl Formula {
    /// The results, sample after sample. `values` include the extra one.
    pub(crate) fn evaluate(&self, values: &Values<'_>) -> Result<Vec<f64>> {
        let bound = Bound::new(&self.circuit, values, None)?;
        let mut numbers = memory::filled(bound.batch(), self.results.len(), 0.0, "the outputs")?;
        for (at, number) in numbers.iter_mut().enumerate() {
            interrupt::poll_at(at);
            let (sample, result) = (at / self.results.len(), self.results[at % self.results.len()]);
            *number = bound.number(result, sample);
            if !number.is_finite() {
                let place =
                    result.node().map(|node| bound.elements_text(node, sample)).filter(|it| !it.is_empty());
                return Err(Error::Value(format!(
                    "an expression or its derivative gives {number}{}{}; it must be finite, and the amplitudes of a \
                     state must not all be 0",
                    bound.sample_text(sample),
                    place.map(|place| format!(" where {place}")).unwrap_or_default(),
                )));
            }
        }
        Ok(numbers)
    }

    /// The gradients of the `wanted` values, given a weight for each result of each sample.
    pub(crate) fn pull_back(
        &self,
        values: &Values<'_>,
        weights: &[f64],
        wanted: &[bool],
    ) -> Result<Vec<(String, Array)>> {
        let bound = Bound::new(&self.circuit, values, None)?;
        let trainable = self.circuit.exprs.depending_on(|value, _| wanted[value as usize]);
        let mut sink = GradientSink::vjp(&bound, wanted)?;
        memory::check(bound.batch() as u128 * 8 * trainable.len() as u128, "the gradient")?;
        let mut adjoints = Adjoints::new(&mut sink, &trainable, 0..bound.batch());
        for (sample, weights) in weights.chunks(self.results.len().max(1)).enumerate() {
            interrupt::poll();
            let weighted = self.results.iter().copied().zip(weights);
            weighted.for_each(|(result, weight): (Angle, _)| adjoints.add(result, sample, *weight));
        }
        adjoints.flush();
        sink.finish()
    }
}

//! Results that are not linear in the state: variances, and anything after a postselection.

use std::ops::Range;

use super::builder::{Block, Builder};
use crate::ir::circuit::array::Array;
use crate::ir::circuit::named::AUXILIARY;
use crate::ir::circuit::observable::Observable;
use crate::support::error::{Error, Result};
use crate::support::linalg::C64;

/// A postselected outcome less likely than this is rounding error. What follows from it is NaN.
const IMPOSSIBLE: f64 = 1e-12;

/// Gives a builder the outputs that some statistics need, and computes those statistics and their gradients
/// from the outputs. The builder gets no other outputs, and every postselection comes before them.
///
/// It serves the framework adapters of the Python package, and may change in any release.
#[derive(Debug, Default)]
pub struct Statistics {
    /// One for each postselection, which reads 0 in the part of the state that is kept.
    ancillas: Vec<usize>,
    /// The circuit's outputs so far. After a postselection, the first is the probability of the kept part.
    outputs: usize,
    statistics: Vec<Statistic>,
}

#[derive(Debug)]
enum Statistic {
    /// Outputs as they are.
    Outputs(Range<usize>),
    /// The same, for outputs that make up a distribution.
    Distribution(Range<usize>),
    Mean(Moment),
    Variance {
        mean: Moment,
        square: Moment,
    },
}

/// A weighted sum of the outputs from `first` on.
#[derive(Debug)]
struct Moment {
    first: usize,
    weights: Vec<f64>,
}

impl Statistics {
    /// Keeps only the runs in which `qubit` has this value here. It adds a qubit.
    pub fn postselect(&mut self, builder: &mut Builder, qubit: usize, value: bool) -> Result<()> {
        let ancilla = builder.add_qubits(1)?.start;
        self.ancillas.push(ancilla);
        builder.begin(Block::Named {
            name: AUXILIARY.to_owned(),
            qubits: vec![qubit, ancilla],
            whole: true,
        })?;
        let copied = builder.gate("cx", &[], &[qubit, ancilla]);
        let turned = copied.and_then(|()| if value { builder.gate("x", &[], &[ancilla]) } else { Ok(()) });
        builder.end().and(turned)
    }

    /// Adds the expectation of an observable.
    pub fn expect(&mut self, builder: &mut Builder, observable: &Observable) -> Result<()> {
        let first = self.add_expectation(builder, observable)?;
        self.statistics.push(Statistic::Outputs(first..first + 1));
        Ok(())
    }

    /// Adds the variance of an observable.
    pub fn variance(&mut self, builder: &mut Builder, observable: &Observable) -> Result<()> {
        let mut moment = |power: &Observable| -> Result<Moment> {
            Ok(Moment { first: self.add_expectation(builder, power)?, weights: vec![1.0] })
        };
        let (mean, square) = (moment(observable)?, moment(&observable.times(observable)?)?);
        self.statistics.push(Statistic::Variance { mean, square });
        Ok(())
    }

    /// Adds the distribution of `qubits`, the first least significant.
    pub fn probs(&mut self, builder: &mut Builder, qubits: &[usize]) -> Result<()> {
        let first = self.add_probabilities(builder, qubits)?;
        self.statistics.push(Statistic::Distribution(first..first + (1 << qubits.len())));
        Ok(())
    }

    /// Adds the mean or the variance of an observable that has these eigenvalues on the basis states of `qubits`.
    pub fn diagonal(
        &mut self,
        builder: &mut Builder,
        eigenvalues: Vec<f64>,
        qubits: &[usize],
        variance: bool,
    ) -> Result<()> {
        if 1usize.checked_shl(qubits.len() as u32) != Some(eigenvalues.len()) {
            return Err(Error::Value("an observable needs one eigenvalue for each basis state".to_owned()));
        }
        let first = self.add_probabilities(builder, qubits)?;
        let square = Moment { first, weights: eigenvalues.iter().map(|value| value * value).collect() };
        let mean = Moment { first, weights: eigenvalues };
        self.statistics.push(if variance {
            Statistic::Variance { mean, square }
        } else {
            Statistic::Mean(mean)
        });
        Ok(())
    }

    /// Whether the statistics are the circuit's own outputs and state.
    pub fn are_outputs(&self) -> bool {
        self.ancillas.is_empty()
            && self
                .statistics
                .iter()
                .all(|it| matches!(it, Statistic::Outputs(_) | Statistic::Distribution(_)))
    }

    /// The statistics, shaped (batch.., statistics), of outputs shaped (batch.., outputs).
    pub fn evaluate(&self, outputs: &Array) -> Result<Array> {
        let batch = batch(outputs, self.outputs)?;
        let mut found = Vec::new();
        for row in outputs.data().chunks(self.outputs) {
            let scale = self.scale(row);
            for statistic in &self.statistics {
                match statistic {
                    Statistic::Outputs(range) => found.extend(row[range.clone()].iter().map(|it| it * scale)),
                    // Its own sum is the kept probability too, and leaves no rounding in the total.
                    Statistic::Distribution(range) => {
                        let own = &row[range.clone()];
                        let scale = if scale.is_nan() { scale } else { reciprocal(own.iter().sum()) };
                        found.extend(own.iter().map(|it| it * scale));
                    }
                    Statistic::Mean(mean) => found.push(mean.of(row) * scale),
                    Statistic::Variance { mean, square } => {
                        found.push(square.of(row) * scale - (mean.of(row) * scale).powi(2));
                    }
                }
            }
        }
        Array::new([batch, &[self.width()]].concat(), found)
    }

    /// The cotangent of the outputs, from that of the statistics. Both arguments have the same batch axes.
    pub fn pull_back(&self, outputs: &Array, cotangent: &Array) -> Result<Array> {
        if batch(outputs, self.outputs)? != batch(cotangent, self.width())? {
            return Err(Error::Value("the outputs and the cotangent differ in their batch axes".to_owned()));
        }
        let mut pulled = vec![0.0; outputs.data().len()];
        let rows = outputs.data().chunks(self.outputs).zip(cotangent.data().chunks(self.width()));
        for ((row, mut weights), pulled) in rows.zip(pulled.chunks_mut(self.outputs)) {
            let scale = self.scale(row);
            for statistic in &self.statistics {
                let own;
                (own, weights) = weights.split_at(statistic.width());
                match statistic {
                    Statistic::Outputs(range) | Statistic::Distribution(range) => {
                        pulled[range.clone()].copy_from_slice(own)
                    }
                    Statistic::Mean(mean) => mean.pull_back(own[0], pulled),
                    Statistic::Variance { mean, square } => {
                        square.pull_back(own[0], pulled);
                        mean.pull_back(-2.0 * mean.of(row) * scale * own[0], pulled);
                    }
                }
            }
            if !self.ancillas.is_empty() {
                pulled[0] = -scale * pulled.iter().zip(row).map(|(a, b)| a * b).sum::<f64>();
                pulled.iter_mut().for_each(|weight| *weight *= scale);
            }
        }
        Array::new(outputs.shape(), pulled)
    }

    /// The normalised part of a state of all qubits that the postselections keep, without their ancillas.
    pub fn kept_state(&self, state: &[C64]) -> impl Iterator<Item = C64> {
        // The ancillas are the most significant qubits.
        let kept = &state[..state.len().checked_shr(self.ancillas.len() as u32).unwrap_or(0)];
        let scale = reciprocal(kept.iter().map(C64::norm_sqr).sum()).sqrt();
        kept.iter().map(move |amplitude| amplitude * scale)
    }

    fn width(&self) -> usize {
        self.statistics.iter().map(Statistic::width).sum()
    }

    /// What makes one sample's outputs conditional on the postselections.
    fn scale(&self, row: &[f64]) -> f64 {
        if self.ancillas.is_empty() { 1.0 } else { reciprocal(row[0]) }
    }

    fn add_expectation(&mut self, builder: &mut Builder, observable: &Observable) -> Result<usize> {
        match self.projector(builder)? {
            Some(projector) => builder.expect(&observable.times(&projector)?)?,
            None => builder.expect(observable)?,
        }
        self.outputs += 1;
        Ok(self.outputs - 1)
    }

    /// The place of the kept part of the distribution, which comes first.
    fn add_probabilities(&mut self, builder: &mut Builder, qubits: &[usize]) -> Result<usize> {
        self.projector(builder)?;
        builder.probs(&[qubits, &self.ancillas].concat())?;
        let first = self.outputs;
        self.outputs += 1 << (qubits.len() + self.ancillas.len());
        Ok(first)
    }

    /// The projector on the kept part, if anything is postselected. Its expectation becomes the first output.
    fn projector(&mut self, builder: &mut Builder) -> Result<Option<Observable>> {
        if self.ancillas.is_empty() {
            return Ok(None);
        }
        let mut projector = Observable::new();
        projector.add_term(1.0, &"0".repeat(self.ancillas.len()), &self.ancillas)?;
        if self.outputs == 0 {
            builder.expect(&projector)?;
            self.outputs = 1;
        }
        Ok(Some(projector))
    }
}

impl Statistic {
    fn width(&self) -> usize {
        match self {
            Self::Outputs(range) | Self::Distribution(range) => range.len(),
            Self::Mean(_) | Self::Variance { .. } => 1,
        }
    }
}

impl Moment {
    fn of(&self, row: &[f64]) -> f64 {
        self.weights.iter().zip(&row[self.first..]).map(|(weight, output)| weight * output).sum()
    }

    fn pull_back(&self, cotangent: f64, pulled: &mut [f64]) {
        self.weights
            .iter()
            .zip(&mut pulled[self.first..])
            .for_each(|(weight, sum)| *sum += weight * cotangent);
    }
}

fn reciprocal(probability: f64) -> f64 {
    if probability > IMPOSSIBLE { probability.recip() } else { f64::NAN }
}

/// The axes before the last, which must have this length.
fn batch(array: &Array, width: usize) -> Result<&[usize]> {
    match array.shape().split_last() {
        Some((last, batch)) if *last == width && width > 0 => Ok(batch),
        _ => Err(Error::Value(format!("the shape {:?} does not end in {width}", array.shape()))),
    }
}

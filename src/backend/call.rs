//! What one call hands to a back end, and what it gets back.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Monitor, Selection, States};
use crate::ir::job::Precision;
use crate::support::error::Result;
use crate::support::linalg::C64;
use crate::support::memory;

/// Data for each sample, or one row that all samples share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rows<'a, T> {
    pub data: &'a [T],
    pub width: usize,
}

impl<'a, T> Rows<'a, T> {
    pub const NONE: Self = Self { data: &[], width: 0 };

    pub fn is_shared(&self) -> bool {
        self.data.len() == self.width
    }

    pub fn row(&self, sample: usize) -> &'a [T] {
        let start = if self.is_shared() { 0 } else { sample * self.width };
        &self.data[start..start + self.width]
    }

    pub fn slice(self, samples: &Range<usize>) -> Self {
        match self.is_shared() {
            true => self,
            false => Self { data: &self.data[samples.start * self.width..samples.end * self.width], ..self },
        }
    }
}

impl Rows<'_, f64> {
    /// What a sample's weights are divided by, to keep lambda within the range of `f32`. It is never 0.
    pub fn scale(&self, sample: usize) -> f64 {
        self.row(sample).iter().fold(f64::MIN_POSITIVE, |most, weight| most.max(weight.abs()))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// At least 1.
    pub batch: usize,
    /// Each of the job's columns, finite: one number for all samples, or one for each.
    pub columns: &'a [&'a [f64]],
    pub reads: Reads<'a>,
    /// Whether the final states stay on the device. The adjoint method uses them up, so a call with a cotangent
    /// keeps the gradients by the initial amplitudes instead, if the job has them.
    pub keeps: bool,
    pub monitor: &'a dyn Monitor,
}

impl<'a> Call<'a> {
    pub fn columns_of(&self, samples: &Range<usize>) -> Vec<&'a [f64]> {
        self.columns.iter().map(|data| Rows { data, width: 1 }.slice(samples).data).collect()
    }

    /// The same call for some of its samples, which have these columns. It must have no cotangent states.
    pub fn part(&self, samples: &Range<usize>, columns: &'a [&'a [f64]]) -> Self {
        let [cotangent, draws] =
            [self.reads.cotangent, self.reads.draws].map(|rows| Some(rows?.slice(samples)));
        Self { batch: samples.len(), columns, reads: Reads { cotangent, draws, ..self.reads }, ..*self }
    }

    pub fn keeps_states(&self) -> bool {
        self.keeps && !self.reads.differentiates()
    }

    pub fn keeps_gradients(&self, initial_gradient: bool) -> bool {
        self.keeps && self.reads.differentiates() && initial_gradient
    }

    /// For each column, whether each sample has its own number.
    pub fn varying(&self) -> Vec<bool> {
        self.columns.iter().map(|column| column.len() > 1).collect()
    }

    pub fn column(&self, index: u32, sample: usize) -> f64 {
        let column = self.columns[index as usize];
        column[if column.len() == 1 { 0 } else { sample }]
    }
}

/// What to take from the final states. Any combination shares one forward run.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reads<'a> {
    pub readout: bool,
    /// The weight of each number of the readout. The observable that they make is applied to the states,
    /// and the adjoint method gives the gradients of the weighted sum, with the norm taken as constant.
    pub cotangent: Option<Rows<'a, f64>>,
    /// Instead of `cotangent`: for each sample, the gradient g of a real loss by the final amplitudes with their
    /// global phase, so that dL = Re<g|d psi>. The gradients of the columns take that phase as constant.
    pub cotangent_states: Option<&'a Selection<'a>>,
    /// Rising numbers in [0, 1), each of which picks the basis state at that point of the cumulative
    /// distribution. The order of states in it is the back end's own. A state of probability 0 is never picked.
    pub draws: Option<Rows<'a, f64>>,
    /// How many of the likeliest basis states to find.
    pub top: usize,
    pub state: bool,
    /// Lets a distributed state go to the monitor's [sink](Monitor::state_sink) instead of into the answer.
    pub streams: bool,
    /// Lets the answer's norms be wrong, where that saves a sweep. The job's invariant must be none, and nothing but
    /// the readout may be read.
    pub omits_norms: bool,
}

impl Reads<'_> {
    pub fn differentiates(&self) -> bool {
        self.cotangent.is_some() || self.cotangent_states.is_some()
    }

    pub fn is_empty(&self) -> bool {
        !self.readout && !self.differentiates() && self.draws.is_none() && self.top == 0 && !self.state
    }

    /// The host's memory that one sample's answer takes, but for its small parts.
    pub fn answer_bytes(&self, qubits: usize, readout_width: usize, amplitude_bytes: usize) -> u128 {
        let state = u128::from(self.state) * ((amplitude_bytes as u128) << qubits);
        let readout = u128::from(self.readout) * 16 * readout_width as u128;
        state + readout + 48 * (self.top as u128).min(1 << qubits)
    }
}

/// Sample after sample, holding only what was asked for. Indices count the job's qubits, not positions.
#[derive(Default, Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    /// The squared norm of each final state.
    pub norms: Vec<f64>,
    /// `readout.width()` to a sample.
    pub readout: Vec<f64>,
    /// One for each column to a sample. Those that were not wanted are meaningless.
    pub column_gradients: Vec<f64>,
    /// `2^initial` to a sample, if wanted and not kept.
    pub initial_gradients: Vec<C64>,
    /// One index for each draw.
    pub draws: Vec<u64>,
    /// `min(top, 2^qubits)` to a sample: an index and its probability, likeliest first.
    pub top: Vec<(u64, f64)>,
    /// `2^qubits` to a sample, global phase included.
    #[serde(skip)]
    pub amplitudes: Amplitudes,
    /// What the call keeps.
    #[serde(skip)]
    pub states: Option<States>,
    /// What each kept row must be multiplied by to be the true state or gradient. Kept states have these only if
    /// the job's invariant is none.
    pub factors: Vec<C64>,
    /// About the squared norm of each kept gradient, without its factor.
    pub gradient_norms: Vec<f64>,
    /// With cotangent states, the weight of each column in the global phase that the gradients take as constant.
    pub phase_weights: Vec<(u32, f32)>,
    pub traffic: Traffic,
    /// Whether the call also built kernels, so that its time says nothing of the next one's.
    pub is_cold: bool,
}

impl Answer {
    /// By the columns, and by the initial states.
    pub fn gradients(&self) -> (&[f64], &[C64]) {
        (&self.column_gradients, &self.initial_gradients)
    }

    /// The answer for consecutive runs of samples. Their `states` must have been taken.
    pub fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().reduce(Self::followed_by).unwrap_or_default()
    }

    pub fn followed_by(mut self, next: Self) -> Self {
        self.norms.extend(next.norms);
        self.readout.extend(next.readout);
        self.column_gradients.extend(next.column_gradients);
        self.initial_gradients.extend(next.initial_gradients);
        self.factors.extend(next.factors);
        self.gradient_norms.extend(next.gradient_norms);
        self.draws.extend(next.draws);
        self.top.extend(next.top);
        self.traffic += next.traffic;
        // Devices share one precision, so the variants differ only where no amplitudes were asked for.
        match (&mut self.amplitudes, next.amplitudes) {
            (Amplitudes::F32(all), Amplitudes::F32(next)) => all.extend(next),
            (Amplitudes::F64(all), Amplitudes::F64(next)) => all.extend(next),
            _ => {}
        }
        self
    }
}

/// What crossed between the host and a GPU, and between the devices of a distributed state.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Traffic {
    pub uploaded_bytes: u64,
    pub downloaded_bytes: u64,
    pub submissions: u64,
    pub exchanges: u64,
    pub exchanged_bytes: u64,
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, more: Self) {
        self.uploaded_bytes += more.uploaded_bytes;
        self.downloaded_bytes += more.downloaded_bytes;
        self.submissions += more.submissions;
        self.exchanges += more.exchanges;
        self.exchanged_bytes += more.exchanged_bytes;
    }
}

/// Amplitudes in the precision that computed them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Amplitudes {
    /// From a program in f32.
    F32(Vec<num_complex::Complex32>),
    /// From a program in f64.
    F64(Vec<C64>),
}

impl Amplitudes {
    pub(crate) fn zeros(precision: Precision, count: usize, what: &str) -> Result<Self> {
        Ok(match precision {
            Precision::F32 => Self::F32(memory::zeros(count, what)?),
            Precision::F64 => Self::F64(memory::zeros(count, what)?),
        })
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::F32(all) => bytemuck::cast_slice_mut(all),
            Self::F64(all) => bytemuck::cast_slice_mut(all),
        }
    }

    pub(crate) fn widened(self) -> Vec<C64> {
        match self {
            Self::F32(all) => all.iter().map(|it| C64::new(it.re.into(), it.im.into())).collect(),
            Self::F64(all) => all,
        }
    }
}

impl Default for Amplitudes {
    fn default() -> Self {
        Self::F32(Vec::new())
    }
}

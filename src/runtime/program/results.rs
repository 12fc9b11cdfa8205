//! What a call gives back.

use serde::Serialize;

use super::samples::Samples;
use super::saved::SavedStates;
use crate::backend::Amplitudes;
use crate::ir::circuit::array::Array;
use crate::runtime::devices::{Device, Method};
use crate::runtime::profile::Profile;

/// The answer to a [`Request`](crate::Request). What was not asked for is empty.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Results {
    /// The batch axes that the values broadcast to. Lists below have one entry for each sample, row-major.
    pub batch: Vec<usize>,
    /// The batch axes, then the circuit's outputs.
    pub outputs: Option<Array>,
    /// Shaped like the outputs, if those are estimates from trajectories.
    pub standard_errors: Option<Array>,
    /// Each in the shape of the value passed, summed over the axes it was broadcast along.
    pub vjp: Option<Gradients>,
    /// Each has the batch axes, an axis of outputs, and the value's declared shape.
    pub jacobian: Option<Gradients>,
    /// The batch axes, then the outcomes of the listed qubits.
    pub probabilities: Option<Array>,
    /// Shaped like the probabilities, if those are estimates from trajectories.
    pub probability_errors: Option<Array>,
    /// The batch axes, then the rows and the columns of the listed qubits' density matrix.
    pub density_matrix: Option<State>,
    /// The batch axes, then a row and a column for each element of the value.
    pub metric_tensor: Option<Array>,
    /// Bit strings of all qubits with their probabilities, likeliest first.
    pub top: Vec<Vec<(String, f64)>>,
    /// The state vectors.
    pub state: Option<State>,
    /// The shots.
    pub samples: Vec<Samples>,
    /// The final states, if the request [announced](crate::Request::gradients_of) gradients and they fit the budget.
    pub saved: Option<SavedStates>,
    /// How the circuit was simulated.
    pub method: Method,
    /// Why that method was taken, if the circuit has noise.
    pub method_reason: Option<String>,
    /// The size and the time of the work.
    pub stats: Stats,
    /// The devices that ran it, each with the reason.
    pub devices: Vec<Device>,
    /// Where the time went.
    pub profile: Option<Profile>,
}

impl Results {
    /// Takes in a later [part](super::Request::parts) of the same request.
    pub(super) fn add_later_part(&mut self, later: Self) {
        if let Some(reason) = later.method_reason.filter(|_| later.method != self.method) {
            let what = if later.samples.is_empty() { "the state" } else { "the shots" };
            let first = self.method_reason.take().map_or_else(String::new, |first| first + "; ");
            self.method_reason = Some(format!("{first}{what} took {}: {reason}", later.method));
        }
        self.top.extend(later.top);
        for (own, later) in [
            (&mut self.outputs, later.outputs),
            (&mut self.standard_errors, later.standard_errors),
            (&mut self.probabilities, later.probabilities),
            (&mut self.probability_errors, later.probability_errors),
            (&mut self.metric_tensor, later.metric_tensor),
        ] {
            *own = own.take().or(later);
        }
        (self.vjp, self.jacobian) = (self.vjp.take().or(later.vjp), self.jacobian.take().or(later.jacobian));
        self.samples.extend(later.samples);
        self.state = self.state.take().or(later.state);
        self.density_matrix = self.density_matrix.take().or(later.density_matrix);
    }
}

/// The size and the time of one call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The gates of the circuit, before any optimisation.
    pub gates: usize,
    /// The sweeps over a state that applied or undid gates.
    pub passes: usize,
    /// The time spent on optimising, scheduling and starting devices. A repeated request has almost none.
    pub compile_ms: f64,
    /// The rest of the call's time.
    pub run_ms: f64,
    /// The states that were taken forwards through a plan: one for each sample, independent group of qubits and
    /// step of a branch. Gradients that start from saved states add none.
    pub forward_runs: u64,
    /// The states that the adjoint method took backwards.
    pub backward_runs: u64,
    /// The bytes sent to GPUs.
    pub uploaded_bytes: u64,
    /// The bytes fetched from GPUs.
    pub downloaded_bytes: u64,
    /// The lists of commands that GPUs were given.
    pub submissions: u64,
    /// How often devices swapped parts of one state. It is 0 while each state lies on one device.
    pub exchanges: u64,
    /// The bytes that all devices sent in those exchanges.
    pub exchanged_bytes: u64,
}

/// The state vector of each sample, global phase included.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct State {
    /// The batch axes, then 2 to the power of the number of qubits.
    pub shape: Vec<usize>,
    /// Row-major. Qubit `i` is bit `i` of an index.
    pub amplitudes: Amplitudes,
}

/// Gradients by name, in the order of declaration.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Gradients(pub(super) Vec<(String, Array)>);

impl Gradients {
    /// The gradient of the input or param with this name, if it was computed.
    pub fn get(&self, name: &str) -> Option<&Array> {
        self.iter().find(|(own, _)| *own == name).map(|(_, gradient)| gradient)
    }

    /// Each name with its gradient.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Array)> {
        self.0.iter().map(|(name, gradient)| (name.as_str(), gradient))
    }
}

impl IntoIterator for Gradients {
    type Item = (String, Array);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

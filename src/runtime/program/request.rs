//! What one call asks of a program.

use std::hash::{Hash, Hasher};

use crate::backend::{Amplitudes, StatePieces};
use crate::compile::reduce::Needs;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Circuit, Qubit};
use crate::runtime::bind::unknown_name;
use crate::support::error::{Error, Result};
use crate::support::limits::{AMPLITUDE_QUBITS, SHOTS};
use crate::support::memory;

/// Any combination of results, taken from one forward run where that is cheapest.
///
/// ```
/// use qcc::{Circuit, Options, Program, Request, Values};
///
/// let circuit = Circuit::parse("qubits 2; h 0; cx 0, 1; expect Z(0) * Z(1)")?;
/// let program = Program::new(circuit, &Options::new())?;
/// let results = program.run(&Values::new(), &Request::new().outputs().shots(100).seed(1))?;
/// assert!((results.outputs.unwrap().data()[0] - 1.0).abs() < 1e-4);
/// assert_eq!(Vec::from_iter(results.samples[0].counts().into_keys()), ["00", "11"]);
/// # Ok::<(), qcc::Error>(())
/// ```
#[derive(Clone, Copy, Default)]
#[must_use]
pub struct Request<'a> {
    pub(super) outputs: bool,
    pub(super) cotangent: Option<&'a Array>,
    pub(super) jacobian: bool,
    /// What the cotangent weighs.
    pub(super) weighed: Quantity<&'a [usize]>,
    pub(super) gradients_of: Option<&'a [&'a str]>,
    pub(super) directions: &'a [&'a [(&'a str, &'a str)]],
    pub(super) output_shots: Option<u64>,
    pub(super) metric_tensor: Option<&'a str>,
    pub(super) probabilities: Option<&'a [usize]>,
    pub(super) density_matrix: Option<&'a [usize]>,
    pub(super) standard_errors: bool,
    pub(super) top: usize,
    pub(super) state: bool,
    pub(super) state_to: Option<StatePieces<'a>>,
    pub(super) shots: Option<u64>,
    pub(super) bytes_for_a_count: Option<usize>,
    pub(super) seed: Option<u64>,
    pub(super) profile: bool,
    pub(super) progress: Option<&'a dyn Fn(f64) -> bool>,
}

/// What can be differentiated. A density matrix has its qubits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Quantity<Q> {
    #[default]
    Outputs,
    State,
    DensityMatrix(Q),
}

impl Quantity<&[usize]> {
    /// Its real numbers for one sample.
    pub fn width(self, circuit: &Circuit) -> Result<usize> {
        let bits = match self {
            Self::Outputs => return Ok(circuit.outputs()),
            Self::State => circuit.qubits,
            Self::DensityMatrix(qubits) => 2 * qubits.len(),
        };
        memory::check(memory::state_bytes(1, bits, 8), format_args!("a state of {bits} qubits"))?;
        Ok(2 << bits)
    }
}

impl<'a> Request<'a> {
    /// A request for nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for the circuit's `expect` and `probs` outputs.
    pub fn outputs(self) -> Self {
        Self { outputs: true, ..self }
    }

    /// Asks for the gradient of the outputs' sum, weighted by `cotangent`. Its last axis counts the outputs,
    /// and the others broadcast with the batch.
    pub fn vjp(self, cotangent: &'a Array) -> Self {
        Self { cotangent: Some(cotangent), weighed: Quantity::Outputs, ..self }
    }

    /// As [`vjp`](Self::vjp), for a real loss of the state vector, global phase included. The last axis of `cotangent`
    /// has the loss's derivatives by the real and by the imaginary part of each amplitude in turn.
    pub fn state_vjp(self, cotangent: &'a Array) -> Self {
        Self { cotangent: Some(cotangent), weighed: Quantity::State, ..self }
    }

    /// The same for the density matrix of these qubits, whose entries count row by row.
    pub fn density_matrix_vjp(self, qubits: &'a [usize], cotangent: &'a Array) -> Self {
        Self { cotangent: Some(cotangent), weighed: Quantity::DensityMatrix(qubits), ..self }
    }

    /// Makes the outputs, the state, the density matrix and their gradients those of a derivative.
    ///
    /// Each direction names some values, each with a new one that is its tangent and must be passed too. A direction
    /// may move the tangents of earlier ones.
    #[doc(hidden)]
    pub fn along(self, directions: &'a [&'a [(&'a str, &'a str)]]) -> Self {
        Self { directions, ..self }
    }

    /// Asks for the outputs as the means of shots. Terms that measure each qubit in the same basis share these shots,
    /// and every other set of bases gets as many again. Gradients stay exact.
    pub fn sampled_outputs(self, shots: u64) -> Self {
        Self { outputs: true, output_shots: Some(shots), ..self }
    }

    /// Asks for the Fubini-Study metric of the final state by the elements of this input or param.
    pub fn metric_tensor(self, name: &'a str) -> Self {
        Self { metric_tensor: Some(name), ..self }
    }

    /// Asks for the gradient of each output.
    pub fn jacobian(self) -> Self {
        Self { jacobian: true, ..self }
    }

    /// Limits gradients to these inputs and params, which saves the work for the others.
    ///
    /// In a request for outputs alone it announces a VJP or a Jacobian of the same names and values. The final
    /// states then [stay on their device](crate::SavedStates), and that call needs no forward run.
    pub fn gradients_of(self, names: &'a [&'a str]) -> Self {
        Self { gradients_of: Some(names), ..self }
    }

    /// Asks for the distribution of these qubits. The first is the least significant.
    pub fn probabilities(self, qubits: &'a [usize]) -> Self {
        Self { probabilities: Some(qubits), ..self }
    }

    /// Asks for the density matrix of these qubits, with the others traced out. The first is the least significant.
    pub fn density_matrix(self, qubits: &'a [usize]) -> Self {
        Self { density_matrix: Some(qubits), ..self }
    }

    /// Says that the caller will read [`standard_errors`](crate::Results::standard_errors). Outputs that would cost
    /// too much to find exactly may then be estimated from trajectories.
    pub fn standard_errors(self) -> Self {
        Self { standard_errors: true, ..self }
    }

    /// Asks for the likeliest basis states.
    pub fn top(self, count: usize) -> Self {
        Self { top: count, ..self }
    }

    /// Asks for the state vector.
    pub fn state(self) -> Self {
        Self { state: true, ..self }
    }

    /// Asks for the state vector in pieces, so that no rank has to hold a distributed one. `take` gets the shape of
    /// the whole and then each piece in turn, on rank 0 alone. The results have no state.
    pub fn state_to(self, take: &'a dyn Fn(&[usize], &Amplitudes) -> Result<()>) -> Self {
        Self { state: true, state_to: Some(take), ..self }
    }

    /// Asks for shots of the classical registers, or of all qubits if the circuit measures nothing.
    pub fn shots(self, shots: u64) -> Self {
        Self { shots: Some(shots), ..self }
    }

    /// Says that the caller will hold each distinct outcome as text, with this many bytes beside it. Shots whose
    /// counts cannot fit are then refused before they are paired.
    #[doc(hidden)]
    pub fn bytes_for_a_count(self, bytes: usize) -> Self {
        Self { bytes_for_a_count: Some(bytes), ..self }
    }

    /// Makes the shots repeat on the same version of qcc, named device and named kernel tier.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Asks where the time went. Timing each step may slow the run.
    pub fn profile(self) -> Self {
        Self { profile: true, ..self }
    }

    /// During a long run, `hook` is called on the calling thread several times a second, with the share of
    /// the work that is done. If it returns `false` the run stops with [`Error::Interrupted`].
    pub fn progress(self, hook: &'a dyn Fn(f64) -> bool) -> Self {
        Self { progress: Some(hook), ..self }
    }

    /// What it asks, which all ranks must agree on. The seed is no part of that.
    pub(super) fn fingerprint(&self, hasher: &mut impl Hasher) {
        let flags = [self.outputs, self.jacobian, self.standard_errors, self.state, self.state_to.is_some()];
        (flags, self.weighed, self.gradients_of, self.directions, self.metric_tensor).hash(hasher);
        (self.output_shots, self.probabilities, self.density_matrix, self.top, self.shots).hash(hasher);
    }

    pub(super) fn wants_gradients(&self) -> bool {
        self.jacobian || self.cotangent.is_some()
    }

    /// What a request that is one of the [derived parts](Self::take_derived) is about.
    pub(super) fn quantity(&self) -> Quantity<&'a [usize]> {
        match (self.cotangent, self.density_matrix) {
            (Some(_), _) => self.weighed,
            (_, Some(qubits)) => Quantity::DensityMatrix(qubits),
            _ if self.state => Quantity::State,
            _ => Quantity::Outputs,
        }
    }

    pub(super) fn weighs_state(&self) -> bool {
        self.cotangent.is_some() && self.weighed == Quantity::State
    }

    /// Takes out what needs a derived circuit, as requests about one quantity each. `traces` says whether the density
    /// matrix of some qubits is best found from the state vector.
    pub(super) fn take_derived(&mut self, circuit: &Circuit, traces: impl Fn(&[usize]) -> bool) -> Vec<Self> {
        use std::mem::take;
        let Self { seed, directions, gradients_of, standard_errors, .. } = *self;
        let (none, moves) = (Self { seed, directions, ..Self::new() }, !directions.is_empty());
        let (mut sampled, mut outputs, mut weighed) =
            (none, Self { gradients_of, standard_errors, ..none }, none);
        if let Some(shots) = self.output_shots.take() {
            (sampled, self.outputs) = (none.sampled_outputs(shots), false);
        }
        let derives_outputs = moves || !circuit.parts.is_empty();
        if derives_outputs {
            (outputs.outputs, outputs.jacobian) = (take(&mut self.outputs), take(&mut self.jacobian));
        }
        match self.weighed {
            Quantity::Outputs => outputs.cotangent = self.cotangent.take_if(|_| derives_outputs),
            Quantity::State if !moves => {}
            _ => {
                weighed =
                    Self { cotangent: self.cotangent.take(), weighed: self.weighed, gradients_of, ..none }
            }
        }
        let state = Self { state: moves && take(&mut self.state), ..none };
        let matrix =
            Self { density_matrix: self.density_matrix.take_if(|qubits| moves || traces(qubits)), ..none };
        [sampled, outputs, weighed, state, matrix].into_iter().filter(|part| !part.is_empty()).collect()
    }

    /// The parts that need runs of their own, of which there is at least one. With `apart`, outputs, shots and the
    /// state are each a part.
    pub(super) fn parts(&self, apart: bool) -> impl Iterator<Item = Self> {
        let none = Self { seed: self.seed, progress: self.progress, state_to: self.state_to, ..Self::new() };
        let (mut rest, mut basis, mut shots) = (Self { density_matrix: None, ..*self }, none, none);
        if apart {
            (basis.top, basis.state) = (std::mem::take(&mut rest.top), std::mem::take(&mut rest.state));
            (shots.shots, shots.bytes_for_a_count) = (rest.shots.take(), self.bytes_for_a_count);
        }
        let mut weighed = none;
        if self.weighs_state() {
            weighed = Self {
                cotangent: rest.cotangent.take(),
                weighed: self.weighed,
                gradients_of: self.gradients_of,
                ..none
            };
        }
        let parts = [rest, basis, shots, weighed, Self { density_matrix: self.density_matrix, ..none }];
        parts.into_iter().filter(|part| !part.is_empty()).chain(self.is_empty().then_some(*self))
    }

    pub(super) fn is_empty(&self) -> bool {
        let lists = self.probabilities.or(self.density_matrix).is_some();
        !(self.outputs
            || self.wants_gradients()
            || lists
            || self.top > 0
            || self.state
            || self.shots.is_some())
    }

    /// All of the request that decides which jobs run.
    pub(super) fn key(&self, circuit: &Circuit, has_one_state: impl FnOnce() -> bool) -> Result<RequestKey> {
        if let Some(shots) = self.shots.filter(|shots| *shots > SHOTS) {
            return Err(Error::Value(format!("{shots} shots are more than the limit of {SHOTS}")));
        }
        let outputs = self.outputs || self.wants_gradients() && !self.weighs_state();
        if outputs {
            circuit.require_outputs()?;
        }
        let checked = |qubits: Option<&[usize]>, what| {
            qubits.map(|qubits| checked_qubits(circuit, qubits, what)).transpose()
        };
        let needs = Needs {
            outputs,
            probabilities: checked(self.probabilities, "the probabilities")?,
            shots: self.shots.map(|shots| shots.next_power_of_two().max(1024)),
            top: self.top > 0,
            state: self.state || self.weighs_state(),
        };
        let is_lone_state = self.state
            && self.shots.is_none()
            && self.top == 0
            && self.density_matrix.is_none()
            && self.probabilities.is_none();
        let differentiated = self.wants_gradients()
            || self.gradients_of.is_some() && (self.outputs || is_lone_state && has_one_state());
        Ok(RequestKey {
            needs,
            density_matrix: checked(self.density_matrix, "the density matrix")?,
            shows_errors: self.standard_errors,
            gradients: differentiated.then(|| wanted_values(circuit, self.gradients_of)).transpose()?,
        })
    }
}

impl std::fmt::Debug for Request<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Request").finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct RequestKey {
    pub needs: Needs,
    /// A request for one asks for nothing else.
    pub density_matrix: Option<Vec<Qubit>>,
    pub shows_errors: bool,
    /// For each declaration, whether its gradient is wanted.
    pub gradients: Option<Vec<bool>>,
}

impl RequestKey {
    /// For each expression node, whether its gradient is wanted.
    pub fn trainable(&self, circuit: &Circuit) -> Vec<bool> {
        circuit
            .exprs
            .depending_on(|value, _| self.gradients.as_ref().is_some_and(|wanted| wanted[value as usize]))
    }

    /// The circuit's outputs if they are needed, and then the probabilities.
    pub fn outputs(&self, circuit: &Circuit) -> Vec<Output> {
        let own = circuit.outputs.iter().filter(|_| self.needs.outputs).cloned();
        own.chain(self.needs.probabilities.clone().map(Output::Probs)).collect()
    }

    pub fn has_outputs(&self) -> bool {
        self.needs.outputs || self.needs.probabilities.is_some()
    }

    /// Whether it asks for more than one of outputs, the state and shots.
    pub fn is_combined(&self) -> bool {
        let kinds = [self.has_outputs(), self.needs.state || self.needs.top, self.needs.shots.is_some()];
        kinds.into_iter().filter(|is_asked| *is_asked).count() > 1
    }
}

/// For each value, whether it is among these names, if there are any.
pub(super) fn wanted_values(circuit: &Circuit, names: Option<&[&str]>) -> Result<Vec<bool>> {
    let mut wanted = vec![names.is_none(); circuit.values.len()];
    for name in names.unwrap_or_default() {
        let declared = circuit.values.iter().position(|value| {
            value.name == *name || value.element_names.iter().any(|(element, _)| element == name)
        });
        wanted[declared.ok_or_else(|| unknown_name(circuit, name))?] = true;
    }
    Ok(wanted)
}

pub(super) fn checked_qubits(circuit: &Circuit, qubits: &[usize], what: &str) -> Result<Vec<Qubit>> {
    let refuse = |fault: String| Err(Error::Value(format!("cannot give {what}: {fault}")));
    if qubits.len() > AMPLITUDE_QUBITS {
        return refuse(format!("{} qubits are more than the limit of {AMPLITUDE_QUBITS}", qubits.len()));
    }
    for (place, qubit) in qubits.iter().enumerate() {
        if *qubit >= circuit.qubits {
            return refuse(format!("there is no qubit {qubit} in a circuit of {}", circuit.qubits));
        }
        if qubits[..place].contains(qubit) {
            return refuse(format!("qubit {qubit} is listed twice"));
        }
    }
    Ok(qubits.iter().map(|qubit| *qubit as Qubit).collect())
}

//! Chooses the method that answers a request, and compiles the request for it.

use std::borrow::Cow;
use std::sync::Arc;

use super::branching::Branching;
use super::reduced;
use super::request::RequestKey;
use super::statevector::StateVector;
use crate::compile::reduce::{Needs, StaticCircuit};
use crate::ir::channels::{self, Channel};
use crate::ir::circuit::expr::Angle;
use crate::ir::circuit::gate::{Gate, Operator};
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::{Circuit, Instruction};
use crate::runtime::devices::{Engine, Method};
use crate::support::bits::BitSet;
use crate::support::cost;
use crate::support::error::{Error, Result};
use crate::support::memory;
use crate::support::units::{duration, rounded_bytes};

/// For each sample, unless the user says how many.
const USUAL_TRAJECTORIES: u64 = 1000;
/// Exact outputs are worth this long a wait, unless the user has asked for a number of trajectories.
const PATIENCE_SECONDS: f64 = 60.0;

pub(super) struct CompiledRequest {
    /// The circuit that runs, with a noise model's errors in it.
    pub circuit: Arc<Circuit>,
    pub simulation: Simulation,
    pub method: Method,
    pub reason: Option<String>,
}

pub(super) enum Simulation {
    Static(StateVector),
    Dynamic(Branching),
}

impl CompiledRequest {
    pub fn new(circuit: &Arc<Circuit>, key: &RequestKey, engine: &Engine) -> Result<Self> {
        let (mut circuit, mut key) = (circuit.clone(), Cow::Borrowed(key));
        if let Some(model) = &engine.options().noise {
            circuit = Arc::new(model.applied_to(&circuit, key.needs.shots.is_some())?);
        }
        let only_shots = Needs { shots: key.needs.shots, ..Needs::default() };
        if key.needs.shots.is_some()
            && key.needs == only_shots
            && circuit.channels() > 0
            && circuit.shows_registers()
        {
            drop_unread_channels(&mut Arc::make_mut(&mut circuit).body);
        }
        if let Some(qubits) = key.density_matrix.clone() {
            let takes_outputs = reduced::takes_outputs(qubits.len(), circuit.qubits);
            key.to_mut().needs = Needs { outputs: takes_outputs, state: !takes_outputs, ..Needs::default() };
            if takes_outputs {
                Arc::make_mut(&mut circuit).outputs = reduced::string_outputs(&qubits);
            }
        }
        Chooser { circuit, key: &key, engine }.choose()
    }
}

struct Chooser<'a> {
    circuit: Arc<Circuit>,
    key: &'a RequestKey,
    engine: &'a Engine,
}

impl Chooser<'_> {
    fn choose(self) -> Result<CompiledRequest> {
        let (key, named, is_noisy) = (self.key, self.engine.options().method, self.circuit.channels() > 0);
        let wants_matrix = key.density_matrix.is_some();
        let reads_matrix = wants_matrix && key.needs.state;
        let has_state = key.needs.state && !wants_matrix;
        if !(is_noisy || reads_matrix || named == Some(Method::Density) && !has_state) {
            return self.without_noise();
        }
        if named == Some(Method::Trajectories) && !wants_matrix && !has_state {
            return self.trajectories("it has noise".to_owned(), "it was asked for".to_owned());
        }
        let circuit = with_resets_as_channels(&self.circuit);
        let mut unrolled = match StaticCircuit::of(&circuit) {
            Ok(unrolled) => unrolled,
            Err(cause) => return self.dynamic(cause, is_noisy),
        };
        if has_state && unrolled.has_channels() {
            return Err(Error::Circuit(
                "the circuit has noise, so it has no state vector; ask for its density matrix".to_owned(),
            ));
        }
        if (key.needs.outputs || key.needs.probabilities.is_some()) && !wants_matrix {
            unrolled.append_readout_errors();
        }
        unrolled.is_mixed = reads_matrix || named == Some(Method::Density) && !has_state;
        let exact = StateVector::new(&circuit, &unrolled, key, self.engine);
        let reason = match self.needs_exactness() {
            _ if named == Some(Method::Density) => "it was asked for".to_owned(),
            Some(reason) => reason.to_owned(),
            None => match self.weigh(&exact, &unrolled)? {
                (Method::Trajectories, reason) => {
                    return self.trajectories("it has noise".to_owned(), reason);
                }
                (_, reason) => reason,
            },
        };
        let exact = exact?;
        let method = if has_state { Method::Statevector } else { Method::Density };
        let reason = match exact.densities.iter().any(Option::is_some) {
            true => reason,
            false => "it is exact, and here the noise can be applied without a whole matrix".to_owned(),
        };
        Ok(CompiledRequest { circuit, simulation: Simulation::Static(exact), method, reason: Some(reason) })
    }

    fn without_noise(self) -> Result<CompiledRequest> {
        let Self { circuit, key, engine } = self;
        let (simulation, method) = match StaticCircuit::of(&circuit) {
            Ok(unrolled) => {
                (Simulation::Static(StateVector::new(&circuit, &unrolled, key, engine)?), Method::Statevector)
            }
            Err(cause) => {
                (Simulation::Dynamic(Branching::new(&circuit, cause, key, None)?), Method::Branches)
            }
        };
        let options = engine.options();
        let reason = (options.method.is_some() || options.noise.is_some())
            .then(|| "the circuit has no noise".to_owned());
        Ok(CompiledRequest { circuit, simulation, method, reason })
    }

    fn dynamic(self, cause: String, is_noisy: bool) -> Result<CompiledRequest> {
        let refusal = |what: &str| Err(Error::Circuit(format!("the circuit is dynamic ({cause}), {what}")));
        let needs = &self.key.needs;
        match self.key.density_matrix {
            Some(_) if is_noisy || needs.state => refusal("so qcc cannot give this density matrix of it"),
            _ if !is_noisy => self.without_noise(),
            _ if self.engine.options().method == Some(Method::Density) => {
                refusal("so its noise needs the method `trajectories`")
            }
            _ if (needs.outputs || needs.probabilities.is_some()) && !self.may_estimate() => refusal(
                "so under noise its outputs can only be estimated; choose the method `trajectories`, or ask for shots",
            ),
            _ => {
                let reason = format!("the circuit is dynamic ({cause})");
                self.trajectories(cause, reason)
            }
        }
    }

    fn trajectories(self, cause: String, reason: String) -> Result<CompiledRequest> {
        let branching = Branching::new(&self.circuit, cause, self.key, Some(self.count()))?;
        let simulation = Simulation::Dynamic(branching);
        Ok(CompiledRequest {
            circuit: self.circuit,
            simulation,
            method: Method::Trajectories,
            reason: Some(reason),
        })
    }

    fn count(&self) -> u64 {
        self.engine.options().trajectories.unwrap_or(USUAL_TRAJECTORIES)
    }

    fn may_estimate(&self) -> bool {
        self.key.shows_errors || self.engine.options().trajectories.is_some()
    }

    /// Why trajectories will not do, if they will not.
    fn needs_exactness(&self) -> Option<&'static str> {
        let RequestKey { needs, gradients, density_matrix, .. } = self.key;
        match () {
            () if density_matrix.is_some() => Some("the density matrix was asked for"),
            () if gradients.is_some() => Some("only it gives gradients"),
            () if needs.top || needs.state => Some("only it finds the likeliest states"),
            () if (needs.outputs || needs.probabilities.is_some()) && !self.may_estimate() => {
                Some("exact outputs were asked for")
            }
            () => None,
        }
    }

    /// The cheaper method, with the reason.
    fn weigh(&self, exact: &Result<StateVector>, unrolled: &StaticCircuit<'_>) -> Result<(Method, String)> {
        let exact = match exact {
            Ok(exact) => exact,
            Err(Error::Memory { .. }) => {
                return Ok((Method::Trajectories, "no density matrix is that large".to_owned()));
            }
            Err(other) => return Err(other.clone()),
        };
        let widest = exact.compiled.iter().map(|compiled| compiled.job().qubits).max().unwrap_or(0);
        let bytes = memory::state_bytes(1, widest, self.engine.precision().amplitude_bytes());
        let has_matrix = exact.densities.iter().any(Option::is_some);
        if has_matrix && !self.engine.can_hold(bytes) {
            return Ok((
                Method::Trajectories,
                format!("a density matrix would need {}", rounded_bytes(bytes)),
            ));
        }
        let needs = &self.key.needs;
        let estimates = needs.outputs || needs.probabilities.is_some();
        let runs = (needs.shots.unwrap_or(0) + u64::from(estimates) * self.count()) as f64;
        let exact_seconds =
            (0..exact.compiled.len()).map(|part| exact.work(part)).sum::<f64>() * cost::GATE_SECONDS;
        let drawn_seconds =
            trajectories_cost(&self.circuit, unrolled.active_qubits().len(), runs) * cost::GATE_SECONDS;
        let is_patient = estimates && self.engine.options().trajectories.is_none();
        let (own, other) = (time_text(exact_seconds), time_text(drawn_seconds));
        Ok(match () {
            () if exact_seconds <= drawn_seconds.min(1e-3) => {
                (Method::Density, "it is exact, and quick".to_owned())
            }
            () if exact_seconds <= drawn_seconds || !has_matrix => (
                Method::Density,
                format!("it is exact, and should take {own} of CPU time against {other} for trajectories"),
            ),
            () if is_patient && exact_seconds <= PATIENCE_SECONDS => {
                (Method::Density, format!("it is exact, and should take only {own} of CPU time"))
            }
            () => (
                Method::Trajectories,
                format!("they should take {other} of CPU time against {own} for a density matrix"),
            ),
        })
    }
}

fn time_text(seconds: f64) -> String {
    if seconds < 86_400.0 { duration(seconds * 1e3) } else { "days".to_owned() }
}

/// Runs with no error share one state, and every run draws each channel.
fn trajectories_cost(circuit: &Circuit, qubits: usize, runs: f64) -> f64 {
    let (mut gates, mut channels, mut errors) = (0, 0.0, 0.0);
    walk(&circuit.body, &mut |instruction| {
        let Instruction::Gate(gate) = instruction else { return };
        match gate.channel() {
            Some(channel) => (channels, errors) = (channels + 1.0, errors + channel.error_rate(&gate.angles)),
            None => gates += 1,
        }
    });
    let histories = 1.0 - runs * f64::exp_m1(-errors);
    histories
        * (cost::STATE
            + channels * cost::SHOT
            + cost::per_amplitude(gates, 1, 0) * (qubits.min(900) as f64).exp2())
        + runs * cost::SHOT
}

/// Leaves out the channels that come after their qubits' last measurements, as the relaxation of a scheduled circuit's
/// last delays does. They would make the circuit dynamic.
fn drop_unread_channels(body: &mut Vec<Instruction>) {
    let (mut used, mut unread) = (BitSet::default(), BitSet::default());
    for (at, instruction) in body.iter().enumerate().rev() {
        match instruction {
            Instruction::Gate(gate) if gate.channel().is_some() && gate.qubits().all(|it| !used.get(it)) => {
                unread.set(at as u32, true);
            }
            _ => walk(std::slice::from_ref(instruction), &mut |inner| match inner {
                Instruction::Gate(gate) => gate.qubits().for_each(|qubit| used.set(qubit, true)),
                Instruction::Measure { qubit, .. } | Instruction::Reset { qubit } => used.set(*qubit, true),
                _ => {}
            }),
        }
    }
    let mut places = 0..;
    body.retain(|_| places.next().is_some_and(|at| !unread.get(at)));
}

/// On a density matrix a reset is a channel, so it does not make the circuit dynamic.
fn with_resets_as_channels(circuit: &Arc<Circuit>) -> Arc<Circuit> {
    let mut circuit = circuit.clone();
    let is_reset = |instruction: &Instruction| matches!(instruction, Instruction::Reset { .. });
    if let Some(damping) = channels::find("amplitude_damp").filter(|_| circuit.body.iter().any(is_reset)) {
        let (mut used, operator) =
            (vec![false; circuit.qubits], Operator::Channel(Channel::Standard(damping)));
        for instruction in &mut Arc::make_mut(&mut circuit).body {
            match *instruction {
                Instruction::Reset { qubit } if used[qubit as usize] => {
                    *instruction =
                        Instruction::Gate(Gate::new(operator.clone(), &[Angle::Constant(1.0)], &[qubit]));
                }
                Instruction::Gate(ref gate) => gate.qubits().for_each(|qubit| used[qubit as usize] = true),
                Instruction::Prepare(ref prepare) => {
                    prepare.qubits.iter().for_each(|qubit| used[*qubit as usize] = true)
                }
                _ => {}
            }
        }
    }
    circuit
}

//! Chooses the method that answers a request, and compiles the request for it.

use std::borrow::Cow;
use std::sync::Arc;

use super::averaging::{self, Averaging};
use super::branching::{Branching, with_live_qubits};
use super::reduced;
use super::request::RequestKey;
use super::rewrites::{drop_snapshots, drop_unread_channels, has_one_state, with_resets_as_channels};
use super::statevector::StateVector;
use crate::compile::dynamic::exact::ExactCode;
use crate::compile::dynamic::reuse::Reuse;
use crate::compile::dynamic::{Demand, DynamicCode, postselects};
use crate::compile::reduce::{Needs, StaticCircuit};
use crate::ir::circuit::inspect::walk;
use crate::ir::circuit::{Circuit, Instruction};
use crate::ir::job::MAX_STATE_QUBITS;
use crate::ir::noise_model::NoiseModel;
use crate::runtime::devices::{Engine, Method};
use crate::support::cost;
use crate::support::error::{Error, Result};
use crate::support::units::{duration, rounded_bytes};
use crate::support::{limits, memory};

const ASKED: &str = "it was asked for";
/// For each sample, unless the user says how many.
const USUAL_TRAJECTORIES: u64 = 1000;
/// Exact outputs are worth this long a wait, unless the user has asked for a number of trajectories.
const PATIENCE_SECONDS: f64 = 60.0;

/// Qubits are reused only if the whole circuit would take this long, and this much longer than reordering its gates.
const REUSE_SECONDS: f64 = 0.02;
const REUSE_SECONDS_FOR_A_GATE: f64 = 2e-5;

#[cfg(test)]
thread_local! {
    /// Lets tests turn the reuse of qubits on and off.
    pub(crate) static FORCED_REUSE: std::cell::Cell<Option<Reuse>> = const { std::cell::Cell::new(None) };
}

pub(super) struct CompiledRequest {
    /// The circuit that runs, with a noise model's errors in it.
    pub circuit: Arc<Circuit>,
    pub simulation: Simulation,
    pub method: Method,
    pub reason: Option<String>,
    /// If reusing qubits was tried and not taken, how many it left, and whether in a density matrix.
    pub live_qubits: Option<(usize, bool)>,
}

pub(super) enum Simulation {
    Static(StateVector),
    Drawn(Branching),
    Averaged(Box<Averaging>),
    /// Outputs, shots and the state each have their own best way, and must be asked for apart.
    Apart,
}

impl CompiledRequest {
    pub fn new(
        circuit: &Arc<Circuit>,
        model: Option<&NoiseModel>,
        key: &RequestKey,
        engine: &Engine,
    ) -> Result<Self> {
        let (mut circuit, mut key) = (circuit.clone(), Cow::Borrowed(key));
        if let Some(model) = model {
            circuit = Arc::new(model.applied_to(&circuit, key.needs.shots.is_some())?);
        }
        if key.needs.state && key.gradients.is_some() && !key.needs.outputs && !has_one_state(&circuit) {
            return Err(no_single_state());
        }
        if !key.needs.outputs {
            drop_snapshots(&mut circuit);
        }
        if key.needs.shots.is_some()
            && !key.is_combined()
            && circuit.channels() > 0
            && circuit.shows_registers()
        {
            drop_unread_channels(&mut Arc::make_mut(&mut circuit).body);
        }
        if let Some(qubits) = key.density_matrix.clone() {
            let takes_outputs = reduced::takes_outputs(qubits.len(), circuit.qubits)
                || qubits.len() <= limits::STRING_QUBITS
                    && StaticCircuit::of(&with_resets_as_channels(&circuit)).is_err();
            key.to_mut().needs = Needs { outputs: takes_outputs, state: !takes_outputs, ..Needs::default() };
            if takes_outputs {
                reduced::read_strings(Arc::make_mut(&mut circuit), &qubits);
            }
        }
        let reuse = if engine.options().optimize { Reuse::WhereCheaper } else { Reuse::Never };
        #[cfg(test)]
        let reuse = FORCED_REUSE.get().unwrap_or(reuse);
        let mut chooser = Chooser { circuit, key: &key, engine, reuse, live_qubits: None };
        let (simulation, method, reason) =
            chooser.choose().map_err(|error| explained(error, chooser.live_qubits))?;
        let live_qubits = chooser.live_qubits.filter(|_| matches!(simulation, Simulation::Static(_)));
        Ok(Self { circuit: chooser.circuit, simulation, method, reason, live_qubits })
    }
}

pub(super) fn no_single_state() -> Error {
    Error::Circuit(
        "the circuit has noise or is dynamic, so its state vector has no derivatives; differentiate its density matrix"
            .to_owned(),
    )
}

/// Says in a refusal of memory what reusing qubits has left.
pub(super) fn explained(error: Error, live_qubits: Option<(usize, bool)>) -> Error {
    match live_qubits {
        Some((live, in_a_matrix)) => with_live_qubits(error, live, in_a_matrix),
        None => error,
    }
}

/// With the method, and the reason for it.
type ChosenMethod = (Simulation, Method, Option<String>);

const APART: ChosenMethod = (Simulation::Apart, Method::Branches, None);

struct Chooser<'a> {
    circuit: Arc<Circuit>,
    key: &'a RequestKey,
    engine: &'a Engine,
    reuse: Reuse,
    live_qubits: Option<(usize, bool)>,
}

impl Chooser<'_> {
    fn choose(&mut self) -> Result<ChosenMethod> {
        let (key, named, is_noisy) = (self.key, self.engine.options().method, self.circuit.channels() > 0);
        if key.is_combined() && StaticCircuit::of(&self.circuit).is_err() {
            return Ok(APART);
        }
        let wants_matrix = key.density_matrix.is_some();
        let reads_matrix = wants_matrix && key.needs.state;
        let has_state = key.needs.state && !wants_matrix;
        if !(is_noisy || reads_matrix || named == Some(Method::Density) && !has_state) {
            return self.without_noise();
        }
        if named == Some(Method::Trajectories) && !wants_matrix && !has_state {
            return self.trajectories("it has noise".to_owned(), ASKED.to_owned());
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
        if key.has_outputs() && !wants_matrix {
            unrolled.append_readout_errors();
        }
        unrolled.is_mixed = reads_matrix || named == Some(Method::Density) && !has_state;
        let (exact, active) =
            (StateVector::new(&circuit, &unrolled, key, self.engine), unrolled.active_qubits().len());
        // Shots that meet only readout errors are drawn from a state vector, which may be too wide.
        if (key.has_outputs() || !unrolled.has_channels() && !unrolled.is_mixed)
            && let Some(choice) = self.with_reuse(&exact, active)?
        {
            return Ok(choice);
        }
        let has_matrix = exact.as_ref().map_or(true, |exact| exact.densities.iter().any(Option::is_some));
        let size = match &exact {
            Ok(exact) => Some((exact.total_work(), if has_matrix { exact.widest() } else { 0 })),
            Err(Error::Memory { .. }) => None,
            Err(other) => return Err(other.clone()),
        };
        let reason = match self.weigh(size, active) {
            (Method::Trajectories, reason) => return self.trajectories("it has noise".to_owned(), reason),
            (_, reason) if has_matrix => reason,
            _ => "it is exact, and here the noise can be applied without a whole matrix".to_owned(),
        };
        let method = if has_state { Method::Statevector } else { Method::Density };
        self.circuit = circuit.clone();
        Ok((Simulation::Static(exact?), method, Some(reason)))
    }

    fn without_noise(&mut self) -> Result<ChosenMethod> {
        let (circuit, key, options) = (self.circuit.clone(), self.key, self.engine.options());
        let (simulation, method) = match StaticCircuit::of(&circuit) {
            Ok(unrolled) => {
                let whole = StateVector::new(&circuit, &unrolled, key, self.engine);
                if let Some(choice) = self.with_reuse(&whole, 0)? {
                    return Ok(choice);
                }
                (Simulation::Static(whole?), Method::Statevector)
            }
            Err(cause) if key.has_outputs() => {
                let on_matrices = Averaging::on_matrices(&circuit, key, Some(cause), self.mixed_code());
                (Simulation::Averaged(on_matrices.with_branches(&circuit, key)?.into()), Method::Branches)
            }
            Err(cause) if (key.needs.state || key.needs.top) && postselects(&circuit.body) => {
                (Simulation::Averaged(Averaging::for_states(&circuit, key, cause).into()), Method::Branches)
            }
            Err(cause) => (
                Simulation::Drawn(Branching::new(&circuit, Some(cause), (key, self.reuse), None)?),
                Method::Branches,
            ),
        };
        let reason = (options.method.is_some() || options.noise.is_some())
            .then(|| "the circuit has no noise".to_owned());
        Ok((simulation, method, reason))
    }

    /// For a static circuit, a way that reuses qubits, if that is better than simulating it `whole`.
    fn with_reuse(
        &mut self,
        whole: &Result<StateVector>,
        active_qubits: usize,
    ) -> Result<Option<ChosenMethod>> {
        let (circuit, key, engine) = (&self.circuit, self.key, self.engine);
        let (work, whole_fits) = match whole {
            Ok(whole) => (whole.total_work(), self.can_hold(whole.widest())),
            Err(Error::Memory { .. }) => (f64::INFINITY, false),
            Err(_) => return Ok(None),
        };
        let least =
            REUSE_SECONDS.max(REUSE_SECONDS_FOR_A_GATE * circuit.body.len() as f64) / cost::GATE_SECONDS;
        if key.needs.state
            || key.needs.top
            || self.reuse == Reuse::Never
            || work < least && self.reuse != Reuse::Always
        {
            return Ok(None);
        }
        // A GPU is far quicker on one large state, and gains little on many small ones.
        let work = if engine.names_a_gpu() { work / cost::GPU_GAIN } else { work };
        let is_better = |cost: f64, fits: bool| {
            self.reuse.prefers(cost, work) && (fits || !whole_fits) || fits && !whole_fits
        };
        let is_noisy = circuit.channels() > 0;
        if let Some(shots) = key.needs.shots {
            if key.is_combined() && (is_noisy || !whole_fits) {
                return Ok((!whole_fits).then_some(APART));
            }
            let code = DynamicCode::for_shots(circuit, shots, self.reuse)?;
            let Demand { cost, live_qubits } = code.demand(shots);
            let is_taken = code.reuses_qubits && is_better(cost, self.can_hold(live_qubits));
            self.live_qubits = Some((live_qubits, false));
            return Ok(is_taken.then(|| match key.is_combined() {
                true => APART,
                false => (Simulation::Drawn(Branching::for_wide_shots(code)), Method::Branches, None),
            }));
        }
        let code = self.mixed_code();
        let (Demand { cost, live_qubits }, has_room) = (code.demand.total, averaging::fits(engine, &code));
        let (method, reason) = match is_noisy {
            true => self.weigh(Some((cost, code.index_bits(live_qubits))), active_qubits),
            false => (
                Method::Density,
                "it lets finished qubits be traced out, and their places be reused".to_owned(),
            ),
        };
        let is_taken = code.reuses_qubits && method == Method::Density && has_room && is_better(cost, true);
        self.live_qubits = Some((live_qubits, true)).filter(|_| code.reuses_qubits || !is_noisy);
        let averaging = || Averaging::on_matrices(circuit, key, None, code).into();
        Ok(is_taken.then(|| (Simulation::Averaged(averaging()), Method::Density, Some(reason))))
    }

    /// For a dynamic circuit that has noise, or whose density matrix was asked for.
    fn dynamic(&mut self, cause: String, is_noisy: bool) -> Result<ChosenMethod> {
        let refusal = |what: &str| Err(Error::Circuit(format!("the circuit is dynamic ({cause}), {what}")));
        if self.key.density_matrix.is_some() && self.key.needs.state {
            return refusal(&format!(
                "so qcc can give the density matrix of at most {} of its qubits",
                limits::STRING_QUBITS
            ));
        }
        if self.key.has_outputs() {
            let code = self.mixed_code();
            let size = (code.demand.total.cost, code.index_bits(code.demand.total.live_qubits));
            let live_qubits = || {
                Ok::<_, Error>(
                    DynamicCode::for_outputs(&self.circuit, &self.key.outputs(&self.circuit))?
                        .demand(1)
                        .live_qubits,
                )
            };
            return match self
                .weigh(Some(size), if self.needs_exactness().is_some() { 0 } else { live_qubits()? })
            {
                (Method::Trajectories, reason) => self.trajectories(cause, reason),
                (method, reason) => {
                    let averaging = Averaging::on_matrices(&self.circuit, self.key, Some(cause), code);
                    Ok((Simulation::Averaged(averaging.into()), method, Some(reason)))
                }
            };
        }
        match self.engine.options().method {
            _ if !is_noisy => self.without_noise(),
            Some(Method::Density) => refusal("so its noisy shots need the method `trajectories`"),
            _ => {
                let reason = format!("the circuit is dynamic ({cause})");
                self.trajectories(cause, reason)
            }
        }
    }

    fn trajectories(&self, cause: String, reason: String) -> Result<ChosenMethod> {
        let branching =
            Branching::new(&self.circuit, Some(cause), (self.key, self.reuse), Some(self.count()))?;
        Ok((Simulation::Drawn(branching), Method::Trajectories, Some(reason)))
    }

    fn mixed_code(&self) -> ExactCode {
        ExactCode::mixed(&self.circuit, &self.key.outputs(&self.circuit), self.reuse)
    }

    fn can_hold(&self, index_bits: usize) -> bool {
        self.engine.can_hold(self.bytes(index_bits))
    }

    fn bytes(&self, index_bits: usize) -> u128 {
        memory::state_bytes(1, index_bits, self.engine.precision().amplitude_bytes())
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
            () if self.engine.options().method == Some(Method::Density) => Some(ASKED),
            () if density_matrix.is_some() => Some("the density matrix was asked for"),
            () if gradients.is_some() => Some("only it gives gradients"),
            () if needs.top || needs.state => Some("only it finds the likeliest states"),
            () if self.key.has_outputs() && !self.may_estimate() => Some("exact outputs were asked for"),
            () => None,
        }
    }

    /// The better method, with the reason. The exact one has this work and these index bits in its largest density
    /// matrix, unless no job is that large. A trajectory's state has so many qubits.
    fn weigh(&self, exact: Option<(f64, usize)>, qubits: usize) -> (Method, String) {
        if let Some(reason) = self.needs_exactness() {
            return (Method::Density, reason.to_owned());
        }
        let Some((work, index_bits)) = exact.filter(|(_, bits)| *bits <= MAX_STATE_QUBITS) else {
            return (Method::Trajectories, "no density matrix is that large".to_owned());
        };
        if !self.can_hold(index_bits) {
            return (
                Method::Trajectories,
                format!("a density matrix would need {}", rounded_bytes(self.bytes(index_bits))),
            );
        }
        let (estimates, has_matrix) = (self.key.has_outputs(), index_bits > 0);
        let runs = (self.key.needs.shots.unwrap_or(0) + u64::from(estimates) * self.count()) as f64;
        let exact_seconds = work * cost::GATE_SECONDS;
        let drawn_seconds = trajectories_cost(&self.circuit, qubits, runs) * cost::GATE_SECONDS;
        let is_patient = estimates && self.engine.options().trajectories.is_none();
        let (own, other) = (time_text(exact_seconds), time_text(drawn_seconds));
        match () {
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
        }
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

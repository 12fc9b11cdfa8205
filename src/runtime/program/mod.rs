//! The public face of the library: a compiled circuit that can be called.

mod alike;
mod averaging;
mod backward;
mod basis;
mod branching;
mod choice;
mod derivatives;
mod derived;
mod forward;
pub(crate) mod inspect;
pub(crate) mod inspection;
mod jacobian;
mod meter;
mod reduced;
mod request;
mod results;
mod rewrites;
mod samples;
mod saved;
mod statevector;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rand::SeedableRng;
pub use request::Request;
pub use results::{Gradients, Results, State, Stats};
pub use samples::Samples;
pub use saved::SavedStates;

use self::choice::{CompiledRequest, Simulation};
use self::derived::{Derived, DerivedKey};
use self::meter::Meter;
use self::request::RequestKey;
use self::statevector::StateVectorRun;
use crate::ir::channels::Channel;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Circuit, Instruction, Qubit};
use crate::ir::job::Precision;
use crate::ir::noise_model::NoiseModel;
use crate::runtime::bind::{Bound, SymbolicStrengths, Values};

use crate::runtime::devices::{Device, Engine, Log, Options};
use crate::runtime::profile::Profile;
use crate::support::error::{Error, Result};
use crate::support::memory;
use crate::support::recent::Recent;

/// About what finding the jobs of a request takes, their copies of the gates included.
const REDUCTION_BYTES_FOR_A_GATE: u128 = 160;

type CompiledPart<'r> = (Request<'r>, RequestKey, Arc<CompiledRequest>);

/// A circuit that is ready to run, any number of times and from any thread.
///
/// What is simulated depends on what is asked, so each kind of request is compiled on its first use and kept.
///
/// ```
/// use qcc::{Circuit, Options, Program, Values};
///
/// let circuit = Circuit::parse("qubits 1; param t; rx(t) 0; expect Z(0)")?;
/// let program = Program::new(circuit, &Options::new())?;
/// let values = Values::new().with("t", 0.5);
/// assert!((program.expect(&values)?.data()[0] - 0.5f64.cos()).abs() < 1e-4);
/// let gradients = program.vjp(&values, &[1.0].into())?;
/// assert!((gradients.get("t").unwrap().data()[0] + 0.5f64.sin()).abs() < 1e-4);
/// # Ok::<(), qcc::Error>(())
/// ```
pub struct Program {
    circuit: Arc<Circuit>,
    gates: usize,
    strengths: SymbolicStrengths,
    /// Whether it has readout errors, or a model has errors for measurements.
    has_reading_errors: bool,
    has_one_state: OnceLock<bool>,
    /// The programs for its derived circuits share it.
    engine: Arc<Engine>,
    model: Option<NoiseModel>,
    requests: Recent<RequestKey, CompiledRequest>,
    derived: Recent<DerivedKey, Derived>,
    /// Tells ranks that call different programs.
    fingerprint: u64,
}

impl Program {
    /// Fails if an option is wrong or a named device is missing. It opens no GPU and allocates no state.
    ///
    /// With [ranks](Options::ranks), all of them must call it, and it fails if their circuits or options differ.
    pub fn new(circuit: impl Into<Arc<Circuit>>, options: &Options) -> Result<Self> {
        let circuit = circuit.into();
        let make = || Ok(Self::on(circuit.clone(), Engine::new(options)?));
        let Some(ranks) = options.several_ranks() else { return make() };
        ranks.together(|| make().and_then(|mut program| program.agree_on_program(ranks).map(|()| program)))
    }

    pub(crate) fn on(circuit: Arc<Circuit>, engine: Engine) -> Self {
        let model = engine.options().noise.clone();
        model.iter().flat_map(|model| model.warnings(&circuit)).for_each(|warning| engine.warn(warning));
        Self::sharing(circuit, Arc::new(engine), model)
    }

    fn has_one_state(&self) -> bool {
        *self.has_one_state.get_or_init(|| rewrites::has_one_state(&self.circuit))
    }

    fn sharing(circuit: Arc<Circuit>, engine: Arc<Engine>, model: Option<NoiseModel>) -> Self {
        let is_readout_error = |instruction: &Instruction| matches!(instruction, Instruction::Gate(gate) if gate.channel().is_some_and(Channel::is_readout_error));
        let has_reading_errors = model.as_ref().is_some_and(NoiseModel::treats_shots_apart)
            || circuit.body.iter().any(is_readout_error);
        let strengths = SymbolicStrengths::of(&circuit);
        let (gates, (has_one_state, requests, derived)) = (circuit.gates(), Default::default());
        Self {
            gates,
            strengths,
            has_reading_errors,
            has_one_state,
            circuit,
            engine,
            model,
            requests,
            derived,
            fingerprint: 0,
        }
    }

    /// The circuit that it runs.
    pub fn circuit(&self) -> &Circuit {
        &self.circuit
    }

    /// The precision of its amplitudes.
    pub fn precision(&self) -> Precision {
        self.engine.precision()
    }

    /// The devices of the latest run, each with the reason for its use. Before any run, those named.
    pub fn devices(&self) -> Vec<Device> {
        self.engine.latest_devices()
    }

    /// The warnings that have not been taken yet, such as a rerun on the CPU. Each comes once.
    pub fn take_warnings(&self) -> Vec<String> {
        self.engine.take_warnings()
    }

    /// The GPU that `auto` would have taken for a large job, if only f64 has kept that job on the CPU.
    #[doc(hidden)]
    pub fn gpu_for_f32(&self) -> Option<&str> {
        self.engine.gpu_for_f32.get().map(String::as_str)
    }

    /// The outputs: the batch axes, then one number for each `expect` and 2^n for each `probs`.
    pub fn expect(&self, values: &Values<'_>) -> Result<Array> {
        asked(self.run(values, &Request::new().outputs())?.outputs)
    }

    /// The gradient of the outputs' sum weighted by `cotangent`, in the shape of each value passed.
    pub fn vjp(&self, values: &Values<'_>, cotangent: &Array) -> Result<Gradients> {
        asked(self.run(values, &Request::new().vjp(cotangent))?.vjp)
    }

    /// The gradient of each output: the batch axes, the outputs, then each value's declared shape.
    pub fn jacobian(&self, values: &Values<'_>) -> Result<Gradients> {
        asked(self.run(values, &Request::new().jacobian())?.jacobian)
    }

    /// The batch axes, then the distribution of these qubits, the first least significant.
    pub fn probabilities(&self, values: &Values<'_>, qubits: &[usize]) -> Result<Array> {
        asked(self.run(values, &Request::new().probabilities(qubits))?.probabilities)
    }

    /// The state vector of each sample.
    pub fn state(&self, values: &Values<'_>) -> Result<State> {
        asked(self.run(values, &Request::new().state())?.state)
    }

    /// The batch axes, then the density matrix of these qubits, the first least significant.
    pub fn density_matrix(&self, values: &Values<'_>, qubits: &[usize]) -> Result<State> {
        asked(self.run(values, &Request::new().density_matrix(qubits))?.density_matrix)
    }

    /// Shots for each sample. Without a seed they differ from call to call.
    pub fn sample(&self, values: &Values<'_>, shots: u64, seed: Option<u64>) -> Result<Vec<Samples>> {
        let request = Request::new().shots(shots);
        Ok(self.run(values, &seed.map_or(request, |seed| request.seed(seed)))?.samples)
    }

    /// For each sample, the `count` likeliest basis states with their probabilities.
    pub fn top(&self, values: &Values<'_>, count: usize) -> Result<Vec<Vec<(String, f64)>>> {
        Ok(self.run(values, &Request::new().top(count))?.top)
    }

    /// Answers any combination of questions in one call.
    pub fn run(&self, values: &Values<'_>, request: &Request<'_>) -> Result<Results> {
        let Some(ranks) = self.engine.ranks() else { return self.run_watched(values, request) };
        ranks.together(|| {
            let seed = Some(self.agree_on_request(ranks, values, request)?);
            let hook = |done| request.progress.is_none_or(|hook| hook(done)) && ranks.heartbeat().is_ok();
            self.run_watched(values, &Request { seed, progress: Some(&hook), ..*request })
        })
    }

    fn run_watched(&self, values: &Values<'_>, request: &Request<'_>) -> Result<Results> {
        let started = Instant::now();
        let meter = &Meter::new(request.progress, request.state_to, started);
        meter.watch(|| self.answer(values, request, meter, started))
    }

    fn answer(
        &self,
        values: &Values<'_>,
        request: &Request<'_>,
        meter: &Meter<'_>,
        started: Instant,
    ) -> Result<Results> {
        let (engine, mut log) = (&*self.engine, Log::new(request.profile));
        let mut results = self.answer_parts(values, request, meter, &mut log)?;
        results.devices = engine.devices_used(&mut log)?;
        let seconds = started.elapsed().as_secs_f64();
        let (compile_ms, run_ms) = (log.compile_seconds * 1e3, (seconds - log.compile_seconds) * 1e3);
        results.stats = Stats {
            gates: self.gates,
            passes: log.passes,
            compile_ms,
            run_ms,
            forward_runs: log.forward_runs,
            backward_runs: log.backward_runs,
            uploaded_bytes: log.traffic.uploaded_bytes,
            downloaded_bytes: log.traffic.downloaded_bytes,
            submissions: log.traffic.submissions,
            exchanges: log.traffic.exchanges,
            exchanged_bytes: log.traffic.exchanged_bytes,
        };
        results.profile = request
            .profile
            .then(|| Profile::new(engine, &log, started, seconds, results.batch.iter().product()));
        if let Some(take) = request.state_to
            && let Some(state) = results.state.take()
            && engine.ranks().is_none_or(|ranks| ranks.rank() == 0)
        {
            take(&state.shape, &state.amplitudes)?;
        }
        Ok(results)
    }

    fn answer_parts(
        &self,
        values: &Values<'_>,
        request: &Request<'_>,
        meter: &Meter<'_>,
        log: &mut Log,
    ) -> Result<Results> {
        let (mut plain, mut all) = (*request, Vec::new());
        let traces = |qubits: &[usize]| {
            !reduced::takes_outputs(qubits.len(), self.circuit.qubits)
                && self.model.is_none()
                && self.engine.options().method.is_none()
                && self.has_one_state()
        };
        for part in plain.take_derived(&self.circuit, traces) {
            all.push(self.answer_derived(values, &part, meter, log)?);
        }
        if let Some(name) = request.metric_tensor {
            all.push(self.answer_metric(values, name, meter, log)?);
        }
        if all.is_empty() || !plain.is_empty() {
            for part in log.compiling(|| self.compiled_parts(&plain))? {
                all.push(self.answer_plain(values, part, meter, log)?);
            }
        }
        asked(all.into_iter().reduce(|mut all, later| {
            all.add_later_part(later);
            all
        }))
    }

    fn answer_plain(
        &self,
        values: &Values<'_>,
        (part, key, compiled): CompiledPart<'_>,
        meter: &Meter<'_>,
        log: &mut Log,
    ) -> Result<Results> {
        let cotangent =
            part.cotangent.map(|array| part.quantity().width(&self.circuit).map(|width| (array, width)));
        let bound = &Bound::new(&compiled.circuit, values, cotangent.transpose()?)?;
        self.strengths.check(bound)?;
        let (batch, method, method_reason) =
            (bound.shape().to_vec(), compiled.method, compiled.reason.clone());
        let (mut own, call) =
            (Results { batch, method, method_reason, ..Results::default() }, (&*self.engine, bound, log));
        match &key.density_matrix {
            None => compiled.answer(call, meter, (&part, &key), &mut own)?,
            Some(qubits) => {
                own.density_matrix = Some(compiled.density_matrix(call, meter, (qubits, &key))?)
            }
        }
        Ok(own)
    }

    /// Readout errors and those of measurements make outputs, shots and the state itself each see another circuit.
    fn compiled_parts<'r>(&self, request: &Request<'r>) -> Result<Vec<CompiledPart<'r>>> {
        let compiled = |part: Request<'r>| {
            let key = part.key(&self.circuit, || self.has_one_state())?;
            let compiled = self.cached(&key)?;
            if let Simulation::Drawn(branching) = &compiled.simulation {
                branching.check(&part)?;
            }
            Ok((part, key, compiled))
        };
        let parts: Vec<CompiledPart<'r>> =
            request.parts(self.has_reading_errors).map(compiled).collect::<Result<_>>()?;
        match parts[0].2.simulation {
            Simulation::Apart => request.parts(true).map(compiled).collect(),
            _ => Ok(parts),
        }
    }

    fn cached(&self, key: &RequestKey) -> Result<Arc<CompiledRequest>> {
        self.requests.get(key, || {
            memory::check(self.gates as u128 * REDUCTION_BYTES_FOR_A_GATE, "compiling the circuit")?;
            CompiledRequest::new(&self.circuit, self.model.as_ref(), key, &self.engine)
        })
    }
}

impl CompiledRequest {
    fn answer(
        &self,
        (engine, bound, log): (&Engine, &Bound<'_>, &mut Log),
        meter: &Meter<'_>,
        (request, key): (&Request<'_>, &RequestKey),
        results: &mut Results,
    ) -> Result<()> {
        let answered = match &self.simulation {
            Simulation::Static(method) if request.weighs_state() => {
                StateVectorRun { engine, method, bound, meter, log }
                    .state_vjp(key)
                    .map(|found| results.vjp = Some(found))
            }
            Simulation::Static(method) => StateVectorRun { engine, method, bound, meter, log }.answer(
                &self.circuit,
                request,
                key,
                results,
            ),
            Simulation::Drawn(branching) => {
                branching.answer(&self.circuit, (engine, bound, log), meter, request, results)
            }
            Simulation::Averaged(averaging) => {
                averaging.answer(&self.circuit, (engine, bound, log), meter, (request, key), results)
            }
            Simulation::Apart => asked(None),
        };
        answered.map_err(|error| choice::explained(error, self.live_qubits))
    }

    fn density_matrix(
        &self,
        (engine, bound, log): (&Engine, &Bound<'_>, &mut Log),
        meter: &Meter<'_>,
        (qubits, key): (&[Qubit], &RequestKey),
    ) -> Result<State> {
        if let Simulation::Static(method) = &self.simulation
            && !reduced::takes_outputs(qubits.len(), self.circuit.qubits)
        {
            return StateVectorRun { engine, method, bound, meter, log }.density_matrix(qubits);
        }
        let mut strings = Results { batch: bound.shape().to_vec(), ..Results::default() };
        self.answer((engine, bound, log), meter, (&Request::new().outputs(), key), &mut strings)?;
        reduced::of_strings(bound.shape(), qubits.len(), engine.precision(), asked(strings.outputs)?.data())
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("Program");
        fields.field("qubits", &self.circuit.qubits).field("gates", &self.gates).finish_non_exhaustive()
    }
}

fn asked<T>(result: Option<T>) -> Result<T> {
    result.ok_or_else(|| Error::Internal("a run left out what it was asked for".to_owned()))
}

fn generator(seed: Option<u64>) -> Result<basis::Generator> {
    match seed {
        Some(seed) => Ok(basis::Generator::seed_from_u64(seed)),
        None => basis::Generator::try_from_rng(&mut rand::rngs::SysRng)
            .map_err(|error| Error::Io(format!("the system gave no random seed ({error}); pass one"))),
    }
}

/// Sorts rows of the circuit's outputs, followed by the probabilities that were asked for, into `results`.
fn store_outputs(
    circuit: &Circuit,
    (mut rows, width): (Vec<f64>, usize),
    request: &Request<'_>,
    results: &mut Results,
) -> Result<()> {
    let array = |width: usize, data| Array::new([results.batch.as_slice(), &[width]].concat(), data);
    let own = width - request.probabilities.map_or(0, |qubits| 1 << qubits.len());
    let mut distributions = Vec::from_iter((own < width).then_some(own..width));
    let mut end = 0;
    for output in circuit.outputs.iter().take_while(|_| own > 0) {
        end += output.width();
        distributions.extend(matches!(output, Output::Probs(_)).then(|| end - output.width()..end));
    }
    for range in distributions {
        rows.chunks_mut(width).for_each(|row| normalise(&mut row[range.clone()]));
    }
    if own == 0 {
        results.probabilities = Some(array(width, rows)?);
        return Ok(());
    }
    if own < width {
        memory::check(size_of_val(rows.as_slice()) as u128, "the probabilities")?;
        let columns = |range: std::ops::Range<usize>| {
            rows.chunks(width).flat_map(|row| &row[range.clone()]).copied().collect::<Vec<f64>>()
        };
        results.probabilities = Some(array(width - own, columns(own..width))?);
        rows = columns(0..own);
    }
    results.outputs = request.outputs.then(|| array(own, rows)).transpose()?;
    Ok(())
}

/// Removes what rounding has added to a distribution's sum. The exact sum is constant, so gradients stay right.
fn normalise(probabilities: &mut [f64]) {
    probabilities.iter_mut().for_each(|probability| *probability = probability.clamp(0.0, f64::INFINITY));
    // Sums of blocks keep the rounding small for millions of outcomes.
    let total: f64 = probabilities.chunks(1024).map(|block| block.iter().sum::<f64>()).sum();
    let unit = total.max(f64::MIN_POSITIVE).recip();
    probabilities.iter_mut().for_each(|probability| *probability *= unit);
}

//! Answers a request for exact outputs, gradients or the state, where the circuit branches or its qubits are reused.

use num_complex::Complex;

use super::basis::{self, Found};
use super::branching::{check_room, refusal, with_live_qubits};
use super::meter::Meter;
use super::request::{Request, RequestKey};
use super::results::{Gradients, Results, State};
use super::store_outputs;
use crate::backend::{Amplitudes, Reads};
use crate::compile::dynamic::DynamicCode;
use crate::compile::dynamic::exact::ExactCode;
use crate::compile::reduce::Tail;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::output::Output;
use crate::ir::circuit::{Circuit, Qubit};
use crate::ir::job::MAX_STATE_QUBITS;
use crate::runtime::bind::{Bound, GradientSink};
use crate::runtime::branches::{BoundNoise, Jobs, Machine, too_many_branches};
use crate::runtime::density::of_matrix;
use crate::runtime::devices::{Division, Engine, Load, Log, Method};
use crate::runtime::exact::{ExactJobs, ExactRun, FinalStates};
use crate::runtime::ranks::SharedError;
use crate::support::error::{Error, Result};
use crate::support::{cost, memory};

/// Work that takes no time to speak of, for one sample.
const SLIGHT: f64 = 1e-3 / cost::GATE_SECONDS;
/// The share of the density matrices' work that is first spent on branches, in case few of those can happen.
const TRIAL_SHARE: f64 = 0.125;
/// The same under postselection, which costs a density matrix twice as many digits as a state vector.
const TRIAL_SHARE_POSTSELECTED: f64 = 4.0;

pub(super) const FEWER_MATRICES: &str =
    "a density matrix for each value of the live bits costs less than the branches";

#[cfg(test)]
thread_local! {
    /// Lets tests choose between state vectors and density matrices.
    pub(crate) static PREFERS_MATRICES: std::cell::Cell<Option<bool>> = const { std::cell::Cell::new(None) };
}

/// It has at least one of the two kinds of code.
pub(super) struct Averaging {
    /// What makes the circuit dynamic, if anything does.
    pub cause: Option<String>,
    pub pure: Option<ExactJobs>,
    pub mixed: Option<ExactJobs>,
    /// Stands in for the pure code where it can. Its branches merge, and take turns if they do not fit together.
    merging: Option<(Jobs, Vec<Output>)>,
}

/// What one way of answering gave.
struct Averages {
    outputs: Vec<f64>,
    vjp: Option<Gradients>,
    jacobian: Option<Gradients>,
}

type Context<'a, 'b> = (&'a Engine, &'a Bound<'b>, &'a mut Log);

impl Averaging {
    pub fn on_matrices(circuit: &Circuit, key: &RequestKey, cause: Option<String>, code: ExactCode) -> Self {
        Self { cause, pure: None, mixed: Some(ExactJobs::new(code, key.trainable(circuit))), merging: None }
    }

    /// For the state of a circuit that postselects.
    pub fn for_states(circuit: &Circuit, key: &RequestKey, cause: String) -> Self {
        let pure = Some(ExactJobs::new(ExactCode::whole(circuit), key.trainable(circuit)));
        Self { cause: Some(cause), pure, mixed: None, merging: None }
    }

    /// Lets a circuit that has no noise run on state vectors too.
    pub fn with_branches(mut self, circuit: &Circuit, key: &RequestKey) -> Result<Self> {
        let outputs = key.outputs(circuit);
        let code = ExactCode::pure(circuit, &outputs);
        if key.gradients.is_none() && !code.postselects && circuit.snapshots().next().is_none() {
            self.merging = Some((Jobs::new(DynamicCode::for_outputs(circuit, &outputs)?), outputs));
        }
        Ok(Self { pure: Some(ExactJobs::new(code, key.trainable(circuit))), ..self })
    }

    /// The code that is expected to answer a batch.
    pub fn likeliest(&self, engine: &Engine, batch: usize) -> Option<&ExactJobs> {
        let takes_matrices = self.trial_work(engine, batch).is_finite();
        self.mixed.as_ref().filter(|_| takes_matrices).or(self.pure.as_ref())
    }

    pub fn answer(
        &self,
        circuit: &Circuit,
        (engine, bound, log): Context<'_, '_>,
        meter: &Meter<'_>,
        (request, key): (&Request<'_>, &RequestKey),
        results: &mut Results,
    ) -> Result<()> {
        meter.expect(1.0);
        meter.begin(1.0)?;
        if request.state || request.top > 0 {
            return self.states(circuit, (engine, bound, log), meter, request, results).map_err(|error| {
                let what = if request.state { "single state vector" } else { "single state to rank" };
                if is_too_many(&error) {
                    refusal(self.cause.as_deref().unwrap_or_default(), None, what)
                } else {
                    error
                }
            });
        }
        let (trial, mut failure) = (self.trial_work(engine, bound.batch()), None::<Error>);
        let pure = self.pure.as_ref().filter(|_| trial > 0.0).map(|jobs| (jobs, trial));
        let mixed = self.mixed.as_ref().map(|jobs| (jobs, f64::INFINITY));
        let patient = self.pure.as_ref().filter(|_| trial.is_finite()).map(|jobs| (jobs, f64::INFINITY));
        for (jobs, limit) in [pure, mixed, patient].into_iter().flatten() {
            match self.average((jobs, limit), (engine, bound, log), meter, (request, key)) {
                Ok(Averages { outputs, vjp, jacobian }) => {
                    if jobs.code.is_mixed && results.method == Method::Branches {
                        (results.method, results.method_reason) =
                            (Method::Density, Some(FEWER_MATRICES.to_owned()));
                    }
                    (results.vjp, results.jacobian) = (vjp, jacobian);
                    return store_outputs(circuit, (outputs, jobs.code.width), request, results);
                }
                Err(error) if has_another_way(&error) => {
                    engine.agree_to_retry(true)?;
                    failure = failure.or(Some(error).filter(|_| limit.is_infinite()));
                }
                Err(error) => return Err(error),
            }
        }
        let failure = failure.unwrap_or_else(too_many_branches);
        Err(match self.mixed.as_ref().map(|jobs| &jobs.code) {
            Some(code) if code.reuses_qubits || self.pure.is_some() => {
                with_live_qubits(failure, code.demand.total.live_qubits, true)
            }
            _ => failure,
        })
    }

    /// The work that is spent on state vectors, before density matrices are taken.
    fn trial_work(&self, engine: &Engine, batch: usize) -> f64 {
        let (Some(pure), Some(mixed)) = (&self.pure, &self.mixed) else {
            return if self.pure.is_some() { f64::INFINITY } else { 0.0 };
        };
        #[cfg(test)]
        if let Some(matrices) = PREFERS_MATRICES.get() {
            return if matrices { 0.0 } else { f64::INFINITY };
        }
        let [own, other] = [pure, mixed].map(|jobs| jobs.code.demand.cost(batch));
        match () {
            () if own <= other.max(SLIGHT) || !fits(engine, &mixed.code) => f64::INFINITY,
            () if pure.code.postselects => TRIAL_SHARE_POSTSELECTED * other.max(SLIGHT),
            () if other <= SLIGHT * batch as f64 => 0.0,
            () => TRIAL_SHARE * other,
        }
    }

    /// Gives up once it has done the `limit` of work.
    fn average(
        &self,
        (jobs, limit): (&ExactJobs, f64),
        (engine, bound, log): Context<'_, '_>,
        meter: &Meter<'_>,
        (request, key): (&Request<'_>, &RequestKey),
    ) -> Result<Averages> {
        let (code, batch) = (&jobs.code, bound.batch());
        let live = code.demand.total.live_qubits;
        let states = if request.wants_gradients() { 4 } else { 2 };
        let division =
            engine.divide(Load { qubits: code.index_bits(live), states, rows: batch, is_one_call: false });
        if let Some((jobs, outputs)) = self.merging.as_ref().filter(|_| !code.is_mixed) {
            check_room(engine, jobs.live_qubits)?;
            let noise = &BoundNoise::new(&jobs.code, bound, 1)?;
            let outputs = engine.pinned(
                division,
                || jobs.outlook(batch, None, noise),
                log,
                |device, log| {
                    let mut machine = Machine::new((jobs, noise), (engine, device, log), bound, meter);
                    machine.work.limit = limit;
                    machine.average((outputs, code.width), division.samples(batch))
                },
            );
            return pooled(division, outputs.map(|outputs| Averages { outputs, vjp: None, jacobian: None }));
        }
        let wanted = key.gradients.as_deref().unwrap_or_default();
        let mut attempt = |together: usize| {
            check_room(engine, code.index_bits(live))?;
            engine.pinned(
                division,
                || jobs.outlook(batch, together),
                log,
                |device, log| {
                    let mut vjp = request.cotangent.map(|_| GradientSink::vjp(bound, wanted)).transpose()?;
                    let mut jacobian =
                        request.jacobian.then(|| GradientSink::jacobian(bound, wanted)).transpose()?;
                    let mut run = ExactRun::new(jobs, (engine, device, log), bound, meter);
                    run.work.limit = limit;
                    let sinks = &mut Vec::from_iter(vjp.iter_mut().chain(&mut jacobian));
                    let outputs = run.outputs((division.samples(batch), together), sinks)?;
                    let finish = |sink: Option<GradientSink<'_>>| {
                        sink.map(|it| it.finish().map(Gradients)).transpose()
                    };
                    Ok(Averages { outputs, vjp: finish(vjp)?, jacobian: finish(jacobian)? })
                },
            )
        };
        let together = jobs.samples_at_once().min(batch).max(1);
        let found = match attempt(together) {
            Err(Error::Memory { .. }) if together > 1 => {
                engine.agree_to_retry(matches!(division, Division::Distributed(_)))?;
                attempt(1)
            }
            found => found,
        };
        pooled(division, found).map_err(|error| {
            if code.is_mixed { of_matrix(error, live, request.wants_gradients()) } else { error }
        })
    }

    fn states(
        &self,
        circuit: &Circuit,
        (engine, bound, log): Context<'_, '_>,
        meter: &Meter<'_>,
        request: &Request<'_>,
        results: &mut Results,
    ) -> Result<()> {
        let (batch, qubits) = (bound.batch(), circuit.qubits);
        let jobs = self.pure.as_ref().ok_or_else(too_many_branches)?;
        let top = request.top.min(1usize.checked_shl(qubits as u32).unwrap_or(usize::MAX));
        memory::check((batch as u128 * top as u128).saturating_mul(qubits as u128 + 128), basis::LIKELIEST)?;
        let (listed, what) = (if request.state { qubits } else { 0 }, format!("a state of {qubits} qubits"));
        // Every rank gets all states, so each finds those that fit by itself. Those that stream come one by one.
        let may_stream =
            request.state_to.is_some() && (batch == 1 || batch > 0 && jobs.code.integers.is_empty());
        let (widest, rows) =
            (jobs.code.demand.total.live_qubits.max(listed), if may_stream { 1 } else { batch });
        let division = engine.divide(Load { qubits: widest, states: 2, rows, is_one_call: false });
        let streams = request.state
            && may_stream
            && widest <= MAX_STATE_QUBITS
            && matches!(division, Division::Distributed(_));
        let gathered = if streams { 0 } else { listed };
        memory::check(
            memory::state_bytes(2 * batch.max(1), gathered, engine.precision().amplitude_bytes()),
            &what,
        )?;
        let size = if request.state && !streams { batch << qubits } else { 0 };
        let mut amplitudes = Amplitudes::zeros(engine.precision(), size, &what)?;
        if streams {
            meter.stream(&Vec::from_iter(0..qubits as Qubit), [bound.shape(), &[1 << qubits]].concat());
        }
        results.top = memory::filled(if top > 0 { batch } else { 0 }, 1, Vec::new(), basis::LIKELIEST)?;
        let reads = Reads { state: request.state, streams, top, ..Reads::default() };
        engine.pinned(
            division,
            || jobs.outlook(batch, batch.max(1)),
            log,
            |device, log| {
                ExactRun::new(jobs, (engine, device, log), bound, meter).states(
                    (reads, listed),
                    |samples, FinalStates { qubits: own, ones, answer }| {
                        match (&mut amplitudes, &answer.amplitudes) {
                            (Amplitudes::F32(all), Amplitudes::F32(rows)) => scatter(rows, samples, all),
                            (Amplitudes::F64(all), Amplitudes::F64(rows)) => scatter(rows, samples, all),
                            _ => {}
                        }
                        for (states, sample) in
                            answer.top.chunks((answer.top.len() / samples.len()).max(1)).zip(samples)
                        {
                            let known = ones.chunks(1).map(|qubits| Found { qubits, states: vec![(1, 1.0)] });
                            let found = Vec::from_iter(
                                known.chain([Found { qubits: &own, states: states.to_vec() }]),
                            );
                            results.top[*sample] = basis::top(&found, top, &Tail::default(), qubits)?;
                        }
                        Ok(())
                    },
                )
            },
        )?;
        results.state = (request.state && !streams)
            .then(|| State { shape: [bound.shape(), &[1 << qubits]].concat(), amplitudes });
        Ok(())
    }
}

/// Adds up the ranks' averages. If one rank has to take another way, all do.
fn pooled(division: Division<'_>, found: Result<Averages>) -> Result<Averages> {
    let Division::Dealt(ranks) = division else { return found };
    let refusal = match &found {
        Err(error) if !has_another_way(error) => return found,
        found => found.as_ref().err().map(SharedError::of),
    };
    ranks.reduce(refusal, Option::or)?.map_or(Ok(()), |refusal| Err(refusal.into_error(None)))?;
    let mut found = found?;
    let gradients =
        found.vjp.iter().chain(&found.jacobian).flat_map(|it| &it.0).flat_map(|(_, array)| array.data());
    let mut all = ranks.sum(found.outputs.iter().chain(gradients).copied().collect())?.into_iter();
    found.outputs = all.by_ref().take(found.outputs.len()).collect();
    for (_, array) in found.vjp.iter_mut().chain(&mut found.jacobian).flat_map(|it| &mut it.0) {
        *array = Array::new(array.shape().to_vec(), Vec::from_iter(all.by_ref().take(array.data().len())))?;
    }
    Ok(found)
}

fn has_another_way(error: &Error) -> bool {
    is_too_many(error) || matches!(error, Error::Memory { .. })
}

/// Whether there is room for two of the code's largest states.
pub(super) fn fits(engine: &Engine, code: &ExactCode) -> bool {
    let bits = code.index_bits(code.demand.total.live_qubits);
    engine.can_hold(memory::state_bytes(2, bits, engine.precision().amplitude_bytes()))
}

/// The public `Error` has no kind of its own for this.
fn is_too_many(error: &Error) -> bool {
    matches!((error, too_many_branches()), (Error::Circuit(own), Error::Circuit(other)) if *own == other)
}

/// Puts each row in its sample's place.
fn scatter<T: Copy>(rows: &[Complex<T>], samples: &[usize], all: &mut [Complex<T>]) {
    for (row, sample) in rows.chunks((rows.len() / samples.len()).max(1)).zip(samples) {
        all[sample * row.len()..][..row.len()].copy_from_slice(row);
    }
}

//! Compiled programs. Every call releases the GIL, stops on a signal and passes on the library's warnings.

use std::sync::{Mutex, PoisonError};

use numpy::{PyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use qcc::{Amplitudes, Array, Gradients, Method, Options, Request, Results, Samples, State, Stats, Values};
use serde::Deserialize;

use crate::circuit::Circuit;
use crate::convert::{
    Floats, Result, from_json, internal, named_arrays, row_major, to_array, to_json, to_numpy,
};
use crate::derivatives::{Directions, Quantity, with_directions};
use crate::noise::NoiseModel;
use crate::ranks::Ranks;
use crate::{samples, signals};

#[pyclass(frozen, module = "qcc._native")]
pub struct Program {
    inner: qcc::Program,
    /// Of the latest call.
    stats: Mutex<Option<(Method, Option<String>, Stats)>>,
}

/// Keeps the final states of a forward call for its gradients.
#[pyclass(frozen, module = "qcc._native")]
pub struct SavedStates {
    pub saved: Option<qcc::SavedStates>,
}

#[derive(Deserialize)]
struct Settings {
    precision: String,
    optimize: bool,
    kernels: Option<String>,
    device: Option<String>,
    split: Option<String>,
    threads: Option<usize>,
    max_buffer: Option<u64>,
    max_saved: Option<u64>,
    method: Option<String>,
    trajectories: Option<u64>,
}

impl Settings {
    fn options(&self) -> qcc::Result<Options> {
        let mut options = Options::new().precision(self.precision.parse()?).optimize(self.optimize);
        if let Some(kernels) = &self.kernels {
            options = options.kernels(kernels.parse()?);
        }
        if let Some(device) = &self.device {
            options = options.device(device.as_str());
        }
        if let Some(split) = &self.split {
            options = options.split(split.parse()?);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        if let Some(bytes) = self.max_buffer {
            options = options.max_buffer(bytes);
        }
        if let Some(bytes) = self.max_saved {
            options = options.max_saved(bytes);
        }
        if let Some(method) = self.method.as_ref().filter(|method| *method != "auto") {
            options = options.method(method.parse()?);
        }
        if let Some(count) = self.trajectories {
            options = options.trajectories(count);
        }
        Ok(options)
    }
}

type Dict<'py> = Bound<'py, PyDict>;
type Numpy<'py, T> = Bound<'py, PyArrayDyn<T>>;

/// The batch's shape, and one entry for each sample.
type PerSample<T> = (Vec<usize>, Vec<T>);

#[pymethods]
impl Program {
    #[new]
    fn new(
        py: Python<'_>,
        circuit: &Circuit,
        options: &str,
        noise: Option<&NoiseModel>,
        ranks: Option<&Ranks>,
    ) -> Result<Self> {
        let options = from_json::<Settings>("the options", options)?.options()?;
        let options = noise.into_iter().fold(options, |options, model| options.noise(model.0.clone()));
        let options = ranks.into_iter().fold(options, |options, ranks| options.ranks(ranks.0.clone()));
        let inner = py.detach(|| qcc::Program::new(circuit.0.clone(), &options))?;
        let program = Self { inner, stats: Mutex::default() };
        program.warn()?;
        Ok(program)
    }

    fn devices(&self, py: Python<'_>) -> Result<String> {
        to_json(&py.detach(|| self.inner.devices()))
    }

    fn gpu_for_f32(&self) -> Option<&str> {
        self.inner.gpu_for_f32()
    }

    fn stats(&self) -> Result<String> {
        to_json(&*self.stats.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The outputs, or the distribution of `qubits`, with their standard errors unless they are exact.
    fn estimate<'py>(
        &self,
        values: &Dict<'py>,
        qubits: Option<Vec<usize>>,
        seed: Option<u64>,
    ) -> Result<(Numpy<'py, f64>, Option<Numpy<'py, f64>>)> {
        let results = self.run(values, || {
            let request = seed.into_iter().fold(Request::new().standard_errors(), Request::seed);
            match &qubits {
                Some(qubits) => request.probabilities(qubits),
                None => request.outputs(),
            }
        })?;
        let (found, errors) = match qubits {
            Some(_) => (results.probabilities, results.probability_errors),
            None => (results.outputs, results.standard_errors),
        };
        let py = values.py();
        Ok((floats(py, asked(found)?)?, errors.map(|errors| floats(py, errors)).transpose()?))
    }

    /// The quantity's derivative along the directions. `wrt` announces the gradients of these names.
    fn value<'py>(
        &self,
        values: &Dict<'py>,
        quantity: Quantity,
        directions: Directions,
        wrt: Option<Vec<String>>,
    ) -> Result<(Bound<'py, PyAny>, SavedStates)> {
        let (py, names) = (values.py(), borrowed(wrt.as_deref()));
        let results = with_directions(&directions, |directions| {
            self.run(values, || only(quantity.value(Request::new().along(directions)), names.as_deref()))
        })?;
        let found = match results.state.or(results.density_matrix) {
            Some(state) => complexes(py, state)?,
            None => floats(py, asked(results.outputs)?)?.into_any(),
        };
        Ok((found, SavedStates { saved: results.saved }))
    }

    /// The vector-Jacobian product of what `value` gives.
    fn pull_back<'py>(
        &self,
        values: &Dict<'py>,
        quantity: Quantity,
        directions: Directions,
        cotangent: Floats<'py>,
        wrt: Option<Vec<String>>,
    ) -> Result<Dict<'py>> {
        let (cotangent, names) = (to_array(&cotangent)?, borrowed(wrt.as_deref()));
        let results = with_directions(&directions, |directions| {
            self.run(values, || {
                only(quantity.vjp(Request::new().along(directions), &cotangent), names.as_deref())
            })
        })?;
        gradients(values.py(), asked(results.vjp)?)
    }

    fn metric_tensor<'py>(&self, values: &Dict<'py>, name: &str) -> Result<Numpy<'py, f64>> {
        floats(values.py(), asked(self.run(values, || Request::new().metric_tensor(name))?.metric_tensor)?)
    }

    /// The outputs as the means of shots.
    fn sampled<'py>(&self, values: &Dict<'py>, shots: u64, seed: Option<u64>) -> Result<Numpy<'py, f64>> {
        let request = || seed.into_iter().fold(Request::new().sampled_outputs(shots), Request::seed);
        floats(values.py(), asked(self.run(values, request)?.outputs)?)
    }

    fn jacobian<'py>(&self, values: &Dict<'py>, wrt: Option<Vec<String>>) -> Result<Dict<'py>> {
        let names = borrowed(wrt.as_deref());
        let results = self.run(values, || only(Request::new().jacobian(), names.as_deref()))?;
        gradients(values.py(), asked(results.jacobian)?)
    }

    fn probabilities<'py>(&self, values: &Dict<'py>, qubits: Vec<usize>) -> Result<Numpy<'py, f64>> {
        floats(values.py(), asked(self.run(values, || Request::new().probabilities(&qubits))?.probabilities)?)
    }

    fn top<'py>(&self, values: &Dict<'py>, count: usize) -> Result<PerSample<Dict<'py>>> {
        let results = self.run(values, || Request::new().top(count))?;
        let lists = results.top.into_iter().map(|top| Ok(top.into_iter()));
        Ok((results.batch, samples::dicts(values.py(), self.inner.circuit().qubits(), lists)?))
    }

    fn counts<'py>(&self, values: &Dict<'py>, shots: u64, seed: Option<u64>) -> Result<PerSample<Dict<'py>>> {
        let results =
            self.run(values, || sampling(shots, seed).bytes_for_a_count(samples::BYTES_FOR_AN_ENTRY))?;
        Ok((results.batch, samples::counts(values.py(), &results.samples)?))
    }

    /// Each shot's bits, eight to a byte if `packed`, and how many there are.
    #[pyo3(signature = (values, shots, seed, packed=true))]
    fn shots<'py>(
        &self,
        values: &Dict<'py>,
        shots: u64,
        seed: Option<u64>,
        packed: bool,
    ) -> Result<(Numpy<'py, u8>, usize)> {
        let results = self.run(values, || sampling(shots, seed))?;
        let bits = results.samples.first().map_or(0, Samples::bits);
        let width = if packed { bits.div_ceil(8) } else { bits };
        let rows = signals::detached(values.py(), || {
            samples::rows(&results.samples, shots as usize, width, packed)
        })?;
        let shape = [&results.batch[..], &[shots as usize, width]].concat();
        Ok((to_numpy(values.py(), &shape, rows)?, bits))
    }

    /// The figures as JSON, the table, and the trace.
    fn profile(
        &self,
        values: &Dict<'_>,
        gradient: bool,
        shots: Option<u64>,
    ) -> Result<(String, String, String)> {
        let weights = if gradient { self.inner.circuit().outputs() } else { 0 };
        qcc::host::check_memory((weights * size_of::<f64>()) as u128, "the cotangent")?;
        let ones = Array::from(vec![1.0; weights]);
        let request = || {
            let request =
                shots.map_or_else(|| Request::new().outputs(), |shots| sampling(shots, None)).profile();
            if gradient { request.vjp(&ones) } else { request }
        };
        let profile = asked(self.run(values, request)?.profile)?;
        Ok((to_json(&profile)?, profile.to_string(), profile.trace()))
    }
}

impl Program {
    /// A request holds its hook and so cannot cross to where the GIL is released: `request` makes it there.
    fn run<'a>(&self, values: &Dict<'_>, request: impl FnOnce() -> Request<'a> + Send) -> Result<Results> {
        let arrays = named_arrays(values)?;
        let mut bound = Values::new();
        for (name, array) in &arrays {
            bound.set_slice(name, array.shape(), row_major(array)?)?;
        }
        Ok(values.py().detach(|| self.run_detached(&bound, request()))??)
    }

    /// For a thread without the GIL, which a short call never takes. The outer error is a signal handler's,
    /// or a warning that the user has made an error.
    pub fn run_detached(&self, values: &Values<'_>, request: Request<'_>) -> Result<qcc::Result<Results>> {
        let results = signals::with_hook(|go_on| {
            self.inner.run(values, &request.progress(&|share| go_on(Some(share))))
        })?;
        self.warn()?;
        if let Ok(results) = &results {
            let latest = (results.method, results.method_reason.clone(), results.stats);
            *self.stats.lock().unwrap_or_else(PoisonError::into_inner) = Some(latest);
        }
        Ok(results)
    }

    fn warn(&self) -> PyResult<()> {
        for warning in self.inner.take_warnings() {
            Python::attach(|py| py.import("qcc._errors")?.call_method1("warn", (warning,)).map(drop))?;
        }
        Ok(())
    }
}

fn sampling<'a>(shots: u64, seed: Option<u64>) -> Request<'a> {
    seed.into_iter().fold(Request::new().shots(shots), Request::seed)
}

pub fn only<'a>(request: Request<'a>, names: Option<&'a [&'a str]>) -> Request<'a> {
    names.into_iter().fold(request, Request::gradients_of)
}

pub fn borrowed(names: Option<&[String]>) -> Option<Vec<&str>> {
    names.map(|names| names.iter().map(String::as_str).collect())
}

fn asked<T>(part: Option<T>) -> qcc::Result<T> {
    part.ok_or_else(|| internal("a result is missing"))
}

fn floats(py: Python<'_>, array: Array) -> Result<Numpy<'_, f64>> {
    let shape = array.shape().to_vec();
    to_numpy(py, &shape, array.into_data())
}

fn complexes(py: Python<'_>, state: State) -> Result<Bound<'_, PyAny>> {
    match state.amplitudes {
        Amplitudes::F32(data) => Ok(to_numpy(py, &state.shape, data)?.into_any()),
        Amplitudes::F64(data) => Ok(to_numpy(py, &state.shape, data)?.into_any()),
        _ => Err(internal("the state has an unknown precision").into()),
    }
}

fn gradients(py: Python<'_>, gradients: Gradients) -> Result<Dict<'_>> {
    let dict = PyDict::new(py);
    for (name, array) in gradients {
        dict.set_item(name, floats(py, array)?)?;
    }
    Ok(dict)
}

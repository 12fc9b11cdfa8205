//! From arguments to a circuit, its values and a request.

use std::io;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::args::{Defines, NoiseFile, OutputArgs, Sets};
use super::terminal;
use crate::cli::data::{self, Destination, UsedFiles};
use crate::{Array, Circuit, Error, NoiseModel, Observable, Request, Result, Source, ValueInfo, Values};

const DEFAULT_SHOTS: u64 = 1024;

pub(super) fn circuit(file: &Path, defines: &Defines, files: &mut UsedFiles) -> Result<Circuit> {
    Ok(source_and_circuit(file, defines, files)?.1)
}

pub(super) fn source_and_circuit(
    file: &Path,
    defines: &Defines,
    files: &mut UsedFiles,
) -> Result<(Source, Circuit)> {
    let mut source = if file == Path::new("-") {
        files.input(Path::new("/dev/stdin"));
        Source::read("<stdin>", io::stdin())?
    } else {
        Source::file(file)?
    };
    for define in &defines.list {
        let value = read_argument(&define.value, Destination { name: &define.name, shape: None }, files)?;
        source = source.define(&define.name, value);
    }
    let (circuit, warnings) = source.parse_with_warnings()?;
    terminal::warn(warnings);
    circuit.files().iter().for_each(|path| files.input(path));
    Ok((source, circuit))
}

fn read_argument(text: &str, wanted: Destination<'_>, files: &mut UsedFiles) -> Result<Array> {
    if let Some(path) = text.strip_prefix('@') {
        files.input(&data::expanded(path));
    }
    let (array, warnings) = data::read_argument(text, wanted)?;
    terminal::warn(warnings);
    Ok(array)
}

/// The arrays that `--set` binds, each of its declared shape after at most one batch axis.
pub(super) struct SetValues {
    pub arrays: Vec<(String, Array)>,
    /// The longest batch axis, or 1.
    pub batch: usize,
    has_unknown_name: bool,
}

impl SetValues {
    pub fn read(circuit: &Circuit, sets: &Sets, files: &mut UsedFiles) -> Result<Self> {
        let mut set_values = Self { arrays: Vec::new(), batch: 1, has_unknown_name: false };
        for set in &sets.list {
            let name = set.name.as_str();
            let is_element =
                || circuit.values().flat_map(|value| value.element_names()).any(|(it, _)| it == name);
            let whole = circuit.values().find(|value| value.name() == name).map(|value| value.shape());
            // The program explains a name that the circuit lacks.
            let shape = whole.or_else(|| is_element().then_some(&[]));
            set_values.has_unknown_name |= shape.is_none();
            let array = read_argument(&set.value, Destination { name, shape }, files)?;
            if set_values.arrays.iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::Value(format!("`{name}` is set twice; give a batch as one list or file")));
            }
            if shape.is_some_and(|shape| shape.len() < array.shape().len()) {
                set_values.batch = set_values.batch.max(array.shape()[0]);
            }
            set_values.arrays.push((set.name.clone(), array));
        }
        Ok(set_values)
    }

    /// Refuses to go on while a declared value has nothing bound to it or to its elements.
    pub fn check_complete(&self, circuit: &Circuit) -> Result<()> {
        let set: FxHashSet<&str> = self.arrays.iter().map(|(name, _)| name.as_str()).collect();
        let is_set = |value: &ValueInfo<'_>| {
            set.contains(value.name()) || value.element_names().any(|(name, _)| set.contains(name))
        };
        let unset: Vec<ValueInfo<'_>> = circuit.values().filter(|value| !is_set(value)).collect();
        // A misspelt name is the likelier cause, and the program explains it.
        let Some(first) = unset.first().filter(|_| !self.has_unknown_name) else { return Ok(()) };
        let mut names: Vec<String> =
            unset.iter().take(8).map(|value| format!("`{}`", declaration(value))).collect();
        names.extend((unset.len() > names.len()).then(|| format!("and {} more", unset.len() - names.len())));
        let (names, name) = (names.join(", "), first.name());
        let numbers = if first.shape().is_empty() { "0.1" } else { "0.1,0.2,…" };
        Err(Error::Value(format!(
            "no value is set for {names}\n  = hint: add --set {name}={numbers} or --set {name}=@FILE"
        )))
    }

    pub fn into_values(self) -> Values<'static> {
        self.arrays.into_iter().fold(Values::new(), |values, (name, array)| values.with(name, array))
    }
}

/// A value's name with its shape, as it is declared.
pub(super) fn declaration(value: &ValueInfo<'_>) -> String {
    match value.shape() {
        [] => value.name().to_owned(),
        shape => format!("{}{shape:?}", value.name()),
    }
}

impl NoiseFile {
    pub fn read(&self, files: &mut UsedFiles) -> Result<Option<NoiseModel>> {
        let Some(path) = &self.path else { return Ok(None) };
        files.input(path);
        NoiseModel::read(path).map(Some)
    }
}

/// The circuit with the model's errors, for a command that shows it and makes no program.
pub(super) fn with_noise(
    circuit: Circuit,
    model: Option<&NoiseModel>,
    outputs: &OutputArgs,
) -> Result<Circuit> {
    let Some(model) = model else { return Ok(circuit) };
    terminal::warn(model.warnings(&circuit));
    model.applied_to(&circuit, outputs.shots(&circuit).is_some())
}

impl OutputArgs {
    /// Adds the `--expect` outputs to the circuit.
    pub fn extend(&self, circuit: &mut Circuit, files: &mut UsedFiles) -> Result<()> {
        for text in &self.expect {
            let observable = match text.strip_prefix('@').map(data::expanded) {
                Some(path) => {
                    files.input(&path);
                    Observable::load(path)?
                }
                None => Source::text(text).named("--expect").parse_observable()?,
            };
            circuit
                .add_expectation(&observable)
                .map_err(|error| Error::Value(format!("--expect {text}: {error}")))?;
        }
        if self.grad && circuit.outputs() == 0 {
            return Err(Error::Circuit(
                "--grad needs an output: add one with --expect, such as --expect Z0".into(),
            ));
        }
        Ok(())
    }

    /// The qubits of the density matrix.
    pub fn kept_qubits(&self, circuit: &Circuit) -> Vec<usize> {
        if self.keep.is_empty() { (0..circuit.qubits()).collect() } else { self.keep.clone() }
    }

    fn is_unasked(&self) -> bool {
        self.shots.is_none() && self.top.is_none() && self.state.is_none() && self.density_matrix.is_none()
    }

    fn shots(&self, circuit: &Circuit) -> Option<u64> {
        self.shots.or((self.is_unasked() && circuit.outputs() == 0).then_some(DEFAULT_SHOTS))
    }

    pub fn request<'a>(&self, circuit: &Circuit, kept_qubits: &'a [usize]) -> Request<'a> {
        let mut request = Request::new().standard_errors();
        if self.grad || !self.expect.is_empty() || self.is_unasked() && circuit.outputs() > 0 {
            request = request.outputs();
        }
        if self.grad {
            request = request.jacobian();
        }
        if let Some(shots) = self.shots(circuit) {
            request = request.shots(shots);
        }
        if let Some(seed) = self.seed {
            request = request.seed(seed);
        }
        if let Some(count) = self.top {
            request = request.top(count);
        }
        if self.density_matrix.is_some() {
            request = request.density_matrix(kept_qubits);
        }
        if self.state.is_some() { request.state() } else { request }
    }
}

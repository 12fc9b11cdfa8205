//! The errors of a device, each tied to the name of an operation. The rules are those of Qiskit Aer.

mod apply;
mod json;
mod quantum_error;

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::ir::circuit::{Circuit, Qubit};
use crate::support::decode::decode;
use crate::support::error::{Error, Result};
use crate::support::limits;
use quantum_error::QuantumError;

/// The noise of a device, which a [`Program`](crate::Program) adds to its circuit. Clones share their data.
///
/// ```
/// let model = qcc::NoiseModel::from_json(
///     r#"{"errors": [{"type": "qerror", "operations": ["h"], "probabilities": [0.75, 0.25],
///         "instructions": [[{"name": "id", "qubits": [0]}], [{"name": "z", "qubits": [0]}]]}]}"#,
/// )?;
/// let noisy = model.applied_to(&"qubits 1; h 0".parse()?, true)?;
/// assert_eq!(noisy.to_string(), "qubits 1\nh 0\npauli_channel(0.0, 0.0, 0.25) 0\n");
/// # Ok::<(), qcc::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct NoiseModel(Arc<ErrorTables>);

/// Every number in it is finite.
impl Eq for NoiseModel {}

#[derive(Default, PartialEq)]
struct ErrorTables {
    operations: FxHashMap<String, ByQubits<Arc<QuantumError>>>,
    /// The probabilities that a 0 reads as 1, and a 1 as 0.
    readout: ByQubits<[f64; 2]>,
}

/// The errors of one operation, in the order in which they act.
#[derive(PartialEq)]
struct ByQubits<T> {
    default: Vec<T>,
    /// They replace the default, for these operands in this order.
    listed: FxHashMap<Vec<Qubit>, Vec<T>>,
}

impl NoiseModel {
    /// Reads the JSON of Aer's `NoiseModel.to_dict(serializable=True)`. Noise that qcc cannot apply is an error.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::parse(text, "the noise model")
    }

    /// The same, from a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let name = format!("the noise model {}", path.as_ref().display());
        let refusal = |why: &dyn fmt::Display| Error::Io(format!("cannot read {name}: {why}"));
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(limits::SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| refusal(&error))?;
        if bytes.len() > limits::SOURCE_BYTES {
            return Err(refusal(&format!(
                "it is too large: the limit is {} MiB",
                limits::SOURCE_BYTES >> 20
            )));
        }
        Self::parse(&decode(bytes).map_err(|why| refusal(&why))?, &name)
    }

    fn parse(text: &str, name: &str) -> Result<Self> {
        let tables = json::tables(text).map_err(|why| Error::Value(format!("cannot use {name}: {why}")))?;
        Ok(Self(Arc::new(tables)))
    }

    /// A line for each sign that the circuit was not written for this model, such as gates that it does not know.
    pub fn warnings(&self, circuit: &Circuit) -> Vec<String> {
        apply::warnings(&self.0, circuit)
    }

    /// The circuit with its errors as channels, as a program runs it for shots or else for outputs. Outputs meet
    /// the errors of a measurement only if the rest of the circuit depends on it.
    pub fn applied_to(&self, circuit: &Circuit, for_shots: bool) -> Result<Circuit> {
        apply::noisy(&self.0, circuit, for_shots)
    }

    /// Whether the circuit for shots can differ from that for outputs.
    pub(crate) fn treats_shots_apart(&self) -> bool {
        self.0.readout.all().next().is_some() || self.0.operations.contains_key("measure")
    }
}

/// A device has megabytes of errors, so only their operations are shown.
impl fmt::Debug for NoiseModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut operations: Vec<&String> = self.0.operations.keys().collect();
        operations.sort();
        f.debug_struct("NoiseModel").field("operations", &operations).finish_non_exhaustive()
    }
}

impl<T> Default for ByQubits<T> {
    fn default() -> Self {
        Self { default: Vec::new(), listed: FxHashMap::default() }
    }
}

impl<T: Clone> ByQubits<T> {
    fn add(&mut self, error: T, operands: Option<&[Vec<Qubit>]>) {
        let Some(operands) = operands else { return self.default.push(error) };
        operands.iter().for_each(|qubits| self.listed.entry(qubits.clone()).or_default().push(error.clone()));
    }

    fn on(&self, qubits: &[Qubit]) -> &[T] {
        self.listed.get(qubits).unwrap_or(&self.default)
    }

    fn all(&self) -> impl Iterator<Item = &T> {
        self.default.iter().chain(self.listed.values().flatten())
    }
}

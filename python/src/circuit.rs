//! Circuits, parsed or built.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use qcc::Source;

use crate::convert::{Result, named_arrays, to_array};
use crate::operands::Observable;
use crate::signals::{detached, interruptible, on_thread};

#[pyclass(frozen, eq, hash, module = "qcc._native")]
#[derive(PartialEq)]
pub struct Circuit(pub Arc<qcc::Circuit>);

/// Coarse, because the caches that circuits are keys of are small, and equality tells them apart.
impl Hash for Circuit {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.qubits(), self.0.gates(), self.0.outputs()).hash(state);
    }
}

#[pymethods]
impl Circuit {
    #[staticmethod]
    #[pyo3(signature = (text, define, any_size=false))]
    fn parse(text: String, define: &Bound<'_, PyDict>, any_size: bool) -> Result<Self> {
        let source = Source::text(text);
        Self::from_source(if any_size { source.any_size() } else { source }, define)
    }

    #[staticmethod]
    fn read(path: PathBuf, define: &Bound<'_, PyDict>) -> Result<Self> {
        Self::from_source(on_thread(define.py(), || Source::file(path))?, define)
    }

    fn with_outputs(&self, observables: Vec<PyRef<'_, Observable>>) -> Result<Self> {
        let mut circuit = qcc::Circuit::clone(&self.0);
        observables.iter().try_for_each(|observable| circuit.add_expectation(&observable.0))?;
        Ok(Self(Arc::new(circuit)))
    }

    fn renamed(&self, names: Vec<String>) -> Result<Self> {
        let mut circuit = qcc::Circuit::clone(&self.0);
        circuit.rename_values(names)?;
        Ok(Self(Arc::new(circuit)))
    }

    fn draw(&self, width: usize) -> Result<String> {
        Ok(self.0.draw().text(width)?)
    }

    fn svg(&self, width: usize) -> Result<String> {
        Ok(self.0.draw().svg(width)?)
    }

    fn text(&self) -> Result<String> {
        interruptible(|| Ok(self.0.to_string()))
    }

    #[getter]
    fn files(&self) -> Vec<PathBuf> {
        self.0.files().to_vec()
    }

    #[getter]
    fn has_delays(&self) -> bool {
        self.0.has_delays()
    }

    #[getter]
    fn qubits(&self) -> usize {
        self.0.qubits()
    }

    #[getter]
    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    #[getter]
    fn values(&self) -> Vec<(String, Vec<usize>, bool)> {
        self.0
            .values()
            .map(|value| (value.name().to_owned(), value.shape().to_vec(), value.is_param()))
            .collect()
    }
}

impl Circuit {
    fn from_source(mut source: Source, define: &Bound<'_, PyDict>) -> Result<Self> {
        for (name, value) in named_arrays(define)? {
            source = source.define(name, to_array(&value)?);
        }
        let (circuit, warnings) = detached(define.py(), || source.parse_with_warnings())?;
        for warning in warnings {
            define.py().import("warnings")?.call_method1("warn", (warning,))?;
        }
        Ok(Self(Arc::new(circuit)))
    }
}

//! Circuits, parsed or built.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use qcc::Source;
use serde::Deserialize;

use crate::blueprint::{Blueprint, Terms};
use crate::convert::{Result, from_json, named_arrays, to_array};

#[pyclass(frozen, module = "qcc._native")]
pub struct Circuit(pub Arc<qcc::Circuit>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Observable {
    Text(String),
    Terms(Terms),
}

#[pymethods]
impl Circuit {
    #[staticmethod]
    fn parse(text: String, define: &Bound<'_, PyDict>) -> Result<Self> {
        Self::from_source(Source::text(text), define)
    }

    #[staticmethod]
    fn read(path: PathBuf, define: &Bound<'_, PyDict>) -> Result<Self> {
        Self::from_source(define.py().detach(|| Source::file(path))?, define)
    }

    #[staticmethod]
    fn build(py: Python<'_>, blueprint: &str) -> Result<Self> {
        Ok(Self(Arc::new(py.detach(|| from_json::<Blueprint>("the circuit", blueprint)?.build())?)))
    }

    fn with_outputs(&self, observables: &str) -> Result<Self> {
        let mut circuit = qcc::Circuit::clone(&self.0);
        for observable in from_json::<Vec<Observable>>("the observables", observables)? {
            circuit.add_expectation(&match observable {
                Observable::Text(text) => Source::text(text).named("expect").parse_observable()?,
                Observable::Terms(terms) => terms.observable()?,
            })?;
        }
        Ok(Self(Arc::new(circuit)))
    }

    fn text(&self) -> String {
        self.0.to_string()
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
        Ok(Self(Arc::new(define.py().detach(|| source.parse())?)))
    }
}

//! Variances and postselection, for the PennyLane device.

use numpy::{Complex64, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::builder::Builder;
use crate::convert::{Floats, Result, internal, to_array, to_numpy};
use crate::operands::Observable;

#[pyclass(module = "qcc._native")]
pub struct Statistics(qcc::Statistics);

type Numpy<'py, T> = Bound<'py, PyArrayDyn<T>>;

#[pymethods]
impl Statistics {
    #[new]
    fn new() -> Self {
        Self(qcc::Statistics::default())
    }

    fn postselect(&mut self, builder: &mut Builder, qubit: usize, value: bool) -> Result<()> {
        Ok(self.0.postselect(&mut builder.0, qubit, value)?)
    }

    fn expect(&mut self, builder: &mut Builder, observable: &Observable) -> Result<()> {
        Ok(self.0.expect(&mut builder.0, &observable.0)?)
    }

    fn variance(&mut self, builder: &mut Builder, observable: &Observable) -> Result<()> {
        Ok(self.0.variance(&mut builder.0, &observable.0)?)
    }

    fn probs(&mut self, builder: &mut Builder, qubits: Vec<usize>) -> Result<()> {
        Ok(self.0.probs(&mut builder.0, &qubits)?)
    }

    fn diagonal(
        &mut self,
        builder: &mut Builder,
        eigenvalues: Floats<'_>,
        qubits: Vec<usize>,
        variance: bool,
    ) -> Result<()> {
        Ok(self.0.diagonal(&mut builder.0, to_array(&eigenvalues)?.into_data(), &qubits, variance)?)
    }

    #[getter]
    fn are_outputs(&self) -> bool {
        self.0.are_outputs()
    }

    fn evaluate<'py>(&self, outputs: Floats<'py>) -> Result<Numpy<'py, f64>> {
        let found = self.0.evaluate(&to_array(&outputs)?)?;
        to_numpy(outputs.py(), found.shape(), found.data().to_vec())
    }

    fn pull_back<'py>(&self, outputs: Floats<'py>, cotangent: Floats<'py>) -> Result<Numpy<'py, f64>> {
        let pulled = self.0.pull_back(&to_array(&outputs)?, &to_array(&cotangent)?)?;
        to_numpy(outputs.py(), outputs.shape(), pulled.into_data())
    }

    /// The kept part of each state, with the batch flattened.
    fn kept_states<'py>(&self, states: PyReadonlyArrayDyn<'py, Complex64>) -> Result<Numpy<'py, Complex64>> {
        let size = states.shape().last().map_or(1, |size| 1.max(*size));
        let rows = states.as_slice().map_err(internal)?.chunks(size);
        let kept: Vec<Complex64> = rows.flat_map(|state| self.0.kept_state(state)).collect();
        to_numpy(states.py(), &[kept.len()], kept)
    }
}

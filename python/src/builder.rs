//! The builder behind `qcc.Circuit`.

use std::borrow::Cow;
use std::sync::Arc;

use numpy::{Complex64, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use qcc::Block;

use crate::circuit::Circuit;
use crate::convert::Result;
use crate::noise::NoiseModel;
use crate::operands::{Angle, Elements, Integer, Observable, exprs};
use crate::signals::{detached, interruptible};

#[pyclass(module = "qcc._native")]
pub struct Builder(pub qcc::Builder);

#[pymethods]
impl Builder {
    #[new]
    fn new(qubits: usize) -> Result<Self> {
        Ok(Self(qcc::Builder::new(qubits)?))
    }

    #[staticmethod]
    fn resume(circuit: &Circuit) -> Self {
        Self(qcc::Circuit::clone(&circuit.0).into())
    }

    #[staticmethod]
    fn gates() -> Vec<(&'static str, usize, usize)> {
        qcc::Builder::gates().collect()
    }

    #[staticmethod]
    fn channels() -> Vec<(&'static str, &'static [&'static str], usize, usize)> {
        qcc::Builder::channels().collect()
    }

    /// This, `register` and `variable` give the first new number.
    fn add_qubits(&mut self, count: usize) -> Result<usize> {
        Ok(self.0.add_qubits(count)?.start)
    }

    fn register(&mut self, name: &str, width: usize) -> Result<usize> {
        Ok(self.0.register(name, width)?.start)
    }

    fn variable(&mut self, width: usize) -> Result<usize> {
        Ok(self.0.variable(width)?.start)
    }

    fn input(&mut self, name: &str, shape: Vec<usize>) -> Result<Elements> {
        Ok(Elements(self.0.input(name, &shape)?))
    }

    fn param(&mut self, name: &str, shape: Vec<usize>) -> Result<Elements> {
        Ok(Elements(self.0.param(name, &shape)?))
    }

    fn value(&mut self, name: &str) -> Result<(Vec<usize>, Elements)> {
        Ok(self.0.value(name).map(|(shape, elements)| (shape, Elements(elements)))?)
    }

    fn gate(&mut self, name: &str, angles: Vec<Angle>, qubits: Vec<usize>) -> Result<()> {
        Ok(self.0.gate(name, &exprs(angles), &qubits)?)
    }

    fn evolve(&mut self, angle: Angle, paulis: &str, qubits: Vec<usize>) -> Result<()> {
        Ok(self.0.evolve(&angle.0, paulis, &qubits)?)
    }

    fn evolve_sum(&mut self, py: Python<'_>, angle: Angle, summands: Summands<'_>) -> Result<()> {
        let summands = weighted(&summands);
        detached(py, || self.0.evolve_weighted(&angle.0, &summands))
    }

    fn trotter(&mut self, angle: Angle, summands: Summands<'_>, steps: usize, order: usize) -> Result<()> {
        interruptible(|| Ok(self.0.trotter(&angle.0, &weighted(&summands), steps, order)?))
    }

    fn excitation(
        &mut self,
        angle: Angle,
        from: Vec<usize>,
        to: Vec<usize>,
        between: Vec<usize>,
    ) -> Result<()> {
        Ok(self.0.excitation(&angle.0, &from, &to, &between)?)
    }

    fn append(&mut self, circuit: &Circuit, elements: Vec<Angle>, qubits: Vec<usize>) -> Result<()> {
        Ok(self.0.append(&circuit.0, &exprs(elements), &qubits)?)
    }

    fn symbolic_unitary(
        &mut self,
        real: &Bound<'_, PyAny>,
        imaginary: &Bound<'_, PyAny>,
        qubits: Vec<usize>,
    ) -> Result<()> {
        Ok(self.0.symbolic_unitary(&amplitudes(real)?, &amplitudes(imaginary)?, &qubits)?)
    }

    fn overlap(
        &mut self,
        real: &Bound<'_, PyAny>,
        imaginary: &Bound<'_, PyAny>,
        qubits: Vec<usize>,
    ) -> Result<()> {
        Ok(self.0.overlap(&amplitudes(real)?, &amplitudes(imaginary)?, &qubits)?)
    }

    fn unitary(
        &mut self,
        py: Python<'_>,
        matrix: PyReadonlyArray1<'_, Complex64>,
        qubits: Vec<usize>,
    ) -> Result<()> {
        let matrix = matrix.as_array().to_vec();
        // Checking a large matrix takes seconds, and taking the GIL back can cost more than a small one.
        let mut apply = || self.0.unitary(&matrix, &qubits);
        if qubits.len() > 6 { detached(py, apply) } else { Ok(apply()?) }
    }

    fn channel(&mut self, name: &str, strengths: Vec<Angle>, qubits: Vec<usize>) -> Result<()> {
        Ok(self.0.channel(name, &exprs(strengths), &qubits)?)
    }

    /// Each row is one matrix.
    fn kraus(&mut self, matrices: PyReadonlyArray2<'_, Complex64>, qubits: Vec<usize>) -> Result<()> {
        let matrices: Vec<_> = matrices.as_array().outer_iter().map(|matrix| matrix.to_vec()).collect();
        interruptible(|| Ok(self.0.kraus(&matrices, &qubits)?))
    }

    fn errors_of(&mut self, model: &NoiseModel, name: &str, qubits: Vec<usize>) -> Result<()> {
        interruptible(|| Ok(self.0.errors_of(&model.0, name, &qubits)?))
    }

    fn prepare(
        &mut self,
        real: &Bound<'_, PyAny>,
        imaginary: &Bound<'_, PyAny>,
        qubits: Vec<usize>,
    ) -> Result<()> {
        Ok(self.0.prepare(&amplitudes(real)?, &amplitudes(imaginary)?, &qubits)?)
    }

    fn measure(&mut self, qubit: usize, bit: usize) -> Result<()> {
        Ok(self.0.measure(qubit, bit)?)
    }

    fn reset(&mut self, qubit: usize) -> Result<()> {
        Ok(self.0.reset(qubit)?)
    }

    fn postselect(&mut self, qubit: usize, value: bool) -> Result<()> {
        Ok(self.0.postselect(qubit, value)?)
    }

    fn assign(&mut self, bits: Vec<usize>, value: &Integer) -> Result<()> {
        Ok(self.0.assign(&bits, &value.0)?)
    }

    fn begin_control(&mut self, qubit: usize, value: bool) -> Result<()> {
        Ok(self.0.begin(if value { Block::Control(qubit) } else { Block::NegControl(qubit) })?)
    }

    fn begin_inverse(&mut self) -> Result<()> {
        Ok(self.0.begin(Block::Inverse)?)
    }

    fn begin_power(&mut self, exponent: Angle) -> Result<()> {
        Ok(self.0.begin(Block::Power(exponent.0))?)
    }

    fn begin_if(&mut self, condition: &Integer) -> Result<()> {
        Ok(self.0.begin(Block::If(condition.0.clone()))?)
    }

    fn begin_while(&mut self, condition: &Integer) -> Result<()> {
        Ok(self.0.begin(Block::While(condition.0.clone()))?)
    }

    fn begin_named(&mut self, name: String, qubits: Vec<usize>, whole: bool) -> Result<()> {
        Ok(self.0.begin(Block::Named { name, qubits, whole })?)
    }

    fn otherwise(&mut self) -> Result<()> {
        Ok(self.0.otherwise()?)
    }

    fn end(&mut self) -> Result<()> {
        Ok(self.0.end()?)
    }

    fn expect(&mut self, summands: Summands<'_>) -> Result<()> {
        Ok(self.0.expect_weighted(&weighted(&summands))?)
    }

    fn probs(&mut self, qubits: Vec<usize>) -> Result<()> {
        Ok(self.0.probs(&qubits)?)
    }

    fn snapshot_expect(&mut self, summands: Summands<'_>) -> Result<()> {
        Ok(self.0.snapshot_expect_weighted(&weighted(&summands))?)
    }

    fn snapshot_probs(&mut self, qubits: Vec<usize>) -> Result<()> {
        Ok(self.0.snapshot_probs(&qubits)?)
    }

    fn to_circuit(&self) -> Result<Circuit> {
        interruptible(|| Ok(Circuit(Arc::new(self.0.to_circuit()?))))
    }

    /// Takes the circuit without a copy, and leaves the builder empty.
    fn finish(&mut self) -> Result<Circuit> {
        Ok(Circuit(Arc::new(std::mem::replace(&mut self.0, qcc::Builder::new(0)?).finish()?)))
    }
}

/// Observables, each with its weight.
type Summands<'py> = Vec<(Angle, PyRef<'py, Observable>)>;

fn weighted<'a>(summands: &'a Summands<'_>) -> Vec<(qcc::Expr, &'a qcc::Observable)> {
    summands.iter().map(|(weight, observable)| (weight.0.clone(), &observable.0)).collect()
}

fn amplitudes<'a>(part: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [qcc::Expr]>> {
    match part.cast_exact::<Elements>() {
        Ok(elements) => Ok(Cow::Borrowed(&elements.get().0)),
        Err(_) => Ok(Cow::Owned(exprs(part.extract()?))),
    }
}

//! What a builder's operations take: angles, integers over bits, and observables.

use numpy::{Complex64, PyReadonlyArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyList};
use qcc::Source;

use crate::convert::Result;
use crate::signals::interruptible;

/// One real number that may depend on inputs and params.
#[pyclass(frozen, module = "qcc._native")]
pub struct Expr(qcc::Expr);

/// An `Expr` or a float. It takes nothing else, since a tensor's `__float__` would drop its gradient.
pub struct Angle(pub qcc::Expr);

impl FromPyObject<'_, '_> for Angle {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(expr) = object.cast_exact::<Expr>() {
            return Ok(Self(expr.get().0.clone()));
        }
        let number = object.cast::<PyFloat>().map_err(|_| PyTypeError::new_err("not an angle"))?;
        Ok(Self(finite("an angle", number.value())?.into()))
    }
}

/// A bad number is a fault of the caller's data, as it is among a call's values, and not one of the circuit.
fn finite(what: &str, number: f64) -> Result<f64> {
    match number.is_finite() {
        true => Ok(number),
        false => Err(qcc::Error::Value(format!("{what} is {number}, not a finite number")).into()),
    }
}

pub fn exprs(angles: Vec<Angle>) -> Vec<qcc::Expr> {
    angles.into_iter().map(|angle| angle.0).collect()
}

/// Applies one of `+ - * /`, or a function of the language.
#[pyfunction]
#[pyo3(signature = (function, first, second=None))]
pub fn call(function: &str, first: Angle, second: Option<Angle>) -> Result<Expr> {
    Ok(Expr(match (function, first.0, second.map(|angle| angle.0)) {
        ("-", a, None) => -a,
        ("+", a, Some(b)) => a + b,
        ("-", a, Some(b)) => a - b,
        ("*", a, Some(b)) => a * b,
        ("/", a, Some(b)) => a / b,
        (_, a, Some(b)) => qcc::Expr::call(function, &[a, b])?,
        (_, a, None) => qcc::Expr::call(function, &[a])?,
    }))
}

/// The elements of an input or a param. A large one that is prepared whole never becomes Python objects.
#[pyclass(frozen, module = "qcc._native")]
pub struct Elements(pub Vec<qcc::Expr>);

#[pymethods]
impl Elements {
    fn tolist<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyList>> {
        // An object, its place in this list, and its place in the array that the package makes of that.
        const BYTES_FOR_AN_ELEMENT: u128 = 64;
        qcc::host::check_memory(
            self.0.len() as u128 * BYTES_FOR_AN_ELEMENT,
            "the list of a value's elements",
        )?;
        let list = PyList::empty(py);
        for element in &self.0 {
            py.check_signals()?;
            list.append(Expr(element.clone()))?;
        }
        Ok(list)
    }
}

#[pyclass(frozen, module = "qcc._native")]
pub struct Integer(pub qcc::Integer);

#[pymethods]
impl Integer {
    #[new]
    fn new(decimal: &str) -> Result<Self> {
        Ok(Self(decimal.parse()?))
    }

    #[staticmethod]
    fn bits(bits: Vec<usize>) -> Self {
        Self(qcc::Integer::bits(&bits))
    }

    fn apply(&self, operator: &str, right: &Self) -> Result<Self> {
        Ok(Self(self.0.clone().apply(operator, right.0.clone())?))
    }
}

#[pyclass(frozen, module = "qcc._native")]
pub struct Observable(pub qcc::Observable);

#[pymethods]
impl Observable {
    /// Each term is a weight, its letters and their qubits.
    #[new]
    fn new(terms: Vec<(f64, String, Vec<usize>)>) -> Result<Self> {
        let mut sum = qcc::Observable::new();
        for (weight, letters, qubits) in &terms {
            sum.add_term(finite("a weight", *weight)?, letters, qubits)?;
        }
        Ok(Self(sum))
    }

    #[staticmethod]
    fn parse(text: String) -> Result<Self> {
        interruptible(|| Ok(Self(Source::text(text).named("expect").parse_observable()?)))
    }

    #[staticmethod]
    fn matrix(
        rows: PyReadonlyArray1<'_, usize>,
        columns: PyReadonlyArray1<'_, usize>,
        entries: PyReadonlyArray1<'_, Complex64>,
        qubits: Vec<usize>,
    ) -> Result<Self> {
        let places = rows.as_array().into_iter().zip(columns.as_array());
        let mut sum = qcc::Observable::new();
        let entries = places.zip(entries.as_array()).map(|((i, j), entry)| (*i, *j, *entry));
        interruptible(|| Ok(sum.add_matrix(entries, &qubits)?))?;
        Ok(Self(sum))
    }

    #[staticmethod]
    fn sum(summands: Vec<(f64, PyRef<'_, Self>)>) -> Result<Self> {
        let mut sum = qcc::Observable::new();
        for (weight, summand) in &summands {
            sum.add_scaled(finite("a weight", *weight)?, &summand.0)?;
        }
        Ok(Self(sum))
    }

    fn times(&self, other: &Self) -> Result<Self> {
        interruptible(|| Ok(Self(self.0.times(&other.0)?)))
    }
}

//! Errors, arrays and plain data on their way between Rust and Python.

use numpy::ndarray::ArrayD;
use numpy::{Element, IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Raised>;
pub type Floats<'py> = PyReadonlyArrayDyn<'py, f64>;

/// An exception, into which `?` turns the errors of both sides.
pub struct Raised(PyErr);

mod exceptions {
    pyo3::import_exception!(qcc._errors, Error);
    pyo3::import_exception!(qcc._errors, SourceError);
    pyo3::import_exception!(qcc._errors, CircuitError);
    pyo3::import_exception!(qcc._errors, InputError);
    pyo3::import_exception!(qcc._errors, OutOfMemoryError);
    pyo3::import_exception!(qcc._errors, DeviceError);
    pyo3::import_exception!(qcc._errors, FileError);
    pyo3::import_exception!(qcc._errors, InternalError);
}

impl From<qcc::Error> for Raised {
    fn from(error: qcc::Error) -> Self {
        let message = error.to_string();
        Self(match error {
            qcc::Error::Source(_) => exceptions::SourceError::new_err(message),
            qcc::Error::Circuit(_) => exceptions::CircuitError::new_err(message),
            qcc::Error::Value(_) => exceptions::InputError::new_err(message),
            qcc::Error::Memory { .. } => exceptions::OutOfMemoryError::new_err(message),
            qcc::Error::Device(_) => exceptions::DeviceError::new_err(message),
            qcc::Error::Io(_) => exceptions::FileError::new_err(message),
            qcc::Error::Internal(_) => exceptions::InternalError::new_err(message),
            qcc::Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            _ => exceptions::Error::new_err(message),
        })
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        raised.0
    }
}

/// A broken promise between the package and this module.
pub fn internal(fault: impl ToString) -> qcc::Error {
    qcc::Error::Internal(fault.to_string())
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).map_err(internal)?)
}

pub fn from_json<'a, T: Deserialize<'a>>(what: &str, text: &'a str) -> qcc::Result<T> {
    serde_json::from_str(text).map_err(|error| qcc::Error::Value(format!("cannot read {what}: {error}")))
}

pub fn named_arrays<'py>(dict: &Bound<'py, PyDict>) -> PyResult<Vec<(String, Floats<'py>)>> {
    dict.iter().map(|(name, array)| Ok((name.extract()?, array.extract()?))).collect()
}

pub fn row_major<'a>(array: &'a Floats<'_>) -> qcc::Result<&'a [f64]> {
    array.as_slice().ok().filter(|_| array.is_c_contiguous()).ok_or_else(|| internal("an array has strides"))
}

pub fn to_array(array: &Floats<'_>) -> qcc::Result<qcc::Array> {
    qcc::host::check_memory((array.len() * size_of::<f64>()) as u128, "a copy of the array")?;
    qcc::Array::new(array.shape(), row_major(array)?)
}

/// Hands the elements to NumPy without a copy.
pub fn to_numpy<'py, T: Element>(
    py: Python<'py>,
    shape: &[usize],
    data: Vec<T>,
) -> Result<Bound<'py, PyArrayDyn<T>>> {
    // The numpy crate panics past this, though NumPy 2 allows more.
    const MOST_AXES: usize = 32;
    if shape.len() > MOST_AXES {
        return Err(qcc::Error::Value(format!("the result would have more than {MOST_AXES} axes")).into());
    }
    Ok(ArrayD::from_shape_vec(shape, data).map_err(internal)?.into_pyarray(py))
}

//! Noise models.

use pyo3::prelude::*;

use crate::convert::Result;
use crate::signals::interruptible;

#[pyclass(frozen, module = "qcc._native")]
pub struct NoiseModel(pub qcc::NoiseModel);

#[pymethods]
impl NoiseModel {
    #[new]
    fn new(json: &str) -> Result<Self> {
        interruptible(|| Ok(Self(qcc::NoiseModel::from_json(json)?)))
    }
}

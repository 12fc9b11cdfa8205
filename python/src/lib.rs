//! The native module of the Python package. It only converts: the package checks its users' arguments, and
//! the `qcc` crate does the work.

mod builder;
mod circuit;
mod convert;
mod derivatives;
mod noise;
mod operands;
mod program;
mod ranks;
mod samples;
mod signals;
mod xla;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::builder::Builder;
    #[pymodule_export]
    use crate::circuit::Circuit;
    use crate::convert::{Result, to_json};
    #[pymodule_export]
    use crate::noise::NoiseModel;
    #[pymodule_export]
    use crate::operands::{Elements, Expr, Integer, Observable, call};
    #[pymodule_export]
    use crate::program::{Program, SavedStates};
    #[pymodule_export]
    use crate::ranks::Ranks;
    #[pymodule_export]
    use crate::xla::CustomCall;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }

    #[pyfunction]
    fn main(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| qcc::cli::main_with(args, &crate::ranks::world))
    }

    #[pyfunction]
    fn write_file(py: Python<'_>, path: PathBuf, text: String, inputs: Vec<PathBuf>) -> Result<()> {
        crate::signals::on_thread(py, move || qcc::cli::write_output(&path, text.as_bytes(), &inputs))
    }

    #[pyfunction]
    fn check_memory(bytes: u128, what: &str) -> Result<()> {
        Ok(qcc::host::check_memory(bytes, what)?)
    }

    #[pyfunction]
    fn devices(py: Python<'_>) -> Result<String> {
        to_json(&py.detach(qcc::devices))
    }

    /// The report as text, and as JSON.
    #[pyfunction]
    fn doctor(py: Python<'_>) -> Result<(String, String)> {
        let checkup = py.detach(qcc::doctor);
        Ok((checkup.to_string(), to_json(&checkup)?))
    }
}

//! The native module of the Python package. It only converts: the package checks its users' arguments, and
//! the `qcc` crate does the work.

mod builder;
mod circuit;
mod convert;
mod operands;
mod program;
mod statistics;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::builder::Builder;
    #[pymodule_export]
    use crate::circuit::Circuit;
    use crate::convert::{Result, to_json};
    #[pymodule_export]
    use crate::operands::{Elements, Expr, Integer, Observable, call};
    #[pymodule_export]
    use crate::program::{Program, SavedStates};
    #[pymodule_export]
    use crate::statistics::Statistics;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }

    #[pyfunction]
    fn main(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| qcc::cli::main(args))
    }

    #[pyfunction]
    fn devices(py: Python<'_>) -> Result<String> {
        to_json(&py.detach(qcc::devices))
    }

    #[pyfunction]
    fn doctor(py: Python<'_>) -> String {
        py.detach(qcc::doctor).to_string()
    }
}

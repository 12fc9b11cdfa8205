//! Lets code that JAX has compiled call a program without Python.
//!
//! The first call goes through the package, and so does any that fails here. So the package's choice of
//! precision, its warnings and its answer to a cotangent that is not finite exist only once.

mod abi;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use qcc::{Amplitudes, Array, Request, Results, Values};

use crate::convert::{Floats, Result, internal, named_arrays, row_major, to_array, to_numpy};
use crate::derivatives::{Directions, Quantity, with_directions};
use crate::program::{Program, SavedStates, borrowed, only};
use abi::Buffer;

static CALLS: Mutex<BTreeMap<u64, Arc<Call>>> = Mutex::new(BTreeMap::new());

/// Compiled code names a call by its number, which holds for as long as this lives.
#[pyclass(frozen, module = "qcc._native")]
pub struct CustomCall {
    #[pyo3(get)]
    number: u64,
}

struct Call {
    /// Of the operands. One more operand is a cotangent, which asks for the gradients.
    names: Vec<String>,
    constants: Vec<(String, Array)>,
    quantity: Quantity,
    directions: Directions,
    /// The gradients that are asked for, or announced.
    wrt: Option<Vec<String>>,
    /// Takes the operands, and gives the results, the program that has computed them, and any saved states.
    through_python: Py<PyAny>,
    program: Mutex<Option<Arc<Py<Program>>>>,
    saved: Mutex<Option<qcc::SavedStates>>,
}

#[pymethods]
impl CustomCall {
    #[new]
    fn new(
        names: Vec<String>,
        constants: &Bound<'_, PyDict>,
        quantity: Quantity,
        directions: Directions,
        wrt: Option<Vec<String>>,
        through_python: Py<PyAny>,
    ) -> Result<Self> {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let constants = named_arrays(constants)?
            .into_iter()
            .map(|(name, array)| Ok((name, to_array(&array)?)))
            .collect::<Result<_>>()?;
        let (program, saved) = Default::default();
        let call = Call { names, constants, quantity, directions, wrt, through_python, program, saved };
        let number = NUMBERS.fetch_add(1, Ordering::Relaxed);
        lock(&CALLS).insert(number, Arc::new(call));
        Ok(Self { number })
    }

    /// What `jax.ffi.register_ffi_target` takes.
    #[staticmethod]
    fn handler(py: Python<'_>) -> Result<Bound<'_, PyCapsule>> {
        unsafe extern "C" fn handler(frame: *const abi::CallFrame) -> *mut c_void {
            // SAFETY: Only XLA calls this.
            unsafe { abi::handle(frame, answer) }
        }
        let pointer = NonNull::new(handler as *mut c_void).ok_or_else(|| internal("a null handler"))?;
        // SAFETY: A function lives as long as the process, since Python never unloads a module.
        Ok(unsafe { PyCapsule::new_with_pointer(py, pointer, c"xla._CUSTOM_CALL_TARGET") }?)
    }
}

impl Drop for CustomCall {
    fn drop(&mut self) {
        // Freeing the call runs Python, which may drop another of these, so the lock ends first.
        let call = lock(&CALLS).remove(&self.number);
        drop(call);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn answer(number: u64, operands: &[&Buffer], results: &[&Buffer]) -> std::result::Result<(), String> {
    let call =
        lock(&CALLS).get(&number).cloned().ok_or("this code calls a qcc program of another process")?;
    let copied = |operand: &&Buffer| {
        let bytes = (operand.count() * size_of::<f64>()) as u128;
        qcc::host::check_memory(bytes, "a copy of the array").map_err(|error| error.to_string())?;
        Array::new(operand.shape(), operand.read()?).map_err(|error| error.to_string())
    };
    let arrays = operands.iter().map(copied).collect::<std::result::Result<Vec<_>, _>>()?;
    let found = call.run(&arrays).map_err(|raised| message(raised.into()))?;
    if found.len() != results.len() {
        return Err(format!("qcc has {} arrays for {} results", found.len(), results.len()));
    }
    results.iter().zip(found).try_for_each(|(result, numbers)| result.write(numbers.into_iter()))
}

/// XLA carries only text, and makes an error of it that a training loop may catch. So Ctrl-C is raised again.
fn message(error: PyErr) -> String {
    let text = error.to_string();
    Python::attach(|py| {
        if error.is_instance_of::<PyKeyboardInterrupt>(py) {
            drop(py.import("_thread").and_then(|module| module.call_method0("interrupt_main")));
        }
    });
    text
}

impl Call {
    fn run(&self, arrays: &[Array]) -> Result<Vec<Vec<f64>>> {
        let program = lock(&self.program).clone();
        if let Some(program) = program
            && let Ok(results) = self.run_on(program.get(), arrays)?
        {
            return Ok(self.numbers(results)?);
        }
        Python::attach(|py| self.run_through_python(py, arrays))
    }

    fn run_through_python(&self, py: Python<'_>, arrays: &[Array]) -> Result<Vec<Vec<f64>>> {
        let operands = arrays.iter().map(|it| to_numpy(py, it.shape(), it.data().to_vec()));
        let returned = self.through_python.bind(py).call1((operands.collect::<Result<Vec<_>>>()?,))?;
        let (found, program, saved): (Vec<Floats<'_>>, Py<PyAny>, Vec<Py<SavedStates>>) =
            returned.extract()?;
        *lock(&self.saved) = saved.first().and_then(|states| states.get().saved.clone());
        // With anything that only stands for a program, later calls come here too.
        let previous = std::mem::replace(&mut *lock(&self.program), program.extract(py).ok().map(Arc::new));
        drop(previous);
        found.iter().map(|array| Ok(row_major(array)?.to_vec())).collect()
    }

    /// The outer error ends the call. After the inner one, the package tries.
    fn run_on(&self, program: &Program, arrays: &[Array]) -> Result<qcc::Result<Results>> {
        let mut values = Values::new();
        let constants = self.constants.iter().map(|(name, array)| (name, array));
        for (name, array) in self.names.iter().zip(arrays).chain(constants) {
            values.set_slice(name, array.shape(), array.data())?;
        }
        lock(&self.saved).take();
        let wrt = borrowed(self.wrt.as_deref());
        with_directions(&self.directions, |directions| {
            let request = Request::new().along(directions);
            let request = match arrays.get(self.names.len()) {
                Some(cotangent) => self.quantity.vjp(request, cotangent),
                None => self.quantity.value(request),
            };
            program.run_detached(&values, only(request, wrt.as_deref()))
        })
    }

    fn numbers(&self, results: Results) -> qcc::Result<Vec<Vec<f64>>> {
        *lock(&self.saved) = results.saved;
        if let Some(gradients) = results.vjp {
            let wanted = self.wrt.iter().flatten().filter_map(|name| gradients.get(name));
            return Ok(wanted.map(|gradient| gradient.data().to_vec()).collect());
        }
        Ok(vec![match results.state.or(results.density_matrix).map(|state| state.amplitudes) {
            Some(Amplitudes::F32(data)) => data.iter().flat_map(|it| [it.re, it.im]).map(f64::from).collect(),
            Some(Amplitudes::F64(data)) => data.iter().flat_map(|it| [it.re, it.im]).collect(),
            _ => results.outputs.ok_or_else(|| internal("a result is missing"))?.into_data(),
        }])
    }
}

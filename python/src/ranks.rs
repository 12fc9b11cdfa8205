//! Ranks whose messages a Python library carries.

use std::time::Duration;

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyList, PySlice};

use crate::convert::Result;

/// A rank that is at work in qcc answers sooner. Ctrl-C cuts a longer wait short, though the ranks are then out of step.
const PATIENCE: Duration = Duration::from_secs(3);

#[pyclass(frozen, module = "qcc._native")]
pub struct Ranks(pub qcc::Ranks);

/// Its functions are those of extension modules. No Python code then runs during a message, so Ctrl-C cannot cut one
/// in two.
#[derive(FromPyObject)]
pub struct Transport {
    rank: usize,
    size: usize,
    /// Makes a tensor of an array of bytes, if the library takes a list of those.
    to_tensor: Option<Py<PyAny>>,
    /// Both take a message, a rank and a tag, and give a request.
    send: Py<PyAny>,
    receive: Py<PyAny>,
    /// Says whether a request has ended, and may wait for that.
    has_ended: Py<PyAny>,
    /// Is called once a message is lost.
    break_off: Py<PyAny>,
}

struct Connection {
    transport: Transport,
    /// For what is sent, and for what is received.
    buffers: [Py<PyArray1<u8>>; 2],
}

#[pymethods]
impl Ranks {
    #[new]
    fn new(py: Python<'_>, transport: Transport) -> Result<Self> {
        let buffers = [(); 2].map(|()| PyArray1::zeros(py, qcc::host::MESSAGE_BYTES, false).unbind());
        Ok(Self(py.detach(|| qcc::Ranks::new(Connection { transport, buffers }))?))
    }

    /// What `work` returns. If it raises on any rank, all do.
    fn together(&self, py: Python<'_>, work: Py<PyAny>) -> Result<Py<PyAny>> {
        let mut raised = None;
        let call = |py: Python<'_>| {
            work.call0(py).map_err(|error| failure(py, raised.insert(error), qcc::Error::Value))
        };
        let outcome = py.detach(|| self.0.together(|| Python::attach(call)));
        raised.map_or_else(|| Ok(outcome?), |error| Err(error.into()))
    }

    /// Those of rank 0.
    fn first(&self, py: Python<'_>, numbers: Vec<f64>) -> Result<Vec<f64>> {
        Ok(py.detach(|| self.0.numbers_of_first(numbers))?)
    }
}

/// The ranks of the command.
pub fn world() -> qcc::Result<qcc::Ranks> {
    Python::attach(|py| {
        let world = || Ok(py.import("qcc._ranks")?.call_method0("world")?.cast::<Ranks>()?.get().0.clone());
        world().map_err(|error: PyErr| qcc::Error::Device(error.value(py).to_string()))
    })
}

fn failure(py: Python<'_>, error: &PyErr, kind: impl FnOnce(String) -> qcc::Error) -> qcc::Error {
    if error.is_instance_of::<PyKeyboardInterrupt>(py) {
        qcc::Error::Interrupted
    } else {
        kind(error.to_string())
    }
}

impl Connection {
    /// The messages lie in Python's arrays, which outlive a request that is given up.
    fn try_exchange(
        &self,
        py: Python<'_>,
        peer: usize,
        outgoing: &[u8],
        incoming: &mut [u8],
    ) -> PyResult<()> {
        let [sent, received] = self.buffers.each_ref().map(|buffer| buffer.bind(py));
        sent.readwrite().as_slice_mut()?[..outgoing.len()].copy_from_slice(outgoing);
        let mut pending = Vec::new();
        for (start, array, length) in [
            (&self.transport.receive, received, incoming.len()),
            (&self.transport.send, sent, outgoing.len()),
        ] {
            if length > 0 {
                let mut message = array.get_item(PySlice::new(py, 0, length as isize, 1))?;
                if let Some(to_tensor) = &self.transport.to_tensor {
                    message = PyList::new(py, [to_tensor.call1(py, (message,))?])?.into_any();
                }
                pending.push(start.call1(py, (message, peer, qcc::host::MESSAGE_TAG))?);
            }
        }
        let mut has_ended = |py: Python<'_>, waited: Duration| {
            while let Some(request) = pending.last() {
                if !self.transport.has_ended.call1(py, (request,))?.is_truthy(py)? {
                    return if waited < PATIENCE { Ok(false) } else { py.check_signals().map(|()| false) };
                }
                pending.pop();
            }
            Ok(true)
        };
        py.detach(|| qcc::host::wait_until(|waited| Python::attach(|py| has_ended(py, waited))))?;
        incoming.copy_from_slice(&received.readonly().as_slice()?[..incoming.len()]);
        Ok(())
    }
}

impl qcc::Communicator for Connection {
    fn rank(&self) -> usize {
        self.transport.rank
    }

    fn size(&self) -> usize {
        self.transport.size
    }

    fn exchange(&self, peer: usize, outgoing: &[u8], incoming: &mut [u8]) -> qcc::Result<()> {
        Python::attach(|py| {
            self.try_exchange(py, peer, outgoing, incoming).map_err(|error| {
                drop(self.transport.break_off.call0(py));
                failure(py, &error, |cause| {
                    qcc::Error::Device(format!("the connection to rank {peer} failed: {cause}"))
                })
            })
        })
    }
}

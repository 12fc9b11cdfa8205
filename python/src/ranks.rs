//! Ranks whose messages a Python library carries.

use std::time::Duration;

use numpy::ndarray::{ArrayView1, ArrayViewMut1};
use numpy::{PyArray1, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::convert::Result;

/// A rank that is at work in qcc answers sooner. Ctrl-C cuts a longer wait short, though the ranks are then out of step.
const PATIENCE: Duration = Duration::from_secs(3);

/// A rank waits for the others only with messages that are shorter than this.
const LONGEST_COPIED: usize = 16 << 10;

/// The request for a message, unless that is empty.
type Pending = PyResult<Option<Py<PyAny>>>;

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

#[pymethods]
impl Ranks {
    #[new]
    fn new(py: Python<'_>, transport: Transport) -> Result<Self> {
        Ok(Self(py.detach(|| qcc::Ranks::new(transport))?))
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

impl Transport {
    /// Its arrays are Python's, and outlive a request that is given up.
    fn exchange_copies(
        &self,
        py: Python<'_>,
        peer: usize,
        outgoing: &[u8],
        incoming: &mut [u8],
    ) -> PyResult<()> {
        let received = PyArray1::zeros(py, incoming.len(), false);
        let messages = [(&self.receive, received.clone()), (&self.send, PyArray1::from_slice(py, outgoing))];
        let requests = messages.map(|(start, array)| self.start(start, array, peer));
        let outcome = requests.iter().try_for_each(|request| self.wait(py, request, PATIENCE));
        if outcome.is_err() {
            std::mem::forget(requests);
        }
        outcome?;
        incoming.copy_from_slice(received.readonly().as_slice()?);
        Ok(())
    }

    /// The peer has agreed to this message, so it never has to be given up.
    fn exchange_in_place(
        &self,
        py: Python<'_>,
        peer: usize,
        outgoing: &[u8],
        incoming: &mut [u8],
    ) -> PyResult<()> {
        let (incoming, outgoing) = (ArrayViewMut1::from(incoming), ArrayView1::from(outgoing));
        // SAFETY: only the requests get these arrays, they write only to the first, and both have ended or failed
        // before this function returns.
        let (received, sent) = unsafe {
            let owner = || py.None().into_bound(py);
            (PyArray1::borrow_from_array(&incoming, owner()), PyArray1::borrow_from_array(&outgoing, owner()))
        };
        let requests = [self.start(&self.receive, received, peer), self.start(&self.send, sent, peer)];
        requests.map(|request| self.wait(py, &request, Duration::MAX)).into_iter().collect()
    }

    fn start(&self, start: &Py<PyAny>, array: Bound<'_, PyArray1<u8>>, peer: usize) -> Pending {
        let (py, is_empty) = (array.py(), array.is_empty());
        let message = match &self.to_tensor {
            _ if is_empty => return Ok(None),
            Some(to_tensor) => PyList::new(py, [to_tensor.call1(py, (array,))?])?.into_any(),
            None => array.into_any(),
        };
        start.call1(py, (message, peer, qcc::host::MESSAGE_TAG)).map(Some)
    }

    /// Ctrl-C can cut it short once it has lost its `patience`, unless the library does the waiting itself.
    fn wait(&self, py: Python<'_>, request: &Pending, patience: Duration) -> PyResult<()> {
        let Some(request) = request.as_ref().map_err(|error| error.clone_ref(py))? else { return Ok(()) };
        let has_ended =
            |py: Python<'_>, waited: Duration| match self.has_ended.call1(py, (request,))?.is_truthy(py)? {
                false if waited > patience => py.check_signals().map(|()| false),
                has_ended => Ok(has_ended),
            };
        py.detach(|| qcc::host::wait_until(|waited| Python::attach(|py| has_ended(py, waited))))
    }
}

impl qcc::Communicator for Transport {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn exchange(&self, peer: usize, outgoing: &[u8], incoming: &mut [u8]) -> qcc::Result<()> {
        Python::attach(|py| {
            let is_long = outgoing.len().max(incoming.len()) > LONGEST_COPIED;
            let exchange = if is_long { Self::exchange_in_place } else { Self::exchange_copies };
            exchange(self, py, peer, outgoing, incoming).map_err(|error| {
                drop(self.break_off.call0(py));
                failure(py, &error, |cause| {
                    qcc::Error::Device(format!("the connection to rank {peer} failed: {cause}"))
                })
            })
        })
    }
}

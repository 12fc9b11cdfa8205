//! Forward calls that have announced their gradients, and wait for the call that asks for them.

use std::sync::{Arc, Mutex, Weak};

use crate::runtime::bind::{Bound, Values};
use crate::runtime::devices::Ticket;
use crate::support::lock;

/// Holds the final states of a forward call on their device, so that its gradients need no second forward run.
///
/// A program holds those of its latest such call by itself. Keep this to have several calls waiting at once, as a
/// layer does that is used twice in one training step. The states are freed by the call that asks for the
/// gradients, or when this is dropped, or when newer ones need their share of [the budget](crate::Options::max_saved).
#[derive(Debug, Clone)]
pub struct SavedStates {
    _run: Arc<WaitingRun>,
}

#[derive(Debug)]
pub(super) struct ForwardRun {
    pub values: Values<'static>,
    /// The readouts and their products, sample after sample.
    pub slots: Vec<f64>,
    /// One for each part, or none.
    pub tickets: Vec<Option<Ticket>>,
}

/// Empty once the gradients have been asked for, so that whoever still holds it holds no memory.
type WaitingRun = Mutex<Option<ForwardRun>>;

/// The waiting calls of one kind of request.
#[derive(Default)]
pub(super) struct Waiting {
    /// The oldest is first.
    runs: Mutex<Vec<Weak<WaitingRun>>>,
    latest: Mutex<Option<Arc<WaitingRun>>>,
}

impl Waiting {
    /// Lets go of the latest call, so that the next can reuse its memory if nobody else holds it.
    pub fn release_latest(&self) {
        let latest = lock(&self.latest).take();
        drop(latest);
    }

    pub fn add(&self, run: ForwardRun) -> SavedStates {
        let run = Arc::new(Mutex::new(Some(run)));
        let earlier = lock(&self.latest).replace(run.clone());
        drop(earlier);
        let mut runs = lock(&self.runs);
        runs.retain(|run| run.strong_count() > 0);
        runs.push(Arc::downgrade(&run));
        SavedStates { _run: run }
    }

    /// The newest call that had these very values. It then waits no longer.
    pub fn take(&self, bound: &Bound<'_>) -> Option<ForwardRun> {
        let runs = lock(&self.runs).clone();
        let take = |place: Arc<WaitingRun>| lock(&place).take_if(|run| bound.has_values(&run.values));
        runs.iter().rev().filter_map(Weak::upgrade).find_map(take)
    }
}

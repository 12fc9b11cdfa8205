//! Keeps the ranks in step, and turns an error on one into an error on all.
//!
//! Every collective starts with *rounds*, in each of which every rank says whether it is ready, busy or has failed. A
//! rank that fails anywhere only has to join one more round, whatever the others were about to do. A busy rank joins
//! one now and then, so it hears of a failure in the middle of its work.

use std::hash::BuildHasher;
use std::panic::Location;
use std::path::Path;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::{Ranks, SharedError};
use crate::support::error::{Error, Result};
use crate::support::lock;

/// Busy ranks wait for each other in a round, for up to some tens of milliseconds.
const HEARTBEAT: Duration = Duration::from_millis(if cfg!(test) { 5 } else { 700 });

#[derive(Default)]
pub(super) struct Protocol {
    state: Mutex<ProtocolState>,
    is_free: Condvar,
}

#[derive(Default)]
struct ProtocolState {
    /// The thread that is inside [`Ranks::together`].
    user: Option<ThreadId>,
    /// All ranks know of it, so none starts another round before it has left the outermost `together`.
    failure: Option<Error>,
    /// Whether a message was lost, after which the ranks can never be in step again.
    is_broken: bool,
    last_round: Option<Instant>,
}

/// Frees the ranks for other threads.
struct Turn<'a>(&'a Protocol);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).user = None;
        self.0.is_free.notify_one();
    }
}

impl Protocol {
    /// `None` if this thread has the turn already.
    fn enter(&self) -> Option<Turn<'_>> {
        let (state, this) = (lock(&self.state), Some(std::thread::current().id()));
        if state.user == this {
            return None;
        }
        let mut state =
            self.is_free.wait_while(state, |it| it.user.is_some()).unwrap_or_else(PoisonError::into_inner);
        (state.user, state.last_round) = (this, Some(Instant::now()));
        let lost =
            || Error::Device("a message between the ranks was lost earlier, so they cannot go on".to_owned());
        state.failure = state.is_broken.then(lost);
        Some(Turn(self))
    }

    fn settle(&self, error: Error) -> Error {
        lock(&self.state).failure.get_or_insert(error).clone()
    }

    pub fn break_off(&self, error: Error) -> Error {
        lock(&self.state).is_broken = true;
        self.settle(error)
    }
}

/// What some ranks say in a round.
#[derive(Default, Serialize, Deserialize)]
struct RoundReport {
    is_busy: bool,
    /// The lowest and the highest hash of the lines of qcc's source at which the ready ones stand.
    lines: Option<(u64, u64)>,
    failures: usize,
    /// The first, with its rank.
    failure: Option<(usize, SharedError)>,
}

impl RoundReport {
    fn and(self, other: Self) -> Self {
        Self {
            is_busy: self.is_busy || other.is_busy,
            lines: self.lines.into_iter().chain(other.lines).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            failures: self.failures + other.failures,
            failure: self.failure.or(other.failure),
        }
    }
}

impl Ranks {
    /// Runs `work` on every rank, and fails on all if it fails on any. Programs do this themselves. Use it for what
    /// comes before them, such as reading a file, so that no rank waits for one that has given up.
    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _turn = self.0.protocol.enter();
        let error = match work() {
            Ok(value) => return self.agree().map(|()| value),
            Err(error) => error,
        };
        let known = lock(&self.0.protocol.state).failure.clone();
        Err(match known {
            // A heartbeat can only say to stop.
            Some(known) if matches!(error, Error::Interrupted) => known,
            Some(_) => error,
            None => self.round(RoundReport::default(), Some(&error)).err().unwrap_or(error),
        })
    }

    /// Waits until all ranks have come to this line.
    #[track_caller]
    pub(crate) fn agree(&self) -> Result<()> {
        // A path depends on where qcc was built, but the file's name does not.
        let caller = Location::caller();
        let line = FxBuildHasher.hash_one((Path::new(caller.file()).file_name(), caller.line()));
        while self.round(RoundReport { lines: Some((line, line)), ..RoundReport::default() }, None)? {}
        Ok(())
    }

    /// For long work between collectives, which should stop if this fails.
    pub(crate) fn heartbeat(&self) -> Result<()> {
        if lock(&self.0.protocol.state).last_round.is_some_and(|last| last.elapsed() < HEARTBEAT) {
            return Ok(());
        }
        self.round(RoundReport { is_busy: true, ..RoundReport::default() }, None).map(drop)
    }

    /// Whether any rank is busy.
    fn round(&self, own: RoundReport, error: Option<&Error>) -> Result<bool> {
        let protocol = &self.0.protocol;
        lock(&protocol.state).failure.clone().map_or(Ok(()), Err)?;
        let failure = error.map(|error| (self.rank(), SharedError::of(error)));
        let all =
            self.fold(RoundReport { failures: failure.iter().len(), failure, ..own }, RoundReport::and)?;
        lock(&protocol.state).last_round = Some(Instant::now());
        let is_everywhere = all.failures == self.size();
        Err(protocol.settle(match (all.failure, error) {
            (Some(_), Some(error)) if is_everywhere => error.clone(),
            (Some((rank, failure)), _) => failure.into_error(self.neighbours().map(|_| rank)),
            (None, _) if all.lines.is_some_and(|(lowest, highest)| lowest != highest) => Error::Value(
                "the ranks are out of step: all must make the same calls, in the same order".to_owned(),
            ),
            (None, _) => return Ok(all.is_busy),
        }))
    }
}

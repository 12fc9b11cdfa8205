//! Ranks without a launcher.

use crate::runtime::ranks::{Channels, Ranks};

/// Runs `work` on so many threads, each of which stands for a process.
pub(crate) fn on_ranks<T: Send>(size: usize, work: impl Fn(Ranks) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let spawn = |channels| scope.spawn(|| work(Ranks::new(channels).unwrap()));
        let threads: Vec<_> = Channels::between(size).into_iter().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

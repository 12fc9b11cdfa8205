//! Several processes that answer the same requests together.
//!
//! Every rank runs the same code on the same values, and differs only in the amplitudes or the samples that it holds.
//! Whatever steers that code comes from a *collective*, which gives all ranks the same bits.

mod agreement;
mod collectives;
#[cfg(feature = "mpi")]
mod mpi;
mod shared_error;
mod threads;

use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use self::collectives::MESSAGE_BYTES;
pub(crate) use self::shared_error::SharedError;
pub(crate) use self::threads::Channels;
use crate::support::error::{Error, Result};

/// Keeps qcc's messages apart from the program's own. Every MPI has tags up to 32767.
pub const MESSAGE_TAG: i32 = 29_027;

/// Carries bytes between ranks. qcc calls it from one thread at a time.
pub trait Communicator: Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// Sends `outgoing` to the peer and fills `incoming` from it, while the peer makes the mirrored call. An empty
    /// slice stands for no message. None is longer than 1 MiB, and those of two ranks must keep their order.
    fn exchange(&self, peer: usize, outgoing: &[u8], incoming: &mut [u8]) -> Result<()>;
}

/// The processes that share a [`Program`](crate::Program)'s work, for [`Options::ranks`](crate::Options::ranks).
///
/// All of them must make the same programs and the same calls, in the same order. Each gets the results, and an
/// error on one is an error on all.
#[derive(Clone)]
pub struct Ranks(Arc<Link>);

struct Link {
    communicator: Box<dyn Communicator>,
    rank: usize,
    size: usize,
    /// `None` if the ranks are threads of one process.
    machine: Option<Neighbours>,
    protocol: agreement::Protocol,
}

/// The ranks on one machine.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Neighbours {
    /// This one's number among them.
    pub local_rank: usize,
    pub count: usize,
    /// Those that can hold a part of a state, which the ranks past a power of two cannot.
    pub holders: usize,
    /// Those that may run on the same cores as this one.
    pub on_its_cores: usize,
}

impl Ranks {
    /// Every rank must call this, since they tell each other where they run.
    pub fn new(communicator: impl Communicator + 'static) -> Result<Self> {
        let mut ranks = Self::over(Box::new(communicator));
        let (rank, size) = (ranks.rank(), ranks.size());
        if rank >= size {
            return Err(Error::Value(format!("there is no rank {rank} among {size}")));
        }
        let own = (env!("CARGO_PKG_VERSION").to_owned(), sysinfo::System::host_name(), allowed_cores());
        let all = ranks.together(|| ranks.gather(own.clone()))?;
        if let Some(other) = all.iter().position(|it| it.0 != all[0].0) {
            let (first, version) = (&all[0].0, &all[other].0);
            return Err(Error::Value(format!("rank 0 runs qcc {first}, but rank {other} runs {version}")));
        }
        let here = |end: usize| all[..end].iter().filter(|it| it.1 == own.1);
        let [local_rank, count, holders] = [rank, size, 1 << size.ilog2()].map(|end| here(end).count());
        let on_its_cores = here(size).filter(|it| it.2 == own.2).count();
        if let Some(link) = Arc::get_mut(&mut ranks.0) {
            link.machine = Some(Neighbours { local_rank, count, holders, on_its_cores });
        }
        Ok(ranks)
    }

    fn over(communicator: Box<dyn Communicator>) -> Self {
        let (rank, size) = (communicator.rank(), communicator.size());
        Self(Arc::new(Link { communicator, rank, size, machine: None, protocol: Default::default() }))
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The numbers that rank 0 passes.
    #[doc(hidden)]
    pub fn numbers_of_first(&self, numbers: Vec<f64>) -> Result<Vec<f64>> {
        self.together(|| self.first(numbers))
    }

    pub(crate) fn neighbours(&self) -> Option<Neighbours> {
        self.0.machine
    }
}

/// Waits for a message. MPI's own wait may spin without yielding, which starves the ranks that still work where they
/// outnumber the cores.
pub fn wait_until<E>(mut has_come: impl FnMut(Duration) -> Result<bool, E>) -> Result<(), E> {
    const SPIN: Duration = Duration::from_millis(5);
    const NAP: Duration = Duration::from_micros(200);
    let start = Instant::now();
    while !has_come(start.elapsed())? {
        if start.elapsed() < SPIN { std::thread::yield_now() } else { std::thread::sleep(NAP) }
    }
    Ok(())
}

/// A launcher may bind each rank to cores of its own, which it then need not share.
fn allowed_cores() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find(|line| line.starts_with("Cpus_allowed_list")).map(str::to_owned)
}

impl Debug for Ranks {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "rank {} of {}", self.rank(), self.size())
    }
}

impl PartialEq for Ranks {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Ranks {}

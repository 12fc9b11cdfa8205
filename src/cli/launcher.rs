//! `--distributed`: the command as one of the processes that MPI's launcher has started.

use super::{CommandResult, Stop, signals, terminal};
use crate::{Error, Ranks, Result};

/// Gives all processes of the launcher.
pub type Connect<'a> = &'a dyn Fn() -> Result<Ranks>;

/// What Open MPI, MPICH and its kin, and Slurm call a process's rank and the number of them.
const VARIABLES: [[&str; 2]; 3] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

/// The rank and the size, as the launcher states them.
fn announced() -> Option<[usize; 2]> {
    let number = |name: &str| std::env::var(name).ok()?.parse().ok();
    VARIABLES.iter().find_map(|[rank, size]| Some([number(rank)?, number(size)?]))
}

/// For faults that every rank has before they can tell each other.
pub(super) fn is_first() -> bool {
    announced().is_none_or(|[rank, _]| rank == 0)
}

#[cfg(feature = "mpi")]
pub(super) fn connect() -> Result<Ranks> {
    Ranks::mpi()
}

#[cfg(not(feature = "mpi"))]
pub(super) fn connect() -> Result<Ranks> {
    if !is_first() {
        terminal::fall_silent();
    }
    let advice = "in its checkout, run `cargo install --path . --features mpi` or `pip install \".[mpi]\"`";
    Err(Error::Value(format!("this qcc was built without MPI; {advice}")))
}

/// Runs a command on all ranks, of which only the first prints, and returns the exit status.
pub(super) fn on_all_ranks(connect: Connect<'_>, command: impl FnOnce(&Ranks) -> CommandResult) -> u8 {
    let ranks = match connect() {
        Ok(ranks) => ranks,
        Err(error) => return super::report(error.into()),
    };
    if let Some([rank, size]) = announced().filter(|[_, size]| *size > 1 && ranks.size() == 1) {
        if rank > 0 {
            terminal::fall_silent();
        }
        return super::report(Stop::Failed(Error::Device(format!(
            "the launcher has started {size} processes, but each is alone in its MPI; use the `mpirun` of the MPI that qcc uses"
        ))));
    }
    if ranks.rank() > 0 {
        terminal::fall_silent();
    }
    // After MPI's start, which may set handlers of its own.
    signals::watch(signals::GRACE_AMONG_RANKS);
    // Those that are no failure of the work end this rank alone, once the others are done.
    let mut own = Ok(());
    let outcome = ranks.together(|| match command(&ranks) {
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Usage(message)) => Err(Error::Value(message)),
        other => {
            own = other;
            Ok(())
        }
    });
    // It is printed while MPI still runs, since a launcher ends all ranks as soon as one fails.
    outcome.map_err(Stop::from).and(own).map_or_else(super::report, |()| 0)
}

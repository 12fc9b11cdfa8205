//! Final states that wait on their devices for a backward run, within one budget for the whole process.
//! They only save time, so the oldest make way for newer ones, and all make way for a run that needs the memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::engine::Engine;
use super::lock;
use super::log::{Unit, Used};
use crate::backend::{Executable, States};
use crate::support::error::{Error, Result};
use crate::support::memory;

/// Saved states may fill one part in this many of a device's memory.
const MEMORY_PARTS: u64 = 4;
/// The host's memory has other users, and a forward run is only a quarter of a step.
const MOST_CPU_BYTES: u64 = 1 << 30;
/// What the smallest states count for, which bounds their number.
const LEAST_BYTES: u64 = 64 << 10;

static SAVED: Mutex<Registry> =
    Mutex::new(Registry { issued: 0, entries: BTreeMap::new(), totals: BTreeMap::new() });

/// Some samples' states on one device, with what it takes to go on from them.
pub(super) struct Resident {
    pub states: States,
    pub samples: Range<usize>,
    pub used: Used,
    pub executable: Arc<dyn Executable>,
}

/// What a limit applies to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Account {
    Cpu,
    /// By its address.
    Adapter(usize),
    Program(u64),
}

impl Account {
    fn of(unit: &Unit) -> Self {
        match unit {
            Unit::Cpu => Self::Cpu,
            Unit::Adapter(adapter) => Self::Adapter(Arc::as_ptr(adapter).addr()),
        }
    }
}

pub(super) type Charges = Vec<(Account, u64)>;

/// The states of one call.
pub(super) struct SavedCall {
    pub residents: Vec<Resident>,
    charges: Charges,
}

struct Registry {
    issued: u64,
    /// By their tickets, so the oldest is first.
    entries: BTreeMap<u64, SavedCall>,
    totals: BTreeMap<Account, u64>,
}

impl Registry {
    fn total(&self, account: Account) -> u64 {
        self.totals.get(&account).copied().unwrap_or(0)
    }

    fn insert(&mut self, ticket: u64, entry: SavedCall) {
        entry.charges.iter().for_each(|(account, bytes)| *self.totals.entry(*account).or_default() += bytes);
        self.entries.insert(ticket, entry);
    }

    fn remove(&mut self, ticket: u64) -> Option<SavedCall> {
        let entry = self.entries.remove(&ticket)?;
        for (account, bytes) in &entry.charges {
            match self.total(*account) - bytes {
                0 => self.totals.remove(account),
                rest => self.totals.insert(*account, rest),
            };
        }
        Some(entry)
    }
}

/// Drops an account's oldest states until no more than `most` bytes are left.
fn evict(account: Account, most: u64) {
    loop {
        let mut saved = lock(&SAVED);
        let is_charged = |entry: &SavedCall| entry.charges.iter().any(|charge| charge.0 == account);
        let entries = saved.entries.iter().take_while(|_| saved.total(account) > most);
        let Some(oldest) = entries.filter(|entry| is_charged(entry.1)).map(|entry| *entry.0).next() else {
            return;
        };
        let entry = saved.remove(oldest);
        // Freeing memory is slow, so the lock goes first.
        drop((saved, entry));
    }
}

/// Names saved states. Dropping it frees them.
#[derive(Debug)]
pub(crate) struct Ticket(u64);

pub(super) fn save(residents: Vec<Resident>, charges: Charges) -> Ticket {
    let mut saved = lock(&SAVED);
    saved.issued += 1;
    let ticket = saved.issued;
    saved.insert(ticket, SavedCall { residents, charges });
    Ticket(ticket)
}

impl Ticket {
    /// `None` if they have been used up or have made way.
    pub(super) fn take(&self) -> Option<SavedCall> {
        lock(&SAVED).remove(self.0)
    }

    /// The device that holds the states, if they are all on one.
    pub(super) fn only_device(&self) -> Option<super::log::Used> {
        let entry = self.take()?;
        let device = if let [only] = &entry.residents[..] { Some(only.used.clone()) } else { None };
        self.put_back(entry);
        device
    }

    pub(super) fn put_back(&self, entry: SavedCall) {
        lock(&SAVED).insert(self.0, entry);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.take();
    }
}

impl Engine {
    /// Makes room for saving these bytes on these devices, unless that is beyond a limit.
    pub(super) fn make_room<'a>(&self, sizes: impl Iterator<Item = (&'a Unit, u64)>) -> Option<Charges> {
        let (mut charges, mut limits) = (Charges::new(), Vec::new());
        for (unit, bytes) in sizes.filter(|size| size.1 > 0) {
            let (account, bytes) = (Account::of(unit), bytes.max(LEAST_BYTES));
            let held = lock(&SAVED).total(account);
            let share = |free: u64| free.saturating_add(held) / MEMORY_PARTS;
            limits.push(match unit {
                _ if memory::is_small(held.saturating_add(bytes).into()) => u64::MAX,
                Unit::Cpu => {
                    share(memory::available()).min(self.options.max_saved.unwrap_or(0).max(MOST_CPU_BYTES))
                }
                Unit::Adapter(adapter) => share(adapter.driver.memory()),
            });
            charges.push((account, bytes));
        }
        let total = charges.iter().fold(0, |total: u64, charge| total.saturating_add(charge.1));
        charges.push((Account::Program(self.number), total));
        limits.push(self.options.max_saved.unwrap_or(u64::MAX));
        let room = charges
            .iter()
            .zip(limits)
            .map(|((account, bytes), limit)| Some((*account, limit.checked_sub(*bytes)?)));
        room.collect::<Option<Vec<_>>>()?.into_iter().for_each(|(account, most)| evict(account, most));
        Some(charges)
    }
}

/// Tries once more after freeing the states saved on these devices, if `attempt` lacks no more memory than that.
pub(super) fn evicting<'a, T>(
    units: impl IntoIterator<Item = &'a Unit>,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let outcome = attempt();
    let Err(Error::Memory { needed, available, .. }) = outcome else { return outcome };
    let would_help = |account: &Account| {
        u128::from(lock(&SAVED).total(*account)) >= needed.saturating_sub(available.into()).max(1)
    };
    let accounts: Vec<Account> = units.into_iter().map(Account::of).filter(would_help).collect();
    accounts.iter().for_each(|account| evict(*account, 0));
    if accounts.is_empty() { outcome } else { attempt() }
}

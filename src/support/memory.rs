//! The gate for allocations whose size the user controls: they are refused rather than attempted.

use std::fmt::Display;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::support::error::{Error, Result};

pub(crate) const CPU: &str = "the CPU";

const SMALL_BYTES: u128 = 32 << 20;

/// The bytes that can be allocated without swapping, or passing a limit of the container or the process.
pub(crate) fn available() -> u64 {
    share(1)
}

/// The same for one of so many processes that all want memory now. The limits of a process are its own.
pub(crate) fn share(processes: usize) -> u64 {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let room =
        control_group_room(&membership, |path| std::fs::read_to_string(format!("/sys/fs/cgroup{path}")).ok());
    process_room().into_iter().fold(least_room(system.available_memory(), room) / processes as u64, u64::min)
}

/// A host that reports nothing, or nothing free, gets the benefit of the doubt: the allocation itself can still fail.
fn least_room(host: u64, limits: impl IntoIterator<Item = u64>) -> u64 {
    limits.into_iter().fold(if host == 0 { u64::MAX } else { host }, u64::min)
}

/// The room under `ulimit -v` and `ulimit -d`, which only Linux enforces. An allocation past them aborts the
/// process, so some is kept for the small ones that nothing checks.
fn process_room() -> Option<u64> {
    let number = |text: &str, name: &str| {
        text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse::<u64>().ok()
    };
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    let room = |(limit, used): (&str, &str)| {
        let limit = number(&limits, limit)?;
        let used = number(&std::fs::read_to_string("/proc/self/status").ok()?, used)? << 10;
        Some(limit.saturating_sub(used + SMALL_BYTES as u64))
    };
    [("Max address space", "VmSize:"), ("Max data size", "VmData:")].into_iter().filter_map(room).min()
}

/// The refusal of something that does not fit in the host's memory.
pub(crate) fn refusal(what: &str, needed: u128, available: u64) -> Error {
    Error::Memory { what: what.to_owned(), device: CPU.to_owned(), needed, available }
}

/// A vector of zeros whose pages are not yet touched, or an error where `vec!` would abort.
pub fn zeros<T: bytemuck::Zeroable>(len: usize, what: &str) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len)
        .map_err(|()| refusal(what, len as u128 * size_of::<T>() as u128, available()))
}

/// Whether this many bytes are allocated without asking how many are free, which takes longer than a
/// small call does.
pub(crate) fn is_small(bytes: u128) -> bool {
    bytes <= SMALL_BYTES
}

/// Refuses `needed` bytes unless the device has them.
pub(crate) fn admit(needed: u128, what: impl Display, device: &str, available: u64) -> Result<()> {
    let available = available.min(isize::MAX as u64);
    if needed <= available.into() {
        return Ok(());
    }
    Err(Error::Memory { what: what.to_string(), device: device.to_owned(), needed, available })
}

/// Refuses `needed` bytes unless the host has them.
pub fn check(needed: u128, what: impl Display) -> Result<()> {
    if is_small(needed) { Ok(()) } else { admit(needed, what, CPU, available()) }
}

/// Counts the many allocations of one growing result, each of which may be too small to be checked.
#[derive(Default)]
pub struct Tally {
    held: u128,
    /// How much of it is known to fit.
    admitted: u128,
}

impl Tally {
    /// Refuses `bytes` more unless the host has them.
    pub fn add(&mut self, bytes: u128, what: &str) -> Result<()> {
        let earlier = self.held;
        self.held = earlier.saturating_add(bytes);
        if self.held > self.admitted + SMALL_BYTES {
            let own = u64::try_from(earlier).unwrap_or(u64::MAX);
            admit(self.held.saturating_add(SMALL_BYTES), what, CPU, available().saturating_add(own))?;
            self.admitted = self.held;
        }
        Ok(())
    }
}

/// The bytes of `rows` states, saturating.
pub(crate) fn state_bytes(rows: usize, qubits: usize, amplitude_bytes: usize) -> u128 {
    let amplitudes = u32::try_from(qubits).ok().and_then(|qubits| 1u128.checked_shl(qubits));
    amplitudes.unwrap_or(u128::MAX).saturating_mul(rows as u128 * amplitude_bytes as u128)
}

/// `rows` times `width` copies of `value`.
pub(crate) fn filled<T: Clone>(rows: usize, width: usize, value: T, what: &str) -> Result<Vec<T>> {
    check((rows as u128 * width as u128).saturating_mul(size_of::<T>() as u128), what)?;
    Ok(vec![value; rows * width])
}

/// Makes room for `more` items.
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize, what: &str) -> Result<()> {
    if more > items.capacity() - items.len() {
        check(more.max(items.capacity()) as u128 * size_of::<T>() as u128, what)?;
        items
            .try_reserve(more)
            .map_err(|_| refusal(what, more as u128 * size_of::<T>() as u128, available()))?;
    }
    Ok(())
}

/// The least room under any Linux control group that holds this process, as containers and batch
/// schedulers set them up. Cached files do not count as used, because the kernel drops them on demand.
fn control_group_room(membership: &str, read: impl Fn(&str) -> Option<String>) -> Option<u64> {
    let room = |folder: &str, [limit, used, cached]: [&str; 3]| {
        let number = |file: &str| read(&format!("{folder}/{file}"))?.trim().parse::<u64>().ok();
        let limit = number(limit)?;
        let statistics = read(&format!("{folder}/memory.stat")).unwrap_or_default();
        let entries = statistics.lines().filter_map(|line| line.strip_prefix(cached)?.split_once(' '));
        let files = entries.filter(|(name, _)| ["active_file", "inactive_file"].contains(name));
        let cached: u64 = files.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
        Some(limit.saturating_sub(number(used).unwrap_or(0).saturating_sub(cached)))
    };
    let rooms = membership.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, files) = match controllers {
            "" => ("", ["memory.max", "memory.current", ""]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/memory", ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"])
            }
            _ => return None,
        };
        let folders =
            std::iter::successors(Some(path.trim_end_matches('/')), |path| Some(path.rsplit_once('/')?.0));
        folders.filter_map(|folder| room(&format!("{root}{folder}"), files)).min()
    });
    rooms.min()
}

#[cfg(test)]
mod tests {
    use super::{control_group_room, least_room};

    #[test]
    fn a_host_that_reports_no_free_memory_refuses_nothing_but_a_full_container_does() {
        assert_eq!(least_room(0, []), u64::MAX);
        assert_eq!(least_room(0, [700]), 700);
        assert_eq!(least_room(500, [700]), 500);
        assert_eq!(least_room(500, [700, 0]), 0);
    }

    #[test]
    fn the_tightest_enclosing_limit_counts_and_cached_files_do_not() {
        let files = [
            ("/jobs/7/memory.max", "max\n"),
            ("/jobs/memory.max", "1000\n"),
            ("/jobs/memory.current", "700\n"),
            ("/jobs/memory.stat", "anon 200\ninactive_file 400\nactive_file 100\n"),
            ("/memory/memory.limit_in_bytes", "500\n"),
            ("/memory/memory.usage_in_bytes", "100\n"),
        ];
        let read = |path: &str| files.iter().find(|file| file.0 == path).map(|file| file.1.to_owned());
        assert_eq!(control_group_room("0::/jobs/7\n", read), Some(800));
        assert_eq!(control_group_room("3:cpu:/a\n2:memory:/docker/1f\n", read), Some(400));
        assert_eq!(control_group_room("0::/\n", read), None);
    }
}

//! How much memory a copy takes if nobody says.

use sysinfo::{MemoryRefreshKind, System};

/// A larger budget makes boxes slower to stop, and hardly any copy faster.
const MOST: u64 = 1 << 30;

/// An eighth of the memory that this process may use, and at most 1 GiB.
///
/// That is the least of the machine's memory, a container's limit and a limit on the address space.
///
/// ```
/// assert!((1..=1 << 30).contains(&restride_files::chunked::default_budget()));
/// ```
pub fn default_budget() -> usize {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let of_container = system.cgroup_limits().map(|limits| limits.total_memory);
    #[cfg(target_os = "linux")]
    let of_process = rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(target_os = "linux"))]
    let of_process = None;
    let limits = [Some(system.total_memory()), of_container, of_process].into_iter().flatten();
    limits.filter(|&limit| limit > 0).fold(MOST, |least, limit| least.min(limit / 8)) as usize
}

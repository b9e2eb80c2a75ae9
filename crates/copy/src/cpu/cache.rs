//! What the planner takes caches to be like.

/// How many lines a set of the first-level cache holds, at least.
pub const WAYS: usize = 8;

/// Whether lines this far apart compete for a few sets of the first-level cache.
#[inline(always)]
pub fn aliases(step: isize) -> bool {
    step != 0 && step % 1024 == 0
}

/// The size of the largest cache in bytes, as far as one thread can count on it.
///
/// Server processors report hundreds of megabytes that dozens of cores share, hence the cap.
pub fn last_level_cache() -> usize {
    reported().unwrap_or(16 << 20).clamp(2 << 20, 32 << 20)
}

#[cfg(all(target_arch = "x86_64", not(miri)))]
fn reported() -> Option<usize> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    // Intel and AMD describe their caches in one format, under different leaves.
    let exists = |leaf: &u32| __cpuid(leaf & 0x8000_0000).eax >= *leaf;
    let leaves = [4, 0x8000_001d].into_iter().filter(exists);
    let caches = leaves.flat_map(|leaf| {
        (0..8)
            .map(move |level| __cpuid_count(leaf, level))
            .take_while(|cache| cache.eax & 0x1f != 0)
    });
    let size = |cache: std::arch::x86_64::CpuidResult| {
        let (ways, partitions, line) =
            (cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff);
        [ways, partitions, line, cache.ecx]
            .iter()
            .fold(1usize, |size, &n| size.saturating_mul(n as usize + 1))
    };
    caches.map(size).max()
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
fn reported() -> Option<usize> {
    let kibibytes = |index| {
        let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
        std::fs::read_to_string(path).ok()?.trim().strip_suffix('K')?.parse::<usize>().ok()
    };
    if cfg!(miri) { None } else { (0..8).map_while(kibibytes).max().map(|size| size << 10) }
}

//! Asking each system for the size of its largest cache, in bytes.

pub fn largest() -> Option<usize> {
    if cfg!(miri) { None } else { reported().filter(|&bytes| bytes > 0) }
}

#[cfg(target_os = "macos")]
fn reported() -> Option<usize> {
    let read = |name: &std::ffi::CStr| {
        let mut bytes = 0usize;
        let mut room = size_of::<usize>();
        // SAFETY: there is room for the answer. A shorter one fills the low bytes, which come first.
        let failed = unsafe {
            let answer = (&raw mut bytes).cast();
            let nothing = std::ptr::null_mut();
            libc::sysctlbyname(name.as_ptr(), answer, &raw mut room, nothing, 0)
        };
        (failed == 0).then_some(bytes)
    };
    // Apple silicon has no third level. Its fastest cores are those of level 0.
    let names = [c"hw.l3cachesize", c"hw.perflevel0.l2cachesize", c"hw.l2cachesize"];
    names.into_iter().filter_map(read).max()
}

#[cfg(windows)]
fn reported() -> Option<usize> {
    use windows_sys::Win32::System::SystemInformation::{
        GetLogicalProcessorInformation, RelationCache,
        SYSTEM_LOGICAL_PROCESSOR_INFORMATION as Record,
    };

    let mut room = 0;
    // SAFETY: the first call only tells the room that is needed, which the second is given. The
    // record of a cache holds that member of the union.
    unsafe {
        GetLogicalProcessorInformation(std::ptr::null_mut(), &raw mut room);
        let mut records = vec![Record::default(); (room as usize).div_ceil(size_of::<Record>())];
        (GetLogicalProcessorInformation(records.as_mut_ptr(), &raw mut room) != 0).then_some(())?;
        let caches = records.iter().filter(|record| record.Relationship == RelationCache);
        caches.map(|record| record.Anonymous.Cache.Size as usize).max()
    }
}

/// The processor answers in a sandbox too, where the system's files may be hidden.
#[cfg(all(not(any(target_os = "macos", windows)), target_arch = "x86_64"))]
fn reported() -> Option<usize> {
    #[allow(unused_unsafe, reason = "Rust 1.94 made it safe")]
    // SAFETY: every x86-64 processor has the instruction.
    let cpuid = |leaf, level| unsafe { std::arch::x86_64::__cpuid_count(leaf, level) };
    // Intel and AMD describe their caches in one format, under different leaves.
    let exists = |leaf: &u32| cpuid(leaf & 0x8000_0000, 0).eax >= *leaf;
    let leaves = [4, 0x8000_001d].into_iter().filter(exists);
    let caches = leaves.flat_map(|leaf| {
        (0..8).map(move |level| cpuid(leaf, level)).take_while(|cache| cache.eax & 0x1f != 0)
    });
    let size = |cache: std::arch::x86_64::CpuidResult| {
        let ways = cache.ebx >> 22;
        let partitions = cache.ebx >> 12 & 0x3ff;
        let line = cache.ebx & 0xfff;
        [ways, partitions, line, cache.ecx]
            .iter()
            .fold(1usize, |size, &n| size.saturating_mul(n as usize + 1))
    };
    caches.map(size).max()
}

#[cfg(not(any(target_os = "macos", windows, target_arch = "x86_64")))]
fn reported() -> Option<usize> {
    let kibibytes = |index| {
        let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
        std::fs::read_to_string(path).ok()?.trim().strip_suffix('K')?.parse::<usize>().ok()
    };
    (0..8).map_while(kibibytes).max().map(|size| size.saturating_mul(1 << 10))
}

#[cfg(all(test, not(miri), any(target_os = "macos", windows, target_arch = "x86_64")))]
#[test]
fn the_system_tells_of_a_cache() {
    assert!(largest().is_some_and(|bytes| bytes >= 32 << 10), "{:?}", largest());
}

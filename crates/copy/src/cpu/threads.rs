//! Sharing tiles between the caller and the current `rayon` pool.

use std::ops::Range;

/// Calls `work` on ranges that partition `0..tiles`, on up to `threads` threads.
#[cfg(feature = "rayon")]
pub fn share(tiles: usize, threads: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    use std::sync::atomic::{AtomicUsize, Ordering};

    // Asking `rayon` anything starts its global pool, so small copies do not ask.
    let threads =
        if threads > 1 { threads.min(tiles).min(rayon::current_num_threads()) } else { 1 };
    if threads <= 1 {
        return work(0..tiles);
    }
    // A few turns each, so that a thread that starts late or runs slowly just takes fewer.
    let (turn, next) = (tiles.div_ceil(8 * threads), AtomicUsize::new(0));
    let take_turns = || {
        while let start = next.fetch_add(turn, Ordering::Relaxed)
            && start < tiles
        {
            work(start..tiles.min(start + turn));
        }
    };
    rayon::in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| take_turns()));
        take_turns();
    });
}

#[cfg(not(feature = "rayon"))]
pub fn share(tiles: usize, _threads: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    work(0..tiles);
}

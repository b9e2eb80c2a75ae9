//! Which pool a copy uses. This is the only test in its process, so it can see the global one.

#![cfg(all(feature = "rayon", not(miri)))]

use rayon::ThreadPoolBuilder;
use restride_copy::view::{LayoutOps, View};
use restride_copy::{ToVec, Tuning};

#[test]
fn the_global_pool_starts_only_when_it_is_needed() {
    let data = vec![1u32; 2048 * 2048];
    let copy = |side| {
        assert_eq!(
            View::new(&data[..side * side], [side; 2]).unwrap().transpose().to_vec().unwrap(),
            data[..side * side]
        )
    };
    copy(300);
    Tuning::default().with_max_threads(1).scope(|| copy(2048));
    ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(|| copy(2048));
    ThreadPoolBuilder::new().build_global().expect("none of those copies should have started it");
    copy(2048);
}

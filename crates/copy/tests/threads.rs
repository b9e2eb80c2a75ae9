//! Which threads a copy uses. This is the only test in its process, so it can see the global pool.

#![cfg(all(feature = "rayon", not(miri)))]

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};
use restride_copy::view::{LayoutOps, View};
use restride_copy::{ToVec, Tuning};

fn transpose(side: usize) {
    let data = Vec::from_iter(0..(side * side) as u32);
    let copy = View::new(&data, [side; 2]).unwrap().transpose().to_vec().unwrap();
    assert!(copy.iter().enumerate().all(|(i, &value)| value == data[i % side * side + i / side]));
}

fn pool() -> Arc<ThreadPool> {
    Arc::new(ThreadPoolBuilder::new().num_threads(2).build().unwrap())
}

/// The page faults of the pool's threads. Only writing a new result gives them many.
#[cfg(all(target_os = "linux", not(restride_sanitize)))]
fn faults(pool: &ThreadPool) -> u64 {
    let own = |_: rayon::BroadcastContext<'_>| {
        // SAFETY: all zeros is a valid `rusage`, and the call only fills it in.
        unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
            usage.ru_minflt as u64
        }
    };
    pool.broadcast(own).iter().sum()
}

/// Fresh pages are faulted in by the thread that writes them, which shows who did the work.
/// A sanitizer has faults of its own.
#[cfg(all(target_os = "linux", not(restride_sanitize)))]
fn helpers_write_part_of_a_large_copy() {
    use restride_copy::CopyFrom;
    use restride_copy::view::ViewMut;

    let (pool, data) = (pool(), vec![7u32; 3000 * 3000]);
    let faults_of = |tuning: Tuning| {
        let (mut fresh, before) = (vec![0; data.len()], faults(&pool));
        let mut dst = ViewMut::new(&mut fresh, [3000; 2]).unwrap();
        let src = View::new(&data, [3000; 2]).unwrap().transpose();
        tuning.scope_in(pool.clone(), || dst.copy_from(&src)).unwrap();
        assert!(fresh == data);
        faults(&pool) - before
    };
    // The first helper also faults in its own code and scratch.
    let helped = (0..100).map(|_| faults_of(Tuning::default())).filter(|&faults| faults > 0);
    assert_eq!(helped.take(5).count(), 5, "the pool took no part");
    let alone = (0..5).map(|_| faults_of(Tuning::default().with_max_threads(1)));
    assert_eq!(alone.min(), Some(0));
}

fn a_copy_does_not_wait_for_a_busy_pool() {
    let pool = pool();
    let barrier = Arc::new(Barrier::new(3));
    let blocked = barrier.clone();
    pool.spawn_broadcast(move |_| (0..2).for_each(|_| _ = blocked.wait()));
    barrier.wait();
    let (done, finished) = mpsc::channel();
    std::thread::spawn(move || {
        Tuning::default().scope_in(pool, || transpose(2048));
        done.send(())
    });
    let outcome = finished.recv_timeout(Duration::from_secs(120));
    barrier.wait();
    outcome.expect("the copy should finish while every thread of its pool is blocked");
}

#[test]
#[cfg_attr(target_os = "wasi", ignore = "WASI has no threads")]
fn copies_use_their_pool_and_start_the_global_one_only_when_they_need_it() {
    transpose(300);
    Tuning::default().with_max_threads(1).scope(|| transpose(2048));
    pool().install(|| transpose(2048));
    #[cfg(all(target_os = "linux", not(restride_sanitize)))]
    helpers_write_part_of_a_large_copy();
    a_copy_does_not_wait_for_a_busy_pool();
    ThreadPoolBuilder::new().build_global().expect("none of those copies should have started it");
    transpose(2048);
}

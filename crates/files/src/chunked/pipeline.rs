//! One pass over the boxes, in which one box is read while others are moved and written.

use std::ops::Range;
use std::sync::Mutex;

use restride_tensor::Result;
use restride_tensor::copy::Tuning;

use super::buffer::BoxBuffer;
use super::grid::{Ranges, pieces, whole};
use super::sizes::Boxes;

/// Reads a box into a buffer, or writes one from there.
type Transfer<'a> = dyn FnMut(&[Range<usize>], &mut BoxBuffer) -> Result<()> + Send + 'a;

pub struct End<'a> {
    pub work: &'a mut Transfer<'a>,
    pub needs_calling_thread: bool,
}

type Job<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;

/// A buffer, and the box that it holds.
struct Slot(BoxBuffer, Option<Ranges>);

/// Takes every box from `read` through `convert` to `write`. After each round, `written` is told of any
/// box that is done.
pub fn run_pass(
    boxes: &Boxes,
    lens: &[usize],
    [read, write]: [End<'_>; 2],
    convert: impl Fn(&[Range<usize>], &[u8], &mut [u8]) -> Result<()> + Sync,
    mut written: impl FnMut(Option<Ranges>) -> Result<()>,
) -> Result<()> {
    let [mut reading, mut moving_from, mut moving_to, mut writing] =
        [0, 0, 1, 1].map(|side| Slot(BoxBuffer::new(boxes.volume() * boxes.sizes[side]), None));
    let convert = &|from: &mut Slot, to: &mut Slot| {
        let Some(ranges) = from.1.take() else { return Ok(()) };
        to.0.renew()?;
        convert(to.1.insert(ranges), &from.0.all(), &mut to.0.all())
    };
    let tuning = Tuning::current();
    let all = whole(lens);
    let mut unread = pieces(&all, &boxes.shape);
    loop {
        reading.1 = unread.next();
        if [&reading, &moving_from, &writing].iter().all(|slot| slot.1.is_none()) {
            return Ok(());
        }
        let mut jobs: Vec<(Job<'_>, bool)> = Vec::new();
        if let Slot(buffer, Some(ranges)) = &mut writing {
            jobs.push((Box::new(|| (write.work)(ranges, buffer)), write.needs_calling_thread));
        }
        if let Slot(buffer, Some(ranges)) = &mut reading {
            buffer.renew()?;
            jobs.push((Box::new(|| (read.work)(ranges, buffer)), read.needs_calling_thread));
        }
        if moving_from.1.is_some() {
            // The calling thread has the caller's pool, so it moves the box unless it must read or write.
            let is_free = jobs.iter().all(|job| !job.1);
            let tuning = if is_free { tuning } else { tuning.with_max_threads(1) };
            let [from, to] = [&mut moving_from, &mut moving_to];
            jobs.push((Box::new(move || tuning.scope(|| convert(from, to))), is_free));
        }
        side_by_side(jobs)?;
        written(writing.1.take())?;
        if boxes.depth == 1 {
            convert(&mut reading, &mut writing)?;
        } else {
            std::mem::swap(&mut reading, &mut moving_from);
            std::mem::swap(&mut moving_to, &mut writing);
        }
    }
}

/// Runs each job that needs this thread here, and the others on threads of their own.
fn side_by_side(jobs: Vec<(Job<'_>, bool)>) -> Result<()> {
    let (here, elsewhere): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.1);
    let count = elsewhere.len();
    let queue = Mutex::new(elsewhere);
    let take_jobs = || {
        let next = || queue.lock().expect("no thread panics with the lock").pop();
        std::iter::from_fn(next).try_for_each(|(job, _)| job())
    };
    std::thread::scope(|scope| {
        // If a thread cannot start, this one does its job.
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, take_jobs).ok();
        let helpers = Vec::from_iter((0..count).filter_map(start));
        let done_here = here.into_iter().try_for_each(|(job, _)| job()).and_then(|()| take_jobs());
        let join = |helper: std::thread::ScopedJoinHandle<'_, _>| {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        helpers.into_iter().map(join).fold(done_here, Result::and)
    })
}

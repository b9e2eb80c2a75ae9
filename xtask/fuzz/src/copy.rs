//! Copies on any tier and tuning, against one element at a time.

#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use restride::prelude::*;
use restride::{Tier, Tuning};
use restride_fuzz::{extents, operate};

const MOST: usize = 30_000;

fn check<const N: usize>(src: &Layout, dst: &Layout, gaps_readable: bool) {
    // Allocations of the exact size, so that the sanitizer sees one byte too many.
    let element =
        |i: usize| -> [u8; N] { std::array::from_fn(|byte| ((i * N + byte) % 251) as u8) };
    let source: Vec<_> = (0..src.span().end).map(element).collect();
    let (mut actual, mut expected) =
        (vec![[255; N]; dst.span().end], vec![[255; N]; dst.span().end]);
    src.offsets().zip(dst.offsets()).for_each(|(from, to)| expected[to] = source[from]);
    let view = match gaps_readable {
        true => View::with_layout(&source, src.clone()).unwrap(),
        // SAFETY: the source covers the layout.
        false => unsafe { View::from_raw_parts(source.as_ptr(), src.clone()) },
    };
    ViewMut::with_layout(&mut actual, dst.clone()).unwrap().copy_from(&view).unwrap();
    assert!(actual == expected, "{src:?} to {dst:?}");
}

fn run(input: &mut Unstructured<'_>) -> Result<()> {
    let Ok(mut src) = Layout::row_major(extents(input)?) else { return Ok(()) };
    for _ in 0..input.int_in_range(0..=5)? {
        src = operate(input, &src, true)?;
    }
    if src.len() > MOST || src.rebased().span().end > 4 * MOST {
        return Ok(());
    }
    let order = if input.arbitrary()? { Order::RowMajor } else { Order::ColumnMajor };
    let padded =
        Layout::pitched(src.shape(), input.int_in_range(0..=3)?, input.int_in_range(0..=70)?).ok();
    let dst = padded.filter(|padded| padded.span().end <= 4 * MOST).unwrap_or(src.packed(order));
    let dst = dst.clone().flip(input.int_in_range(0..=7)?).unwrap_or(dst);

    let tier = *input.choose(&Tier::available().collect::<Vec<_>>())?;
    let tuning = Tuning::default()
        .with_tier(tier)
        .unwrap()
        .with_bytes_per_thread(*input.choose(&[1, usize::MAX])?);
    let tuning = tuning.with_stream_threshold(*input.choose(&[0, usize::MAX])?);
    let check = input.choose(&[
        check::<1>,
        check::<2>,
        check::<3>,
        check::<4>,
        check::<6>,
        check::<8>,
        check::<12>,
    ])?;
    let gaps_readable = input.arbitrary()?;
    tuning.scope(|| check(&src.rebased(), &dst, gaps_readable));
    Ok(())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| run(&mut Unstructured::new(data)).unwrap_or_default());

//! Layouts at extreme values keep their invariants through any chain of operations.

#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use restride::prelude::*;
use restride_fuzz::{extents, integer, integers, operate};

fn run(input: &mut Unstructured<'_>) -> Result<()> {
    let shape = extents(input)?;
    let strides = integers(input, shape.len())?;
    let number = integer(input)? as usize;
    let made = match input.int_in_range(0..=3)? {
        0 => Layout::new(&shape, &strides, number),
        1 => Layout::from_strides(&shape, &strides),
        2 => Layout::pitched(&shape, integer(input)?, number),
        _ => Layout::row_major(&shape),
    };
    let Ok(mut layout) = made else { return Ok(()) };
    for _ in 0..input.int_in_range(0..=8)? {
        let may_repeat = input.arbitrary()?;
        let next = operate(input, &layout, may_repeat)?;
        assert_eq!(Layout::new(next.shape(), next.strides(), next.offset()).as_ref(), Ok(&next));
        assert!(
            next.is_empty()
                || layout.span().start <= next.span().start && next.span().end <= layout.span().end
        );
        assert!(may_repeat || !layout.is_nested() || next.is_nested());
        assert_eq!((next.offsets().len(), next.fused().len()), (next.len(), next.len()));
        assert!(
            next.offsets()
                .zip(next.indices())
                .take(20)
                .all(|(offset, index)| next.offset_of(index) == Ok(offset))
        );
        _ = next.reinterpreted(input.int_in_range(0..=16)?, input.int_in_range(0..=16)?);
        layout = next;
    }
    _ = (layout.may_overlap(), layout.index_of(number));
    Ok(())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| run(&mut Unstructured::new(data)).unwrap_or_default());

//! Indexing, iterating, splitting and printing.

use restride_view::{Layout, LayoutOps, Order, RepeatOps, SplitOps, View, ViewError, ViewMut, s};

fn values<T: Copy>(view: View<'_, T>) -> Vec<T> {
    view.iter().copied().collect()
}

#[test]
fn views_hold_any_type() {
    let mut words = ["a", "b", "c", "d"].map(String::from);
    let mut view = ViewMut::new(&mut words, [2, 2]).unwrap().transpose();
    view[[0, 1]].push('!');
    assert_eq!(view.view().iter().cloned().collect::<String>(), "ac!bd");

    let mut nothings = [(); 6];
    let view = ViewMut::new(&mut nothings, [2, 3]).unwrap().flip(1).unwrap();
    assert_eq!(view.into_iter().count(), 6);
}

#[test]
fn construction_is_checked() {
    let mut data = [0; 12];
    let message = |result: Result<View<i32>, ViewError>| result.unwrap_err().to_string();
    assert_eq!(message(View::new(&data, [5, 2])), "shape [5, 2] does not hold 12 elements");
    assert_eq!(
        message(View::with_layout(&data, Layout::new([2, 3, 2], [-1, 4, 2], 2).unwrap())),
        "the layout reaches elements 1..13, but the buffer holds 12"
    );
    assert!(ViewMut::with_layout(&mut data, Layout::new([2, 3], [0, 1], 0).unwrap()).is_err());
    assert!(ViewMut::with_layout(&mut data, Layout::new([1, 0], [0, 0], 0).unwrap()).is_ok());
}

#[test]
fn every_accessor_agrees() {
    let mut data: Vec<_> = (0..24).collect();
    let view =
        View::new(&data, [2, 3, 4]).unwrap().slice(s![..;-1, 1.., ..;2]).unwrap().transpose();
    let ranked = view.with_rank::<3>().unwrap();
    assert_eq!((view.len(), ranked.shape(), ranked.strides()), (8, [2, 2, 2], [2, 4, -12]));
    assert_eq!(values(view.clone()), [16, 4, 20, 8, 18, 6, 22, 10]);
    for (index, element) in view.indexed() {
        let index: [usize; 3] = index[..].try_into().unwrap();
        // SAFETY: the index is the view's own.
        let unchecked = unsafe { [view.get_unchecked(index), ranked.get_unchecked(index)] };
        assert_eq!([&view[index], &ranked[index]], [element; 2]);
        assert_eq!([view.get(index).unwrap(), ranked.get(index).unwrap()], unchecked);
    }
    assert!(
        view.get([0, 2, 0]).is_err() && view.get([0, 0]).is_err() && view.with_rank::<2>().is_err()
    );
    assert_eq!(ranked.get([0, 2, 0]), view.get([0, 2, 0]));

    let mut ranked = ViewMut::new(&mut data, [4, 6]).unwrap().flip(0).unwrap().with_rank().unwrap();
    ranked[[0, 1]] = -1;
    assert_eq!(data[19], -1);
}

#[test]
#[should_panic(expected = "index 4 is out of range for axis 1 of length 3")]
fn an_index_is_checked_on_each_axis() {
    _ = View::new(&[0; 6], [2, 3]).unwrap().with_rank().unwrap()[[0, 4]];
}

#[test]
fn parts_cover_the_view_once() {
    let data: Vec<_> = (0..6).collect();
    let view = View::new(&data, [2, 3]).unwrap();
    let collect =
        |parts: Result<restride_view::Parts<_>, _>| parts.unwrap().map(values).collect::<Vec<_>>();
    assert_eq!(collect(view.clone().axis_iter(-1)), [[0, 3], [1, 4], [2, 5]]);
    assert_eq!(collect(view.clone().lanes(1)), [[0, 1, 2], [3, 4, 5]]);
    assert_eq!(collect(view.clone().chunks(1, 2)), [vec![0, 1, 3, 4], vec![2, 5]]);
    assert_eq!(collect(view.clone().chunks(1, usize::MAX)), [&data[..]]);
    assert_eq!(collect(view.clone().slice(s![.., ..0]).unwrap().lanes(1)), [[], []]);
    assert!(view.clone().chunks(0, 0).is_err() && view.split_at(0, 3).is_err());
}

#[test]
#[cfg_attr(target_os = "wasi", ignore = "WASI has no threads")]
fn mutable_parts_go_to_different_threads() {
    let mut data = [0; 12];
    let view = ViewMut::new(&mut data, [4, 3]).unwrap();
    assert!(view.view().gaps_readable());
    std::thread::scope(|scope| {
        for (number, mut column) in view.axis_iter(1).unwrap().enumerate() {
            assert!(!column.view().gaps_readable());
            scope.spawn(move || column.iter_mut().for_each(|x| *x = number));
        }
    });
    assert_eq!(data, [0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2]);
}

#[test]
fn skipping_never_yields_an_element_twice() {
    let mut data = [0; 6];
    let mut view = ViewMut::new(&mut data, [3, 2]).unwrap().transpose();
    let mut elements = view.iter_mut();
    let held = [elements.nth(1), elements.nth(2), elements.nth(usize::MAX), elements.next()];
    held.into_iter().flatten().for_each(|x| *x += 1);
    let mut lanes = view.lanes(0).unwrap();
    let held = [lanes.nth(1), lanes.next_back(), lanes.nth(usize::MAX), lanes.next_back()];
    held.into_iter().flatten().flatten().for_each(|x| *x += 10);
    assert_eq!(data, [0, 0, 11, 11, 10, 10]);
}

#[test]
fn reinterpreting_checks_size_and_alignment() {
    let mut words = [0x0101_0101u32, 0x0202_0202, 0x0303_0303];
    let bytes = View::new(&words, [3]).unwrap().reinterpret::<u8>().unwrap();
    let part = |range| bytes.clone().slice_axis(0, range).unwrap();
    assert_eq!(values(part(4..12).reinterpret::<u32>().unwrap()), words[1..]);
    assert_eq!(values(part(2..8).reinterpret::<[u8; 3]>().unwrap()), [[1, 1, 2], [2, 2, 2]]);
    assert!(matches!(part(1..5).reinterpret::<u32>(), Err(ViewError::Misaligned { .. })));
    assert!(part(0..6).reinterpret::<u32>().is_err() && part(0..6).reinterpret::<()>().is_err());

    ViewMut::new(&mut words, [3]).unwrap().flip(0).unwrap().reinterpret().unwrap()[[0]] = 1.0f32;
    assert_eq!(words[2], 1.0f32.to_bits());
}

#[test]
fn equality_is_by_value() {
    let columns = Layout::contiguous([2, 2], Order::ColumnMajor).unwrap();
    let rows = View::new(&[1, 2, 3, 4], [2, 2]).unwrap();
    assert_eq!(rows, View::with_layout(&[1, 3, 2, 4], columns).unwrap());
    assert_ne!(rows, View::new(&[1, 2, 3, 4], [4]).unwrap());
}

#[test]
#[cfg_attr(miri, ignore = "reads a snapshot file")]
fn printing_follows_numpy() {
    let numbers: Vec<_> = (0..2000).collect();
    let first = |shape: &[usize]| View::new(&numbers[..shape.iter().product()], shape).unwrap();
    let floats = View::new(&[1.5, -20.25, 3.0, f64::NAN], [2, 2]).unwrap();
    let shapes: [&[usize]; 6] = [&[], &[0, 3], &[30], &[2, 2, 3], &[2000], &[40, 50]];
    let mut printed = shapes.map(|shape| first(shape).to_string()).to_vec();
    printed.extend([format!("{floats}"), format!("{floats:.1}"), format!("{floats:?}")]);
    insta::assert_snapshot!(printed.join("\n---\n"));

    let wide = [String::new(), "x".repeat(70_000)];
    assert_eq!(View::new(&wide, [2]).unwrap().to_string().len(), 140_004);
    assert!(
        View::scalar(&1).broadcast_to([2; usize::BITS as usize - 2]).unwrap().to_string().len()
            < 1 << 20
    );
}

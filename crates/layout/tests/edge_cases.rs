//! Inputs that break other libraries, and the wording of errors.

use restride_layout::{Layout, LayoutError, LayoutOps, Order, RepeatOps, broadcast_shapes, s};

fn rows<const N: usize>(shape: [usize; N]) -> Layout {
    Layout::row_major(shape).unwrap()
}

fn offsets(layout: Result<Layout, LayoutError>) -> Vec<usize> {
    layout.unwrap().offsets().collect()
}

#[test]
fn ranges_follow_numpy() {
    for (items, expected) in [
        (s![4..0;-1], &[4, 3, 2, 1][..]),
        (s![1..5;-1], &[]),
        (s![4..=0;-2], &[4, 2, 0]),
        (s![..=-1], &[0, 1, 2, 3, 4]),
        (s![1..=-2], &[1, 2, 3]),
        (s![..=-6], &[]),
        (s![-100..100;3], &[0, 3]),
        (s![100..;-3], &[4, 1]),
        (s![..usize::MAX], &[0, 1, 2, 3, 4]),
        (s![..;isize::MIN], &[4]),
        (s![-1], &[4]),
    ] {
        assert_eq!(offsets(rows([5]).slice(items)), expected, "{items:?}");
    }
    assert_eq!(rows([5, 5]).slice(s![0..0;-1]).unwrap().shape(), [0, 5]);
    assert_eq!(rows([]).slice(s![]).unwrap().len(), 1);
}

#[test]
fn windows_over_a_reversed_matrix() {
    let reversed = rows([3, 3]).slice(s![..;-1, ..;-1]).unwrap();
    let windows = reversed.windows(0, 2, 1).unwrap().windows(1, 2, 1);
    assert_eq!(offsets(windows), [8, 7, 5, 4, 7, 6, 4, 3, 5, 4, 2, 1, 4, 3, 1, 0]);
}

#[test]
fn negative_strides_need_an_offset() {
    assert!(Layout::new([2, 3, 2], [-1, 4, 2], 0).is_err());
    let layout = Layout::new([2, 3, 2], [-1, 4, 2], 1).unwrap();
    assert_eq!(layout, Layout::from_strides([2, 3, 2], [-1, 4, 2]).unwrap());
    assert_eq!(layout.span(), 0..12);
    assert!(layout.check_fits(12).is_ok() && layout.check_fits(11).is_err());
}

#[test]
fn overlap_is_exact_for_interleaved_strides() {
    let overlaps = |shape, strides| Layout::from_strides(shape, strides).unwrap().may_overlap();
    assert!(!overlaps([1, 0], [0, 0]) && !overlaps([1, 4], [0, 1]) && !overlaps([2, 3], [3, 2]));
    assert!(overlaps([3, 4], [3, 2]) && overlaps([2, 3], [0, 1]));
}

#[test]
fn extreme_values_give_the_right_view() {
    let far = Layout::new([2], [1usize << (usize::BITS - 2)], 0).unwrap();
    assert_eq!(offsets(far.clone().slice(s![..;3])), [0]);
    assert_eq!(offsets(far.clone().slice(s![..;-3])), [1usize << (usize::BITS - 2)]);
    assert_eq!(offsets(far.reshape([1, 2, 1])), [0, 1 << (usize::BITS - 2)]);
    assert!(Layout::new([3], [1usize << (usize::BITS - 2)], 0).is_err());
    assert!(Layout::from_strides([2, 2], [isize::MIN, isize::MIN]).is_err());
    assert!(Layout::pitched([3, 3, 1], 1, usize::MAX).is_err());
    assert!(rows([0]).tiles([usize::MAX]).is_err());
}

#[test]
fn padded_and_column_major_layouts() {
    assert_eq!(Layout::pitched([2, 4, 5, 3], 1, 16).unwrap().strides(), [64, 16, 3, 1]);
    let columns = Layout::contiguous([2, 2], Order::ColumnMajor).unwrap();
    assert!(columns.is_contiguous(Order::ColumnMajor) && !columns.is_contiguous(Order::RowMajor));
    assert_eq!(offsets(Ok(columns)), [0, 2, 1, 3]);
    assert!(!rows([3]).broadcast_to([2, 3]).unwrap().is_contiguous(Order::RowMajor));
    assert_eq!(broadcast_shapes([5, 1, 3], [0, 1]).unwrap(), [5, 0, 3]);
}

#[test]
#[cfg_attr(target_pointer_width = "32", ignore = "the messages have 64-bit sizes")]
fn errors_carry_the_numbers() {
    let errors = [
        Layout::row_major([usize::MAX, 2, 3]).err(),
        Layout::row_major([1; 65]).err(),
        Layout::new([2], [-1], 0).err(),
        Layout::pitched([2, 5], 0, 4).err(),
        rows([0, 2]).slice(s![0]).err(),
        rows([2, 3]).offset_of([0, 4]).err(),
        rows([2, 3]).slice(s![0, 0, 0]).err(),
        rows([2, 3]).slice(s![..., ...]).err(),
        rows([2, 3]).slice(s![.., ..;0]).err(),
        rows([2, 3]).permute([0, 0]).err(),
        rows([2, 3]).flip(-3).err(),
        rows([2, 3]).squeeze(1).err(),
        rows([2, 3]).reshape([4, 4]).err(),
        rows([0, 3]).reshape([0, -1]).err(),
        rows([2, 3]).transpose().reshape([-1]).err(),
        rows([2, 3]).broadcast_to([2, 4]).err(),
        rows([2, 3]).windows(1, 4, 1).err(),
        rows([2, 3]).tiles([2]).err(),
        rows([2, 3]).reinterpreted(1, 2).err(),
        rows([2, 3]).index_of(6).err(),
    ];
    insta::assert_snapshot!(errors.map(|error| error.unwrap().to_string()).join("\n"));
}

#[test]
fn a_shape_cannot_change_between_its_check_and_its_use() {
    struct Fickle(std::cell::Cell<bool>);
    impl AsRef<[usize]> for Fickle {
        fn as_ref(&self) -> &[usize] {
            if self.0.replace(true) { &[4, 1 << (usize::BITS - 2)] } else { &[1] }
        }
    }
    let fickle = || Fickle(false.into());
    let layouts = [
        Layout::contiguous(fickle(), Order::ColumnMajor),
        Layout::row_major(fickle()),
        Layout::from_strides(fickle(), [1]),
        rows([]).broadcast_to(fickle()),
        rows([1]).reshape(fickle()),
    ];
    assert!(layouts.iter().all(|layout| layout.as_ref().unwrap().shape() == [1]));
}

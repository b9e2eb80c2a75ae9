//! View operations, indexing, iteration and two transposes, each beside `ndarray`.

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use ndarray::{ArrayView, ArrayViewMut, IxDyn};
use restride::Tuning;
use restride::prelude::*;

fn pair<A, B>(
    criterion: &mut Criterion,
    name: &str,
    mut ours: impl FnMut() -> A,
    mut theirs: impl FnMut() -> B,
) {
    let mut group = criterion.benchmark_group(name);
    group.bench_function("restride", |bencher| bencher.iter(&mut ours));
    group.bench_function("ndarray", |bencher| bencher.iter(&mut theirs));
}

fn operations(criterion: &mut Criterion) {
    let data = vec![0f32; 4096];
    let (view, array) = (
        View::new(&data, [16; 3]).unwrap(),
        ArrayView::from_shape(IxDyn(&[16; 3]), &data).unwrap(),
    );
    let items = ndarray::SliceInfo::<_, IxDyn, IxDyn>::try_from(
        ndarray::s![1..9, 3, ..;-1].as_ref().to_vec(),
    )
    .unwrap();
    let ours = || black_box(&view).clone().slice(black_box(&s![1..9, 3, ..;-1]));
    pair(criterion, "slice rank 3", ours, || black_box(&array).slice(black_box(&items)));
    let ours = || black_box(&view).clone().permute(black_box([2, 0, 1]));
    pair(criterion, "permute rank 3", ours, || {
        black_box(&array).clone().permuted_axes(black_box(&[2, 0, 1][..]))
    });

    let (view, array) =
        (View::new(&data, [4; 6]).unwrap(), ArrayView::from_shape(IxDyn(&[4; 6]), &data).unwrap());
    let axes = [5, 1, 0, 3, 2, 4];
    let ours = || black_box(&view).clone().permute(black_box(axes));
    pair(criterion, "permute rank 6", ours, || {
        black_box(&array).clone().permuted_axes(black_box(&axes[..]))
    });
}

fn sum_by_index(shape: [usize; 3], element: impl Fn([usize; 3]) -> u32) -> u32 {
    let mut sum = 0u32;
    for i in 0..shape[0] {
        for j in 0..shape[1] {
            for k in 0..shape[2] {
                sum = sum.wrapping_add(element([i, j, k]));
            }
        }
    }
    sum
}

fn sum_by_loop<'a>(elements: impl Iterator<Item = &'a u32>) -> u32 {
    let mut sum = 0u32;
    for &element in elements {
        sum = sum.wrapping_add(element);
    }
    sum
}

fn elements(criterion: &mut Criterion) {
    let data: Vec<u32> = (0..40 * 40 * 40).collect();
    for (name, axes) in [("contiguous", [0, 1, 2]), ("permuted", [2, 0, 1])] {
        let view = View::new(&data, [40; 3]).unwrap().permute(axes).unwrap();
        let array = ArrayView::from_shape([40; 3], &data).unwrap().permuted_axes(axes);
        let ranked = view.with_rank::<3>().unwrap();
        let ours = || {
            let ranked = black_box(&ranked);
            sum_by_index(ranked.shape(), |index| ranked[index])
        };
        let theirs = || {
            let array = black_box(&array);
            sum_by_index(array.dim().into(), |index| array[index])
        };
        pair(criterion, &format!("index {name}"), ours, theirs);
        pair(
            criterion,
            &format!("for {name}"),
            || sum_by_loop(black_box(&view).iter()),
            || sum_by_loop(black_box(&array).iter()),
        );
        let add = |sum: u32, &element| sum.wrapping_add(element);
        pair(
            criterion,
            &format!("fold {name}"),
            || black_box(&view).iter().fold(0, add),
            || black_box(&array).iter().fold(0, add),
        );
    }
}

fn transposes(criterion: &mut Criterion) {
    for side in [4, 4096] {
        let src = Tensor::from_fn([side; 2], |index| (index[0] + 2 * index[1]) as f32).unwrap();
        let src = src.view().as_slice().unwrap();
        let mut outs = [(); 2].map(|()| Tensor::<f32>::zeros([side; 2]).unwrap());
        let [ours, theirs] =
            outs.each_mut().map(|out| out.view_mut().unwrap().into_slice().unwrap());

        let name = format!("transpose {side} x {side}");
        criterion.benchmark_group(&name).bench_function("memcpy", |bencher| {
            bencher.iter(|| black_box(&mut *ours).copy_from_slice(src))
        });
        let view = View::new(src, [side; 2]).unwrap().transpose();
        let array = ArrayView::from_shape(IxDyn(&[side; 2]), src).unwrap().reversed_axes();
        let mut view_out = ViewMut::new(ours, [side; 2]).unwrap();
        let mut array_out = ArrayViewMut::from_shape(IxDyn(&[side; 2]), theirs).unwrap();
        view_out.copy_from(&view).unwrap();
        assert!(view_out.view() == view, "the copy is wrong");
        pair(
            criterion,
            &name,
            || view_out.copy_from(black_box(&view)),
            || array_out.assign(black_box(&array)),
        );
    }
}

fn main() {
    let warm_up = Duration::from_millis(200);
    let measurement = Duration::from_secs(1);
    let mut criterion = Criterion::default()
        .warm_up_time(warm_up)
        .measurement_time(measurement)
        .sample_size(10)
        .configure_from_args();
    operations(&mut criterion);
    elements(&mut criterion);
    Tuning::default().with_max_threads(1).scope(|| transposes(&mut criterion));
}

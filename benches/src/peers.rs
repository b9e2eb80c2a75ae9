//! Other Rust libraries on the same cases. None of them converts types.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ndarray::{ArrayViewD, ArrayViewMutD};
use restride::View;
use rten_tensor::{TensorView, TensorViewMut};
use strided_view::{StridedView, StridedViewMut};

use crate::case::Case;
use crate::race::{Contestant, Run};

/// ndarray, strided-perm and rten-tensor, where they can run the case.
pub fn all(case: &Case) -> [Option<Contestant<'_>>; 3] {
    let runs = match (case.from == case.to).then_some(case.from.size()) {
        Some(1) => runs::<u8>(case),
        Some(2) => runs::<u16>(case),
        Some(4) => runs::<f32>(case),
        Some(8) => runs::<f64>(case),
        Some(_) => runs::<[f64; 2]>(case),
        None => [None, None, None],
    };
    // They take up to a hundred times longer than the floor, so they run fewer rounds.
    runs.map(|run| run.map(|run| Contestant { run, rounds: 3 }))
}

fn runs<T: Pod + Send + Sync>(case: &Case) -> [Option<Run<'_>>; 3] {
    const VALID: &str = "the case is valid";
    let shape = case.src.shape();
    let strides = case.src.strides();
    let offset = case.src.offset();
    let ndarray = move |src: &[u8], dst: &mut [u8]| {
        let view = View::<T>::with_layout(cast_slice(src), case.src.clone()).expect(VALID);
        let mut dst = ArrayViewMutD::from_shape(shape, cast_slice_mut(dst)).expect(VALID);
        dst.assign(&ArrayViewD::try_from(view).expect(VALID));
    };
    let strided = move |src: &[u8], dst: &mut [u8]| {
        let src =
            StridedView::<T>::new(cast_slice(src), shape, strides, offset as isize).expect(VALID);
        let mut dst =
            StridedViewMut::new(cast_slice_mut(dst), shape, case.dst.strides(), 0).expect(VALID);
        strided_perm::copy_into(&mut dst, &src, threadteam::Exec::serial()).expect(VALID);
    };
    let unsigned: Option<Vec<usize>> =
        strides.iter().map(|&stride| stride.try_into().ok()).collect();
    let rten = |strides: Vec<usize>| -> Run<'_> {
        Box::new(move |src, dst| {
            let src = TensorView::<T>::from_slice_with_strides(
                shape,
                &cast_slice(src)[offset..],
                &strides,
            );
            TensorViewMut::from_data(shape, cast_slice_mut::<u8, T>(dst))
                .copy_from(&src.expect(VALID));
        })
    };
    [Some(Box::new(ndarray)), Some(Box::new(strided)), unsigned.map(rten)]
}

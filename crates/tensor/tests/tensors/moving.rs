//! Joining, selecting and padding, everywhere that they run. The Python tests compare with NumPy.

use restride_tensor::copy::Tuning;
use restride_tensor::layout::{LayoutOps, RepeatOps, s};
use restride_tensor::view::View;
use restride_tensor::*;

/// Runs `test` with a 2 × 3 matrix of 1 to 6 on the host, and on each device with each kernel family.
fn everywhere(test: impl Fn(DynTensor) -> Result<()>) -> Result<()> {
    let matrix = DynTensor::from(Tensor::from_nested([[1, 4], [2, 5], [3, 6]])?).transpose();
    #[cfg(feature = "opencl")]
    for family in [copy::opencl::Family::Cpu, copy::opencl::Family::Gpu] {
        Tuning::default().with_family(family).scope(|| test(matrix.to(&"opencl".parse()?)?))?;
    }
    #[cfg(feature = "cuda")]
    test(matrix.to(&"cuda".parse()?)?)?;
    Tuning::default().scope(|| test(matrix))
}

fn values(tensor: Result<DynTensor>) -> Vec<i32> {
    tensor.unwrap().to_vec_as().unwrap()
}

#[test]
fn joining() -> Result<()> {
    everywhere(|m| {
        assert_eq!(
            values(concatenate(&[&m, &m.clone().slice(s![.., ..1])?], -1)),
            [1, 2, 3, 1, 4, 5, 6, 4]
        );
        assert_eq!(
            values(stack(&[m.clone(), m.clone().flip(0)?], 1)),
            [1, 2, 3, 4, 5, 6, 4, 5, 6, 1, 2, 3]
        );
        assert!(
            concatenate(&[m.clone(), m.clone().transpose()], 0).is_err()
                && stack::<DynTensor>(&[], 0).is_err()
        );

        let mut batch = Tensor::<f32>::zeros([3, 3])?;
        let rows = [m.view().slice(s![1])?, m.view().slice(s![0])?];
        stack_into(batch.view_mut()?.slice(s![1..])?, &rows, 0)?;
        assert_eq!(batch.to_vec_as::<u8>()?, [0, 0, 0, 4, 5, 6, 1, 2, 3]);
        Ok(())
    })
}

#[test]
fn selecting() -> Result<()> {
    everywhere(|mut m| {
        let indices = Tensor::from_nested([[2i8, -3], [1, 1]])?;
        assert_eq!(values(take(&m, &indices, 1)), [3, 1, 2, 2, 6, 4, 5, 5]);
        assert_eq!(values(take(&m, &View::scalar(&-1i64), 0)), [4, 5, 6]);
        assert_eq!(values(take_along_axis(&m, &indices, 1)), [3, 1, 5, 5]);

        let bad = Tensor::from_nested([[0i64], [3]])?;
        let error = put_along_axis(m.view_mut()?, &bad, &View::scalar(&0), 1).unwrap_err();
        assert_eq!(error.to_string(), "index 3 is out of range for axis 1 of length 3");
        assert!(
            take(&m, &View::scalar(&u64::MAX), 0).is_err()
                && take(&m, &View::scalar(&0.0), 0).is_err()
        );
        put_along_axis(m.view_mut()?, &indices, &View::new(&[8.0, 9.0], [2])?, 1)?;
        assert_eq!(values(Ok(m.clone())), [9, 2, 8, 4, 9, 6]);

        // Every row of the indices lands on the one row of the destination, and the last stays.
        let many = Tensor::arange(0, 700, 1)?.unsqueeze(1)?;
        let first = View::scalar(&0i64);
        put_along_axis(
            m.view_mut()?.slice(s![..1])?,
            &first.clone().broadcast_to([700, 1])?,
            &many,
            1,
        )?;
        assert_eq!(values(Ok(m.clone())), [699, 2, 8, 4, 9, 6]);
        assert!(
            take(&m.slice(s![..0])?, &first.broadcast_to([1usize << (usize::BITS - 5)])?, 1)?
                .is_empty()
        );
        Ok(())
    })
}

#[test]
fn padding() -> Result<()> {
    everywhere(|m| {
        let row = m.view().slice(s![0])?;
        assert_eq!(
            values(pad(&row, &[[5, 4]], &PadMode::Reflect)),
            [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]
        );
        assert_eq!(
            values(pad(&m, &[[1, 0], [0, 1]], &PadMode::Edge)),
            [1, 2, 3, 3, 1, 2, 3, 3, 4, 5, 6, 6]
        );
        assert_eq!(
            values(pad(&row, &[[1, 2]], PadMode::Constant(View::new(&[7, 8], [2])?.into()))),
            [7, 1, 2, 3, 8, 8]
        );
        assert!(pad(&row.clone().slice(s![..0])?, &[[1, 0]], &PadMode::Edge).is_err());
        assert!(pad(&row, &[[usize::MAX, 1]], &PadMode::Edge).is_err());
        Ok(())
    })
}

#[test]
fn a_number_pads_if_the_elements_can_hold_it() -> Result<()> {
    everywhere(|m| {
        let row = m.view().slice(s![0])?;
        assert_eq!(values(pad(&row, &[[1, 2]], -7)), [-7, 1, 2, 3, -7, -7]);
        assert_eq!(values(pad(&row, &[[1, 0]], 4.0)), [4, 1, 2, 3]);
        assert!(pad(&row, &[[1, 0]], 0.5).unwrap_err().to_string().contains("0.5"));
        assert!(pad_to(&row, &[[1, 0]], 256, dtype::DType::U8).is_err());
        let floats = pad_to(&row, &[[1, 0]], 0.1, dtype::DType::F32)?;
        assert_eq!(floats.to_vec_as::<f32>()?, [0.1, 1.0, 2.0, 3.0]);
        Ok(())
    })
}

#[test]
fn every_join_take_and_pad_converts_in_both_forms() -> Result<()> {
    everywhere(|m| {
        let by_row = &copy::Conversion::affine_along(0, [10.0f32, 100.0], [0.5]);
        let floats = (dtype::DType::F32, by_row);
        let rows = [m.view().slice(s![0])?, m.view().slice(s![1])?];
        let halves = [m.view().slice(s![.., ..1])?, m.view().slice(s![.., 1..])?];
        let picks = Tensor::from_nested([[2, 2, 0], [1, 0, -1]])?;
        let check = |made: Result<DynTensor>,
                     write: &dyn Fn(Destination<'_>) -> Result<()>,
                     expected: [f32; 6]| {
            assert_eq!(made?.to_vec_as::<f32>()?, expected);
            let mut out = DynTensor::zeros_on([3, 2], dtype::DType::F64, &m.device())?;
            write((out.view_mut()?.transpose(), by_row).into())?;
            assert_eq!(out.transpose().to_vec_as::<f32>()?, expected);
            Ok::<_, Error>(())
        };
        let whole = [10.5, 20.5, 30.5, 400.5, 500.5, 600.5];
        check(stack_to(&rows, 0, floats), &|dst| stack_into(dst, &rows, 0), whole)?;
        check(concatenate_to(&halves, 1, floats), &|dst| concatenate_into(dst, &halves, 1), whole)?;
        check(
            take_to(&m, &[2, 2, 0], 1, floats),
            &|dst| take_into(dst, &m, &[2, 2, 0], 1),
            [30.5, 30.5, 10.5, 600.5, 600.5, 400.5],
        )?;
        check(
            take_along_axis_to(&m, &picks, 1, floats),
            &|dst| take_along_axis_into(dst, &m, &picks, 1),
            [30.5, 30.5, 10.5, 500.5, 400.5, 600.5],
        )?;
        check(
            pad_to(&halves[1], &[[0, 0], [1, 0]], 7, floats),
            &|dst| pad_into(dst, &halves[1], &[[0, 0], [1, 0]], 7),
            [70.5, 20.5, 30.5, 700.5, 500.5, 600.5],
        )
    })
}

#[test]
fn rolling_repeating_and_rearranging() -> Result<()> {
    everywhere(|m| {
        assert_eq!(values(roll(&m, &[(1, 1), (-3, 0)])), [6, 4, 5, 3, 1, 2]);
        assert_eq!(values(tile(&m, &[2])), [1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6]);
        assert_eq!(values(repeat(&m, &[2, 0, 1], 1)), [1, 1, 3, 4, 4, 6]);
        assert_eq!(values(rearrange(&m, "a b -> (b a)", &[])), [1, 4, 2, 5, 3, 6]);

        let rows = [m.view().slice(s![0])?, m.view().slice(s![1])?];
        let by_item = copy::Conversion::affine_along(1, [1.0, 10.0], [0.0]);
        let scaled = rearrange_to(&rows, "n x -> x n", &[], dtype::DType::F32, &by_item);
        assert_eq!(values(scaled), [1, 40, 2, 50, 3, 60]);
        Ok(())
    })
}

#[test]
fn a_pattern_repeats_along_new_axes() -> Result<()> {
    everywhere(|m| {
        let row = m.view().slice(s![0])?;
        assert_eq!(values(rearrange(&row, "w -> (w 2)", &[])), [1, 1, 2, 2, 3, 3]);
        assert_eq!(values(rearrange(&row, "w -> n w", &[("n", 2)])), [1, 2, 3, 1, 2, 3]);
        assert!(rearrange(&row, "w -> n w", &[]).is_err());

        let columns = [m.view().slice(s![.., 0])?, m.view().slice(s![.., 2])?];
        assert_eq!(values(rearrange(&columns, "n h -> h 2 n", &[])), [1, 3, 1, 3, 4, 6, 4, 6]);
        Ok(())
    })
}

#[test]
fn rolls_tiles_and_repeats_write_into_a_destination() -> Result<()> {
    everywhere(|m| {
        let mut dst = tile(&m, &[1])?;
        roll_into(dst.view_mut()?.flip(0)?, &m, &[(1, 1)])?;
        assert_eq!(values(Ok(dst.clone())), [6, 4, 5, 3, 1, 2]);
        tile_into(dst.view_mut()?, &m.view().slice(s![1])?, &[2, 1])?;
        assert_eq!(values(Ok(dst.clone())), [4, 5, 6, 4, 5, 6]);
        repeat_into(dst.view_mut()?, &m, &[0, 1, 2], 1)?;
        assert_eq!(values(Ok(dst.clone())), [2, 3, 3, 5, 6, 6]);

        assert!(tile_into(dst.view_mut()?, &m, &[2]).is_err());
        assert!(repeat_into(dst.view_mut()?, &m, &[2], 0).is_err());
        assert_eq!(values(Ok(dst)), [2, 3, 3, 5, 6, 6]);
        Ok(())
    })
}

#[test]
fn a_part_that_does_not_fit_is_named() -> Result<()> {
    let parts = [Tensor::<u8>::zeros([2])?, Tensor::zeros([2])?, Tensor::zeros([3])?];
    for error in [stack(&parts, 0).unwrap_err(), rearrange(&parts, "a b -> b a", &[]).unwrap_err()]
    {
        let expected = "item 2 of the list has the shape [3], which does not fit [2]";
        assert_eq!(error.to_string(), expected);
    }
    Ok(())
}

#[test]
fn foreign_encodings_are_sources_and_destinations() -> Result<()> {
    use copy::{ByteOrder, Encoding};
    let encoding = Encoding::NATIVE.with_byte_order(ByteOrder::Big).with_byte_strides();
    let layout = || layout::Layout::new([3], [3], 1);
    let records = [9, 0, 1, 9, 1, 0, 9, 0, 3];
    let field = DynView::from_bytes(&records, layout()?, dtype::DType::I16, encoding)?;
    assert!(DynView::from_bytes(&records[..8], layout()?, dtype::DType::I16, encoding).is_err());
    assert_eq!(values(take(&field, &[2usize, 1], 0)), [3, 256]);
    assert_eq!(values(pad(&field, &[[1, 2]], &PadMode::Wrap)), [3, 1, 256, 3, 1, 256]);
    everywhere(|mut m| {
        let mut out = [7; 9];
        let dst = DynViewMut::from_bytes(&mut out, layout()?, dtype::DType::I16, encoding)?;
        take_into(dst, &m.view().slice(s![1])?.cast_to(dtype::DType::I16)?, &[2usize, 0, 0], 0)?;
        assert_eq!(out, [7, 0, 6, 7, 0, 4, 7, 0, 4]);
        m.view_mut()?.slice(s![0])?.cast_from(&field)?;
        assert_eq!(values(Ok(m)), [1, 256, 3, 4, 5, 6]);
        Ok(())
    })
}

#[test]
fn a_list_with_a_value_that_cannot_be_scaled_writes_nothing() -> Result<()> {
    everywhere(|m| {
        let device = m.device();
        let last = DynTensor::from(Tensor::from_nested([4i64, 1 << 60, 6])?).to(&device)?;
        let rows = [m.view().slice(s![0])?.cast_to(dtype::DType::I64)?, last];
        let halve = copy::Conversion::affine(0.5, 0.0);
        for place in [Device::Cpu, device] {
            let mut out = DynTensor::from(Tensor::full([2, 3], 7i32)?).to(&place)?;
            let refusal = rearrange_into(out.view_mut()?, &rows, "n x -> n x", &[], &halve);
            assert!(refusal.unwrap_err().to_string().contains("1152921504606846976"));
            assert_eq!(values(Ok(out)), [7; 6]);
        }
        Ok(())
    })
}

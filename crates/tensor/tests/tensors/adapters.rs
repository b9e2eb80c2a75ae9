//! Conversions to and from other crates' types, and stored forms.

#![cfg(all(feature = "image", feature = "ndarray", feature = "serde"))]

use image::{ImageBuffer, Rgb, RgbImage};
use ndarray::{Array2, ArrayView2, ArrayView3, ArrayViewMut2, Axis, array};
use restride_tensor::dtype::DType;
use restride_tensor::layout::{LayoutOps, RepeatOps, s};
use restride_tensor::view::{View, ViewMut};
use restride_tensor::{DynTensor, Result, Tensor, TensorOps};

#[test]
fn ndarray_shares_memory_in_both_directions() -> Result<()> {
    let mut array = array![[1, 2, 3], [4, 5, 6]];
    array.invert_axis(Axis(1));
    let view = View::try_from(array.view())?.flip(0)?;
    assert!(
        std::ptr::eq(&view[[0, 0]], &array[[1, 0]]) && ArrayView3::try_from(view.clone()).is_err()
    );
    assert_eq!(ArrayView2::try_from(view.clone())?, array![[6, 5, 4], [3, 2, 1]]);
    assert_eq!(ArrayView2::try_from(view.slice(s![..0])?)?.shape(), [0, 3]);
    assert_eq!(ArrayView2::try_from(View::scalar(&1).broadcast_to([1, 2])?)?, array![[1, 1]]);
    assert!(ArrayViewMut2::try_from(ViewMut::<u8>::new(&mut [], [2, 0])?)?.is_empty());
    ArrayViewMut2::try_from(ViewMut::try_from(array.view_mut())?.transpose())?[[2, 1]] = 0;

    let address = &raw const array[[0, 2]];
    let tensor = Tensor::try_from(array)?;
    assert_eq!(tensor.to_vec()?, [3, 2, 1, 6, 5, 0]);
    let back = Array2::try_from(tensor.flip(1)?.transpose())?;
    assert_eq!((back.as_ptr(), back), (address, array![[1, 0], [2, 5], [3, 6]]));
    Ok(())
}

#[test]
fn an_ndarray_is_a_source_wherever_one_is_taken() -> Result<()> {
    use restride_tensor::copy::CopyFrom;
    let matrix = array![[1u8, 2, 3], [4, 5, 6]];
    let mut out = [0.0f32; 6];
    ViewMut::new(&mut out, [3, 2])?.cast_from(&matrix.t())?;
    assert_eq!(out, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    let columns = restride_tensor::stack(&[matrix.column(2), matrix.column(0)], 0)?;
    assert_eq!(columns.as_slice(), Some(&[3, 6, 1, 4][..]));
    let borrowed: &ndarray::ArrayRef2<u8> = &matrix;
    assert_eq!(restride_tensor::take(&borrowed, &array![1, 1], 1)?.to_vec()?, [2, 2, 5, 5]);
    Ok(())
}

#[test]
fn images_are_height_by_width_by_channel() -> Result<()> {
    let mut image = RgbImage::from_fn(3, 2, |x, y| Rgb([x as u8, y as u8, 7]));
    ViewMut::try_from(&mut image)?[[1, 2, 2]] = 8;
    let view = View::try_from(&image)?;
    assert_eq!(
        ImageBuffer::<Rgb<u8>, &[u8]>::try_from(view.clone().slice(s![1..])?)?[(2, 0)],
        Rgb([2, 1, 8])
    );
    assert!(ImageBuffer::<Rgb<u8>, &[u8]>::try_from(view.clone().flip(1)?).is_err());
    assert_eq!(RgbImage::try_from(view.swap_axes(0, 1)?.to_tensor()?)?[(1, 2)], Rgb([2, 1, 8]));
    let address = image.as_ptr();
    assert_eq!(RgbImage::try_from(Tensor::try_from(image)?)?.as_ptr(), address);
    Ok(())
}

/// Version 1. Every later release must read these, so they are never regenerated.
const JSON: &str =
    r#"{"version":1,"dtype":"float32","shape":[2,2],"data":"AQDAfwAAgH8AAACAAADAPw=="}"#;
const POSTCARD: &[u8] =
    b"\x01\x07float32\x02\x02\x02\x10\x01\0\xc0\x7f\0\0\x80\x7f\0\0\0\x80\0\0\xc0\x3f";

#[test]
fn the_serial_form_is_pinned_and_keeps_every_bit() -> Result<()> {
    let tensor = Tensor::from_nested([[f32::from_bits(0x7fc0_0001), -0.0], [f32::INFINITY, 1.5]])?
        .transpose();
    assert_eq!(serde_json::to_string(&tensor).unwrap(), JSON);
    assert_eq!(postcard::to_allocvec(&tensor).unwrap(), POSTCARD);
    let bits = |tensor: Tensor<f32>| tensor.map(f32::to_bits).unwrap();
    for restored in [serde_json::from_str(JSON).unwrap(), postcard::from_bytes(POSTCARD).unwrap()] {
        assert_eq!(bits(restored), bits(tensor.clone()));
    }
    for &dtype in DType::ALL {
        let json = serde_json::to_string(&DynTensor::zeros([0; 0], dtype)?).unwrap();
        assert_eq!(serde_json::from_str::<DynTensor>(&json).unwrap().dtype(), dtype);
    }
    Ok(())
}

#[test]
fn a_false_serial_form_is_an_error() {
    let edits = [
        ("[2,2]", "[2,3]"),
        ("[2,2]", "[1073741824]"),
        (":1,", ":2,"),
        ("float32", "float31"),
        ("AQDA", ""),
    ];
    let errors = edits.map(|(from, to)| {
        serde_json::from_str::<DynTensor>(&JSON.replace(from, to)).unwrap_err().to_string()
    });
    insta::assert_snapshot!(errors.join("\n"));
    assert!(serde_json::from_str::<Tensor<u32>>(JSON).is_err());
    assert!(
        postcard::from_bytes::<DynTensor>(b"\x01\x05uint8\x01\x01\xff\xff\xff\xff\xff\xff\x7f")
            .is_err()
    );
}

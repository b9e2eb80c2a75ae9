//! Lines that people write first, which must compile.

use restride::prelude::*;
use restride::{PadMode, Result};

#[test]
fn the_natural_spellings_work() -> Result<()> {
    let mut pixels = Tensor::from_vec(vec![[1u8, 2, 3], [4, 5, 6]], [2])?;
    pixels[[1, 0]] = pixels[[0, 2]];
    assert_eq!(pixels.to(&Device::Cpu)?.shape(), [2, 3]);

    let mut bytes = [0u8; 6];
    let mut view_mut = ViewMut::new(&mut bytes, [2, 3])?;
    view_mut.copy_from(&pixels)?;
    view_mut.copy_from(&View::new(&[1, 2, 3, 3, 5, 6], [2, 3])?)?;
    assert_eq!(pixels.to_vec()?, bytes);

    let order: Vec<usize> = vec![2, 0];
    let rows: usize = 3;
    assert_eq!(restride::take(&pixels, &order, 1)?.to_vec()?, [3, 1, 6, 3]);
    assert_eq!(pixels.view().reshape(shape![rows, -1])?.shape(), [3, 2]);

    let colour = PadMode::Background(View::new(&[7u8, 8, 9], [3])?.into());
    let framed = restride::pad(&pixels, &[[1, 0], [0, 0]], &colour)?;
    assert_eq!(framed.to_vec()?, [7, 8, 9, 1, 2, 3, 3, 5, 6]);
    Ok(())
}

#[test]
fn anything_with_elements_is_a_source() -> Result<()> {
    let tensor = Tensor::from_nested([1u8, 2])?;
    let mut bytes = [3u8, 4];
    let mut mutable = ViewMut::new(&mut bytes, [2])?;
    let mut out = Tensor::<f32>::zeros([4, 2])?;
    let mut rows = out.view_mut()?.axis_iter(0)?;
    rows.next().unwrap().cast_from(&&tensor)?;
    rows.next().unwrap().cast_from(&mutable)?;
    rows.next().unwrap().cast_from(&&mut mutable)?;
    rows.next()
        .unwrap()
        .convert_from(&mutable, &Conversion::affine_broadcast(&tensor, &tensor)?)?;
    assert_eq!(out.as_slice(), Some(&[1.0, 2.0, 3.0, 4.0, 3.0, 4.0, 4.0, 10.0][..]));
    assert_eq!((out.get([3, 1])?, out.iter().count()), (&10.0, 8));
    assert!(out.get([4, 0]).is_err() && out.transpose().as_slice().is_none());
    assert_eq!(mutable.to_vec()?, [3, 4]);
    Ok(())
}

#[test]
fn shapes_and_strides_take_any_integers() -> Result<()> {
    let shape: Vec<u64> = vec![2, 3];
    assert_eq!(Layout::new(&shape, [3u32, 1], 0)?, Layout::row_major([2i16, 3])?);
    assert_eq!(Tensor::<u8>::zeros(&shape)?.broadcast_to([1i64, 2, 3])?.shape(), [1, 2, 3]);
    let negative = Layout::row_major([2, -3]).unwrap_err();
    assert_eq!(negative.to_string(), "axis 1 cannot have the length -3");
    let huge = Layout::from_strides([1], [u64::MAX]).unwrap_err();
    assert_eq!(huge.to_string(), "axis 0 cannot have the stride 18446744073709551615");
    Ok(())
}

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

    let (order, rows): (Vec<usize>, usize) = (vec![2, 0], 3);
    assert_eq!(restride::take(&pixels, &order, 1)?.to_vec()?, [3, 1, 6, 3]);
    assert_eq!(pixels.view().reshape(shape![rows, -1])?.shape(), [3, 2]);

    let colour = PadMode::Background(View::new(&[7u8, 8, 9], [3])?.into());
    let framed = restride::pad(&pixels, &[[1, 0], [0, 0]], &colour)?;
    assert_eq!(framed.to_vec()?, [7, 8, 9, 1, 2, 3, 3, 5, 6]);
    Ok(())
}

//! More than 2^32 elements. They need about 9 GiB of memory, so `cargo xtask large` runs them.

#![cfg(target_pointer_width = "64")]

use restride::Result;
use restride::prelude::*;

const ROWS: usize = 65_600;
const COLUMNS: usize = 65_521;

/// Copies, transposes and casts a matrix of `(i + j) % 251`, and compares whole lines of each.
fn exercise(device: &Device) -> Result<()> {
    const { assert!(ROWS * COLUMNS > 1 << 32) };
    let ramp = Tensor::from_fn([ROWS + COLUMNS - 1], |i| (i[0] % 251) as u8)?;
    let line = |start: usize, len: usize| {
        ramp.view().slice(s![start..start + len])?.to_vec().map_err(restride::Error::from)
    };
    let matrix = DynTensor::from(ramp.clone()).to(device)?.windows(0, COLUMNS, 1)?.to_tensor()?;
    let check = |result: DynTensor| -> Result<()> {
        let last = result.shape()[0] - 1;
        for row in (0..last).step_by(4099).chain(last - 70..=last) {
            assert!(
                result.clone().slice(s![row])?.to_vec_as::<u8>()? == line(row, result.shape()[1])?,
                "row {row}"
            );
        }
        Ok(())
    };
    check(matrix.to_tensor()?)?;
    check(matrix.clone().transpose().to_tensor()?)?;
    check(matrix.cast_to(DType::I8)?)?;
    assert_eq!(matrix.slice(s![-1, -1])?.item::<u64>()?, ((ROWS + COLUMNS - 2) % 251) as u64);
    Ok(())
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn on_the_host() -> Result<()> {
    exercise(&Device::Cpu)
}

#[test]
#[ignore = "needs 9 GiB of memory, and buffers of over 4 GiB"]
#[cfg(feature = "opencl")]
fn on_opencl() -> Result<()> {
    exercise(&"opencl".parse()?)
}

#[test]
#[ignore = "needs a GPU with 9 GiB of memory"]
#[cfg(feature = "cuda")]
fn on_cuda() -> Result<()> {
    exercise(&"cuda".parse()?)
}

//! Sends a frame to a GPU as bytes, makes a model's input of it there, and runs a kernel on that.
//!
//!     cargo run --release --features cuda --example cuda [DEVICE]

use anyhow::{Context, Result, ensure};
use restride::prelude::*;

const DIM: &str = r#"
extern "C" __global__ void dim(float *first, long long down, long long across, float factor) {
    first[blockIdx.x * down + threadIdx.x * across] *= factor;
}"#;

/// Scales a matrix of any strides, and up to 1024 columns, where it lies.
fn dim(mut matrix: restride::DynViewMut<'_>, factor: f32) -> Result<()> {
    let layout = matrix.layout().clone();
    let (&[rows, columns], &[down, across]) = (layout.shape(), layout.strides()) else {
        anyhow::bail!("expected a matrix");
    };
    let buffer = matrix.cuda_buffer().context("name a CUDA device")?;
    let kernel = buffer.device().kernel(DIM, &[], c"dim")?;
    let first = buffer.as_ptr() + (layout.offset() * size_of::<f32>()) as u64;
    let parameters: [&[u8]; 4] =
        [&first.to_ne_bytes(), &down.to_ne_bytes(), &across.to_ne_bytes(), &factor.to_ne_bytes()];
    let [grid, block] = [[rows.try_into()?, 1, 1], [columns.try_into()?, 1, 1]];
    // SAFETY: the parameters are the kernel's, and each thread reaches one element of the view.
    Ok(unsafe {
        buffer.device().enqueue(&[buffer], |stream| kernel.launch(stream, grid, block, &parameters))
    }?)
}

fn main() -> Result<()> {
    let device: Device = std::env::args().nth(1).as_deref().unwrap_or("cuda").parse()?;
    let frame =
        DynTensor::from(Tensor::from_fn([480, 640, 3], |i| (i[0] + i[1] + 80 * i[2]) as u8)?);
    let planes = frame.flip(-1)?.permute([2, 0, 1])?;
    let normalise = Conversion::affine_along(0, [0.017, 0.018, 0.017], [-2.1, -2.0, -1.8]);
    let mut input = planes.convert_on(&device, DType::F32, &normalise)?;
    let window = s![1, 100..200, ..;-2];
    dim(input.view_mut()?.slice(window)?, 0.5)?;

    // Nothing has waited until this read.
    let mut expected = planes.convert::<f32>(&normalise)?;
    expected.view_mut()?.slice(window)?.iter_mut().for_each(|x| *x *= 0.5);
    ensure!(input.cast()? == expected, "the device and the host disagree");
    println!("{:?} {} on {device} matches the host bit for bit", input.shape(), input.dtype());
    Ok(())
}

//! Sends a frame to a device as bytes, makes a model's input of it there, and runs a kernel on that.
//!
//!     cargo run --release --features opencl --example opencl [DEVICE]

use anyhow::{Context, Result, ensure};
use restride::prelude::*;
use restride::storage::opencl::{Argument, devices};

const NEGATE: &str = "__kernel void negate(__global float *x) { x[get_global_id(0)] *= -1; }";

fn main() -> Result<()> {
    for (index, info) in devices()?.iter().enumerate() {
        println!("opencl:{index}  {}, {} MiB", info.name, info.memory >> 20);
    }
    let device: Device = std::env::args().nth(1).as_deref().unwrap_or("opencl").parse()?;

    let frame =
        DynTensor::from(Tensor::from_fn([480, 640, 3], |i| (i[0] + i[1] + 80 * i[2]) as u8)?);
    let to_input = |frame: DynTensor| -> Result<DynTensor> {
        let normalise = Conversion::affine_along(0, [0.017, 0.018, 0.017], [-2.1, -2.0, -1.8]);
        Ok(frame.flip(-1)?.permute([2, 0, 1])?.convert_to(DType::F32, &normalise)?)
    };
    let mut input = to_input(frame.to(&device)?)?;

    let (len, mut view) = (input.len(), input.view_mut()?);
    let buffer = view.opencl_buffer().context("name an OpenCL device")?;
    // SAFETY: the kernel takes one buffer, which has an element for each work-item.
    unsafe {
        buffer.device().kernel(NEGATE, "", c"negate")?.launch(&[Argument::Buffer(buffer)], len, 1)
    }?;

    // Nothing has waited until this read.
    let expected = to_input(frame)?.cast::<f32>()?.map(|x| -x)?;
    ensure!(input.cast()? == expected, "the device and the host disagree");
    println!("{:?} {} on {device} matches the host bit for bit", input.shape(), input.dtype());
    Ok(())
}

//! Sends a frame to a device as bytes, makes a model's input of it there, and runs a kernel on that.
//!
//!     cargo run --release --features opencl --example opencl [DEVICE]

use anyhow::{Context, Result, ensure};
use restride::prelude::*;
use restride::storage::opencl::devices;
use restride::storage::opencl::ocl::core::{self, ArgVal};

const DIM: &str = "
__kernel void dim(__global float *buffer, long offset, long down, long across, float factor) {
    buffer[offset + (long)get_global_id(1) * down + (long)get_global_id(0) * across] *= factor;
}";

/// Scales a matrix of any strides where it lies, through `ocl`, on the device's own queue.
fn dim(mut matrix: restride::DynViewMut<'_>, factor: f32) -> Result<()> {
    let layout = matrix.layout().clone();
    let (&[rows, columns], &[down, across]) = (layout.shape(), layout.strides()) else {
        anyhow::bail!("expected a matrix");
    };
    let buffer = matrix.opencl_buffer().context("name an OpenCL device")?;
    let device = buffer.device();
    let mem = buffer.mem().context("the matrix is empty")?;
    let program = core::create_program_with_source(device.context(), &[DIM.parse()?])?;
    core::build_program(&program, None::<&[()]>, &Default::default(), None, None)?;
    let kernel = core::create_kernel(&program, "dim")?;
    let places = [layout.offset() as i64, down as i64, across as i64];
    let arguments = [ArgVal::mem(mem)].into_iter().chain(places.iter().map(ArgVal::scalar));
    for (index, argument) in (0..).zip(arguments.chain([ArgVal::scalar(&factor)])) {
        core::set_kernel_arg(&kernel, index, argument)?;
    }
    let items = [columns, rows, 1];
    let after = None::<core::Event>;
    let event = None::<&mut core::Event>;
    // SAFETY: the arguments are the kernel's, and each work-item reaches one element of the view.
    Ok(unsafe {
        core::enqueue_kernel(device.queue(), &kernel, 2, None, &items, None, after, event)
    }?)
}

fn main() -> Result<()> {
    for (index, info) in devices()?.iter().enumerate() {
        println!("opencl:{index}  {}, {} MiB", info.name, info.memory >> 20);
    }
    let device: Device = std::env::args().nth(1).as_deref().unwrap_or("opencl").parse()?;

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

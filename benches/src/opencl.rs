//! The large workloads on a device, beside a buffer copy and a kernel with one item for each element.

use anyhow::{Result, ensure};
use restride::copy::gpu::{Operand, copy};
use restride::copy::opencl::{Buffer, Device};
use restride::storage::opencl::Argument;
use restride::{Conversion, Layout};

use crate::case::Case;
use crate::race::{Data, median, time};
use crate::table::Row;

pub const CONTESTANTS: [&str; 2] = ["restride", "one item for each element"];

const NAIVE: &str = "
__kernel void naive(__global const T *src, __global T *dst, __constant int *axes, long rank, long start, long len) {
    int i = get_global_id(0), rest = i, at = start;
    if (i >= len) return;
    for (int axis = rank - 1; axis >= 0; rest /= axes[2 * axis], axis--) at += rest % axes[2 * axis] * axes[2 * axis + 1];
    dst[i] = src[at];
}";

fn naive(src: &Buffer, dst: &Buffer, layout: &Layout, size: usize) -> Result<()> {
    let device = src.device();
    let layout = layout.fused();
    let axes: Vec<_> = layout
        .shape()
        .iter()
        .zip(layout.strides())
        .map(|(&len, &stride)| [len as i32, stride as i32])
        .collect();
    let axes = Buffer::from_host(device, bytemuck::cast_slice(&axes))?;
    let kernel = device.kernel(
        NAIVE,
        &format!("-DT={}", ["uchar", "ushort", "uint", "ulong"][size.ilog2() as usize]),
        c"naive",
    )?;
    let numbers = [layout.rank(), layout.offset(), layout.len()].map(|n| Argument::Long(n as i64));
    let arguments = [[src, dst, &axes].map(Argument::Buffer), numbers].concat();
    let group = kernel.max_work_group()?.min(256);
    // SAFETY: the arguments are the kernel's, and the buffers cover the case.
    Ok(unsafe { kernel.launch(&arguments, layout.len().div_ceil(group), group) }?)
}

pub fn race(device: &Device, case: &Case) -> Result<Row> {
    let Data { src, expected } = Data::new(case)?;
    let src = Buffer::from_host(device, src.as_bytes().expect("not shared"))?;
    let dst = Buffer::zeroed(device, expected.len().max(case.floor_bytes()))?;
    let operands =
        (Operand::new(&src, &case.src, case.from)?, Operand::new(&dst, &case.dst, case.to)?);
    let floor = || Ok(dst.copy_from(0, &src, 0..case.floor_bytes())?);
    let ours = || Ok(copy(operands.0, operands.1, &Conversion::plain())?);
    let theirs = || naive(&src, &dst, &case.src, case.from.size());
    let all: [&dyn Fn() -> Result<()>; 3] = [&floor, &ours, &theirs];
    let contestants = &all[..if case.from == case.to { 3 } else { 2 }];

    let mut actual = vec![0; expected.len()];
    for run in &contestants[1..] {
        floor().and_then(|()| run())?;
        dst.read(0, &mut actual)?;
        ensure!(actual == expected, "a kernel is wrong on {}", case.name);
    }
    let mut times = vec![Vec::new(); contestants.len()];
    for _ in 0..5 {
        for (run, times) in contestants.iter().zip(&mut times) {
            times.push(time(|| run().and_then(|()| Ok(device.finish()?)).expect("it ran before")));
        }
    }
    let times: Vec<_> = times.into_iter().map(median).collect();
    Ok(Row {
        name: case.name.clone(),
        floor: times[0],
        shares: [1, 2].map(|i| times.get(i).map(|time| times[0] / time)).into(),
    })
}

//! The device engine of `restride-copy`, for every kind of buffer that it knows.

use std::any::Any;

use restride_copy::gpu::{self, DeviceBuffer, Operand};
use restride_copy::{Blocks, Conversion, Direction, RawDestination, RawSource};

use super::{Backend, Engine, OnDevice};
use crate::Result;

fn operand<B: DeviceBuffer + Backend>(side: OnDevice<'_>) -> Result<Operand<'_, B>> {
    let buffer = (side.buffer as &dyn Any).downcast_ref().expect("the operands are on one device");
    Ok(Operand::new(buffer, side.layout, side.dtype)?)
}

impl<B: DeviceBuffer + Backend> Engine for B {
    fn copy(&self, src: OnDevice<'_>, dst: OnDevice<'_>, conversion: &Conversion) -> Result<()> {
        Ok(gpu::copy::<B>(operand(src)?, operand(dst)?, conversion)?)
    }

    fn move_indexed(&self, way: Direction, operands: [OnDevice<'_>; 3], axis: usize) -> Result<()> {
        let [src, indices, dst] = operands.map(operand::<B>);
        Ok(gpu::move_indexed(way, src?, indices?, axis, dst?)?)
    }

    fn quantize(&self, blocks: &Blocks, operands: [OnDevice<'_>; 3]) -> Result<()> {
        let [src, values, scales] = operands.map(operand::<B>);
        Ok(gpu::quantize(blocks, src?, values?, scales?)?)
    }

    fn dequantize(&self, blocks: &Blocks, operands: [OnDevice<'_>; 3]) -> Result<()> {
        let [values, scales, dst] = operands.map(operand::<B>);
        Ok(gpu::dequantize(blocks, values?, scales?, dst?)?)
    }

    unsafe fn upload(&self, src: RawSource<'_>, dst: OnDevice<'_>, how: &Conversion) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { gpu::upload::<B>(src, operand(dst)?, how) }?)
    }

    unsafe fn download(
        &self,
        src: OnDevice<'_>,
        dst: RawDestination<'_>,
        how: &Conversion,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { gpu::download::<B>(operand(src)?, dst, how) }?)
    }
}

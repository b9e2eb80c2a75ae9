//! Tensors on a real OpenCL runtime.

#![cfg(feature = "opencl")]

use restride_tensor::dlpack::{Imported, Managed};
use restride_tensor::dtype::DType;
use restride_tensor::layout::{LayoutOps, RepeatOps, s};
use restride_tensor::{Device, DynTensor, Result, Tensor, TensorOps};

fn counting(len: i32) -> Result<DynTensor> {
    DynTensor::from(Tensor::arange(0, len, 1)?).to(&"opencl".parse()?)
}

#[test]
fn views_copies_and_writes_behave_as_on_the_host() -> Result<()> {
    let original = counting(6)?.reshape([2, 3])?;
    let mut columns = original.clone().transpose();
    columns.view_mut()?.slice(s![1])?.fill(9.5)?;
    assert_eq!(columns.to_vec_as::<u8>()?, [0, 3, 9, 9, 2, 5]);
    assert_eq!(original.to_string(), "[[0 1 2]\n [3 4 5]]");
    assert_eq!(columns.cast_to(DType::F16)?.device(), original.device());

    let mut loaded = [0.0; 6];
    columns.store(&[6u8, 5, 4, 3, 2, 1])?;
    columns.flip(0)?.load(&mut loaded)?;
    assert_eq!(loaded, [2.0, 1.0, 4.0, 3.0, 6.0, 5.0]);

    let shared = original.into_shared()?;
    // SAFETY: shared storage has no references, and there is one thread.
    unsafe { shared.write_through() }?.copy_from(&shared.clone().flip(1)?)?;
    assert_eq!(shared.to_vec_as::<i32>()?, [2, 1, 0, 5, 4, 3]);
    assert_eq!(
        counting(0)?.broadcast_to([2, 0])?.cast_to(DType::F32)?.to(&Device::Cpu)?.shape(),
        [2, 0]
    );
    Ok(())
}

#[test]
fn a_transfer_moves_only_the_views_own_elements() -> Result<()> {
    let mut strided =
        DynTensor::from(Tensor::arange(0, 1000, 1)?).slice(s![..;-333])?.to(&"opencl".parse()?)?;
    assert_eq!(strided.view_mut()?.opencl_buffer().unwrap().len(), 16);
    assert_eq!(strided.slice(s![1])?.item::<i32>()?, 666);
    Ok(())
}

#[test]
fn dlpack_shares_the_buffer_and_checks_its_size() -> Result<()> {
    let tensor = counting(8)?.slice(s![5..1;-1])?.into_shared()?;
    let imported = Imported::new(tensor.clone().into_dlpack()?)?;
    // SAFETY: the buffer is not written.
    let mem = unsafe { tensor.view().opencl_buffer() }.unwrap().as_ptr();
    assert_eq!((imported.data(), imported.byte_offset()), (mem, 20));
    let alias = DynTensor::from_dlpack(imported)?;
    // SAFETY: shared storage has no references, and there is one thread.
    unsafe { alias.write_through() }?.slice(s![0])?.fill(-1)?;
    assert_eq!((alias.device(), tensor.to_vec_as::<i32>()?), (tensor.device(), vec![-1, 4, 3, 2]));

    for (offset, device_id) in [(32, 0), (8, 0), (21, 0), (20, 99)] {
        let pointer = tensor.clone().into_dlpack()?.into_versioned();
        // SAFETY: the export is ours to edit and consume, and its data is a live `cl_mem`.
        let forged = unsafe {
            let edited = &mut (*pointer.as_ptr()).dl_tensor;
            (edited.byte_offset, edited.device.device_id) = (offset, device_id);
            Managed::from_versioned(pointer)
        };
        assert!(DynTensor::from_dlpack(Imported::new(forged)?).is_err());
    }
    Ok(())
}

#[test]
fn threads_share_a_device() -> Result<()> {
    let matrix = counting(400)?.reshape([20, 20])?;
    let work = |row: usize| -> Result<()> {
        for _ in 0..10 {
            let mut own = matrix.clone().transpose();
            own.view_mut()?.slice(s![row])?.fill(-1)?;
            assert_eq!(own.slice(s![row..row + 2, 1])?.to_vec_as::<i32>()?, [-1, 21 + row as i32]);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        [0, 1, 2, 3]
            .map(|row| scope.spawn(move || work(row)))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}

//! Tensors on each kind of device.

#![cfg(any(feature = "cuda", feature = "opencl"))]

use restride_tensor::dlpack::abi::DLTensor;
use restride_tensor::dlpack::{Imported, Managed};
use restride_tensor::dtype::DType;
use restride_tensor::layout::{LayoutOps, RepeatOps, s};
use restride_tensor::{Device, DynTensor, Result, Tensor, TensorOps};

fn counting(device: &Device, len: i32) -> Result<DynTensor> {
    DynTensor::from(Tensor::arange(0, len, 1)?).to(device)
}

/// Imports an export of `tensor` that has been tampered with.
fn forged(tensor: &DynTensor, edit: impl FnOnce(&mut DLTensor)) -> Result<DynTensor> {
    let pointer = tensor.clone().into_dlpack()?.into_versioned();
    // SAFETY: the export is ours to edit and consume. Each caller's edit stays inside the buffer, or
    // is of a `cl_mem`, whose size is checked.
    let managed = unsafe {
        edit(&mut (*pointer.as_ptr()).dl_tensor);
        Managed::from_versioned(pointer)
    };
    DynTensor::from_dlpack(Imported::new(managed)?)
}

fn views_copies_and_writes_behave_as_on_the_host(device: &Device) -> Result<()> {
    let original = counting(device, 6)?.reshape([2, 3])?;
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
        counting(device, 0)?.broadcast_to([2, 0])?.cast_to(DType::F32)?.to(&Device::Cpu)?.shape(),
        [2, 0]
    );
    Ok(())
}

fn threads_share_a_device(device: &Device) -> Result<()> {
    let matrix = counting(device, 400)?.reshape([20, 20])?;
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

fn dlpack_shares_the_buffer(device: &Device) -> Result<()> {
    let tensor = counting(device, 8)?.slice(s![5..1;-1])?.into_shared()?;
    let alias = forged(&tensor, |_| ())?;
    // SAFETY: shared storage has no references, and there is one thread.
    unsafe { alias.write_through() }?.slice(s![0])?.fill(-1)?;
    assert_eq!((alias.device(), tensor.to_vec_as::<i32>()?), (tensor.device(), vec![-1, 4, 3, 2]));
    let empty = forged(&tensor.slice(s![..0])?, |empty| assert!(empty.data.is_null()))?;
    assert_eq!((empty.shape(), &empty.device()), (&[0][..], device));
    Ok(())
}

macro_rules! shared_tests {
    ($device:literal: $($test:ident),*) => {$(
        #[test]
        fn $test() -> Result<()> {
            super::$test(&$device.parse()?)
        }
    )*};
}

#[cfg(feature = "opencl")]
mod opencl {
    use super::*;

    shared_tests!("opencl": views_copies_and_writes_behave_as_on_the_host, threads_share_a_device, dlpack_shares_the_buffer);

    #[test]
    fn a_transfer_moves_only_the_views_own_elements() -> Result<()> {
        let mut strided = DynTensor::from(Tensor::arange(0, 1000, 1)?)
            .slice(s![..;-333])?
            .to(&"opencl".parse()?)?;
        assert_eq!(strided.view_mut()?.opencl_buffer().unwrap().len(), 16);
        assert_eq!(strided.slice(s![1])?.item::<i32>()?, 666);
        Ok(())
    }

    #[test]
    fn an_import_is_checked_against_its_buffer_and_lives_in_its_context() -> Result<()> {
        let tensor = counting(&"opencl".parse()?, 8)?.slice(s![5..1;-1])?.into_shared()?;
        // SAFETY: the buffer is not written.
        let mem = unsafe { tensor.view().opencl_buffer() }.unwrap().as_ptr();
        forged(&tensor, |export| assert_eq!((export.data, export.byte_offset), (mem, 20)))?;
        for offset in [32, 8, 21] {
            assert!(forged(&tensor, |export| export.byte_offset = offset).is_err());
        }
        for id in [99, -1] {
            let import = forged(&tensor, |export| export.device.device_id = id)?;
            assert_eq!((import.device(), import.to_vec_as()?), (tensor.device(), vec![5, 4, 3, 2]));
        }
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;

    shared_tests!("cuda": views_copies_and_writes_behave_as_on_the_host, threads_share_a_device, dlpack_shares_the_buffer);

    #[test]
    fn an_import_may_start_at_any_byte() -> Result<()> {
        let bytes: Vec<u8> =
            [0].into_iter().chain([1.5f32, 2.5, 3.5].map(f32::to_ne_bytes).concat()).collect();
        let bytes = DynTensor::from_vec(bytes, [13])?.to(&"cuda".parse()?)?.into_shared()?;
        let floats = forged(&bytes.clone().slice(s![1..4])?, |export| {
            assert_eq!((export.data.addr() % 16, export.byte_offset), (1, 0));
            export.dtype = DType::F32.into();
        })?;
        assert_eq!(floats.clone().flip(0)?.cast_to(DType::I16)?.to_vec_as::<i16>()?, [3, 2, 1]);
        // SAFETY: shared storage has no references, and there is one thread.
        unsafe { floats.write_through() }?.cast_from(&counting(&floats.device(), 3)?)?;
        assert_eq!(floats.to_vec_as::<f32>()?, [0.0, 1.0, 2.0]);
        Ok(())
    }

    #[test]
    fn a_name_without_a_number_is_the_device_of_the_threads_context() -> Result<()> {
        let last = restride_tensor::storage::cuda::devices()?.len() - 1;
        let device = restride_tensor::storage::cuda::Device::open(last)?;
        let named = || "cuda".parse::<Device>().map(|device| device.to_string());
        assert_eq!(named()?, "cuda:0");
        // SAFETY: it queues nothing. The device's context is current meanwhile.
        assert_eq!(unsafe { device.enqueue(&[], |_| named()) }?, format!("cuda:{last}"));
        Ok(())
    }

    #[test]
    fn tensors_move_between_all_devices() -> Result<()> {
        let mut tensor = counting(&Device::Cpu, 6)?.reshape([2, 3])?;
        let names = Device::names();
        for name in names.iter().chain(names.iter().rev()) {
            tensor = tensor.transpose().to(&name.parse()?)?.flip(0)?.to_tensor()?.flip(0)?;
            assert_eq!(&tensor.device().to_string(), name);
        }
        assert_eq!(tensor.to_vec_as::<u8>()?, [0, 1, 2, 3, 4, 5]);
        Ok(())
    }
}

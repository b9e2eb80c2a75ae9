//! DLPack exchange and copy on write.

use restride_tensor::dlpack::abi::DLDevice;
use restride_tensor::dlpack::{Imported, Managed};
use restride_tensor::layout::LayoutOps;
use restride_tensor::{DynTensor, Result, Tensor};

fn import(managed: Managed) -> Result<DynTensor> {
    DynTensor::from_dlpack(Imported::new(managed)?)
}

#[test]
fn a_sole_owner_is_exported_without_a_copy() -> Result<()> {
    let tensor = Tensor::arange(0, 6, 1)?.reshape([2, 3])?.flip(1)?.transpose();
    let address = tensor.as_ref().base_ptr();
    let expected = tensor.to_vec()?;
    let imported = import(import(tensor.into_dlpack()?)?.into_dlpack()?)?;
    assert_eq!((imported.base_ptr(), imported.strides()), (address, &[-1, 3][..]));
    // SAFETY: nobody writes the storage.
    let typed = unsafe { Tensor::<i32>::from_dyn_unchecked(imported) }?;
    assert!(typed.view().iter().eq(&expected) && typed.as_ref().base_ptr() == address);
    Ok(())
}

#[test]
fn a_consumer_never_writes_into_a_clone() -> Result<()> {
    let mut kept = Tensor::<u8>::zeros([3])?;
    let consumer = import(kept.clone().into_dlpack()?)?;
    // SAFETY: shared storage has no references, and there is one thread.
    unsafe { consumer.write_through() }?.fill(1)?;
    let reader = import(kept.as_ref().to_dlpack_read_only()?)?;
    assert_eq!(reader.base_ptr(), kept.as_ref().base_ptr());
    kept.view_mut()?[[0]] = 2;
    assert_eq!(
        [consumer.to_vec_as()?, reader.to_vec_as()?, kept.to_vec()?],
        [[1; 3], [0; 3], [2, 0, 0]]
    );

    assert!(!Imported::new(reader.clone().flip(0)?.into_dlpack()?)?.is_writable());
    let copy = Imported::new(reader.to_dlpack_copy(DLDevice::CPU)?)?;
    assert!(copy.is_copied() && copy.is_writable() && copy.data().addr() % 64 == 0);
    Ok(())
}

#[test]
fn a_long_chain_of_exchanges_drops_without_recursion() -> Result<()> {
    let first = DynTensor::from(Tensor::scalar(7u8));
    let mut chain = 0..if cfg!(miri) { 10 } else { 200_000 };
    assert_eq!(chain.try_fold(first, |tensor, _| import(tensor.into_dlpack()?))?.item::<u8>()?, 7);
    Ok(())
}

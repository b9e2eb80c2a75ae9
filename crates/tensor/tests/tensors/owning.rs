//! Constructors, sharing and copy on write.

use std::sync::Arc;

use restride_tensor::copy::{Conversion, CopyFrom};
use restride_tensor::dtype::{Bool, Complex, DType, f16};
use restride_tensor::layout::{Layout, LayoutOps, Order, RepeatOps, s};
use restride_tensor::storage::{Buffer, Pool};
use restride_tensor::view::View;
use restride_tensor::{Device, DynTensor, Error, Result, Tensor, TensorOps};

fn address<T>(tensor: &Tensor<T>) -> *mut u8 {
    tensor.as_ref().base_ptr().unwrap()
}

#[test]
fn constructors() -> Result<()> {
    let expected = Tensor::from_nested([[0, 1, 2], [10, 11, 12]])?;
    assert_eq!(Tensor::from_fn([2, 3], |i| (10 * i[0] + i[1]) as i32)?, expected);
    assert_eq!(Tensor::from_slice(&[0, 1, 2, 10, 11, 12], [2, 3])?, expected);
    assert_eq!(Tensor::<f32>::from_vec(vec![1.0, 2.0], [2])?.to_vec()?, [1.0, 2.0]);
    assert_eq!(Tensor::<f16>::ones([2])?.to_vec_as::<u8>()?, [1, 1]);
    assert_eq!(Tensor::<i64>::zeros([2, 1])?.to_vec()?, [0, 0]);
    assert_eq!(Tensor::full([3], true)?.to_vec()?, [true; 3]);
    assert_eq!(DynTensor::full([2], 300, DType::U8)?.to_vec_as::<i32>()?, [44, 44]);
    assert_eq!(Tensor::scalar(Complex::new(1.0f32, 2.0)).item()?, Complex::new(1.0, 2.0));
    assert_eq!(Tensor::from_nested([[0u8; 0]; 2])?.shape(), [2, 0]);
    Ok(())
}

#[test]
fn ranges_follow_numpy() -> Result<()> {
    assert_eq!(Tensor::arange(5, -2, -3)?.to_vec()?, [5, 2, -1]);
    assert_eq!(Tensor::arange(5, 5, 1)?.len() + Tensor::arange(5, 4, 2)?.len(), 0);
    assert_eq!(Tensor::arange(u64::MAX - 2, u64::MAX, 1)?.to_vec()?, [u64::MAX - 2, u64::MAX - 1]);
    assert_eq!(Tensor::arange(0.0f32, 1.0, 0.25)?.to_vec()?, [0.0, 0.25, 0.5, 0.75]);
    assert_eq!(Tensor::linspace(1.0, 0.0, 3)?.to_vec()?, [1.0, 0.5, 0.0]);
    assert_eq!(Tensor::linspace(-1, 0, 3)?.to_vec()?, [-1, -1, 0]);
    assert_eq!(Tensor::linspace(3.0, 9.0, 1)?.to_vec()?, [3.0]);
    assert!(Tensor::arange(0, 1, 0).is_err() && Tensor::arange(0.0, f64::NAN, 1.0).is_err());
    Ok(())
}

#[test]
fn writes_copy_only_when_something_else_would_see_them() -> Result<()> {
    let original = Tensor::arange(0, 6, 1)?;
    let mut matrix = original.clone().reshape([2, -1])?;
    assert_eq!(address(&matrix), address(&original));
    matrix.view_mut()?.slice(s![0])?.fill(9);
    assert_eq!(
        (original.to_vec()?, matrix.to_vec()?),
        (vec![0, 1, 2, 3, 4, 5], vec![9, 9, 9, 3, 4, 5])
    );

    let own = address(&matrix);
    let mut columns = matrix.transpose();
    columns.store(&[1u8, 2, 3, 4, 5, 6])?;
    assert_eq!(
        (address(&columns), columns.clone().transpose().to_vec()?),
        (own, vec![1, 3, 5, 2, 4, 6])
    );

    let mut repeated = Tensor::scalar(1).broadcast_to([3])?;
    repeated.view_mut()?[[1]] = 2;
    assert_eq!(repeated.to_vec()?, [1, 2, 1]);
    Ok(())
}

#[test]
fn contiguous_tensors_are_not_copied() -> Result<()> {
    let rows = Tensor::from_nested([[1, 2], [3, 4]])?;
    let columns = rows.to_contiguous(Order::ColumnMajor)?;
    assert_eq!(address(&rows.to_contiguous(Order::RowMajor)?), address(&rows));
    assert_eq!(address(&columns.to_contiguous(Order::ColumnMajor)?), address(&columns));
    assert_eq!(columns.strides(), [1, 2]);

    let mut loaded = [0; 4];
    columns.load(&mut loaded)?;
    let mapped = columns.map(|x| x)?.into_vec()?;
    for flat in [columns.to_vec()?, loaded.into(), mapped, columns.into_vec()?] {
        assert_eq!(flat, [1, 2, 3, 4]);
    }
    Ok(())
}

#[test]
fn a_whole_vec_comes_back_without_a_copy() -> Result<()> {
    let vec = vec![true, false, false, true];
    let start = vec.as_ptr();
    let vec = Tensor::from_vec(vec, [2, 2])?.reshape([4])?.into_vec()?;
    assert_eq!(vec.as_ptr(), start);
    assert_eq!(Tensor::from_vec(vec, [4])?.slice(s![1..])?.into_vec()?, [false, false, true]);
    Ok(())
}

#[test]
fn any_byte_reads_as_a_valid_bool() -> Result<()> {
    let bools = DynTensor::from_vec(vec![0u8, 7, 255], [3])?.reinterpret(DType::Bool)?;
    let mut loaded = [false; 3];
    bools.load(&mut loaded)?;
    let typed = Tensor::<Bool>::try_from(bools.clone())?;
    for bools in [loaded.into(), bools.to_vec_as()?, typed.to_vec()?, typed.into_vec()?] {
        assert_eq!(bytemuck::cast_slice::<bool, u8>(&bools), [0, 1, 1]);
    }
    Ok(())
}

#[test]
fn unaligned_and_read_only_memory_is_copied_before_it_is_borrowed() -> Result<()> {
    let bytes = DynTensor::from_vec(vec![0x0101_0101u32; 3], [3])?.reinterpret(DType::U8)?;
    let unaligned = bytes.slice(s![1..9])?.reinterpret(DType::U32)?;
    // SAFETY: nobody writes the storage.
    assert!(unsafe { Tensor::<u32>::from_dyn_unchecked(unaligned.clone()) }.is_err());
    assert_eq!(Tensor::<u32>::try_from(unaligned)?.view().as_slice(), Some(&[0x0101_0101; 2][..]));

    let frozen =
        DynTensor::from_buffer(Buffer::from_owner(b"abc"), Layout::row_major([3])?, DType::U8)?;
    // SAFETY: the call fails, so nothing is written.
    assert!(matches!(unsafe { frozen.write_through() }, Err(Error::ReadOnly)));
    let mut thawed = frozen;
    thawed.view_mut()?.slice(s![..1])?.fill(b'x')?;
    assert_eq!(thawed.to_vec_as::<u8>()?, b"xbc");
    Ok(())
}

#[test]
fn shared_storage_is_written_through_and_never_borrowed() -> Result<()> {
    let private = Tensor::arange(0, 4, 1)?;
    let shared = DynTensor::from(private.clone()).into_shared()?;
    let alias = shared.clone().flip(0)?;
    let typed = Tensor::<i32>::try_from(shared.clone())?;
    // SAFETY: shared storage has no references, and there is one thread.
    unsafe { shared.write_through() }?.copy_from(&alias)?;
    assert_eq!(shared.to_vec_as::<i32>()?, [3, 2, 1, 0]);
    assert_eq!([private.to_vec()?, typed.to_vec()?], [[0, 1, 2, 3]; 2]);
    Ok(())
}

#[test]
fn copies_inherit_the_allocator() -> Result<()> {
    let pool = Arc::new(Pool::new(1 << 20));
    let pooled = View::new(&[1u8; 64], [8, 8])?.to_tensor_in(pool.clone())?;
    drop(pooled.cast::<f32>()?);
    assert_eq!(pool.idle_bytes(), 256);
    Ok(())
}

#[test]
#[cfg_attr(target_pointer_width = "32", ignore = "the messages have 64-bit sizes")]
#[cfg_attr(miri, ignore = "reads a snapshot file")]
fn errors_and_printing() -> Result<()> {
    let matrix = Tensor::from_nested([[1.0f32, 2.5], [-300.0, 4.0]])?;
    let huge = Tensor::scalar(0.0f64).broadcast_to([1usize << (usize::BITS - 2)])?;
    let errors = [
        huge.to_tensor().err(),
        huge.clone().slice(s![..1i64 << 50])?.to_vec().err(),
        matrix.item().err(),
        matrix.load(&mut [0.0; 3]).err(),
        matrix.clone().transpose().convert::<i8>(&Conversion::checked()).err(),
        matrix.convert::<f32>(&Conversion::affine_along(0, [1.0; 3], [0.0])).err(),
        Tensor::scalar(Complex::new(1.0f32, 0.0)).cast::<f64>().err(),
        Tensor::<u8>::try_from(DynTensor::from(matrix.clone())).err(),
        DynTensor::from_buffer(Buffer::from_vec(vec![0u8; 7]), Layout::row_major([2])?, DType::F32)
            .err(),
        "gpu".parse::<Device>().err(),
    ];
    let errors = errors.map(|error| error.unwrap().to_string()).join("\n");
    insta::assert_snapshot!(format!("{errors}\n{matrix:.2}\n{:?}\n{huge}", matrix.cast::<Bool>()?));
    Ok(())
}

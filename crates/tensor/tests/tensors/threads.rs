//! Many threads share, slice, write, export and drop the same tensors.

use std::collections::HashSet;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use restride_tensor::copy::CopyFrom;
use restride_tensor::dlpack::Imported;
use restride_tensor::layout::LayoutOps;
use restride_tensor::storage::{AllocError, Allocator, Pool};
use restride_tensor::{DynTensor, Result, Tensor, TensorOps};

/// A pool that knows which of its blocks are out.
struct Audited(Pool, Mutex<HashSet<usize>>);

// SAFETY: the pool does the work.
unsafe impl Allocator for Audited {
    fn allocate(&self, len: usize) -> Result<NonNull<u8>, AllocError> {
        self.0.allocate(len).inspect(|block| {
            assert!(self.1.lock().unwrap().insert(block.addr().get()), "handed out twice")
        })
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, len: usize) {
        assert!(self.1.lock().unwrap().remove(&block.addr().get()), "freed twice");
        // SAFETY: passed on.
        unsafe { self.0.deallocate(block, len) }
    }
}

#[test]
#[cfg_attr(target_os = "wasi", ignore = "WASI has no threads")]
fn nothing_is_lost_doubled_or_leaked() -> Result<()> {
    let pool = Arc::new(Audited(Pool::new(4096), Mutex::default()));
    // Every tensor on the board holds one value throughout, so a torn or stray write shows.
    let board = Mutex::new(vec![Tensor::full([8, 8], 0u64)?.to_tensor_in(pool.clone())?; 4]);
    let work = |seed: u64| -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..if cfg!(miri) { 10 } else { 3000 } {
            let mut tensor =
                board.lock().unwrap()[rng.usize(..4)].clone().flip(rng.usize(..2))?.transpose();
            let before = tensor.clone().slice_axis(0, rng.usize(..8))?;
            let value = rng.u64(..);
            let expected = before.view()[[0]];
            let exported = DynTensor::from_dlpack(Imported::new(tensor.clone().into_dlpack()?)?)?;
            // SAFETY: the export is this thread's alone.
            unsafe { exported.write_through() }?.fill(!value)?;
            tensor.view_mut()?.fill(value);
            assert_eq!(
                (before.to_vec()?, exported.to_vec_as()?),
                (vec![expected; 8], vec![!value; 64])
            );
            board.lock().unwrap()[rng.usize(..4)] = tensor;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        [0, 1, 2, 3, 4, 5, 6, 7]
            .map(|seed| scope.spawn(move || work(seed)))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    drop(board);
    assert_eq!((pool.1.lock().unwrap().len(), Arc::strong_count(&pool)), (0, 1));
    Ok(())
}

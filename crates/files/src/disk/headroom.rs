//! Turning a lack of memory into an error, where Rust's collections would abort.
//!
//! A file can hold millions of tensors, and each needs a few small allocations that have no
//! fallible form: a map's node, an `Arc`, a parser's string. So before each tensor we allocate and
//! free more than it will need. That is enough unless another thread takes the memory in between.

use restride_tensor::Result;
use restride_tensor::storage::AllocError;

/// More than the bookkeeping of one tensor takes, apart from its name.
const MARGIN: usize = 64 << 10;

/// Checks that `bytes`, and a margin, can be allocated now.
///
/// # Errors
/// If the allocator refuses that much.
pub fn check_headroom(bytes: usize) -> Result<()> {
    // Without `black_box`, the optimiser removes an allocation that is never used.
    std::hint::black_box(try_with_capacity::<u8>(bytes.saturating_add(MARGIN))?);
    Ok(())
}

pub fn try_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    try_reserve(&mut items, len)?;
    Ok(items)
}

pub fn try_push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    try_reserve(items, 1)?;
    items.push(item);
    Ok(())
}

fn try_reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = (items.len() as u128 + more as u128) * size_of::<T>() as u128;
    Ok(items.try_reserve(more).map_err(|_| AllocError::new(bytes))?)
}

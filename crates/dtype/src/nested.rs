use alloc::vec::Vec;

use crate::Scalar;

/// A scalar, or arrays of them nested to any depth, such as `[[f32; 3]; 2]`. Sealed.
pub trait Nested: Sized + Sealed {
    /// The scalar at the bottom.
    type Leaf: Scalar;

    /// The length of each level of arrays, outermost first.
    fn lengths() -> Vec<usize>;

    /// The scalars of all the items, in order.
    fn leaves(items: &[Self]) -> &[Self::Leaf];
}

pub trait Sealed {}

impl<T: Scalar> Sealed for T {}

impl<T: Scalar> Nested for T {
    type Leaf = T;

    fn lengths() -> Vec<usize> {
        Vec::new()
    }

    fn leaves(items: &[T]) -> &[T] {
        items
    }
}

impl<T: Nested, const N: usize> Sealed for [T; N] {}

impl<T: Nested, const N: usize> Nested for [T; N] {
    type Leaf = T::Leaf;

    fn lengths() -> Vec<usize> {
        [N].into_iter().chain(T::lengths()).collect()
    }

    fn leaves(items: &[Self]) -> &[T::Leaf] {
        // Empty arrays can nest to more than `usize::MAX` items.
        if size_of::<Self>() == 0 { &[] } else { T::leaves(items.as_flattened()) }
    }
}

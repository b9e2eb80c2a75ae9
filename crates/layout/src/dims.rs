use core::fmt;
use core::iter::FusedIterator;
use core::ops::Deref;

use crate::PerAxis;

/// An owned shape or index. It dereferences to `[usize]`, and needs no heap up to six axes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Dims(pub(crate) PerAxis<usize>);

impl Deref for Dims {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl AsRef<[usize]> for Dims {
    #[inline]
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl<const N: usize> PartialEq<[usize; N]> for Dims {
    fn eq(&self, other: &[usize; N]) -> bool {
        **self == *other
    }
}

impl fmt::Debug for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Every index of a shape in row-major order, from [`Layout::indices`](crate::Layout::indices).
#[derive(Clone, Debug)]
pub struct Indices {
    shape: PerAxis<usize>,
    next: PerAxis<usize>,
    left: usize,
}

impl Indices {
    pub(crate) fn new(shape: &[usize]) -> Self {
        let next = PerAxis::from_elem(0, shape.len());
        Self { shape: PerAxis::from_slice(shape), next, left: shape.iter().product() }
    }
}

impl Iterator for Indices {
    type Item = Dims;

    #[inline]
    fn next(&mut self) -> Option<Dims> {
        self.left = self.left.checked_sub(1)?;
        let index = Dims(PerAxis::from_slice(&self.next));
        for (i, &len) in self.next.iter_mut().zip(&self.shape).rev() {
            *i += 1;
            if *i < len {
                break;
            }
            *i = 0;
        }
        Some(index)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Indices {}
impl FusedIterator for Indices {}

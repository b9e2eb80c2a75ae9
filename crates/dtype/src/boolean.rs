use core::fmt;
use core::hash::{Hash, Hasher};

use bytemuck::{Pod, Zeroable};

/// A boolean as tensors store it: one byte, true unless it is zero.
///
/// Memory shared with another framework can hold any byte, and a Rust `bool` other than 0 or 1 is
/// undefined behaviour. Constructors and `to_vec` still take and give plain `bool`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Bool(u8);

// SAFETY: a transparent `u8`, for which every bit pattern has a meaning.
unsafe impl Zeroable for Bool {}
// SAFETY: as above.
unsafe impl Pod for Bool {}

impl Bool {
    /// The truth value.
    ///
    /// ```
    /// use restride_dtype::Bool;
    ///
    /// assert!(Bool::from(true).get());
    /// ```
    #[inline]
    pub const fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    #[inline]
    fn from(value: Bool) -> Self {
        value.get()
    }
}

impl PartialEq for Bool {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Bool {}

impl Hash for Bool {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get().hash(state);
    }
}

impl PartialEq<bool> for Bool {
    #[inline]
    fn eq(&self, other: &bool) -> bool {
        self.get() == *other
    }
}

impl fmt::Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Bool {
    /// Ignores a precision, which would cut the word short.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>1$}", self.get(), f.width().unwrap_or(0))
    }
}

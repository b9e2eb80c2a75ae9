//! Passing an owner where a view is asked for.

use crate::View;
use crate::raw::RawView;

/// A type that has elements to lend.
pub trait Owner<T> {
    /// Borrows them.
    fn lend(&self) -> View<'_, T>;
}

/// An owner in the place of a view's own fields. Such a view has no methods.
#[derive(Debug)]
#[repr(transparent)]
pub struct Held<O>(O);

impl<O> Held<O> {
    /// An owner, as something that a [`Holder`] parameter takes.
    #[inline]
    pub fn view_of<'a, T>(owner: &O) -> &View<'a, T, Self> {
        // SAFETY: both wrappers are transparent, and all that they allow is to borrow the owner.
        unsafe { &*core::ptr::from_ref(owner).cast() }
    }
}

pub trait Sealed {}

/// What a [`View`] is made of: its own fields, or a [`Held`] owner. Sealed.
///
/// A parameter of type `&View<'_, T, impl Holder<T>>` takes `&view`, and also `&owner` for an owner
/// that dereferences to [`Held::view_of`] itself. Unlike a parameter that is wholly generic, it
/// still tells the compiler what `&array.try_into()?` is to be.
pub trait Holder<T>: Sealed + Sized {
    /// Calls `f` with the elements.
    fn with_view<R>(view: &View<'_, T, Self>, f: impl FnOnce(&View<'_, T>) -> R) -> R;
}

impl<T> Sealed for RawView<T> {}

impl<T> Holder<T> for RawView<T> {
    #[inline(always)]
    fn with_view<R>(view: &View<'_, T>, f: impl FnOnce(&View<'_, T>) -> R) -> R {
        f(view)
    }
}

impl<O> Sealed for Held<O> {}

impl<T, O: Owner<T>> Holder<T> for Held<O> {
    #[inline]
    fn with_view<R>(view: &View<'_, T, Self>, f: impl FnOnce(&View<'_, T>) -> R) -> R {
        f(&view.raw.0.lend())
    }
}

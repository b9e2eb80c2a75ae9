use crate::{View, ViewMut};

/// Anything that can lend its elements as a [`View`]: a view, a mutable view, a tensor, an `ndarray`
/// array, or a reference to one.
///
/// A copy takes any of these as its source. Implement it for an array type of your own:
///
/// ```
/// use restride_view::{AsView, View};
///
/// struct Board([u8; 64]);
///
/// impl AsView for Board {
///     type Element = u8;
///
///     fn as_view(&self) -> View<'_, u8> {
///         View::new(&self.0, [8, 8]).unwrap()
///     }
/// }
///
/// assert_eq!(Board([1; 64]).as_view()[[7, 7]], 1);
/// ```
pub trait AsView {
    /// The type of the elements.
    type Element;

    /// Borrows the elements.
    fn as_view(&self) -> View<'_, Self::Element>;
}

impl<T> AsView for View<'_, T> {
    type Element = T;

    #[inline]
    fn as_view(&self) -> View<'_, T> {
        self.clone()
    }
}

impl<T> AsView for ViewMut<'_, T> {
    type Element = T;

    #[inline]
    fn as_view(&self) -> View<'_, T> {
        self.view()
    }
}

impl<S: AsView + ?Sized> AsView for &S {
    type Element = S::Element;

    #[inline]
    fn as_view(&self) -> View<'_, S::Element> {
        S::as_view(self)
    }
}

impl<S: AsView + ?Sized> AsView for &mut S {
    type Element = S::Element;

    #[inline]
    fn as_view(&self) -> View<'_, S::Element> {
        S::as_view(self)
    }
}

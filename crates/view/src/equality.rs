use restride_layout::LayoutOps;

use crate::{View, ViewMut};

/// Views are equal when their shapes and values are, whatever their strides.
impl<T: PartialEq<U>, U> PartialEq<View<'_, U>> for View<'_, T> {
    fn eq(&self, other: &View<'_, U>) -> bool {
        self.shape() == other.shape() && self.iter().eq(other)
    }
}

impl<T: Eq> Eq for View<'_, T> {}

impl<T: PartialEq<U>, U> PartialEq<ViewMut<'_, U>> for ViewMut<'_, T> {
    fn eq(&self, other: &ViewMut<'_, U>) -> bool {
        self.view() == other.view()
    }
}

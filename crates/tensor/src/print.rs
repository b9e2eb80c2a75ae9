//! Printing tensors, which reads only the elements that are shown.

use std::fmt::{self, Debug, Display, Formatter};

use restride_dtype::{DType, Element, Kind, Visitor};
use restride_layout::{Layout, LayoutOps};

use crate::{DynTensor, DynView, Tensor, TensorOps};

struct Print<'a, 'f>(&'a DynView<'a>, &'a mut Formatter<'f>);

impl Visitor for Print<'_, '_> {
    type Output = fmt::Result;

    fn visit<T: Element>(self) -> fmt::Result {
        let Self(view, f) = self;
        view.layout.fmt_elements(f, |offset| {
            let mut element = [T::default()];
            let read = Layout::new([0; 0], [0; 0], offset)
                .ok()
                .and_then(|layout| DynView { layout, ..*view }.load(&mut element).ok());
            Shown(read.map(|()| element[0]))
        })
    }
}

/// An element, or a question mark if its device has failed, since printing has no errors of its own.
struct Shown<T>(Option<T>);

impl<T: Display> Display for Shown<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(element) => element.fmt(f),
            None => f.write_str("?"),
        }
    }
}

/// NumPy's style, shortened if there are over 1000 elements. A precision applies to each element.
impl Display for DynView<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let shown = if self.dtype.kind() == Kind::Float8 { DType::F32 } else { self.dtype };
        shown.visit(Print(self, f))
    }
}

impl Debug for DynView<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)?;
        write!(
            f,
            ", shape={:?}, strides={:?}, dtype={}, device={}",
            self.shape(),
            self.strides(),
            self.dtype,
            self.device()
        )
    }
}

impl Display for DynTensor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.view(), f)
    }
}

impl Debug for DynTensor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.view(), f)
    }
}

impl<T> Display for Tensor<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.0, f)
    }
}

impl<T> Debug for Tensor<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.0, f)
    }
}

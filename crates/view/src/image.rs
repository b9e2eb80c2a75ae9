//! `image` buffers to and from height × width × channel views, with no copy.

use core::ops::{Deref, DerefMut};

use ::image::{ImageBuffer, Pixel};

use crate::{Layout, LayoutOps, Result, View, ViewError, ViewMut};

fn layout_of<P: Pixel>((width, height): (u32, u32)) -> Result<Layout> {
    Ok(Layout::row_major([height as usize, width as usize, P::CHANNEL_COUNT.into()])?)
}

/// Makes an image of `elements`, which are `None` if the layout is not contiguous.
fn to_image<P: Pixel, C: Deref<Target = [P::Subpixel]>>(
    layout: &Layout,
    elements: Option<C>,
) -> Result<ImageBuffer<P, C>> {
    let image = match *layout.shape() {
        [height, width, channels] if channels == P::CHANNEL_COUNT.into() => {
            let size = u32::try_from(width).ok().zip(u32::try_from(height).ok());
            size.zip(elements).and_then(|((w, h), elements)| ImageBuffer::from_raw(w, h, elements))
        }
        _ => None,
    };
    image.ok_or_else(|| ViewError::inexpressible(layout, "a contiguous image of this pixel type"))
}

impl<'a, P, C> TryFrom<&'a ImageBuffer<P, C>> for View<'a, P::Subpixel>
where
    P: Pixel,
    C: Deref<Target = [P::Subpixel]>,
{
    type Error = ViewError;

    fn try_from(image: &'a ImageBuffer<P, C>) -> Result<Self> {
        Self::with_layout(image, layout_of::<P>(image.dimensions())?)
    }
}

impl<'a, P, C> TryFrom<&'a mut ImageBuffer<P, C>> for ViewMut<'a, P::Subpixel>
where
    P: Pixel,
    C: DerefMut<Target = [P::Subpixel]>,
{
    type Error = ViewError;

    fn try_from(image: &'a mut ImageBuffer<P, C>) -> Result<Self> {
        let layout = layout_of::<P>(image.dimensions())?;
        Self::with_layout(image, layout)
    }
}

impl<'a, P: Pixel> TryFrom<View<'a, P::Subpixel>> for ImageBuffer<P, &'a [P::Subpixel]> {
    type Error = ViewError;

    /// Fails unless the view is contiguous, with the pixel's channels on the last of three axes.
    fn try_from(view: View<'a, P::Subpixel>) -> Result<Self> {
        to_image(view.layout(), view.as_slice())
    }
}

impl<'a, P: Pixel> TryFrom<ViewMut<'a, P::Subpixel>> for ImageBuffer<P, &'a mut [P::Subpixel]> {
    type Error = ViewError;

    /// Fails unless the view is contiguous, with the pixel's channels on the last of three axes.
    fn try_from(view: ViewMut<'a, P::Subpixel>) -> Result<Self> {
        to_image(&view.layout().clone(), view.into_slice())
    }
}

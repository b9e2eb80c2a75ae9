//! Owned `image` buffers to and from height × width × channel tensors. Views convert in `restride-view`.

use ::image::{ImageBuffer, Pixel};
use restride_dtype::Element;
use restride_layout::LayoutOps;
use restride_view::ViewError;

use crate::{Error, Result, Tensor};

impl<T: Element, P: Pixel<Subpixel = T>> TryFrom<ImageBuffer<P, Vec<T>>> for Tensor<T> {
    type Error = Error;

    /// Adopts the image's `Vec`.
    fn try_from(image: ImageBuffer<P, Vec<T>>) -> Result<Self> {
        let shape = [image.height() as usize, image.width() as usize, P::CHANNEL_COUNT.into()];
        let mut vec = image.into_raw();
        vec.truncate(shape.iter().product());
        Self::from_vec(vec, shape)
    }
}

impl<T: Element<Native = T>, P: Pixel<Subpixel = T>> TryFrom<Tensor<T>> for ImageBuffer<P, Vec<T>> {
    type Error = Error;

    /// Goes through [`Tensor::into_vec`]. Fails unless the pixel's channels are the last of three axes.
    fn try_from(tensor: Tensor<T>) -> Result<Self> {
        let shape = tensor.shape().to_vec();
        let strides = tensor.strides().to_vec();
        let size = match shape[..] {
            [height, width, channels] if channels == usize::from(P::CHANNEL_COUNT) => {
                u32::try_from(width).ok().zip(u32::try_from(height).ok())
            }
            _ => None,
        };
        let image = size
            .map(|(width, height)| tensor.into_vec().map(|vec| Self::from_raw(width, height, vec)))
            .transpose()?;
        Ok(image.flatten().ok_or(ViewError::Inexpressible {
            shape,
            strides,
            wanted: "an image of this pixel type",
        })?)
    }
}

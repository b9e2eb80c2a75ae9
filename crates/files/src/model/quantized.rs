//! A quantised weight in a file, and reading it back as floats.

use std::fmt;
use std::ops::Range;

use restride_tensor::copy::{Conversion, Stored};
use restride_tensor::dtype::DType;
use restride_tensor::layout::LayoutOps;
use restride_tensor::{DynTensor, Quantization, Quantized, Result, Tensor, TensorOps};

use crate::safetensors::Reader;

/// How the tensor of values holds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// As its own type.
    None(DType),
    /// Two float4 values in each `uint8`.
    Float4Bytes,
    /// The same, with an axis for the bytes of each group. The last two axes of the weight are
    /// exchanged. This is gpt-oss's layout.
    Float4Groups,
    /// Integers of this many bits in `int32`s, offset to be unsigned. Zero points are packed down the
    /// columns.
    Words(usize),
}

/// The name of a weight's second scale, and what that does to the first.
#[derive(Clone, Debug)]
pub enum GlobalScale {
    Multiplies(String),
    Divides(String),
}

#[derive(Clone, Debug)]
pub struct QuantizedWeight {
    pub values: String,
    pub packing: Packing,
    /// The shape of the values, unpacked.
    pub shape: Vec<usize>,
    pub scales: String,
    pub scale_dtype: DType,
    /// `usize::MAX` is a whole axis.
    pub block: Vec<usize>,
    pub zero_points: Option<String>,
    pub global_scale: Option<GlobalScale>,
}

/// The numbers of all a weight's blocks, which are read once for all its rows.
pub struct PerBlock {
    scales: DynTensor,
    zero_points: Option<DynTensor>,
    global_scale: f32,
}

impl QuantizedWeight {
    fn stored(&self) -> Stored {
        match self.packing {
            Packing::None(dtype) => dtype.into(),
            Packing::Float4Bytes | Packing::Float4Groups => DType::F4E2M1FnX2.into(),
            Packing::Words(4) => Stored::Int4,
            Packing::Words(_) => DType::I8.into(),
        }
    }

    /// The shape that the weight has as floats.
    pub fn float_shape(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        if self.packing == Packing::Float4Groups {
            shape.swap(1, 2);
        }
        shape
    }

    /// The rows that are read must start at a multiple of this.
    pub fn row_step(&self) -> usize {
        self.block.first().copied().filter(|&rows| rows != usize::MAX).unwrap_or(1)
    }

    pub fn read_per_block(&self, reader: &Reader) -> Result<PerBlock> {
        let counts = self.shape.iter().zip(&self.block).map(|(len, &block)| len.div_ceil(block));
        let grid = Vec::from_iter(counts);
        let scales = reader.read(&self.scales)?.reinterpret(self.scale_dtype)?.reshape(&grid)?;
        let zero_points = self.zero_points.as_ref().map(|name| {
            let stored = reader.read(name)?;
            match self.packing {
                Packing::Words(bits) => unpack_columns(&stored, bits, grid[0]),
                _ => Ok(stored.reshape(&grid)?),
            }
        });
        let global_scale = match &self.global_scale {
            Some(GlobalScale::Multiplies(name) | GlobalScale::Divides(name)) => {
                reader.read(name)?.item()?
            }
            None => 1.0,
        };
        Ok(PerBlock { scales, zero_points: zero_points.transpose()?, global_scale })
    }

    /// Reads some indices of the first axis as `float32`.
    pub fn read(&self, reader: &Reader, all: &PerBlock, rows: Range<usize>) -> Result<DynTensor> {
        let touched = |all: &DynTensor| match self.block.first() {
            Some(&step) if step != usize::MAX => {
                all.clone().slice_axis(0, rows.start / step..rows.end.div_ceil(step))
            }
            _ => Ok(all.clone()),
        };
        let mut scales = touched(&all.scales)?;
        let mut how = Quantization::new(self.stored()).with_block(&self.block);
        if let Some(GlobalScale::Divides(_)) = self.global_scale {
            // To multiply by the reciprocal could change the last bit.
            let mut quotients = scales.cast::<f32>()?;
            quotients.view_mut()?.into_iter().for_each(|scale| *scale /= all.global_scale);
            scales = quotients.into();
        } else {
            how = how.with_global_scale(all.global_scale);
        }
        let zero_points = all.zero_points.as_ref().map(touched).transpose()?;
        let values = self.unpacked(reader.read_rows(&self.values, rows)?)?;
        let floats = how.dequantize(&Quantized { values, scales, zero_points }, DType::F32)?;
        Ok(match self.packing {
            Packing::Float4Groups => floats.swap_axes(1, 2)?,
            Packing::Words(_) => floats.slice_axis(1, ..self.shape[1])?,
            _ => floats,
        })
    }

    /// The values, in the type that [`Quantization`] takes.
    fn unpacked(&self, values: DynTensor) -> Result<DynTensor> {
        match self.packing {
            Packing::None(_) => Ok(values),
            Packing::Float4Bytes => values.reinterpret(DType::F4E2M1FnX2),
            Packing::Float4Groups => {
                let shape = [values.shape()[0], self.shape[1], self.shape[2] / 2];
                values.reshape(shape)?.reinterpret(DType::F4E2M1FnX2)
            }
            Packing::Words(bits) => {
                let used = (self.shape[1] * bits).div_ceil(8);
                let bytes = values.reinterpret(DType::U8)?.slice_axis(1, ..used)?;
                match bits {
                    4 => Ok(bytes),
                    _ => bytes.convert_to(DType::I8, &Conversion::affine(1, -128)),
                }
            }
        }
    }
}

/// The first `rows` of integers that are packed down the columns of a matrix of words.
fn unpack_columns(words: &DynTensor, bits: usize, rows: usize) -> Result<DynTensor> {
    let columns = words.shape()[1];
    let words = words.to_vec_as::<i32>()?;
    let value = |at: &[usize]| {
        let word = words[at[0] * bits / 32 * columns + at[1]];
        ((word >> (at[0] * bits % 32) & ((1 << bits) - 1)) - (1 << (bits - 1))) as i8
    };
    Ok(Tensor::from_fn([rows, columns], value)?.into())
}

impl fmt::Display for QuantizedWeight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WHOLE: usize = usize::MAX;
        write!(f, "{}, with {} scales for ", self.stored(), self.scale_dtype)?;
        match self.block[..] {
            ref block if block.iter().all(|&len| len == WHOLE) => write!(f, "the whole tensor"),
            [.., 1, WHOLE] => write!(f, "rows"),
            [.., WHOLE, WHOLE] => write!(f, "matrices"),
            [.., 1, group] | [group] => write!(f, "groups of {group}"),
            [.., rows, columns] => {
                let last = self.shape.len() - 1;
                write!(
                    f,
                    "blocks of {} × {}",
                    rows.min(self.shape[last - 1]),
                    columns.min(self.shape[last])
                )
            }
            [] => Ok(()),
        }?;
        if self.zero_points.is_some() {
            write!(f, ", and zero points")?;
        }
        if self.global_scale.is_some() {
            write!(f, ", and a global scale")?;
        }
        Ok(())
    }
}

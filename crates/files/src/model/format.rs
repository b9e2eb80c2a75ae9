//! The quantised layouts that restride writes, which are those of `compressed-tensors`.

use restride_tensor::Quantization;
use restride_tensor::copy::Stored;
use restride_tensor::dtype::DType;
use serde_json::{Value, json};

/// How a linear layer's weight is quantised. No format quantises activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `float8_e4m3fn`, with a scale for each row.
    Fp8,
    /// `float8_e4m3fn`, with a scale for each block of 128 × 128.
    Fp8Block,
    /// `int8`, with a scale for each row.
    Int8,
    /// 4-bit integers, with a scale for each group of up to 128 along a row.
    Int4,
    /// Float4, with a float8 scale for each 16 values, and a global scale.
    Nvfp4,
    /// Float4, with a power of two for each 32 values.
    Mxfp4,
}

impl Format {
    /// Every format.
    pub const ALL: &[Self] =
        &[Self::Fp8, Self::Fp8Block, Self::Int8, Self::Int4, Self::Nvfp4, Self::Mxfp4];

    /// The name that the command line gives it, such as `"int4"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fp8 => "fp8",
            Self::Fp8Block => "fp8-block",
            Self::Int8 => "int8",
            Self::Int4 => "int4",
            Self::Nvfp4 => "nvfp4",
            Self::Mxfp4 => "mxfp4",
        }
    }

    /// The groups that it can have along a row, the best first. One must divide every width.
    pub(super) fn groups(self) -> &'static [usize] {
        match self {
            Self::Fp8 | Self::Fp8Block | Self::Int8 => &[1],
            Self::Int4 => &[128, 64, 32, 16, 8],
            Self::Nvfp4 => &[16],
            Self::Mxfp4 => &[32],
        }
    }
}

/// A format, with the group that has been chosen for a model.
#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    pub format: Format,
    pub group: usize,
}

/// The suffix of a tensor's name, its shape and its type.
pub type Part = (&'static str, Vec<usize>, DType);

impl Scheme {
    pub fn block(self) -> [usize; 2] {
        match self.format {
            Format::Fp8 | Format::Int8 => [1, usize::MAX],
            Format::Fp8Block => [128, 128],
            _ => [1, self.group],
        }
    }

    /// A loader casts scales to the model's own type, `wide`, so they are made in that.
    pub fn quantization(self, wide: DType) -> Quantization {
        let (values, scales) = match self.format {
            Format::Fp8 | Format::Fp8Block => (DType::F8E4M3Fn.into(), wide),
            Format::Int8 => (DType::I8.into(), wide),
            Format::Int4 => (Stored::Int4, wide),
            Format::Nvfp4 => (DType::F4E2M1FnX2.into(), DType::F8E4M3Fn),
            Format::Mxfp4 => (DType::F4E2M1FnX2.into(), DType::F8E8M0Fnu),
        };
        Quantization::new(values).with_block(self.block()).with_scale_dtype(scales)
    }

    /// The tensors that stand for a matrix: its values, its scales, and any third.
    pub fn parts(self, [rows, columns]: [usize; 2], wide: DType) -> Vec<Part> {
        let [tall, long] = self.block();
        let scales = |dtype| ("_scale", vec![rows.div_ceil(tall), columns.div_ceil(long)], dtype);
        let pairs = ("_packed", vec![rows, columns / 2], DType::U8);
        match self.format {
            Format::Fp8 | Format::Fp8Block => {
                vec![("", vec![rows, columns], DType::F8E4M3Fn), scales(wide)]
            }
            Format::Int8 => vec![("", vec![rows, columns], DType::I8), scales(wide)],
            Format::Int4 => {
                let words = ("_packed", vec![rows, columns / 8], DType::I32);
                vec![words, scales(wide), ("_shape", vec![2], DType::I64)]
            }
            Format::Nvfp4 => {
                vec![pairs, scales(DType::F8E4M3Fn), ("_global_scale", vec![1], DType::F32)]
            }
            Format::Mxfp4 => vec![pairs, scales(DType::U8)],
        }
    }

    /// The `quantization_config` of a model whose linear layers have it, but for those to `ignore`.
    pub fn config(self, ignore: &[String]) -> Value {
        let group = self.group;
        let (layout, mut weights) = match self.format {
            Format::Fp8 => ("float-quantized", json!({"strategy": "channel"})),
            Format::Fp8Block => {
                ("float-quantized", json!({"strategy": "block", "block_structure": self.block()}))
            }
            Format::Int8 => ("int-quantized", json!({"strategy": "channel"})),
            Format::Int4 => ("pack-quantized", json!({"strategy": "group", "group_size": group})),
            Format::Nvfp4 => (
                "nvfp4-pack-quantized",
                json!({"strategy": "tensor_group", "group_size": group, "scale_dtype": "torch.float8_e4m3fn"}),
            ),
            Format::Mxfp4 => (
                "mxfp4-pack-quantized",
                json!({"strategy": "group", "group_size": group, "scale_dtype": "torch.uint8"}),
            ),
        };
        let is_integer = matches!(self.format, Format::Int8 | Format::Int4);
        weights["type"] = json!(if is_integer { "int" } else { "float" });
        weights["num_bits"] = json!(if group > 1 { 4 } else { 8 });
        weights["symmetric"] = json!(true);
        weights["dynamic"] = json!(false);
        let linear = json!({"targets": ["Linear"], "format": layout, "weights": weights});
        json!({
            "quant_method": "compressed-tensors",
            "quantization_status": "compressed",
            "format": layout,
            "config_groups": {"group_0": linear},
            "ignore": ignore,
        })
    }
}

//! The definitions that specialise the `.cl` sources.

use std::ffi::CStr;
use std::fmt::{Display, Write};

use restride_dtype::{DType, Kind};
use restride_layout::Layout;
use restride_storage::opencl::{Argument, Kernel};

use super::{Buffer, Device, OpenClError, Operand};
use crate::error::Result;
use crate::nest::Axis;
use crate::scaling::{ScalesByAddress, Scaling};

/// A kernel's file, after the part that all share.
macro_rules! source {
    ($file:literal) => {
        concat!(include_str!("common.cl"), include_str!($file))
    };
}
pub(super) use source;

pub struct Program<'a> {
    pub device: &'a Device,
    options: String,
    /// The OpenCL type of a source element, and its size.
    pub element: (&'static str, usize),
    /// The scales and biases, and the table that picks among them.
    factors: Vec<Buffer>,
}

/// A type's kind in `common.cl`, and the OpenCL types of its value, of one part, and of the whole.
fn describe(dtype: DType) -> [&'static str; 4] {
    let integers = |names: [&'static str; 4]| ["INTEGER", names[dtype.size().ilog2() as usize]];
    let [kind, name] = match (dtype, dtype.kind()) {
        (DType::F16, _) => return ["F16", "float", "ushort", "ushort"],
        (DType::Bf16, _) => return ["BF16", "float", "ushort", "ushort"],
        (DType::Complex64, _) => return ["F32", "float", "float", "float2"],
        (DType::Complex128, _) => return ["F64", "double", "double", "double2"],
        (DType::F32, _) => ["F32", "float"],
        (DType::F64, _) => ["F64", "double"],
        (_, Kind::Bool) => ["BOOL", "uchar"],
        (_, Kind::Signed) => integers(["char", "short", "int", "long"]),
        _ => integers(["uchar", "ushort", "uint", "ulong"]),
    };
    [kind, name, name, name]
}

impl<'a> Program<'a> {
    /// For moving words of 1, 2, 4, 8 or 16 bytes.
    pub fn moving(device: &'a Device, size: usize) -> Self {
        let word = ["uchar", "ushort", "uint", "ulong", "uint4"][size.ilog2() as usize];
        Self {
            device,
            options: format!("-w -DS={word} -DD={word}"),
            element: (word, size),
            factors: Vec::new(),
        }
    }

    /// For converting into `dst`, which must be nested if the factors vary along an axis.
    pub fn converting(
        device: &'a Device,
        from: DType,
        to: DType,
        scaling: Option<&Scaling>,
        dst: &Layout,
    ) -> Result<Self> {
        let mut program = Self {
            device,
            options: "-w -DCONVERTS".into(),
            element: (describe(from)[3], from.size()),
            factors: Vec::new(),
        };
        for (side, dtype) in [("S", from), ("D", to)] {
            for (suffix, value) in ["_KIND", "_VALUE", "_PART", ""].into_iter().zip(describe(dtype))
            {
                program.define(&format!("{side}{suffix}"), value);
            }
            program.define(&format!("{side}_COMPLEX"), u8::from(dtype.kind() == Kind::Complex));
        }
        if matches!(to.kind(), Kind::Signed | Kind::Unsigned) {
            let name = match describe(to)[3] {
                "short" | "ushort" => describe(to)[3].replace("or", "r"),
                name => name.into(),
            };
            program.define("D_MAX", format!("{}_MAX", name.to_uppercase()));
            program.define(
                "D_MIN",
                if to.kind() == Kind::Signed {
                    format!("{}_MIN", name.to_uppercase())
                } else {
                    "0".into()
                },
            );
        }
        if [from, to].into_iter().any(|dtype| describe(dtype)[0] == "F64") {
            if !device.info().has_f64 {
                return Err(OpenClError::Unsupported {
                    device: device.info().name.clone(),
                    feature: "float64 arithmetic",
                }
                .into());
            }
            program.define("USES_F64", 1);
        }
        scaling.map_or(Ok(()), |scaling| program.add_factors(scaling, dst))?;
        Ok(program)
    }

    fn add_factors(&mut self, scaling: &Scaling, dst: &Layout) -> Result<()> {
        let [kind, name, ..] = describe(scaling.working);
        self.define("W", name);
        self.define("W_KIND", kind);
        let ScalesByAddress { pairs, origin, axes, picking } = scaling.by_address(dst);
        let mut picker = vec![origin as i64, picking as i64];
        picker.extend(axes[..picking].iter().map(|&(_, stride)| stride as i64));
        if picking > 0 {
            self.define("PER_AXIS", 1);
        }
        let singles: Vec<_> = pairs.iter().map(|pair| pair.map(|factor| factor as f32)).collect();
        let factors = if scaling.working == DType::F64 {
            bytemuck::cast_slice(&pairs)
        } else {
            bytemuck::cast_slice(&singles)
        };
        self.factors = vec![
            Buffer::from_host(self.device, factors)?,
            Buffer::from_host(self.device, bytemuck::cast_slice(&picker))?,
        ];
        Ok(())
    }

    pub fn define(&mut self, name: &str, value: impl Display) {
        write!(self.options, " -D{name}={value}").expect("a String takes any text");
    }

    /// Picks 32-bit indices, which GPUs divide much faster, if they reach all of every operand.
    pub fn reaching(mut self, operands: &[Operand<'_>]) -> Self {
        let reach = |operand: &Operand<'_>| {
            operand.layout.span().end.max(operand.layout.len()).saturating_mul(operand.dtype.size())
        };
        self.define(
            "INDEX",
            if operands.iter().all(|operand| reach(operand) < 1 << 30) { "int" } else { "long" },
        );
        self
    }

    pub fn factors(&self) -> impl Iterator<Item = Argument<'_>> {
        self.factors.iter().map(Argument::Buffer)
    }

    pub fn kernel(&self, source: &'static str, name: &CStr) -> Result<Kernel<'a>> {
        Ok(self.device.kernel(source, &self.options, name)?)
    }

    /// Loops as the `Axis` structs of `common.cl`.
    pub fn table(&self, axes: impl IntoIterator<Item = Axis>) -> Result<Buffer> {
        let axes: Vec<_> = axes
            .into_iter()
            .map(|axis| [axis.len as i64, axis.src as i64, axis.dst as i64])
            .collect();
        Ok(Buffer::from_host(self.device, bytemuck::cast_slice(&axes))?)
    }
}

pub fn longs<const N: usize>(values: [usize; N]) -> [Argument<'static>; N] {
    values.map(|value| Argument::Long(value as i64))
}

use std::fmt;
use std::str::FromStr;

#[cfg(feature = "opencl")]
use restride_storage::opencl;

use crate::{Error, Result};

/// Where a tensor lives. It prints and parses as `cpu` or `opencl:N`; `opencl` is `opencl:0`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// Host memory.
    #[default]
    Cpu,
    /// An OpenCL device, with its context and queue.
    #[cfg(feature = "opencl")]
    OpenCl(opencl::Device),
}

#[cfg(feature = "opencl")]
impl From<opencl::Device> for Device {
    fn from(device: opencl::Device) -> Self {
        Self::OpenCl(device)
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let index = match name {
            "cpu" => return Ok(Self::Cpu),
            "opencl" => Some(0),
            _ => name.strip_prefix("opencl:").and_then(|index| index.parse::<usize>().ok()),
        };
        match index {
            None => Err(Error::UnknownDevice { name: name.into() }),
            #[cfg(feature = "opencl")]
            Some(index) => Ok(opencl::Device::open(index)?.into()),
            #[cfg(not(feature = "opencl"))]
            Some(_) => Err(Error::NoOpenCl),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            #[cfg(feature = "opencl")]
            Self::OpenCl(device) => device.fmt(f),
        }
    }
}

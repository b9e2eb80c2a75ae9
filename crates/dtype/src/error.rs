use alloc::string::String;
use core::str::FromStr;

use crate::DType;

/// A type that does not exist, or a conversion that the rules forbid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum DTypeError {
    /// No type has this name.
    #[error("unknown dtype {name:?}")]
    UnknownName { name: String },
    /// The conversion would drop an imaginary part, or involves a float4 pair.
    #[error("cannot convert {from} to {to}")]
    Unconvertible { from: DType, to: DType },
}

impl FromStr for DType {
    type Err = DTypeError;

    fn from_str(name: &str) -> Result<Self, DTypeError> {
        let found = Self::ALL.iter().find(|dtype| dtype.name() == name);
        found.copied().ok_or_else(|| DTypeError::UnknownName { name: name.into() })
    }
}

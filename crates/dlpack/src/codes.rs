//! Device and type codes, and which of the types are restride's.

use std::fmt;

use restride_dtype::{DType, Kind};

use crate::DlpackError;
use crate::abi::{DLDataType, DLDevice, FLAG_IS_SUBBYTE_TYPE_PADDED};

macro_rules! codes {
    ($(#[$doc:meta])* $ty:ident($int:ty) { $($constant:ident $name:ident $value:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $ty(pub $int);

        impl $ty {
            $(#[doc = concat!("`", stringify!($name), "`")] pub const $constant: Self = Self($value);)*

            /// The name in `dlpack.h`, if the code is known.
            pub const fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($value => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => write!(f, "unknown code {}", self.0),
                }
            }
        }
    };
}

codes! {
    /// A kind of device.
    DLDeviceType(i32) {
        CPU kDLCPU 1,
        CUDA kDLCUDA 2,
        CUDA_HOST kDLCUDAHost 3,
        OPENCL kDLOpenCL 4,
        VULKAN kDLVulkan 7,
        METAL kDLMetal 8,
        VPI kDLVPI 9,
        ROCM kDLROCM 10,
        ROCM_HOST kDLROCMHost 11,
        EXT_DEV kDLExtDev 12,
        CUDA_MANAGED kDLCUDAManaged 13,
        ONE_API kDLOneAPI 14,
        WEBGPU kDLWebGPU 15,
        HEXAGON kDLHexagon 16,
        MAIA kDLMAIA 17,
        TRN kDLTrn 18,
        TPU kDLTPU 19,
        TPU_HOST kDLTPUHost 20,
        ASCEND kDLAscend 21,
    }
}

codes! {
    /// A kind of element.
    DLDataTypeCode(u8) {
        INT kDLInt 0,
        UINT kDLUInt 1,
        FLOAT kDLFloat 2,
        OPAQUE_HANDLE kDLOpaqueHandle 3,
        BFLOAT kDLBfloat 4,
        COMPLEX kDLComplex 5,
        BOOL kDLBool 6,
        FLOAT8_E3M4 kDLFloat8_e3m4 7,
        FLOAT8_E4M3 kDLFloat8_e4m3 8,
        FLOAT8_E4M3B11FNUZ kDLFloat8_e4m3b11fnuz 9,
        FLOAT8_E4M3FN kDLFloat8_e4m3fn 10,
        FLOAT8_E4M3FNUZ kDLFloat8_e4m3fnuz 11,
        FLOAT8_E5M2 kDLFloat8_e5m2 12,
        FLOAT8_E5M2FNUZ kDLFloat8_e5m2fnuz 13,
        FLOAT8_E8M0FNU kDLFloat8_e8m0fnu 14,
        FLOAT6_E2M3FN kDLFloat6_e2m3fn 15,
        FLOAT6_E3M2FN kDLFloat6_e3m2fn 16,
        FLOAT4_E2M1FN kDLFloat4_e2m1fn 17,
        BCOMPLEX kDLBcomplex 18,
    }
}

impl DLDeviceType {
    /// Whether `data` is an address in memory that the host can read: ordinary, pinned or managed.
    pub fn is_host(self) -> bool {
        matches!(
            self,
            Self::CPU | Self::CUDA_HOST | Self::CUDA_MANAGED | Self::ROCM_HOST | Self::TPU_HOST
        )
    }

    /// Whether `data` is an address, and not a handle.
    pub(crate) fn has_addresses(self) -> bool {
        self.is_host() || self == Self::CUDA
    }
}

impl DLDataType {
    /// The bits from one element to the next, in a tensor with these flags.
    pub(crate) fn stored_bits(self, flags: u64) -> u128 {
        let least = if flags & FLAG_IS_SUBBYTE_TYPE_PADDED == 0 { 0 } else { 8 };
        u128::from(self.bits.max(least)) * u128::from(self.lanes)
    }
}

impl From<DType> for DLDataType {
    #[inline]
    fn from(dtype: DType) -> Self {
        use DLDataTypeCode as Code;
        let code = match (dtype, dtype.kind()) {
            (DType::Bf16, _) => Code::BFLOAT,
            (DType::F8E3M4, _) => Code::FLOAT8_E3M4,
            (DType::F8E4M3, _) => Code::FLOAT8_E4M3,
            (DType::F8E4M3B11Fnuz, _) => Code::FLOAT8_E4M3B11FNUZ,
            (DType::F8E4M3Fn, _) => Code::FLOAT8_E4M3FN,
            (DType::F8E4M3Fnuz, _) => Code::FLOAT8_E4M3FNUZ,
            (DType::F8E5M2, _) => Code::FLOAT8_E5M2,
            (DType::F8E5M2Fnuz, _) => Code::FLOAT8_E5M2FNUZ,
            (DType::F8E8M0Fnu, _) => Code::FLOAT8_E8M0FNU,
            (DType::F4E2M1FnX2, _) => return Self { code: Code::FLOAT4_E2M1FN, bits: 4, lanes: 2 },
            (_, Kind::Bool) => Code::BOOL,
            (_, Kind::Unsigned) => Code::UINT,
            (_, Kind::Signed) => Code::INT,
            (_, Kind::Float) => Code::FLOAT,
            (_, Kind::Complex) => Code::COMPLEX,
            _ => Code::OPAQUE_HANDLE,
        };
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }
}

impl TryFrom<DLDataType> for DType {
    type Error = DlpackError;

    #[inline]
    fn try_from(dtype: DLDataType) -> Result<Self, DlpackError> {
        use DLDataTypeCode as Code;
        // Every import comes through here, so the common codes skip the search.
        let candidates: &[Self] = match dtype.code {
            Code::FLOAT => &[Self::F32, Self::F64, Self::F16],
            Code::INT => &[Self::I64, Self::I32, Self::I16, Self::I8],
            _ => Self::ALL,
        };
        let found = candidates.iter().find(|&&known| dtype == DLDataType::from(known));
        found.copied().ok_or(DlpackError::UnsupportedDType { dtype })
    }
}

impl fmt::Display for DLDataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {} bits, {} lanes)", self.code, self.bits, self.lanes)
    }
}

impl fmt::Display for DLDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {})", self.device_type, self.device_id)
    }
}

//! Buffers of each API, for tests that are written once.

use restride_copy::gpu::DeviceBuffer;

pub trait TestBuffer: DeviceBuffer {
    /// A buffer of exactly these bytes. Where the API allows, it starts `skew` bytes past a multiple
    /// of 16, and nothing around it may be read.
    fn holding(bytes: &[u8], skew: usize) -> Self;

    fn contents(&self) -> Vec<u8>;
}

/// Oclgrind interprets kernels, and gets small copies.
pub fn is_interpreted() -> bool {
    std::env::var_os("OCLGRIND_DATA_RACES").is_some()
}

#[cfg(feature = "opencl")]
impl TestBuffer for restride_copy::opencl::Buffer {
    fn holding(bytes: &[u8], skew: usize) -> Self {
        use restride_storage::opencl::{Device, ocl};
        let device = Device::open(0).unwrap();
        if skew == 0 || bytes.is_empty() || is_interpreted() {
            return Self::from_host(&device, bytes).unwrap();
        }
        let mut host = vec![0u128; (skew + bytes.len()).div_ceil(16)];
        let part = &mut bytemuck::cast_slice_mut(&mut host)[skew..][..bytes.len()];
        part.copy_from_slice(bytes);
        let flags = ocl::core::MEM_USE_HOST_PTR;
        // SAFETY: the buffer owns the host memory, which is initialised.
        unsafe {
            let mem =
                ocl::core::create_buffer(device.context(), flags, part.len(), Some(part)).unwrap();
            Self::from_raw_mem(mem.as_ptr(), 0, true, host).unwrap()
        }
    }

    fn contents(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len()];
        self.read(0, &mut bytes).map(|()| bytes).unwrap()
    }
}

#[cfg(feature = "cuda")]
impl TestBuffer for restride_copy::cuda::Buffer {
    fn holding(bytes: &[u8], skew: usize) -> Self {
        let device = restride_copy::cuda::Device::open(0).unwrap();
        // SAFETY: only the part that is written is wrapped, and the whole is its owner.
        unsafe {
            let whole = Self::uninit(&device, skew + bytes.len()).unwrap();
            whole
                .copy_from(skew, &Self::from_host(&device, bytes).unwrap(), 0..bytes.len())
                .unwrap();
            Self::from_raw_parts(&device, whole.as_ptr() + skew as u64, bytes.len(), true, whole)
        }
    }

    fn contents(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len()];
        self.read(0, &mut bytes).map(|()| bytes).unwrap()
    }
}

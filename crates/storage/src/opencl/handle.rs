//! Owning OpenCL's objects.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use ocl::core::{CommandQueue, Context, Event, Kernel, Mem, Program};
use ocl::ffi;

use super::info::check_process;

pub trait Release {
    /// # Safety
    /// This gives up the reference that `self` holds.
    unsafe fn release(&self);
}

macro_rules! released_by {
    ($($object:ty: $function:ident($pointer:expr),)*) => {$(
        impl Release for $object {
            unsafe fn release(&self) {
                // SAFETY: the caller's contract.
                unsafe { ffi::$function($pointer(self)) };
            }
        }
    )*};
}

released_by! {
    CommandQueue: clReleaseCommandQueue(CommandQueue::as_ptr),
    Context: clReleaseContext(Context::as_ptr),
    Event: clReleaseEvent(|event| *Event::as_ptr_ref(event)),
    Kernel: clReleaseKernel(Kernel::as_ptr),
    Mem: clReleaseMemObject(Mem::as_ptr),
    Program: clReleaseProgram(Program::as_ptr),
}

/// One of `ocl`'s objects, which on its own would panic if it could not be released, and would
/// call the driver in a forked child.
#[derive(Debug)]
pub struct Handle<T: Release>(ManuallyDrop<T>);

impl<T: Release> From<T> for Handle<T> {
    fn from(object: T) -> Self {
        Self(ManuallyDrop::new(object))
    }
}

impl<T: Release> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Release> Drop for Handle<T> {
    fn drop(&mut self) {
        if check_process().is_ok() {
            // SAFETY: the object is never dropped, so this is its one release.
            unsafe { self.0.release() };
        }
    }
}

//! NumPy arrays, read where they lie. A small copy cannot afford to export both of its sides.

use std::ffi::{c_char, c_int};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};
use pyo3::{ffi, intern};
use restride::copy::{RawDestination, RawSource, copy_raw};
use restride::prelude::*;

use crate::OrRaise;
use crate::threads::run;

/// The start of an array object. Compiled extensions read it directly, so it is fixed in NumPy 1 and 2.
#[repr(C)]
struct Object {
    header: ffi::PyObject,
    data: *mut u8,
    rank: c_int,
    shape: *const usize,
    strides: *const isize,
    base: *mut ffi::PyObject,
    descriptor: *const Descriptor,
    flags: c_int,
}

/// The start of a dtype object, likewise.
#[repr(C)]
struct Descriptor {
    header: ffi::PyObject,
    scalar_type: *mut ffi::PyTypeObject,
    kind: c_char,
    code: c_char,
    byte_order: u8,
    flags: c_char,
    number: c_int,
}

const WRITEABLE: c_int = 0x400;
/// Set on the results of `broadcast_arrays`, which NumPy itself is unwilling to write.
const WARNS_ON_WRITE: c_int = 1 << 31;
/// Arrays of higher rank take the usual way.
const MOST_AXES: usize = 8;

/// Whether the object is exactly a `numpy.ndarray`. This never imports NumPy.
fn is_array(object: &Bound<'_, PyAny>) -> bool {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    let find = || {
        // SAFETY: the thread is attached, and the dictionary of modules is borrowed from Python.
        let modules = unsafe { Bound::from_borrowed_ptr(py, ffi::PyImport_GetModuleDict()) };
        let numpy = modules.cast::<PyDict>().ok()?.get_item(intern!(py, "numpy")).ok()??;
        let class = numpy.getattr(intern!(py, "ndarray")).ok()?.cast_into::<PyType>().ok()?;
        let version = numpy.getattr("__version__").ok()?.extract::<String>().ok()?;
        // SAFETY: the class is a live type object.
        let is_compiled = unsafe { ffi::PyType_GetFlags(class.as_type_ptr()) }
            & ffi::Py_TPFLAGS_IMMUTABLETYPE
            != 0;
        let is_real = is_compiled && class.fully_qualified_name().ok()? == "numpy.ndarray";
        (is_real && matches!(version.split('.').next(), Some("1" | "2"))).then(|| class.unbind())
    };
    // Not `get_or_try_init`, which would give up the GIL under a lock each time that this fails.
    let class = CLASS.get(py).or_else(|| CLASS.set(py, find()?).ok().and(CLASS.get(py)));
    class.is_some_and(|class| object.get_type_ptr().cast() == class.as_ptr())
}

fn dtype_of(descriptor: &Descriptor) -> Option<DType> {
    use DType::*;
    let long = if size_of::<std::ffi::c_long>() == 8 { [I64, U64] } else { [I32, U32] };
    let numbered = [Bool, I8, U8, I16, U16, I32, U32, long[0], long[1], I64, U64, F32, F64];
    let foreign = if cfg!(target_endian = "little") { b'>' } else { b'<' };
    match descriptor.number {
        _ if descriptor.byte_order == foreign => None,
        14 => Some(Complex64),
        15 => Some(Complex128),
        23 => Some(F16),
        number => numbered.get(number as usize).copied(),
    }
}

/// The elements of a plain NumPy array.
pub struct Array<'py> {
    elements: Elements,
    pub is_writable: bool,
    /// NumPy refuses to resize an array that something else refers to.
    _object: Bound<'py, PyAny>,
}

struct Elements {
    base: *mut u8,
    layout: Layout,
    dtype: DType,
}

// SAFETY: it is plain data, and a pointer to plain numbers.
unsafe impl Sync for Elements {}

impl<'py> Array<'py> {
    /// `None` for anything else, and for an array that is empty or in any way unusual.
    #[inline]
    pub fn borrow(object: &Bound<'py, PyAny>) -> Option<Self> {
        if !is_array(object) {
            return None;
        }
        let mut strides = [0; MOST_AXES];
        // SAFETY: the object is an array, which has a dtype and `rank` extents and strides. No Python
        // code runs while they are read.
        let (array, dtype, layout) = unsafe {
            let array = object.as_ptr().cast::<Object>().read();
            let dtype = dtype_of(&*array.descriptor)?;
            let strides =
                strides.get_mut(..array.rank as usize).filter(|strides| !strides.is_empty())?;
            for (axis, stride) in strides.iter_mut().enumerate() {
                let bytes = array.strides.add(axis).read();
                let is_whole = bytes.trailing_zeros() >= dtype.size().ilog2();
                *stride = is_whole.then_some(bytes >> dtype.size().ilog2())?;
            }
            let shape = std::slice::from_raw_parts(array.shape, strides.len());
            (array, dtype, Layout::from_strides(shape, strides).ok()?)
        };
        let bytes = layout.span().end.checked_mul(dtype.size())?;
        (1..=isize::MAX as usize).contains(&bytes).then(|| Self {
            elements: Elements {
                base: array.data.wrapping_sub(layout.offset() * dtype.size()),
                layout,
                dtype,
            },
            is_writable: array.flags & (WRITEABLE | WARNS_ON_WRITE) == WRITEABLE,
            _object: object.clone(),
        })
    }

    pub fn dtype(&self) -> DType {
        self.elements.dtype
    }

    /// Copies `src` into this array, which must be writable.
    pub fn convert_from(
        &self,
        py: Python<'_>,
        src: &Self,
        conversion: &Conversion,
    ) -> PyResult<()> {
        assert!(self.is_writable);
        let (src, dst) = (&src.elements, &self.elements);
        let effort = dst.layout.len().saturating_mul(dst.dtype.size().max(src.dtype.size()));
        let copy = || {
            let from = RawSource::new(src.base, &src.layout, src.dtype).with_gaps_readable(true);
            let to = RawDestination::new(dst.base, &dst.layout, dst.dtype);
            // SAFETY: NumPy vouches for the elements of each array, which lie in one allocation,
            // for as long as we refer to it.
            unsafe { copy_raw(from, to, conversion) }
        };
        run(py, effort, copy).or_raise()
    }
}

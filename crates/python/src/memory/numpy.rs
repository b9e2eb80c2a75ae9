//! NumPy's arrays, scalars and dtypes, read where they lie. NumPy is never imported for this.
//!
//! An export would cost more than a small copy, and could not describe another byte order, a field
//! of records, or the types that `ml_dtypes` adds.

use std::ffi::{c_char, c_int, c_long};

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyType};
use pyo3::{ffi, intern};
use restride::dtype::{Kind, Value};
use restride::{ByteOrder, DType};

use crate::memory::foreign::{Description, Foreign, value_at};
use crate::support::memo::Memo;

/// The start of an array object. Compiled extensions read it directly, so it is fixed in NumPy 1 and 2.
#[repr(C)]
struct ArrayObject {
    header: ffi::PyObject,
    data: *mut u8,
    rank: c_int,
    shape: *const usize,
    strides: *const isize,
    base: *mut ffi::PyObject,
    descriptor: *mut ffi::PyObject,
    flags: c_int,
}

/// The start of a dtype object, likewise.
#[repr(C)]
struct DescriptorObject {
    header: ffi::PyObject,
    scalar_type: *mut ffi::PyObject,
    kind: c_char,
    code: c_char,
    byte_order: u8,
    flags: c_char,
    number: c_int,
}

const ROW_MAJOR: c_int = 1;
pub const WRITEABLE: c_int = 0x400;
/// Set on the results of `broadcast_arrays`, which NumPy itself is unwilling to write.
const WARNS_ON_WRITE: c_int = 1 << 31;
/// The number of records, and of raw bytes.
const VOID: c_int = 20;
/// The numbers that NumPy gives to the types of other packages.
const REGISTERED: std::ops::Range<c_int> = 256..2048;

struct Classes {
    array: Py<PyType>,
    scalar: Py<PyType>,
    descriptor: Py<PyType>,
}

#[inline]
fn classes(py: Python<'_>) -> Option<&Classes> {
    static CLASSES: PyOnceLock<Classes> = PyOnceLock::new();
    // Not `get_or_try_init`, which would give up the GIL under a lock each time that this fails.
    CLASSES.get(py).or_else(|| CLASSES.set(py, find_classes(py)?).ok().and(CLASSES.get(py)))
}

#[cold]
fn find_classes(py: Python<'_>) -> Option<Classes> {
    // SAFETY: the thread is attached, and the dictionary of modules is borrowed from Python.
    let modules = unsafe { Bound::from_borrowed_ptr(py, ffi::PyImport_GetModuleDict()) };
    let numpy = modules.cast::<PyDict>().ok()?.get_item(intern!(py, "numpy")).ok()??;
    let version = numpy.getattr("__version__").ok()?.extract::<String>().ok()?;
    let class = |name: &str| {
        let class = numpy.getattr(name).ok()?.cast_into::<PyType>().ok()?;
        // SAFETY: the class is a live type object.
        let flags = unsafe { ffi::PyType_GetFlags(class.as_type_ptr()) };
        let is_real = flags & ffi::Py_TPFLAGS_IMMUTABLETYPE != 0
            && class.fully_qualified_name().ok()? == format!("numpy.{name}").as_str();
        (is_real && matches!(version.split('.').next(), Some("1" | "2"))).then(|| class.unbind())
    };
    Some(Classes {
        array: class("ndarray")?,
        scalar: class("generic")?,
        descriptor: class("dtype")?,
    })
}

/// Whether an object has the memory layout of a class. `isinstance` would take its word for it.
#[inline]
fn inherits(object: &Bound<'_, PyAny>, class: &Py<PyType>) -> bool {
    // SAFETY: both are live objects, and the thread is attached.
    unsafe { ffi::PyObject_TypeCheck(object.as_ptr(), class.as_ptr().cast()) != 0 }
}

/// Whether the object is an array or a scalar of NumPy's.
pub fn is_numpy(object: &Bound<'_, PyAny>) -> bool {
    classes(object.py()).is_some_and(|c| inherits(object, &c.array) || inherits(object, &c.scalar))
}

/// Whether the object is an array, and not of a subclass.
#[inline]
pub fn is_plain_array(object: &Bound<'_, PyAny>) -> bool {
    classes(object.py())
        .is_some_and(|classes| object.get_type_ptr().cast() == classes.array.as_ptr())
}

/// Whether the object is a scalar of a type that restride lacks. A date would pass for eight bytes.
#[inline]
pub fn is_opaque_scalar(object: &Bound<'_, PyAny>) -> bool {
    classes(object.py()).is_some_and(|classes| inherits(object, &classes.scalar))
        && !object.is_instance_of::<PyBytes>()
        && !matches!(scalar_type(object), Ok(Some(_)))
}

/// A dtype object.
pub struct Descriptor<'py>(Bound<'py, PyAny>);

impl<'py> Descriptor<'py> {
    pub fn of(object: &Bound<'py, PyAny>) -> Option<Self> {
        inherits(object, &classes(object.py())?.descriptor).then(|| Self(object.clone()))
    }

    pub fn object(&self) -> &Bound<'py, PyAny> {
        &self.0
    }

    #[inline]
    fn fields(&self) -> DescriptorObject {
        // SAFETY: the object is a dtype.
        unsafe { self.0.as_ptr().cast::<DescriptorObject>().read() }
    }

    #[inline]
    pub fn byte_order(&self) -> ByteOrder {
        match self.fields().byte_order {
            b'<' => ByteOrder::Little,
            b'>' => ByteOrder::Big,
            _ => ByteOrder::NATIVE,
        }
    }

    /// Whether both have one scalar type and byte order. For numbers, they are then equal.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        let own = self.fields();
        let theirs = other.fields();
        (own.scalar_type, own.number) == (theirs.scalar_type, theirs.number)
            && self.byte_order() == other.byte_order()
    }

    pub fn equals(&self, other: &Self) -> PyResult<bool> {
        Ok(self.0.is(&other.0) || self.0.eq(&other.0)?)
    }

    pub fn size(&self) -> PyResult<usize> {
        self.0.getattr(intern!(self.0.py(), "itemsize"))?.extract()
    }

    /// `None` for a type that restride lacks.
    #[inline]
    pub fn dtype(&self) -> PyResult<Option<DType>> {
        use DType::*;
        const LONG: [DType; 2] = if size_of::<c_long>() == 8 { [I64, U64] } else { [I32, U32] };
        const FIRST: [DType; 13] =
            [Bool, I8, U8, I16, U16, I32, U32, LONG[0], LONG[1], I64, U64, F32, F64];
        Ok(match self.fields().number {
            number @ 0..13 => Some(FIRST[number as usize]),
            14 => Some(Complex64),
            15 => Some(Complex128),
            23 => Some(F16),
            13..24 => None,
            _ => return self.added_dtype(),
        })
    }

    /// The types of `ml_dtypes` have the names that ours have.
    fn added_dtype(&self) -> PyResult<Option<DType>> {
        static KNOWN: Memo<Option<DType>> = Memo::new();
        // SAFETY: a dtype refers to its scalar type, if it has one.
        let class =
            unsafe { Bound::from_borrowed_ptr_or_opt(self.0.py(), self.fields().scalar_type) };
        let Some(class) = class else { return Ok(None) };
        KNOWN.get(&class, || {
            let named = class.cast::<PyType>()?.name()?.to_cow()?.parse::<DType>().ok();
            let size = self.size()?;
            let is_added = |dtype: &DType| *dtype == DType::Bf16 || dtype.kind() == Kind::Float8;
            Ok(named.filter(|dtype| is_added(dtype) && dtype.size() == size))
        })
    }

    /// Whether it may have named fields.
    pub fn is_void(&self) -> bool {
        self.fields().number == VOID
    }

    /// Whether an element is its bytes and nothing more: it refers to no object and no memory.
    pub fn is_plain(&self) -> PyResult<bool> {
        Ok(match self.fields().number {
            // Long doubles, their complex type, bytes, text, dates and durations.
            13 | 16 | 18 | 19 | 21 | 22 => true,
            number if number == VOID || REGISTERED.contains(&number) => {
                !self.0.getattr(intern!(self.0.py(), "hasobject"))?.is_truthy()?
            }
            _ => false,
        })
    }
}

/// The elements of a row-major array.
pub struct Run<'a> {
    pub first: *mut u8,
    pub shape: &'a [usize],
    pub is_writable: bool,
}

impl Run<'_> {
    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |all, &len| all.saturating_mul(len))
    }
}

impl ArrayObject {
    fn is_writable(&self) -> bool {
        self.flags & (WRITEABLE | WARNS_ON_WRITE) == WRITEABLE
    }

    /// # Safety
    /// `values` is the shape or the strides, and is not used once any Python code has run.
    unsafe fn axes<'a, T>(&self, values: *const T) -> &'a [T] {
        if self.rank == 0 {
            return &[];
        }
        // SAFETY: an array has `rank` of each.
        unsafe { std::slice::from_raw_parts(values, self.rank as usize) }
    }
}

/// An array, and its dtype when it was looked at.
pub struct Array<'a, 'py> {
    object: &'a Bound<'py, PyAny>,
    pub descriptor: Descriptor<'py>,
}

impl<'a, 'py> Array<'a, 'py> {
    /// `None` for anything else, and for a subclass that has a `__dlpack__` of its own.
    #[inline]
    pub fn of(object: &'a Bound<'py, PyAny>) -> Option<Self> {
        let class = &classes(object.py())?.array;
        let is_exact = object.get_type_ptr().cast() == class.as_ptr();
        if !is_exact && (!inherits(object, class) || overrides_dlpack(object, class)) {
            return None;
        }
        // SAFETY: the object is an array, which refers to a dtype.
        let descriptor = unsafe {
            let array = object.as_ptr().cast::<ArrayObject>();
            Descriptor(Bound::from_borrowed_ptr(object.py(), (*array).descriptor))
        };
        Some(Self { object, descriptor })
    }

    /// As [`of`](Self::of), for no subclass. It runs no Python code once NumPy has been found.
    #[inline]
    pub fn exactly(object: &'a Bound<'py, PyAny>) -> Option<Self> {
        is_plain_array(object).then(|| Self::of(object))?
    }

    /// Whether an object is a row-major array of native numbers, of `dtype` if that is given.
    #[inline]
    pub fn is_row_major(object: &'a Bound<'py, PyAny>, dtype: Option<DType>) -> PyResult<bool> {
        let Some(array) = Self::exactly(object) else { return Ok(false) };
        let own = array.descriptor.dtype()?;
        let has_type = own.is_some() && own == dtype.or(own);
        // SAFETY: the run is not used.
        let is_run = unsafe { array.run() }.is_some();
        Ok(has_type && is_run && array.descriptor.byte_order() == ByteOrder::NATIVE)
    }

    /// `None` unless the array is row-major, and still has this dtype.
    ///
    /// # Safety
    /// The run is not used once any Python code has run.
    #[inline]
    pub unsafe fn run(&self) -> Option<Run<'a>> {
        // SAFETY: the object is an array, and the caller's contract.
        unsafe {
            let array = self.object.as_ptr().cast::<ArrayObject>().read();
            let fits =
                array.flags & ROW_MAJOR != 0 && array.descriptor == self.descriptor.0.as_ptr();
            fits.then(|| Run {
                first: array.data,
                shape: array.axes(array.shape),
                is_writable: array.is_writable(),
            })
        }
    }

    /// The elements. It is a `BufferError` if restride lacks their type.
    #[inline]
    pub fn elements(&self) -> PyResult<Foreign<'py>> {
        let Some(dtype) = self.descriptor.dtype()? else { return Err(self.refusal()) };
        self.describe(dtype, None)
    }

    #[cold]
    fn refusal(&self) -> PyErr {
        let why = match self.descriptor.is_plain() {
            Ok(true) => "is only moved, by copyto, contiguous and rearrange, with no conversion",
            _ => "holds Python objects, so it cannot be copied as bytes",
        };
        PyBufferError::new_err(format!("an array of {} {why}", self.descriptor.0))
    }

    /// The elements as bytes, along one more axis, if they are nothing more than that.
    pub fn bytes(&self) -> PyResult<Foreign<'py>> {
        if !self.descriptor.is_plain()? {
            return Err(self.refusal());
        }
        self.describe(DType::U8, Some(self.descriptor.size()?))
    }

    /// An element of the array is one `dtype`, or `count` of them along one more axis.
    #[inline]
    fn describe(&self, dtype: DType, count: Option<usize>) -> PyResult<Foreign<'py>> {
        type Axes<T> = smallvec::SmallVec<[T; 8]>;
        // SAFETY: the object is an array, which has `rank` extents and strides, and no Python code
        // runs while they are read. NumPy vouches for the elements, and refuses to resize an array
        // that something else refers to.
        unsafe {
            let array = self.object.as_ptr().cast::<ArrayObject>().read();
            if array.descriptor != self.descriptor.0.as_ptr() {
                return Err(PyBufferError::new_err("the array's dtype changed while it was read"));
            }
            let shape = array.axes(array.shape);
            let strides = array.axes(array.strides);
            let longer: Option<(Axes<usize>, Axes<isize>)> = count.map(|count| {
                shape.iter().copied().zip(strides.iter().copied()).chain([(count, 1)]).unzip()
            });
            let (shape, strides) = longer.as_ref().map_or((shape, strides), |(a, b)| (a, b));
            let elements = Description {
                first: array.data,
                shape,
                strides,
                dtype,
                byte_order: self.descriptor.byte_order(),
                writable: array.is_writable(),
            };
            Foreign::new(elements, self.object.clone())
        }
    }
}

fn overrides_dlpack(object: &Bound<'_, PyAny>, base: &Py<PyType>) -> bool {
    let name = intern!(object.py(), "__dlpack__");
    let methods = object.get_type().getattr(name).ok().zip(base.getattr(object.py(), name).ok());
    methods.is_some_and(|(own, inherited)| !own.is(&inherited))
}

/// The type of a NumPy scalar. `None` for anything else, and for a type that restride lacks.
#[inline]
pub fn scalar_type(object: &Bound<'_, PyAny>) -> PyResult<Option<DType>> {
    static KNOWN: Memo<Option<DType>> = Memo::new();
    let Some(classes) = classes(object.py()).filter(|classes| inherits(object, &classes.scalar))
    else {
        return Ok(None);
    };
    let class = object.get_type();
    KNOWN.get(&class, || {
        let descriptor = Descriptor::of(&classes.descriptor.bind(object.py()).call1((&class,))?);
        let own = descriptor.filter(|found| found.fields().scalar_type == class.as_ptr());
        own.map_or(Ok(None), |descriptor| descriptor.dtype())
    })
}

/// The type and the value of such a scalar.
#[inline]
pub fn scalar_value(object: &Bound<'_, PyAny>) -> PyResult<Option<(DType, Value)>> {
    // SAFETY: the scalar of a numeric type is an object's header and then its value.
    let read = |dtype| unsafe { value_at(object.as_ptr().add(1).cast(), dtype) };
    Ok(scalar_type(object)?.and_then(|dtype| Some((dtype, read(dtype)?))))
}

/// The element of such a scalar.
#[inline]
pub fn scalar<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Foreign<'py>>> {
    let Some(dtype) = scalar_type(object)? else { return Ok(None) };
    let elements = Description {
        first: object.as_ptr().wrapping_add(1).cast(),
        shape: &[],
        strides: &[],
        dtype,
        byte_order: ByteOrder::NATIVE,
        writable: false,
    };
    // SAFETY: the scalar of a numeric type is an object's header and then its value.
    unsafe { Foreign::new(elements, object.clone()) }.map(Some)
}

//! What an argument is: memory, which the engine moves, or more than memory, which it must not.
//!
//! A copy of the bytes alone would drop a gradient, a mask, units or labels, or leave a trace
//! without the operation. So every argument passes [`admit`]. Its refusal is a
//! `MoreThanMemoryError`, which the functions that have a recipe catch, in `restride._dispatch`.

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};

use crate::input::torch::{self, Tracking};
use crate::memory::numpy;
use crate::memory::tensor::Tensor;
use crate::support::memo::Memo;

/// The library whose array an object is, and so whose array a result will be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framework {
    /// Also whatever has `__array__` or an array interface, such as a Pillow image.
    NumPy,
    PyTorch,
    Jax,
    CuPy,
    /// `Tensor`, and whatever has no library: numbers, buffers and other DLPack producers.
    Restride,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Memory,
    /// Memory whose gradient PyTorch is recording.
    Gradient,
    /// Memory that carries a tangent, for PyTorch's forward mode.
    Tangent,
    /// A tracer, or any PyTorch tensor while a trace is being made.
    Traced,
    /// A PyTorch subclass that runs its own operations, such as a fake or distributed tensor.
    Wrapper,
    /// A PyTorch subclass that watches the functions that are called on it.
    Watched,
    Masked,
    /// An array with units, or any other that takes over NumPy's functions.
    Annotated,
    Labelled,
    Lazy,
}

/// What a function does with an argument, which decides the kinds that it can take.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// It writes the array, or makes another in its likeness. Only memory will do.
    Array,
    /// It is asked for the values alone, so labels may go and a lazy array may be computed.
    Values,
    /// It stores the values, so a gradient may go too.
    Stored,
}

/// What all the instances of a class have in common.
#[derive(Clone, Copy)]
struct Class {
    framework: Framework,
    kind: Kind,
    /// Whether its elements lie on a disk.
    is_stored: bool,
}

impl Class {
    #[inline]
    fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        static KNOWN: Memo<Class> = Memo::new();
        if numpy::is_plain_array(object) {
            return Ok(Self { framework: Framework::NumPy, kind: Kind::Memory, is_stored: false });
        }
        let class = object.get_type();
        KNOWN.get(&class, || Self::find(&class))
    }

    #[cold]
    fn find(class: &Bound<'_, PyType>) -> PyResult<Self> {
        let bases = Bases::of(class)?;
        let has = |name: &str| class.hasattr(name).unwrap_or(false);
        let (framework, kind) = if class.is(class.py().get_type::<Tensor>()) {
            (Framework::Restride, Kind::Memory)
        } else if bases.has("torch", "Tensor") {
            (Framework::PyTorch, bases.torch_kind()?)
        } else if bases.has("jax", "Tracer") {
            (Framework::Jax, Kind::Traced)
        } else if bases.has_package("jax") || bases.has_package("jaxlib") {
            (Framework::Jax, Kind::Memory)
        } else if bases.has_package("cupy") {
            (Framework::CuPy, Kind::Memory)
        } else if bases.has("numpy", "MaskedArray") {
            (Framework::NumPy, Kind::Masked)
        } else if bases.has("numpy", "ndarray") {
            (Framework::NumPy, bases.numpy_kind()?)
        } else if bases.has_package("xarray") {
            (Framework::NumPy, Kind::Labelled)
        } else if bases.has("dask", "Array") {
            (Framework::NumPy, Kind::Lazy)
        } else if has("__array_function__") && !has("__dlpack__") {
            (Framework::NumPy, Kind::Annotated)
        } else if NUMPY_PROTOCOLS.into_iter().any(has) {
            (Framework::NumPy, Kind::Memory)
        } else {
            (Framework::Restride, Kind::Memory)
        };
        let stored = [("h5py", "Dataset"), ("zarr", "Array"), ("numpy", "memmap")];
        let is_stored =
            kind == Kind::Memory && stored.iter().any(|(package, name)| bases.has(package, name));
        Ok(Self { framework, kind, is_stored })
    }
}

/// The attributes through which NumPy takes an object.
pub const NUMPY_PROTOCOLS: [&str; 3] = ["__array__", "__array_interface__", "__array_struct__"];

/// A class and its bases, each with the package that defines it.
struct Bases<'py>(Vec<(String, Bound<'py, PyType>)>);

impl<'py> Bases<'py> {
    fn of(class: &Bound<'py, PyType>) -> PyResult<Self> {
        let with_package = |base: Bound<'py, PyAny>| {
            let module = base.getattr("__module__")?.to_string();
            let package = module.split('.').next().unwrap_or_default().to_owned();
            Ok((package, base.cast_into::<PyType>()?))
        };
        class.mro().into_iter().map(with_package).collect::<PyResult<_>>().map(Self)
    }

    fn has_package(&self, package: &str) -> bool {
        self.0.iter().any(|base| base.0 == package)
    }

    fn has(&self, package: &str, name: &str) -> bool {
        self.0.iter().any(|base| base.0 == package && base.1.name().is_ok_and(|own| own == name))
    }

    /// A subclass from outside NumPy is more than memory if it hooks into NumPy's operations.
    fn numpy_kind(&self) -> PyResult<Kind> {
        for (_, base) in self.0.iter().filter(|base| base.0 != "numpy") {
            for hook in ["__array_finalize__", "__array_ufunc__", "__array_function__"] {
                if base.getattr("__dict__")?.contains(hook)? {
                    return Ok(Kind::Annotated);
                }
            }
        }
        Ok(Kind::Memory)
    }

    /// A subclass is more than memory if it has other hooks than a tensor or a parameter has.
    fn torch_kind(&self) -> PyResult<Kind> {
        let class = &self.0[0].1;
        let tensor = class.py().import("torch")?.getattr("Tensor")?;
        let parameter = class.py().import("torch.nn")?.getattr("Parameter")?;
        let hook = |class: &Bound<'py, PyAny>, name: &str| -> PyResult<_> {
            let hook = class.getattr(name)?;
            Ok(hook.getattr_opt("__func__")?.unwrap_or(hook))
        };
        for (name, kind) in
            [("__torch_dispatch__", Kind::Wrapper), ("__torch_function__", Kind::Watched)]
        {
            let own = hook(class, name)?;
            if !own.is(hook(&tensor, name)?) && !own.is(hook(&parameter, name)?) {
                return Ok(kind);
            }
        }
        Ok(Kind::Memory)
    }
}

impl Framework {
    /// The library of an object that is not a list.
    #[inline]
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Class::of(object)?.framework)
    }
}

impl Kind {
    #[inline]
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(match Class::of(object)? {
            Class { framework: Framework::PyTorch, kind: Self::Memory, .. } => {
                match torch::tracking(object)? {
                    Tracking::None => Self::Memory,
                    Tracking::Gradient => Self::Gradient,
                    Tracking::Tangent => Self::Tangent,
                    Tracking::Trace => Self::Traced,
                }
            }
            class => class.kind,
        })
    }

    /// What an array of this kind has besides its values, and what to pass in its place.
    fn loss_and_remedy(self) -> [&'static str; 2] {
        match self {
            Self::Memory => unreachable!("memory is never refused"),
            Self::Gradient | Self::Tangent => ["its gradient", "x.detach()"],
            Self::Traced => ["its place in the trace", "it outside the traced function"],
            Self::Wrapper => ["what its class adds", "a plain tensor, such as x.full_tensor()"],
            Self::Watched => ["what its class adds", "x.as_subclass(torch.Tensor)"],
            Self::Masked => ["its mask", "x.filled(value), or x.data and x.mask in turn"],
            Self::Annotated => ["its units, or whatever else its class adds", "its plain values"],
            Self::Labelled => ["its labels", "x.data"],
            Self::Lazy => ["its laziness", "x.compute()"],
        }
    }
}

/// Whether an object is an h5py dataset, a Zarr array or a memory map.
#[inline]
pub fn is_stored(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(Class::of(object)?.is_stored)
}

/// Refuses an object that this usage would strip of something.
#[inline]
pub fn admit(object: &Bound<'_, PyAny>, usage: Usage) -> PyResult<()> {
    match Kind::of(object)? {
        Kind::Memory => Ok(()),
        kind => admit_more(object, kind, usage),
    }
}

#[cold]
fn admit_more(object: &Bound<'_, PyAny>, kind: Kind, usage: Usage) -> PyResult<()> {
    let py = object.py();
    let has_masked_values = || py.import("numpy.ma")?.call_method1("is_masked", (object,));
    // `_meta` is an empty array of the class that dask will compute, which may have a mask or units.
    let computes_memory = || Kind::of(&object.getattr("_meta")?).map(|kind| kind == Kind::Memory);
    match kind {
        Kind::Gradient | Kind::Tangent | Kind::Watched if usage == Usage::Stored => Ok(()),
        Kind::Lazy if usage >= Usage::Values && computes_memory()? => Ok(()),
        // What lies under the labels may have units.
        Kind::Labelled if usage >= Usage::Values => admit(&object.getattr("data")?, usage),
        Kind::Masked if usage >= Usage::Values && !has_masked_values()?.is_truthy()? => {
            admit(&object.getattr("data")?, usage)
        }
        _ => {
            let [loss, remedy] = kind.loss_and_remedy();
            Err(refusal(object, &format!("this call would lose {loss}: pass {remedy}")))
        }
    }
}

/// The error for a framework's array whose memory is out of reach, such as a meta, batched or
/// sparse tensor, or one on a device that this build lacks.
#[cold]
pub fn out_of_reach(object: &Bound<'_, PyAny>, cause: PyErr) -> PyErr {
    let py = object.py();
    let why = cause.value(py).to_string();
    let error = refusal(object, &format!("this call cannot reach its elements: {why}"));
    error.set_cause(py, Some(cause));
    error
}

fn refusal(object: &Bound<'_, PyAny>, why: &str) -> PyErr {
    let made = refusal_class(object.py()).and_then(|class| {
        let name = object.get_type().name()?;
        Ok(PyErr::from_type(class.clone(), format!("the {name} is more than memory, and {why}")))
    });
    made.unwrap_or_else(|failure| failure)
}

/// The class `MoreThanMemoryError`. It is a `BufferError` too, as every failed exchange is.
pub fn refusal_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let make = || -> PyResult<_> {
        let bases = (py.get_type::<PyTypeError>(), py.get_type::<PyBufferError>());
        let members = PyDict::new(py);
        members.set_item(intern!(py, "__module__"), "restride")?;
        members.set_item("__doc__", "A copy of an array's bytes would lose part of what it is.")?;
        let class = py.get_type::<PyType>().call1(("MoreThanMemoryError", bases, members))?;
        Ok(class.cast_into::<PyType>()?.unbind())
    };
    Ok(CLASS.get_or_try_init(py, make)?.bind(py))
}

//! Copies within a memory budget, between the arrays of `restride._chunked`.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::PyString;
use restride::chunked::{self, BoxBytes, Description, Destination, Element, Options, Plan, Source};
use restride::layout::{LayoutError, Pattern, Rearrangement};
use restride::prelude::*;
use restride::{ByteOrder, Error};

use crate::input::conversion::{Factors, Keywords, place_in_result};
use crate::input::dtypes::DTypeArg;
use crate::memory::lent::lent_bytes;
use crate::support::error::OrRaise;
use crate::support::threads::run;

/// Hands a call with a side that is stored on a disk to the function of this name, which describes
/// the sides, and comes back to [`_copy_boxes`].
#[cold]
pub fn delegate<'py>(
    py: Python<'py>,
    name: &str,
    arguments: impl PyCallArgs<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    py.import("restride._chunked")?.call_method1(name, arguments)
}

/// An `End` of `restride._chunked.ends`.
struct End {
    object: Py<PyAny>,
    description: Description,
    needs_calling_thread: bool,
    /// The exception that stopped the copy.
    failure: PyResult<()>,
}

impl End {
    fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let shape: Vec<usize> = object.getattr("shape")?.extract()?;
        let strides: Vec<usize> = object.getattr("strides")?.extract()?;
        let (dtype, size, is_big): (Option<DTypeArg>, usize, bool) =
            object.getattr("element")?.extract()?;
        let order = if is_big { ByteOrder::Big } else { ByteOrder::Little };
        let element = dtype.map_or(Element::Opaque(size), |dtype| Element::Number(dtype.0, order));
        let description = Description::new(Layout::new(shape, strides, 0).or_raise()?, element);
        let chunks: Option<Vec<usize>> = object.getattr("chunks")?.extract()?;
        Ok(Self {
            object: object.clone().unbind(),
            description: chunks.iter().fold(description, Description::with_chunks),
            needs_calling_thread: object.getattr("needs_calling_thread")?.extract()?,
            failure: Ok(()),
        })
    }

    fn call(
        &mut self,
        method: &str,
        ranges: &[Range<usize>],
        bytes: &BoxBytes<'_>,
        writable: bool,
    ) -> restride::Result<()> {
        let bounds = Vec::from_iter(ranges.iter().map(|range| (range.start, range.end)));
        self.failure = Python::attach(|py| {
            self.object.call_method1(py, method, (bounds, lent_bytes(bytes, writable)?)).map(drop)
        });
        if self.failure.is_ok() { Ok(()) } else { Err(Error::Cancelled) }
    }
}

impl Source for End {
    fn read(&mut self, ranges: &[Range<usize>], bytes: &mut BoxBytes<'_>) -> restride::Result<()> {
        self.call("read_bytes", ranges, bytes, true)
    }

    fn needs_calling_thread(&self) -> bool {
        self.needs_calling_thread
    }
}

impl Destination for End {
    fn write(&mut self, ranges: &[Range<usize>], bytes: &BoxBytes<'_>) -> restride::Result<()> {
        self.call("write_bytes", ranges, bytes, false)
    }

    fn needs_calling_thread(&self) -> bool {
        self.needs_calling_thread
    }
}

/// The fields of `restride._movers.request.Conversion` that follow its `dtype`.
type How<'py> = (
    Option<Factors<'py>>,
    Option<Factors<'py>>,
    Option<Bound<'py, PyAny>>,
    Option<String>,
    Option<bool>,
    Option<String>,
);

/// Rearrange one end into another, box by box.
#[pyfunction]
pub fn _copy_boxes<'py>(
    ends: [Bound<'py, PyAny>; 2],
    pattern: &str,
    lengths: BTreeMap<String, usize>,
    how: How<'py>,
    budget: (usize, Option<Py<PyAny>>),
    temporary_folder: PathBuf,
    may_overlap: bool,
) -> PyResult<()> {
    let py = ends[0].py();
    let [mut source, mut destination] = [End::new(&ends[0])?, End::new(&ends[1])?];
    let shape = source.description.layout().shape();
    let pattern = Pattern::new(pattern, shape.len()).map_err(LayoutError::from).or_raise()?;
    let sizes = Vec::from_iter(lengths.iter().map(|(name, &len)| (&name[..], len)));
    let rearrangement = Rearrangement::fit(&pattern, &sizes, shape).or_raise()?;

    let (memory, progress) = budget;
    let (scale, bias, axis, rounding, saturate, casting) = how;
    let mut options = Options::new(memory);
    options.temporary_folder = temporary_folder;
    options.may_overlap = may_overlap;
    options.scales_unmerged = axis.as_ref().is_some_and(|axis| axis.is_instance_of::<PyString>());
    let axis = axis.map(|axis| match options.scales_unmerged {
        true => place_in_result(&pattern, axis.extract()?),
        false => axis.extract(),
    });
    let keywords =
        Keywords { scale, bias, axis: axis.transpose()?, rounding: rounding.as_deref(), saturate };
    options.conversion = keywords.conversion(py, casting.as_deref(), None)?.clone();
    let plan = Plan::new(&source.description, &destination.description, &rearrangement, &options)
        .or_raise()?;
    let logger = py.import("logging")?.call_method1("getLogger", ("restride",))?;
    logger.call_method1("debug", (plan.to_string(),))?;

    let mut failure = Ok(());
    let result = run(py, usize::MAX, || {
        plan.run(&mut source, &mut destination, &mut |done, total| {
            failure = Python::attach(|py| {
                py.check_signals()?;
                progress
                    .as_ref()
                    .map_or(Ok(()), |progress| progress.call1(py, (done, total)).map(drop))
            });
            if failure.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    });
    failure.and(source.failure).and(destination.failure)?;
    result.or_raise()
}

/// Return the bytes that a copy may use if `memory` is not given.
#[pyfunction]
pub fn _default_budget() -> usize {
    chunked::default_budget()
}

//! Any argument as an operand: an array as it lies, and numbers and nested lists as a new tensor.

use pyo3::prelude::*;
use restride::DType;
use restride::layout::MAX_RANK;

use crate::input::kind::{Framework, Usage};
use crate::input::lists::{self, Node, is_list, number_type};
use crate::input::operand::Operand;
use crate::input::sharing::{self, Source};
use crate::input::small_tensors;
use crate::memory::numpy;
use crate::support::error::room_for;

/// How an argument is to be read.
#[derive(Clone, Copy)]
pub struct Reader {
    usage: Usage,
    /// The type that the elements will become, if that is known.
    target: Option<DType>,
    /// Whether Python's numbers are read as that type. Otherwise they get NumPy's.
    types_numbers: bool,
}

impl Reader {
    pub const ARRAY: Self = Self::new(Usage::Array);
    pub const VALUES: Self = Self::new(Usage::Values);
    pub const STORED: Self = Self::new(Usage::Stored);

    const fn new(usage: Usage) -> Self {
        Self { usage, target: None, types_numbers: false }
    }

    /// For elements that will be converted to `target`.
    pub fn bound_for(self, target: Option<DType>) -> Self {
        Self { target, types_numbers: false, ..self }
    }

    /// For elements that will be cast to `target`, which Python's numbers become at once.
    pub fn typed(self, target: Option<DType>) -> Self {
        Self { target, types_numbers: true, ..self }
    }

    #[inline]
    pub fn read<'py>(self, object: &Bound<'py, PyAny>) -> PyResult<Operand<'py>> {
        match self.node(object)? {
            Node::Array(source) => Ok(source.operand),
            node => self.gather(object, node),
        }
    }

    /// The elements of an array, or else those of a number or a list, which are new.
    pub fn read_telling<'py>(self, object: &Bound<'py, PyAny>) -> PyResult<Read<'py>> {
        match self.node(object)? {
            Node::Array(source) => Ok(Read::Array(source)),
            node => self.gather(object, node).map(Read::New),
        }
    }

    /// Each item of a sequence.
    pub fn read_each<'py>(self, list: &Bound<'py, PyAny>) -> PyResult<Vec<Operand<'py>>> {
        if let Some(parts) = small_tensors::read(list)? {
            return Ok(parts);
        }
        let len = list.len()?;
        let mut parts = room_for(len)?;
        for item in list.try_iter()?.take(len) {
            lists::push(list.py(), &mut parts, self.read(&item?)?)?;
        }
        Ok(parts)
    }

    /// NumPy's array of an object that has no other way to show its elements, or else the object.
    #[inline]
    pub fn unwrapped<'py>(self, object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        sharing::unwrapped(object, self.usage, self.target)
    }

    #[inline]
    fn node<'py>(self, object: &Bound<'py, PyAny>) -> PyResult<Node<'py>> {
        Node::of(object, self.usage, self.target)
    }

    fn gather<'py>(self, object: &Bound<'py, PyAny>, node: Node<'py>) -> PyResult<Operand<'py>> {
        let dtype = self.target.filter(|_| self.types_numbers);
        lists::gather(object, node, dtype, |item| self.node(item))
    }
}

/// Where the elements of an argument came from.
pub enum Read<'py> {
    Array(Source<'py>),
    New(Operand<'py>),
}

/// Whether a list starts with an array, and is not of numbers or of other lists.
pub fn holds_arrays(object: &Bound<'_, PyAny>) -> bool {
    let is_array = |first: Bound<'_, PyAny>| {
        let is_scalar =
            number_type(&first).is_some() || matches!(numpy::scalar_type(&first), Ok(Some(_)));
        !is_scalar && !is_list(&first)
    };
    is_list(object) && object.get_item(0).is_ok_and(is_array)
}

/// The first array or number in nested lists, or else the object itself.
#[inline]
pub fn first_leaf<'py>(object: &Bound<'py, PyAny>) -> Bound<'py, PyAny> {
    let mut leaf = object.clone();
    for _ in 0..MAX_RANK {
        let Some(first) = is_list(&leaf).then(|| leaf.get_item(0).ok()).flatten() else { break };
        leaf = first;
    }
    leaf
}

/// Whose array an argument is. A list is whatever its first item is.
#[inline]
pub fn framework_of(object: &Bound<'_, PyAny>) -> PyResult<Framework> {
    Framework::of(&first_leaf(object))
}

/// Whose arrays the parts of a join are: those of the first part that has a library.
pub fn framework_of_parts(parts: &Bound<'_, PyAny>) -> PyResult<Framework> {
    for part in parts.try_iter()?.take(parts.len()?) {
        let part = part?;
        let framework = framework_of(&part)?;
        if framework != Framework::Restride || !is_list(&part) {
            return Ok(framework);
        }
    }
    Ok(Framework::Restride)
}

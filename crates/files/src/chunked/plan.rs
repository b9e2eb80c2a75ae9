//! A copy that has been checked and sized, and can be printed.

use std::fmt;
use std::path::PathBuf;

use restride_tensor::copy::{Conversion, CopyError};
use restride_tensor::layout::{Layout, Rearrangement};
use restride_tensor::{DynTensor, Error, Result, TensorOps};

use super::array::{Description, Element};
use super::grid::whole;
use super::side::Side;
use super::sizes::{Boxes, Choice, choose};

/// How a [`Plan`] copies. Start from [`new`](Self::new), and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The most bytes that the boxes may take at one time.
    pub memory: usize,
    /// What is done to each value. Scales and biases broadcast against the destination.
    pub conversion: Conversion,
    /// Where a temporary file goes, if one is needed. It has no name, so it never stays behind.
    pub temporary_folder: PathBuf,
    /// Whether writing the destination may change the source, which is then read whole first.
    pub may_overlap: bool,
    /// Whether the scales broadcast against the [unmerged](Rearrangement::unmerged) result instead.
    #[doc(hidden)]
    pub scales_unmerged: bool,
}

impl Options {
    /// A plain copy within a budget of this many bytes. The [module](super) has an example.
    pub fn new(memory: usize) -> Self {
        Self {
            memory,
            conversion: Conversion::plain(),
            temporary_folder: std::env::temp_dir(),
            may_overlap: false,
            scales_unmerged: false,
        }
    }
}

/// The passes and boxes of one rearrangement. It prints them. The [module](super) has an example.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) from: Side,
    pub(super) to: Side,
    /// The elementary shape, in which everything else is given.
    pub(super) lens: Vec<usize>,
    pub(super) conversion: Conversion,
    /// What a temporary file holds: the narrower of the two elements.
    pub(super) staged: Element,
    /// None if the arrays are empty.
    pub(super) passes: Vec<Boxes>,
    pub(super) temporary_folder: PathBuf,
    is_aligned: bool,
}

impl Plan {
    /// Checks a copy from one array to another, and picks its boxes.
    ///
    /// No chunk is read or written twice, unless the pattern splits an axis across its chunks and the
    /// budget is too small to line them up, or repeats the source more often than a box holds.
    ///
    /// # Errors
    /// If a shape is not the rearrangement's, the conversion does not fit the types, or the budget is
    /// too small for one chunk.
    pub fn new(
        from: &Description,
        to: &Description,
        rearrangement: &Rearrangement,
        options: &Options,
    ) -> Result<Self> {
        let shape = rearrangement.shape();
        if to.layout.shape() != shape {
            return Err(Error::ShapeMismatch {
                expected: shape.into(),
                actual: to.layout.shape().into(),
            });
        }
        let lens = rearrangement.split_result(Layout::row_major(shape)?)?.shape().to_vec();
        let scaled =
            if options.scales_unmerged { &rearrangement.unmerged() } else { rearrangement };
        let conversion =
            options.conversion.for_view(scaled.shape(), |all| scaled.split_result(all))?;
        check_types(from.element, to.element, &conversion, &lens)?;
        let from = Side::new(from, &lens, |layout| rearrangement.split_input(layout))?;
        let to = Side::new(to, &lens, |layout| rearrangement.split_result(layout))?;
        let staged =
            if to.element.size() <= from.element.size() { to.element } else { from.element };
        let Choice { passes, is_aligned } = match lens.contains(&0) || staged.size() == 0 {
            true => Choice { passes: Vec::new(), is_aligned: true },
            false => {
                choose([&from, &to], &lens, staged.size(), options.may_overlap, options.memory)?
            }
        };
        let temporary_folder = options.temporary_folder.clone();
        Ok(Self { from, to, lens, conversion, staged, passes, temporary_folder, is_aligned })
    }

    /// How often the elements are read and written: 1, or 2 with a temporary file.
    pub fn passes(&self) -> usize {
        self.passes.len()
    }

    /// The most bytes that its boxes take at one time.
    pub fn memory(&self) -> usize {
        self.passes.iter().map(Boxes::memory).max().unwrap_or(0)
    }

    /// The bytes of all the elements, if each has this type.
    pub(super) fn bytes(&self, element: Element) -> u64 {
        self.lens.iter().fold(element.size() as u64, |bytes, &len| bytes.saturating_mul(len as u64))
    }
}

/// Tries the conversion on one zero.
fn check_types(from: Element, to: Element, conversion: &Conversion, lens: &[usize]) -> Result<()> {
    match (from, to) {
        (Element::Number(from, _), Element::Number(to, _)) => {
            let first = Vec::from_iter(lens.iter().map(|&len| len.min(1)));
            let cut = |all| super::grid::part(all, &whole(&first), &whole(lens));
            match DynTensor::zeros(&first, from)?.convert_to(to, &conversion.for_view(lens, cut)?) {
                Ok(_) | Err(Error::Copy(CopyError::ValueChanged { .. })) => Ok(()),
                Err(error) => Err(error),
            }
        }
        _ if from == to && *conversion == Conversion::plain() => Ok(()),
        _ => Err(Error::Opaque { from: from.to_string(), to: to.to_string() }),
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
        let boxes = |pass: &Boxes| {
            let count: usize =
                self.lens.iter().zip(&pass.shape).map(|(len, &own)| len.div_ceil(own)).product();
            format!("{count} {} of {:?}", if count == 1 { "box" } else { "boxes" }, pass.shape)
        };
        match &self.passes[..] {
            [first, second] => {
                let staged = mebibytes(self.bytes(self.staged));
                write!(
                    f,
                    "2 passes: {}, to a temporary file of {staged}, then {}",
                    boxes(first),
                    boxes(second)
                )
            }
            [only] => write!(f, "1 pass: {}", boxes(only)),
            _ => write!(f, "no elements"),
        }?;
        write!(f, ", in {} of memory", mebibytes(self.memory() as u64))?;
        if self.is_aligned { Ok(()) } else { write!(f, ". The boxes cut some chunks") }
    }
}

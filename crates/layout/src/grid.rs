//! Printing elements in nested brackets, as NumPy does.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter};

use crate::Layout;
use crate::layout::advance;

/// Tensors with more elements than this show only the ends of each axis.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
/// Many short axes have no middle to leave out, so past this count outer axes show one index.
const MOST_SHOWN: usize = 8000;

/// The indices shown on each axis. `None` stands for those left out.
fn shown_indices(layout: &Layout) -> Vec<Vec<Option<usize>>> {
    let mut count = 1;
    let mut axes = Vec::new();
    for &len in layout.shape().iter().rev() {
        let mut shown: Vec<_> = if layout.len() > THRESHOLD && len > 2 * EDGE {
            (0..EDGE).map(Some).chain([None]).chain((len - EDGE..len).map(Some)).collect()
        } else {
            (0..len).map(Some).collect()
        };
        if count * shown.len() > MOST_SHOWN {
            shown = [Some(0), None].into();
        }
        count *= shown.iter().flatten().count();
        axes.push(shown);
    }
    axes.reverse();
    axes
}

struct Grid<'a> {
    shown: &'a [Vec<Option<usize>>],
    cells: alloc::vec::IntoIter<String>,
}

impl Grid<'_> {
    fn write(&mut self, f: &mut Formatter<'_>, axis: usize) -> fmt::Result {
        let indent = axis + 1;
        let inner_axes = self.shown.len() - 1 - axis;
        let mut column = indent;
        f.write_str("[")?;
        for (i, index) in self.shown[axis].iter().enumerate() {
            let cell = match index {
                Some(_) if inner_axes > 0 => None,
                Some(_) => self.cells.next(),
                None => Some("...".into()),
            };
            let width = cell.as_ref().map_or(0, |cell| cell.chars().count());
            if i > 0 && (inner_axes > 0 || column + 1 + width + indent > LINE_WIDTH) {
                write!(f, "{:\n<2$}{:indent$}", "", "", inner_axes.max(1))?;
                column = indent;
            } else if i > 0 {
                f.write_str(" ")?;
                column += 1;
            }
            column += width;
            match cell {
                Some(cell) => f.write_str(&cell)?,
                None => self.write(f, axis + 1)?,
            }
        }
        f.write_str("]")
    }
}

/// Pads the cells to one width, with their decimal points in line.
fn align(cells: &mut [String]) {
    let widths = |cell: &str| {
        let (whole, fraction) = cell.split_at(cell.find('.').unwrap_or(cell.len()));
        (whole.chars().count(), fraction.chars().count())
    };
    let widest = |(a, b): (usize, usize), (c, d): (usize, usize)| (a.max(c), b.max(d));
    let (left, right) = cells.iter().map(|cell| widths(cell)).fold((0, 0), widest);
    for cell in cells {
        let (whole, fraction) = widths(cell);
        *cell = [&" ".repeat(left - whole), &cell[..], &" ".repeat(right - fraction)].concat();
    }
}

impl Layout {
    /// Prints a tensor of this layout in NumPy's style, shortened if it has over 1000 elements.
    ///
    /// `element` gives the value at an offset. It is asked only for elements that are shown, and
    /// they are printed with the formatter's precision.
    ///
    /// # Errors
    /// If the formatter fails.
    pub fn fmt_elements<T: Display>(
        &self,
        f: &mut Formatter<'_>,
        mut element: impl FnMut(usize) -> T,
    ) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let shown = shown_indices(self);
        let mut offsets = alloc::vec![self.offset];
        for (indices, &stride) in shown.iter().zip(self.strides()) {
            let row = |&start| indices.iter().flatten().map(move |&i| advance(start, i, stride));
            offsets = offsets.iter().flat_map(row).collect();
        }
        let print = |offset| match f.precision() {
            Some(precision) => format!("{:.precision$}", element(offset)),
            None => format!("{}", element(offset)),
        };
        let mut cells: Vec<_> = offsets.into_iter().map(print).collect();
        if shown.is_empty() {
            return f.write_str(&cells[0]);
        }
        align(&mut cells);
        Grid { shown: &shown, cells: cells.into_iter() }.write(f, 0)
    }
}

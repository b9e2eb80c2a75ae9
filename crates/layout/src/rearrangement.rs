//! A pattern, fitted to a shape.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::layout::check_shape;
use crate::pattern::{ELLIPSIS, Pattern, PatternError};
use crate::{LayoutError, LayoutOps, PerAxis, Result};

/// Splitting, reordering, repeating and merging axes, as a pattern of [einops] says.
///
/// Splitting an axis never needs a copy. So both the input and the result have a view with one axis
/// for each name, and one copy between those does it all.
///
/// ```
/// use restride_layout::{Layout, Rearrangement};
///
/// let patches = Rearrangement::new("(h p) (w q) c -> (h w) (p q c)", &[("p", 2), ("q", 2)], &[4, 6, 3])?;
/// assert_eq!(patches.shape(), [6, 12]);
/// let input = patches.split_input(Layout::row_major([4, 6, 3])?)?;
/// let result = patches.split_result(Layout::row_major([6, 12])?)?;
/// assert_eq!((input.shape(), result.shape()), (&[2, 2, 3, 2, 3][..], &[2, 2, 3, 2, 3][..]));
/// # Ok::<(), restride_layout::LayoutError>(())
/// ```
///
/// | in a pattern | means |
/// |---|---|
/// | `h`, `head_2` | an axis. Each is named once on each side of `->` |
/// | `c` or `3`, only on the right | a new axis, along which the input repeats. A name needs a size |
/// | `(h p)` | one axis that is made of these, the first slowest |
/// | `1`, `()` | an axis of length 1 |
/// | `...` | all the axes that the names leave. In the result it may stand in brackets |
///
/// [einops]: https://einops.rocks
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rearrangement {
    input: PerAxis<usize>,
    /// The length of each elementary axis: the input's, and then those that repeat.
    split: PerAxis<usize>,
    /// How many of those are the input's.
    input_axes: usize,
    /// The elementary axes in the result's order.
    order: PerAxis<usize>,
    result: PerAxis<usize>,
}

impl Rearrangement {
    /// Fits a pattern to the shape of an input. `sizes` gives all but one of each split axis's parts,
    /// and each axis that repeats.
    ///
    /// ```
    /// use restride_layout::Rearrangement;
    ///
    /// let patches = Rearrangement::new("(h p) w -> h (w p)", &[("p", 2)], &[6, 4])?;
    /// assert_eq!(patches.shape(), [3, 8]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the pattern cannot be read, or does not fit. The error names the place or the axis.
    pub fn new(pattern: &str, sizes: &[(&str, usize)], input: &[usize]) -> Result<Self> {
        check_shape(input)?;
        Self::fit(&Pattern::new(pattern, input.len())?, sizes, input)
    }

    /// Does what [`new`](Self::new) does, with a pattern that has been read already.
    ///
    /// # Errors
    /// If the pattern does not fit.
    pub fn fit(pattern: &Pattern<'_>, sizes: &[(&str, usize)], input: &[usize]) -> Result<Self> {
        let mut names = pattern.names();
        if pattern.splits().len() != input.len() {
            let expected = pattern.splits().len();
            return Err(PatternError::Rank { expected, actual: input.len() }.into());
        }
        let is_unused = |size: &&(&str, usize)| size.0 == ELLIPSIS || !names.contains(&size.0);
        if let Some(&(axis, _)) = sizes.iter().find(is_unused) {
            return Err(PatternError::Unused { axis: axis.into() }.into());
        }
        let mut split = PerAxis::new();
        for (axis, (&count, &len)) in pattern.splits().iter().zip(input).enumerate() {
            let group;
            (group, names) = names.split_at(count);
            divide(group, sizes, axis, len, &mut split)?;
        }
        let input_axes = split.len();
        for &name in names {
            let count = name.parse().ok().or_else(|| size_of_axis(sizes, name));
            split.push(count.ok_or_else(|| PatternError::NoCount { axis: name.into() })?);
        }
        check_shape(&split)?;

        let mut lens = pattern.order().iter().map(|&axis| split[axis]);
        let merged = pattern.merges().iter().map(|&count| lens.by_ref().take(count).product());
        let result = PerAxis::from_iter(merged);
        check_shape(&result)?;
        Ok(Self { input: input.into(), split, input_axes, order: pattern.order().into(), result })
    }

    /// Leaves out the merging of axes, so that the result has an axis for each name.
    #[must_use]
    pub fn unmerged(&self) -> Self {
        Self { result: self.order.iter().map(|&axis| self.split[axis]).collect(), ..self.clone() }
    }

    /// The shape of the result.
    pub fn shape(&self) -> &[usize] {
        &self.result
    }

    /// The input, with one axis for each name. Those that repeat come last, and have length 1.
    ///
    /// # Errors
    /// If it has not the shape that the pattern was fitted to.
    pub fn split_input<V: LayoutOps>(&self, input: V) -> Result<V> {
        let mut shape = self.split.clone();
        shape[self.input_axes..].fill(1);
        expect(input, &self.input)?.reshape(shape)
    }

    /// The result, with the axes of [`split_input`](Self::split_input), which broadcasts to it.
    ///
    /// # Errors
    /// If it has not the result's [shape](Self::shape).
    pub fn split_result<V: LayoutOps>(&self, result: V) -> Result<V> {
        let split = PerAxis::from_iter(self.order.iter().map(|&axis| self.split[axis]));
        let mut back = PerAxis::from_iter(0..split.len());
        back.sort_unstable_by_key(|&position| self.order[position]);
        expect(result, &self.result)?.reshape(split)?.permute(back)
    }
}

fn expect<V: LayoutOps>(view: V, shape: &[usize]) -> Result<V> {
    match view.shape() == shape {
        true => Ok(view),
        false => Err(LayoutError::NotBroadcastable { from: view.shape().into(), to: shape.into() }),
    }
}

fn size_of_axis(sizes: &[(&str, usize)], name: &str) -> Option<usize> {
    sizes.iter().rfind(|size| size.0 == name).map(|size| size.1)
}

/// Adds to `split` the lengths of the names that an input's axis of length `len` is made of.
fn divide(
    group: &[&str],
    sizes: &[(&str, usize)],
    axis: usize,
    len: usize,
    split: &mut PerAxis<usize>,
) -> Result<(), PatternError> {
    let size = |name: &str| size_of_axis(sizes, name);
    let known = group.iter().filter_map(|name| size(name)).fold(1, usize::saturating_mul);
    let mut unknown = group.iter().filter(|name| size(name).is_none());
    let rest = match (unknown.next(), unknown.next()) {
        (None, _) if known == len => 1,
        (Some(_), None) if known > 0 && len.is_multiple_of(known) => len / known,
        (Some(&name), other) if other.is_some() || (known, len) == (0, 0) => {
            return Err(PatternError::Unknown { axis: name.into() });
        }
        _ => {
            let show = |&name: &&str| {
                size(name).map_or(String::from(name), |size| format!("{name}={size}"))
            };
            let group = Vec::from_iter(group.iter().map(show)).join(" ");
            return Err(PatternError::Misfit { axis, len, group });
        }
    };
    split.extend(group.iter().map(|name| size(name).unwrap_or(rest)));
    Ok(())
}

//! A pattern, fitted to a shape.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::layout::check_shape;
use crate::pattern::{self, ELLIPSIS, PatternError};
use crate::{LayoutError, LayoutOps, PerAxis, Result};

/// Splitting, reordering and merging axes, as a pattern of [einops] says.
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
/// | `(h p)` | one axis that is made of these, the first slowest |
/// | `1`, `()` | an axis of length 1 |
/// | `...` | all the axes that the names leave. In the result it may stand in brackets |
///
/// [einops]: https://einops.rocks
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rearrangement {
    input: PerAxis<usize>,
    /// The length of each named axis, in the input's order.
    split: PerAxis<usize>,
    /// Which of those the result has, in its order.
    order: PerAxis<usize>,
    result: PerAxis<usize>,
}

impl Rearrangement {
    /// Fits a pattern to the shape of an input. `sizes` gives all but one of each split axis's parts.
    ///
    /// # Errors
    /// If the pattern cannot be read, or does not fit. The error names the place or the axis.
    pub fn new(pattern: &str, sizes: &[(&str, usize)], input: &[usize]) -> Result<Self> {
        check_shape(input)?;
        let [left, right] = pattern::parse(pattern)?;
        let is_unused =
            |size: &&(&str, usize)| size.0 == ELLIPSIS || left.names().all(|name| name != size.0);
        if let Some(&(axis, _)) = sizes.iter().find(is_unused) {
            return Err(PatternError::Unused { axis: axis.into() }.into());
        }
        let expected = left.groups.len() - usize::from(left.ellipsis.is_some());
        let others = input
            .len()
            .checked_sub(expected)
            .filter(|&count| count == 0 || left.ellipsis.is_some());
        let others = others.ok_or(PatternError::Rank { expected, actual: input.len() })?;

        let mut axes = PerAxis::new();
        let mut lens = input.iter().copied().enumerate();
        for group in &left.groups {
            let count = if group[..] == [ELLIPSIS] { others } else { 1 };
            for (axis, len) in lens.by_ref().take(count) {
                axes.extend(group.iter().copied().zip(divide(group, sizes, axis, len)?));
            }
        }
        let split = PerAxis::from_iter(axes.iter().map(|&(_, len)| len));
        check_shape(&split)?;

        let (mut order, mut result) = (PerAxis::new(), PerAxis::new());
        for (position, group) in right.groups.iter().enumerate() {
            let first = order.len();
            for &name in group {
                order.extend((0..axes.len()).filter(|&axis| axes[axis].0 == name));
            }
            let lens = order[first..].iter().map(|&axis| split[axis]);
            if right.ellipsis == Some(position) {
                result.extend(lens)
            } else {
                result.push(lens.product())
            }
        }
        check_shape(&result)?;
        Ok(Self { input: input.into(), split, order, result })
    }

    /// The shape of the result.
    pub fn shape(&self) -> &[usize] {
        &self.result
    }

    /// The input, with one axis for each name.
    ///
    /// # Errors
    /// If it has not the shape that the pattern was fitted to.
    pub fn split_input<V: LayoutOps>(&self, input: V) -> Result<V> {
        expect(input, &self.input)?.reshape(&self.split)
    }

    /// The result, with the axes of [`split_input`](Self::split_input).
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

/// The lengths of the names that an input's axis of length `len` is made of.
fn divide(
    group: &[&str],
    sizes: &[(&str, usize)],
    axis: usize,
    len: usize,
) -> Result<PerAxis<usize>, PatternError> {
    let size = |name: &str| sizes.iter().rfind(|size| size.0 == name).map(|size| size.1);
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
    Ok(group.iter().map(|name| size(name).unwrap_or(rest)).collect())
}

//! Plain loops, with no tables, stage or heap: for copies that are over before a tile is planned.

use super::task::Task;
use crate::cpu::candidate::Candidate;
use crate::cpu::machine::{CACHED_TRAFFIC, CONVERTED_RUN, FEW_CELLS, LANE, LINE, TRIED_TRAFFIC};
use crate::nest::{Axes, Nest, Offset, Sizes, count};
use crate::tier::Tier;

/// A loop with fewer trips than this is better off outside a longer one.
const SHORT: usize = 8;

#[derive(Clone, Debug)]
pub struct Loops {
    /// Innermost first.
    pub axes: Axes,
    pub cell: usize,
    pub sizes: Sizes,
    pub start: Offset,
    /// Set if the first two loops are a matrix that this tier transposes in whole vectors. The
    /// first is then contiguous in the destination, and the second in the source.
    pub transpose: Option<Tier>,
    /// Whether that asks for its lines as it goes.
    pub hints: bool,
}

impl Loops {
    /// The loops of a task, if tiles have nothing to add.
    #[inline]
    pub fn new(task: &Task<'_>) -> Option<Self> {
        let Nest { ref axes, cell, sizes, start } = *task.nest;
        if task.candidate != Candidate::Direct {
            return None;
        }
        let is_small = task.nest.traffic() < TRIED_TRAFFIC;
        let is_long = match task.terms.converts {
            true => sizes.elements(cell) >= CONVERTED_RUN,
            false => cell >= 4 * LINE,
        };
        let axes_in_order = Axes::from_slice(axes);
        let mut loops =
            Self { axes: axes_in_order, cell, sizes, start, transpose: None, hints: false };
        if is_long || axes.is_empty() {
            return Some(loops);
        }
        if let Some((across, tier)) = matrix(task)
            && (is_small || axes[0].len.min(axes[across].len) * cell >= 4 * LINE)
        {
            loops.axes[1..=across].rotate_right(1);
            if loops.axes[1].src < 0 {
                loops.axes[1].flip(&mut loops.start);
            }
            let hints = task.nest.traffic() >= CACHED_TRAFFIC;
            return Some(Self { transpose: Some(tier), hints, ..loops });
        }
        if task.terms.converts && !task.terms.has_steps && cell > sizes.src {
            loops = Self { axes: task.nest.by_elements().axes, cell: sizes.src, ..loops };
        }
        // Vectors hold too few wide cells to gain much, and cannot skip gaps as they store.
        let is_scalar = cell >= LANE / 2 || !task.nest.is_dense();
        let first = loops.axes[0];
        let is_in_order =
            first.len >= 4 * SHORT && axes.iter().all(|axis| axis.nearness() >= first.nearness());
        let few = match (is_scalar, is_in_order) {
            _ if task.terms.has_steps || first.src == 0 && task.nest.is_dense() => FEW_CELLS / 2,
            (true, true) => usize::MAX,
            (true, false) if is_small && first.len >= 2 * SHORT => usize::MAX,
            (false, false) => FEW_CELLS,
            _ => 2 * FEW_CELLS,
        };
        if count(&loops.axes) > few {
            return None;
        }
        // One call runs two loops, so those should not be short.
        for place in 0..if task.terms.in_order || cell >= LINE { 0 } else { 2 } {
            let rest = &mut loops.axes[place..];
            if rest.first().is_some_and(|axis| axis.len < SHORT) {
                let longest = (0..rest.len()).rev().max_by_key(|&i| rest[i].len.min(4 * SHORT));
                rest[..=longest.unwrap_or(0)].rotate_right(1);
            }
        }
        Some(loops)
    }
}

/// The axis that makes a matrix with the first, and the widest tier whose vectors both fill.
#[inline]
fn matrix(task: &Task<'_>) -> Option<(usize, Tier)> {
    let Nest { ref axes, cell, .. } = *task.nest;
    if task.terms.converts || !matches!(cell, 1 | 2 | 4 | 8) || !task.nest.is_dense() {
        return None;
    }
    let across = (1..axes.len()).find(|&i| axes[i].src.unsigned_abs() == cell)?;
    let side = axes[0].len.min(axes[across].len) * cell;
    // Each matrix takes a call, so among many they must not be tiny.
    let pays = axes.len() == 2 || axes[0].len * axes[across].len >= LINE;
    let mut tiers = task.terms.machine.tier.and_narrower();
    Some((across, tiers.find(|tier| pays && tier.lanes() * LANE <= side)?))
}

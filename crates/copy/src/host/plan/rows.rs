//! Choosing the rows of a conversion, and so which operands need a stage.
//!
//! The conversion loop takes rows that are contiguous in every operand. Those rows run along the
//! *lead*, which is the side with the wider type, so that the layout changes on the narrower one.

use restride_convert::{Recipe, Step};
use restride_dtype::DType;

use crate::hardware::{BURST, LINE};
use crate::request::loops::{Loop, Loops, trips};
use crate::sort::sort_axes;
use crate::tier::Tier;

/// The operands of a conversion, as positions among a loop's steps.
pub const SRC: usize = 0;
pub const DST: usize = 1;
pub const SCALE: usize = 2;
pub const BIAS: usize = 3;

/// All that the planner is told about a copy that converts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConversionTask {
    /// Merged, and sorted by their steps in the destination, which are positive.
    pub loops: Loops<4>,
    pub recipe: Recipe,
    /// The type of each operand.
    pub types: [DType; 4],
    pub tier: Tier,
    /// Whether the bytes between the source's elements may be read.
    pub gaps_readable: bool,
}

/// Whether a row of this many elements fills the conversion loop's blocks well enough.
fn is_long(elements: usize) -> bool {
    elements >= 32 || elements == 16
}

/// How the conversion loop will see a box.
pub struct RowOrder {
    /// The box's loops in the lead's order, and where each operand starts once they run forwards.
    pub loops: Loops<4>,
    pub start: [isize; 4],
    lead: usize,
    /// How many of the first loops make a row.
    pub row: usize,
    pub per_element: bool,
    pub is_staged: [bool; 4],
}

impl ConversionTask {
    pub fn size(&self, operand: usize) -> usize {
        self.types[operand].size()
    }

    pub fn needs_stages(&self) -> bool {
        let order = self.row_order(&self.loops);
        order.is_staged[SRC]
            || order.is_staged[DST]
            || order.is_staged[SCALE..].contains(&true) && trips(&self.loops) > BURST
    }

    /// Whether an operand is contiguous over these loops.
    fn is_contiguous(&self, loops: &[Loop<4>], operand: usize) -> bool {
        let mut expected = self.size(operand) as isize;
        loops.iter().all(|each| {
            let is_next = each.steps[operand] == expected;
            expected = expected.wrapping_mul(each.len as isize);
            is_next
        })
    }

    pub fn row_order(&self, loops: &Loops<4>) -> RowOrder {
        let (wide, narrow) = if self.size(SRC) > self.size(DST) { (SRC, DST) } else { (DST, SRC) };
        let first = self.led_by(wide, loops);
        if !first.is_staged[wide] {
            return first;
        }
        // The wider side has no rows. Then either the other leads, or both have stages.
        let second = self.led_by(narrow, loops);
        if !second.is_staged[narrow] || narrow == DST { second } else { first }
    }

    fn led_by(&self, lead: usize, loops: &Loops<4>) -> RowOrder {
        let mut loops = loops.clone();
        let mut start = [0; 4];
        loops.iter_mut().filter(|each| each.steps[lead] < 0).for_each(|each| each.flip(&mut start));
        // Loops along which the lead does not move come last.
        sort_axes(&mut loops, |each| (each.steps[lead] as usize).wrapping_sub(1));
        let row =
            (1..loops.len()).find(|&row| is_long(trips(&loops[..row]))).unwrap_or(loops.len());
        let varies = |each: &Loop<4>| each.steps[SCALE..] != [0, 0];
        let per_element = loops[..row].iter().any(varies);
        let is_staged = [SRC, DST, SCALE, BIAS].map(|operand| match (operand, self.recipe.step) {
            (SRC | DST, _) => !self.is_contiguous(&loops[..row], operand),
            (_, Step::Keep) | (BIAS, Step::Divide) => false,
            _ if self.types[operand] != self.recipe.working => true,
            _ => per_element && !self.is_contiguous(&loops[..row], operand),
        });
        RowOrder { loops, start, lead, row, per_element, is_staged }
    }
}

/// A pitch for runs of this many bytes in a stage, such that they spread over the cache's sets.
pub fn padded(bytes: usize) -> usize {
    if bytes.is_multiple_of(4 * LINE) { bytes + LINE } else { bytes }
}

impl RowOrder {
    /// The stride of each loop in an operand's stage, and the length of that, in elements.
    ///
    /// Outside a row, a value that repeats is staged only once.
    pub fn stage_strides(&self, task: &ConversionTask, operand: usize) -> (Vec<isize>, usize) {
        let size = task.size(operand);
        let mut len = 1;
        let mut stride = |(number, each): (usize, &Loop<4>)| {
            let fills_row = number < self.row && (operand < SCALE || self.per_element);
            if each.steps[operand] == 0 && !fills_row {
                return 0;
            }
            // Where the lead's own run ends, no longer row is lost by padding.
            if number >= self.row
                && !task.is_contiguous(&self.loops[..=number], self.lead)
                && LINE.is_multiple_of(size)
            {
                len = padded(len * size) / size;
            }
            len *= each.len;
            (len / each.len) as isize
        };
        let strides = self.loops.iter().enumerate().map(&mut stride).collect();
        (strides, len)
    }
}

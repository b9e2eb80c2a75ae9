//! Which values each scale of a stored weight covers.

use serde_json::Value;

use super::config::{BLOCK_KEY, Config};
use crate::safetensors::Reader;

/// The blocks, in rows and columns, that a model's config and metadata name.
pub fn stated_blocks(reader: &Reader, config: &Config) -> Vec<[usize; 2]> {
    let pair = |value: &Value| serde_json::from_value(value.clone()).ok();
    let in_metadata = reader.shards().filter_map(|(_, metadata)| {
        let (rows, columns) = metadata.get(BLOCK_KEY)?.split_once('x')?;
        Some([rows.parse().ok()?, columns.parse().ok()?])
    });
    let groups = config.quantization["config_groups"].as_object().into_iter().flatten();
    let in_groups = groups.filter_map(|(_, group)| {
        let weights = &group["weights"];
        let group = || Some([1, weights["group_size"].as_u64()?.try_into().ok()?]);
        pair(&weights["block_structure"]).or_else(group)
    });
    in_metadata.chain(pair(&config.quantization[BLOCK_KEY])).chain(in_groups).collect()
}

/// The block that gives values of this `shape` scales of the shape `grid`, if only one can be meant.
///
/// Scales with fewer axes are those of the first ones, such as one for each row.
pub fn block_of(shape: &[usize], grid: &[usize], stated: &[[usize; 2]]) -> Option<Vec<usize>> {
    if grid.iter().skip(shape.len()).any(|&count| count != 1) {
        return None;
    }
    let extent = |axis: usize| {
        let len = shape[axis];
        let count = grid.get(axis).copied().unwrap_or(1);
        let fits = |extent: &usize| *extent > 0 && len.div_ceil(*extent) == count;
        let side = (axis + 2).checked_sub(shape.len());
        let stated = side.and_then(|side| stated.iter().map(|block| block[side]).find(fits));
        let even = len.checked_div(count).filter(|extent| extent * count == len);
        let round = len.div_ceil(count.max(1)).next_power_of_two();
        match (stated, even, Some(round).filter(fits)) {
            _ if count == 1 || len == 0 => Some(usize::MAX),
            (Some(stated), ..) => Some(stated),
            (None, Some(even), Some(round)) => (even == round).then_some(even),
            (None, even, round) => even.or(round),
        }
    };
    (0..shape.len()).map(extent).collect()
}

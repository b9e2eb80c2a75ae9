//! Seeded chains of operations, against a model that keeps the offset of every element in a list.

use std::collections::HashSet;

use fastrand::Rng;
use restride_layout::{Layout, LayoutOps, RepeatOps, SliceRange};

struct Model {
    shape: Vec<usize>,
    offsets: Vec<usize>,
}

fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |heads, &len| {
        heads.iter().flat_map(|head| (0..len).map(move |i| [head, &[i][..]].concat())).collect()
    })
}

impl Model {
    /// The model of `shape` whose element at each index is this one's at the edited index.
    fn pull(&self, shape: Vec<usize>, edit: impl Fn(&mut Vec<usize>)) -> Self {
        let offset = |mut index: Vec<usize>| {
            edit(&mut index);
            self.offsets[index.iter().zip(&self.shape).fold(0, |flat, (i, len)| flat * len + i)]
        };
        Self { offsets: indices(&shape).into_iter().map(offset).collect(), shape }
    }

    /// Whether any strides give these offsets.
    fn is_strided(&self) -> bool {
        let at = |index: &[usize]| self.pull(vec![], |i| *i = index.to_vec()).offsets[0] as isize;
        indices(&self.shape).iter().all(|index| {
            let origin = vec![0; index.len()];
            let step = |axis: usize| {
                let mut unit = origin.clone();
                unit[axis] = index[axis].min(1);
                (at(&unit) - at(&origin)) * index[axis] as isize
            };
            at(index) == at(&origin) + (0..index.len()).map(step).sum::<isize>()
        })
    }
}

fn step(rng: &mut Rng, layout: Layout, model: Model) -> (Layout, Model) {
    let mut shape = model.shape.clone();
    if shape.is_empty() {
        return (layout.unsqueeze(0).unwrap(), Model { shape: vec![1], ..model });
    }
    let axis = rng.usize(..shape.len());
    let other = rng.usize(..shape.len());
    let len = shape[axis];
    let last = shape.len() - 1;
    let (layout, model) = match rng.u8(..9) {
        0 if len > 0 => {
            let start = rng.isize(..len as isize).max(0);
            let step = [-2, -1, 1, 2][rng.usize(..4)];
            let walk = (0..).map(|i| start + i * step);
            let picked: Vec<_> = walk.take_while(|i| (0..len as isize).contains(i)).collect();
            shape[axis] = picked.len();
            let range = SliceRange::new(Some(start), None, step);
            (
                layout.slice_axis(axis, range),
                model.pull(shape, |i| i[axis] = picked[i[axis]] as usize),
            )
        }
        1 if len > 0 => {
            let index = rng.usize(..shape.remove(axis));
            let from_end = index as isize - len as isize;
            (layout.slice_axis(axis, from_end), model.pull(shape, |i| i.insert(axis, index)))
        }
        2 => {
            let mut axes: Vec<_> = (0..=last).collect();
            rng.shuffle(&mut axes);
            let place = |old| axes.iter().position(|&axis| axis == old).unwrap();
            let shape = axes.iter().map(|&axis| shape[axis]).collect();
            (
                layout.permute(&axes),
                model.pull(shape, |i| *i = (0..=last).map(|a| i[place(a)]).collect()),
            )
        }
        3 if last > 0 && axis != last => {
            let shift = rng.usize(..3);
            let count = len.min(shape.remove(last).saturating_sub(shift));
            shape.remove(axis);
            shape.push(count);
            let unfold = |i: &mut Vec<usize>| {
                let k = i.pop().unwrap();
                i.insert(axis, k);
                i.push(k + shift);
            };
            (layout.diagonal(shift, axis, -1), model.pull(shape, unfold))
        }
        4 if last < 5 => {
            let size = rng.usize(..=len);
            let step = rng.usize(1..3);
            shape[axis] = (len - size) / step + 1;
            shape.push(size);
            let slide = |i: &mut Vec<usize>| i[axis] = i.pop().unwrap() + i[axis] * step;
            (layout.windows(axis, size, step), model.pull(shape, slide))
        }
        5 if last < 5 => {
            shape.insert(axis, 2);
            let layout = layout.unsqueeze(axis).unwrap().broadcast_to(&shape);
            (layout, model.pull(shape, |i| _ = i.remove(axis)))
        }
        6 if shape[last].is_multiple_of(2) => {
            shape[last] /= 2;
            shape.push(2);
            (layout.tiles([2]), model.pull(shape, |i| i[last] = i.pop().unwrap() + 2 * i[last]))
        }
        7 => {
            let factor = (2..=len).find(|&factor| len.is_multiple_of(factor)).unwrap_or(1);
            shape[axis] /= factor;
            shape[other] *= factor;
            shape.retain(|&len| len != 1 || rng.bool());
            let reshaped = Model { shape, offsets: model.offsets.clone() };
            let view = layout.clone().reshape(&reshaped.shape);
            assert_eq!(view.is_ok(), reshaped.is_strided(), "{layout:?} to {:?}", reshaped.shape);
            if view.is_ok() { (view, reshaped) } else { (Ok(layout), model) }
        }
        _ => (layout.flip(axis), model.pull(shape, |i| i[axis] = len - 1 - i[axis])),
    };
    (layout.unwrap(), model)
}

#[test]
fn chains_match_the_model() {
    for seed in 0..if cfg!(miri) { 3 } else { 1500 } {
        let rng = &mut Rng::with_seed(seed);
        let shape: Vec<_> = (0..rng.usize(..5)).map(|_| rng.usize(1..7)).collect();
        let mut layout = Layout::row_major(&shape).unwrap();
        let mut model = Model { offsets: (0..layout.len()).collect(), shape };
        for _ in 0..6 {
            (layout, model) = step(rng, layout, model);
            assert_eq!(layout.shape(), model.shape, "seed {seed}");
            assert!(layout.offsets().eq(model.offsets.iter().copied()), "seed {seed}");
            assert!(layout.fused().offsets().eq(layout.offsets()));

            let mut rest = layout.offsets();
            let skipped = rest.by_ref().take(rng.usize(..9)).count();
            assert_eq!(rest.len(), model.offsets.len() - skipped);
            let mut folded = Vec::new();
            rest.for_each(|offset| folded.push(offset));
            assert_eq!(folded, model.offsets[skipped..]);

            let distinct: HashSet<_> = model.offsets.iter().copied().collect();
            assert_eq!(layout.may_overlap(), distinct.len() < layout.len(), "{layout:?}");
            let low = distinct.iter().min();
            let high = distinct.iter().max();
            assert_eq!(layout.span(), *low.unwrap_or(&0)..high.map_or(0, |high| high + 1));
            for offset in layout.span().take(40) {
                let found = layout.index_of(offset).and_then(|index| layout.offset_of(index));
                assert_eq!(found.ok(), distinct.get(&offset).copied());
            }
        }
    }
}

//! Copies within a budget, with random shapes, patterns and chunks, against the copy in memory.

use std::collections::HashMap;
use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use fastrand::Rng;
use restride_files::chunked::{BoxBytes, Description, Destination, Options, Plan, Source};
use restride_files::tensor::copy::Conversion;
use restride_files::tensor::dtype::DType;
use restride_files::tensor::layout::{Layout, LayoutOps, Order, Rearrangement};
use restride_files::tensor::*;

/// An array in memory that counts how often each chunk is touched.
struct Counted {
    tensor: DynTensor,
    order: Order,
    chunks: Option<Vec<usize>>,
    touches: HashMap<Vec<usize>, usize>,
}

impl Counted {
    fn new(rng: &mut Rng, tensor: DynTensor) -> Self {
        let chunks = tensor
            .shape()
            .iter()
            .map(|&len| rng.usize(1..len + 2).min(rng.usize(1..len + 2)))
            .collect();
        let order = if rng.u8(..4) == 0 { Order::ColumnMajor } else { Order::RowMajor };
        Self {
            tensor,
            order,
            chunks: Some(chunks).filter(|_| rng.u8(..4) > 0),
            touches: HashMap::new(),
        }
    }

    fn description(&self) -> Description {
        let flat = Description::new(self.tensor.layout().packed(self.order), self.tensor.dtype());
        self.chunks.iter().fold(flat, Description::with_chunks)
    }

    /// Counts a box, and gives the layout of its bytes.
    fn touch(&mut self, ranges: &[Range<usize>]) -> Result<Layout> {
        let layout = Layout::contiguous(Vec::from_iter(ranges.iter().map(Range::len)), self.order)?;
        let chunk_of = |index: &[usize]| {
            let chunk = |axis: usize| self.chunks.as_ref().map_or(1, |chunks| chunks[axis]);
            Vec::from_iter(
                (0..ranges.len()).map(|axis| (ranges[axis].start + index[axis]) / chunk(axis)),
            )
        };
        for chunk in std::collections::HashSet::<Vec<_>>::from_iter(
            layout.indices().map(|index| chunk_of(&index)),
        ) {
            *self.touches.entry(chunk).or_default() += 1;
        }
        Ok(layout)
    }
}

fn part<V: LayoutOps>(view: V, ranges: &[Range<usize>]) -> Result<V> {
    Ok(ranges
        .iter()
        .enumerate()
        .try_fold(view, |view, (axis, range)| view.slice_axis(axis, range.clone()))?)
}

impl Source for Counted {
    fn read(&mut self, ranges: &[Range<usize>], bytes: &mut BoxBytes<'_>) -> Result<()> {
        let layout = self.touch(ranges)?;
        assert_eq!(bytes.len(), layout.len() * self.tensor.dtype().size());
        DynViewMut::from_bytes(bytes, layout, self.tensor.dtype(), Default::default())?
            .copy_from(&part(self.tensor.view(), ranges)?)
    }
}

impl Destination for Counted {
    fn write(&mut self, ranges: &[Range<usize>], bytes: &BoxBytes<'_>) -> Result<()> {
        let src = DynView::from_bytes(
            bytes,
            self.touch(ranges)?,
            self.tensor.dtype(),
            Default::default(),
        )?;
        part(self.tensor.view_mut()?, ranges)?.copy_from(&src)
    }
}

/// Some axes in random groups, as one side of a pattern and as a shape.
fn grouped(rng: &mut Rng, axes: &[(&str, usize)]) -> (String, Vec<usize>) {
    let groups = Vec::from_iter(axes.chunk_by(|_, _| rng.u8(..3) == 0));
    let names = |group: &&[(&str, usize)]| {
        format!("({}) ", Vec::from_iter(group.iter().map(|axis| axis.0)).join(" "))
    };
    (
        groups.iter().map(names).collect(),
        groups.iter().map(|group| group.iter().map(|axis| axis.1).product()).collect(),
    )
}

/// Gives the number of passes, or 0 if the budget was refused.
fn check(seed: u64) -> Result<usize> {
    let rng = &mut Rng::with_seed(seed);
    let mut axes =
        Vec::from_iter(["a", "b", "c", "d"].into_iter().take(rng.usize(..5)).map(|name| (name, 0)));
    axes.iter_mut().for_each(|axis| axis.1 = rng.usize(1..9));
    let (left, shape) = grouped(rng, &axes);
    let repeats = rng.u8(..6) == 0;
    axes.extend(repeats.then_some(("r", 3)));
    rng.shuffle(&mut axes);
    let pattern = format!("{left}-> {}", grouped(rng, &axes).0);
    let rearrangement = Rearrangement::new(&pattern, &axes, &shape)?;

    let [from, to] = [(); 2].map(|()| [DType::I16, DType::F32, DType::F64][rng.usize(..3)]);
    let len = shape.iter().product::<usize>();
    let src = Tensor::arange(0, len as i32, 1)?.reshape(&shape)?.cast_to(from)?;
    let mut options = Options::new(rng.usize(16..16 * len + 17) >> rng.u8(..3));
    options.may_overlap = rng.u8(..8) == 0;
    if let Some(&count) = rearrangement.shape().first().filter(|_| rng.bool()) {
        options.conversion =
            Conversion::affine_along(0, vec![2; count], Vec::from_iter(0..count as i32));
    }
    let expected = rearrange_to(&src, &pattern, &axes, to, &options.conversion)?;
    let mut source = Counted::new(rng, src);
    let mut destination = Counted::new(rng, DynTensor::zeros(expected.shape(), to)?);
    let plan = match Plan::new(
        &source.description(),
        &destination.description(),
        &rearrangement,
        &options,
    ) {
        Err(Error::Budget { budget, needed }) if needed > budget => {
            options.memory = needed;
            return Plan::new(
                &source.description(),
                &destination.description(),
                &rearrangement,
                &options,
            )
            .map(|_| 0);
        }
        plan => plan?,
    };
    let context = format!(
        "seed {seed}: {pattern} of {shape:?}, {:?} to {:?}: {plan}",
        source.chunks, destination.chunks
    );
    assert!(
        plan.memory() <= options.memory && (plan.passes() == 2 || !options.may_overlap),
        "{context}"
    );
    let mut reports = Vec::new();
    plan.run(&mut source, &mut destination, &mut |done, total| {
        reports.push([done, total]);
        Continue(())
    })?;
    assert!(destination.tensor.to_vec_as::<f64>()? == expected.to_vec_as::<f64>()?, "{context}");
    assert!(
        reports.is_sorted() && reports.last() == Some(&[(expected.len() * to.size()) as u64; 2]),
        "{context}"
    );
    if !context.contains("cut some chunks") {
        assert!(destination.touches.values().all(|&count| count == 1), "{context}");
        assert!(repeats || source.touches.values().all(|&count| count == 1), "{context}");
    }
    Ok(plan.passes())
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn every_chunk_is_moved_once_within_the_budget() -> Result<()> {
    let mut counts = [0; 3];
    for seed in 0..400 {
        counts[check(seed)?] += 1;
    }
    assert!(counts.iter().all(|&count| count > 20), "refused, one pass and two: {counts:?}");
    Ok(())
}

fn plan_of(shape: [usize; 3], chunks: [Option<[usize; 3]>; 2], memory: usize) -> Result<Plan> {
    let reversal = Rearrangement::new("z y x -> x y z", &[], &shape)?;
    let [from, to] =
        [(&shape[..], chunks[0]), (reversal.shape(), chunks[1])].map(|(shape, chunks)| {
            let flat = Description::new(Layout::row_major(shape).unwrap(), DType::F32);
            chunks.iter().fold(flat, Description::with_chunks)
        });
    Plan::new(&from, &to, &reversal, &Options::new(memory))
}

#[test]
fn plans_take_the_fewest_passes_that_fit() -> Result<()> {
    let planes = Some([1, 1024, 1024]);
    let printed = |chunks| plan_of([1024; 3], chunks, 256 << 20).unwrap().to_string();
    assert_eq!(printed([None; 2]), "1 pass: 64 boxes of [1024, 16, 1024], in 256.0 MiB of memory");
    assert!(printed([planes, Some([256, 256, 4])]).starts_with("1 pass"));
    assert!(printed([planes, Some([16, 16, 1024])]).starts_with("2 passes"));
    let refusal = plan_of([1024; 3], [planes, None], 1 << 20).unwrap_err().to_string();
    assert!(refusal.contains("1048576 bytes") && refusal.contains("8388608"), "{refusal}");
    Ok(())
}

#[test]
fn a_stop_in_the_first_of_two_passes_writes_nothing() -> Result<()> {
    let rng = &mut Rng::with_seed(0);
    let [mut source, mut destination] = [1, 0].map(|value| Counted {
        chunks: Some(vec![1, 4, 4]),
        ..Counted::new(rng, Tensor::full([4; 3], value as f32).unwrap().into())
    });
    let plan = plan_of([4; 3], [Some([1, 4, 4]); 2], 128)?;
    let result = plan.run(&mut source, &mut destination, &mut |done, total| {
        if done < total / 4 { Continue(()) } else { Break(()) }
    });
    assert!(
        matches!(result, Err(Error::Cancelled))
            && !source.touches.is_empty()
            && destination.touches.is_empty()
    );
    Ok(())
}

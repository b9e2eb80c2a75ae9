//! The proof that a schedule does its task, and touches nothing else.
//!
//! It looks only at what the runner is given, and trusts nothing about how that was chosen.
//! Debug builds, and so all tests, check every schedule.

use super::footprint::Footprint;
use super::grid::Grid;
use super::kernel::{Form, Kernel, Shuffle, Transpose};
use super::loops::{Band, LONGEST_PATTERN, Loops, StridedKernel};
use super::shuffle::{MOST_EVEN, MOST_LOADS};
use super::tables::{Run, Strip, Tables};
use super::task::Task;
use super::tiles::{Stores, Tiles};
use crate::hardware::{LANE, LINE};
use crate::request::nest::{Axes, Axis, Nest, Offset, count, offsets};
use crate::tier::Tier;

/// The condition that does not hold.
pub type Verdict = Result<(), &'static str>;

macro_rules! require {
    ($($condition:expr),+ $(,)?) => {$(
        if !$condition {
            return Err(stringify!($condition));
        }
    )+};
}

/// Whether loops over cells of `cell` bytes reach each element of the nest once, and no other.
fn covers(nest: &Nest, cell: usize, start: Offset, axes: Axes) -> Verdict {
    let own = Nest { cell, axes: Axes::new(), ..*nest }.with_loops(start, axes);
    require!(cell.is_multiple_of(nest.sizes.src));
    require!(own == nest.with_loops(nest.start, nest.axes.iter().copied()));
    Ok(())
}

fn continues(inner: Axis, outer: Axis) -> bool {
    outer.dst == inner.dst_end() && Some(outer.src) == inner.src.checked_mul(inner.len as isize)
}

/// Whether a peel and the body after it make up the nest: they differ from it along one axis alone.
pub fn peel(peel: &Nest, body: &Nest, nest: &Nest) -> Verdict {
    let mut changed = (0..nest.axes.len()).filter(|&i| body.axes[i] != nest.axes[i]);
    let (Some(own), None) = (changed.next(), changed.next()) else { return Err("one axis is cut") };
    let mut axes = nest.axes.clone();
    axes[own].len -= body.axes[own].len;
    require!(
        Axis { len: nest.axes[own].len, ..body.axes[own] } == nest.axes[own],
        body.start == nest.start.moved(axes[own], axes[own].len as isize),
    );
    covers(peel, nest.cell, nest.start, axes)
}

/// Whether the boxes of a grid partition the nest.
pub fn grid(grid: &Grid, cell: usize, nest: &Nest) -> Verdict {
    let mut shape = grid.shape.clone();
    let mut walk = grid.walk.clone();
    for (number, outer) in walk.iter_mut().enumerate() {
        let edge = grid.edges.iter().find(|edge| edge.walk == number);
        let cut = shape.iter().position(|&axis| continues(axis, *outer));
        require!(edge.is_none_or(|edge| Some(edge.axis) == cut && edge.len > 0));
        if let Some(axis) = cut.map(|cut| &mut shape[cut]) {
            axis.len = axis.len * (outer.len - 1) + edge.map_or(axis.len, |edge| edge.len);
            *outer = Axis::ONCE;
        }
    }
    covers(nest, cell, grid.start, shape.into_iter().chain(walk).collect())
}

fn is_available(tier: Tier, task: &Task<'_>) -> bool {
    task.tier.and_narrower().any(|available| available == tier)
}

pub fn loops(loops: &Loops, task: &Task<'_>) -> Verdict {
    let Loops { tier, cell, start, .. } = *loops;
    let mut axes = loops.axes.clone();
    require!(is_available(tier, task));
    match &loops.kernel {
        StridedKernel::Cells | StridedKernel::Runs => {}
        StridedKernel::Fill => {
            require!(axes[0].src == 0, axes[0].dst == cell as isize, cell <= LONGEST_PATTERN);
            require!(axes[0].len * cell >= 2 * LANE);
        }
        &StridedKernel::Matrix { strip, band, .. } => {
            require!(strip > 0);
            require!(matches!(cell, 1 | 2 | 4 | 8), tier == tier.narrow());
            require!(axes[0].dst == cell as isize, axes[0].len * cell >= tier.lanes() * LANE);
            let band = if band == Band::Line { LINE } else { LANE };
            require!(axes[1].src == cell as isize, axes[1].len * cell >= band);
        }
        StridedKernel::Channels(kernel) => {
            // The kernel's cell is a pixel: the nest's cell, and as many of its first axes as it takes.
            let pixel = task.nest.axes.iter().take_while(|axis| axis.dst < cell as isize);
            let pixel = Axes::from_iter(pixel.copied());
            require!(
                kernel.even,
                cell == task.nest.cell * count(&pixel),
                axes[0].dst == cell as isize
            );
            require!(
                pixel.iter().zip(&task.nest.axes[1..]).all(|(own, next)| next.dst == own.dst_end())
            );
            shuffle(kernel, &pixel, axes[0], &axes[1..2], task)?;
            require!(axes[0].len >= kernel.group * tier.narrow().lanes());
            axes.extend(pixel);
            return covers(task.nest, task.nest.cell, start, axes);
        }
    }
    if cell == 0 && task.nest.cell == 0 { Ok(()) } else { covers(task.nest, cell, start, axes) }
}

pub fn tiles(tiles: &Tiles, task: &Task<'_>) -> Verdict {
    grid(&tiles.grid, tiles.cell, task.nest)?;
    require!(
        tiles.tier == task.tier,
        tiles.tables.len() == tiles.grid.shape_count(),
        tiles.is_dense()
            || matches!(tiles.kernel, Kernel::Gather) && tiles.stores == Stores::Direct,
        tiles.stores != Stores::Streamed || tiles.may_stream_from_registers(),
    );
    if let Stores::Staged { slots: 0, .. } = tiles.stores {
        return Err("nothing would be fenced");
    }
    for (number, tables) in tiles.tables.iter().enumerate() {
        let shape = tiles.grid.shape(number);
        offsets_of(tiles, &shape, tables)?;
        strips(tiles, tables)?;
        let rows = tiles.roles.rows(&shape);
        match &tiles.kernel {
            Kernel::Run => {
                require!(
                    tiles.cell == 1,
                    rows.len() == 1,
                    tiles.roles.pixel == 0,
                    rows[0].src == 1
                );
            }
            Kernel::Gather => {
                require!(tiles.roles.pixel == 0, tables.rows.len() == tables.height);
            }
            Kernel::Transpose(kernel) => transpose(*kernel, tiles, &shape, tables, task)?,
            Kernel::Shuffle(kernel) => {
                let planes = tiles.roles.segment(&shape);
                shuffle(kernel, tiles.roles.pixel(&shape), rows[0], planes, task)?;
                require!(
                    tiles.cell == task.nest.cell,
                    kernel.group == 1 && !kernel.even || rows.len() == 1,
                    kernel.even || tables.rows.len() == tables.height,
                    tables.height >= kernel.group * tiles.tier.narrow().lanes(),
                    tables.strips.iter().all(|strip| strip.columns.len() % kernel.planes == 0),
                );
            }
        }
    }
    Ok(())
}

/// The tables are those of the shape, and a column runs evenly through the destination.
fn offsets_of(tiles: &Tiles, shape: &[Axis], tables: &Tables) -> Verdict {
    let rows = tiles.roles.rows(shape);
    let columns = tiles.roles.columns(shape);
    let column = &shape[..tiles.roles.pixel + tiles.roles.rows];
    require!(
        column[0].dst > 0,
        column.windows(2).all(|pair| pair[1].dst == pair[0].dst_end()),
        tiles.unit == tiles.cell * count(tiles.roles.pixel(shape)),
        tables.height == count(rows),
        tables.segment == count(tiles.roles.segment(shape)),
        tables.reads == offsets(columns, |axis| axis.src),
        tables.targets == offsets(columns, |axis| axis.dst),
    );
    if tables.rows.is_empty() {
        require!(rows.len() == 1, tables.farthest_row >= rows[0].src * (rows[0].len as isize - 1));
    } else {
        require!(tables.rows == offsets(rows, |axis| axis.src));
        require!(tables.rows.iter().all(|&row| row <= tables.farthest_row));
    }
    Ok(())
}

/// The strips partition the columns, keep to segments, fit the stages, and drain where they belong.
fn strips(tiles: &Tiles, tables: &Tables) -> Verdict {
    let segment = tables.segment;
    let column = tables.height * tiles.unit;
    let mut done = 0;
    for Strip { columns, runs } in &tables.strips {
        let within = columns.start / segment == (columns.end - 1) / segment;
        let whole = columns.start % segment == 0 && columns.end % segment == 0;
        require!(columns.start == done, within || whole);
        done = columns.end;
        if tiles.is_staged() {
            require!(columns.len() <= tables.staged.len());
            require!(columns.len() * tables.height * tiles.unit <= tiles.strip_bytes);
            let runs = &tables.runs[runs.clone()];
            let places = |run: &Run| (run.at..run.at + run.len as isize).step_by(column);
            require!(
                runs.iter().all(|run| (run.len as usize).is_multiple_of(column)),
                runs.iter().flat_map(places).eq(tables.targets[columns.clone()].iter().copied()),
            );
        }
    }
    let packed = |(i, &at): (usize, &isize)| at == (i * tables.height * tiles.unit) as isize;
    let is_lines = |run: &Run| (run.at as usize | run.len as usize).is_multiple_of(LINE);
    require!(
        done == tables.reads.len(),
        tables.staged.is_empty() != tiles.is_staged(),
        tables.staged.iter().enumerate().all(packed),
        !tables.whole_lines || tables.runs.iter().all(is_lines),
    );
    Ok(())
}

fn transpose(
    kernel: Transpose,
    tiles: &Tiles,
    shape: &[Axis],
    tables: &Tables,
    task: &Task<'_>,
) -> Verdict {
    let Transpose { form, tier, cell, step } = kernel;
    let least = kernel.least(task.gaps_readable);
    let segment = offsets(tiles.roles.segment(shape), |axis| axis.src);
    require!(
        is_available(tier, task),
        cell == tiles.cell && tiles.roles.pixel == 0 && tables.rows.len() == tables.height,
        LANE.is_multiple_of(cell) || matches!((cell, form), (3 | 6, Form::Tall)),
        task.gaps_readable || step == 1 && cell.is_power_of_two(),
        cell.is_power_of_two() || tier.shuffles(),
        form != Form::Wide || cell <= 4,
        step == 1 || step > 1 && form != Form::Square,
        segment.iter().enumerate().all(|(i, &at)| at == (i * step * cell) as isize),
        tables.height >= least[0],
        tables.strips.iter().all(|strip| strip.columns.len().min(tables.segment) >= least[1]),
    );
    Ok(())
}

/// Each group of `rows` is moved by the kernel's windows.
fn shuffle(
    kernel: &Shuffle,
    pixel: &[Axis],
    rows: Axis,
    planes: &[Axis],
    task: &Task<'_>,
) -> Verdict {
    let bytes = kernel.group * task.nest.cell * count(pixel);
    let windows = || kernel.loads.iter().chain(&kernel.stores);
    require!(
        task.tier.shuffles(),
        (1..=MOST_LOADS).contains(&kernel.loads.len()),
        kernel.picks.len() == kernel.loads.len() * kernel.stores.len(),
        planes.len() <= 1 && kernel.planes == count(planes),
        windows().all(|window| window.len <= LANE),
    );
    if kernel.even {
        require!(
            kernel.loads.len().max(kernel.stores.len()) <= MOST_EVEN,
            kernel.overhang.is_none(),
            windows().all(|window| window.len == LANE),
            kernel.stores.is_sorted_by_key(|store| (store.plane, store.at)),
        );
    }

    // Every byte of the group is stored, from the right place, and nothing else is.
    let mut group = Axes::from_slice(&[Axis { len: task.nest.cell, src: 1, dst: 1 }]);
    group.extend_from_slice(pixel);
    group.push(Axis { len: kernel.group, ..rows });
    group.extend_from_slice(planes);
    let origins = offsets(&group, |axis| axis.src);
    let mut stored = vec![false; origins.len()];
    for (number, store) in kernel.stores.iter().enumerate() {
        require!(
            store.plane < kernel.planes,
            store.at >= 0,
            store.at as usize + store.len <= bytes
        );
        for byte in 0..store.len {
            let place = store.plane * bytes + store.at as usize + byte;
            let origin = origins[place];
            require!(kernel.origin(number, byte) == Some(origin));
            stored[place] = true;
        }
    }
    require!(stored.iter().all(|&stored| stored));

    // A load keeps to the group's own bytes, or its span, or else has declared its overhang.
    let span = Footprint::source(group, 1, usize::MAX);
    for load in &kernel.loads {
        let end = load.at + LANE as isize;
        let limit = kernel.overhang.unwrap_or(span.start + span.run as isize);
        require!(load.at >= span.start, end <= limit);
        require!(task.gaps_readable || (load.at..end).all(|byte| origins.contains(&byte)));
    }
    Ok(())
}

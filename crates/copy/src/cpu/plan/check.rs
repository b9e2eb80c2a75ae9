//! The proof that a schedule does its task, and touches nothing else.
//!
//! It looks only at what the runner is given, and trusts nothing about how that was chosen.
//! Debug builds, and so all tests, check every schedule.

use super::footprint::Footprint;
use super::grid::Grid;
use super::kernel::{Form, Kernel, Shuffle, Transpose};
use super::loops::Loops;
use super::shuffle::{MOST_EVEN, MOST_LOADS};
use super::tables::{Run, Strip, Tables};
use super::task::Task;
use super::tiles::{Stores, Tiles};
use crate::cpu::machine::{LANE, LINE};
use crate::nest::{Axes, Axis, Nest, Offset, count, offsets};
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

/// Whether a rim and the body after it make up the nest: they differ from it along one axis alone.
pub fn rim(rim: &Nest, body: &Nest, nest: &Nest) -> Verdict {
    let mut changed = (0..nest.axes.len()).filter(|&i| body.axes[i] != nest.axes[i]);
    let (Some(own), None) = (changed.next(), changed.next()) else { return Err("one axis is cut") };
    let mut axes = nest.axes.clone();
    axes[own].len -= body.axes[own].len;
    require!(
        Axis { len: nest.axes[own].len, ..body.axes[own] } == nest.axes[own],
        body.start == nest.start.moved(axes[own], axes[own].len as isize),
    );
    covers(rim, nest.cell, nest.start, axes)
}

/// Whether the boxes of a grid partition the nest.
pub fn grid(grid: &Grid, cell: usize, nest: &Nest) -> Verdict {
    let (mut shape, mut walk) = (grid.shape.clone(), grid.walk.clone());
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
    task.terms.machine.tier.and_narrower().any(|available| available == tier)
}

pub fn loops(loops: &Loops, task: &Task<'_>) -> Verdict {
    require!(loops.sizes == task.nest.sizes, !task.terms.in_order || loops.axes == task.nest.axes);
    if let Some(tier) = loops.transpose {
        let (down, across, cell) = (loops.axes[0], loops.axes[1], loops.cell);
        require!(is_available(tier, task), !task.terms.converts, matches!(cell, 1 | 2 | 4 | 8));
        require!(down.dst == cell as isize, across.src == cell as isize);
        require!(down.len.min(across.len) * cell >= tier.lanes() * LANE);
    }
    match loops.cell {
        0 if task.nest.cell == 0 => Ok(()),
        cell => covers(task.nest, cell, loops.start, loops.axes.clone()),
    }
}

pub fn tiles(tiles: &Tiles, task: &Task<'_>) -> Verdict {
    grid(&tiles.grid, tiles.cell, task.nest)?;
    let is_run = matches!(tiles.kernel, Kernel::Run);
    require!(
        tiles.tier == task.terms.machine.tier,
        tiles.sizes == task.nest.sizes,
        tiles.converts_after == (task.terms.converts && !is_run),
        tiles.tables.len() == tiles.grid.shape_count(),
        !tiles.packs || tiles.stores == Stores::Through && tiles.may_pack(),
        tiles.packed_bytes() < 1 << 20,
    );
    match tiles.stores {
        Stores::Direct if !tiles.is_dense() => {
            require!(matches!(tiles.kernel, Kernel::Gather), !task.terms.converts);
        }
        Stores::Scattered => {}
        Stores::Through => {
            require!(tiles.may_stream_through());
        }
        Stores::Streamed { slots: 0, .. } => return Err("nothing would be fenced"),
        _ => {
            require!(tiles.is_dense());
        }
    }
    for (number, tables) in tiles.tables.iter().enumerate() {
        let shape = tiles.grid.shape(number);
        offsets_of(tiles, &shape, tables)?;
        strips(tiles, tables)?;
        let rows = tiles.roles.rows(&shape);
        match &tiles.kernel {
            Kernel::Run => {
                require!(task.terms.converts || tiles.cell == 1);
                require!(
                    rows.len() == 1,
                    tiles.roles.pixel == 0,
                    rows[0].src == tiles.cell as isize
                );
            }
            Kernel::Splat => {
                require!(rows.len() == 1, tiles.roles.pixel == 0, rows[0].src == 0);
                require!(LANE.is_multiple_of(tiles.cell));
            }
            Kernel::Gather => {
                require!(tiles.roles.pixel == 0, tables.rows.len() == tables.height);
            }
            Kernel::Transpose(kernel) => transpose(*kernel, tiles, &shape, tables, task)?,
            Kernel::Shuffle(kernel) => shuffle(kernel, tiles, &shape, tables, task)?,
        }
    }
    Ok(())
}

/// The tables are those of the shape, and a column runs evenly through the destination.
fn offsets_of(tiles: &Tiles, shape: &[Axis], tables: &Tables) -> Verdict {
    let (rows, columns) = (tiles.roles.rows(shape), tiles.roles.columns(shape));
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
    let column = tables.height * tiles.sizes.converted(tiles.unit);
    let mut done = 0;
    for Strip { columns, runs } in &tables.strips {
        let within = columns.start / segment == (columns.end - 1) / segment;
        let whole = columns.start % segment == 0 && columns.end % segment == 0;
        require!(columns.start == done, within || whole);
        done = columns.end;
        if tiles.is_staged() {
            require!(columns.len() <= tables.staged.len());
            require!(columns.len() * tables.height * tiles.unit <= tiles.strip_bytes);
        }
        if tiles.drains() {
            let runs = &tables.runs[runs.clone()];
            let places = |run: &Run| (run.at..run.at + run.len as isize).step_by(column);
            require!(
                runs.iter().all(|run| (run.len as usize).is_multiple_of(column)),
                runs.iter().flat_map(places).eq(tables.targets[columns.clone()].iter().copied()),
                tiles.is_dense() || runs.len() == columns.len(),
            );
        }
    }
    let packed =
        |(i, &at): (usize, &isize)| at == (i * tables.height * tiles.staged_unit()) as isize;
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
    let least = kernel.least(task.terms.gaps_readable);
    let segment = offsets(tiles.roles.segment(shape), |axis| axis.src);
    require!(
        is_available(tier, task),
        cell == tiles.cell && tiles.roles.pixel == 0 && tables.rows.len() == tables.height,
        LANE.is_multiple_of(cell) || matches!((cell, form), (3 | 6, Form::Tall)),
        task.terms.gaps_readable || step == 1 && cell.is_power_of_two(),
        cell.is_power_of_two() || tier.shuffles(),
        form != Form::Wide || cell <= 4,
        step == 1 || step > 1 && form != Form::Square,
        segment.iter().enumerate().all(|(i, &at)| at == (i * step * cell) as isize),
        tables.height >= least[0],
        tables.strips.iter().all(|strip| strip.columns.len().min(tables.segment) >= least[1]),
    );
    Ok(())
}

fn shuffle(
    kernel: &Shuffle,
    tiles: &Tiles,
    shape: &[Axis],
    tables: &Tables,
    task: &Task<'_>,
) -> Verdict {
    let lanes = if kernel.word.is_some() { 1 } else { tiles.tier.lanes() };
    let window = if kernel.word.is_some() { LINE } else { LANE };
    let bytes = kernel.group * tiles.unit;
    require!(
        kernel.word.is_none_or(|word| task
            .terms
            .machine
            .permutes
            .is_some_and(|least| least <= word)),
        tiles.tier.shuffles(),
        kernel.word.is_none()
            || matches!(kernel.word, Some(1 | 2 | 4)) && kernel.overhang.is_none(),
        kernel.word.is_some()
            || kernel.picks.iter().all(|pick| pick.indices[LANE..] == pick.indices[..LINE - LANE]),
        (1..=MOST_LOADS).contains(&kernel.loads.len()),
        kernel.picks.len() == kernel.loads.len() * kernel.stores.len(),
        kernel.planes == tables.segment,
        kernel.group == 1 && !kernel.even || tiles.roles.rows == 1,
        kernel.even || tables.rows.len() == tables.height,
        tables.height >= kernel.group * lanes,
        tables.strips.iter().all(|strip| strip.columns.len() % kernel.planes == 0),
    );
    let windows = || kernel.loads.iter().chain(&kernel.stores);
    require!(windows().all(|w| w.len <= window && w.mask == u64::MAX >> (LINE - w.len)));

    if kernel.even {
        require!(
            kernel.loads.len().max(kernel.stores.len()) <= MOST_EVEN,
            kernel.overhang.is_none()
        );
        require!(kernel.word.is_some() || windows().all(|window| window.len == LANE));
    }

    // Every byte of the group is stored, from the right place, and nothing else is.
    let mut group = Axes::from_slice(&[Axis { len: tiles.cell, src: 1, dst: 1 }]);
    group.extend_from_slice(tiles.roles.pixel(shape));
    group.push(Axis { len: kernel.group, ..tiles.roles.rows(shape)[0] });
    group.extend_from_slice(tiles.roles.segment(shape));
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
        let end = load.at + if kernel.word.is_some() { load.len } else { LANE } as isize;
        let limit = kernel.overhang.unwrap_or(span.start + span.run as isize);
        require!(load.at >= span.start, end <= limit);
        require!(task.terms.gaps_readable || (load.at..end).all(|byte| origins.contains(&byte)));
    }
    Ok(())
}

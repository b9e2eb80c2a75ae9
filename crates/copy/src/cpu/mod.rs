//! The CPU engine. `docs/copy.md` explains it.
//!
//! # Invariants
//!
//! - **C1.** Whoever runs a [`Job`] promises that the source elements of its nest are readable,
//!   with their whole span if the job was told so, that the destination elements are writable and
//!   distinct, and that no destination element is a source element.
//! - **C2.** Every tier in a job came from a [`Tuning`], or is narrower than one that did, so the
//!   processor supports it.
//! - **C3.** Tiles partition the nest, so threads that take different tiles write different bytes.

mod blocks;
mod cache;
mod carry;
mod cells;
mod convert;
mod drain;
mod indexed;
mod kernels;
mod loops;
mod matrix;
mod output;
mod pieces;
mod pipeline;
mod prefetch;
mod simd;
mod stage;
mod tables;
mod task;
mod threads;
mod tile;
mod tiling;

use std::fmt;

use restride_dtype::DType;
use restride_layout::Layout;

pub use self::cache::last_level_cache;
use self::convert::Converter;
pub use self::convert::check_values;
pub use self::indexed::run_indexed;
use self::loops::Loops;
use self::output::Output;
use self::pieces::Pieces;
use self::pipeline::Pipeline;
use self::simd::LINE;
use self::task::Task;
use crate::nest::Nest;
use crate::{Conversion, CopyError, Result, Tuning};

/// A planned copy. It holds no addresses.
#[derive(Clone, Debug)]
pub struct Job {
    nest: Nest,
    converter: Option<Converter>,
    route: Route,
}

#[derive(Clone, Debug)]
enum Route {
    /// Straight from source to destination, with nothing to set up.
    Loops(Loops),
    /// Tile by tile, with reading, rearranging and writing overlapped.
    Pipeline(Box<Pipeline>),
    /// The first pipeline if the destination starts on a cache line, and otherwise the second.
    ByAlignment([Box<Pipeline>; 2]),
}

impl Route {
    /// A route through the pipeline, unless that costs more than `limit`.
    fn tiled(
        nest: &Nest,
        gaps_readable: bool,
        converter: Option<&Converter>,
        traffic: usize,
        tuning: Tuning,
        limit: f32,
    ) -> Option<Self> {
        let task = Task {
            nest,
            // A source with no gaps has none to keep out of.
            gaps_readable: gaps_readable
                || Pieces::new(nest.axes.clone(), nest.cell, 0).rest.is_empty(),
            tier: tuning.tier,
            far: traffic >= tuning.stream_threshold,
            limit,
            aligned: true,
            converter,
        };
        let threads = (traffic / tuning.bytes_per_thread).clamp(1, tuning.max_threads);
        let pipeline = Pipeline::new(&task, threads)?;
        if !pipeline.needs_alignment() {
            return Some(Self::Pipeline(pipeline));
        }
        let unaligned =
            Pipeline::new(&Task { aligned: false, limit: f32::INFINITY, ..task }, threads)?;
        Some(Self::ByAlignment([pipeline, unaligned]))
    }
}

/// Checks that the span of a layout, in elements of `size` bytes, leaves room for arithmetic.
pub fn check_span(layout: &Layout, size: usize) -> Result<()> {
    let elements = layout.span().end;
    match elements.checked_mul(size) {
        Some(bytes) if bytes <= isize::MAX as usize >> (usize::BITS / 16 - 2) => Ok(()),
        _ => Err(CopyError::TooLarge { elements, size }),
    }
}

impl Job {
    /// Plans to move elements of `size` bytes. Both layouts must fit in memory at that size.
    #[inline]
    pub fn moving(src: &Layout, gaps_readable: bool, dst: &Layout, size: usize) -> Result<Self> {
        Ok(Self::new(Nest::new(src, dst, size)?, gaps_readable, None, Tuning::current()))
    }

    /// Plans to convert elements. A conversion that varies along an axis needs a nested `dst`.
    pub fn converting(
        src: &Layout,
        from: DType,
        gaps_readable: bool,
        dst: &Layout,
        to: DType,
        conversion: &Conversion,
    ) -> Result<Self> {
        let affine = conversion.resolve(from, to, dst)?;
        if from.size() > to.size() {
            check_span(dst, from.size())?;
        }
        let (nest, tuning) = (Nest::new(src, dst, from.size())?, Tuning::current());
        let converts = nest.cell != 0 && (from != to || affine.is_some());
        let converter =
            converts.then(|| Converter::new(from, to, affine, dst, tuning.tier)).flatten();
        Ok(Self::new(nest, gaps_readable, converter, tuning))
    }

    #[inline]
    fn new(nest: Nest, gaps_readable: bool, converter: Option<Converter>, tuning: Tuning) -> Self {
        let loops = Loops::new(&nest, converter.as_ref(), tuning.tier);
        let bytes = nest.bytes();
        let traffic =
            bytes + converter.as_ref().map_or(bytes, |c| c.converted(bytes as isize) as usize);
        let threaded = tuning.max_threads > 1 && traffic / 2 >= tuning.bytes_per_thread;
        let large = threaded || traffic >= tuning.stream_threshold;
        let route = match bytes > 0 && (large || !loops.suffices(&nest)) {
            true => Route::tiled(
                &nest,
                gaps_readable,
                converter.as_ref(),
                traffic,
                tuning,
                loops.cost(&nest, traffic >= tuning.stream_threshold),
            ),
            false => None,
        };
        Self { nest, converter, route: route.unwrap_or(Route::Loops(loops)) }
    }

    /// # Safety
    /// C1, for the layouts that the job was planned with.
    #[inline]
    pub unsafe fn run(&self, src: *const u8, dst: *mut u8) {
        let output = Output { base: dst, converter: self.converter.as_ref() };
        // SAFETY: C1 is passed on.
        unsafe {
            match &self.route {
                Route::Loops(loops) => loops.run(&self.nest, src, output),
                Route::Pipeline(pipeline) => pipeline.run(src, output),
                Route::ByAlignment(pipelines) => {
                    let aligned = output.at(self.nest.start.dst).addr().is_multiple_of(LINE);
                    pipelines[usize::from(!aligned)].run(src, output);
                }
            }
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "nest     {}", self.nest)?;
        if let Some(converter) = &self.converter {
            writeln!(f, "convert  {converter}")?;
        }
        match &self.route {
            Route::Loops(loops) => loops.fmt(f),
            Route::Pipeline(pipeline) | Route::ByAlignment([pipeline, _]) => pipeline.fmt(f),
        }
    }
}

#[cfg(all(test, target_arch = "x86_64", not(miri)))]
mod snapshots;

//! What fresh memory costs, and whether speed holds up as tensors grow.

use std::hint::black_box;
use std::sync::Arc;

use anyhow::{Result, ensure};
use restride::prelude::*;
use restride::storage::Pool;
use restride::{DType, Tuning};

use crate::case::Case;
use crate::race::{self, Data, MALLOC, ROUNDS, median, time};

fn allocation() -> Result<()> {
    let matrix =
        Tensor::from_fn([4096, 4096], |index| (index[0] ^ (3 * index[1])) as f32)?.transpose();
    let pool = Arc::new(Pool::new(1 << 30));
    let mut warm = matrix.to_tensor()?;
    ensure!(warm == matrix && matrix.to_tensor_in(pool.clone())? == matrix, "a copy is wrong");

    let mut times = [const { Vec::new() }; 3];
    for _ in 0..3 * ROUNDS {
        let mut out = warm.view_mut()?;
        times[0].push(time(|| out.copy_from(&matrix.view()).expect("the shapes agree")));
        times[1].push(time(|| drop(black_box(matrix.to_tensor()))));
        times[2].push(time(|| drop(black_box(matrix.to_tensor_in(pool.clone())))));
    }
    println!(
        "\n## A 64 MiB transpose into new memory\n\n| destination | ms | × warm |\n|---|--:|--:|"
    );
    let times = times.map(median);
    for (name, time) in ["warm", "new", "new, from a pool"].into_iter().zip(times) {
        println!("| {name} | {:.1} | {:.2} |", time * 1e3, time / times[0]);
    }
    Ok(())
}

fn growth() -> Result<()> {
    println!(
        "\n## Growth\n\n| f32 transpose | MiB | floor, GB/s | restride, GB/s | share |\n|---|--:|--:|--:|--:|"
    );
    for shape in [[4096, 4096], [10240, 16384]] {
        let case = Case::new(format!("{shape:?}"), [DType::F32; 2], &shape, &[], &[1, 0])?;
        let (floor, shares) = race::race(
            &case,
            &Data::new(&case)?,
            MALLOC,
            &[Some(race::restride(&case, Tuning::current()))],
        )?;
        let speed = case.floor_bytes() as f64 / floor / 1e9;
        let share = shares[0].unwrap_or(0.0);
        println!(
            "| {} | {} | {speed:.1} | {:.1} | {share:.2} |",
            case.name,
            case.floor_bytes() >> 20,
            speed * share
        );
    }
    Ok(())
}

pub fn run() -> Result<()> {
    Tuning::default().with_max_threads(1).scope(|| allocation().and_then(|()| growth()))
}

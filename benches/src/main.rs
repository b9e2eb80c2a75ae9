//! Runs the case tables beside `memcpy` and the peers. `cargo xtask bench` calls this.

mod case;
mod chart;
#[cfg(feature = "opencl")]
mod opencl;
mod peers;
mod race;
mod sizes;
mod table;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use restride::{Tier, Tuning};

use crate::case::Case;
use crate::table::{Row, Table};

const PEERS: std::ops::Range<usize> = 1..4;

#[derive(Default)]
struct Options {
    filter: String,
    /// Leaves out the peers and the other tunings, for quick looks while tuning.
    alone: bool,
    chart: Option<String>,
    device: usize,
}

impl Options {
    /// Calls `row` on the cases that pass the filter, showing progress.
    fn table(
        &self,
        contestants: Vec<&'static str>,
        cases: &[Case],
        mut row: impl FnMut(&Case) -> Result<Row>,
    ) -> Result<Table> {
        let cases: Vec<_> = cases
            .iter()
            .filter(|case| self.filter.split(',').any(|part| case.name.contains(part)))
            .collect();
        let progress = ProgressBar::new(cases.len() as u64);
        progress.set_style(ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}")?);
        let rows = progress.wrap_iter(cases.into_iter()).map(|case| {
            progress.set_message(case.name.clone());
            row(case)
        });
        let rows = rows.collect::<Result<_>>()?;
        progress.finish_and_clear();
        Ok(Table { contestants, rows })
    }

    fn race(&self, cases: &[Case], with_peers: bool) -> Result<Table> {
        let one = Tuning::default().with_max_threads(1);
        let avx2 = one.with_tier(Tier::Avx2).ok().filter(|_| one.tier() != Tier::Avx2);
        let variants = [("two threads", Some(one.with_max_threads(2))), ("AVX2 forced", avx2)];
        let variants: Vec<_> =
            variants.into_iter().filter_map(|(name, tuning)| Some((name, tuning?))).collect();
        let with_peers = with_peers && !self.alone;

        let mut names = vec!["restride"];
        if with_peers {
            names.extend(peers::NAMES.into_iter().chain(variants.iter().map(|variant| variant.0)));
        }
        self.table(names, cases, |case| {
            let mut contestants = vec![Some(race::restride(case, one))];
            if with_peers {
                contestants.extend(peers::all(case));
                contestants
                    .extend(variants.iter().map(|&(_, tuning)| Some(race::restride(case, tuning))));
            }
            let (floor, shares) = race::race(case, &contestants)?;
            Ok(Row { name: case.name.clone(), floor, shares })
        })
    }

    fn case_table(&self, title: &str, cases: &str) -> Result<Table> {
        let table = self.race(&case::parse(cases)?, true)?;
        if table.rows.is_empty() {
            return Ok(table);
        }
        println!("\n## {title}\n\n{table}");
        if !self.alone {
            if let Some((name, ratio)) = table.closest(0, PEERS) {
                println!("Closest to a peer: {name}, at {ratio:.2}× its speed.");
            }
            if let Some((name, ratio)) = table.closest(PEERS.end, 0..1) {
                println!(
                    "Least gain from a second thread: {name}, at {ratio:.2}× the speed of one."
                );
            }
        }
        Ok(table)
    }

    #[cfg(feature = "opencl")]
    fn opencl(&self) -> Result<()> {
        let (device, mut cases) =
            (restride::copy::opencl::Device::open(self.device)?, case::parse(case::WORKLOADS)?);
        cases.retain(|case| case.floor_bytes() > 4 << 20);
        let table =
            self.table(opencl::CONTESTANTS.into(), &cases, |case| opencl::race(&device, case))?;
        println!("\n## OpenCL on {}, against clEnqueueCopyBuffer\n\n{table}", device.info().name);
        Ok(())
    }

    fn random(&self) -> Result<()> {
        let cases = (0..200).map(case::random).collect::<Result<Vec<_>>>()?;
        let mut table = self.race(&cases, false)?;
        let Some(mean) = table.mean(0) else { return Ok(()) };
        println!(
            "\n## Random layouts\n\nGeometric mean of {}: {mean:.2}. The worst:\n",
            table.rows.len()
        );
        println!("| case | type | shape | strides | restride |\n|---|---|---|---|--:|");
        let share = |row: &Row| row.shares[0].unwrap_or(0.0);
        table.rows.sort_by(|a, b| share(a).total_cmp(&share(b)));
        for row in table.rows.iter().take(10) {
            let Some(Case { name, from, src, .. }) =
                cases.iter().find(|case| case.name == row.name)
            else {
                continue;
            };
            println!(
                "| {name} | {from} | {:?} | {:?} | {:.2} |",
                src.shape(),
                src.strides(),
                share(row)
            );
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let (mut options, mut suites) = (Options::default(), Vec::new());
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match &arg[..] {
            "--alone" => options.alone = true,
            "--filter" => options.filter = args.next().unwrap_or_default(),
            "--device" => options.device = args.next().unwrap_or_default().parse()?,
            "--chart" => options.chart = args.next(),
            _ => suites.push(arg),
        }
    }
    println!("SIMD tier: {}", Tuning::default().tier());
    for suite in suites {
        match &suite[..] {
            "workloads" => {
                let table = options.case_table("Workloads", case::WORKLOADS)?;
                if let Some(path) = options.chart.as_ref().filter(|_| !options.alone) {
                    std::fs::write(path, chart::svg(&table, PEERS)?)?;
                    println!("Chart: {path}");
                }
            }
            "hptt57" => _ = options.case_table("HPTT", case::HPTT57)?,
            #[cfg(feature = "opencl")]
            "opencl" => options.opencl()?,
            "sizes" => sizes::run()?,
            "random" => options.random()?,
            _ => bail!("unknown suite or option {suite:?}"),
        }
    }
    Ok(())
}

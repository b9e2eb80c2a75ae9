//! Runs the case tables beside the floor and the peers. `cargo xtask bench` calls this.

mod case;
mod chart;
mod floor;
#[cfg(feature = "opencl")]
mod opencl;
#[cfg(feature = "peers")]
mod peers;
mod race;
mod sizes;
mod table;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use restride::{Tier, Tuning};

use crate::case::Case;
use crate::race::{Contestant, Data, MALLOC};
use crate::table::{Row, Table};

const PEER_NAMES: [&str; 3] = ["ndarray", "strided-perm", "rten-tensor"];
const PEERS: std::ops::Range<usize> = 1..4;

/// The peers in the order of their names, where they are built and can run the case.
#[cfg_attr(not(feature = "peers"), allow(unused_variables))]
fn peers(case: &Case) -> [Option<Contestant<'_>>; 3] {
    #[cfg(feature = "peers")]
    return peers::all(case);
    #[cfg(not(feature = "peers"))]
    [None, None, None]
}

/// Who runs beside restride.
#[derive(Clone, Copy, Default, PartialEq)]
enum Field {
    /// The peers, two threads, AVX2, and aligned buffers.
    #[default]
    Peers,
    /// Nobody, for quick looks while tuning.
    Alone,
    /// Each candidate, forced, and the choice without trials.
    Candidates,
}

#[derive(Default)]
struct Options {
    filter: String,
    field: Field,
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
        let with_peers = with_peers && self.field == Field::Peers;
        let mut variants = Vec::new();
        if with_peers {
            variants.push(("two threads", one.with_max_threads(2)));
            let avx2 = one.with_tier(Tier::Avx2).ok().filter(|_| one.tier() != Tier::Avx2);
            variants.extend(avx2.map(|avx2| ("AVX2 forced", avx2)));
        } else if self.field == Field::Candidates {
            variants.push(("no trials", one.without_trials()));
            variants.extend(one.candidates());
        }

        let mut names = vec!["restride"];
        names.extend(PEER_NAMES.iter().filter(|_| with_peers));
        names.extend(variants.iter().map(|variant| variant.0));
        names.extend(with_peers.then_some("aligned"));
        self.table(names, cases, |case| {
            let data = Data::new(case)?;
            let mut contestants = vec![Some(race::restride(case, one))];
            if with_peers {
                contestants.extend(peers(case));
            }
            contestants
                .extend(variants.iter().map(|variant| Some(race::restride(case, variant.1))));
            let (floor, mut shares) = race::race(case, &data, MALLOC, &contestants)?;
            if with_peers {
                shares.extend(race::race(case, &data, 0, &contestants[..1])?.1);
            }
            Ok(Row { name: case.name.clone(), floor, shares })
        })
    }

    /// Says how the two ways to choose compare with the best forced candidate of each case.
    fn compare_candidates(&self, table: &Table) {
        if self.field != Field::Candidates {
            return;
        }
        let forced = 2..table.contestants.len();
        for chooser in 0..forced.start {
            let ratios: Vec<_> = table.ratios(chooser, forced.clone()).collect();
            let mean = ratios.iter().map(|ratio| ratio.1).sum::<f64>() / ratios.len() as f64;
            println!(
                "{}: {mean:.2} of the best candidate, on average.",
                table.contestants[chooser]
            );
        }
        for candidate in forced.clone() {
            let wins = table.ratios(candidate, forced.clone()).filter(|ratio| ratio.1 >= 1.0);
            println!("{} wins {} cases.", table.contestants[candidate], wins.count());
        }
    }

    fn case_table(&self, title: &str, cases: &str) -> Result<Table> {
        let table = self.race(&case::parse(cases)?, true)?;
        if table.rows.is_empty() {
            return Ok(table);
        }
        println!("\n## {title}\n\n{table}");
        self.compare_candidates(&table);
        if self.field == Field::Peers {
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
        let device = restride::copy::opencl::Device::open(self.device)?;
        let mut cases = case::parse(case::WORKLOADS)?;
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
        println!("\n## Random layouts\n\nGeometric mean of {}: {mean:.2}.", table.rows.len());
        self.compare_candidates(&table);
        println!("The worst:\n");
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
    let mut options = Options::default();
    let mut suites = Vec::new();
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match &arg[..] {
            "--alone" => options.field = Field::Alone,
            "--candidates" => options.field = Field::Candidates,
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
                if let Some(path) = options.chart.as_ref().filter(|_| options.field == Field::Peers)
                {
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

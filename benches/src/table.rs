//! Results as Markdown.

use std::fmt;
use std::ops::Range;

pub struct Row {
    pub name: String,
    /// The seconds that the floor takes.
    pub floor: f64,
    /// Each contestant's share of the floor's speed, where it ran.
    pub shares: Vec<Option<f64>>,
}

pub struct Table {
    pub contestants: Vec<&'static str>,
    pub rows: Vec<Row>,
}

impl Table {
    /// The geometric mean of one contestant over the cases that it ran.
    pub fn mean(&self, contestant: usize) -> Option<f64> {
        let logs: Vec<_> =
            self.rows.iter().filter_map(|row| row.shares[contestant]).map(f64::ln).collect();
        (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    }

    /// Each case, and the speed of `ours` on it over that of the best of `others`.
    pub fn ratios(&self, ours: usize, others: Range<usize>) -> impl Iterator<Item = (&str, f64)> {
        self.rows.iter().filter_map(move |row| {
            let best = row.shares[others.clone()].iter().flatten().copied().reduce(f64::max)?;
            Some((&row.name[..], row.shares[ours]? / best))
        })
    }

    /// The least of those ratios.
    pub fn closest(&self, ours: usize, others: Range<usize>) -> Option<(&str, f64)> {
        self.ratios(ours, others).min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |shares: &mut dyn Iterator<Item = Option<f64>>| -> String {
            shares
                .map(|share| share.map_or(" – |".into(), |share| format!(" {share:.2} |")))
                .collect()
        };
        writeln!(f, "| case | floor, µs | {} |", self.contestants.join(" | "))?;
        writeln!(f, "|---|{}", "--:|".repeat(self.contestants.len() + 1))?;
        for Row { name, floor, shares } in &self.rows {
            writeln!(f, "| {name} | {:.1} |{}", floor * 1e6, cells(&mut shares.iter().copied()))?;
        }
        let mut means = (0..self.contestants.len()).map(|contestant| self.mean(contestant));
        writeln!(f, "| **geometric mean** | |{}", cells(&mut means))
    }
}

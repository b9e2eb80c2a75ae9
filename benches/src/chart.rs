//! A bar for each case, beside the best peer's.

use std::fmt::{self, Write};
use std::ops::Range;

use crate::table::Table;

const LEFT: f64 = 170.0;
const TOP: f64 = 58.0;
const ROW: f64 = 19.0;
/// The width of the floor.
const UNIT: f64 = 250.0;
const OURS: &str = "#1f6feb";
const PEER: &str = "#a8b1bb";

/// Draws the first contestant against the best of `peers`.
pub fn svg(table: &Table, peers: Range<usize>) -> Result<String, fmt::Error> {
    let ours = |row: &crate::table::Row| row.shares[0].unwrap_or(0.0);
    let most = table.rows.iter().map(ours).fold(1.5, f64::max);
    let width = LEFT + most * UNIT + 50.0;
    let bottom = TOP + ROW * table.rows.len() as f64;
    let mut out = String::new();
    let size = format!(r#"width="{width:.0}" height="{:.0}""#, bottom + 12.0);
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">"#
    )?;
    writeln!(out, r#"<rect {size} fill="white"/>"#)?;
    writeln!(
        out,
        r#"<text x="10" y="20" font-size="14" font-weight="bold">Share of the fastest plain copy on one thread</text>"#
    )?;
    for (x, colour, label) in
        [(10.0, OURS, "restride"), (90.0, PEER, "fastest Rust peer (none converts types)")]
    {
        writeln!(out, r#"<rect x="{x}" y="30" width="10" height="10" fill="{colour}"/>"#)?;
        writeln!(out, r#"<text x="{}" y="39">{label}</text>"#, x + 14.0)?;
    }
    for (i, row) in table.rows.iter().enumerate() {
        let y = TOP + ROW * i as f64;
        let best = row.shares[peers.clone()].iter().flatten().fold(0.0, |a, &b| b.max(a));
        writeln!(
            out,
            r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#,
            LEFT - 6.0,
            y + 11.0,
            row.name
        )?;
        for (y, height, share, colour) in [(y, 9, ours(row), OURS), (y + 9.0, 6, best, PEER)] {
            writeln!(
                out,
                r#"<rect x="{LEFT}" y="{y}" width="{:.1}" height="{height}" fill="{colour}"/>"#,
                share * UNIT
            )?;
        }
        writeln!(
            out,
            r#"<text x="{:.1}" y="{}" font-size="10">{:.2}</text>"#,
            LEFT + ours(row) * UNIT + 4.0,
            y + 8.0,
            ours(row)
        )?;
    }
    let x = LEFT + UNIT;
    writeln!(
        out,
        r#"<path d="M{x} {}V{bottom}" stroke="black" stroke-dasharray="3"/>"#,
        TOP - 6.0
    )?;
    writeln!(out, r#"<text x="{x}" y="{}" text-anchor="middle">floor</text>"#, TOP - 9.0)?;
    writeln!(out, "</svg>")?;
    Ok(out)
}

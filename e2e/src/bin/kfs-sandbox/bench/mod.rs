//! `make bench`: measures `kfs` against its targets, and prints a table. `docs/benchmarks.md` has the method.

mod fleet;
mod peer;
mod population;
mod small;

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kfs_e2e::harness::{self, Scenario};
use kfs_e2e::tools;
use serde_json::{Value, json};

/// The most that a stack may have.
const MANY_POOLS: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// The large fleet's NodeClaims and Nodes. Each has four pods, and a fifth of them change
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(10..))]
    nodes: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Row {
    /// Apply to Ready, beside OpenTofu
    Apply,
    /// Apply to Ready, with AWS's delays
    Delays,
    /// `kfs plan` with no changes, beside OpenTofu
    Plan,
    /// What a settled resync reads and writes
    Resync,
    /// How soon an object edited or deleted by hand is repaired
    Repair,
    /// Peak memory with a small stack
    Memory,
    /// Peak memory and the length of a pass with a large fleet
    Fleet,
    /// AWS calls and status writes while NodeClaims change
    Churn,
}

struct Measurement {
    found: String,
    met: bool,
}

struct Table {
    wanted: Vec<Row>,
    lines: Vec<(Row, String)>,
}

impl Row {
    fn measure_and_target(self) -> [&'static str; 2] {
        match self {
            Self::Apply => ["Apply to Ready, AWS answering at once", "a tenth of the peer's apply"],
            Self::Delays => ["Apply to Ready, with AWS's delays", "1.1 times their longest chain"],
            Self::Plan => ["`kfs plan` with no changes", "a twentieth of the peer's plan"],
            Self::Resync => ["A settled resync", "no write; 32 AWS reads, for 1 pool and for 100"],
            Self::Repair => ["An object edited or deleted by hand", "repaired from the watch"],
            Self::Memory => ["Peak memory, small stack", "32 MiB"],
            Self::Fleet => ["Peak memory, large fleet", "64 MiB; a pass grows no faster than the nodes"],
            Self::Churn => ["NodeClaims changing for a minute", "no AWS call; one status write in 5 s"],
        }
    }
}

impl Table {
    fn wants(&self, rows: &[Row]) -> bool {
        self.wanted.is_empty() || rows.iter().any(|row| self.wanted.contains(row))
    }

    fn add(&mut self, row: Row, Measurement { found, met }: Measurement) {
        if self.wants(&[row]) {
            let [measure, target] = row.measure_and_target();
            let verdict = if met { "met" } else { "**missed**" };
            let line = format!("| {measure} | {target} | {found} | {verdict} | {} |", load_average());
            eprintln!("{line}");
            self.lines.push((row, line));
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    eprintln!("Measuring {}", tools::kfs()?.display());
    let mut table = Table { wanted: args.rows, lines: Vec::new() };
    if table.wants(&[Row::Apply, Row::Plan, Row::Repair, Row::Memory]) {
        small::beside_the_peer(&mut table).await?;
    }
    if table.wants(&[Row::Resync]) {
        table.add(Row::Resync, small::resync().await?);
    }
    if table.wants(&[Row::Fleet, Row::Churn]) {
        fleet::run(&mut table, args.nodes.into()).await?;
    }
    if table.wants(&[Row::Delays]) {
        table.add(Row::Delays, small::with_delays().await?);
    }
    table.lines.sort();
    println!("\n| Measure | Target | Found | | Load |\n|---|---|---|---|---|");
    for (_, line) in table.lines {
        println!("{line}");
    }
    Ok(())
}

/// The spec of a stack with the pool `default` and as many others as make `count`.
fn spec_with_pools(count: usize) -> Value {
    let pools: Vec<_> = (0..count).map(|index| json!({"name": pool_name(index)})).collect();
    json!({"nodePools": pools})
}

fn pool_name(index: usize) -> String {
    if index == 0 { "default".into() } else { format!("pool-{index}") }
}

/// Looks far more often than a scenario's waits do, as the moment matters here.
async fn until(what: &str, holds: impl AsyncFn() -> bool) -> Result<()> {
    let started = Instant::now();
    while !holds().await {
        ensure!(started.elapsed() < harness::timeout() * 2, "timed out waiting until {what}");
        tokio::time::sleep((started.elapsed() / 200).max(Duration::from_millis(10))).await;
    }
    Ok(())
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// The operator's largest resident set so far, in MiB.
fn peak_memory(s: &Scenario) -> Result<f64> {
    let pid = s.operator().pid().context("the operator has stopped")?;
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
    let kibibytes: f64 = words.nth(1).context("Linux reports no VmHWM")?.parse()?;
    Ok(kibibytes / 1024.0)
}

fn load_average() -> String {
    let averages = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    averages.split(' ').next().unwrap_or_default().into()
}

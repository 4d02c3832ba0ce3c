//! `make bench`: measures `kfs` against its targets, and prints a table. `docs/benchmarks.md` has the method.

mod consolidation;
mod fleet;
mod measure;
mod peer;
mod pools;
mod population;
mod small;
mod staged;
mod table;
mod withdrawal;

use anyhow::Result;
use kfs_e2e::tools;

use self::table::{Row, Table};

#[derive(clap::Args)]
pub struct Args {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// The large fleet's NodeClaims and Nodes. Each has four pods, and a fifth of them change
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(30..))]
    nodes: u16,
    /// The nodes of the staged rollout
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(30..))]
    staged_nodes: u16,
}

pub async fn run(args: Args) -> Result<()> {
    eprintln!("Measuring {}", tools::kfs()?.display());
    let mut table = Table::new(args.rows);
    if table.wants(&[Row::Apply, Row::Plan, Row::Repair, Row::Memory]) {
        small::beside_the_peer(&mut table).await?;
    }
    if table.wants(&[Row::Resync]) {
        table.add(Row::Resync, small::resync().await?);
    }
    if table.wants(&[Row::Withdrawal]) {
        table.add(Row::Withdrawal, withdrawal::run().await?);
    }
    if table.wants(&[Row::Fleet, Row::Churn, Row::Consolidation]) {
        fleet::run(&mut table, args.nodes.into()).await?;
    }
    if table.wants(&[Row::Staged, Row::Step]) {
        staged::run(&mut table, args.staged_nodes.into()).await?;
    }
    if table.wants(&[Row::Pins]) {
        table.add(Row::Pins, small::resync_with_pins().await?);
    }
    if table.wants(&[Row::Delays]) {
        table.add(Row::Delays, small::with_delays().await?);
    }
    table.print();
    Ok(())
}

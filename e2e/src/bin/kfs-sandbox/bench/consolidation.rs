//! The pass that reads every pod, to decide whose consolidation an edit holds.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use kfs_e2e::harness::{Scenario, eventually, is_held_for, name};
use serde_json::json;

use super::measure::{median, peak_memory, until};
use super::pools::{MANY_POOLS, acknowledge_pools, pool_name, spec_with_pools};
use super::population::{PODS_PER_NODE, Population};
use super::table::Measurement;

const EDITS: usize = 3;
const EDITED: usize = 1;
const REASON: &str = "Underutilized";

/// Leaves a tenth of the fleet.
pub async fn run(s: &Scenario, population: &mut Population, nodes: usize) -> Result<Measurement> {
    let (many, written) = edits(s, nodes).await?;
    let peak = peak_memory(s)?;
    population.shrink_to(nodes / 10).await?;
    s.stack().wait_status("the nodes that are left are counted", |status| status["nodes"] == nodes / 10).await;
    let (few, _) = edits(s, nodes / 10).await?;
    let found = format!(
        "{peak:.1} MiB; decided in {few:.2} s at {} pods and {many:.2} s at {}, where {} pools are held and the edit is written after {written:.2} s",
        nodes / 10 * PODS_PER_NODE,
        nodes * PODS_PER_NODE,
        exposed(nodes).len(),
    );
    Ok(Measurement { found, met: peak <= 64.0 && many <= few * 10.0 })
}

/// Each pool with a node but the first, whose pods select it. So both answers must have come from the pods.
fn exposed(nodes: usize) -> BTreeSet<String> {
    (1..nodes.min(MANY_POOLS)).map(pool_name).collect()
}

/// Raises a pool's limit and undoes that. Returns the median seconds until the first hold, and until the new limit.
async fn edits(s: &Scenario, nodes: usize) -> Result<(f64, f64)> {
    let (pool, mut wider) = (pool_name(EDITED), spec_with_pools(MANY_POOLS));
    let limits = json!({"cpu": "2000"});
    wider["nodePools"][EDITED]["spec"] = json!({"limits": limits});
    let (mut decided, mut written) = (Vec::new(), Vec::new());
    for _ in 0..EDITS {
        let started = Instant::now();
        s.stack().patch(wider.clone()).await;
        // The edited pool comes first by name among those that are held.
        until("the first hold is there", async || is_held_for(&s.get("nodepool", &pool).await, REASON)).await?;
        decided.push(started.elapsed().as_secs_f64());
        until("the edit is written", async || s.get("nodepool", &pool).await["spec"]["limits"] == limits).await?;
        written.push(started.elapsed().as_secs_f64());
        let found = held(s).await;
        ensure!(found == exposed(nodes), "the wrong pools are held: {found:?}");

        s.stack().patch(spec_with_pools(MANY_POOLS)).await;
        eventually("the undone edit holds nothing", async || held(s).await.is_empty()).await;
        acknowledge_pools(s).await;
        s.stack().wait_ready().await;
        s.stack().reconcile().await;
    }
    Ok((median(decided), median(written)))
}

async fn held(s: &Scenario) -> BTreeSet<String> {
    s.list("nodepool", "").await.iter().filter(|pool| is_held_for(pool, REASON)).map(name).collect()
}

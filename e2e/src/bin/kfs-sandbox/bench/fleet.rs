//! The rows with a large fleet.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kfs_e2e::harness::{Scenario, eventually};
use serde_json::json;

use super::consolidation;
use super::measure::{median, peak_memory};
use super::pools::{MANY_POOLS, spec_with_pools};
use super::population::{PODS_PER_NODE, Population, claim_name};
use super::table::{Measurement, Row, Table};

const CHURN: Duration = Duration::from_secs(60);
const STATUS_PAUSE: f64 = 5.0;

pub async fn run(table: &mut Table, nodes: usize) -> Result<()> {
    let s = Scenario::start().await;
    s.stack().apply(spec_with_pools(MANY_POOLS)).await.wait_ready().await;
    let mut population = Population::prepare(&s).await?;
    let mut passes = Vec::new();
    for size in [nodes / 10, nodes] {
        population.grow_to(size).await?;
        population.check(&s).await?;
        s.stack().wait_status("every node is counted", |status| status["nodes"] == size).await;
        if table.wants(&[Row::Fleet]) {
            passes.push(pass_seconds(&s).await?);
        }
    }

    // A start, which lists everything at once, may need more than growing did.
    let grown = peak_memory(&s)?;
    s.operator().start().await;
    s.stack().reconcile().await;
    if table.wants(&[Row::Churn]) {
        table.add(Row::Churn, churn(&s, nodes / 5).await?);
    }
    if let [few, many] = passes[..] {
        let peak = grown.max(peak_memory(&s)?);
        let found = format!(
            "{peak:.1} MiB with {MANY_POOLS} pools, {nodes} nodes and {} pods; a pass takes {few:.2} s at {} nodes and {many:.2} s at {nodes}",
            nodes * PODS_PER_NODE,
            nodes / 10
        );
        table.add(Row::Fleet, Measurement { found, met: peak <= 64.0 && many <= few * 10.0 });
    }
    if table.wants(&[Row::Consolidation]) {
        table.add(Row::Consolidation, consolidation::run(&s, &mut population, nodes).await?);
    }
    Ok(())
}

/// By the operator's own clock. An annotation causes a pass that reads no AWS, whose share would be constant.
async fn pass_seconds(s: &Scenario) -> Result<f64> {
    let mut seconds = Vec::new();
    for _ in 0..5 {
        let (count, sum) = passes_so_far(s).await?;
        s.stack().annotate("bench", &jiff::Timestamp::now().to_string()).await;
        let after =
            eventually("a pass has run", async || passes_so_far(s).await.ok().filter(|after| after.0 > count)).await;
        seconds.push((after.1 - sum) / (after.0 - count));
    }
    Ok(median(seconds))
}

/// How many, and their seconds in all.
async fn passes_so_far(s: &Scenario) -> Result<(f64, f64)> {
    let (_, metrics) = s.operator().http_get("/metrics").await;
    let read = |part: &str| -> Result<f64> {
        let name = format!("kfs_pass_duration_seconds_{part} ");
        let value = metrics.lines().find_map(|line| line.strip_prefix(&name));
        Ok(value.with_context(|| format!("no metric {name}"))?.parse()?)
    };
    Ok((read("count")?, read("sum")?))
}

/// Marks `count` claims as drifted, evenly over a minute. Each changes what the status should say.
async fn churn(s: &Scenario, count: usize) -> Result<Measurement> {
    let (aws, audit, started) = (s.aws.mark(), s.audit.mark(), Instant::now());
    let mut ticks = tokio::time::interval(CHURN / u32::try_from(count)?);
    for index in 1..=count {
        ticks.tick().await;
        let drifted = json!({
            "type": "Drifted",
            "status": "True",
            "reason": "AMIDrift",
            "message": "AMIDrift",
            "lastTransitionTime": jiff::Timestamp::now(),
        });
        s.patch_status("nodeclaim", &claim_name(index), json!({"conditions": [drifted]})).await;
    }
    let seconds = started.elapsed().as_secs_f64();
    s.stack().wait_status("every change is counted", |status| status["awaitingApproval"] == count).await;

    let calls = s.aws.product_calls_since(aws).len();
    let mut writes = s.audit.writes_since(audit, s.operator().user())?;
    writes.retain(|write| write.resource.ends_with("/status"));
    ensure!(writes.len() > 1, "the status did not follow the changes");
    let pauses = writes.windows(2).map(|pair| pair[1].received.duration_since(pair[0].received).as_secs_f64());
    let shortest = pauses.fold(f64::MAX, f64::min);
    Ok(Measurement {
        found: format!(
            "{count} changes in {seconds:.0} s: {calls} AWS calls; {} status writes, at least {shortest:.2} s apart",
            writes.len()
        ),
        met: calls == 0 && shortest >= STATUS_PAUSE,
    })
}

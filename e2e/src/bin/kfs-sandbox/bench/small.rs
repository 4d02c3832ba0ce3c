//! The rows that need no nodes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kfs_e2e::Options;
use kfs_e2e::aws::{Delays, Mark};
use kfs_e2e::harness::{Install, Scenario, condition, eventually, name};
use serde_json::json;

use super::measure::{median, peak_memory, until};
use super::peer::Peer;
use super::pools::{MANY_POOLS, spec_with_pools};
use super::table::{Measurement, Row, Table};

/// What the Karpenter module of terraform-aws-eks needs for a plan.
const MOST_READS: usize = 32;
const RESYNCS: usize = 3;

pub async fn beside_the_peer(table: &mut Table) -> Result<()> {
    let s = Scenario::start().await;
    let apply = apply_to_ready(&s).await?;
    if table.wants(&[Row::Repair, Row::Memory]) {
        table.add(Row::Repair, repairs(&s).await?);
        s.run_app(3).await;
        for _ in 0..RESYNCS {
            s.stack().reconcile().await;
        }
        let peak = peak_memory(&s)?;
        table.add(Row::Memory, Measurement { found: format!("{peak:.1} MiB"), met: peak <= 32.0 });
    }
    if !table.wants(&[Row::Apply, Row::Plan]) {
        return Ok(());
    }

    let peer = Peer::prepare(&s).await?;
    let theirs = peer.apply().await?.seconds;
    table.add(Row::Apply, ratio(apply, theirs, 10.0, &format!("{} resources", peer.resources)));
    if table.wants(&[Row::Plan]) {
        table.add(Row::Plan, plans(&s, &peer).await?);
    }
    Ok(())
}

fn ratio(ours: f64, theirs: f64, target: f64, detail: &str) -> Measurement {
    let ratio = theirs / ours;
    Measurement {
        found: format!("{ours:.2} s, 1/{ratio:.1} of the peer's {theirs:.1} s ({detail})"),
        met: ratio >= target,
    }
}

async fn apply_to_ready(s: &Scenario) -> Result<f64> {
    // moto loads each service at its first call, which AWS does not, and which the peer would be spared.
    s.aws.snapshot().await?;
    eventually("the operator leads", async || s.operator().http_get("/metrics").await.1.contains("kfs_leader 1")).await;
    let started = Instant::now();
    s.stack().apply(json!({})).await;
    until("the stack is Ready", async || condition(&s.stack().get().await, "Ready")["status"] == "True").await?;
    Ok(started.elapsed().as_secs_f64())
}

async fn plans(s: &Scenario, peer: &Peer<'_>) -> Result<Measurement> {
    s.write_file("stack.json", s.stack().manifest(json!({})).to_string());
    let (mut ours, mut theirs, mut calls) = (Vec::new(), Vec::new(), 0);
    for _ in 0..7 {
        let started = Instant::now();
        s.kfs("plan -f stack.json").ok().await;
        ours.push(started.elapsed().as_secs_f64());
        let run = peer.plan().await?;
        theirs.push(run.seconds);
        calls = run.aws_calls;
    }
    Ok(ratio(median(ours), median(theirs), 20.0, &format!("{calls} AWS calls")))
}

async fn repairs(s: &Scenario) -> Result<Measurement> {
    let damages = [
        ("service", None),
        ("poddisruptionbudget", None),
        ("validatingadmissionpolicybinding", None),
        ("poddisruptionbudget", Some(json!({"maxUnavailable": 2}))),
        ("nodepool", Some(json!({"limits": {"cpu": "1"}}))),
    ];
    s.stack().reconcile().await;
    let mut seconds = Vec::new();
    for (kind, edit) in damages.iter().cycle().take(damages.len() * 3) {
        // Lets the passes that follow the last repair end.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        let objects = s.list(kind, "karpenterfargate.dev/stack").await;
        let intact = objects.first().with_context(|| format!("the stack has no {kind}"))?;
        let name = name(intact);
        let started = Instant::now();
        match edit {
            Some(spec) => drop(s.patch(kind, &name, json!({"spec": spec})).await),
            None => s.delete(kind, &name).await,
        }
        until(&format!("{kind} {name} is repaired"), async || {
            s.find(kind, &name).await.is_some_and(|now| match edit {
                Some(_) => now["spec"] == intact["spec"],
                None => now["metadata"]["uid"] != intact["metadata"]["uid"],
            })
        })
        .await?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    let (count, slowest) = (seconds.len(), seconds.iter().copied().fold(0.0, f64::max));
    Ok(Measurement {
        found: format!(
            "median {:.0} ms and at most {:.0} ms in {count} repairs",
            median(seconds) * 1000.0,
            slowest * 1000.0
        ),
        // The resync comes every five minutes, and every half minute after a change.
        met: slowest < 10.0,
    })
}

/// Where each resync begins among the product's calls.
fn resyncs_since(s: &Scenario, mark: Mark) -> Vec<usize> {
    let calls = s.aws.product_calls_since(mark).into_iter().enumerate();
    calls.filter(|(_, call)| call.action == "DescribeCluster").map(|(index, _)| index).collect()
}

pub async fn resync() -> Result<Measurement> {
    let s = Scenario::start_with(Options::default(), Install::with_resync("4s")).await;
    let (mut reads, mut writes) = (Vec::new(), 0);
    for pools in [1, MANY_POOLS] {
        s.stack().apply(spec_with_pools(pools)).await.wait_ready().await;
        s.stack().reconcile().await;
        let (aws, audit) = (s.aws.mark(), s.audit.mark());
        let starts = eventually("the resyncs have run", async || {
            Some(resyncs_since(&s, aws)).filter(|starts| starts.len() > RESYNCS)
        })
        .await;
        reads.extend(starts.windows(2).map(|pair| pair[1] - pair[0]).max());
        writes += s.aws.product_writes_since(aws).len() + s.audit.writes_since(audit, s.operator().user())?.len();
    }
    let (few, many) = (reads[0], reads[1]);
    Ok(Measurement {
        found: format!("{writes} writes; {few} reads for 1 pool, {many} for {MANY_POOLS}"),
        met: writes == 0 && few <= MOST_READS && few == many,
    })
}

pub async fn with_delays() -> Result<Measurement> {
    let (s, delays) = (Scenario::start().await, Delays::realistic());
    s.aws.set_delays(delays);
    // The delay also holds for the operator's own role, which a real bootstrap makes minutes before.
    tokio::time::sleep(delays.iam_propagation).await;
    // The profile needs its role, and CoreDNS is moved once it has somewhere to go.
    let chain = (delays.iam_propagation + delays.profile_create + delays.add_on_update).as_secs_f64();
    let seconds = apply_to_ready(&s).await?;
    let ratio = seconds / chain;
    Ok(Measurement { found: format!("{seconds:.0} s, {ratio:.2} times {chain:.0} s"), met: ratio <= 1.1 })
}

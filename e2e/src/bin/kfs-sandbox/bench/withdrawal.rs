//! How soon a hold returns when its approval is taken out, while AWS hangs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kfs_e2e::aws::{Fault, Faults};
use kfs_e2e::harness::{Scenario, eventually, is_held_for, rollout_in, text};
use serde_json::{Value, json};

use super::measure::{median, until};
use super::pools::{MANY_POOLS, pool_name, spec_with_pools};
use super::table::Measurement;

const ROLLOUTS: usize = 7;

pub async fn run() -> Result<Measurement> {
    let s = Scenario::start().await;
    s.stack().apply(spec_with_pools(MANY_POOLS)).await.wait_ready().await;
    let pools: Vec<_> = (0..ROLLOUTS).map(|index| pool_name(index * MANY_POOLS / ROLLOUTS)).collect();
    let mut ids = start_rollouts(&s, &pools).await;

    s.aws.set_faults(Faults { hang: Duration::from_secs(3600), ..Faults::always(Fault::Hang, "*") });
    let mut seconds = Vec::new();
    for pool in pools.iter().rev() {
        let mark = s.aws.mark();
        s.stack().annotate("reconcile.fluxcd.io/requestedAt", pool).await;
        eventually("a call hangs", async || {
            s.aws.product_calls_since(mark).iter().any(|call| call.fault == Some(Fault::Hang))
        })
        .await;
        let has_hold = async || is_held_for(&s.get("nodepool", pool).await, "Drifted");
        ensure!(!has_hold().await, "the rollout of {pool} ended before its approval was taken out");

        ids.pop();
        let started = Instant::now();
        s.stack().patch(json!({"approvals": ids})).await;
        until(&format!("{pool} is held again"), has_hold).await?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    let slowest = seconds.iter().copied().fold(0.0, f64::max);
    Ok(Measurement {
        found: format!(
            "median {:.0} ms and at most {:.0} ms in {ROLLOUTS} withdrawals, with {MANY_POOLS} pools",
            median(seconds) * 1000.0,
            slowest * 1000.0
        ),
        met: slowest <= 1.0,
    })
}

/// Gives each pool a drifted node whose pod keeps the rollout from ending. Returns the ids, in the pools' order.
async fn start_rollouts(s: &Scenario, pools: &[String]) -> Vec<String> {
    for pool in pools {
        let mut app = Scenario::app(pool, 1, json!({"karpenter.sh/nodepool": pool}));
        app["spec"]["template"]["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
        s.apply(app).await;
    }
    for pool in pools {
        s.wait_rolled_out(&format!("default/{pool}")).await;
    }
    s.karpenter.publish_ami();
    let all_wait = |status: &Value| pools.iter().all(|pool| rollout_in(status, pool)["state"] == "Pending");
    let status = s.stack().wait_status("every rollout waits", all_wait).await;
    let ids: Vec<String> = pools.iter().map(|pool| text(&rollout_in(&status, pool)["id"]).into()).collect();
    s.stack().patch(json!({"approvals": ids})).await;
    for pool in pools {
        s.wait_for("nodepool", pool, |live| !is_held_for(live, "Drifted")).await;
    }
    s.stack().wait_ready().await;
    ids
}

//! A pinned release that fails is taken back.

use std::time::Duration;

use kfs_e2e::NodesWith;
use kfs_e2e::harness::{Scenario, eventually, text};
use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn a_release_that_crashes_a_workload_costs_only_its_canary() {
    let (s, old, bad) = start_pinned(web_then_later(), &[("web", 3), ("later", 1)]).await;
    let (web, later) = (s.claims("web").await, s.claims("later").await);
    s.kubelet.crash_pods("web", NodesWith::release(&bad));
    approve_pool(&s, "later").await;
    approve_pool(&s, "web").await;
    wait_rollout(&s, "web", "waiting for the pod", |it| text(&it["message"]).contains("CrashLoopBackOff")).await;

    time_out_and_revert(&s, &old, &bad).await;
    s.wait_releases("web", &[(&old, 3)]).await;
    assert_gone(&s, 2).await;
    assert_eq!(s.claims("web").await.intersection(&web).count(), 2);
    assert_eq!(s.claims("later").await, later);

    s.kfs("resume web").ok().await;
    wait_settled(&s, "web").await;
    wait_settled(&s, "later").await;
    assert_gone(&s, 2).await;
}

#[tokio::test]
async fn a_canary_that_never_joins_is_removed() {
    let (s, old, bad) = start_pinned(json!([unlimited("web")]), &[("web", 2)]).await;
    let web = s.claims("web").await;
    s.kubelet.keep_from_joining(NodesWith::release(&bad));
    approve_pool(&s, "web").await;
    s.wait_releases("web", &[(&old, 2), (&bad, 1)]).await;

    time_out_and_revert(&s, &old, &bad).await;
    // Karpenter may launch a spare for the pods of the node that it was replacing, before it calls that off.
    assert!(s.claims("web").await.is_superset(&web));
}

/// Returns the release that the nodes run, and a newer one.
async fn start_pinned(pools: Value, sizes: &[(&str, u32)]) -> (Scenario, String, String) {
    let mut spec = spec(pools, json!({"onFailure": "Revert"}));
    spec["nodeClasses"] = json!([{"name": "default", "amiPolicy": {"pin": true}}]);
    let s = start(spec, sizes).await;
    let (old, new) = (s.latest_release(FAMILY), s.publish_release(FAMILY, Duration::ZERO));
    (s, old, new)
}

async fn time_out_and_revert(s: &Scenario, old: &str, bad: &str) {
    set_strategy(s, json!({"timeout": "5s"})).await;
    s.stack().wait_condition("Stalled", "True", "RolloutFailed", &format!("Its nodes are back on {old}")).await;
    eventually("every node runs the old release", async || s.releases("web").await.keys().eq([old])).await;
    s.wait_rolled_out("default/web").await;
    wait_no_fence(s).await;
    assert!(is_held(s, "web").await);
    assert_eq!(outcomes(s, "web").await, ["Reverted", "Failed"]);
    let class = s.stack().reconcile().await["nodeClasses"][0].take();
    assert_eq!([&class["pin"], &class["offered"], &class["rejected"]], [&json!(old), &Value::Null, &json!([bad])]);
}

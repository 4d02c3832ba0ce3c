//! A step that is under way, when the operator dies or the user steps in.

use kfs_e2e::harness::Scenario;
use serde_json::json;

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn a_step_of_one_takes_exactly_one_with_the_operator_dead() {
    let s = start_web(4, json!({"soak": "0s"})).await;
    let (old, new) = lift_while_karpenter_waits(&s).await;
    s.operator().kill();
    s.karpenter.set_paused(false);
    s.wait_releases("web", &[(&old, 3), (&new, 1)]).await;
    assert_gone(&s, 1).await;
    assert!(!is_held(&s, "web").await, "it is the fences that must keep the others");

    s.operator().start().await;
    finish(&s, &["web"]).await;
    s.wait_releases("web", &[(&new, 4)]).await;
}

#[tokio::test]
async fn a_pause_holds_with_no_operator_and_lasts_until_it_is_resumed() {
    let s = start_web(2, json!({"soak": "0s"})).await;
    let (_, new) = lift_while_karpenter_waits(&s).await;
    s.operator().kill();
    assert_eq!(s.kfs("pause").ok().await, "paused web\n");
    assert!(is_held(&s, "web").await);
    s.karpenter.set_paused(false);
    assert_gone(&s, 0).await;

    // This edit has the pass apply the pool again.
    s.operator().start().await;
    s.stack().patch(json!({"nodePools": [merged(unlimited("web"), &json!({"labels": {"team": "web"}}))]})).await;
    s.wait_for("nodepool", "web", |pool| pool["metadata"]["labels"]["team"] == "web").await;
    wait_rollout(&s, "web", "paused", |rollout| rollout["state"] == "Paused").await;
    assert_gone(&s, 0).await;

    assert_eq!(s.kfs("resume").ok().await, "resumed web\n");
    finish(&s, &["web"]).await;
    s.wait_releases("web", &[(&new, 2)]).await;
}

#[tokio::test]
async fn deleting_the_stack_leaves_the_pool_held_and_no_fence_but_the_users() {
    let s = start_web(3, json!({})).await;
    let users = keep_oldest_node(&s).await;
    lift_while_karpenter_waits(&s).await;
    assert_eq!(fenced_nodes(&s).await.len(), 1);

    s.delete("kfs", "default").await;
    s.wait_gone("kfs", "default").await;
    s.operator().kill();
    assert_eq!((fenced_nodes(&s).await, kept_nodes(&s).await), (vec![], vec![users]));
    assert!(is_held(&s, "web").await);
    s.karpenter.set_paused(false);
    assert_gone(&s, 0).await;
}

/// Returns the old release and the new one.
async fn lift_while_karpenter_waits(s: &Scenario) -> (String, String) {
    let releases = drift(s).await;
    s.wait_for_karpenter().await;
    s.karpenter.set_paused(true);
    approve_pool(s, "web").await;
    wait_lifted(s, "web").await;
    releases
}

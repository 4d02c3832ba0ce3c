//! Steps that pass.

use kfs_e2e::harness::text;
use serde_json::json;

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn a_canary_passes_and_the_pool_finishes_but_for_a_node_that_its_user_keeps() {
    let s = start_web(4, json!({})).await;
    s.run_daemon_set("agent").await;
    let users = keep_oldest_node(&s).await;
    let (old, new) = drift(&s).await;
    let id = approve_pool(&s, "web").await;

    let rollout = wait_soaking(&s, "web", 1).await;
    assert_eq!([&rollout["step"], &rollout["steps"], &rollout["nodes"]], [1, 2, 3]);
    assert!(text(&rollout["nextAt"]) > text(&rollout["startedAt"]), "{rollout}");
    assert!(is_held(&s, "web").await);
    assert_eq!((fenced_nodes(&s).await.len(), kept_nodes(&s).await.len()), (2, 3));
    assert_gone(&s, 1).await;

    set_strategy(&s, json!({"soak": "2s"})).await;
    s.wait_releases("web", &[(&old, 1), (&new, 3)]).await;
    wait_no_fence(&s).await;
    assert_gone(&s, 3).await;
    assert_eq!(kept_nodes(&s).await, [&*users]);

    s.patch("node", &users, json!({"metadata": {"annotations": {DO_NOT_DISRUPT: null}}})).await;
    finish(&s, &["web"]).await;
    s.wait_releases("web", &[(&new, 4)]).await;
    let past = history(&s, "web").await.remove(0);
    assert_eq!((&past["id"], &past["causes"]), (&json!(id), &json!(["AMIDrift"])));
    assert!(text(&past["approvedBy"]).starts_with("kfs"), "{past}");
}

#[tokio::test]
async fn no_step_passes_while_cloudwatch_is_down() {
    let s = start_web(2, json!({})).await;
    s.create_alarm("errors").await;
    set_strategy(&s, json!({"alarms": ["errors"]})).await;
    let (_, new) = drift(&s).await;
    approve_pool(&s, "web").await;
    wait_soaking(&s, "web", 1).await;

    s.aws.take_down("cloudwatch");
    let rollout = wait_rollout(&s, "web", "blocked", |rollout| rollout["state"] == "Blocked").await;
    assert!(text(&rollout["message"]).contains("alarm errors cannot be read"), "{rollout}");
    set_strategy(&s, json!({"soak": "0s"})).await;
    wait_for_steps(&s).await;
    assert_gone(&s, 1).await;
    assert!(is_held(&s, "web").await);

    s.aws.bring_up("cloudwatch");
    finish(&s, &["web"]).await;
    s.wait_releases("web", &[(&new, 2)]).await;
}

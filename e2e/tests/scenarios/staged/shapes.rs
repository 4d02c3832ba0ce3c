//! Pools and rollouts of other shapes.

use kfs_e2e::harness::eventually;
use serde_json::json;

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn a_pool_of_one_node_soaks_its_only_step_before_the_next_pool_gets_its_turn() {
    let mut spec = spec(json!([unlimited("web"), unlimited("other")]), json!({"steps": [1, "25%", "100%"]}));
    spec["rollouts"]["concurrency"] = 1.into();
    let s = start(spec, &[("web", 1), ("other", 1)]).await;
    let (_, new) = drift(&s).await;
    approve_pool(&s, "web").await;
    let rollout = wait_soaking(&s, "web", 1).await;
    assert_eq!([&rollout["step"], &rollout["steps"]], [1, 1]);

    approve_pool(&s, "other").await;
    wait_rollout(&s, "other", "queued", |it| it["message"] == "spec.rollouts.concurrency is 1, and it waits for web")
        .await;
    assert_gone(&s, 1).await;
    finish(&s, &["web", "other"]).await;
    s.wait_releases("other", &[(&new, 1)]).await;
}

#[tokio::test]
async fn a_static_pool_rolls_in_steps_with_no_pod_on_it() {
    let mut spec = spec(json!([merged(unlimited("fixed"), &json!({"spec": {"replicas": 3}}))]), json!({}));
    spec["karpenter"] = json!({"featureGates": {"StaticCapacity": true}});
    let s = start(spec, &[]).await;
    eventually("its nodes are up", async || s.list("node", "karpenter.sh/initialized").await.len() == 3).await;
    let (_, new) = drift(&s).await;
    approve_pool(&s, "fixed").await;
    wait_soaking(&s, "fixed", 1).await;
    assert_gone(&s, 1).await;
    finish(&s, &["fixed"]).await;
    s.wait_releases("fixed", &[(&new, 3)]).await;
}

#[tokio::test]
async fn a_pool_retires_in_the_steps_that_it_had() {
    let old = merged(unlimited("old"), &json!({"strategy": {"steps": [2]}}));
    let s = start(spec(json!([old]), json!({})), &[]).await;
    s.run_app(3).await;
    s.stack().patch(json!({"nodePools": [unlimited("new")]})).await;
    approve(&s, &wait_held(&s, "old", "Retirement").await).await;
    wait_soaking(&s, "old", 2).await;
    assert_gone(&s, 2).await;

    set_strategy(&s, json!({"soak": "0s"})).await;
    s.wait_gone("nodepool", "old").await;
    s.wait_rolled_out("default/app").await;
    assert_eq!(s.claims("new").await.len(), 3);
    assert_eq!(kept_nodes(&s).await, [""; 0]);
}

//! Nodes that come and go by themselves in the middle of a rollout.

use kfs_e2e::harness::{Scenario, name};
use kfs_e2e::karpenter::Cause;
use serde_json::json;

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn nodes_that_spot_and_expiry_take_count_towards_the_next_step() {
    let s = start_web(5, json!({"steps": [1, 4]})).await;
    let (old, new) = drift(&s).await;
    approve_pool(&s, "web").await;
    wait_soaking(&s, "web", 1).await;
    s.interrupt(&claim_on(&s, &old).await).await;
    s.expire(&claim_on(&s, &old).await).await;
    s.wait_releases("web", &[(&old, 2), (&new, 3)]).await;
    s.wait_rolled_out("default/web").await;
    assert_eq!(wait_soaking(&s, "web", 3).await["step"], 1);

    pass_one_soak(&s, "web").await;
    assert_eq!(wait_soaking(&s, "web", 4).await["step"], 2);
    assert_gone(&s, 4).await;
    finish(&s, &["web"]).await;
    s.wait_releases("web", &[(&new, 5)]).await;
}

#[tokio::test]
async fn a_canary_that_consolidation_takes_has_proved_nothing_and_one_more_follows() {
    let web = merged(unlimited("web"), &json!({"spec": {"disruption": {"consolidateAfter": "0s"}}}));
    let s = start(spec(json!([web]), json!({})), &[("web", 4)]).await;
    let (old, new) = drift(&s).await;
    approve_pool(&s, "web").await;
    wait_soaking(&s, "web", 1).await;

    s.kfs("pause").ok().await;
    s.karpenter.set_removes_spare_nodes(true);
    let canary = claim_on(&s, &new).await["status"]["nodeName"].take();
    let pod = s.list("pod", "app=web").await.into_iter().find(|pod| pod["spec"]["nodeName"] == canary).unwrap();
    let goes_first = json!({"controller.kubernetes.io/pod-deletion-cost": "-1"});
    s.patch("pod", &name(&pod), json!({"metadata": {"annotations": goes_first}})).await;
    s.run_app_on("web", 3, in_pool("web")).await;
    s.wait_releases("web", &[(&old, 3)]).await;
    s.kfs("resume").ok().await;

    wait_soaking(&s, "web", 2).await;
    assert_gone(&s, 3).await;
    let causes = Vec::from_iter(s.karpenter.terminations().iter().map(|it| it.cause));
    assert_eq!(causes, [Cause::Drifted, Cause::Empty, Cause::Drifted]);
    finish(&s, &["web"]).await;
    s.wait_releases("web", &[(&new, 3)]).await;
}

#[tokio::test]
async fn a_pool_that_grows_keeps_its_soak_and_its_steps() {
    let s = start_web(2, json!({})).await;
    let (old, new) = drift(&s).await;
    approve_pool(&s, "web").await;
    let before = wait_soaking(&s, "web", 1).await;

    s.run_app_on("web", 4, in_pool("web")).await;
    s.wait_releases("web", &[(&old, 1), (&new, 3)]).await;
    wait_for_steps(&s).await;
    assert_eq!(wait_soaking(&s, "web", 1).await, before);
    finish(&s, &["web"]).await;
    s.wait_releases("web", &[(&new, 4)]).await;
    assert_gone(&s, 2).await;
}

/// Ends the soak of this step alone.
async fn pass_one_soak(s: &Scenario, pool: &str) {
    s.karpenter.set_paused(true);
    set_strategy(s, json!({"soak": "0s"})).await;
    wait_lifted(s, pool).await;
    set_strategy(s, json!({"soak": "1h"})).await;
    s.karpenter.set_paused(false);
}

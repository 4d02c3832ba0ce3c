//! A pool that leaves the spec keeps its nodes until someone says yes.

use kfs_e2e::harness::{Scenario, eventually, rollout_in, text};
use kfs_e2e::karpenter::Cause;
use serde_json::{Value, json};

use crate::support::*;

fn old() -> Value {
    json!({"name": "old", "rollout": "Automatic", "spec": {"weight": 10}})
}

async fn set_pools(s: &Scenario, pools: Value) {
    s.stack().patch(json!({"nodePools": pools})).await;
}

/// Pool `old` has two nodes, and pool `empty` none.
async fn start() -> (Scenario, Nodes) {
    let s = Scenario::start().await;
    let karpenter = json!({"featureGates": {"StaticCapacity": true}});
    s.stack().apply(json!({"karpenter": karpenter, "nodePools": [old(), {"name": "empty"}]})).await.wait_ready().await;
    s.wait_for_garbage_collector().await;
    s.run_app(2).await;
    let nodes = Nodes::now(&s).await;
    (s, nodes)
}

#[tokio::test]
async fn a_retirement_with_nowhere_to_go_keeps_its_nodes_and_can_be_called_off() {
    let (s, nodes) = start().await;
    let as_listed = s.get("nodepool", "old").await["spec"].take();

    // All pools removed: an empty one goes at once, and an Automatic one is held like any other.
    set_pools(&s, json!([])).await;
    s.wait_gone("nodepool", "empty").await;
    let id = wait_held(&s, "old", "Retirement").await;
    nodes.assert_same(&s, "removing every pool").await;

    approve(&s, &id).await;
    let status =
        wait_fresh(&s, "the retirement is blocked", |status| rollout_in(status, "old")["state"] == "Blocked").await;
    assert!(text(&rollout_in(&status, "old")["message"]).contains("allow-delete"));
    assert_eq!(s.get("nodepool", "old").await["spec"]["limits"]["cpu"], "0");
    nodes.assert_same(&s, "a retirement with nowhere to go").await;

    // Withdrawing the approval, or putting the pool back, undoes every trace.
    s.stack().patch(json!({"approvals": []})).await;
    let id = wait_held(&s, "old", "Retirement").await;
    assert_eq!(
        merged(s.get("nodepool", "old").await["spec"].take(), &json!({"disruption": as_listed["disruption"]})),
        as_listed
    );
    approve(&s, &id).await;
    s.wait_for("nodepool", "old", |pool| pool["spec"]["limits"]["cpu"] == "0").await;
    set_pools(&s, json!([merged(old(), &json!({"rollout": "Manual"}))])).await;
    wait_settled(&s, "old").await;
    assert_eq!(s.get("nodepool", "old").await["spec"]["template"], as_listed["template"]);
    nodes.assert_same(&s, "a cancelled retirement").await;
}

#[tokio::test]
async fn a_renamed_pool_goes_with_approval_and_after_its_pods_have_a_home() {
    let (s, nodes) = start().await;
    set_pools(&s, json!([{"name": "new"}])).await;
    let id = wait_held(&s, "old", "Retirement").await;
    nodes.assert_same(&s, "a rename").await;
    let (app, mark) = (Floor::watch(&s, "app=app").await, s.audit.mark());
    approve(&s, &id).await;
    s.wait_gone("nodepool", "old").await;
    s.wait_rolled_out("default/app").await;
    assert_eq!(s.claims("new").await.len(), 2);
    assert!(s.karpenter.terminations().iter().all(|termination| termination.cause == Cause::Drifted));
    let requests = s.audit.requests_since(mark).unwrap();
    let first = |verb: &str| {
        requests.iter().position(|request| request.resource == "nodeclaims" && request.verb == verb).unwrap()
    };
    assert!(first("create") < first("delete"));
    app.assert_at_least(1);
}

#[tokio::test]
async fn a_static_pool_retires_one_node_at_a_time() {
    let (s, _) = start().await;
    set_pools(&s, json!([old(), {"name": "fixed", "spec": {"replicas": 2}}])).await;
    eventually("the static pool has its nodes", async || s.claims("fixed").await.len() == 2).await;
    let nodes = Nodes::now(&s).await;
    set_pools(&s, json!([old()])).await;
    let id = wait_held(&s, "fixed", "Retirement").await;
    nodes.assert_same(&s, "removing a static pool").await;
    approve(&s, &id).await;
    s.wait_gone("nodepool", "fixed").await;
    assert_eq!(s.karpenter.most_disrupted_at_once("fixed"), 1);
}

#[tokio::test]
async fn allow_delete_forces_a_blocked_retirement_but_is_no_approval() {
    let (s, nodes) = start().await;
    set_pools(&s, json!([])).await;
    s.kubectl(&format!("annotate nodepool old {ALLOW_DELETE}=true")).ok().await;
    let id = wait_held(&s, "old", "Retirement").await;
    nodes.assert_same(&s, "allow-delete alone").await;
    approve(&s, &id).await;
    nodes.wait_replaced(&s, "old").await;
    s.wait_gone("nodepool", "old").await;
}

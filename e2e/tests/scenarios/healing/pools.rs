//! Pools at the edges: with no room for a hold, and with a fixed size.

use kfs_e2e::harness::{Scenario, eventually, items, name};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_pool_with_fifty_budgets_can_be_held_and_removed() {
    let s = Scenario::start().await;
    let budgets: Value = (1..=50).map(|nodes| json!({"nodes": nodes.to_string()})).collect();
    let full = |edition, rollout: &str| {
        merged(pool("full", edition), &json!({"rollout": rollout, "spec": {"disruption": {"budgets": budgets}}}))
    };
    let other = |cpu: &str| json!({"name": "other", "spec": {"limits": {"cpu": cpu}}});
    let set_pools = async |pools: Value| _ = s.stack().apply(json!({"nodePools": pools})).await.reconcile().await;
    let others_limit = async || s.get("nodepool", "other").await["spec"]["limits"]["cpu"].take();
    set_pools(json!([full("1", "Automatic"), other("100")])).await;
    s.stack().wait_ready().await;
    s.run_app_on("app", 1, in_pool("full")).await;
    let nodes = Nodes::now(&s).await;

    set_pools(json!([full("2", "Manual"), other("90")])).await;
    assert_eq!(others_limit().await, "90", "the full pool blocks another");
    let id = wait_held(&s, "full", "NodePoolDrifted").await;
    nodes.assert_same(&s, "making it Manual").await;
    approve(&s, &id).await;
    nodes.wait_replaced(&s, "full").await;

    set_pools(json!([full("2", "Automatic"), other("90")])).await;
    s.wait_for("nodepool", "full", |pool| pool["spec"]["disruption"]["budgets"] == budgets).await;
    s.wait_rolled_out("default/app").await;
    let nodes = Nodes::now(&s).await;
    set_pools(json!([other("80")])).await;
    assert_eq!(others_limit().await, "80", "the removed pool blocks another");
    let id = wait_held(&s, "full", "Retirement").await;
    nodes.assert_same(&s, "removing it").await;
    approve(&s, &id).await;
    // Its pod can go to no other pool.
    s.delete("deployment", "default/app").await;
    s.wait_gone("nodepool", "full").await;
}

#[tokio::test]
async fn calling_off_a_static_pools_retirement_restores_its_replicas() {
    let s = Scenario::start().await;
    let karpenter = json!({"featureGates": {"StaticCapacity": true}});
    let pools = json!([{"name": "other"}, {"name": "fixed", "spec": {"replicas": 2}}]);
    s.stack().apply(json!({"karpenter": karpenter, "nodePools": pools})).await.wait_ready().await;
    eventually("the pool has its nodes", async || s.claims("fixed").await.len() == 2).await;
    // The first node to go never finishes going, which keeps the retirement at that step.
    for claim in s.list("nodeclaim", "").await {
        let finalizers = [items(&claim["metadata"]["finalizers"]), &[json!("example.com/slow")]].concat();
        s.patch("nodeclaim", &name(&claim), json!({"metadata": {"finalizers": finalizers}})).await;
    }

    s.stack().patch(json!({"nodePools": [{"name": "other"}]})).await;
    approve(&s, &wait_held(&s, "fixed", "Retirement").await).await;
    s.wait_for("nodepool", "fixed", |pool| pool["spec"]["replicas"] == 1).await;
    s.stack().patch(json!({"approvals": []})).await;

    wait_held(&s, "fixed", "Retirement").await;
    assert_eq!(s.get("nodepool", "fixed").await["spec"]["replicas"], 2);
}

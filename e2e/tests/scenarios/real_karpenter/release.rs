//! A new release under `@latest`, across a failover and past a disruption budget.

use kfs_e2e::harness::{Scenario, eventually, name, text};
use serde_json::json;

use super::setup::{NODES, approve, lease_holder, pending_pods_get_nodes, start_with, wait_settled};
use crate::support::{KARPENTER_PODS, Nodes, pin_app};

#[tokio::test]
async fn a_new_release_waits_for_an_approval_and_then_for_a_pdb() {
    let disruption = json!({"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]});
    let spec = json!({"nodePools": [{"name": "default", "spec": {"disruption": disruption}}]});
    let Some(s) = start_with(spec).await else { return };
    pending_pods_get_nodes(&s).await;
    let nodes = Nodes::now(&s).await;

    s.aws.publish_ami();
    // Karpenter keeps SSM's answers in a cache, and a new process has none.
    fail_over(&s).await;
    s.wait_drifted("AMIDrift", NODES).await;
    assert_eq!(s.stack().wait_rollout("default", "Pending").await["causes"], json!(["AMIDrift"]));
    s.wait_event("DisruptionBlocked", "No allowed disruptions for disruption reason Drifted").await;
    nodes.assert_same(&s, "a new release").await;

    pin_app(&s, "app").await;
    approve(&s, "default").await;
    let blocked = s.stack().wait_rollout("default", "Blocked").await;
    assert!(text(&blocked["message"]).contains("default/app"), "{blocked}");
    nodes.assert_same(&s, "an approval that a PDB blocks").await;

    s.delete("poddisruptionbudget", "default/app").await;
    nodes.wait_replaced(&s, "default").await;
    wait_settled(&s, "default").await;
    s.stack().wait_no_rollout("default").await;
}

/// Deletes Karpenter's pods, and waits until another process has the lease.
async fn fail_over(s: &Scenario) {
    let first = lease_holder(s).await;
    for pod in s.list("pod", KARPENTER_PODS).await {
        s.delete("pod", &name(&pod)).await;
    }
    eventually("a second process leads", async || !["", first.as_str()].contains(&lease_holder(s).await.as_str()))
        .await;
}

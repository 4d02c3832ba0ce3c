//! Karpenter is not started onto instances that it would terminate, until that is approved.

use std::collections::BTreeSet;

use kfs_e2e::harness::{Scenario, condition, eventually, text};
use serde_json::{Value, json};

use crate::support::{KARPENTER, KARPENTER_PODS};

#[tokio::test]
async fn karpenter_is_not_scaled_up_onto_orphans_until_that_is_approved() {
    let s = Scenario::start().await;
    s.stack().apply(json!({})).await.wait_ready().await;
    s.run_app(2).await;
    let fleet = s.running_instances().await;
    assert_eq!(fleet.len(), 2);

    // Instances that have their claims hold nothing up.
    stop_karpenter(&s, async || !s.karpenter.is_leading()).await;
    s.operator().start().await;
    s.wait_for("deployment", KARPENTER, |deployment| deployment["status"]["readyReplicas"] == 2).await;
    assert_eq!(s.stack().reconcile().await["orphanedInstances"], Value::Null);

    stop_karpenter(&s, async || !s.karpenter.is_leading()).await;
    s.lose_claims().await;
    s.operator().start().await;
    let id = wait_pending(&s, &fleet).await;
    assert_eq!(s.get("deployment", KARPENTER).await["spec"]["replicas"], 0);
    let plan = s.kfs("plan -o json -f -").stdin(s.stack().manifest(json!({})).to_string()).await;
    assert_eq!(plan.code, 3, "{plan:?}");
    assert_eq!(plan.json()["orphanedInstances"], json!({"id": id, "approved": false, "instances": fleet}));

    s.stack().patch(json!({"approvals": [id]})).await.wait_ready().await;
    eventually("the orphans are terminated", async || s.running_instances().await.is_disjoint(&fleet)).await;
}

#[tokio::test]
async fn karpenter_is_not_installed_until_the_orphans_are_gone() {
    let s = Scenario::start().await;
    let orphan = s.launch_as_karpenter(s.aws.cluster_name()).await;
    let foreign = s.launch_as_karpenter("another").await;
    s.stack().apply(json!({})).await;
    wait_pending(&s, &BTreeSet::from([orphan.clone()])).await;
    assert_eq!(s.find("deployment", KARPENTER).await, None);

    s.ec2().terminate_instances().instance_ids(orphan).send().await.unwrap();
    s.stack().reconcile().await;
    assert_eq!(s.stack().wait_ready().await["orphanedInstances"], Value::Null);
    assert_eq!(s.running_instances().await, BTreeSet::from([foreign]));
}

/// Stops the operator, and scales Karpenter to zero.
pub async fn stop_karpenter(s: &Scenario, has_stopped: impl AsyncFn() -> bool) {
    s.operator().stop().await;
    s.patch("deployment", KARPENTER, json!({"spec": {"replicas": 0}})).await;
    s.wait_rolled_out(KARPENTER).await;
    eventually("Karpenter has stopped", async || s.list("pod", KARPENTER_PODS).await.is_empty() && has_stopped().await)
        .await;
}

/// Waits until the stack asks about exactly these instances, and returns the id. Fails as soon as one goes.
pub async fn wait_pending(s: &Scenario, orphans: &BTreeSet<String>) -> String {
    eventually("the orphans wait for an approval", async || {
        assert!(s.running_instances().await.is_superset(orphans), "an orphan was terminated with no approval");
        s.stack().status().await["orphanedInstances"]["state"] == "Pending"
    })
    .await;
    s.stack().wait_condition("KarpenterReady", "False", "OrphanedInstances", "").await;
    let status = s.stack().reconcile().await;
    let pending = &status["orphanedInstances"];
    assert_eq!((&pending["nodes"], &pending["causes"]), (&json!(orphans.len()), &json!(["OrphanedInstances"])));
    assert!(orphans.iter().all(|id| text(&pending["message"]).contains(id)), "{pending}");
    assert_ne!(condition(&json!({"status": status}), "Ready")["status"], "True");
    assert!(s.running_instances().await.is_superset(orphans));
    text(&pending["id"]).into()
}

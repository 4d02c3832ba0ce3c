//! A stack's whole life.

use std::collections::BTreeSet;

use kfs_e2e::harness::{Scenario, condition, eventually, name, text};
use serde_json::json;

use super::permissions::{controller_role, its_policy_and_boundary_allow_every_aws_call, rbac_refused_it_nothing};
use super::setup::{NODES, POOL, approve, instance_id, lease_holder, pending_pods_get_nodes, start, wait_settled};

#[tokio::test]
async fn from_no_nodes_to_teardown() {
    let Some(s) = start().await else { return };
    it_leads_and_the_defaults_are_ready(&s).await;
    pending_pods_get_nodes(&s).await;
    it_reads_an_interruption(&s).await;
    the_hold_stops_a_drift_until_it_is_approved(&s).await;
    retirement_moves_the_pods(&s).await;
    let role = controller_role(&s).await;
    teardown_leaves_no_instance(&s).await;
    rbac_refused_it_nothing(&s, "pods/eviction");
    let among = ["ec2:CreateFleet", "iam:PassRole", "sqs:DeleteMessage", "ec2:TerminateInstances"];
    its_policy_and_boundary_allow_every_aws_call(&s, &role, &among);
}

async fn it_leads_and_the_defaults_are_ready(s: &Scenario) {
    assert_ne!(lease_holder(s).await, "");
    for kind in ["ec2nodeclass", "nodepool"] {
        assert_eq!(condition(&s.get(kind, "default").await, "Ready")["status"], "True");
    }
}

async fn it_reads_an_interruption(s: &Scenario) {
    let claim = s.list("nodeclaim", "").await.remove(0);
    s.aws.send_spot_interruption(instance_id(&claim)).await.unwrap();
    s.wait_event("SpotInterrupted", "").await;
    s.wait_gone("nodeclaim", &name(&claim)).await;
    wait_settled(s, "default").await;
}

async fn the_hold_stops_a_drift_until_it_is_approved(s: &Scenario) {
    let before = s.claims("default").await;
    let template = json!({"metadata": {"labels": {"team": "web"}}});
    s.stack().patch(json!({"nodePools": [{"name": "default", "spec": {"template": template}}]})).await;
    s.wait_drifted("NodePoolDrifted", NODES).await;
    // Karpenter says this when it has drifted nodes to choose from and no budget for them.
    s.wait_event("DisruptionBlocked", "No allowed disruptions for disruption reason Drifted").await;
    assert_eq!(s.claims("default").await, before);

    approve(s, "default").await;
    eventually("the rollout has ended", async || {
        let rollout = s.stack().status().await["nodePools"][0]["rollout"].take();
        assert_ne!(rollout["state"], "Blocked", "{rollout}");
        rollout.is_null()
    })
    .await;
    wait_settled(s, "default").await;
    assert!(s.claims("default").await.is_disjoint(&before));
    let budgets = s.get("nodepool", "default").await["spec"]["disruption"]["budgets"].take();
    assert_eq!(budgets, json!([{"nodes": "10%"}, {"nodes": "0", "reasons": ["Drifted"]}]));
}

async fn retirement_moves_the_pods(s: &Scenario) {
    let before = s.claims("default").await;
    s.stack().patch(json!({"nodePools": []})).await;
    approve(s, "default").await;
    let blocked = s.stack().wait_rollout("default", "Blocked").await;
    assert!(text(&blocked["message"]).contains("Not all pods would schedule"), "{blocked}");
    assert_eq!(s.claims("default").await, before);

    s.stack().patch(json!({"nodePools": [{"name": "next"}]})).await;
    s.wait_gone("nodepool", "default").await;
    wait_settled(s, "next").await;
}

async fn teardown_leaves_no_instance(s: &Scenario) {
    assert_eq!(s.running_instances().await.len(), NODES);
    s.stack().patch(json!({"deletionPolicy": "Delete"})).await.wait_ready().await;
    s.stack().annotate("karpenterfargate.dev/allow-delete", "true").await;
    s.delete("kfs", "default").await;
    s.wait_gone("kfs", "default").await;
    assert_eq!(s.running_instances().await, BTreeSet::new());
    assert!(s.list("node", POOL).await.is_empty());
    assert_eq!(s.aws.snapshot().await.unwrap()["instanceProfiles"], json!({}));
    let templates = s.ec2().describe_launch_templates().send().await;
    assert_eq!(templates.unwrap().launch_templates(), []);
}

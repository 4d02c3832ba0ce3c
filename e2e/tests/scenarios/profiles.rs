//! A Fargate profile is replaced without a moment in which Karpenter or CoreDNS has no ready pod.

use std::time::Duration;

use kfs_e2e::aws::{Delays, FargateProfile};
use kfs_e2e::harness::{Scenario, eventually, text};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_successor_waits_for_the_cluster_and_for_room() {
    let (s, before) = start(json!({})).await;
    let stack = s.stack();
    s.aws.set_cluster_updating(true);
    stack.patch(json!({"subnetIds": three_subnets(&s)})).await;
    stack.wait_condition("FargateReady", "False", "ClusterUpdating", "").await;
    s.aws.set_profile_quota(s.aws.fargate_profiles().len());
    s.aws.set_cluster_updating(false);
    stack.wait_stalled("no room for another profile").await;
    assert_eq!(json!([ours(&s)[0].name]), before.aws["fargateProfiles"]);
    s.aws.set_profile_quota(10);
    stack.reconcile().await;
    assert_eq!(settled_on_one_profile(&s).await.subnets.len(), 3);
    before.assert_nothing_was_lost(&s).await;
}

#[tokio::test]
async fn a_failed_successor_is_made_again_and_the_old_profile_goes_after_its_last_pod() {
    let (s, before) = start(json!({})).await;
    let stack = s.stack();
    let budget = json!({"maxUnavailable": null, "minAvailable": 2});
    s.patch("poddisruptionbudget", "kube-system/coredns", json!({"spec": budget})).await;
    s.aws.fail_next_profile();
    stack.patch(json!({"subnetIds": three_subnets(&s)})).await;
    s.wait_event("ProfileFailed", "CREATE_FAILED").await;
    stack.wait_condition("FargateReady", "False", "", "disruption budget").await;
    assert_eq!(ours(&s).len(), 2);
    before.dns.assert_at_least(2);
    s.patch("poddisruptionbudget", "kube-system/coredns", json!({"spec": {"minAvailable": 1}})).await;
    assert_eq!(settled_on_one_profile(&s).await.subnets.len(), 3);
    before.assert_nothing_was_lost(&s).await;
}

/// The successor would otherwise take back every pod.
#[tokio::test]
async fn an_edit_can_be_undone_while_its_successor_is_being_made() {
    let (s, before) = start(json!({})).await;
    let stack = s.stack();
    s.aws.set_delays(Delays { profile_create: Duration::MAX, ..Delays::default() });
    stack.patch(json!({"subnetIds": three_subnets(&s)})).await;
    stack.wait_condition("FargateReady", "False", "ProfileBusy", "CREATING").await;
    stack.patch(json!({"subnetIds": null})).await;
    s.aws.set_delays(Delays::default());
    assert_eq!(settled_on_one_profile(&s).await.subnets.len(), 2);
    before.assert_nothing_was_lost(&s).await;
}

#[tokio::test]
async fn a_lone_karpenter_pod_moves_to_a_new_role_without_a_gap() {
    let (s, before) = start(json!({"karpenter": {"replicas": 1}})).await;
    let their_role = s.create_service_role("their-pods", "eks-fargate-pods.amazonaws.com").await;
    s.bootstrap(&format!("--allow-pod-execution-role {their_role}")).await;
    s.stack().patch(json!({"iam": {"podExecutionRoleArn": their_role}})).await;
    assert_eq!(settled_on_one_profile(&s).await.pod_execution_role_arn, their_role);
    assert_eq!(account(&s).await["roles"][name_in(&before.aws["podExecutionRoleArn"])], Value::Null);
    before.assert_nothing_was_lost(&s).await;
}

#[tokio::test]
async fn an_upgrade_of_the_control_plane_gives_every_pod_a_new_kubelet() {
    let (s, before) = start(json!({})).await;
    let stack = s.stack();
    s.aws.set_kubernetes_version("1.35");
    stack.reconcile().await;
    eventually("every Fargate pod has a new kubelet", async || {
        let nodes = s.list("node", "eks.amazonaws.com/compute-type=fargate").await;
        nodes.iter().all(|node| text(&node["status"]["nodeInfo"]["kubeletVersion"]).starts_with("v1.35"))
    })
    .await;
    settled_on_one_profile(&s).await;
    before.assert_nothing_was_lost(&s).await;
}

/// The stack before its profile changes.
struct Before {
    aws: Value,
    nodes: Nodes,
    karpenter: Floor,
    dns: Floor,
}

impl Before {
    async fn assert_nothing_was_lost(&self, s: &Scenario) {
        self.karpenter.assert_at_least(1);
        self.dns.assert_at_least(1);
        self.nodes.assert_same(s, "the change of profile").await;
    }
}

async fn start(spec: Value) -> (Scenario, Before) {
    let s = Scenario::start().await;
    let aws = s.stack().apply(spec).await.wait_ready().await["aws"].take();
    s.run_app(1).await;
    s.fargate.set_start_delay(Duration::from_millis(300));
    let (karpenter, dns) = (Floor::watch(&s, KARPENTER_PODS).await, Floor::watch(&s, DNS_PODS).await);
    let nodes = Nodes::now(&s).await;
    (s, Before { aws, nodes, karpenter, dns })
}

fn three_subnets(s: &Scenario) -> Value {
    let network = s.aws.network();
    json!([network.private[0].id, network.private[1].id, network.spare.id])
}

fn ours(s: &Scenario) -> Vec<FargateProfile> {
    s.aws.fargate_profiles().into_iter().filter(|profile| profile.name.starts_with("kfs-demo-")).collect()
}

async fn settled_on_one_profile(s: &Scenario) -> FargateProfile {
    s.stack().wait_ready().await;
    let [profile] = &ours(s)[..] else { panic!("{:?}", ours(s)) };
    for pod in [s.list("pod", KARPENTER_PODS).await, s.list("pod", DNS_PODS).await].concat() {
        assert_eq!(pod["metadata"]["labels"]["eks.amazonaws.com/fargate-profile"], profile.name);
    }
    profile.clone()
}

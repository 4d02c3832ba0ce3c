//! A Fargate profile is replaced without a moment in which Karpenter or CoreDNS has no ready pod.

use std::time::Duration;

use kfs_e2e::Options;
use kfs_e2e::aws::Delays;
use kfs_e2e::harness::{Install, Scenario, eventually, text};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn the_successor_comes_first_and_the_old_profile_goes_last() {
    let s = Scenario::without_operator(Options::default()).await;
    let their_role = s.create_service_role("their-pods", "eks-fargate-pods.amazonaws.com").await;
    s.install(Install { bootstrap_flags: format!("--allow-pod-execution-role {their_role}"), ..Install::default() })
        .await;
    let stack = s.stack();
    let first = stack.apply(json!({})).await.wait_ready().await["aws"].take();
    s.run_app(1).await;
    s.fargate.set_start_delay(Duration::from_millis(300));
    let (nodes, karpenter, dns) =
        (Nodes::now(&s).await, Floor::watch(&s, KARPENTER_PODS).await, Floor::watch(&s, DNS_PODS).await);
    let ours = || {
        s.aws.fargate_profiles().into_iter().filter(|profile| profile.name.starts_with("kfs-demo-")).collect::<Vec<_>>()
    };
    let system_pods = async || [s.list("pod", KARPENTER_PODS).await, s.list("pod", DNS_PODS).await].concat();
    let settled_on_one_profile = async || {
        stack.wait_ready().await;
        let [profile] = &ours()[..] else { panic!("{:?}", ours()) };
        for pod in system_pods().await {
            assert_eq!(pod["metadata"]["labels"]["eks.amazonaws.com/fargate-profile"], profile.name);
        }
        profile.clone()
    };
    let network = s.aws.network();

    // Everything that can be in the way of a successor, one after another.
    s.aws.set_cluster_updating(true);
    stack.patch(json!({"subnetIds": [network.private[0].id, network.private[1].id, network.spare.id]})).await;
    stack.wait_condition("FargateReady", "False", "ClusterUpdating", "").await;
    s.aws.set_profile_quota(s.aws.fargate_profiles().len());
    s.aws.set_cluster_updating(false);
    stack.wait_stalled("no room for another profile").await;
    assert_eq!(json!([ours()[0].name]), first["fargateProfiles"]);

    let budget = json!({"maxUnavailable": null, "minAvailable": 2});
    s.patch("poddisruptionbudget", "kube-system/coredns", json!({"spec": budget})).await;
    s.aws.fail_next_profile();
    s.aws.set_profile_quota(10);
    stack.reconcile().await;
    s.wait_event("ProfileFailed", "CREATE_FAILED").await;
    stack.wait_condition("FargateReady", "False", "", "disruption budget").await;
    assert_eq!(ours().len(), 2);
    dns.assert_at_least(2);
    s.patch("poddisruptionbudget", "kube-system/coredns", json!({"spec": {"minAvailable": 1}})).await;
    assert_eq!(settled_on_one_profile().await.subnets.len(), 3);

    // A revert while the successor is being made, which would otherwise take back every pod.
    s.aws.set_delays(Delays { profile_create: Duration::MAX, ..Delays::default() });
    let three = stack.get().await["spec"]["subnetIds"].take();
    stack
        .patch(json!({"subnetIds": null}))
        .await
        .wait_condition("FargateReady", "False", "ProfileBusy", "CREATING")
        .await;
    stack.patch(json!({"subnetIds": three})).await;
    s.aws.set_delays(Delays::default());
    assert_eq!(settled_on_one_profile().await.subnets.len(), 3);

    // A new role, with a lone Karpenter pod that may not simply be evicted.
    stack.patch(json!({"karpenter": {"replicas": 1}})).await.wait_ready().await;
    stack.patch(json!({"iam": {"podExecutionRoleArn": their_role}})).await;
    assert_eq!(settled_on_one_profile().await.pod_execution_role_arn, their_role);
    assert_eq!(account(&s).await["roles"][name_in(&first["podExecutionRoleArn"])], Value::Null);

    s.aws.set_kubernetes_version("1.35");
    stack.reconcile().await;
    eventually("every Fargate pod has a new kubelet", async || {
        let nodes = s.list("node", "eks.amazonaws.com/compute-type=fargate").await;
        nodes.iter().all(|node| text(&node["status"]["nodeInfo"]["kubeletVersion"]).starts_with("v1.35"))
    })
    .await;
    settled_on_one_profile().await;

    karpenter.assert_at_least(1);
    dns.assert_at_least(1);
    nodes.assert_same(&s, "the profile changes").await;
}

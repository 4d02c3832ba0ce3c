//! From a cluster with no nodes to a working Karpenter, on each kind of cluster.

mod bare_cluster;
mod old_cluster;
mod settled;

use kfs_e2e::harness::{Scenario, items, text};
use kfs_e2e::{karpenter, registry};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn one_apply_gives_a_working_karpenter() {
    let s = Scenario::start().await;
    assert!(!all_on_fargate(&s, DNS_PODS).await);
    s.kubectl("apply -f -").stdin(include_str!("../../../examples/stack.yaml")).ok().await;
    let status = s.stack().wait_ready().await;

    let conditions: Vec<_> =
        items(&status["conditions"]).iter().map(|c| format!("{}={}", text(&c["type"]), text(&c["status"]))).collect();
    let stages = ["", "Cluster", "Iam", "Fargate", "Interruption", "Karpenter", "CoreDNS", "NodePools"];
    assert_eq!(conditions, stages.map(|stage| format!("{stage}Ready=True")));
    assert!(all_on_fargate(&s, DNS_PODS).await && all_on_fargate(&s, KARPENTER_PODS).await);
    let role = text(&status["aws"]["controllerRoleArn"]);
    let account_annotations = &s.get("serviceaccount", KARPENTER).await["metadata"]["annotations"];
    assert_eq!(account_annotations["eks.amazonaws.com/role-arn"], role);
    let pod = s.get("deployment", KARPENTER).await["spec"]["template"]["spec"].take();
    assert_eq!(
        pod["containers"][0]["image"],
        format!("{}:1.14.1@{}", registry::IMAGE_REPOSITORY, registry::image_digest("1.14.1"))
    );
    assert!(
        items(&pod["containers"][0]["env"])
            .contains(&json!({"name": "INTERRUPTION_QUEUE", "value": status["aws"]["queueName"]}))
    );
    assert_eq!(
        s.aws.snapshot().await.unwrap()["serviceLinkedRoles"].to_string().matches("AWSServiceRoleForEC2Spot").count(),
        1
    );

    // The public subnet is the cluster's too, and must be left out.
    let mut private = s.aws.network().private.clone().map(|subnet| subnet.id);
    private.sort();
    let class = s.get("ec2nodeclass", "default").await;
    assert_eq!(class["spec"]["subnetSelectorTerms"], json!(private.clone().map(|id| json!({"id": id}))));
    assert_eq!(class["spec"]["securityGroupSelectorTerms"], json!([{"id": s.aws.network().cluster_security_group_id}]));
    assert_eq!(
        s.aws
            .fargate_profiles()
            .iter()
            .find(|profile| profile.name == status["aws"]["fargateProfiles"][0])
            .unwrap()
            .subnets,
        private
    );

    s.run_app(2).await;
    let claim = s.list("nodeclaim", "").await.remove(0);
    s.interrupt(&claim).await;
    assert_eq!(s.karpenter.terminations()[0].cause, karpenter::Cause::Interrupted);
    s.wait_rolled_out("default/app").await;
    wait_fresh(&s, "both nodes are counted", |status| {
        status["nodePools"] == json!([{"name": "default", "nodes": 2, "drifted": 0}])
    })
    .await;

    let table = s.kubectl("get kfs").ok().await;
    let words: Vec<_> = table.split_whitespace().take(14).collect();
    assert_eq!(words.join(" "), "NAME READY KARPENTER POOLS NODES AWAITING STATUS AGE default True 1.14.1 1 2 0");
    assert!(s.kubectl("explain kfs.spec.nodePools.rollout").ok().await.contains("spec.approvals"));
    s.wait_event("Created", "Deployment karpenter/karpenter").await;
    assert_eq!(warnings(&s).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_hundred_pools_and_classes_converge() {
    let s = Scenario::start().await;
    let names = || (0..100).map(|index| format!("n{index}"));
    let classes: Value = names().map(|name| json!({"name": name})).collect();
    let pools: Value = names().map(|name| json!({"name": name, "nodeClass": name})).collect();
    let status = s.stack().apply(json!({"nodeClasses": classes, "nodePools": pools})).await.wait_ready().await;
    assert_eq!(status["pools"], 100);
    assert_eq!(
        (s.list("nodepool", STACK_LABEL).await.len(), s.list("ec2nodeclass", STACK_LABEL).await.len()),
        (100, 100)
    );
}

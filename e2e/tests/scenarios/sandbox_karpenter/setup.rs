//! The stand-in with no operator, and objects to give it.

use kfs_e2e::harness::{Scenario, condition};
use kfs_e2e::{Options, registry};
use serde_json::{Value, json};

pub const CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";

/// Karpenter, with a class `main` whose nodes can join.
pub async fn start() -> Scenario {
    let s = Scenario::without_operator(Options::default()).await;
    install(&s).await;
    let_nodes_join(&s).await;
    s.apply(class(&s)).await;
    s
}

pub async fn install(s: &Scenario) {
    for (_, crd) in registry::crds("1.11.3").unwrap() {
        s.apply_yaml(&crd).await;
    }
    s.create_service_role("nodes", "ec2.amazonaws.com").await;
    s.add_group_node("system").await.unwrap();
    s.kubectl("create clusterrolebinding karpenter --clusterrole cluster-admin --serviceaccount default:default")
        .ok()
        .await;
    run_karpenter(s, "1.11.3").await;
}

pub async fn let_nodes_join(s: &Scenario) {
    let entry = s.eks().create_access_entry().cluster_name(s.aws.cluster_name());
    entry.principal_arn(s.aws.iam_arn("role/nodes")).r#type("EC2_LINUX").send().await.unwrap();
}

pub async fn run_karpenter(s: &Scenario, version: &str) {
    let labels = json!({"app.kubernetes.io/name": "karpenter"});
    let container = json!({
        "name": "controller",
        "image": format!("{}:{version}@{}", registry::IMAGE_REPOSITORY, registry::image_digest(version)),
        "env": [
            {"name": "INTERRUPTION_QUEUE", "value": "interruptions"},
            {"name": "FEATURE_GATES", "value": "NodeRepair=false,StaticCapacity=true"},
        ],
    });
    s.apply(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": "default", "name": "karpenter", "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"nodeName": "system", "containers": [container]}},
        },
    }))
    .await;
    s.wait_rolled_out("default/karpenter").await;
}

pub fn class(s: &Scenario) -> Value {
    let network = s.aws.network();
    json!({
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": "main"},
        "spec": {
            "role": "nodes",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": [{"id": network.private[0].id}, {"id": network.private[1].id}],
            "securityGroupSelectorTerms": [{"id": network.cluster_security_group_id}],
        },
    })
}

/// A pool whose drifted nodes stay.
pub fn pool(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {
            "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "0", "reasons": ["Drifted"]}]},
            "template": {"spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "main"},
                "requirements": [{"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["2"]}],
            }},
        },
    })
}

pub async fn wait_reason(s: &Scenario, kind: &str, name: &str, condition_type: &str, reason: &str) {
    s.wait_for(kind, name, |object| {
        let condition = condition(object, condition_type);
        condition["reason"] == reason && condition["observedGeneration"] == object["metadata"]["generation"]
    })
    .await;
}

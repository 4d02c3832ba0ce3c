//! What the API server refuses, with no operator.

use kfs_e2e::Options;
use kfs_e2e::harness::{Scenario, eventually};
use serde_json::{Value, json};

#[tokio::test]
async fn the_schema_refuses_what_it_can_see() {
    let s = Scenario::without_operator(Options::default()).await;
    s.apply_yaml(&s.kfs("crd").ok().await).await;
    eventually("a stack can be made", async || s.stack().try_apply(json!({})).await).await;
    let many = |count: usize| (0..count).map(|index| json!({"name": format!("n{index}")})).collect::<Value>();
    let role = "arn:aws:iam::123456789012:role/a";
    for (spec, part) in [
        (json!({"clusterName": "other"}), "clusterName is immutable"),
        (json!({"karpenter": {"namespace": "other"}}), "karpenter.namespace is immutable"),
        (json!({"karpenter": {"version": "latest"}}), "spec.karpenter.version"),
        (json!({"karpenter": {"resources": {"memory": "lots"}}}), "spec.karpenter.resources.memory"),
        (json!({"karpenter": {"replicas": 0}}), "spec.karpenter.replicas"),
        (json!({"nodePool": []}), "nodePool"),
        (json!({"nodePools": many(101)}), "at most 100"),
        (json!({"nodeClasses": many(101)}), "at most 100"),
        (json!({"nodePools": [{"name": "a"}, {"name": "a"}]}), "uplicate"),
        (json!({"nodePools": [{"name": "Not_A_Name"}]}), "name"),
        (json!({"nodePools": [{"name": "a", "capacityTypes": ["cheap"]}]}), "on-demand"),
        (json!({"deletionPolicy": "Orphan"}), "Retain"),
        (json!({"interruption": {"enabled": false, "queueName": "q"}}), "queueName has no effect"),
        (json!({"iam": {"instanceProfile": "p"}}), "instanceProfile needs nodeRoleArn"),
        (json!({"iam": {"nodeRoleArn": "my-role"}}), "spec.iam.nodeRoleArn"),
        (json!({"iam": {"nodeRoleArn": role, "podExecutionRoleArn": role}}), "use two roles"),
        (
            json!({"iam": {"nodeRoleArn": role, "nodePolicyArns": ["arn:aws:iam::aws:policy/a"]}}),
            "attach them yourself",
        ),
        (json!({"fargate": {"logging": {"logGroup": "g", "retentionDays": 2}}}), "no such retention"),
        (json!({"fargate": {"logging": {"logGroup": "g\n[INPUT]"}}}), "logGroup"),
    ] {
        let refusal = s.stack().try_apply(spec.clone()).await.expect_err(&spec.to_string());
        assert!(refusal.contains(part), "{part:?} is not in: {refusal}");
    }
    assert!(s.stack_named(&"n".repeat(64)).try_apply(json!({})).await.unwrap_err().contains("63 characters"));
}

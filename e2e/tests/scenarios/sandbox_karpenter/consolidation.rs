//! The stand-in consolidates, and only where Karpenter would.

use kfs_e2e::harness::{Scenario, name};
use kfs_e2e::karpenter::Cause;
use serde_json::{Value, json};

use super::setup::{CLASS, pool, start, wait_reason};
use crate::support::{merged, pin_app};

#[tokio::test]
async fn a_busy_node_gives_way_to_a_cheaper_one_unless_something_forbids_it() {
    let s = start().await;
    apply(&s, on_demand("main", &["m7i"])).await;
    s.run_app_on("app", 1, json!({CLASS: "main"})).await;
    let before = s.claims("main").await;
    let stays = async |because: &str| {
        s.wait_for_karpenter().await;
        assert_eq!(s.claims_by_pool().await, [("main".into(), before.clone())].into(), "{because}");
    };

    let wider = on_demand("main", &["m7i", "m6i"]);
    for spec in [
        json!({"disruption": {"consolidationPolicy": "WhenEmpty"}}),
        json!({"disruption": {"consolidateAfter": "Never"}}),
        json!({"disruption": {"consolidateAfter": "1h"}}),
        json!({"disruption": {"budgets": [{"nodes": "0", "reasons": ["Underutilized"]}]}}),
        json!({"limits": {"cpu": "1"}}),
    ] {
        apply(&s, merged(wider.clone(), &json!({"spec": spec}))).await;
        stays(&spec.to_string()).await;
    }

    let protect = async |kind, name: &str, value: Option<&str>| {
        s.patch(kind, name, json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}})).await;
        s.wait_for_karpenter().await;
    };
    let (node, pod) = (name(&s.list("node", CLASS).await[0]), name(&s.list("pod", "app=app").await[0]));
    protect("node", &node, Some("true")).await;
    apply(&s, wider).await;
    s.wait_event("DisruptionBlocked", "Disruption is blocked through").await;
    protect("pod", &pod, Some("true")).await;
    protect("node", &node, None).await;
    s.wait_event("DisruptionBlocked", "Pod has").await;
    pin_app(&s, "app").await;
    protect("pod", &pod, None).await;
    s.wait_event("DisruptionBlocked", "Pdb prevents").await;
    stays("its pod is protected").await;
    s.delete("poddisruptionbudget", "default/app").await;
    s.wait_instance_types("main", "m6i.large", 1).await;

    let taints = json!({"spec": {"template": {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}}});
    apply(&s, merged(on_demand("other", &["c6i"]), &taints)).await;
    s.wait_for_karpenter().await;
    assert!(s.claims("other").await.is_empty());
    apply(&s, on_demand("other", &["c6i"])).await;
    s.wait_instance_types("other", "c6i.large", 1).await;
    s.wait_instance_types("main", "", 0).await;
    assert_eq!(causes(&s), [Cause::Underutilized; 2]);
}

#[tokio::test]
async fn an_empty_node_goes_unless_its_pool_is_static_or_has_no_budget() {
    let s = start().await;
    s.karpenter.set_removes_spare_nodes(true);
    apply(&s, merged(pool("fixed"), &json!({"spec": {"replicas": 1}}))).await;
    s.wait_instance_types("fixed", "c6i.large", 1).await;
    let frozen_for = |reason: &str| {
        merged(pool("main"), &json!({"spec": {"disruption": {"budgets": [{"nodes": "0", "reasons": [reason]}]}}}))
    };
    apply(&s, frozen_for("Empty")).await;
    s.run_app_on("app", 1, json!({"karpenter.sh/nodepool": "main"})).await;
    s.delete("deployment", "default/app").await;
    s.wait_event("DisruptionBlocked", "disruption reason Empty").await;
    assert_eq!(causes(&s), []);

    apply(&s, frozen_for("Underutilized")).await;
    s.wait_instance_types("main", "", 0).await;
    assert_eq!(causes(&s), [Cause::Empty]);
    assert_eq!(s.running_instances().await.len(), 1);
}

fn on_demand(name: &str, families: &[&str]) -> Value {
    let requirements = json!([
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
        {"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": families},
    ]);
    merged(pool(name), &json!({"spec": {"template": {"spec": {"requirements": requirements}}}}))
}

async fn apply(s: &Scenario, pool: Value) {
    wait_reason(s, "nodepool", &name(&s.apply(pool).await), "Ready", "Ready").await;
}

fn causes(s: &Scenario) -> Vec<Cause> {
    s.karpenter.terminations().iter().map(|termination| termination.cause).collect()
}

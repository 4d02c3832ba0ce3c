//! `kfs plan` against the drift that Karpenter finds.

use kfs_e2e::harness::{Scenario, condition};
use serde_json::{Value, json};

use super::edits::{drifting_edits, harmless_edits};
use super::permissions::{controller_role, its_policy_and_boundary_allow_every_aws_call, rbac_refused_it_nothing};
use super::setup::{NODES, pending_pods_get_nodes, start};
use crate::support::merged;

#[tokio::test]
async fn the_plan_agrees_with_its_drift() {
    let Some(s) = start().await else { return };
    let mut base = json!({
        "pool": {"disruption": {"consolidateAfter": "Never"}},
        "class": {},
    });
    s.stack().patch(spec(&base)).await.wait_ready().await;
    pending_pods_get_nodes(&s).await;
    let before = s.claims_by_pool().await;

    // These stay, so one that did drift a node would also upset every later count.
    for edit in harmless_edits(&s) {
        json_patch::merge(&mut base, &edit);
        drifts_nothing_as_planned(&s, &base).await;
    }
    let edits = drifting_edits(&s).await;
    for (edit, reason, nodes) in &edits {
        drifts_as_planned(&s, &base, edit, reason, *nodes).await;
    }
    assert_eq!(s.claims_by_pool().await, before);

    // Karpenter may pass the other role only while a class names it.
    let (other_role, ..) = edits.iter().find(|(edit, ..)| edit["class"]["role"].is_string()).unwrap();
    apply(&s, &merged(base, other_role)).await;
    rbac_refused_it_nothing(&s, "nodeclaims/status");
    its_policy_and_boundary_allow_every_aws_call(&s, &controller_role(&s).await, &["ec2:DescribePlacementGroups"]);
}

#[tokio::test]
async fn the_plan_agrees_on_reservations_and_the_ca_bundle() {
    let Some(s) = start().await else { return };
    let reserved = json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["reserved"]});
    let reservations = |ids: &[&str]| {
        let terms: Value = ids.iter().map(|id| json!({"id": id})).collect();
        json!({"class": {"capacityReservationSelectorTerms": terms}})
    };
    let base = json!({
        "pool": {"disruption": {"consolidateAfter": "Never"}, "template": {"spec": {"requirements": [reserved]}}},
        "caBundle": "b2xk",
    });
    let base = merged(base, &reservations(&["cr-0a"]));
    apply(&s, &base).await;
    s.stack().wait_ready().await;
    pending_pods_get_nodes(&s).await;
    let before = s.claims_by_pool().await;

    let wider = merged(base, &reservations(&["cr-0a", "cr-0b"]));
    drifts_nothing_as_planned(&s, &wider).await;
    drifts_as_planned(&s, &wider, &reservations(&["cr-0b"]), "CapacityReservationDrift", NODES).await;
    drifts_as_planned(&s, &wider, &json!({"caBundle": "bmV3"}), "NodeClassDrift", NODES).await;
    assert_eq!(s.claims_by_pool().await, before);
    rbac_refused_it_nothing(&s, "nodeclaims/status");
    its_policy_and_boundary_allow_every_aws_call(&s, &controller_role(&s).await, &["ec2:DescribeCapacityReservations"]);
}

async fn drifts_nothing_as_planned(s: &Scenario, edited: &Value) {
    let forecast = plan(s, edited).await;
    assert!(forecast["replaces"] == 0 && forecast["mayReplace"] == 0, "{edited}: {forecast}");
    apply(s, edited).await;
    s.stack().wait_ready().await;
    let claims = s.list("nodeclaim", "").await;
    assert!(claims.iter().all(|claim| condition(claim, "Drifted").is_null()), "{edited}");
}

/// Plans an edit, makes it, and takes it back.
async fn drifts_as_planned(s: &Scenario, base: &Value, edit: &Value, reason: &str, nodes: usize) {
    let edited = merged(base.clone(), edit);
    let forecast = plan(s, &edited).await;
    let [certain, possible] = ["replaces", "mayReplace"].map(|count| forecast[count].as_u64().unwrap() as usize);
    eprintln!("{edit}: the plan says {certain}, and perhaps {possible} more");
    // What an alias resolves to cannot be known beforehand.
    assert_eq!((certain, possible), if reason == "AMIDrift" { (0, nodes) } else { (nodes, 0) }, "{forecast}");
    assert!(forecast["causes"].as_array().unwrap().iter().any(|cause| cause["reason"] == reason), "{forecast}");
    apply(s, &edited).await;
    s.wait_drifted(reason, nodes).await;
    apply(s, base).await;
    s.wait_drifted(reason, 0).await;
}

/// A stack's spec from those of its pool and class.
fn spec(parts: &Value) -> Value {
    let class = parts["nodeClass"].as_str().unwrap_or("default");
    json!({
        "karpenter": parts["caBundle"].as_str().map(|bundle| json!({"env": {"CLUSTER_CA_BUNDLE": bundle}})),
        "nodeClasses": [{"name": "default", "spec": parts["class"]}, {"name": "spare"}],
        "nodePools": [{"name": "default", "nodeClass": class, "spec": parts["pool"]}],
    })
}

/// What `kfs plan` says of the pool.
async fn plan(s: &Scenario, parts: &Value) -> Value {
    let output = s.kfs("plan -o json -f -").stdin(s.stack().manifest(spec(parts)).to_string()).await;
    assert_ne!(output.code, 1, "{output:?}");
    output.json()["pools"][0].take()
}

async fn apply(s: &Scenario, parts: &Value) {
    s.stack().patch(spec(parts)).await.reconcile().await;
}

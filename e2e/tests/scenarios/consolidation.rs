//! After an edit that gives consolidation a new choice, a Manual pool keeps its busy nodes until it is approved.

use kfs_e2e::harness::{Scenario, eventually, items, rollout_in, text, zero_budgets_in_force};
use kfs_e2e::karpenter::Cause;
use serde_json::{Value, json};

use crate::support::{Nodes, approve, in_pool, merged};

pub const DEAR: &str = "m7i";
pub const CHEAP: &str = "c6i";
pub const CHEAP_TYPE: &str = "c6i.large";
/// Karpenter says this when it has a node to consolidate and no budget for it.
pub const NO_BUDGET: &str = "No allowed disruptions for disruption reason Underutilized";

#[tokio::test]
async fn a_wider_pool_keeps_its_busy_nodes_until_it_is_approved() {
    let (s, nodes) = start_dear().await;
    let wider = stack_of([pool("default", &[DEAR, CHEAP])]);
    let (code, planned) = plan(&s, &wider).await;

    s.stack().patch(wider).await;
    let id = wait_pending(&s, &nodes, "default").await;
    assert_eq!((code, &planned["pools"][0]["rollouts"][0]["id"]), (3, &json!(id)), "{planned}");
    assert_eq!(holds(&s, "default").await, ["Underutilized", "Drifted"]);
    s.wait_event("DisruptionBlocked", NO_BUDGET).await;
    nodes.assert_same(&s, "a wider pool").await;

    // Otherwise the rollout could end before it is seen.
    s.karpenter.set_paused(true);
    approve(&s, &id).await;
    s.stack().wait_rollout("default", "Rolling").await;
    eventually("both holds are lifted", async || holds(&s, "default").await.is_empty()).await;
    s.karpenter.set_paused(false);
    s.wait_instance_types("default", CHEAP_TYPE, 2).await;
    let causes: Vec<_> = s.karpenter.terminations().iter().map(|termination| termination.cause).collect();
    assert_eq!(causes, [Cause::Underutilized; 2]);
}

#[tokio::test]
async fn an_edit_that_is_undone_or_harmless_holds_nothing() {
    let (s, nodes) = start_dear().await;
    s.stack().patch(stack_of([pool("default", &[DEAR, CHEAP])])).await;
    wait_pending(&s, &nodes, "default").await;
    s.stack().patch(stack_of([pool("default", &[DEAR])])).await.wait_no_rollout("default").await;
    assert_holds_nothing(&s, &nodes, stack_of([pool("default", &[DEAR])])).await;

    let lower_limit = merged(pool("default", &[DEAR]), &json!({"spec": {"limits": {"cpu": "50"}}}));
    assert_holds_nothing(&s, &nodes, stack_of([lower_limit])).await;
}

#[tokio::test]
async fn a_new_pool_holds_another_only_if_its_pods_could_move_there() {
    let (s, nodes) = start_dear().await;
    let taints = json!({"spec": {"template": {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}}});
    let tainted = merged(pool("tainted", &[CHEAP]), &taints);
    assert_holds_nothing(&s, &nodes, stack_of([pool("default", &[DEAR]), tainted.clone()])).await;

    s.stack().patch(stack_of([pool("default", &[DEAR]), tainted, pool("open", &[CHEAP])])).await;
    let id = wait_pending(&s, &nodes, "default").await;
    s.wait_event("DisruptionBlocked", NO_BUDGET).await;
    nodes.assert_same(&s, "a cheaper pool").await;

    approve(&s, &id).await;
    s.wait_instance_types("open", CHEAP_TYPE, 2).await;
    nodes.wait_replaced(&s, "default").await;
}

#[tokio::test]
async fn a_pool_can_opt_out() {
    let s = Scenario::start().await;
    let spec = |families| stack_of([merged(pool("default", families), &json!({"consolidation": "Automatic"}))]);
    s.stack().apply(spec(&[DEAR])).await.wait_ready().await;
    s.run_app(1).await;
    s.wait_instance_types("default", "m7i.large", 1).await;

    s.stack().patch(spec(&[DEAR, CHEAP])).await;
    s.wait_instance_types("default", CHEAP_TYPE, 1).await;
    assert_eq!(holds(&s, "default").await, ["Drifted"]);
}

#[tokio::test]
async fn one_id_approves_each_waiting_pool_once() {
    const POOLS: [&str; 2] = ["a", "b"];
    let s = Scenario::start().await;
    let spec = |families: &[&str]| stack_of(POOLS.map(|name| pool(name, families)));
    s.stack().apply(spec(&[DEAR])).await.wait_ready().await;
    for name in POOLS {
        s.run_app_on(name, 1, in_pool(name)).await;
    }
    let wait_for_both = async |nodes: &Nodes| {
        for name in POOLS {
            wait_pending(&s, nodes, name).await;
        }
        text(&s.stack().reconcile().await["approveAll"]).to_owned()
    };

    let (nodes, wider) = (Nodes::now(&s).await, spec(&[DEAR, "m6i"]));
    let (_, planned) = plan(&s, &wider).await;
    s.stack().patch(wider).await;
    let all = wait_for_both(&nodes).await;
    assert!(all.starts_with("all-") && planned["approveAll"] == all, "{all:?}, and the plan is {planned}");
    s.stack().patch(json!({"approvals": [all]})).await;
    for name in POOLS {
        s.wait_instance_types(name, "m6i.large", 1).await;
    }

    // The id is still in the spec.
    let nodes = Nodes::now(&s).await;
    s.stack().patch(spec(&[DEAR, "m6i", CHEAP])).await;
    assert_ne!(wait_for_both(&nodes).await, all);
    s.wait_for_karpenter().await;
    nodes.assert_same(&s, "a second edit").await;
}

/// An on-demand pool of these families, which Karpenter may consolidate at once.
pub fn pool(name: &str, families: &[&str]) -> Value {
    let families = json!({"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": families});
    json!({"name": name, "capacityTypes": ["on-demand"], "spec": {
        "limits": {"cpu": "100"},
        "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]},
        "template": {"spec": {"requirements": [families]}},
    }})
}

pub fn stack_of(pools: impl Into<Vec<Value>>) -> Value {
    json!({"nodePools": pools.into()})
}

/// Waits until the pool is held for consolidation alone, and returns the id. Fails as soon as a node goes.
pub async fn wait_pending(s: &Scenario, nodes: &Nodes, pool: &str) -> String {
    eventually(&format!("{pool} waits for an approval to consolidate"), async || {
        assert!(s.claims(pool).await.is_superset(&nodes.by_pool[pool]), "a busy node went with no approval");
        let rollout = rollout_in(&s.stack().status().await, pool).clone();
        let is_pending = rollout["state"] == "Pending" && rollout["causes"] == json!(["Consolidation"]);
        if is_pending { Ok(text(&rollout["id"]).to_owned()) } else { Err(rollout) }
    })
    .await
}

/// The pool `default` with two busy nodes of the dear family.
async fn start_dear() -> (Scenario, Nodes) {
    let s = Scenario::start().await;
    s.stack().apply(stack_of([pool("default", &[DEAR])])).await.wait_ready().await;
    s.run_app(2).await;
    let nodes = Nodes::now(&s).await;
    (s, nodes)
}

async fn plan(s: &Scenario, spec: &Value) -> (i32, Value) {
    let output = s.kfs("plan -o json -f -").stdin(s.stack().manifest(spec.clone()).to_string()).await;
    (output.code, output.json())
}

/// The reasons of the zero budgets in force, in their order.
async fn holds(s: &Scenario, pool: &str) -> Vec<String> {
    let live = s.get("nodepool", pool).await;
    let reasons = zero_budgets_in_force(&live).into_iter().flat_map(|budget| items(&budget["reasons"]));
    reasons.map(|reason| text(reason).to_owned()).collect()
}

async fn assert_holds_nothing(s: &Scenario, nodes: &Nodes, spec: Value) {
    let (code, planned) = plan(s, &spec).await;
    assert!([0, 2].contains(&code), "the plan exits with {code}: {planned}");
    s.stack().patch(spec.clone()).await.wait_ready().await;
    assert_eq!(rollout_in(&s.stack().reconcile().await, "default"), &Value::Null, "{spec}");
    assert_eq!(holds(s, "default").await, ["Drifted"], "{spec}");
    s.wait_for_karpenter().await;
    nodes.assert_same(s, &spec.to_string()).await;
}

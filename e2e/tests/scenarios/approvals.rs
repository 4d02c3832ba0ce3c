//! An approval works once, and only while it stands in the spec.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use kfs_e2e::aws::{Fault, Faults, Mark};
use kfs_e2e::harness::{Scenario, eventually, items, rollout_in, text};
use serde_json::{Value, json};

use crate::support::*;

const RECORD: &str = "karpenterfargate.dev/rollout";
const PASS_REQUEST: &str = "reconcile.fluxcd.io/requestedAt";

#[tokio::test]
async fn taking_the_id_out_returns_the_hold_while_aws_hangs() {
    let (s, id) = waiting_behind_a_pdb().await;
    start_rollout(&s, &id).await;

    s.aws.set_faults(Faults { hang: Duration::from_secs(3600), ..Faults::always(Fault::Hang, "*") });
    let mark = s.aws.mark();
    s.stack().annotate(PASS_REQUEST, "hung").await;
    eventually("a call hangs", async || !hung_calls(&s, mark).is_empty()).await;
    s.stack().patch(json!({"approvals": []})).await;

    eventually("the hold is back", async || is_held(&s, "default").await).await;
    assert_ne!(s.stack().status().await["lastHandledReconcileAt"], "hung", "the hold waited for the pass to give up");
}

#[tokio::test]
async fn taking_the_id_out_returns_the_hold_under_a_newer_ledger() {
    let (s, id) = waiting_behind_a_pdb().await;
    start_rollout(&s, &id).await;

    s.patch("configmap", "kube-system/kfs-ledger", json!({"data": {"format": "99"}})).await;
    s.stack().reconcile().await;
    s.stack().wait_condition("Stalled", "True", "LedgerTooNew", "").await;
    s.stack().patch(json!({"approvals": []})).await;

    eventually("the hold is back", async || is_held(&s, "default").await).await;
}

#[tokio::test]
async fn an_id_that_was_taken_out_again_lifts_nothing_later() {
    let (s, id) = waiting_behind_a_pdb().await;
    let nodes = Nodes::now(&s).await;
    // Lifting the hold, however briefly, raises it.
    let generation = async || s.get("nodepool", "default").await["metadata"]["generation"].take();

    let before = generation().await;
    s.operator().freeze();
    s.stack().patch(json!({"approvals": [id]})).await.patch(json!({"approvals": []})).await;
    s.operator().resume();
    let id = wait_held(&s, "default", "NodePoolDrifted").await;
    assert_eq!(generation().await, before, "an id that came and went while the operator was frozen lifted the hold");

    // A pass reads the id, and gets its answer from AWS only once the id has gone.
    s.aws.set_faults(Faults { hang: Duration::from_secs(4), ..Faults::always(Fault::Hang, "*") });
    let mark = s.aws.mark();
    let approval = json!({"metadata": {"annotations": {PASS_REQUEST: "hung"}}, "spec": {"approvals": [id]}});
    s.patch("kfs", "default", approval).await;
    eventually("a call hangs", async || !hung_calls(&s, mark).is_empty()).await;
    s.stack().patch(json!({"approvals": []})).await;
    // While the id stood, the hold may rightly have been lifted.
    let (hung, mark) = (hung_calls(&s, mark), s.aws.mark());
    eventually("a hung call is tried again", async || !hung_calls(&s, mark).is_disjoint(&hung)).await;
    eventually("the pool is held", async || is_held(&s, "default").await).await;
    let before = generation().await;
    s.aws.set_faults(Faults::default());
    let id = wait_held(&s, "default", "NodePoolDrifted").await;
    assert_eq!(generation().await, before, "an id that had gone when AWS answered lifted the hold");

    s.delete("poddisruptionbudget", "default/app").await;
    approve(&s, &id).await;
    nodes.wait_replaced(&s, "default").await;
}

#[tokio::test]
async fn a_used_id_does_not_work_again_whatever_becomes_of_the_record() {
    let (s, used) = waiting_behind_a_pdb().await;
    let record = async || s.get("nodepool", "default").await["metadata"]["annotations"][RECORD].take();
    let (first, while_waiting) = (Nodes::now(&s).await, record().await);
    start_rollout(&s, &used).await;
    let while_running = record().await;
    s.delete("poddisruptionbudget", "default/app").await;
    first.wait_replaced(&s, "default").await;
    wait_settled(&s, "default").await;
    s.wait_rolled_out("default/app").await;

    // A new AMI drifts the nodes and leaves the target as it is, so only the record tells the two rollouts apart.
    let nodes = Nodes::now(&s).await;
    s.karpenter.publish_ami();
    wait_held(&s, "default", "AMIDrift").await;
    for value in [Value::Null, json!("{damaged"), while_waiting, while_running] {
        s.patch("nodepool", "default", json!({"metadata": {"annotations": {RECORD: value}}})).await;
        assert_ne!(rollout_in(&s.stack().reconcile().await, "default")["id"], used, "with the record {value}");
        assert_ne!(wait_held(&s, "default", "AMIDrift").await, used, "with the record {value}");
        nodes.assert_same(&s, &format!("the record became {value}")).await;
    }
}

#[tokio::test]
async fn the_id_of_an_undone_rename_is_spent_two_edits_later() {
    let s = Scenario::start().await;
    let named = |name: &str| json!({"nodePools": [{"name": name}]});
    s.stack().apply(named("old")).await.wait_ready().await;
    s.run_app(1).await;
    let nodes = Nodes::now(&s).await;
    s.stack().patch(named("new")).await;
    let spent = wait_held(&s, "old", "Retirement").await;

    s.stack().patch(merged(named("old"), &json!({"approvals": [spent]}))).await.wait_ready().await;
    s.stack().patch(json!({"tags": {"team": "web"}})).await.wait_ready().await;
    s.stack().patch(named("new")).await;

    assert_ne!(rollout_in(&s.stack().reconcile().await, "old")["id"], spent);
    let id = wait_held(&s, "old", "Retirement").await;
    nodes.assert_same(&s, "the rename returned").await;
    approve(&s, &id).await;
    nodes.wait_replaced(&s, "old").await;
}

#[tokio::test]
async fn twenty_approvals_at_once_all_land_and_are_dropped_once_used() {
    let s = Scenario::start().await;
    let names: Vec<_> = (0..20).map(|index| format!("pool-{index}")).collect();
    // A static pool has a node with no pod to make.
    let fixed = |name, edition| merged(pool(name, edition), &json!({"spec": {"replicas": 1}}));
    let pools = |edition| names.iter().map(|name| fixed(name, edition)).collect::<Value>();
    let karpenter = json!({"featureGates": {"StaticCapacity": true}});
    s.stack().apply(json!({"karpenter": karpenter, "nodePools": pools("1")})).await.wait_ready().await;
    eventually("each pool has its node", async || s.claims_by_pool().await.len() == names.len()).await;
    s.stack().patch(json!({"nodePools": pools("2")})).await;
    let all_wait = |status: &Value| names.iter().all(|name| rollout_in(status, name)["state"] == "Pending");
    let status = wait_fresh(&s, "every pool waits", all_wait).await;
    let ids: BTreeSet<String> = names.iter().map(|name| text(&rollout_in(&status, name)["id"]).into()).collect();

    // With no operator, none of the ids is used before the last has been added.
    s.operator().stop().await;
    join_all(ids.iter().map(|id| approve(&s, id))).await;
    assert_eq!(approvals(&s).await, ids);

    s.operator().start().await;
    wait_fresh(&s, "every pool has rolled", |status| names.iter().all(|name| rollout_in(status, name).is_null())).await;
    s.karpenter.publish_ami();
    let next = wait_held(&s, &names[0], "AMIDrift").await;
    approve(&s, &next).await;
    assert_eq!(approvals(&s).await, [next].into());
}

/// One drifted node, which no rollout can replace until its PDB goes. Returns the rollout's id.
async fn waiting_behind_a_pdb() -> (Scenario, String) {
    let s = Scenario::start().await;
    s.stack().apply(json!({"nodePools": [pool("default", "1")]})).await.wait_ready().await;
    s.run_app(1).await;
    pin_app(&s, "app").await;
    s.stack().patch(json!({"nodePools": [pool("default", "2")]})).await;
    let id = wait_held(&s, "default", "NodePoolDrifted").await;
    (s, id)
}

async fn start_rollout(s: &Scenario, id: &str) {
    approve(s, id).await;
    eventually("the hold is lifted", async || !is_held(s, "default").await).await;
}

fn hung_calls(s: &Scenario, mark: Mark) -> BTreeSet<String> {
    let calls = s.aws.product_calls_since(mark).into_iter();
    calls.filter(|call| call.fault == Some(Fault::Hang)).map(|call| call.iam_action()).collect()
}

async fn approvals(s: &Scenario) -> BTreeSet<String> {
    items(&s.stack().get().await["spec"]["approvals"]).iter().map(|id| text(id).into()).collect()
}

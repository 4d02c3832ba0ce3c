//! The operator under test takes over from the release, in the middle of its rollouts.

use kfs_e2e::harness::{Scenario, items, name, rollout_in, text};
use serde_json::{Value, json};

use super::restore::{PINNED, names_and_tags, restore, rollout_ids};
use crate::support::*;

#[tokio::test]
async fn the_releases_state_is_picked_up_and_its_rollouts_end() {
    let (s, state) = restore().await;
    let (nodes, mark) = (Nodes::now(&s).await, s.aws.mark());
    let ids = &state["rollouts"];
    assert_eq!(planned_ids(&s).await, *ids, "before the operator has run");

    s.operator().start().await;
    s.stack().reconcile().await;
    s.stack().wait_ready().await;
    let are_open = |status: &Value| PINNED.iter().all(|pool| rollout_in(status, pool)["state"] == "Blocked");
    let status = wait_fresh(&s, "the PDBs still keep two rollouts open", are_open).await;
    assert_eq!(rollout_ids(&status), *ids);
    assert_eq!(planned_ids(&s).await, *ids);
    assert_eq!(wait_held(&s, "waiting", "NodePoolDrifted").await, ids["waiting"]);
    assert_eq!(wait_held(&s, "removed", "Retirement").await, ids["removed"]);
    assert_specs_are_kept(&s, &state).await;
    assert_eq!(names_and_tags(&s).await, state["awsTags"]);
    let writes = s.aws.product_writes_since(mark);
    let made = writes.iter().filter(|call| call.action.starts_with("Create") || call.action.starts_with("Delete"));
    assert_eq!(made.map(|call| call.iam_action()).collect::<Vec<_>>(), [""; 0]);
    nodes.assert_same(&s, "the upgrade").await;

    for app in PINNED {
        s.delete("poddisruptionbudget", &format!("default/{app}")).await;
    }
    nodes.wait_replaced(&s, "running").await;
    wait_settled(&s, "running").await;
    assert!(is_held(&s, "running").await, "the hold has returned");
    s.wait_gone("nodepool", "retiring").await;
    assert_eq!(s.claims("waiting").await, nodes.by_pool["waiting"]);

    approve(&s, text(&ids["waiting"])).await;
    nodes.wait_replaced(&s, "waiting").await;
    wait_settled(&s, "waiting").await;
    for pool in ["settled", "removed"] {
        assert_eq!(s.claims(pool).await, nodes.by_pool[pool], "{pool}");
    }
}

async fn planned_ids(s: &Scenario) -> Value {
    let stack = s.stack().manifest(s.stack().get().await["spec"].take());
    let plan = s.kfs("plan -f - -o json").stdin(stack.to_string()).await.json();
    assert_ne!(plan["result"], "Failed", "{plan}");
    let rolling = items(&plan["pools"]).iter().filter(|pool| pool["rollouts"] != json!([]));
    rolling.map(|pool| (text(&pool["name"]), pool["rollouts"][0]["id"].clone())).collect()
}

async fn assert_specs_are_kept(s: &Scenario, state: &Value) {
    for stored in items(&state["objects"]) {
        let (kind, name) = (text(&stored["kind"]), name(stored));
        let parts: &[&str] = match (kind, name.as_str()) {
            // How an open rollout lifts its hold is the operator's own business.
            ("NodePool", pool) if PINNED.contains(&pool) => &["/metadata/uid", "/spec/template", "/spec/limits"],
            ("NodePool" | "EC2NodeClass", _) => &["/metadata/uid", "/spec"],
            _ => continue,
        };
        let live = s.get(kind, &name).await;
        for part in parts {
            assert_eq!(live.pointer(part), stored.pointer(part), "{part} of {kind} {name}");
        }
    }
}

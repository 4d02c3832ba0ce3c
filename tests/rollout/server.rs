//! Plays the API server, and a Karpenter that finds every pool and class ready at once.

use kfs::api::marks;
use kfs::desired::Manifest;
use kfs::model::Object;
use serde_json::{Value, json};

pub const STACK: &str = "default";

/// A merge patch. Whoever changes the record comes to own it.
pub fn patched(live: &Object, patch: &Value, manager: &str) -> Object {
    let mut after = live.clone();
    json_patch::merge(&mut after.0, patch);
    if after.annotation(marks::ROLLOUT) != live.annotation(marks::ROLLOUT) {
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{}", marks::ROLLOUT): {}}}});
        let owner = after.annotation(marks::ROLLOUT).map(|_| json!({"manager": manager, "fieldsV1": fields}));
        after.0["metadata"]["managedFields"] = json!(Vec::from_iter(owner));
    }
    stored(live, after.0)
}

/// kfs's server-side apply, which leaves the record alone. `uid` is for an object that is new.
pub fn applied(manifest: &Manifest, live: Option<&Object>, uid: &str) -> Object {
    let mut after = manifest.document(STACK);
    after["metadata"]["annotations"][marks::APPLIED] = manifest.digest(STACK).into();
    after["metadata"]["uid"] = live.map_or(uid, Object::uid).into();
    if let Some(paused) = live.and_then(|live| live.annotation(marks::PAUSED)) {
        after["metadata"]["annotations"][marks::PAUSED] = paused.into();
    }
    if let Some((live, record)) = live.zip(live.and_then(|live| live.annotation(marks::ROLLOUT))) {
        after["metadata"]["annotations"][marks::ROLLOUT] = record.into();
        after["metadata"]["managedFields"] = live["metadata"]["managedFields"].clone();
    } else {
        after["metadata"]["managedFields"] = json!([]);
    }
    stored(live.unwrap_or(&Object::default()), after)
}

pub fn with_record(pool: &Object, record: Option<&str>, manager: &str) -> Object {
    patched(pool, &json!({"metadata": {"annotations": {marks::ROLLOUT: record}}}), manager)
}

/// Whether Karpenter would find a budget of zero for this reason, at any time.
pub fn stops(pool: &Object, reason: &str) -> bool {
    let covers = |budget: &Value| budget["reasons"].as_array().is_none_or(|reasons| reasons.contains(&reason.into()));
    let mut budgets = pool.spec()["disruption"]["budgets"].as_array().into_iter().flatten();
    budgets.any(|budget| budget["nodes"] == "0" && budget["schedule"].is_null() && covers(budget))
}

fn stored(before: &Object, mut after: Value) -> Object {
    let generation = before.generation() + i64::from(after["spec"] != *before.spec());
    after["metadata"]["generation"] = generation.into();
    after["status"] = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": generation}]});
    Object(after)
}

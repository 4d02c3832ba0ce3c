//! A stack that is being deleted.

use kfs::api::marks;
use kfs::model::Object;
use kfs::rollout::Intent;
use serde_json::{Value, json};

use crate::cluster::{Cluster, merged};

/// Whether the holds' loop shuts the guard that kfs has opened on a pool with a node, under a stack with these changes.
fn shuts_the_guard(changes: &Value) -> bool {
    let mut cluster = Cluster::of(&["a"]);
    let fields = json!({"f:metadata": {"f:annotations": {format!("f:{}", marks::ALLOW_DELETE): {}}}});
    let metadata = &mut cluster.pools[0].0["metadata"];
    metadata["annotations"][marks::ALLOW_DELETE] = "true".into();
    let owner = json!({"manager": marks::FIELD_MANAGER, "operation": "Update", "fieldsV1": fields});
    metadata["managedFields"].as_array_mut().unwrap().push(owner);
    cluster.look_under(&Intent::of(&Object(merged(json!({"spec": cluster.spec}), changes))));
    cluster.live("a").annotation(marks::ALLOW_DELETE).is_none()
}

/// Otherwise the teardown and the holds' loop would open and shut it in turn for ever.
#[test]
fn the_guard_stays_open_only_for_a_teardown_that_may_take_the_nodes() {
    let teardown = json!({
        "metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "annotations": {marks::ALLOW_DELETE: "true"}},
        "spec": {"deletionPolicy": "Delete"},
    });
    assert!(!shuts_the_guard(&teardown));
    for lacking in [
        json!({"metadata": {"deletionTimestamp": null}}),
        json!({"metadata": {"annotations": null}}),
        json!({"spec": {"deletionPolicy": "Retain"}}),
    ] {
        assert!(shuts_the_guard(&merged(teardown.clone(), &lacking)), "{lacking}");
    }
}

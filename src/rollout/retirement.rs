//! How a pool that has left the spec gives up its nodes, once that is approved.
//!
//! It launches nothing more and its nodes are marked drifted, so that Karpenter starts replacements in other pools
//! first and honours budgets and PDBs. A static pool would get the replacements itself, and is scaled down instead.

use serde_json::{Value, json};

use super::holds::Holds;
use super::record::Record;
use super::running::Running;
use crate::api::marks;
use crate::launch::could_run;
use crate::model::Object;
use crate::model::pod::Constraints;
use crate::model::pool::PoolSpec;

pub(super) fn is_marked(spec: &Value) -> bool {
    spec["template"]["metadata"]["annotations"].get(marks::RETIRING).is_some()
}

/// The merge patch of a dynamic pool's spec that begins it.
pub(super) fn draining() -> Value {
    json!({
        "limits": {"cpu": "0"},
        "template": {"metadata": {"annotations": {marks::RETIRING: "true"}}},
    })
}

/// The merge patch of a pool's spec that calls it off. Without a record, the pool's limit stays at zero.
pub(super) fn undoing(spec: &Value, running: Option<&Running>) -> Value {
    if !is_marked(spec) {
        return running
            .and_then(|running| running.replicas)
            .map_or(json!({}), |replicas| json!({"replicas": replicas}));
    }
    let only = |map: &Value, key: &str| map.as_object().is_none_or(|fields| fields.keys().all(|field| field == key));
    let live = &spec["template"]["metadata"];
    // An empty map left in the template would itself be drift.
    let metadata = match (only(&live["annotations"], marks::RETIRING), only(live, "annotations")) {
        (true, true) => Value::Null,
        (true, false) => json!({"annotations": null}),
        (false, _) => json!({"annotations": {marks::RETIRING: null}}),
    };
    let mut patch = json!({"template": {"metadata": metadata}});
    if let Some(Running { cpu_limit, .. }) = running {
        let had_limits = !cpu_limit.is_null() || !only(&spec["limits"], "cpu");
        patch["limits"] = json!(had_limits.then(|| json!({"cpu": cpu_limit})));
    }
    patch
}

/// The spec with which a deleted pool is made again: held, and with nothing under way.
pub fn at_rest(pool: &Object) -> Value {
    let (mut spec, record) = (pool.spec().clone(), Record::stored(pool));
    let running = record.as_ref().and_then(|record| record.running.as_ref());
    json_patch::merge(&mut spec, &undoing(pool.spec(), running.filter(|running| running.is_retirement())));
    let holds = Holds { drift: true, consolidation: record.is_some_and(|record| !record.consolidation.is_empty()) };
    if !holds.are_in(&spec) {
        spec["disruption"] = holds.added_to(&Record::holds_of(pool).taken_from(&spec["disruption"]));
    }
    spec
}

/// Why a static pool must not lose another node now. No replacement is started first, so its pods must be known to
/// have somewhere to go, and those of the last node must have arrived.
pub fn why_not_shrink<'a>(
    pool: &Object,
    mut pods: impl Iterator<Item = &'a Constraints>,
    unscheduled: &[(String, Constraints)],
    others: &[&Object],
) -> Option<String> {
    let others: Vec<_> = others.iter().map(|other| (other.name(), PoolSpec::of(other.spec()))).collect();
    if others.is_empty() {
        return Some("no other pool is ready to take its pods".into());
    }
    if let Some(pod) = pods.find(|pod| !others.iter().any(|(name, spec)| could_run(pod, name, spec))) {
        let selector = json!(pod.node_selector);
        return Some(format!(
            "a pod with the node selector {selector} fits no other pool, by that or by the pools' taints"
        ));
    }
    let own = PoolSpec::of(pool.spec());
    let stranded = unscheduled.iter().find(|(_, pod)| could_run(pod, pool.name(), &own));
    stranded.map(|(name, _)| format!("pod {name} has no node yet, and may have come from this pool"))
}

//! The edits after which consolidation, which no hold stops, may replace nodes that it left alone before.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::fields::{items, text};
use super::rollout;

/// Whether a pool's spec lets Karpenter swap its busy nodes for cheaper ones.
pub fn replaces_busy_nodes(spec: &Value) -> bool {
    spec["replicas"].is_null() && eagerness(spec) > 0 && patience(spec) < SignedDuration::MAX
}

/// Whether the edit offers consolidation nodes that it could not choose before.
pub fn offers_more(before: &Value, after: &Value) -> bool {
    before["template"] != after["template"]
}

/// The field of a pool's spec that lets consolidation do more than before, if one does.
pub fn loosened(before: &Value, after: &Value) -> Option<&'static str> {
    let kept = budgets(after);
    match () {
        () if !after["replicas"].is_null() || patience(after) == SignedDuration::MAX => None,
        () if eagerness(after) > eagerness(before) => Some("disruption.consolidationPolicy"),
        () if patience(after) < patience(before) => Some("disruption.consolidateAfter"),
        () if budgets(before).iter().any(|old| !kept.iter().any(|new| is_as_strict(new, old))) => {
            Some("disruption.budgets")
        }
        () => None,
    }
}

fn eagerness(spec: &Value) -> u8 {
    match text(&spec["disruption"]["consolidationPolicy"]) {
        "WhenEmpty" => 0,
        "Balanced" => 1,
        _ => 2,
    }
}

fn patience(spec: &Value) -> SignedDuration {
    match text(&spec["disruption"]["consolidateAfter"]) {
        "Never" => SignedDuration::MAX,
        duration => duration.parse().unwrap_or_default(),
    }
}

/// The budgets that bind consolidation, the default one included.
fn budgets(spec: &Value) -> Vec<Value> {
    let mut budgets = items(&rollout::with_hold(&spec["disruption"])["budgets"]).to_vec();
    budgets.retain(|budget| budget["reasons"] != json!(["Drifted"]));
    budgets
}

fn is_as_strict(new: &Value, old: &Value) -> bool {
    let size = |budget: &Value| {
        let nodes = budget["nodes"].as_str().unwrap_or("10%");
        (nodes.ends_with('%'), nodes.trim_end_matches('%').parse::<u64>().unwrap_or_default())
    };
    let ((new_is_share, new_size), (old_is_share, old_size)) = (size(new), size(old));
    let covers = new["reasons"].is_null()
        || (old["reasons"].is_array() && items(&old["reasons"]).iter().all(|one| items(&new["reasons"]).contains(one)));
    let as_often = new["schedule"].is_null() || ["schedule", "duration"].iter().all(|field| new[field] == old[field]);
    covers && as_often && (new_size == 0 || (new_is_share == old_is_share && new_size <= old_size))
}

//! Reads `metadata.managedFields`, the API server's record of who set which field.
//!
//! Whoever changes a field takes it from its owner. So a field that kfs still owns is as kfs last
//! applied it, however the server has since spelt or defaulted it.

use serde_json::{Map, Value, json};

use crate::api::marks::{FIELD_MANAGER, HOLDS_MANAGER};
use crate::model::Object;
use crate::model::fields::{items, text};

/// Whose fields an apply takes over, so that those which kfs does not want go away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Edits made with kubectl. Other controllers' additions stay.
    HandEdits,
    /// Every field outside the metadata.
    WholeSpec,
    /// Also an earlier manager's labels and annotations.
    Adoption,
}

/// Their labels and annotations are bookkeeping that must survive an adoption.
const CONTROLLERS: [&str; 4] = [HOLDS_MANAGER, "karpenter", "kube-apiserver", "kube-controller-manager"];

fn entries(live: &Object) -> &[Value] {
    items(&live["metadata"]["managedFields"])
}

fn is_our_apply(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply"
}

/// The fields that kfs last applied, or null if it never has.
pub fn applied(live: &Object) -> &Value {
    entries(live).iter().find(|entry| is_our_apply(entry)).map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

/// The part of another manager's fields that is in reach.
fn in_reach(entry: &Value, reach: Reach) -> Value {
    let manager = text(&entry["manager"]);
    if is_our_apply(entry) || entry["subresource"] == "status" {
        return json!({});
    }
    // kfs's own patches last only until the next apply.
    let ours = manager == FIELD_MANAGER;
    let by_hand = manager.starts_with("kubectl") && manager != "kubectl-rollout";
    let mut taken = entry["fieldsV1"].as_object().cloned().unwrap_or_default();
    let metadata = taken.remove("f:metadata").unwrap_or_default();
    taken.remove("f:status");
    if reach == Reach::HandEdits && !ours && !by_hand {
        taken.clear();
    }
    if ours || (reach == Reach::Adoption && !CONTROLLERS.contains(&manager)) {
        let mut marks = metadata.as_object().cloned().unwrap_or_default();
        marks.retain(|key, _| key == "f:labels" || key == "f:annotations");
        if !marks.is_empty() {
            taken.insert("f:metadata".into(), marks.into());
        }
    }
    taken.into()
}

/// The fields in reach that other managers own.
pub fn foreign(live: &Object, reach: Reach) -> Value {
    entries(live).iter().fold(json!({}), |all, entry| union(all, &in_reach(entry, reach)))
}

pub fn union(mut all: Value, more: &Value) -> Value {
    if let Some(fields) = all.as_object_mut() {
        for (key, set) in more.as_object().into_iter().flatten() {
            let merged = union(fields.remove(key).unwrap_or(json!({})), set);
            fields.insert(key.clone(), merged);
        }
    }
    all
}

/// A merge patch that hands the fields in reach to kfs. The next apply then drops those it omits.
pub fn takeover(live: &Object, reach: Reach) -> Value {
    let mut rewritten = vec![json!({
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": union(foreign(live, reach), applied(live)),
    })];
    for entry in entries(live).iter().filter(|entry| !is_our_apply(entry)) {
        let mut left = entry["fieldsV1"].as_object().cloned().unwrap_or_default();
        for (key, taken) in in_reach(entry, reach).as_object().into_iter().flatten() {
            match left.get_mut(key).and_then(Value::as_object_mut).filter(|_| key == "f:metadata") {
                Some(metadata) => metadata.retain(|key, _| taken.get(key).is_none()),
                None => drop(left.remove(key)),
            }
        }
        left.retain(|_, set| *set != json!({}));
        if !left.is_empty() {
            let mut entry = entry.clone();
            entry["fieldsV1"] = left.into();
            rewritten.push(entry);
        }
    }
    json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": rewritten}})
}

/// The key by which a `k:` member of a set names a list item.
fn item_key(member: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(member.strip_prefix("k:")?).ok()
}

fn has_key(item: &Value, key: &Map<String, Value>) -> bool {
    key.iter().all(|(field, value)| item[field] == *value)
}

/// The members of a set that stand for a list's items, by key.
fn keyed(set: &Value) -> Vec<(Map<String, Value>, &Value)> {
    set.as_object().into_iter().flatten().filter_map(|(member, set)| Some((item_key(member)?, set))).collect()
}

/// Whether a value is still as it was applied: it is in `ours`, or else equal to what is live.
pub fn is_intact(wanted: &Value, live: &Value, ours: &Value) -> bool {
    match wanted {
        _ if ours.is_null() => wanted == live,
        Value::Object(fields) => {
            fields.iter().all(|(key, wanted)| is_intact(wanted, &live[key], &ours[format!("f:{key}")]))
        }
        Value::Array(wanted) if *ours != json!({}) => {
            let members = keyed(ours);
            wanted.iter().all(|item| match members.iter().find(|(key, _)| has_key(item, key)) {
                Some((key, ours)) => items(live).iter().any(|live| has_key(live, key) && is_intact(item, live, ours)),
                None => items(live).contains(item),
            })
        }
        _ => true,
    }
}

/// Whether a set holds a field that `wanted` leaves out.
pub fn exceeds(set: &Value, wanted: &Value) -> bool {
    set.as_object().into_iter().flatten().any(|(member, set)| {
        let counterpart = match (member.strip_prefix("f:"), item_key(member)) {
            (Some(field), _) => wanted.get(field),
            (_, Some(key)) => items(wanted).iter().find(|item| has_key(item, &key)),
            _ => return false,
        };
        counterpart.is_none_or(|wanted| exceeds(set, wanted))
    })
}

/// The part of a live value that an apply can change: what is wanted, and what `set` owns.
pub fn visible(live: &Value, wanted: &Value, set: &Value) -> Value {
    match live {
        Value::Object(fields) if *set != json!({}) => {
            let seen = fields.iter().filter_map(|(key, live)| {
                let (wanted, set) = (&wanted[key], &set[format!("f:{key}")]);
                (!wanted.is_null() || !set.is_null()).then(|| (key.clone(), visible(live, wanted, set)))
            });
            Value::Object(seen.collect())
        }
        Value::Array(live) if !keyed(set).is_empty() => {
            let members = keyed(set);
            let seen = live.iter().filter_map(|item| {
                let (key, set) = members.iter().find(|(key, _)| has_key(item, key))?;
                Some(visible(
                    item,
                    items(wanted).iter().find(|wanted| has_key(wanted, key)).unwrap_or(&Value::Null),
                    set,
                ))
            });
            seen.collect()
        }
        Value::Array(live) if *set != json!({}) && !set.is_null() => {
            live.iter().filter(|item| items(wanted).contains(item)).cloned().collect()
        }
        whole => whole.clone(),
    }
}

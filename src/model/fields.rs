//! Field-by-field comparison of JSON documents.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

/// One field's old and new value. `null` stands for absent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub path: String,
    pub from: Value,
    pub to: Value,
}

pub fn changed(from: &Value, to: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare("", from, to, &mut changes);
    changes
}

/// The items of a list, or nothing for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, or nothing for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Appends a key to a path, in brackets if it has dots of its own.
pub fn child(path: &str, key: &str) -> String {
    match (key.contains(['.', '/']), path.is_empty()) {
        (true, _) => format!("{path}[{key}]"),
        (false, true) => key.into(),
        (false, false) => format!("{path}.{key}"),
    }
}

fn compare(path: &str, from: &Value, to: &Value, changes: &mut Vec<FieldChange>) {
    if from == to {
        return;
    }
    let found = changes.len();
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(from) && is_map(to) {
        let keys: BTreeSet<&String> =
            [from, to].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
        for key in keys {
            compare(&child(path, key), &from[key], &to[key], changes);
        }
    } else if let (Some(old), Some(new)) = (by_identity(from), by_identity(to)) {
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [&old, &new].map(|side| side.get(name).copied().unwrap_or(&Value::Null));
            compare(&format!("{path}[{name}]"), old, new, changes);
        }
    }
    // No finer difference explains it: a scalar, a plain list, a new order, or absent against empty.
    if changes.len() == found {
        changes.push(FieldChange { path: path.into(), from: from.clone(), to: to.clone() });
    }
}

/// Indexes a list whose items each have their own name, as containers, taints and statements do.
fn by_identity(list: &Value) -> Option<BTreeMap<&str, &Value>> {
    let list = list.as_array()?;
    ["name", "key", "Sid"].into_iter().find_map(|field| {
        let index: BTreeMap<_, _> = list.iter().filter_map(|item| Some((item[field].as_str()?, item))).collect();
        (index.len() == list.len()).then_some(index)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(from: Value, to: Value) -> Vec<String> {
        changed(&from, &to).into_iter().map(|change| change.path).collect()
    }

    #[test]
    fn named_items_are_compared_by_name() {
        let from = json!({"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]});
        let to = json!({"env": [{"name": "B", "value": "3"}, {"name": "A", "value": "1"}]});
        assert_eq!(paths(from, to), ["env[B].value"]);
    }

    #[test]
    fn absent_differs_from_empty() {
        assert_eq!(paths(json!({}), json!({"kubelet": {}, "taints": []})), ["kubelet", "taints"]);
    }

    #[test]
    fn keys_with_dots_are_bracketed() {
        assert_eq!(paths(json!({"labels": {"a.io/b": "1"}}), json!({})), ["labels[a.io/b]"]);
    }
}

//! What pools and classes share: a spec passed through to Karpenter, and the checks on its fields.

use serde_json::{Map, Value};

use super::versions::{MINORS, New, Version};
use crate::api::{StringMap, marks};
use crate::model::kinds::Kind;
use crate::model::{Problem, Reason, Result};

/// The user's spec without nulls: in YAML, a key with nothing after it means absent.
pub fn passed_through(spec: &Map<String, Value>) -> Value {
    fn without_nulls(value: &Value) -> Value {
        match value {
            Value::Object(fields) => passed_through(fields),
            Value::Array(items) => items.iter().map(without_nulls).collect(),
            other => other.clone(),
        }
    }
    let present = spec.iter().filter(|(_, value)| !value.is_null());
    Value::Object(present.map(|(key, value)| (key.clone(), without_nulls(value))).collect())
}

/// Sets a field that a map leaves out.
pub fn fill(map: &mut Value, key: &str, default: Value) {
    if let Some(fields) = map.as_object_mut() {
        fields.entry(key).or_insert(default);
    }
}

pub(super) fn check_metadata(path: &str, labels: &StringMap, annotations: &StringMap) -> Result<()> {
    let reserved = |key: &&String| {
        is_karpenters_hash(key)
            || (key.starts_with("karpenterfargate.dev/")
                && ![marks::ALLOW_DELETE, marks::ALLOW_UNHOLD].contains(&key.as_str()))
    };
    for (field, map) in [("labels", labels), ("annotations", annotations)] {
        if let Some(key) = map.keys().find(reserved) {
            return Err(Problem::invalid(
                format!("{path}.{field}[{key}]"),
                "kfs or Karpenter sets this one itself",
                "remove it",
            ));
        }
    }
    Ok(())
}

/// Newer CRDs would accept such a field, an older controller would ignore it, and at the next
/// upgrade it would drift every node.
pub fn check_version(path: &str, kind: Kind, spec: &Value, version: Version) -> Result<()> {
    for later in MINORS.iter().filter(|minor| minor.version.line() > version.line()) {
        for (_, field, new) in later.fields.iter().filter(|(of, ..)| *of == kind) {
            let what = match (new, field.split('.').try_fold(spec, |value, name| value.get(name))) {
                (New::Field(_), Some(_)) => "this field",
                (New::Value(value), Some(given)) if given == value => value,
                _ => continue,
            };
            let minor = later.version.minor;
            let cause = format!("Karpenter {version} lacks {what}, which came with 1.{minor}");
            let fix = format!("remove it, or raise spec.karpenter.version to 1.{minor} or later");
            return Err(Problem::stalled(Reason::UnknownField, cause, fix).at(format!("{path}.spec.{field}")));
        }
    }
    Ok(())
}

/// The keys under which Karpenter keeps an object's hash.
pub(super) fn is_karpenters_hash(key: &str) -> bool {
    key.starts_with("karpenter.") && key.contains("-hash")
}

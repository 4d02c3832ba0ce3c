//! The hashes by which Karpenter tells that a pool or class has changed since a launch.

use kube::api::DynamicObject;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::json::{duration, text};

pub const POOL_VERSION: &str = "v3";

const UNHASHED_CLASS_FIELDS: [&str; 5] = [
    "amiSelectorTerms",
    "subnetSelectorTerms",
    "securityGroupSelectorTerms",
    "capacityReservationSelectorTerms",
    "ipPrefixCount",
];

pub fn of_pool(pool: &DynamicObject) -> String {
    let template = &pool.data["spec"]["template"];
    let mut spec = template["spec"].clone();
    spec["requirements"] = Value::Null;
    for field in ["expireAfter", "terminationGracePeriod"] {
        spec[field] = duration(&spec[field]).map(|duration| duration.as_secs()).into();
    }
    let metadata = &template["metadata"];
    digest(&json!({"spec": spec, "labels": metadata["labels"], "annotations": metadata["annotations"]})).to_string()
}

pub fn of_class(class: &DynamicObject, version: &str, ca_bundle: Option<&str>) -> String {
    let mut spec = class.data["spec"].clone();
    if spec["amiFamily"].is_null() {
        spec["amiFamily"] = text(&spec["amiSelectorTerms"][0]["alias"]).split('@').next().into();
    }
    spec["amiFamily"] = text(&spec["amiFamily"]).to_lowercase().into();
    for field in UNHASHED_CLASS_FIELDS {
        spec[field] = Value::Null;
    }
    digest(&json!({"spec": spec, "version": version, "caBundle": ca_bundle})).to_string()
}

pub fn digest(value: &Value) -> u64 {
    Sha256::digest(canonical(value)).iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Order never counts, and null is the same as absent; empty and false are not.
fn canonical(value: &Value) -> String {
    let mut parts: Vec<_> = match value {
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| format!("{name:?}:{}", canonical(value)))
            .collect(),
        scalar => return scalar.to_string(),
    };
    parts.sort();
    format!("({})", parts.join(","))
}

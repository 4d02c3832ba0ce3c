//! What a live CRD of Karpenter's says of itself.

use serde::Deserialize;

use super::schema::spec_schema;
use super::versions::Version;
use crate::api::marks;
use crate::model::Object;
use crate::model::fields::items;
use crate::model::kinds::{Kind, NODE_CLAIM, NODE_CLASS, NODE_POOL};

/// The kinds without which Karpenter does not start.
pub const ESSENTIAL: [Kind; 3] = [NODE_POOL, NODE_CLAIM, NODE_CLASS];
/// Auto Mode keeps these at a version of its own.
pub const SHARED_WITH_AUTO_MODE: [Kind; 2] = [NODE_POOL, NODE_CLAIM];

/// The version whose CRD kfs applied.
pub fn applied_version(live: &Object) -> Option<Version> {
    live.annotation(marks::KARPENTER_VERSION)?.parse().ok()
}

/// Names the first thing that shows a CRD to be older than this version.
pub fn lack(kind: Kind, live: &Object, version: Version) -> Option<String> {
    if live.is_labelled() && applied_version(live).is_some_and(|applied| applied.line() >= version.line()) {
        return None;
    }
    version.history().find_map(|minor| {
        let (_, path, value) = minor.landmark.filter(|(of, ..)| *of == kind)?;
        let field = path
            .split('.')
            .fold(spec_schema(live), |schema, name| &schema.get("items").unwrap_or(schema)["properties"][name]);
        let has =
            !field.is_null() && value.is_none_or(|value| items(&field["enum"]).iter().any(|known| known == value));
        (!has).then(|| format!("{} lacks {} of 1.{}", kind.name, value.unwrap_or(path), minor.version.minor))
    })
}

pub fn converts_by_webhook(live: &Object) -> bool {
    live.pointer("/spec/conversion/strategy").is_some_and(|strategy| strategy == "Webhook")
}

/// An API version before v1 in which objects may still be stored.
pub fn old_stored_version(live: &Object) -> Option<&str> {
    let stored = Vec::<&str>::deserialize(live.pointer("/status/storedVersions")?).ok()?;
    stored.into_iter().find(|stored| *stored != "v1")
}

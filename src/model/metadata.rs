//! What kfs reads of the metadata of an object that may come from a file, and so have any shape.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::view::or_absent;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(deserialize_with = "or_absent")]
    pub name: String,
    #[serde(deserialize_with = "or_absent")]
    pub namespace: String,
    /// YAML reads an unquoted value as a number or a boolean.
    #[serde(deserialize_with = "or_absent")]
    pub labels: Map<String, Value>,
    #[serde(deserialize_with = "or_absent")]
    pub annotations: Map<String, Value>,
    #[serde(deserialize_with = "or_absent")]
    pub managed_fields: Vec<Manager>,
}

/// One entry of `managedFields`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Manager {
    pub manager: String,
    pub subresource: Option<String>,
    time: Option<String>,
}

impl Metadata {
    pub fn of(object: &Value) -> Self {
        Self::deserialize(&object["metadata"]).unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)?.as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key)?.as_str()
    }

    /// When anything but its status was last written.
    pub fn edited(&self) -> Option<Timestamp> {
        let edits = self.managed_fields.iter().filter(|entry| entry.subresource.is_none());
        edits.filter_map(|entry| entry.time.as_ref()?.parse().ok()).max()
    }
}

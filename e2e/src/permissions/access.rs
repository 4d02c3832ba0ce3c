//! What a call needs IAM to allow.

use std::collections::BTreeMap;

use serde::Serialize;

/// One question that AWS asks of IAM. A call may raise several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Access {
    pub action: String,
    pub resource: String,
    pub(super) context: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub(super) enum Setting {
    One(String),
    Many(Vec<String>),
}

impl Access {
    pub fn new(action: &str, resource: &str) -> Self {
        Self { action: action.into(), resource: resource.into(), context: BTreeMap::new() }
    }

    /// Sets a condition key.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.context.insert(key.into(), Setting::One(value.into()));
        self
    }

    /// Sets a condition key that holds a list.
    pub fn with_all(mut self, key: &str, values: impl IntoIterator<Item: Into<String>>) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        self.context.insert(key.into(), Setting::Many(values));
        self
    }
}

//! Label requirements, as pools and node affinities state them.

use serde_json::Value;

use crate::json::{items, text};
use crate::labels::Labels;

/// A node's labels in layers, the first of which wins. Spares a copy for every machine considered.
#[derive(Clone, Copy)]
pub struct Layers<'a>(pub &'a [&'a Labels]);

impl<'a> Layers<'a> {
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0.iter().find_map(|labels| labels.get(key)).map(String::as_str)
    }

    pub fn flatten(self) -> Labels {
        self.0.iter().rev().flat_map(|labels| (*labels).clone()).collect()
    }

    pub fn satisfy(self, requirements: &[Value]) -> bool {
        requirements.iter().all(|requirement| admits(requirement, self.get(text(&requirement["key"]))))
    }
}

pub fn admits(requirement: &Value, label: Option<&str>) -> bool {
    let values = items(&requirement["values"]);
    let listed = || label.is_some_and(|label| values.iter().any(|value| value == label));
    let order = || Some(label?.parse::<i64>().ok()?.cmp(&text(values.first()?).parse().ok()?));
    match text(&requirement["operator"]) {
        "In" => listed(),
        "NotIn" => !listed(),
        "Exists" => label.is_some(),
        "DoesNotExist" => label.is_none(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Gte" => order().is_some_and(|order| order.is_ge()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        "Lte" => order().is_some_and(|order| order.is_le()),
        _ => false,
    }
}

/// Whether the requirements on `key` admit this value.
pub fn allows(requirements: &[Value], key: &str, value: &str) -> bool {
    requirements.iter().all(|requirement| requirement["key"] != key || admits(requirement, Some(value)))
}

//! Reading values out of untyped objects. What is absent, or of another type, reads as empty.

use jiff::SignedDuration;
use serde_json::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &str)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), text(value)))
}

pub fn duration(value: &Value) -> Option<SignedDuration> {
    value.as_str()?.parse().ok()
}

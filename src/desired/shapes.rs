//! A short way to write the parts of an OpenAPI schema.

use serde_json::{Value, json};

pub const TEXT: &str = "string";
pub const NUMBER: &str = "integer";
pub const FLAG: &str = "boolean";

/// Names, divided by spaces, and the schema that they share.
pub struct Fields(pub &'static str, pub Value);

impl From<(&str, &'static str)> for Fields {
    fn from((kind, names): (&str, &'static str)) -> Self {
        Self(names, of_type(kind))
    }
}

pub fn map(groups: impl IntoIterator<Item = Fields>) -> Value {
    let each = |Fields(names, schema)| names.split(' ').map(move |name| (name, schema.clone()));
    json!({"type": "object", "properties": groups.into_iter().flat_map(each).collect::<Value>()})
}

pub fn texts(names: &'static str) -> Fields {
    Fields(names, json!({"type": "object", "additionalProperties": of_type(TEXT)}))
}

pub fn list(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

pub fn of_type(kind: &str) -> Value {
    json!({"type": kind})
}

pub fn one_of(values: &str) -> Value {
    json!({"type": TEXT, "enum": values.split(' ').collect::<Value>()})
}

//! Shorthand for OpenAPI schemas.

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Schema(pub Value);

pub fn text() -> Schema {
    Schema(json!({"type": "string"}))
}

pub fn integer() -> Schema {
    Schema(json!({"type": "integer"}))
}

pub fn boolean() -> Schema {
    Schema(json!({"type": "boolean"}))
}

pub fn quantity() -> Schema {
    Schema(json!({"x-kubernetes-int-or-string": true}))
}

pub fn one_of(values: &[&str]) -> Schema {
    text().with("enum", values)
}

pub fn matching(pattern: &str) -> Schema {
    text().with("pattern", pattern)
}

pub fn between(minimum: i64, maximum: i64) -> Schema {
    integer().with("minimum", minimum).with("maximum", maximum)
}

pub fn list(items: Schema) -> Schema {
    Schema(json!({"type": "array", "items": items.0}))
}

pub fn map(values: Schema) -> Schema {
    Schema(json!({"type": "object", "additionalProperties": values.0}))
}

pub fn object() -> Schema {
    Schema(json!({"type": "object"}))
}

/// An object that keeps whatever is written to it.
pub fn anything() -> Schema {
    object().with("x-kubernetes-preserve-unknown-fields", true)
}

impl Schema {
    pub fn with(mut self, keyword: &str, value: impl Into<Value>) -> Self {
        self.0[keyword] = value.into();
        self
    }

    pub fn field(mut self, name: &str, schema: Schema) -> Self {
        self.0["properties"][name] = schema.0;
        self
    }

    pub fn fields(self, names: &[&str], schema: Schema) -> Self {
        names.iter().fold(self, |object, name| object.field(name, schema.clone()))
    }

    pub fn required(self, names: &[&str]) -> Self {
        self.with("required", names)
    }

    pub fn rule(mut self, rule: &str, message: &str) -> Self {
        let slot = &mut self.0["x-kubernetes-validations"];
        let mut rules = slot.as_array().cloned().unwrap_or_default();
        rules.push(json!({"rule": rule, "message": message}));
        *slot = rules.into();
        self
    }
}

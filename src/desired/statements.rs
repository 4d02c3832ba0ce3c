//! Builds IAM policy documents.

use serde_json::{Map, Value, json};

pub fn document(statements: impl IntoIterator<Item = Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements.into_iter().collect::<Vec<_>>()})
}

pub fn allow(sid: &str, actions: &[&str], resources: Value, when: When) -> Value {
    let mut statement = json!({"Sid": sid, "Effect": "Allow", "Action": actions, "Resource": resources});
    if !when.0.is_empty() {
        statement["Condition"] = when.0.into();
    }
    statement
}

/// A statement's conditions.
#[derive(Default)]
pub struct When(Map<String, Value>);

impl When {
    pub fn and(mut self, operator: &str, key: &str, value: Value) -> Self {
        self.0.entry(operator).or_insert(json!({}))[key] = value;
        self
    }

    pub fn tag(self, on: &str, key: &str, value: &str) -> Self {
        self.and("StringEquals", &format!("aws:{on}/{key}"), json!(value))
    }

    /// Tagged as this cluster's, and with a tag that only Karpenter sets.
    pub fn owned(self, on: &str, cluster: &str, karpenter_tag: &str) -> Self {
        self.tag(on, &format!("kubernetes.io/cluster/{cluster}"), "owned").and(
            "StringLike",
            &format!("aws:{on}/{karpenter_tag}"),
            json!("*"),
        )
    }
}

//! What the guard's admission policies share.

use serde_json::{Value, json};

use crate::api::marks::{OWN_MANAGERS, STACK};
use crate::desired::Manifest;
use crate::model::kinds::{Kind, POLICY, POLICY_BINDING};

pub fn rule(kind: Kind, operations: &[&str]) -> Value {
    json!({"apiGroups": [kind.group()], "apiVersions": ["*"], "resources": [kind.plural], "operations": operations, "scope": "Cluster"})
}

/// Matches what has the stack's label, before or after the request.
pub fn of_the_stack(rules: &[Value]) -> Value {
    json!({
        "resourceRules": rules,
        "matchPolicy": "Equivalent",
        "namespaceSelector": {},
        "objectSelector": {"matchExpressions": [{"key": STACK, "operator": "Exists"}]},
    })
}

/// The variables `manager` and `byKfs`. The guard is against accidents: anyone can name any field manager.
pub fn writer() -> [Value; 2] {
    [
        json!({"name": "manager", "expression": "has(request.options.fieldManager) ? request.options.fieldManager : ''"}),
        json!({"name": "byKfs", "expression": format!("variables.manager in {}", json!(OWN_MANAGERS))}),
    ]
}

/// An annotation's value, or nothing.
pub fn annotation(object: &str, key: &str) -> String {
    let all = format!("{object}.metadata.annotations");
    format!("(has({all}) && '{key}' in {all} ? {all}['{key}'] : '')")
}

pub fn manifests_of(name: &str, policy: Value, action: &str) -> [Manifest; 2] {
    let binding = json!({"policyName": name, "validationActions": [action]});
    [(POLICY, policy), (POLICY_BINDING, binding)]
        .map(|(kind, spec)| Manifest::new(kind.named(name), json!({"spec": spec})))
}

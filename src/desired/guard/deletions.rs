//! The admission policy that refuses the deletions which cost nodes.

use serde_json::{Value, json};

use super::policy::{manifests_of, rule};
use crate::api::marks::{ALLOW_DELETE, STACK as STACK_LABEL};
use crate::desired::Manifest;
use crate::model::kinds::{CRD, Kind, NODE_CLAIM, NODE_CLASS, NODE_POOL, STACK};

const NAME: &str = "kfs-guard";

pub fn manifests() -> [Manifest; 2] {
    let labelled =
        |object: &str| format!("has({object}.metadata.labels) && '{STACK_LABEL}' in {object}.metadata.labels");
    let guarded_crds = [NODE_POOL, NODE_CLAIM, NODE_CLASS, STACK].map(Kind::crd_name);
    let managed = |kind: Kind| format!("variables.resource == '{}' && variables.managed", kind.plural);

    let policy = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [
            rule(NODE_POOL, &["UPDATE", "DELETE"]),
            rule(NODE_CLASS, &["UPDATE", "DELETE"]),
            rule(CRD, &["DELETE"]),
            rule(STACK, &["DELETE"]),
        ], "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}},
        // Names come from oldObject, because a request to delete a whole collection has none.
        "variables": [
            {"name": "resource", "expression": "request.resource.resource"},
            {"name": "deleting", "expression": "request.operation == 'DELETE'"},
            {"name": "managed", "expression": labelled("oldObject")},
            {"name": "allowed", "expression": format!(
                "has(oldObject.metadata.annotations) && '{ALLOW_DELETE}' in oldObject.metadata.annotations \
                 && oldObject.metadata.annotations['{ALLOW_DELETE}'] == 'true'"
            )},
        ],
        "validations": [
            refusal(
                &format!("variables.deleting && {}", managed(NODE_POOL)),
                "deleting this pool would drain all its nodes at once. Remove it from spec.nodePools of the stack, which retires it once you approve",
            ),
            refusal(
                &format!("variables.deleting && {}", managed(NODE_CLASS)),
                "deleting this class would stop its pools from launching nodes. Remove it from spec.nodeClasses of the stack, which deletes it once nothing uses it",
            ),
            refusal(
                &format!("!variables.deleting && variables.managed && !({})", labelled("object")),
                &format!("removing the label {STACK_LABEL} would take away the protection of these nodes. Leave it on"),
            ),
            refusal(
                &format!("variables.resource == '{}' && oldObject.metadata.name in {}", CRD.plural, json!(guarded_crds)),
                "deleting this CRD would delete every object of its kind, which can take all nodes with it. To remove Karpenter, delete the stack with deletionPolicy Delete",
            ),
            refusal(
                &format!(
                    "variables.resource == '{}' && has(oldObject.spec.deletionPolicy) && oldObject.spec.deletionPolicy == 'Delete'",
                    STACK.plural
                ),
                "this stack has deletionPolicy Delete, so deleting it would drain every node. Set spec.deletionPolicy to Retain to keep them",
            ),
        ],
    });
    manifests_of(NAME, policy, "Deny")
}

fn refusal(when: &str, why: &str) -> Value {
    json!({
        "expression": format!("variables.allowed || !({when})"),
        "reason": "Forbidden",
        "messageExpression": format!(
            "'{why}. To go ahead anyway, first run: kubectl annotate ' + variables.resource + ' ' + oldObject.metadata.name + ' {ALLOW_DELETE}=true'"
        ),
        "message": format!("{why}. To go ahead anyway, first annotate it with {ALLOW_DELETE}=true"),
    })
}

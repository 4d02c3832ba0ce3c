//! The admission policy that warns whoever edits by hand what kfs will put back.

use serde_json::json;

use super::policy::{manifests_of, of_the_stack, rule, writer};
use crate::desired::Manifest;
use crate::model::kinds::{DEPLOYMENT, NODE_CLASS, NODE_POOL};

pub fn manifests() -> [Manifest; 2] {
    let mut rules = [NODE_POOL, NODE_CLASS, DEPLOYMENT].map(|kind| rule(kind, &["UPDATE"]));
    rules.iter_mut().for_each(|rule| rule["scope"] = "*".into());
    let policy = json!({
        "failurePolicy": "Ignore",
        "matchConstraints": of_the_stack(&rules),
        "variables": writer(),
        "validations": [{
            "expression": "variables.byKfs || variables.manager == 'kubectl-rollout' || object.spec == oldObject.spec",
            "message": "kfs manages this object and will undo the edit. Make it in the KarpenterFargateStack, \
                        or set spec.suspend there to true, which stops kfs from undoing all but the removal of a hold",
        }],
    });
    manifests_of("kfs-guard-edits", policy, "Warn")
}

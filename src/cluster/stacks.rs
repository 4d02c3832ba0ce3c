//! The cluster's stacks, and which of them is in charge.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Kube, Query, lean};
use crate::api::StackSpec;
use crate::model::kinds::STACK;
use crate::model::{Object, Problem, Reason, Result};

/// Marks a stack of which only an outline could be read, and says why.
const UNDECODABLE: &str = "undecodable";

/// What holds need of a stack. A decoder skips the rest however deeply it is nested.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Outline {
    #[serde(deserialize_with = "lean::metadata")]
    metadata: ObjectMeta,
    spec: OutlineSpec,
    status: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct OutlineSpec {
    cluster_name: Value,
    suspend: Value,
    deletion_policy: Value,
    adopt: Value,
    approvals: Value,
    rollouts: Value,
    node_pools: Option<Vec<OutlinePool>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct OutlinePool {
    name: Value,
    rollout: Value,
    consolidation: Value,
    strategy: Value,
}

/// One stack that cannot be decoded hides no other.
pub async fn all(kube: &Kube) -> Result<Vec<Object>> {
    kube.collect(Query::all(STACK), |raw: Box<RawValue>| decode(raw.get())).await
}

fn decode(raw: &str) -> Option<Object> {
    let outline = |error: serde_json::Error| {
        let mut stack = json!(serde_json::from_str::<Outline>(raw)?);
        stack[UNDECODABLE] = error.to_string().into();
        serde_json::Result::Ok(Object(stack))
    };
    serde_json::from_str(raw).or_else(outline).ok()
}

pub fn spec_of(stack: &Object) -> Result<StackSpec> {
    if let Some(error) = stack[UNDECODABLE].as_str() {
        let fix = "remove what is nested so deeply from the spec of a pool or a class";
        return Err(Problem::invalid("spec", format!("it cannot be read: {error}"), fix));
    }
    serde_path_to_error::deserialize(stack.spec()).map_err(|error| {
        let fix = "correct it, and check that the CRD is the one that `kfs crd` prints";
        Problem::invalid(format!("spec.{}", error.path()), error.inner().to_string(), fix)
    })
}

/// Whether two reads of a stack say the same.
pub fn is_unchanged(stack: &Object, now: &Object) -> bool {
    (stack.generation(), stack.is_deleting()) == (now.generation(), now.is_deleting())
}

/// The stack that manages the cluster: the one that has begun to, or else the oldest.
pub fn in_charge(stacks: &[Object]) -> Option<&Object> {
    let candidates = stacks.iter().filter(|stack| stack.has_finalizer() || !stack.is_deleting());
    candidates.min_by_key(|stack| (!stack.has_finalizer(), stack.created(), stack.name()))
}

/// For a command that has no use without a stack.
pub fn require_in_charge(stacks: &[Object]) -> Result<&Object> {
    in_charge(stacks).ok_or_else(|| {
        let fix = "check kubectl's current context, or apply one; `kfs doctor` works without";
        Problem::stalled(Reason::NoStack, "this cluster has no KarpenterFargateStack", fix)
    })
}

/// Why a stack that is not in charge touches nothing.
pub fn second_stack(first: &str) -> Problem {
    Problem::stalled(
        Reason::AnotherStack,
        format!("stack {first} already manages this cluster"),
        format!("delete this stack; or, to rename, delete {first} with deletionPolicy Retain and this one takes over"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_nested_too_deeply_keeps_its_name_and_approvals() {
        let deep = "[".repeat(500) + &"]".repeat(500);
        let spec = format!(r#"{{"approvals": ["a"], "nodePools": [{{"name": "p", "spec": {{"x": {deep}}}}}]}}"#);
        let stack =
            decode(&format!(r#"{{"metadata": {{"name": "s", "managedFields": {deep}}}, "spec": {spec}}}"#)).unwrap();
        assert_eq!((stack.name(), &stack.spec()["approvals"]), ("s", &json!(["a"])));
        assert_eq!(spec_of(&stack).unwrap_err().field.unwrap(), "spec");
    }
}

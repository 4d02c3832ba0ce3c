//! The cluster's stacks, and which of them is in charge.

use super::{Kube, Query};
use crate::model::kinds::STACK;
use crate::model::{Object, Problem, Reason, Result};

pub async fn all(kube: &Kube) -> Result<Vec<Object>> {
    kube.list(Query::all(STACK)).await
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

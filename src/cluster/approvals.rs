//! Adds to a stack's `spec.approvals`, beside anyone else who does so at the same moment.

use std::time::Duration;

use serde_json::json;

use super::client::{Kube, problem};
use super::{apply, stacks};
use crate::model::fields::{items, text};
use crate::model::kinds::STACK;
use crate::model::{Object, Reason, Result};

const TRIES: u64 = 40;

/// Also drops the ids that are dead, so that the list never fills up. Returns the stack as it was before.
pub async fn add(kube: &Kube, ids: &[String], is_dead: impl Fn(&str) -> bool) -> Result<Object> {
    let mut tries = 1;
    loop {
        match try_to_add(kube, ids, &is_dead).await {
            Err(problem) if problem.reason == Reason::Outdated && tries < TRIES => {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..25 * tries))).await;
                tries += 1;
            }
            result => return result,
        }
    }
}

async fn try_to_add(kube: &Kube, ids: &[String], is_dead: impl Fn(&str) -> bool) -> Result<Object> {
    let all = stacks::all(kube).await?;
    let stack = stacks::require_in_charge(&all)?;
    let before = Vec::from_iter(items(&stack.spec()["approvals"]).iter().map(text));
    if ids.iter().any(|id| !before.contains(&id.as_str())) {
        let mut after = Vec::from_iter(before.into_iter().filter(|id| !is_dead(id)));
        for id in ids {
            if !after.contains(&id.as_str()) {
                after.push(id);
            }
        }
        let step = apply::patching(STACK.named(stack.name()), stack, json!({"spec": {"approvals": after}}));
        kube.execute(&step.write).await.map_err(|error| problem("edit the stack", &error))?;
    }
    Ok(stack.clone())
}

//! Puts the hold on every pool that must have it, before anything that could drift a node is written.

use jiff::Timestamp;
use serde_json::json;

use super::fleet::{Fleet, is_managed, record_of};
use super::goal::Goal;
use super::pass::Pass;
use super::retirement;
use crate::api::{RolloutMode, marks};
use crate::cluster::{Write, apply};
use crate::model::kinds::NODE_POOL;
use crate::model::rollout::{self, RETIRE};
use crate::model::{Object, Step};

/// Returns whether all are in place. Without a goal, targets are unknown but cannot change either.
pub async fn run(pass: Pass<'_>, fleet: &mut Fleet, goal: Option<&Goal>) -> bool {
    let mut all_held = true;
    for pool in fleet.pools.iter_mut().filter(|pool| is_managed(pass, pool) && !pool.is_deleting()) {
        // A suspended stack keeps its own pools safe, but does not begin to adopt others.
        let pass = if pool.is_labelled() { pass.even_if_suspended() } else { pass };
        match pass.check(pass.write(step(pass, pool, goal)).await) {
            Some(Some(written)) => *pool = written,
            Some(None) => {}
            None => all_held = false,
        }
    }
    all_held
}

fn step(pass: Pass, pool: &Object, goal: Option<&Goal>) -> Option<Step<Write>> {
    let record = record_of(pool);
    let mode = pass.spec().pool_mode(pool.name());
    let ended = record.running.as_ref().filter(|running| {
        let target = match mode {
            None => Some(RETIRE.into()),
            Some(_) if running.is_retirement() => Some(String::new()),
            Some(_) => goal.map(|goal| goal.target(pool.name())),
        };
        let end = running.end(pass.approvals(), target.as_deref(), pass.claims_of(pool.name()), Timestamp::now());
        end.inspect(|end| tracing::debug!(rollout = running.id, ?end, "the hold returns")).is_some()
    });

    let mut patch = json!({});
    if let Some(running) = ended {
        if running.is_retirement() {
            patch = retirement::undoing(pool, running);
        }
        patch["metadata"] = json!({"annotations": {marks::ROLLOUT: record.stop().annotation()}});
    }
    // kfs opened the guard for an empty pool, and a node came before the pool went.
    if pool.annotation(marks::ALLOW_DELETE) == Some("true")
        && !pool.may_take_nodes()
        && !pass.claims_of(pool.name()).is_empty()
    {
        patch["metadata"]["annotations"][marks::ALLOW_DELETE] = json!(null);
    }
    // A pool that has left the spec is held whatever its mode was.
    let needs_hold = mode != Some(RolloutMode::Automatic) && (record.running.is_none() || ended.is_some());
    if needs_hold && !rollout::is_held(pool.spec()) {
        patch["spec"]["disruption"] = rollout::with_hold(&pool.spec()["disruption"]);
    }
    (patch != json!({})).then(|| apply::patching(NODE_POOL.named(pool.name()), pool, patch))
}

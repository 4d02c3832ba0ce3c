//! Pools and classes that have left the spec.
//!
//! A pool with nodes keeps working until its retirement is approved. Then it launches nothing more
//! and its nodes are marked drifted, so that Karpenter starts replacements in other pools first and
//! honours budgets and PDBs.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::fleet::{Fleet, counts, record_of};
use super::goal::Goal;
use super::obstacle::obstacle;
use super::pass::Pass;
use crate::api::{PoolStatus, RolloutState, RolloutStatus, marks};
use crate::cluster::{apply, claims};
use crate::desired::pools::class_of;
use crate::model::kinds::{NODE_CLASS, NODE_POOL};
use crate::model::rollout::{self, RETIRE, Running};
use crate::model::{Impact, Object, Result};

pub async fn run(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) {
    for pool in fleet.pools.iter().filter(|pool| pass.spec().pool_mode(pool.name()).is_none() && !pool.is_deleting()) {
        if pool.is_labelled() {
            pass.check(retire(pass, pool, fleet).await);
        } else if pool.has_finalizer() {
            pass.check(pass.write([apply::finalizing(NODE_POOL.named(pool.name()), pool, false)]).await);
        }
    }
    let listed = pass.spec().class_names();
    let is_gone = |class: &&Object| class.is_labelled() && !class.is_deleting() && !listed.contains(&class.name());
    for class in fleet.classes.iter().filter(is_gone) {
        // Should a claim slip past this, Karpenter's own finalizer keeps the class for it.
        let in_use = fleet.pools.iter().any(|pool| class_used(pass, goal, pool) == Some(class.name()))
            || pass.claims().iter().any(|claim| claim.class == class.name());
        if !in_use {
            pass.check(pass.write(apply::guarded_removal(NODE_CLASS.named(class.name()), class)).await);
        }
    }
}

/// A preview has not written its pools, nor deleted the empty ones that have left the spec.
fn class_used<'a>(pass: Pass, goal: &'a Goal, pool: &'a Object) -> Option<&'a str> {
    match goal.pools.iter().find(|(listed, _)| listed.name == pool.name()) {
        _ if !pass.is_preview() => class_of(pool.spec()),
        Some((_, Ok(manifest))) => class_of(manifest.spec()),
        None if pool.is_labelled() && pass.claims_of(pool.name()).is_empty() => None,
        _ => class_of(pool.spec()),
    }
}

async fn retire(pass: Pass<'_>, pool: &Object, fleet: &Fleet) -> Result<()> {
    let (key, claims) = (NODE_POOL.named(pool.name()), pass.claims_of(pool.name()));
    // Should a claim appear after this, the finalizer catches the pool and it is rescued.
    if claims.is_empty() && claims::of_pool(pass.kube(), pool.name()).await?.is_empty() {
        return pass.write(apply::guarded_removal(key, pool)).await.map(drop);
    }

    let record = record_of(pool);
    let running =
        record.running.as_ref().filter(|running| running.is_retirement() && pass.approvals().contains(&running.id));
    let id = running
        .map_or_else(|| rollout::id(pool.name(), pool.uid(), record.counter, RETIRE), |running| running.id.clone());
    let approved = pass.approvals().contains(&id);
    let progress = match running {
        None if !approved => Ok(None),
        None => {
            let started =
                record.start(id.clone(), RETIRE.into(), pool.spec()["limits"]["cpu"].clone(), Timestamp::now());
            let mut patch = if is_static(pool) { json!({}) } else { draining(pool) };
            patch["metadata"] = json!({"annotations": {marks::ROLLOUT: started.annotation()}});
            pass.write([apply::patching(key, pool, patch).costing(Impact::DeletesNodes)]).await.map(|_| None)
        }
        Some(_) if pool.may_take_nodes() => {
            pass.write([apply::removal(key, pool.uid()).costing(Impact::DeletesNodes)]).await.map(|_| None)
        }
        Some(_) if is_static(pool) => shrink(pass, pool, fleet).await,
        Some(_) => obstacle(pass, pool).await,
    };
    let message = pass.check(progress).flatten().map(|why| {
        format!(
            "{why}. To delete the pool with its nodes anyway: kubectl annotate nodepool {} {}=true",
            pool.name(),
            marks::ALLOW_DELETE
        )
    });
    let state = match (approved, &message) {
        (false, _) => RolloutState::Pending,
        (true, None) => RolloutState::Rolling,
        (true, Some(_)) => RolloutState::Blocked,
    };
    let counts = counts(pool.name(), claims);
    let rollout = RolloutStatus { id, state, nodes: counts.nodes, causes: vec!["Retirement".into()], message };
    pass.report(|report| {
        report.poll |= approved;
        report.pools.push(PoolStatus { rollout: Some(rollout), ..counts });
    });
    Ok(())
}

fn is_static(pool: &Object) -> bool {
    !pool.spec()["replicas"].is_null()
}

fn draining(pool: &Object) -> Value {
    json!({"spec": {
        "limits": {"cpu": "0"},
        "template": {"metadata": {"annotations": {marks::RETIRING: "true"}}},
        "disruption": rollout::without_hold(&pool.spec()["disruption"]),
    }})
}

/// The merge patch that calls a retirement off. An empty map left in the template would itself be drift.
pub fn undoing(pool: &Object, running: &Running) -> Value {
    if is_static(pool) {
        return json!({"spec": {}});
    }
    let only = |map: &Value, key: &str| map.as_object().is_none_or(|fields| fields.keys().all(|field| field == key));
    let live = &pool.spec()["template"]["metadata"];
    let metadata = match (only(&live["annotations"], marks::RETIRING), only(live, "annotations")) {
        (true, true) => Value::Null,
        (true, false) => json!({"annotations": null}),
        (false, _) => json!({"annotations": {marks::RETIRING: null}}),
    };
    let had_limits = !running.cpu_limit.is_null() || !only(&pool.spec()["limits"], "cpu");
    json!({"spec": {"template": {"metadata": metadata}, "limits": had_limits.then(|| json!({"cpu": running.cpu_limit}))}})
}

/// Karpenter would replace a static pool's drifted node in the same pool, so it is scaled down
/// instead, one node at a time. Returns what blocks that.
async fn shrink(pass: Pass<'_>, pool: &Object, fleet: &Fleet) -> Result<Option<String>> {
    let can_take_over = |other: &Object| pass.spec().pool_mode(other.name()).is_some() || !other.is_labelled();
    if !fleet.pools.iter().any(|other| can_take_over(other) && other.condition("Ready").is_true()) {
        return Ok(Some("no other pool is ready to take its pods".into()));
    }
    let claims = claims::of_pool(pass.kube(), pool.name()).await?;
    let replicas =
        pool.spec()["replicas"].as_u64().and_then(|replicas| usize::try_from(replicas).ok()).unwrap_or_default();
    if (1..=replicas).contains(&claims.len()) && claims.iter().all(|claim| claim.deletion_timestamp.is_none()) {
        let patch = json!({"spec": {"replicas": claims.len() - 1}});
        pass.write([apply::patching(NODE_POOL.named(pool.name()), pool, patch).costing(Impact::DeletesNodes)]).await?;
    }
    Ok(None)
}

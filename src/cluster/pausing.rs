//! Pauses and resumes pools from a shell, beside an operator that may be writing them too.

use jiff::Timestamp;

use super::claims;
use super::client::{Kube, problem};
use super::fleet::Fleet;
use super::{apply, stacks};
use crate::model::kinds::NODE_POOL;
use crate::model::pool::{DRIFTED, PoolSpec};
use crate::model::{Object, Problem, Reason, Result, listing};
use crate::rollout::{Intent, is_paused, pause};

const TRIES: usize = 20;

pub enum Resumed {
    Unpaused,
    Cleared,
    Nothing,
}

/// The named pools, which must all be the stack's. With no name, those of its pools that are wanted `by_default`.
pub async fn choose(kube: &Kube, names: &[String], by_default: impl Fn(&Object) -> bool) -> Result<Vec<String>> {
    let (mut pools, _) = Fleet::read_pools(kube).await?;
    pools.retain(Object::is_labelled);
    if let Some(unknown) = names.iter().find(|name| !pools.iter().any(|pool| pool.name() == *name)) {
        let fix = format!("name one of its pools ({})", listing(pools.iter().map(Object::name)));
        return Err(Problem::stalled(Reason::NodePoolNotFound, format!("the stack has no pool {unknown:?}"), fix));
    }
    pools.retain(|pool| if names.is_empty() { by_default(pool) } else { names.iter().any(|name| name == pool.name()) });
    Ok(pools.iter().map(|pool| pool.name().into()).collect())
}

pub async fn pause(kube: &Kube, name: &str) -> Result<()> {
    let claims = claims::in_pool(kube, name).await?.into_iter().collect();
    let (stored, ()) =
        edit(kube, name, |pool, intent| (pause::pausing(pool, &claims, intent, Timestamp::now()), ())).await?;
    if PoolSpec::of(stored.spec()).disruption.stops(DRIFTED) {
        return Ok(());
    }
    let cause = format!("pool {name} is marked as paused, but the API server has stored it with no hold");
    Err(Problem::stalled(Reason::HoldRefused, cause, "exempt NodePools from the admission rule that changes budgets"))
}

pub async fn resume(kube: &Kube, name: &str) -> Result<Resumed> {
    let (_, resumed) = edit(kube, name, |pool, intent| match pause::resuming(pool, intent) {
        (patch, true) => (patch, Resumed::Cleared),
        (patch, false) => (patch, if is_paused(pool) { Resumed::Unpaused } else { Resumed::Nothing }),
    })
    .await?;
    Ok(resumed)
}

/// Returns the pool as it was stored.
async fn edit<T>(
    kube: &Kube,
    name: &str,
    patch: impl Fn(&Object, &Intent) -> (serde_json::Value, T),
) -> Result<(Object, T)> {
    let mut tries = 1;
    loop {
        let gone = || Problem::stalled(Reason::NodePoolNotFound, format!("pool {name} has gone"), "see `kfs status`");
        let (pool, all) = (kube.get(&NODE_POOL.named(name)).await?.ok_or_else(gone)?, stacks::all(kube).await?);
        let (patch, outcome) = patch(&pool, &Intent::after_absence(stacks::require_in_charge(&all)?));
        let stored = kube.execute(&apply::holding(&pool, patch).write).await;
        match stored.map_err(|error| problem(&format!("edit pool {name}"), &error)) {
            Err(problem) if problem.reason == Reason::Outdated && tries < TRIES => tries += 1,
            stored => return Ok((stored?.unwrap_or(pool), outcome)),
        }
    }
}

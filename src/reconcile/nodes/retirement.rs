//! Pools and classes that have left the spec. `rollout/` begins a retirement and calls it off; this sees it through.

use std::collections::BTreeMap;

use serde_json::json;

use crate::api::StackSpec;
use crate::cluster::fleet::Fleet;
use crate::cluster::{apply, claims, constraints};
use crate::desired::pools::class_of;
use crate::model::kinds::{NODE_CLASS, NODE_POOL};
use crate::model::pool::PoolSpec;
use crate::model::{Claims, Impact, Object, Result, Verb};
use crate::reconcile::executor::Writer;
use crate::rollout::{Consent, Decision, Intent, Outlook, retirement};

#[derive(Clone, Copy)]
pub struct Leaving<'a> {
    pub out: Writer<'a>,
    pub spec: &'a StackSpec,
    pub fleet: &'a Fleet,
    pub claims: &'a Claims,
}

/// Returns why each static pool that is blocked is so.
pub async fn run(leaving: Leaving<'_>, outlook: &Outlook) -> BTreeMap<String, String> {
    let Leaving { out, spec, fleet, claims } = leaving;
    let mut blocked = BTreeMap::new();
    for pool in fleet.pools.iter().filter(|pool| spec.pool_mode(pool.name()).is_none() && !pool.is_deleting()) {
        let running = outlook.of(pool.name()).filter(|decision| decision.record.running.is_some());
        if !pool.is_labelled() {
            let unfinalize = pool.has_finalizer().then(|| apply::finalizing(NODE_POOL.named(pool.name()), pool, false));
            out.check(out.write(unfinalize).await);
        } else if claims.of(pool.name()).is_empty() {
            out.check(remove_empty(out, pool).await);
        } else if let Some(decision) = running {
            let why = out.check(next_step(leaving, pool, decision).await).flatten();
            blocked.extend(why.map(|why| (pool.name().to_owned(), why)));
        }
    }

    let listed = spec.class_names();
    let is_gone = |class: &&Object| class.is_labelled() && !class.is_deleting() && !listed.contains(&class.name());
    let stays = |pool: &&Object| {
        !out.has_planned(|change| change.is(Verb::Delete, NODE_POOL.name, pool.name()) && !change.costs_nodes())
    };
    for class in fleet.classes.iter().filter(is_gone) {
        // Should a claim slip past this, Karpenter's own finalizer keeps the class for it.
        let pools = fleet.pools.iter().filter(|pool| class_of(pool.spec()) == Some(class.name())).filter(stays);
        let users = pools.count() + claims.iter().filter(|claim| claim.class == class.name()).count();
        if let Some(consent) = Consent::of_unused(users) {
            out.check(out.write_with(&consent, apply::guarded_removal(NODE_CLASS.named(class.name()), class)).await);
        }
    }
    blocked
}

/// Should a claim appear after the count, the finalizer catches the pool and it is rescued.
async fn remove_empty(out: Writer<'_>, pool: &Object) -> Result<()> {
    let Some(consent) = Consent::of_unused(claims::of_pool(out.kube(), pool.name()).await?.len()) else {
        return Ok(());
    };
    out.write_with(&consent, apply::guarded_removal(NODE_POOL.named(pool.name()), pool)).await.map(drop)
}

/// Returns what blocks it. Karpenter itself drains a pool that is not static.
async fn next_step(leaving: Leaving<'_>, pool: &Object, decision: &Decision) -> Result<Option<String>> {
    let out = leaving.out;
    let key = NODE_POOL.named(pool.name());
    let step = match PoolSpec::of(pool.spec()).replicas {
        _ if pool.may_take_nodes() => apply::removal(key, pool.uid()),
        None => return Ok(None),
        Some(replicas) => {
            let left = claims::of_pool(out.kube(), pool.name()).await?;
            let is_at_rest = left.iter().all(|claim| claim.deletion_timestamp.is_none());
            let is_in_step = decision.shrinks_to.is_some_and(|fewest| left.len() > fewest);
            if !is_at_rest || !is_in_step || !(1..=replicas).contains(&left.len().try_into().unwrap_or(u64::MAX)) {
                return Ok(None);
            }
            if let Some(why) = why_not_shrink(leaving, pool).await? {
                return Ok(Some(why));
            }
            apply::patching(key, pool, json!({"spec": {"replicas": left.len() - 1}}))
        }
    };
    if let Some(consent) = Consent::of_retirement(pool, &Intent::of(&out.stack_now().await?)) {
        out.write_with(&consent, [step.costing(Impact::DeletesNodes)]).await?;
    }
    Ok(None)
}

async fn why_not_shrink(Leaving { out, spec, fleet, claims }: Leaving<'_>, pool: &Object) -> Result<Option<String>> {
    let stays = |other: &&Object| spec.pool_mode(other.name()).is_some() || !other.is_labelled();
    let others = Vec::from_iter(fleet.pools.iter().filter(stays).filter(|other| other.condition("Ready").is_true()));
    let (pods, unscheduled) = futures::try_join!(
        constraints::by_pool(out.kube(), claims.of(pool.name()).iter()),
        constraints::unscheduled(out.kube()),
    )?;
    Ok(retirement::why_not_shrink(pool, pods.values().flatten(), &unscheduled, &others))
}

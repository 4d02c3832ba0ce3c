//! Reads what tells a rollout that stands still from one that rolls.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::{RolloutState, RolloutStatus, StackStatus};
use crate::cluster::fleet::Fleet;
use crate::cluster::{Kube, Query, nodes};
use crate::model::fields::text;
use crate::model::kinds::EVENT;
use crate::model::pool::PoolSpec;
use crate::model::{Claim, Claims, Object, Result};
use crate::reconcile::executor::Writer;
use crate::rollout::standstill::{Rolling, Signs};
use crate::rollout::{Decision, Outlook, is_about_annotation, is_obstacle, own_spec};

/// Karpenter repeats an event only every few minutes, so the latest may be older than the rollout.
const STILL_TRUE: SignedDuration = SignedDuration::from_mins(5);

/// A claim that Karpenter leaves alone, and its words for why.
type Remark<'a> = (&'a Claim, String);

/// Each rollout that is `Rolling`, as the status is to show it, by pool.
pub async fn judge<'a>(
    out: Writer<'_>,
    fleet: &Fleet,
    claims: &Claims,
    outlook: &'a Outlook,
    stored: &StackStatus,
) -> BTreeMap<&'a str, RolloutStatus> {
    let with_pool = |decision: &'a Decision| {
        let rollout = decision.status.rollout.as_ref().filter(|rollout| rollout.state == RolloutState::Rolling)?;
        let live = fleet.pool(&decision.pool)?;
        Some((decision, rollout, live, PoolSpec::of(&own_spec(live))))
    };
    let found = Vec::from_iter(outlook.pools.iter().filter_map(with_pool));
    let pools = Vec::from_iter(found.iter().map(|(decision, rollout, live, spec)| Rolling {
        name: &decision.pool,
        claims: claims.of(&decision.pool),
        is_lifted: decision.is_lifted,
        may_go: decision.may_go.as_ref(),
        fails_to_register: live.condition("NodeRegistrationHealthy").is_false(),
        before: stored.node_pools.iter().find(|pool| pool.name == decision.pool).and_then(|pool| pool.rollout.as_ref()),
        now: Timestamp::now(),
        rollout,
        spec,
    }));
    let due = pools.iter().filter(|pool| pool.is_idle()).flat_map(Rolling::due);
    let remarks = out.check(remarks(out.kube(), due).await).unwrap_or_default();
    let mut judged = BTreeMap::new();
    for (pool, (decision, ..)) in pools.iter().zip(&found) {
        let signs = out.check(signs(out.kube(), pool, &remarks).await).unwrap_or_default();
        judged.insert(decision.pool.as_str(), pool.judge(&signs));
    }
    judged
}

async fn signs(kube: &Kube, pool: &Rolling<'_>, remarks: &[Remark<'_>]) -> Result<Signs> {
    let nodes = if pool.needs_nodes() { nodes::of_pools(kube, &[pool.name].into()).await? } else { Default::default() };
    // A remark on a fence outlives the fence, so the annotation counts only where a user's is seen to be there.
    let still_holds = |(claim, message): &&Remark| {
        let node = claim.node.as_ref().and_then(|node| nodes.get(node));
        claim.pool == pool.name && (!is_about_annotation(message) || node.is_some_and(|node| node.is_kept_by_user))
    };
    Ok(Signs {
        obstacle: remarks.iter().rfind(still_holds).map(|(claim, message)| (claim.name.clone(), message.clone())),
        not_ready: nodes.into_iter().filter(|(_, node)| !node.is_ready).map(|(name, _)| name).collect(),
    })
}

/// On these claims, the latest last.
async fn remarks<'a>(kube: &Kube, claims: impl Iterator<Item = &'a Claim>) -> Result<Vec<Remark<'a>>> {
    let claims: BTreeMap<&str, &Claim> = claims.map(|claim| (claim.name.as_str(), claim)).collect();
    if claims.is_empty() {
        return Ok(Vec::new());
    }
    let query = Query::all(EVENT).within("default").fields("reason=DisruptionBlocked,involvedObject.kind=NodeClaim");
    let ours = |event: Object| {
        let seen: Timestamp = text(&event["lastTimestamp"]).parse().unwrap_or(event.created());
        let (claim, message) = (*claims.get(text(&event["involvedObject"]["name"]))?, text(&event["message"]));
        (Timestamp::now().duration_since(seen) < STILL_TRUE && is_obstacle(message))
            .then(|| (seen, claim, message.to_owned()))
    };
    let mut found = kube.collect(query, ours).await?;
    found.sort_by_key(|(seen, claim, _)| (*seen, &claim.name));
    Ok(found.into_iter().map(|(_, claim, message)| (claim, message)).collect())
}

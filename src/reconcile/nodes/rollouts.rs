//! What the status says of each pool and its rollout.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::{PoolStatus, RolloutState, RolloutStatus, marks};
use crate::cluster::fleet::Fleet;
use crate::cluster::{Kube, Query};
use crate::model::fields::text;
use crate::model::kinds::EVENT;
use crate::model::{Claim, Claims, Object, Result, listing};
use crate::reconcile::executor::Writer;
use crate::reconcile::resolve::Goal;
use crate::rollout::{Asked, Outlook, counts, is_obstacle};

/// `blocked` says what is known already to hold a pool's rollout up.
pub async fn report(
    out: Writer<'_>,
    goal: &Goal,
    fleet: &Fleet,
    claims: &Claims,
    outlook: &Outlook,
    mut blocked: BTreeMap<String, String>,
) {
    // A pool that is yet to be made, or is being rescued, has no decision.
    let is_ours = |name: &&String| fleet.pool(name).is_none_or(Object::is_labelled);
    let listed = goal.pools.iter().map(|(pool, _)| &pool.name).filter(is_ours);
    let mut pools: BTreeMap<&str, PoolStatus> =
        listed.map(|name| (name.as_str(), counts(name, claims.of(name)))).collect();

    let running = Vec::from_iter(outlook.pools.iter().filter(|decision| decision.record.running.is_some()));
    let still = running.iter().map(|decision| claims.of(&decision.pool)).filter(|claims| stands_still(claims));
    blocked.extend(out.check(obstacles(out.kube(), still.flatten()).await).unwrap_or_default());
    for decision in &outlook.pools {
        let (name, mut status) = (decision.pool.as_str(), decision.status.clone());
        let is_retiring = goal.spec.pool_mode(name).is_none();
        if let Some((rollout, mut why)) = status.rollout.as_mut().zip(blocked.remove(name)) {
            if is_retiring {
                let annotate = format!("kubectl annotate nodepool {name} {}=true", marks::ALLOW_DELETE);
                why += &format!(". To delete the pool with its nodes anyway: {annotate}");
            }
            (rollout.state, rollout.message) = (RolloutState::Blocked, Some(why));
        }
        if !is_retiring || status.nodes > 0 {
            pools.insert(name, status);
        }
    }

    let mut orphans = None;
    for Asked { ask, id, .. } in outlook.asks.iter().filter(|asked| !asked.is_approved) {
        let pending = |nodes, message| {
            Some(RolloutStatus {
                id: id.clone(),
                state: RolloutState::Pending,
                nodes,
                causes: vec![ask.cause.into()],
                message,
                ..RolloutStatus::default()
            })
        };
        if let Some(name) = &ask.pool {
            let counts = counts(name, claims.of(name));
            let first = PoolStatus { unmanaged: true, rollout: pending(counts.nodes, None), ..counts };
            let shown = pools.entry(name).or_insert(first).rollout.as_mut();
            if let Some(rollout) = shown.filter(|rollout| rollout.id != *id) {
                rollout.causes.push(ask.cause.into());
                let further = format!("{} has an id of its own: {id}", ask.cause);
                rollout.message =
                    Some(rollout.message.take().map_or(further.clone(), |earlier| format!("{earlier}; {further}")));
            }
        } else if let Ok(instances) = &goal.orphans {
            let message = format!("Karpenter would terminate {}, undrained", listing(instances));
            orphans = pending(instances.len().try_into().unwrap_or(i64::MAX), Some(message));
        }
    }
    out.report(|report| {
        report.poll |= !running.is_empty() || outlook.pools.iter().any(|decision| decision.is_approved);
        report.pools = Some(pools.into_values().collect());
        (report.orphaned_instances, report.approve_all) = (orphans, outlook.approve_all());
    });
}

fn stands_still(claims: &[Claim]) -> bool {
    !claims.iter().any(|claim| claim.deleting || claim.chosen)
}

/// By pool, Karpenter's latest words for why it is leaving one of these claims alone.
async fn obstacles(kube: &Kube, claims: impl Iterator<Item = &Claim>) -> Result<BTreeMap<String, String>> {
    // Karpenter repeats an event only every few minutes, so the latest may be older than the rollout.
    const STILL_TRUE: SignedDuration = SignedDuration::from_mins(5);
    let drifted: BTreeMap<&str, &Claim> =
        claims.filter(|claim| claim.drift.is_some()).map(|claim| (claim.name.as_str(), claim)).collect();
    if drifted.is_empty() {
        return Ok(BTreeMap::new());
    }
    let query = Query::all(EVENT).within("default").fields("reason=DisruptionBlocked,involvedObject.kind=NodeClaim");
    let ours = |event: Object| {
        let seen: Timestamp = text(&event["lastTimestamp"]).parse().unwrap_or(event.created());
        let (claim, message) = (drifted.get(text(&event["involvedObject"]["name"]))?, text(&event["message"]));
        (Timestamp::now().duration_since(seen) < STILL_TRUE && is_obstacle(message))
            .then(|| (seen, claim.pool.clone(), format!("Karpenter cannot remove {}: {message}", claim.name)))
    };
    let mut found = kube.collect(query, ours).await?;
    found.sort();
    Ok(found.into_iter().map(|(_, pool, why)| (pool, why)).collect())
}

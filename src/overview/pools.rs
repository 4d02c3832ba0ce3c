//! Each pool's nodes, rollout and next expiry.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::{PastRollout, PoolStatus, RolloutState, RolloutStatus};
use crate::cluster::claims::NodeClaim;
use crate::cluster::fleet::Fleet;
use crate::cluster::{Kube, Query};
use crate::desired::pools::class_of;
use crate::model::fields::{items, text};
use crate::model::kinds::NODE_CLAIM;
use crate::model::pool::{DRIFTED, PoolSpec};
use crate::model::{Claims, Object, Result};
use crate::rollout::{Record, counts, is_paused};

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub node_class: String,
    pub nodes: i64,
    pub drifted: i64,
    pub managed: bool,
    /// The pool carries the budget that keeps its drifted nodes.
    pub held: bool,
    /// It also carries the one that keeps its busy nodes from consolidation.
    pub consolidation_held: bool,
    pub rollout: Option<RolloutStatus>,
    /// `spec.approvals` has the rollout's id, or that of a set with it.
    pub approved: bool,
    /// `kfs pause` keeps it held.
    pub paused: bool,
    pub history: Vec<PastRollout>,
    pub next_expiry: Option<Timestamp>,
}

pub struct Nodes {
    pub all: Claims,
    next_expiry: HashMap<String, Timestamp>,
}

impl Nodes {
    pub async fn read(kube: &Kube) -> Result<Self> {
        let mut next_expiry = HashMap::<String, Timestamp>::new();
        let keep = |live: Object| {
            let claim = NodeClaim::deserialize(&live.0).ok()?.summary()?;
            // A claim keeps the expireAfter that it was made with. `Never` is no duration.
            let lifetime = text(&live.spec()["expireAfter"]).parse::<SignedDuration>().ok().filter(|_| !claim.deleting);
            if let Some(expiry) = lifetime.and_then(|lifetime| claim.created.checked_add(lifetime).ok()) {
                next_expiry.entry(claim.pool.clone()).and_modify(|next| *next = expiry.min(*next)).or_insert(expiry);
            }
            Some(claim)
        };
        let all = kube.collect(Query::all(NODE_CLAIM), keep).await?.into_iter().collect();
        Ok(Self { all, next_expiry })
    }
}

pub fn all(stack: &Object, fleet: &Fleet, claims: &Nodes, reported: &[PoolStatus]) -> Vec<Pool> {
    let pool = |live: &Object| {
        let record = Record::stored(live);
        let PoolStatus { name, nodes, drifted, .. } = counts(live.name(), claims.all.of(live.name()));
        let PoolStatus { mut rollout, history, .. } =
            reported.iter().find(|pool| pool.name == name).cloned().unwrap_or_default();
        let mut approved = false;
        if let Some(rollout) = &mut rollout {
            let running =
                record.as_ref().and_then(|record| record.running.as_ref()).filter(|running| running.id == rollout.id);
            let by_set = running.is_some_and(|running| running.approved_by.is_some())
                || record.as_ref().is_some_and(|record| record.approvals.knows(&rollout.id));
            approved = by_set || items(&stack.spec()["approvals"]).iter().any(|id| *id == rollout.id);
            // A preview goes on as if it had started what is approved.
            if running.is_none() && rollout.started_at.is_some() && rollout.state != RolloutState::Failed {
                let RolloutStatus { id, nodes, causes, .. } = std::mem::take(rollout);
                *rollout = RolloutStatus { id, nodes, causes, approved: true, ..RolloutStatus::default() };
            }
            approved |= rollout.approved;
        }
        Pool {
            node_class: class_of(live.spec()).unwrap_or_default().into(),
            managed: live.is_labelled(),
            held: PoolSpec::of(live.spec()).disruption.stops(DRIFTED),
            consolidation_held: record.is_some_and(|record| record.holds.consolidation),
            next_expiry: claims.next_expiry.get(&name).copied(),
            name,
            nodes,
            drifted,
            rollout,
            approved,
            paused: is_paused(live),
            history,
        }
    };
    fleet.pools.iter().map(pool).collect()
}

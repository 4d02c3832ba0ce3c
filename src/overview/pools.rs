//! Each pool's nodes, rollout and next expiry.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::{PoolStatus, RolloutState, RolloutStatus};
use crate::cluster::claims::NodeClaim;
use crate::cluster::{Kube, Query};
use crate::desired::pools::class_of;
use crate::model::fields::{items, text};
use crate::model::kinds::NODE_CLAIM;
use crate::model::{Claim, Object, Result, rollout};
use crate::reconcile::fleet::{Fleet, counts, record_of};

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
    pub rollout: Option<RolloutStatus>,
    /// The rollout's id is in `spec.approvals`.
    pub approved: bool,
    pub next_expiry: Option<Timestamp>,
}

pub struct Claims {
    pub all: Vec<Claim>,
    next_expiry: HashMap<String, Timestamp>,
}

impl Claims {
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
        let all = kube.collect(Query::all(NODE_CLAIM), keep).await?;
        Ok(Self { all, next_expiry })
    }
}

pub fn all(stack: &Object, fleet: &Fleet, claims: &Claims, reported: &[PoolStatus]) -> Vec<Pool> {
    let pool = |live: &Object| {
        let own: Vec<&Claim> = claims.all.iter().filter(|claim| claim.pool == live.name()).collect();
        let PoolStatus { name, nodes, drifted, .. } = counts(live.name(), &own);
        let mut rollout = reported.iter().find(|pool| pool.name == name).and_then(|pool| pool.rollout.clone());
        let mut approved = false;
        if let Some(rollout) = &mut rollout {
            approved = items(&stack.spec()["approvals"]).iter().any(|id| *id == rollout.id);
            // A preview goes on as if it had started what is approved.
            if record_of(live).running.is_none_or(|running| running.id != rollout.id) {
                rollout.state = RolloutState::Pending;
            }
        }
        Pool {
            node_class: class_of(live.spec()).unwrap_or_default().into(),
            managed: live.is_labelled(),
            held: rollout::is_held(live.spec()),
            next_expiry: claims.next_expiry.get(&name).copied(),
            name,
            nodes,
            drifted,
            rollout,
            approved,
        }
    };
    fleet.pools.iter().map(pool).collect()
}

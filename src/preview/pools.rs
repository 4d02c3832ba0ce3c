//! What a previewed pass means for the nodes of each pool.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use crate::api::RolloutMode;
use crate::cluster::claims::NodeClaim;
use crate::cluster::{Kube, Query};
use crate::desired::drift::{self, Edit, Node};
use crate::desired::pools::{class_of, path};
use crate::desired::{Manifest, classes};
use crate::model::fields::items;
use crate::model::forecast::{Approval, Cause, Drift, Forecast, Orphans, PoolForecast, PoolMode};
use crate::model::kinds::{NODE_CLAIM, NODE_CLASS, NODE_POOL};
use crate::model::pool::{DRIFTED, PoolSpec};
use crate::model::{Change, Claims, Impact, Object, Result, Verb};
use crate::reconcile::Basis;
use crate::rollout::{CONSOLIDATION, Decision};

#[derive(Default)]
pub struct Nodes {
    pub claims: Claims,
    /// Those that are not already on their way out.
    by_pool: HashMap<String, Vec<Node>>,
}

impl Nodes {
    pub async fn read(kube: &Kube) -> Result<Self> {
        let mut nodes = Self::default();
        let keep = |live: Object| {
            let claim = NodeClaim::deserialize(&live.0).ok()?.summary()?;
            let mut lean = json!({
                "metadata": {"labels": live["metadata"]["labels"], "annotations": live["metadata"]["annotations"]},
                "spec": live.spec(),
                "status": {"imageID": live["status"]["imageID"]},
            });
            lean["spec"]["requirements"].take();
            let node = (!claim.deleting).then(|| Node { claim: lean, drift: claim.drift.clone() });
            nodes.by_pool.entry(claim.pool.clone()).or_default().extend(node);
            Some(claim)
        };
        nodes.claims = kube.collect(Query::all(NODE_CLAIM), keep).await?.into_iter().collect();
        Ok(nodes)
    }

    fn of(&self, pool: &str) -> &[Node] {
        self.by_pool.get(pool).map_or(&[], Vec::as_slice)
    }
}

pub struct Pools<'a> {
    /// The stack as it is before the apply.
    pub live: Option<&'a Object>,
    pub basis: &'a Basis,
    pub nodes: &'a Nodes,
}

impl Pools<'_> {
    pub fn forecast(&self, changes: &mut [Change], forecast: &mut Forecast) {
        let Basis { goal, fleet, outlook, .. } = self.basis;
        for live in fleet.pools.iter().filter(|pool| !self.nodes.of(pool.name()).is_empty()) {
            let pool = self.pool(live);
            mark_impact(&pool, changes);
            forecast.pools.push(pool);
        }
        forecast.approve_all = outlook.approve_all_with(|decision| {
            forecast.pools.iter().any(|pool| pool.name == decision.pool && !pool.rollouts.is_empty())
        });
        let orphans = outlook.asks.iter().find(|asked| asked.ask.pool.is_none()).zip(goal.orphans.clone().ok());
        forecast.orphaned_instances =
            orphans.map(|(asked, instances)| Orphans { id: asked.id.clone(), approved: asked.is_approved, instances });
    }

    fn pool(&self, live: &Object) -> PoolForecast {
        let Basis { goal, outlook, aims, .. } = self.basis;
        let (name, nodes) = (live.name(), self.nodes.of(live.name()).len());
        let mode = match goal.spec.pool_mode(name).filter(|_| goal.spec.adopt || live.is_ours()) {
            Some(RolloutMode::Manual) => PoolMode::Manual,
            Some(RolloutMode::Automatic) => PoolMode::Automatic,
            None if live.is_labelled() => PoolMode::Retiring,
            None => PoolMode::Unmanaged,
        };
        let is_listed = matches!(mode, PoolMode::Manual | PoolMode::Automatic);
        let after = goal.pool(name).filter(|_| is_listed).map_or(live.spec(), Manifest::spec);
        let mut drift = if mode == PoolMode::Retiring { Drift::default() } else { self.drift(live, after) };
        let [before, after] = [live.spec(), after].map(PoolSpec::of);
        let removes = match after.replicas {
            _ if mode == PoolMode::Retiring => nodes,
            Some(replicas) if Some(replicas) < before.replicas => {
                nodes.saturating_sub(replicas.try_into().unwrap_or(usize::MAX))
            }
            _ => 0,
        };

        let decision = outlook.of(name);
        let exposed_by = Vec::from_iter(decision.filter(|_| is_listed).into_iter().flat_map(Decision::exposed_by));
        let may_consolidate = if exposed_by.is_empty() { 0 } else { nodes };
        let has_stake = drift.at_most() + may_consolidate > 0 || !is_listed;
        let rollouts = self.rollouts(name, decision, has_stake);
        let starts = rollouts.iter().any(|rollout| rollout.approved && !rollout.running);
        let is_news = starts || rollouts.iter().any(|rollout| !rollout.running && !self.waits_already(&rollout.id));
        let loses_hold =
            mode == PoolMode::Automatic && before.disruption.stops(DRIFTED) && !after.disruption.stops(DRIFTED);
        let opts_out = decision.is_some_and(|decision| decision.pending.is_none() && decision.record.running.is_none());
        let touches_nodes = match mode {
            PoolMode::Retiring => is_news,
            PoolMode::Unmanaged => is_news && drift.caused() > 0,
            _ => {
                drift.caused() + removes > 0
                    || ((starts || loses_hold) && drift.at_most() > 0)
                    || (may_consolidate > 0 && (starts || opts_out || aims.exposed.contains_key(name)))
            }
        };
        // It adds nothing to say of nodes that the edit replaces for certain.
        let cause =
            |field: &&str| Cause { field: field.to_string(), reason: CONSOLIDATION, replaces: 0, may_replace: nodes };
        let is_moot = drift.replaces == nodes;
        drift.causes.extend(exposed_by.iter().filter(|_| !is_moot).map(cause));
        PoolForecast { name: name.into(), nodes, mode, drift, may_consolidate, removes, rollouts, touches_nodes }
    }

    /// The rollout that goes on, or else those that could start.
    fn rollouts(&self, pool: &str, decision: Option<&Decision>, has_stake: bool) -> Vec<Approval> {
        let own = decision.and_then(|decision| match &decision.record.running {
            Some(running) => Some(Approval { id: running.id.clone(), approved: true, running: true }),
            None => decision.pending.clone().filter(|_| has_stake).map(|id| Approval {
                id,
                approved: decision.is_approved,
                running: false,
            }),
        });
        let asks = self.basis.outlook.asks.iter().filter(|asked| asked.ask.pool.as_deref() == Some(pool));
        own.into_iter()
            .chain(asks.map(|asked| Approval { id: asked.id.clone(), approved: asked.is_approved, running: false }))
            .collect()
    }

    fn drift(&self, live: &Object, after: &serde_json::Value) -> Drift {
        let (Basis { goal, fleet, .. }, absent) = (self.basis, Object::default());
        let class = class_of(live.spec()).and_then(|name| fleet.class(name)).unwrap_or(&absent);
        let version = goal.karpenter.version;
        let edit = Edit {
            name: live.name(),
            pool: [live.spec(), after],
            class: [class.spec(), goal.class(class.name()).map_or(class.spec(), Manifest::spec)],
            amis: &class["status"]["amis"],
            version: [goal.install.version.unwrap_or(version), version],
            ca_bundle: [goal.install.ca_bundle.as_deref(), goal.ca_bundle()],
            drops_reserved_capacity: goal.drops_reserved_capacity(),
            has_unknown_image: goal.karpenter.own_image() != goal.install.own_image.as_deref(),
            network: &goal.network,
        };
        drift::predict(edit, self.nodes.of(live.name()))
    }

    fn waits_already(&self, id: &str) -> bool {
        self.live.is_some_and(|live| items(&live["status"]["nodePools"]).iter().any(|pool| pool["rollout"]["id"] == id))
    }
}

/// Puts what a pool's nodes face on the changes that cause it.
fn mark_impact(pool: &PoolForecast, changes: &mut [Change]) {
    for change in changes {
        let is_pool = change.kind == NODE_POOL.name && change.name == pool.name;
        let own_path = match change.kind {
            _ if is_pool => path(&change.name),
            kind if kind == NODE_CLASS.name => classes::path(&change.name),
            _ => continue,
        };
        if pool.drift.causes.iter().any(|cause| cause.reason != CONSOLIDATION && cause.field.starts_with(&own_path)) {
            change.impact = change.impact.max(Impact::ReplacesNodes);
        }
        if is_pool && pool.mode != PoolMode::Retiring && pool.removes > 0 {
            change.impact = Impact::DeletesNodes;
        }
        // The pass shows only the next step of a retirement.
        if is_pool && pool.mode == PoolMode::Retiring && change.impact == Impact::DeletesNodes {
            (change.verb, change.fields) = (Verb::Delete, Vec::new());
        }
    }
}

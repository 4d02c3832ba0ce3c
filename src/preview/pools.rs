//! What a previewed pass means for the nodes of each pool.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::api::{RolloutMode, StackSpec};
use crate::cluster::claims::NodeClaim;
use crate::cluster::{Kube, Query};
use crate::desired::drift::{self, Edit, Node};
use crate::desired::pools::{class_of, path};
use crate::desired::{Manifest, classes, karpenter};
use crate::model::fields::items;
use crate::model::forecast::{Approval, Drift, Forecast, PoolForecast, PoolMode};
use crate::model::kinds::{NODE_CLAIM, NODE_CLASS, NODE_POOL};
use crate::model::rollout::{self, RETIRE};
use crate::model::{Change, Claim, Impact, Object, Result, Verb, consolidation};
use crate::reconcile::fleet::{Fleet, record_of};
use crate::reconcile::goal::Goal;

#[derive(Default)]
pub struct Nodes {
    pub claims: Vec<Claim>,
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
        nodes.claims = kube.collect(Query::all(NODE_CLAIM), keep).await?;
        Ok(nodes)
    }

    fn of(&self, pool: &str) -> &[Node] {
        self.by_pool.get(pool).map_or(&[], Vec::as_slice)
    }
}

pub struct Pools<'a> {
    pub spec: &'a StackSpec,
    /// The stack as it is before the apply.
    pub live: Option<&'a Object>,
    pub goal: &'a Goal,
    pub fleet: &'a Fleet,
    pub nodes: &'a Nodes,
    pub bystanders: &'a [(String, String)],
}

impl Pools<'_> {
    pub fn forecast(&self, changes: &mut [Change], forecast: &mut Forecast) {
        let mut known_ids: Vec<String> = self.bystanders.iter().map(|(_, id)| id.clone()).collect();
        for live in self.fleet.pools.iter().filter(|pool| !self.nodes.of(pool.name()).is_empty()) {
            let mut pool = self.pool(live, &mut forecast.warnings);
            known_ids.extend(pool.rollouts.iter().map(|rollout| rollout.id.clone()));
            let has_stake = pool.drift.at_most() > 0 || pool.mode != PoolMode::Manual;
            pool.rollouts.retain(|rollout| has_stake || rollout.running);
            mark_impact(&pool, changes);
            forecast.pools.push(pool);
        }
        let approved_before = self.live.map_or(&[][..], |live| items(&live.spec()["approvals"]));
        for id in &self.spec.approvals {
            if self.live.is_some() && !known_ids.contains(id) && !approved_before.iter().any(|old| old == id) {
                forecast.warnings.push(format!(
                    "Approval {id} matches no rollout, and has no effect. An id changes with every further edit."
                ));
            }
        }
        self.warn_of_consolidation(&mut forecast.warnings);
    }

    fn rendered(&self, pool: &str) -> Option<&Manifest> {
        self.goal.pools.iter().find(|(listed, _)| listed.name == pool)?.1.as_ref().ok()
    }

    fn pool(&self, live: &Object, warnings: &mut Vec<String>) -> PoolForecast {
        let (name, nodes) = (live.name(), self.nodes.of(live.name()).len());
        let mode = match self.spec.pool_mode(name).filter(|_| self.spec.adopt || live.is_ours()) {
            Some(RolloutMode::Manual) => PoolMode::Manual,
            Some(RolloutMode::Automatic) => PoolMode::Automatic,
            None if live.is_labelled() => PoolMode::Retiring,
            None => PoolMode::Unmanaged,
        };
        let is_listed = matches!(mode, PoolMode::Manual | PoolMode::Automatic);
        let after = self.rendered(name).filter(|_| is_listed).map_or(live.spec(), Manifest::spec);
        let drift = if mode == PoolMode::Retiring { Drift::default() } else { self.drift(live, after) };
        let removes = match after["replicas"].as_u64() {
            _ if mode == PoolMode::Retiring => nodes,
            Some(replicas) if Some(replicas) < live.spec()["replicas"].as_u64() => {
                nodes.saturating_sub(replicas.try_into().unwrap_or(usize::MAX))
            }
            _ => 0,
        };
        let rollouts: Vec<Approval> = match mode {
            PoolMode::Unmanaged => {
                let own = self.bystanders.iter().filter(|(pool, _)| pool == name);
                own.map(|(_, id)| self.approval(id.clone(), false)).collect()
            }
            _ => self.rollout(live, mode, warnings).into_iter().collect(),
        };

        let starts = rollouts.iter().any(|rollout| rollout.approved && !rollout.running);
        let is_news = starts || rollouts.iter().any(|rollout| !rollout.running && !self.waits_already(&rollout.id));
        let loses_hold = mode == PoolMode::Automatic && rollout::is_held(live.spec()) && !rollout::is_held(after);
        let touches_nodes = match mode {
            PoolMode::Retiring => is_news,
            PoolMode::Unmanaged => is_news && drift.caused() > 0,
            _ => drift.caused() + removes > 0 || ((starts || loses_hold) && drift.at_most() > 0),
        };
        PoolForecast { name: name.into(), nodes, mode, drift, removes, rollouts, touches_nodes }
    }

    fn drift(&self, live: &Object, after: &serde_json::Value) -> Drift {
        let (goal, absent) = (self.goal, Object::default());
        let class = class_of(live.spec()).and_then(|name| self.fleet.class(name)).unwrap_or(&absent);
        // The goal keeps the old version while an upgrade waits for an approval.
        let asked = self.spec.karpenter.version.as_ref().and_then(|version| version.parse().ok());
        let version = asked.filter(|_| !self.bystanders.is_empty()).unwrap_or(goal.karpenter.version);

        let edit = Edit {
            name: live.name(),
            pool: [live.spec(), after],
            class: [class.spec(), goal.class(class.name()).map_or(class.spec(), Manifest::spec)],
            amis: &class["status"]["amis"],
            version: [goal.install.version.unwrap_or(version), version],
            ca_bundle: [goal.install.ca_bundle.as_deref(), karpenter::ca_bundle(&self.spec.karpenter)],
            network: &goal.network,
        };
        drift::predict(edit, self.nodes.of(live.name()))
    }

    /// The rollout that goes on, or else the one that could start.
    fn rollout(&self, live: &Object, mode: PoolMode, warnings: &mut Vec<String>) -> Option<Approval> {
        let target = if mode == PoolMode::Retiring { RETIRE.into() } else { self.goal.target(live.name()) };
        let record = record_of(live);
        if let Some(running) = record.running {
            let approvals = if self.spec.suspend { &[] } else { &self.spec.approvals[..] };
            let claims: Vec<&Claim> = self.nodes.claims.iter().filter(|claim| claim.pool == live.name()).collect();
            match running.end(approvals, Some(&target), &claims, Timestamp::now()) {
                None => return Some(self.approval(running.id, true)),
                Some(rollout::End::Withdrawn | rollout::End::TargetChanged) => warnings
                    .push(format!("Rollout {} stops. Nodes that are already being replaced still go.", running.id)),
                Some(_) => {}
            }
        }
        let id = rollout::id(live.name(), live.uid(), record.counter, &target);
        (mode != PoolMode::Automatic).then(|| self.approval(id, false))
    }

    fn approval(&self, id: String, running: bool) -> Approval {
        Approval { approved: self.spec.approvals.contains(&id), id, running }
    }

    fn waits_already(&self, id: &str) -> bool {
        self.live.is_some_and(|live| items(&live["status"]["nodePools"]).iter().any(|pool| pool["rollout"]["id"] == id))
    }

    fn warn_of_consolidation(&self, warnings: &mut Vec<String>) {
        let has_nodes = |pool: &Object| !self.nodes.of(pool.name()).is_empty();
        // Pods may move to a cheaper node of any pool that they fit.
        let is_exposed = self.fleet.pools.iter().any(|pool| {
            has_nodes(pool)
                && consolidation::replaces_busy_nodes(self.rendered(pool.name()).map_or(pool.spec(), Manifest::spec))
        });
        for (pool, manifest) in &self.goal.pools {
            let Ok(after) = manifest.as_ref().map(Manifest::spec) else { continue };
            let offers = is_exposed && after["replicas"].is_null();
            let why = match self.fleet.pool(&pool.name) {
                None => offers.then(|| "is new".into()),
                Some(live) if offers && consolidation::offers_more(live.spec(), after) => {
                    Some("has wider requirements".into())
                }
                Some(live) => consolidation::loosened(live.spec(), after)
                    .filter(|_| has_nodes(live))
                    .map(|field| format!("has a looser {field}")),
            };
            warnings.extend(why.map(|why: String| {
                format!("Pool {} {why}, so consolidation may replace nodes. No hold stops that.", pool.name)
            }));
        }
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
        if pool.drift.causes.iter().any(|cause| cause.field.starts_with(&own_path)) {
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

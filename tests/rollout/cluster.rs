//! A stack with its pools, classes and nodes, and the steps of a pass over it.

use jiff::{SignedDuration, Timestamp};
use kfs::api::{RolloutStatus, marks};
use kfs::model::observed::Observed;
use kfs::model::{Claim, Claims, Object};
use kfs::rollout::{Aims, Ask, Book, Clearance, Intent, Karpenter, Outlook, Readiness, Situation, Subject, decide};
use serde_json::{Value, json};

use crate::server::{applied, patched, stops};
use crate::wanted::{Pods, Wanted, intent, settled_karpenter};

pub const DRIFT_HOLD: &[&str] = &["Drifted"];
pub const BOTH_HOLDS: &[&str] = &["Drifted", "Underutilized"];
pub const NO_HOLD: &[&str] = &[];

#[derive(Clone)]
pub struct Cluster {
    pub spec: Value,
    pub karpenter: Karpenter,
    pub pools: Vec<Object>,
    pub classes: Vec<Object>,
    pub claims: Vec<Claim>,
    pub pods: Pods,
    pub asks: Vec<Ask>,
    pub book: Book,
    /// The version that the class is pinned to, and the one that is offered.
    pub pin: Option<(String, Option<String>)>,
    pub now: Timestamp,
}

pub fn pool(name: &str) -> Value {
    json!({"name": name, "spec": {"limits": {"cpu": "100"}, "disruption": {"budgets": [{"nodes": "2"}]}}})
}

pub fn merged(mut document: Value, patch: &Value) -> Value {
    json_patch::merge(&mut document, patch);
    document
}

/// An edit of a pool that drifts its nodes.
pub fn node_label(value: &str) -> Value {
    json!({"spec": {"template": {"metadata": {"labels": {"team": value}}}}})
}

pub fn cpu_limit(cpu: &str) -> Value {
    json!({"spec": {"limits": {"cpu": cpu}}})
}

impl Cluster {
    pub fn of(names: &[&str]) -> Self {
        Self::with(names.iter().copied().map(pool).collect())
    }

    /// Settled, with one node in each pool, whose pod has no selector and no toleration.
    pub fn with(pools: Vec<Value>) -> Self {
        let mut cluster = Self {
            spec: json!({
                "clusterName": "demo",
                "karpenter": {"featureGates": {"StaticCapacity": true}},
                "nodeClasses": [{"name": "default", "ami": "al2023@v20250101"}],
                "nodePools": pools,
                "approvals": [],
            }),
            karpenter: settled_karpenter(),
            pools: Vec::new(),
            classes: Vec::new(),
            claims: Vec::new(),
            pods: Pods::new(),
            asks: Vec::new(),
            book: Book::default(),
            pin: None,
            now: "2026-01-01T00:00:00Z".parse().unwrap(),
        };
        cluster.settle();
        for name in cluster.pools.iter().map(Object::name) {
            cluster.claims.push(Claim { pool: name.into(), created: cluster.now, ..Claim::default() });
            cluster.pods.entry(name.into()).or_default().insert(Default::default());
        }
        cluster.wait(60);
        cluster
    }

    pub fn edit_pool(&mut self, name: &str, patch: &Value) {
        json_patch::merge(self.listed().iter_mut().find(|pool| pool["name"] == name).unwrap(), patch);
    }

    pub fn edit_class(&mut self, patch: &Value) {
        json_patch::merge(&mut self.spec["nodeClasses"][0], patch);
    }

    pub fn listed(&mut self) -> &mut Vec<Value> {
        self.spec["nodePools"].as_array_mut().unwrap()
    }

    pub fn approve(&mut self, id: &str) {
        self.spec["approvals"].as_array_mut().unwrap().push(id.into());
    }

    pub fn withdraw_all(&mut self) {
        self.spec["approvals"] = json!([]);
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    pub fn drift(&mut self, pool: &str) {
        self.claims
            .iter_mut()
            .filter(|claim| claim.pool == pool)
            .for_each(|claim| claim.drift = Some("AMIDrift".into()));
    }

    pub fn replace_nodes(&mut self, pool: &str) {
        for claim in self.claims.iter_mut().filter(|claim| claim.pool == pool) {
            (claim.created, claim.drift) = (self.now, None);
        }
        self.wait(1);
    }

    pub fn live(&self, name: &str) -> &Object {
        self.pools.iter().find(|pool| pool.name() == name).unwrap()
    }

    pub fn store(&mut self, pool: Object) {
        self.pools.retain(|other| other.name() != pool.name());
        self.pools.push(pool);
        self.pools.sort_by(|a, b| a.name().cmp(b.name()));
    }

    pub fn patch(&mut self, pool: &str, patch: &Value, manager: &str) {
        self.store(patched(self.live(pool), patch, manager));
    }

    pub fn holds(&self, pool: &str) -> Vec<&str> {
        BOTH_HOLDS.iter().copied().filter(|reason| stops(self.live(pool), reason)).collect()
    }

    pub fn aims(&self) -> Aims {
        self.wanted().aims(&self.pools, &self.classes, &self.all_claims(), self.karpenter.clone(), Some(&self.pods))
    }

    fn wanted(&self) -> Wanted {
        match &self.pin {
            Some((version, offered)) => Wanted::pinned(&self.spec, version, offered.as_deref()),
            None => Wanted::of(&self.spec),
        }
    }

    pub fn all_claims(&self) -> Claims {
        self.claims.iter().cloned().collect()
    }

    pub fn decide(&self, aims: Option<&Aims>, readiness: &Readiness) -> Outlook {
        self.decide_on(aims, readiness, None)
    }

    pub fn decide_on(&self, aims: Option<&Aims>, readiness: &Readiness, seen: Option<&Observed>) -> Outlook {
        self.decide_under(&intent(&self.spec), aims, readiness, seen)
    }

    fn decide_under(
        &self,
        intent: &Intent,
        aims: Option<&Aims>,
        readiness: &Readiness,
        seen: Option<&Observed>,
    ) -> Outlook {
        let Self { pools, asks, book, now, .. } = self;
        let claims = &self.all_claims();
        decide(Situation { intent, pools, claims, aims, readiness, asks, book, seen, now: *now })
    }

    /// What a plan, or the next pass, would decide first.
    pub fn outlook(&self) -> Outlook {
        self.decide(Some(&self.aims()), &Readiness::default())
    }

    pub fn id(&self, pool: &str) -> String {
        self.outlook().of(pool).unwrap().pending.clone().unwrap()
    }

    /// The id that a plan gives for an edit that is not made yet.
    pub fn planned_id(&self, pool: &str, patch: &Value) -> String {
        let mut planned = self.clone();
        planned.edit_pool(pool, patch);
        planned.id(pool)
    }

    pub fn rollout(&self, pool: &str) -> Option<RolloutStatus> {
        self.outlook().of(pool).unwrap().status.rollout.clone()
    }

    pub fn write_pool(&mut self, outlook: &Outlook, pool: &str) {
        if let Some(edit) = outlook.of(pool).and_then(|decision| decision.edit.as_ref()) {
            self.patch(pool, &edit.patch, marks::HOLDS_MANAGER);
        }
    }

    pub fn write(&mut self, outlook: &Outlook) {
        outlook.pools.iter().for_each(|decision| self.write_pool(outlook, &decision.pool));
        self.book = outlook.book.clone();
    }

    /// One round of the holds' own loop, after a restart.
    pub fn look(&mut self) {
        self.look_under(&intent(&self.spec));
    }

    pub fn look_under(&mut self, intent: &Intent) {
        self.write(&self.decide_under(intent, None, &Readiness::default(), None));
    }

    /// The first half of a pass.
    pub fn hold(&mut self) -> (Aims, Outlook, Clearance) {
        let aims = self.aims();
        let outlook = self.decide(Some(&aims), &Readiness::default());
        self.write(&outlook);
        let clearance = outlook.clearance(&aims, &self.pools);
        (aims, outlook, clearance)
    }

    pub fn pass(&mut self) {
        let (aims, outlook, clearance) = self.hold();
        let (wanted, before) = (self.wanted(), (self.pools.clone(), self.classes.clone()));
        let was_upgraded = self.karpenter.is_settled;
        if clearance.consent_to_all(&[Subject::Version, Subject::Settings]).is_ok() {
            let Karpenter { version, settings, .. } = self.karpenter.clone();
            (self.karpenter.version_before, self.karpenter.settings_before) = (Some(version), Some(settings));
            self.karpenter.is_settled = true;
        }
        for (name, manifest) in &wanted.classes {
            if clearance.consent(&Subject::Class(name.clone())).is_ok() {
                let place = self.classes.iter().position(|class| class.name() == name);
                let live = place.map(|place| self.classes.remove(place));
                self.classes.push(applied(manifest, live.as_ref(), name));
            }
        }
        for (name, manifest) in &wanted.pools {
            if clearance.consent(&Subject::Pool(name.clone())).is_ok() {
                let is_manual =
                    !self.listed().iter().any(|pool| pool["name"] == **name && pool["rollout"] == "Automatic");
                let manifest = outlook.held(manifest, is_manual);
                self.store(applied(&manifest, self.pools.iter().find(|pool| pool.name() == name), name));
            }
        }
        let is_ready = |pool: &&Object| {
            let is_unchanged = before.0.iter().any(|old| old.name() == pool.name() && old.spec() == pool.spec());
            is_unchanged && was_upgraded && before.1 == self.classes
        };
        let readiness = Readiness::of(&aims, self.pools.iter().filter(is_ready));
        self.write(&self.decide(Some(&aims), &readiness));
    }

    /// Passes until one writes nothing.
    pub fn settle(&mut self) {
        let is_at_rest = (0..8).any(|_| {
            let before = (self.pools.clone(), self.classes.clone(), self.book.clone(), self.karpenter.is_settled);
            self.pass();
            before == (self.pools.clone(), self.classes.clone(), self.book.clone(), self.karpenter.is_settled)
        });
        assert!(is_at_rest, "the passes never stop writing");
    }

    /// Approves what waits in a pool, and returns the id once that rollout runs.
    pub fn start_rollout(&mut self, pool: &str) -> String {
        self.settle();
        let id = self.rollout(pool).unwrap().id;
        self.approve(&id);
        self.settle();
        assert_eq!(self.holds(pool), NO_HOLD);
        id
    }
}

//! A cluster with Nodes and pods, the loop of the steps, pins, and a Karpenter that acts whenever it may.

use std::collections::{BTreeMap, HashMap};

use kfs::api::{RolloutOutcome, RolloutState, RolloutStatus, marks};
use kfs::model::observed::{Alarm, DO_NOT_DISRUPT, Node, Observed, Pod};
use kfs::model::pool::PoolSpec;
use kfs::model::{Claim, digest_of};
use kfs::rollout::fences::{self, Fencing};
use kfs::rollout::{Moves, Outlook, Readiness, pause};
use serde_json::{Value, json};

use crate::cluster::{Cluster, merged, node_label, pool};
use crate::wanted::intent;

pub const OLD: &str = "v20250101";
pub const NEW: &str = "v20250201";

/// What goes wrong on nodes that are launched for anything but what the first ones were.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    NeverJoins,
    NotReady,
    DaemonCrashes,
    WorkloadCrashes,
    WorkloadRestarts,
}

#[derive(Clone)]
pub struct Fleet {
    pub cluster: Cluster,
    pub nodes: HashMap<String, Node>,
    /// By claim: a digest of the template and the class that it was launched for, and its AMI.
    pub launched: BTreeMap<String, (String, String)>,
    /// The claims that run no pod but a DaemonSet's.
    pub empty: Vec<String>,
    pub flaw: Option<Flaw>,
    /// What is wrong on every node, old or new.
    pub old_flaw: Option<Flaw>,
    pub alarms: BTreeMap<String, Alarm>,
    /// How many nodes Karpenter has replaced in each pool.
    pub replaced: BTreeMap<String, usize>,
    pub node_writes: usize,
    first: Vec<String>,
    launches: usize,
}

pub fn staged(name: &str, strategy: Value) -> Value {
    merged(pool(name), &json!({"strategy": strategy, "spec": {"disruption": {"consolidationPolicy": "WhenEmpty"}}}))
}

impl std::ops::Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl std::ops::DerefMut for Fleet {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

impl Fleet {
    pub fn new(pools: Vec<Value>, size: usize) -> Self {
        let mut fleet = Self {
            cluster: Cluster::with(pools),
            nodes: HashMap::new(),
            launched: BTreeMap::new(),
            empty: Vec::new(),
            flaw: None,
            old_flaw: None,
            alarms: BTreeMap::new(),
            replaced: BTreeMap::new(),
            node_writes: 0,
            first: Vec::new(),
            launches: 0,
        };
        for claim in std::mem::take(&mut fleet.claims) {
            fleet.first.push(fleet.shape(&claim.pool));
            (0..size).for_each(|_| fleet.launch(&claim.pool));
        }
        fleet.wait(60);
        fleet
    }

    /// One pool `a`, whose edit has just been approved.
    pub fn rolling(strategy: Value, size: usize) -> Self {
        let mut fleet = Self::new(vec![staged("a", strategy)], size);
        fleet.edit_and_approve("a");
        fleet
    }

    /// With the class pinned to `OLD`, and `NEW` on offer.
    pub fn pinned(pools: Vec<Value>, size: usize) -> Self {
        let mut fleet = Self::new(pools, size);
        fleet.edit_class(&json!({"ami": "al2023@latest", "amiPolicy": {"pin": true}}));
        fleet.pin = Some((OLD.into(), Some(NEW.into())));
        fleet
    }

    pub fn edit_and_approve(&mut self, pool: &str) {
        let id = self.planned_id(pool, &node_label("web"));
        self.edit_pool(pool, &node_label("web"));
        self.approve(&id);
    }

    fn shape(&self, pool: &str) -> String {
        digest_of(&json!([self.live(pool).spec()["template"], self.classes[0].spec()]))
    }

    pub fn alias(&self) -> &str {
        self.classes[0].spec()["amiSelectorTerms"][0]["alias"].as_str().unwrap()
    }

    pub fn amis(&self) -> Vec<&str> {
        self.claims.iter().map(|claim| self.launched[&claim.name].1.trim_start_matches("al2023@")).collect()
    }

    fn flaw_of(&self, claim: &str) -> Option<Flaw> {
        self.flaw.filter(|_| !self.first.contains(&self.launched[claim].0)).or(self.old_flaw)
    }

    pub fn launch(&mut self, pool: &str) {
        self.launches += 1;
        let (name, created) = (format!("{pool}-{:03}", self.launches), self.now);
        self.launched.insert(name.clone(), (self.shape(pool), self.alias().into()));
        let flaw = self.flaw_of(&name);
        let node = (flaw != Some(Flaw::NeverJoins)).then(|| name.clone());
        let ready = Node { is_ready: flaw != Some(Flaw::NotReady), ..Node::default() };
        self.nodes.extend(node.clone().map(|name| (name, ready)));
        self.claims.push(Claim {
            name,
            pool: pool.into(),
            initialized: node.is_some(),
            node,
            created,
            ..Claim::default()
        });
    }

    pub fn lose(&mut self, claim: &str) {
        self.claims.retain(|other| other.name != claim);
        self.nodes.remove(claim);
    }

    /// Marks drift, and replaces every node that it may.
    pub fn karpenter(&mut self) {
        self.mark_drift();
        self.replaceable().iter().for_each(|claim| self.replace(claim));
    }

    pub fn mark_drift(&mut self) {
        for place in 0..self.claims.len() {
            let Claim { name, pool, .. } = &self.claims[place];
            let drift = (self.launched[name].0 != self.shape(pool)).then(|| "Drifted".into());
            self.claims[place].drift = drift;
        }
    }

    /// The drifted claims that neither a budget nor a fence keeps.
    pub fn replaceable(&self) -> Vec<Claim> {
        let may_go = |claim: &&Claim| {
            let is_held = || PoolSpec::of(self.live(&claim.pool).spec()).disruption.stopped_until("Drifted", self.now);
            // A node that is not Ready uses up the budget that would let it go.
            claim.drift.is_some()
                && self.nodes.get(&claim.name).is_some_and(|node| node.is_ready && !node.is_kept)
                && is_held().is_none()
        };
        self.claims.iter().filter(may_go).cloned().collect()
    }

    /// The old node stays while a replacement has not initialised.
    pub fn replace(&mut self, Claim { name, pool, .. }: &Claim) {
        if !self.empty.contains(name) && self.claims.iter().all(|claim| claim.initialized) {
            let is_retiring =
                PoolSpec::of(self.live(pool).spec()).template.metadata.annotations.contains_key(marks::RETIRING);
            let to = if is_retiring { self.listed()[0]["name"].as_str().unwrap().into() } else { pool.clone() };
            self.launch(&to);
        }
        if self.claims.iter().all(|claim| claim.initialized) {
            self.lose(name);
            *self.replaced.entry(pool.clone()).or_default() += 1;
        }
    }

    pub fn observe(&self) -> Observed {
        let mut seen = Observed { nodes: self.nodes.clone(), alarms: self.alarms.clone(), ..Observed::default() };
        seen.pools = self.pools.iter().map(|pool| pool.name().into()).collect();
        for claim in self.claims.iter().filter(|claim| claim.initialized) {
            let flaw = self.flaw_of(&claim.name);
            let pod = |workload: &str, crashes_with| Pod {
                name: format!("{workload}-{}", claim.name),
                node: claim.name.clone(),
                workload: Some(workload.into()),
                is_ready: flaw != Some(crashes_with),
                created: claim.created,
                ..Pod::default()
            };
            seen.pods.push(Pod { is_daemon: true, ..pod("agent", Flaw::DaemonCrashes) });
            let age = self.now.duration_since(claim.created).as_secs();
            let restarts = if matches!(flaw, Some(Flaw::WorkloadRestarts | Flaw::WorkloadCrashes)) {
                (age / 20).try_into().unwrap()
            } else {
                0
            };
            seen.pods.extend(
                (!self.empty.contains(&claim.name)).then(|| Pod { restarts, ..pod("app", Flaw::WorkloadCrashes) }),
            );
        }
        seen
    }

    /// One round of the loop of the steps.
    pub fn step(&mut self) -> Outlook {
        let readiness = Readiness::of(&self.aims(), &self.pools);
        let outlook = self.decide_on(None, &readiness, Some(&self.observe()));
        self.write(&outlook);
        fences::changes(&outlook, &self.pools, &self.nodes, self.now).iter().for_each(|change| self.write_node(change));
        for decision in &outlook.pools {
            for claim in decision.discards(self.live(&decision.pool)).into_iter().flat_map(|(claims, _)| claims) {
                let had_pods = self.nodes.contains_key(claim);
                self.lose(claim);
                had_pods.then(|| self.launch(&decision.pool));
            }
        }
        outlook
    }

    pub fn write_node(&mut self, change: &Fencing) {
        let (node, metadata) = (self.nodes.get_mut(&change.node).unwrap(), &change.patch["metadata"]);
        node.fence = metadata["labels"][marks::FENCE].as_str().map(Into::into);
        node.is_kept = metadata["annotations"].get(DO_NOT_DISRUPT).map_or(node.is_kept, |value| value == "true");
        self.node_writes += 1;
    }

    pub fn move_pin(&mut self) {
        let moves = Moves::of(&self.pools, &intent(&self.spec));
        if let Some((pin, offered)) = &mut self.cluster.pin {
            *pin = moves.of_class("default", pin).map_or(pin.clone(), |wanted| wanted.to);
            offered.take_if(|offered| offered == pin || moves.rejected().contains(&format!("al2023@{offered}")));
        }
    }

    /// Everyone takes a turn, and five seconds pass.
    pub fn tick(&mut self) {
        self.move_pin();
        self.settle();
        self.karpenter();
        self.step();
        self.karpenter();
        self.wait(5);
    }

    pub fn run_for(&mut self, seconds: i64) {
        (0..seconds / 5).for_each(|_| self.tick());
    }

    #[track_caller]
    pub fn run_until(&mut self, pool: &str, state: Option<RolloutState>) -> Option<RolloutStatus> {
        let has_come = (0..100).any(|_| {
            self.tick();
            self.state(pool) == state
        });
        assert!(has_come, "{pool} is not {state:?}: {:?}", self.rollout(pool));
        self.rollout(pool)
    }

    pub fn state(&self, pool: &str) -> Option<RolloutState> {
        self.rollout(pool).map(|rollout| rollout.state)
    }

    pub fn count(&self, pool: &str) -> usize {
        self.replaced.get(pool).copied().unwrap_or_default()
    }

    pub fn fences(&self) -> usize {
        self.nodes.values().filter(|node| node.fence.is_some()).count()
    }

    pub fn outcomes(&self, pool: &str) -> Vec<RolloutOutcome> {
        self.outlook().of(pool).unwrap().status.history.iter().map(|past| past.outcome).collect()
    }

    pub fn pause(&mut self, pool: &str) {
        let patch = pause::pausing(self.live(pool), &self.all_claims(), &intent(&self.spec), self.now);
        self.patch(pool, &patch, marks::HOLDS_MANAGER);
    }

    pub fn resume(&mut self, pool: &str) {
        let (patch, _) = pause::resuming(self.live(pool), &intent(&self.spec));
        self.patch(pool, &patch, marks::HOLDS_MANAGER);
    }
}

//! What is live, and a Karpenter that marks drift at once and acts whenever the budgets let it.

use crate::judge::{Judge, ROLLOUT_SECONDS};
use crate::spec::{Change, Choices, Spec};
use crate::store::{Facts, Pools, SeenClaim, Snapshot, Stack, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub pool: usize,
    pub created: u16,
    launched_as: Change,
    ami: u8,
    /// Those that consolidation has had for it from the start, or with a yes.
    choices: Choices,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub stack: Stack,
    pub stack_generation: u8,
    /// A pool's key stands for its resource version too.
    pub pools: Pools,
    pub deleted_pools: u8,
    pub class: u8,
    pub ami: u8,
    pub nodes: Vec<Node>,
    /// In seconds. It moves only for a launch, and for a rollout's deadline.
    pub now: u16,
    pub judge: Judge,
}

impl Cluster {
    pub fn new(store: &mut Store, spec: Spec, pools_of_nodes: &[usize]) -> Self {
        let node = |&pool| Node { pool, created: 0, launched_as: spec.change(pool), ami: 0, choices: spec.choices() };
        Self {
            stack: Stack { spec, approvals: Vec::new() },
            stack_generation: 0,
            pools: [0, 1].map(|pool| spec.listed[pool].then(|| store.apply(spec, pool, None, [true, false], 0))),
            deleted_pools: 0,
            class: spec.class,
            ami: 0,
            nodes: pools_of_nodes.iter().map(node).collect(),
            now: 1,
            judge: Judge::default(),
        }
    }

    pub fn facts(&self, store: &Store, pool: usize) -> Option<Facts> {
        self.pools[pool].map(|pool| store.facts(pool))
    }

    /// The spec that the live pools and class amount to.
    pub fn live(&self, store: &Store) -> Spec {
        let (template, has_high_limit) = self.facts(store, 0).map_or((0, false), |a| (a.template, a.has_high_limit));
        Spec { listed: self.pools.map(|pool| pool.is_some()), template, has_high_limit, class: self.class }
    }

    fn change(&self, store: &Store, pool: usize) -> Change {
        match self.facts(store, pool) {
            Some(facts) if !facts.is_retiring => Change::To { template: facts.template, class: self.class },
            _ => Change::Retire,
        }
    }

    pub fn is_drifted(&self, store: &Store, node: &Node) -> bool {
        node.ami != self.ami || node.launched_as != self.change(store, node.pool)
    }

    pub fn read(&self, store: &Store) -> Snapshot {
        let claim = |node: &Node| SeenClaim {
            pool: node.pool,
            created: node.created,
            is_drifted: self.is_drifted(store, node),
        };
        Snapshot {
            stack: self.stack.clone(),
            pools: self.pools,
            claims: self.nodes.iter().map(claim).collect(),
            aims: None,
        }
    }

    pub fn replace_drifted(&mut self, store: &Store, place: usize) -> Option<()> {
        let node = self.nodes[place];
        if self.facts(store, node.pool)?.holds_drift || !self.is_drifted(store, &node) {
            return None;
        }
        let change = self.change(store, node.pool);
        self.judge.sees_node_go(node.pool, |yes| yes.change == change);
        self.relaunch(store, place)
    }

    /// Consolidation that no edit has made possible needs no yes, and is left out.
    pub fn consolidate(&mut self, store: &Store, place: usize) -> Option<()> {
        let (node, offered) = (self.nodes[place], self.live(store).choices());
        if self.facts(store, node.pool)?.holds_consolidation || node.choices.include(offered) {
            return None;
        }
        self.judge.sees_node_go(node.pool, |yes| {
            yes.change == Change::Retire || yes.choices.and(node.choices).include(offered)
        });
        self.relaunch(store, place)
    }

    fn relaunch(&mut self, store: &Store, place: usize) -> Option<()> {
        let own = self.nodes[place].pool;
        let pool = [own, 1 - own].into_iter().find(|pool| self.change(store, *pool) != Change::Retire)?;
        let (launched_as, choices) = (self.change(store, pool), self.live(store).choices());
        self.nodes[place] = Node { pool, created: self.now, launched_as, ami: self.ami, choices };
        self.nodes.sort_unstable();
        self.now += 1;
        Some(())
    }

    pub fn wait_for_a_deadline(&mut self) -> Option<()> {
        let timed = self.judge.lifts.iter().flatten().filter(|lift| lift.yes.change != Change::Retire);
        self.now = timed.map(|lift| lift.since + ROLLOUT_SECONDS).filter(|at| *at > self.now).min()?;
        Some(())
    }

    pub fn accept_choices_of_old_lifts(&mut self) {
        for node in &mut self.nodes {
            let is_old = |since| self.now >= since + ROLLOUT_SECONDS;
            let lift = self.judge.lifts[node.pool].filter(|lift| is_old(lift.since));
            if let Some(lift) = lift.filter(|lift| self.stack.approvals.contains(&lift.yes.id)) {
                node.choices = node.choices.and(lift.yes.choices);
            }
        }
    }
}

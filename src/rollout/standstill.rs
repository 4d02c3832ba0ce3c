//! Why a rollout that may replace nodes does not. Karpenter names only what concerns a single node.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::{Blocker, RolloutState, RolloutStatus};
use crate::model::pool::{DRIFTED, PoolSpec};
use crate::model::quantity::quantity;
use crate::model::{Claim, listing};

/// Karpenter looks for nodes to replace every ten seconds.
const BEFORE_NODES_ARE_READ: SignedDuration = SignedDuration::from_secs(10);
/// A slow drain or launch is no standstill while other nodes come and go.
const QUIET: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_LAUNCH: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_DRAIN: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_STILLNESS: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, PartialEq)]
pub struct Standstill {
    pub blocker: Blocker,
    pub cause: String,
    pub fix: String,
    pub until: Option<Timestamp>,
}

/// A pool whose rollout is `Rolling`.
#[derive(Clone, Copy)]
pub struct Rolling<'a> {
    pub name: &'a str,
    /// Without kfs's budgets.
    pub spec: &'a PoolSpec,
    pub claims: &'a [Claim],
    pub is_lifted: bool,
    /// The claims that the step has freed. `None` for all.
    pub may_go: Option<&'a BTreeSet<String>>,
    /// Karpenter has found that the pool's new nodes do not join.
    pub fails_to_register: bool,
    pub rollout: &'a RolloutStatus,
    /// As the stack's status has it from the last pass.
    pub before: Option<&'a RolloutStatus>,
    pub now: Timestamp,
}

/// What had to be read beyond the claims.
#[derive(Clone, Debug, Default)]
pub struct Signs {
    /// The names of the pool's Nodes that are not Ready.
    pub not_ready: BTreeSet<String>,
    /// A claim that Karpenter leaves alone, and its words for why.
    pub obstacle: Option<(String, String)>,
}

impl Standstill {
    fn new(blocker: Blocker, cause: String, fix: impl Into<String>) -> Self {
        Self { blocker, cause, fix: fix.into(), until: None }
    }

    /// What a pool's own spec lets no drifted node past.
    pub fn by_spec(spec: &PoolSpec, nodes: usize, now: Timestamp) -> Option<Self> {
        if let Some(until) = spec.disruption.stopped_until(DRIFTED, now) {
            let until = Some(until).filter(|until| *until != Timestamp::MAX);
            let (when, fix) = match until {
                Some(until) => (format!(" until {until}"), "wait until then, or change"),
                None => (String::new(), "raise or remove"),
            };
            let cause = format!("the pool's own budget lets no drifted node go{when}");
            let fix = format!("{fix} that budget in the pool's spec.disruption.budgets");
            return Some(Self { until, ..Self::new(Blocker::Budget, cause, fix) });
        }
        let limit = spec.limits.get("nodes").filter(|_| spec.replicas.is_some())?;
        let limit = limit.as_f64().or_else(|| quantity(limit.as_str()?))?;
        (nodes as f64 >= limit).then(|| {
            let cause = format!("the static pool is at its limit of {limit} nodes, so no replacement can be launched");
            Self::new(Blocker::NodeLimit, cause, "raise the pool's spec.limits.nodes above its replicas")
        })
    }

    pub fn mark(self, rollout: &mut RolloutStatus) {
        (rollout.state, rollout.blocked_by) = (RolloutState::Blocked, Some(self.blocker));
        (rollout.message, rollout.fix) = (Some(self.cause), Some(self.fix));
        rollout.next_at = self.until.map(Time);
    }
}

impl<'a> Rolling<'a> {
    /// The drifted claims that Karpenter is free to replace.
    pub fn due(&self) -> impl Iterator<Item = &'a Claim> {
        let is_free = |claim: &&Claim| self.may_go.is_none_or(|freed| freed.contains(&claim.name));
        self.claims.iter().filter(|claim| self.is_lifted && claim.awaits_replacement()).filter(is_free)
    }

    /// Whether Karpenter has a node to replace, and works on none.
    pub fn is_idle(&self) -> bool {
        self.due().next().is_some() && !self.claims.iter().any(|claim| claim.deleting || claim.chosen)
    }

    /// Whether [`Signs::not_ready`] is worth a read of every Node of the pool.
    pub fn needs_nodes(&self) -> bool {
        self.is_idle() && self.still_for() >= BEFORE_NODES_ARE_READ
    }

    /// When its counts, its step or its state last changed.
    fn progressed_at(&self) -> Timestamp {
        let place = |rollout: &'a RolloutStatus| (&rollout.id, rollout.step, rollout.replaced, rollout.nodes);
        let before = self.before.filter(|before| place(before) == place(self.rollout));
        before.and_then(|before| before.progressed_at.as_ref()).map_or(self.now, |at| at.0)
    }

    fn still_for(&self) -> SignedDuration {
        self.now.duration_since(self.progressed_at())
    }

    /// The rollout as the status is to show it.
    pub fn judge(&self, signs: &Signs) -> RolloutStatus {
        let named = self.named_cause(signs).or_else(|| self.retried_launch());
        // The time that it has stood for a known cause says nothing of Karpenter once that cause has gone.
        let blocked_before = self.before.and_then(|before| before.blocked_by);
        let is_freed = named.is_none() && blocked_before.is_some_and(|blocker| blocker != Blocker::NoProgress);
        let since = if is_freed { self.now } else { self.progressed_at() };
        let progressed_at = Timestamp::from_second(since.as_second()).ok().map(Time);
        let mut rollout = RolloutStatus { progressed_at, ..self.rollout.clone() };
        if let Some(standstill) = named.or_else(|| self.last_resort(since)) {
            standstill.mark(&mut rollout);
        }
        rollout
    }

    fn named_cause(&self, signs: &Signs) -> Option<Standstill> {
        if !self.is_idle() {
            return self.stuck_launch().or_else(|| self.stuck_drain());
        }
        let obstacle = || {
            let (claim, why) = signs.obstacle.as_ref()?;
            let fix = "remove what Karpenter names: relax the PodDisruptionBudget, take the annotation off, or make room for the pods";
            Some(Standstill::new(Blocker::Eviction, format!("Karpenter cannot remove {claim}: {why}"), fix))
        };
        Standstill::by_spec(self.spec, self.claims.len(), self.now)
            .or_else(|| self.used_up_budget(&signs.not_ready))
            .or_else(obstacle)
            .or_else(|| self.stuck_launch())
    }

    /// Karpenter counts each initialised node that is not Ready as one that it is disrupting.
    fn used_up_budget(&self, not_ready: &BTreeSet<String>) -> Option<Standstill> {
        let counted = self.claims.iter().filter(|claim| claim.initialized);
        let allowed = self.spec.disruption.allowed(DRIFTED, counted.clone().count(), self.now);
        let down = Vec::from_iter(counted.filter_map(|claim| not_ready.get(claim.node.as_ref()?)));
        (down.len() >= allowed.max(1)).then(|| {
            let cause = format!("nodes that are not Ready use up the pool's budget of {allowed}: {}", listing(down));
            Standstill::new(Blocker::NotReadyNodes, cause, "repair or delete those nodes, or raise the pool's budget")
        })
    }

    fn stuck_launch(&self) -> Option<Standstill> {
        self.due().next()?;
        let is_late = |claim: &&Claim| {
            let is_overdue = self.now.duration_since(claim.created) >= LONGEST_LAUNCH && self.still_for() >= QUIET;
            is_overdue || (self.fails_to_register && claim.node.is_none() && self.still_for() >= LONGEST_LAUNCH)
        };
        let starting =
            self.claims.iter().filter(|claim| !claim.initialized && !claim.deleting && claim.drift.is_none());
        let late = starting.filter(is_late).min_by_key(|claim| claim.created)?;
        let what =
            if late.node.is_some() { "has joined but does not initialise" } else { "has not joined the cluster" };
        let cause = format!("the replacement {}, made at {}, {what}", late.name, late.created);
        let fix = format!("see `kfs doctor` and `kubectl describe nodeclaim {}`, or undo the edit", late.name);
        Some(Standstill::new(Blocker::Replacement, cause, fix))
    }

    /// Karpenter gives a replacement up and launches the next, which is no progress until one initialises.
    fn retried_launch(&self) -> Option<Standstill> {
        let before = self.before.filter(|before| before.blocked_by == Some(Blocker::Replacement))?;
        let since = before.progressed_at.as_ref().map(|at| at.0).filter(|at| *at == self.progressed_at())?;
        let has_worked = |claim: &Claim| claim.initialized && claim.drift.is_none() && claim.created >= since;
        self.due().next().filter(|_| !self.claims.iter().any(has_worked))?;
        let cause = format!("no replacement has initialised since {since}, and Karpenter keeps trying");
        Some(Standstill::new(Blocker::Replacement, cause, "see `kfs doctor`, or undo the edit"))
    }

    fn stuck_drain(&self) -> Option<Standstill> {
        let (since, claim) =
            self.claims.iter().filter_map(|claim| Some((claim.deleted_at?, claim))).min_by_key(|(since, _)| *since)?;
        (self.now.duration_since(since) >= LONGEST_DRAIN && self.still_for() >= QUIET).then(|| {
            let node = claim.node.as_ref().unwrap_or(&claim.name);
            let fix = format!("see `kubectl describe node {node}` for the pods that are left, and let them go");
            Standstill::new(Blocker::Drain, format!("node {node} has been draining since {since}"), fix)
        })
    }

    fn last_resort(&self, since: Timestamp) -> Option<Standstill> {
        (self.due().next().is_some() && self.now.duration_since(since) >= LONGEST_STILLNESS).then(|| {
            let minutes = LONGEST_STILLNESS.as_mins();
            let cause = format!("no node has been replaced since {since:.0}, which is over {minutes} minutes");
            let fix = format!("see `kfs doctor`, `kubectl describe nodepool {}` and Karpenter's log", self.name);
            Standstill::new(Blocker::NoProgress, cause, fix)
        })
    }
}

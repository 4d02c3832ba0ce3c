//! The steps of a staged rollout: free a share of the old nodes, wait until they have gone, judge, soak, and again.
//!
//! Budgets limit how many nodes go at once, and not how many go in all. So every old node that has not been freed is
//! fenced, and the holds are off only while all those fences are seen to stand.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::health::{self, Alarming, Baseline};
use super::nodes::{Nodes, Way};
use crate::desired::strategy::Plan;
use crate::model::Claim;
use crate::model::observed::Observed;

/// Karpenter sees Nodes and pools through separate caches, so a fence and a hold change this far apart.
pub const SETTLE: SignedDuration = SignedDuration::from_secs(2);
/// Keeps a record well within what an object's annotations may hold.
const MOST_FREED: usize = 10_000;
/// So many soaks of a step may be broken off, each with the whole timeout to recover in.
const FORGIVEN_SOAKS: u8 = 2;
/// An alarm that is read again this soon does not cost the soak.
const FORGIVEN_SILENCE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Steps {
    /// How many old nodes may have gone once this step is over. Zero before the first.
    pub quota: usize,
    /// The old claims that may go, without the pool's name in front.
    freed: BTreeSet<String>,
    /// Since when all other old nodes are known to be fenced.
    #[serde(skip_serializing_if = "Option::is_none")]
    fenced_at: Option<Timestamp>,
    /// Stopped while the step is kept from making progress.
    clock: Clock,
    /// The old nodes that had gone when the clock was last set back.
    progress: usize,
    /// When the step's old nodes had all gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    healthy_since: Option<Timestamp>,
    broken_soaks: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Baseline::is_empty")]
    moved: Baseline,
    /// As last counted. `None` until the step has been healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    restarts: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
    /// What it waits for will not clear by the rollout's own doing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_stuck: bool,
}

pub(super) struct Scene<'a> {
    pub nodes: &'a Nodes<'a>,
    pub plan: &'a Plan,
    pub seen: &'a Observed,
    pub is_in_window: bool,
    /// The pool's own budgets let no node go.
    pub is_out_of_budget: bool,
    pub started: Timestamp,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Hold,
    Lift,
    Done,
    Fail(String),
    /// It has timed out with nothing to say against the new nodes.
    GiveUp(String),
}

fn after(moment: Timestamp, time: SignedDuration) -> Timestamp {
    moment.saturating_add(time).unwrap_or(Timestamp::MAX)
}

impl Steps {
    pub fn has_begun(&self) -> bool {
        self.quota > 0
    }

    pub fn is_replacing(&self) -> bool {
        self.replaced_at.is_none()
    }

    pub fn soak_ends(&self, plan: &Plan) -> Option<Timestamp> {
        self.healthy_since.map(|since| after(since, plan.soak))
    }

    /// When time alone may take it further.
    pub fn moments(&self, plan: &Plan) -> impl Iterator<Item = Timestamp> {
        let timeout = self.clock.reaches(plan.timeout);
        [self.fenced_at.map(|at| after(at, SETTLE)), self.soak_ends(plan), timeout].into_iter().flatten()
    }

    pub fn is_freed(&self, nodes: &Nodes, claim: &Claim) -> bool {
        self.freed.contains(nodes.key(claim))
    }

    /// The old claims whose nodes are to be fenced.
    pub fn kept<'a>(&self, nodes: &Nodes<'a>) -> Vec<&'a Claim> {
        let is_kept = |claim: &&Claim| nodes.way != Way::Shrinking && !claim.deleting && !self.is_freed(nodes, claim);
        nodes.old.iter().copied().filter(is_kept).collect()
    }

    /// The step that it is at, and how many there are.
    pub fn place(&self, nodes: &Nodes, plan: &Plan) -> (usize, usize) {
        let counts = plan.counts(self.total(nodes));
        (counts.iter().filter(|count| **count <= self.quota).count().max(1), counts.len())
    }

    fn total(&self, nodes: &Nodes) -> usize {
        nodes.replaced + nodes.old.iter().filter(|claim| nodes.is_due(claim) || self.is_freed(nodes, claim)).count()
    }

    /// For a time in which nothing is judged. A soak begins anew afterwards.
    pub fn stop_the_clock(&mut self, at: Timestamp) {
        match self.healthy_since.take() {
            Some(_) => self.clock = Clock::default(),
            None => self.clock.stop(at),
        }
    }

    pub fn free<'a>(&mut self, nodes: &Nodes, claims: impl IntoIterator<Item = &'a Claim>) {
        let room = MOST_FREED.saturating_sub(self.freed.len());
        self.freed.extend(claims.into_iter().take(room).map(|claim| nodes.key(claim).into()));
    }

    pub fn advance(&mut self, scene: &Scene) -> Verdict {
        (self.waits_for, self.is_stuck) = (None, false);
        let unreadable_since = self.unreadable_since.take().unwrap_or(scene.now);
        match Alarming::of(&scene.plan.alarms, scene.seen) {
            Some(Alarming::Firing(evidence)) if self.has_begun() => return Verdict::Fail(evidence),
            Some(Alarming::Missing(why)) if self.has_begun() => {
                self.is_stuck = true;
                return self.wait_out(why, scene);
            }
            Some(alarming) => {
                self.unreadable_since = Some(unreadable_since);
                if self.healthy_since.is_none() || scene.now >= after(unreadable_since, FORGIVEN_SILENCE) {
                    self.stop_the_clock(scene.now);
                }
                (self.waits_for, self.is_stuck) = (Some(alarming.text()), true);
                return Verdict::Hold;
            }
            None => {}
        }
        match () {
            () if !self.has_begun() => self.begin_next(scene),
            () if self.is_replacing() && self.has_nodes_to_lose(scene.nodes) => self.replace(scene),
            () => self.judge(scene),
        }
    }

    /// A revert has one step and is judged by nothing. It has no `timeout` while the pool's own budgets let no node go.
    pub fn revert(
        &mut self,
        nodes: &Nodes,
        seen: &Observed,
        timeout: Option<SignedDuration>,
        now: Timestamp,
    ) -> Verdict {
        self.waits_for = timeout.is_none().then(|| "the pool's own budgets let no node go".into());
        match () {
            () if !self.has_nodes_to_lose(nodes) => Verdict::Done,
            () if self.has_timed_out(nodes, timeout, now) => self.give_up(nodes, seen, now),
            () if self.is_fenced(nodes, seen, now) => Verdict::Lift,
            () => Verdict::Hold,
        }
    }

    /// The freed claims that have drifted and have no working node. Those that once had one go one at a time.
    pub fn broken(&self, nodes: &Nodes, seen: &Observed) -> Vec<String> {
        let freed = || nodes.old.iter().filter(|claim| self.is_freed(nodes, claim));
        let is_broken = |claim: &Claim| match claim.node.as_ref().and_then(|node| seen.nodes.get(node)) {
            Some(node) => !(node.is_kept || (claim.initialized && node.is_ready)),
            None => !claim.initialized,
        };
        let broken = freed().filter(|claim| claim.awaits_replacement() && is_broken(claim));
        let (worked, never_worked): (Vec<&&Claim>, Vec<_>) = broken.partition(|claim| claim.initialized);
        let room = usize::from(!freed().any(|claim| claim.deleting));
        never_worked.into_iter().chain(worked.into_iter().take(room)).map(|claim| claim.name.clone()).collect()
    }

    fn has_nodes_to_lose(&self, nodes: &Nodes) -> bool {
        let may_go = |claim: &&Claim| {
            nodes.way == Way::Retirement || nodes.is_early || claim.drift.is_some() || claim.deleting || claim.chosen
        };
        match nodes.way {
            Way::Shrinking => nodes.replaced < self.quota && !nodes.old.is_empty(),
            _ => nodes.old.iter().copied().filter(may_go).any(|claim| self.is_freed(nodes, claim)),
        }
    }

    fn is_fenced(&mut self, nodes: &Nodes, seen: &Observed, now: Timestamp) -> bool {
        let kept = self.kept(nodes);
        let has_fence =
            |claim: &&Claim| claim.node.as_ref().and_then(|node| seen.nodes.get(node)).is_some_and(|node| node.is_kept);
        if let Some(claim) = kept.iter().find(|claim| !has_fence(claim)) {
            let joins = if claim.node.is_none() { ", which has yet to join" } else { "" };
            (self.fenced_at, self.waits_for) =
                (None, Some(format!("the node of {}{joins} is not fenced yet", claim.name)));
            return false;
        }
        kept.is_empty() || now >= after(*self.fenced_at.get_or_insert(now), SETTLE)
    }

    /// With no `timeout` the clock stands still.
    fn has_timed_out(&mut self, nodes: &Nodes, timeout: Option<SignedDuration>, now: Timestamp) -> bool {
        let Some(timeout) = timeout else {
            self.clock.stop(now);
            return false;
        };
        // Noting each node that goes would cost a write.
        if nodes.replaced > self.progress && self.clock.elapsed(now) >= timeout / 10 {
            (self.clock, self.progress) = (Clock::default(), nodes.replaced);
        }
        self.clock.run(now) >= timeout
    }

    fn give_up(&mut self, nodes: &Nodes, seen: &Observed, now: Timestamp) -> Verdict {
        self.is_fenced(nodes, seen, now);
        let staying = nodes.old.iter().find(|claim| self.is_freed(nodes, claim)).map_or("", |claim| &claim.name);
        Verdict::GiveUp(self.waits_for.take().unwrap_or_else(|| {
            format!("{staying} has not gone; Karpenter's events on it may name a PDB, or a pod that fits nowhere")
        }))
    }

    fn replace(&mut self, scene: &Scene) -> Verdict {
        let Scene { nodes, plan, seen, now, .. } = *scene;
        if self.has_timed_out(nodes, Some(plan.timeout).filter(|_| scene.is_in_window && !scene.is_out_of_budget), now)
        {
            let trouble = health::trouble(&nodes.new, &self.moved, seen);
            return trouble.map_or_else(|| self.give_up(nodes, seen, now), Verdict::Fail);
        }
        if self.is_fenced(nodes, seen, now) && scene.is_in_window { Verdict::Lift } else { Verdict::Hold }
    }

    fn judge(&mut self, scene: &Scene) -> Verdict {
        let Scene { nodes, plan, seen, now, .. } = *scene;
        if self.is_replacing() {
            (self.replaced_at, self.clock) = (Some(now), Clock::Since(now));
        }
        let launched_by = |at: Option<Timestamp>| {
            Vec::from_iter(nodes.new.iter().copied().filter(|claim| !claim.deleting && Some(claim.created) <= at))
        };
        let proves = |claims: &[&Claim]| !claims.is_empty() && (nodes.is_static || health::runs_pods(claims, seen));
        // Nodes that the pool grows by later would start the soak again and again, and count only if no other does.
        let mut judged = launched_by(self.replaced_at);
        if !proves(&judged) && launched_by(Some(now)).len() > judged.len() {
            (self.replaced_at, judged) = (Some(now), launched_by(Some(now)));
        }
        if let Some(trouble) = health::trouble(&judged, &self.moved, seen) {
            return self.wait_out(trouble, scene);
        }
        let has_drift_left = self.kept(nodes).iter().any(|claim| claim.drift.is_some());
        if !proves(&judged) && has_drift_left && nodes.way != Way::Retirement {
            self.stop_the_clock(now);
            return self.begin(self.quota.max(nodes.replaced + self.staying(nodes)) + 1, scene);
        }

        let (restarts, most) = health::restarts(&judged, &self.moved, scene.started, seen);
        let has_risen = self.restarts.replace(restarts).is_some_and(|before| restarts > before);
        if let Some(pod) = most.filter(|_| has_risen) {
            return self.wait_out(format!("pod {} keeps restarting, {} time(s) so far", pod.name, pod.restarts), scene);
        }
        if now < after(*self.healthy_since.get_or_insert(now), plan.soak) {
            return Verdict::Hold;
        }
        self.clock = Clock::default();
        self.begin_next(scene)
    }

    fn wait_out(&mut self, trouble: String, scene: &Scene) -> Verdict {
        if self.healthy_since.take().is_some() && self.broken_soaks < FORGIVEN_SOAKS {
            (self.clock, self.broken_soaks) = (Clock::default(), self.broken_soaks + 1);
        }
        if self.clock.run(scene.now) >= scene.plan.timeout {
            return Verdict::Fail(trouble);
        }
        self.waits_for = Some(trouble);
        Verdict::Hold
    }

    /// The freed nodes that are still there.
    fn staying(&self, nodes: &Nodes) -> usize {
        nodes.old.iter().filter(|claim| self.is_freed(nodes, claim)).count()
    }

    fn begin_next(&mut self, scene: &Scene) -> Verdict {
        let (nodes, total) = (scene.nodes, self.total(scene.nodes));
        if total > nodes.replaced + self.staying(nodes) {
            let next = scene.plan.counts(total).into_iter().find(|count| *count > self.quota);
            return self.begin(next.unwrap_or(total), scene);
        }
        if nodes.is_early && !self.kept(nodes).is_empty() {
            self.waits_for = Some("Karpenter may yet find that more nodes have drifted".into());
            return Verdict::Hold;
        }
        Verdict::Done
    }

    fn begin(&mut self, quota: usize, scene: &Scene) -> Verdict {
        let Scene { nodes, seen, .. } = *scene;
        if !scene.is_in_window {
            return Verdict::Hold;
        }
        let present: BTreeSet<&str> = nodes.old.iter().map(|claim| nodes.key(claim)).collect();
        let mut freed = std::mem::take(&mut self.freed);
        freed.retain(|key| present.contains(key.as_str()));
        *self = Self { quota, freed, fenced_at: self.fenced_at, progress: nodes.replaced, ..Self::default() };

        let mut due = Vec::from_iter(
            nodes.old.iter().copied().filter(|claim| nodes.is_due(claim) && !self.is_freed(nodes, claim)),
        );
        if nodes.way != Way::Shrinking {
            let is_kept_by_user = |claim: &Claim| {
                claim.node.as_ref().and_then(|node| seen.nodes.get(node)).is_none_or(|node| node.is_kept_by_user)
            };
            // Those that are leaving anyway count first, and those that could not leave come last.
            due.sort_by_key(|claim| {
                (
                    !(claim.deleting || claim.chosen),
                    is_kept_by_user(claim),
                    claim.drift.is_none(),
                    claim.created,
                    &claim.name,
                )
            });
            due.truncate(quota.saturating_sub(nodes.replaced + self.freed.len()));
            self.free(nodes, due.iter().copied());
        }
        health::note_moving(&mut self.moved, &due, seen);
        if self.has_nodes_to_lose(nodes) || nodes.way == Way::DriftOrConsolidation {
            self.replace(scene)
        } else {
            Verdict::Hold
        }
    }
}

//! The course of an approved rollout: its start, its lifts, and the end that its steps bring.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::draft::{Draft, Wait};
use super::failure::{Failure, way_back};
use super::intent::is_paused;
use super::running::{End, Origin, Running};
use super::sources::own_spec;
use super::steps::{Scene, Steps, Verdict};
use super::target::Release;
use super::timer;
use crate::api::{OnFailure, RolloutStatus};
use crate::desired::strategy::DEFAULT_TIMEOUT;
use crate::model::observed::Observed;
use crate::model::pool::{DRIFTED, PoolSpec};

pub const REVERT: &str = "Revert";

impl Draft<'_> {
    /// `may_use` says whether an approval may be used up yet.
    pub fn start_if_approved(&mut self, may_use: impl Fn(&str) -> bool) {
        // The hold comes back for a moment between two rollouts, so that each raises the generation.
        let may_start = self.is_ready && self.ended.is_none() && !self.record.consolidation.is_on_its_way_back();
        let given = self.approval().filter(|approval| may_use(approval)).map(String::from);
        if !may_start || !(given.is_some() || (self.approves_itself() && self.has_stake())) {
            return;
        }
        // A claim that drifted in the very second of the start would be taken for new drift.
        if self.claims.iter().any(|claim| claim.drift.is_some() && claim.created >= self.now) {
            self.wake(self.now.checked_add(SignedDuration::from_secs(1)).unwrap_or(self.now));
        } else if self.is_listed() || !self.claims.is_empty() {
            self.start(given);
        }
    }

    fn start(&mut self, given: Option<String>) {
        let release =
            self.offer().zip(self.record.target.as_ref()).and_then(|(to, target)| Release::of(target, &to.alias));
        let Some(((counter, id), target)) = self.pending.take().zip(self.target().map(String::from)) else { return };
        self.record.approvals.use_up(&id, self.intent);
        self.record.consolidation.set_accepted(true);
        (self.record.counter, self.record.failed, self.starts) = (counter.wrapping_add(1), None, true);
        let retired = if self.is_listed() { &Value::Null } else { self.pool.spec() };
        let mut running = Running {
            origin: Origin {
                at: release.as_ref().map(|_| self.now),
                manager: given.as_ref().and(self.intent.approver.clone()),
                automatic: given.is_none().then(|| self.pool.name().into()),
                ..Origin::default()
            },
            approved_by: given.filter(|given| *given != id),
            id,
            target,
            started: self.now,
            cpu_limit: retired["limits"]["cpu"].clone(),
            replicas: retired["replicas"].as_u64(),
            queued: self.plan.is_some() || self.intent.concurrency.is_some() || release.is_some(),
            release,
            ..Running::default()
        };
        running.nodes = self.claims.iter().filter(|claim| running.is_old(claim)).count();
        self.record.running = Some(running);
    }

    /// What keeps the rollout from going on, of all that does not depend on other pools. A revert has no window.
    pub fn own_wait(&self) -> Option<Wait> {
        match &self.plan {
            _ if is_paused(self.pool) => Some(Wait::Paused),
            _ if self.record.running.as_ref().is_some_and(|running| running.reverts) => None,
            Some(Err(problem)) => Some(Wait::Invalid(problem.to_string())),
            Some(Ok(plan)) if self.lift_end().is_none() => Some(Wait::Window(plan.next_window(self.now))),
            _ => None,
        }
    }

    /// When a lift that is made or kept now would end.
    fn lift_end(&self) -> Option<Timestamp> {
        let running = self.record.running.as_ref()?;
        let limit = match &self.plan {
            Some(Ok(plan)) if !running.reverts => plan.open_until(self.now)?,
            _ => Timestamp::MAX,
        };
        Some(timer::end(running.until, limit, self.now)).filter(|end| *end > self.now)
    }

    /// Lifts the holds or returns them. Without an observation, steps stay where they are and no lift begins.
    pub fn advance(&mut self, seen: Option<&Observed>) {
        let Some(mut running) = self.record.running.clone() else { return };
        let (was_lifted, end) = (running.until.is_some(), self.lift_end());
        // The claims that it began with may have been read before some were launched.
        running.nodes = running.nodes.max(self.claims.iter().filter(|claim| running.is_old(claim)).count());
        let quota = |running: &Running| running.steps.as_ref().map_or(0, |steps| steps.quota);
        let step = quota(&running);
        let verdict = self.verdict(&mut running, seen);
        if quota(&running) > step {
            running.opened = Some(self.now);
        }
        let renews = seen.is_some() || running.steps.is_none();
        running.until = match verdict {
            Verdict::Lift if renews => end,
            Verdict::Lift => running.until.min(end),
            _ => None,
        };
        // The record of an earlier release has neither, though its holds are off.
        if running.until.is_some() && !was_lifted && !self.starts && self.found.holds != Default::default() {
            running.opened = Some(self.now);
        }
        self.set_wake(&running);
        self.record.running = Some(running);
        match verdict {
            Verdict::Hold | Verdict::Lift => {}
            Verdict::Done => self.finish(),
            Verdict::Fail(evidence) => self.fail(evidence, true),
            Verdict::GiveUp(evidence) => self.fail(evidence, false),
        }
    }

    fn verdict(&self, running: &mut Running, seen: Option<&Observed>) -> Verdict {
        let (nodes, now) = (self.nodes(running), self.now);
        let is_stopped = !matches!(self.wait, None | Some(Wait::Window(_)));
        if running.reverts
            && let Some((steps, failed)) = running.steps.as_mut().zip(self.record.failed.as_ref())
        {
            steps.free(&nodes, nodes.old.iter().copied().filter(|claim| claim.created >= failed.at));
        }
        let lapsed = running.until.filter(|end| *end <= now);
        if running.queued || running.release.is_some() || is_stopped || now < running.started {
            running.steps.iter_mut().for_each(|steps| steps.stop_the_clock(lapsed.unwrap_or(now)));
            return Verdict::Hold;
        }
        let plan = self.plan.as_ref().and_then(|plan| plan.as_ref().ok());
        if plan.is_none() && !running.reverts {
            running.steps = None;
            return Verdict::Lift;
        }
        let (was_lifted, is_new) = (running.until.is_some(), running.steps.is_none());
        let steps = running.steps.get_or_insert_default();
        if let Some(end) = lapsed {
            steps.stop_the_clock(end);
        }
        match (seen, plan.filter(|_| !running.reverts)) {
            (None, _) if was_lifted && !is_new && self.wait.is_none() => Verdict::Lift,
            (None, _) => Verdict::Hold,
            (Some(seen), None) => {
                // A timeout that is tight for a canary is no reason to leave a bad release running.
                let timeout = plan.map_or(DEFAULT_TIMEOUT, |plan| plan.timeout.max(DEFAULT_TIMEOUT));
                steps.revert(&nodes, seen, Some(timeout).filter(|_| !self.is_out_of_budget()), now)
            }
            (Some(seen), Some(plan)) => {
                let (is_in_window, is_out_of_budget) = (self.wait.is_none(), self.is_out_of_budget());
                steps.advance(&Scene {
                    nodes: &nodes,
                    plan,
                    seen,
                    is_in_window,
                    is_out_of_budget,
                    started: running.started,
                    now,
                })
            }
        }
    }

    /// The claims that a revert must delete itself. Karpenter replaces no node that has not initialised, and counts one
    /// that is not Ready against the budget that would let it go.
    pub fn beyond_karpenter(&self, seen: &Observed) -> Vec<String> {
        let reverting = self.record.running.as_ref().filter(|running| running.reverts && running.until.is_some());
        let Some((running, steps)) = reverting.and_then(|running| Some((running, running.steps.as_ref()?))) else {
            return Vec::new();
        };
        if self.is_out_of_budget() { Vec::new() } else { steps.broken(&self.nodes(running), seen) }
    }

    fn is_out_of_budget(&self) -> bool {
        PoolSpec::of(&own_spec(self.pool)).disruption.stopped_until(DRIFTED, self.now).is_some()
    }

    fn set_wake(&mut self, running: &Running) {
        let mut moments = vec![running.started, self.all_checked_at(running)];
        moments.extend(running.until.into_iter().flat_map(|end| [timer::renewal(end), end]));
        if let Some(Wait::Window(next)) = self.wait {
            moments.extend(next);
        }
        if let Some((steps, Ok(plan))) = running.steps.as_ref().zip(self.plan.as_ref()) {
            moments.extend(steps.moments(plan));
        }
        moments.into_iter().filter(|at| *at < Timestamp::MAX).for_each(|at| self.wake(at));
    }

    fn finish(&mut self) {
        let Some(running) = &self.record.running else { return };
        if running.reverts {
            let alias = self.record.target.as_ref().and_then(|target| Some(target.pin.as_ref()?.alias.clone()));
            self.record.failed.iter_mut().for_each(|failed| failed.reverted_to.clone_from(&alias));
            self.end(End::Reverted);
        } else if !running.is_retirement() {
            // A retirement ends with its pool.
            self.end(End::Finished);
        }
        self.find_pending(false);
    }

    fn fail(&mut self, evidence: String, may_revert: bool) {
        let shown = self.record.running.as_ref().map(|running| self.shown(running)).unwrap_or_default();
        let Some(failed) = self.end(End::Failed) else { return };
        if let Some(first) = self.record.failed.as_mut().filter(|_| failed.reverts) {
            let message = first.rollout.message.get_or_insert_default();
            *message = format!("{message}. The pin is back, but the revert has stopped: {evidence}");
            first.way_back = Some("clear what keeps that node, or delete its NodeClaim, and run `kfs resume`".into());
            return self.find_pending(false);
        }
        let targets = self.record.before.as_ref().map(|before| &before.target).zip(self.record.target.as_ref());
        self.record.failed = Some(Failure {
            rollout: RolloutStatus { message: Some(evidence), next_at: None, ..shown },
            at: self.now,
            way_back: match failed.is_retirement() {
                true => Some("put the pool back into spec.nodePools".into()),
                false => targets.and_then(|(before, target)| way_back(self.pool.name(), before, target)),
            },
            target: failed.target.clone(),
            reverted_to: None,
        });
        let reverts = matches!(&self.plan, Some(Ok(plan)) if plan.on_failure == OnFailure::Revert);
        let release = self.record.release_to_take_back();
        if let Some(release) = release.filter(|_| reverts && may_revert && !failed.is_retirement()) {
            self.revert(failed, release);
        }
        self.find_pending(false);
    }

    /// The nodes that have not drifted are those of the release that failed. All others stay fenced.
    fn revert(&mut self, failed: Running, release: Release) {
        self.record.reject(&release.from);
        self.record.consolidation.set_accepted(true);
        let mut steps = Steps::default();
        steps.free(&self.nodes(&failed), self.claims.iter().filter(|claim| claim.drift.is_none()));
        self.record.running = Some(Running {
            origin: Origin { at: Some(self.now), causes: [REVERT.into()].into(), ..failed.origin },
            nodes: self.claims.len(),
            release: Some(release),
            reverts: true,
            opened: None,
            until: None,
            steps: Some(steps),
            ..failed
        });
    }
}

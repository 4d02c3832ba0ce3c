//! The decision about one pool while it is being made. It begins with all that holds the pool.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::aims::{Aims, Readiness};
use super::exposure::Exposure;
use super::holds::Holds;
use super::intent::{Intent, Modes, is_paused};
use super::nodes::{Nodes, Way};
use super::record::{Before, Record};
use super::running::{End, Running};
use super::sources::{can_lose_busy_nodes, own_spec};
use super::target::{Offered, RETIRE, VERSION_FIELD, class_field, template_field};
use super::{id, retirement};
use crate::desired::strategy::Plan;
use crate::model::{Claim, Object, Result};

/// How long Karpenter gets to mark the drift that a new target means.
const DRIFT_LAG: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_HISTORY: usize = 5;

pub(super) struct Draft<'a> {
    pub pool: &'a Object,
    pub claims: &'a [Claim],
    pub intent: &'a Intent,
    pub modes: Modes,
    pub plan: Option<Result<Plan>>,
    /// As it was found, or as it starts afresh.
    pub found: Record,
    pub record: Record,
    /// A merge patch of the pool's spec.
    pub undoing: Value,
    pub ended: Option<(String, End)>,
    pub is_ready: bool,
    /// The counter and the id of the rollout that could start.
    pub pending: Option<(u64, String)>,
    pub starts: bool,
    /// Why the rollout that runs may lose no node now, other than for its own steps.
    pub wait: Option<Wait>,
    pub wake_at: Option<Timestamp>,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    Paused,
    /// For its strategy to be corrected.
    Invalid(String),
    /// For other pools.
    Turn(String),
    Window(Option<Timestamp>),
}

impl<'a> Draft<'a> {
    pub fn new(
        pool: &'a Object,
        claims: &'a [Claim],
        intent: &'a Intent,
        aims: Option<&Aims>,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Self {
        // Creation times have whole seconds, and are compared with this.
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let (name, mut modes) = (pool.name(), intent.modes(pool.name()));
        modes.drift |= is_paused(pool);
        let (found, is_stored) = Record::of(pool, modes, !claims.is_empty());
        let mut record = found.clone();
        if let Some(aims) = aims {
            record.target = aims.targets.get(name).cloned();
            record.consolidation.follow(name, aims, modes.consolidation, claims, now);
        }
        if let Some(strategy) = intent.strategy(name) {
            record.strategy = Some(strategy.clone()).filter(|own| *own != Default::default());
        }
        let mut draft = Self {
            pool,
            claims,
            intent,
            modes,
            plan: intent.plan_of(name, record.strategy.as_ref()),
            found,
            record,
            undoing: json!({}),
            ended: None,
            is_ready: false,
            pending: None,
            starts: false,
            wait: None,
            wake_at: None,
            now,
        };
        draft.is_ready =
            intent.in_force && draft.target().is_some_and(|target| readiness.has(&intent.edit, pool, target));
        draft.follow_target();
        if is_stored {
            draft.follow_pin();
            draft.check_running(aims);
        } else {
            draft.abandon_running();
        }
        draft.check_failure();
        // Taking the strategy away is no yes to what has failed.
        draft.modes.drift |= draft.record.failed.is_some();
        // The live pool alone does not tell, since a hand edit that stops consolidation will be undone.
        let never_consolidates =
            || aims.is_some_and(|aims| !aims.consolidating.contains(name)) && !can_lose_busy_nodes(&own_spec(pool));
        if draft.is_ready && (!modes.consolidation || never_consolidates()) {
            draft.record.consolidation = Exposure::default();
        }
        draft.find_pending(aims.is_some() || draft.is_ready || !draft.is_listed());
        draft
    }

    pub fn is_listed(&self) -> bool {
        self.intent.lists(self.pool.name())
    }

    pub fn is_static(&self) -> bool {
        !self.pool.spec()["replicas"].is_null()
    }

    pub fn pending(&self) -> Option<&str> {
        self.pending.as_ref().map(|(_, id)| id.as_str())
    }

    /// `None` until a pass has worked it out. Until then nothing is written that changes it.
    pub fn target(&self) -> Option<&str> {
        if self.is_listed() { self.record.target.as_ref().map(|target| target.digest.as_str()) } else { Some(RETIRE) }
    }

    pub fn has_drift(&self) -> bool {
        self.claims.iter().any(|claim| claim.drift.is_some())
    }

    /// A newer release waits until the pool has nothing else to roll out, so that one id never stands for both.
    pub fn offer(&self) -> Option<&Offered> {
        let Record { target, before, consolidation, running, .. } = &self.record;
        let is_at_rest = running.is_none() && before.is_none() && consolidation.is_empty() && !self.has_drift();
        target.as_ref()?.pin.as_ref()?.next.as_ref().filter(|_| is_at_rest && self.is_listed())
    }

    pub fn wake(&mut self, at: Timestamp) {
        self.wake_at = self.wake_at.into_iter().chain((at > self.now).then_some(at)).min();
    }

    pub fn all_checked_at(&self, running: &Running) -> Timestamp {
        let is_exposed = self.record.consolidation.waits();
        // Consolidation has had no chance for as long as it is held.
        let is_held = self.found.holds != Holds::default() && !self.starts && !running.has_taken_a_step();
        if is_exposed && is_held { Timestamp::MAX } else { running.all_checked_at(is_exposed) }
    }

    pub fn nodes(&self, running: &Running) -> Nodes<'a> {
        let (old, new) = self.claims.iter().partition(|claim| running.is_old(claim));
        let way = match (running.is_retirement(), self.is_static()) {
            (true, true) => Way::Shrinking,
            (true, false) => Way::Retirement,
            _ if self.record.consolidation.waits() && !running.reverts => Way::DriftOrConsolidation,
            _ => Way::Drift,
        };
        let (replaced, is_early) = (running.replaced(self.claims), self.now < self.all_checked_at(running));
        Nodes { pool: self.pool.name(), way, old, new, replaced, is_static: self.is_static(), is_early }
    }

    /// Keeps the target that the old nodes have, for as long as there may be any.
    fn follow_target(&mut self) {
        let (now, is_ready) = (self.now, self.is_ready);
        let is_busy = self.has_drift() || self.record.running.is_some() || self.record.failed.is_some();
        let left = self.found.target.as_ref().filter(|old| self.is_listed() && self.target() != Some(&old.digest));
        let before = &mut self.record.before;
        if let Some(left) = left {
            before.get_or_insert_with(|| Before { target: left.clone(), calm_since: None });
        }
        if let Some(Before { calm_since, .. }) = before {
            *calm_since = calm_since.or(is_ready.then_some(now)).filter(|_| !is_busy && left.is_none());
        }
        let calm_at = before.as_ref().and_then(|before| before.calm_since?.checked_add(DRIFT_LAG).ok());
        if calm_at.is_some_and(|at| now >= at) || !self.intent.is_part_of_a_strategy(self.pool.name()) {
            *before = None;
        }
        self.wake(calm_at.unwrap_or(now));
    }

    /// Once Karpenter works with the release that a rollout is for, the nodes that there are become its old ones.
    fn follow_pin(&mut self) {
        let Record { running: Some(running), target: Some(target), failed, .. } = &mut self.record else { return };
        if self.is_ready && running.release.take_if(|release| release.is_at(&release.to, target)).is_some() {
            running.target.clone_from(&target.digest);
            running.started = self.now.checked_add(SignedDuration::from_secs(1)).unwrap_or(self.now);
            running.nodes = self.claims.len();
            failed.iter_mut().for_each(|failed| failed.target.clone_from(&target.digest));
        }
    }

    fn check_running(&mut self, aims: Option<&Aims>) {
        let Some(running) = &self.record.running else { return };
        let settings = [&self.found, &self.record].map(|record| record.target.as_ref().map(|target| &target.settings));
        let is_off_target = match (&running.release, self.record.target.as_ref().filter(|_| self.is_listed())) {
            (Some(release), Some(target)) => {
                let is_rejected = !running.reverts && aims.is_some_and(|aims| aims.rejected.contains(&release.to));
                is_rejected || !(release.is_at(&release.from, target) || release.is_at(&release.to, target))
            }
            _ => self.target().is_some_and(|target| target != running.target),
        };
        let has_changed = match running.is_retirement() {
            true => self.is_listed(),
            false => {
                is_off_target
                    || !self.record.consolidation.is_accepted()
                    || matches!(settings, [Some(before), Some(after)] if before != after)
            }
        };
        let end = match () {
            () if !running.is_approved(self.intent) => Some(End::Withdrawn),
            () if has_changed => Some(End::TargetChanged),
            () => running.end_by(self.claims, self.all_checked_at(running), self.now),
        };
        if let Some(end) = end {
            self.end(end);
        }
    }

    /// Returns the rollout that ran.
    pub fn end(&mut self, end: End) -> Option<Running> {
        let running = self.record.running.take()?;
        if running.is_retirement() {
            self.undoing = retirement::undoing(self.pool.spec(), Some(&running));
        }
        self.note_end(&running, end);
        self.record.consolidation.set_accepted(false);
        if end == End::Finished {
            self.record.consolidation = Exposure::default();
        }
        if matches!(end, End::Finished | End::Reverted) && !self.has_drift() {
            self.record.before = None;
        }
        Some(running)
    }

    fn note_end(&mut self, running: &Running, end: End) {
        self.ended = Some((running.id.clone(), end));
        self.record.history.insert(0, running.past(end, self.now));
        self.record.history.truncate(LONGEST_HISTORY);
    }

    /// A record that cannot be believed lets nothing run, though it may still tell what a retirement replaced. What
    /// else it has can only keep nodes, and is taken over.
    fn abandon_running(&mut self) {
        let stored = Record::stored(self.pool);
        let running = stored.as_ref().and_then(|record| record.running.as_ref());
        if retirement::is_marked(self.pool.spec()) && self.pool.is_labelled() {
            self.undoing = retirement::undoing(self.pool.spec(), running.filter(|it| it.is_retirement()));
        }
        let Some(Record { running, history, failed, rejected, strategy, .. }) = stored else { return };
        (self.record.history, self.record.failed, self.record.rejected) = (history, failed, rejected);
        if !self.is_listed() {
            self.plan = self.intent.plan_of(self.pool.name(), strategy.as_ref());
            self.record.strategy = strategy;
        }
        running.iter().for_each(|running| self.note_end(running, End::RecordLost));
    }

    /// A failure is over once the pool aims at something else, as when its edit is undone.
    fn check_failure(&mut self) {
        let target = self.target().map(String::from).filter(|_| self.record.running.is_none());
        let over = self.record.failed.take_if(|failed| target.is_some_and(|target| target != failed.target));
        // A release that is taken back by hand must not go on to the pools that waited for this one.
        let back = over.and_then(|_| self.found.release_to_take_back()).zip(self.record.target.as_ref());
        if let Some((release, _)) = back.filter(|(release, target)| release.is_at(&release.to, target)) {
            self.record.reject(&release.from);
        }
    }

    /// `is_current` says that the record's target is that of the spec as it is now.
    pub fn find_pending(&mut self, is_current: bool) {
        let (name, uid) = (self.pool.name(), self.pool.uid());
        self.record.approvals.observe(self.intent, |given| id::pool_of(given) == Some(name) || id::is_set(given));
        // That a pool is back in the spec is known without a pass.
        if self.is_listed() {
            self.record.approvals.void(&id::of_pool(name, uid, self.record.counter, RETIRE));
        }
        let Record { counter, consolidation, approvals, running, target: stored, .. } = &self.record;
        let needs_a_yes = self.modes.drift || (self.modes.consolidation && consolidation.waits());
        let target = self.offer().map(|offer| offer.digest.as_str()).or(self.target());
        let target = target.filter(|_| running.is_none() && needs_a_yes).map(|target| match stored {
            Some(stored) if self.is_listed() => consolidation
                .widen(target, &[template_field(name), class_field(&stored.class_name), VERSION_FIELD.into()]),
            _ => target.into(),
        });
        let pending = target.map(|target| approvals.first_unspent(*counter, |n| id::of_pool(name, uid, n, &target)));
        if is_current {
            // The first release knows no spent id, and would go by the counter alone.
            self.record.counter = pending.as_ref().map_or(self.record.counter, |(counter, _)| *counter);
            self.record.approvals.settle(&pending.iter().map(|(_, id)| id.as_str()).collect());
        }
        self.pending = pending;
    }

    /// The id in `spec.approvals` that stands for the pending rollout.
    pub fn approval(&self) -> Option<&str> {
        self.record.approvals.approval_of(self.pending()?).filter(|_| self.intent.in_force)
    }

    /// After a failure, and for consolidation that is `Manual`, only a person's yes counts.
    pub fn approves_itself(&self) -> bool {
        let is_past = self.record.failed.as_ref().is_none_or(|it| it.reverted_to.is_some() && self.offer().is_some());
        self.modes.automatic && self.intent.in_force && is_past && !self.record.consolidation.waits()
    }

    /// Whether the pending rollout is known to have something to do.
    pub fn has_stake(&self) -> bool {
        let mut staying = self.claims.iter().filter(|claim| !claim.deleting);
        self.pending.is_some()
            && match self.is_listed() {
                true => {
                    let is_exposed = self.record.consolidation.waits();
                    self.offer().is_some()
                        || staying.any(|claim| is_exposed || (claim.drift.is_some() && self.modes.drift))
                }
                false => !self.claims.is_empty(),
            }
    }
}

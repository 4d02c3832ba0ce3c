//! The decision about one pool, in two halves: all that holds it, and then whether anything may be lifted.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::aims::{Aims, Readiness};
use super::consent::Consent;
use super::exposure::Exposure;
use super::holds::{self, Holds};
use super::intent::{Intent, Modes};
use super::record::{End, Record, Running};
use super::sources::{VERSION_FIELD, can_lose_busy_nodes, class_field, own_spec, template_field};
use super::target::RETIRE;
use super::{id, retirement};
use crate::api::{PoolStatus, RolloutState, RolloutStatus, marks};
use crate::model::{Claim, Impact, Object};

pub const CONSOLIDATION: &str = "Consolidation";
const RETIREMENT: &str = "Retirement";

#[derive(Clone, Debug)]
pub struct Decision {
    pub pool: String,
    /// What the pool's annotation says once the edit is made.
    pub record: Record,
    pub edit: Option<Edit>,
    /// The id that would start a rollout now, whether or not any node is known to need one.
    pub pending: Option<String>,
    /// Something in `spec.approvals` stands for `pending`.
    pub is_approved: bool,
    /// Whether consolidation in this pool waits for a yes after an edit.
    pub holds_consolidation: bool,
    /// The rollout that the edit stops, and why.
    pub ended: Option<(String, End)>,
    pub status: PoolStatus,
    /// When time alone may change the decision.
    pub wake_at: Option<Timestamp>,
}

/// One write to the pool. It must be made only if the pool is still as it was read.
#[derive(Clone, Debug)]
pub struct Edit {
    /// A merge patch with the record and the budgets, which so never disagree.
    pub patch: Value,
    /// It lets nodes go, and so must rest on a fresh read of the stack.
    pub lifts: bool,
    /// It puts back a hold that someone took off.
    pub is_repair: bool,
    pub impact: Impact,
    pub consent: Consent,
}

impl Decision {
    /// Whether a pool has the record and the holds that were decided on.
    pub fn is_in_effect(&self, pool: &Object) -> bool {
        let is_recorded = self.edit.is_none() || pool.annotation(marks::ROLLOUT) == Some(&self.record.annotation());
        is_recorded && self.record.holds.are_in(pool.spec())
    }

    /// The fields whose edits its consolidation waits for.
    pub fn exposed_by(&self) -> impl Iterator<Item = &str> {
        self.record.consolidation.fields().filter(|_| self.record.consolidation.waits())
    }
}

pub(super) struct Draft<'a> {
    pub pool: &'a Object,
    pub claims: &'a [Claim],
    intent: &'a Intent,
    modes: Modes,
    /// As it was found, or as it starts afresh.
    pub found: Record,
    pub record: Record,
    /// A merge patch of the pool's spec.
    undoing: Value,
    ended: Option<(String, End)>,
    is_ready: bool,
    /// The counter and the id of the rollout that could start.
    pending: Option<(u64, String)>,
    now: Timestamp,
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
        let (name, modes) = (pool.name(), intent.modes(pool.name()));
        let (found, is_stored) = Record::of(pool, modes, !claims.is_empty());
        let mut record = found.clone();
        if let Some(aims) = aims {
            record.target = aims.targets.get(name).cloned();
            record.consolidation.follow(name, aims, modes.consolidation, claims, now);
        }
        let mut draft = Self {
            pool,
            claims,
            intent,
            modes,
            found,
            record,
            undoing: json!({}),
            ended: None,
            is_ready: false,
            pending: None,
            now,
        };
        if is_stored {
            draft.check_running();
        } else {
            draft.abandon_running();
        }
        draft.is_ready =
            intent.in_force && draft.target().is_some_and(|target| readiness.has(&intent.edit, pool, target));
        if draft.is_ready && !(modes.consolidation && can_lose_busy_nodes(&own_spec(pool))) {
            draft.record.consolidation = Exposure::default();
        }
        draft.find_pending(aims.is_some() || draft.is_ready || !draft.is_listed());
        draft
    }

    pub fn is_listed(&self) -> bool {
        self.intent.lists(self.pool.name())
    }

    pub fn pending(&self) -> Option<&str> {
        self.pending.as_ref().map(|(_, id)| id.as_str())
    }

    /// `None` until a pass has worked it out. Until then nothing is written that changes it.
    fn target(&self) -> Option<&str> {
        if self.is_listed() { self.record.target.as_ref().map(|target| target.digest.as_str()) } else { Some(RETIRE) }
    }

    fn check_running(&mut self) {
        let Some(running) = &self.record.running else { return };
        let settings = [&self.found, &self.record].map(|record| record.target.as_ref().map(|target| &target.settings));
        let has_changed = match running.is_retirement() {
            true => self.is_listed(),
            false => {
                self.target().is_some_and(|target| target != running.target)
                    || !self.record.consolidation.is_accepted()
                    || matches!(settings, [Some(before), Some(after)] if before != after)
            }
        };
        let end = match () {
            () if !running.is_approved(self.intent) => End::Withdrawn,
            () if has_changed => End::TargetChanged,
            () => match running.end_by(self.claims, self.now) {
                Some(end) => end,
                None => return,
            },
        };
        if running.is_retirement() {
            self.undoing = retirement::undoing(self.pool.spec(), Some(running));
        }
        self.ended = self.record.running.take().map(|running| (running.id, end));
        self.record.consolidation.set_accepted(false);
        if end == End::Finished {
            self.record.consolidation = Exposure::default();
        }
    }

    /// A record that cannot be believed lets nothing run, though it may still tell what a retirement replaced.
    fn abandon_running(&mut self) {
        let running = Record::stored(self.pool).and_then(|record| record.running);
        if retirement::is_marked(self.pool.spec()) && self.pool.is_labelled() {
            self.undoing = retirement::undoing(self.pool.spec(), running.as_ref().filter(|it| it.is_retirement()));
        }
        self.ended = running.map(|running| (running.id, End::RecordLost));
    }

    /// `is_current` says that the record's target is that of the spec as it is now.
    fn find_pending(&mut self, is_current: bool) {
        let (name, uid) = (self.pool.name(), self.pool.uid());
        self.record.approvals.observe(self.intent, |given| id::pool_of(given) == Some(name) || id::is_set(given));
        // That a pool is back in the spec is known without a pass.
        if self.is_listed() {
            self.record.approvals.void(&id::of_pool(name, uid, self.record.counter, RETIRE));
        }
        let Record { counter, consolidation, approvals, running, target: stored, .. } = &self.record;
        let needs_a_yes = self.modes.drift || (self.modes.consolidation && consolidation.waits());
        let target = self.target().filter(|_| running.is_none() && needs_a_yes).map(|target| match stored {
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

    /// `may_use` says whether an approval may be used up yet.
    pub fn finish(mut self, may_use: impl Fn(&str) -> bool) -> Decision {
        let is_approved = self.approval().is_some();
        // A claim that drifted in the very second of the start would be taken for new drift.
        let is_too_soon = self.claims.iter().any(|claim| claim.drift.is_some() && claim.created >= self.now);
        // The hold comes back for a moment between two rollouts, so that each raises the generation.
        let may_start = self.is_ready && self.ended.is_none() && !self.record.consolidation.is_on_its_way_back();
        let approval = self.approval().filter(|approval| may_start && may_use(approval)).map(String::from);
        let starts = approval.is_some() && !is_too_soon && (self.is_listed() || !self.claims.is_empty());
        if let Some(approval) = approval.clone().filter(|_| starts) {
            self.start(approval);
        }
        let wake_at = match &self.record.running {
            Some(running) => Some(running.all_checked_at()).filter(|at| *at > self.now),
            None => {
                self.now.checked_add(SignedDuration::from_secs(1)).ok().filter(|_| approval.is_some() && is_too_soon)
            }
        };
        let edit = self.edit(starts);
        Decision {
            pool: self.pool.name().into(),
            status: PoolStatus { rollout: self.rollout(is_approved), ..counts(self.pool.name(), self.claims) },
            pending: self.pending.map(|(_, id)| id),
            record: self.record,
            ended: self.ended,
            holds_consolidation: self.modes.consolidation,
            is_approved,
            edit,
            wake_at,
        }
    }

    fn start(&mut self, approval: String) {
        let Some(((counter, id), target)) = self.pending.take().zip(self.target().map(String::from)) else { return };
        self.record.approvals.use_up(&id, self.intent);
        self.record.consolidation.set_accepted(true);
        self.record.counter = counter.wrapping_add(1);
        let spec = self.pool.spec();
        let retired = if self.is_listed() { &Value::Null } else { spec };
        self.record.running = Some(Running {
            approved_by: (approval != id).then_some(approval),
            id,
            target,
            started: self.now,
            cpu_limit: retired["limits"]["cpu"].clone(),
            replicas: retired["replicas"].as_u64(),
        });
    }

    fn is_static(&self) -> bool {
        !self.pool.spec()["replicas"].is_null()
    }

    fn holds(&self) -> Holds {
        let is_lifted =
            self.record.running.as_ref().is_some_and(|running| !(running.is_retirement() && self.is_static()));
        // A pool that has become Automatic keeps its hold until it would roll to what the spec says.
        let drift = self.modes.drift || (self.found.holds.drift && !self.is_ready);
        if is_lifted { Holds::default() } else { Holds { drift, consolidation: !self.record.consolidation.is_empty() } }
    }

    fn edit(&mut self, starts: bool) -> Option<Edit> {
        let (live, before, after) = (self.pool.spec(), self.found.holds, self.holds());
        let is_intact = after.are_in(live);
        let mut patch = self.undoing.take();
        if starts && !self.is_listed() && !self.is_static() {
            patch = retirement::draining(live, before);
        } else if !is_intact
            || (before != after && !(after.lacks_one_of(before) && holds::is_full(&live["disruption"])))
        {
            // From a full list only the next apply can take a hold, as it has the budget that made room for it.
            patch["disruption"] = after.added_to(&before.taken_from(&live["disruption"]));
        }
        let mut spec = live.clone();
        json_patch::merge(&mut spec, &patch);

        self.record.holds = after;
        self.record.generation = self.pool.generation().saturating_add((spec != *live).into());
        let annotation = self.record.annotation();
        // kfs opened the guard for an empty pool, and a node came before the pool went.
        let closes_guard = self.pool.annotation(marks::ALLOW_DELETE) == Some("true")
            && !self.pool.may_take_nodes()
            && !self.intent.takes_nodes
            && self.claims.iter().any(|claim| !claim.deleting);
        if spec == *live && !closes_guard && self.pool.annotation(marks::ROLLOUT) == Some(&annotation) {
            return None;
        }
        // A new pool gets its first record from the pass that knows its target.
        let is_new =
            self.pool.generation() == 1 && self.claims.is_empty() && self.pool.annotation(marks::ROLLOUT).is_none();
        if is_new && self.record.target.is_none() && spec == *live {
            return None;
        }

        let mut patch = if spec == *live { json!({}) } else { json!({"spec": patch}) };
        patch["metadata"]["annotations"][marks::ROLLOUT] = annotation.into();
        if closes_guard {
            patch["metadata"]["annotations"][marks::ALLOW_DELETE] = Value::Null;
        }
        let impact = match (starts, self.is_listed()) {
            (false, _) => Impact::None,
            (true, true) => Impact::ReplacesNodes,
            (true, false) => Impact::DeletesNodes,
        };
        let is_repair = !is_intact && self.ended.is_none() && !Record::holds_of(self.pool).are_in(live);
        // Finishing leaves consolidation free for good, which a withdrawal must still be able to prevent.
        let frees = matches!(self.ended, Some((_, End::Finished))) && !self.found.consolidation.is_empty();
        let lifts = starts || frees || after.lacks_one_of(before);
        Some(Edit { patch, lifts, is_repair, impact, consent: Consent::new() })
    }

    fn rollout(&self, is_approved: bool) -> Option<RolloutStatus> {
        let running = self.record.running.as_ref();
        let is_drifted = |claim: &Claim| match running {
            Some(_) => claim.drift.is_some(),
            None => claim.awaits_replacement() && self.modes.drift,
        };
        let is_exposed = |claim: &Claim| {
            self.record.consolidation.waits()
                && !claim.deleting
                && running.is_none_or(|running| claim.created < running.started)
        };
        let (mut causes, mut nodes) = (BTreeSet::new(), 0);
        for claim in self.claims {
            let own = match self.is_listed() {
                true => {
                    [claim.drift.as_deref().filter(|_| is_drifted(claim)), is_exposed(claim).then_some(CONSOLIDATION)]
                }
                false => [Some(RETIREMENT), None],
            };
            nodes += i64::from(own != [None, None]);
            causes.extend(own.into_iter().flatten());
        }
        let (id, state) = match running {
            Some(running) => (running.id.as_str(), RolloutState::Rolling),
            None => (self.pending().filter(|_| nodes > 0)?, RolloutState::Pending),
        };
        let message = (is_approved && running.is_none()).then(|| {
            "approved; it starts once Karpenter is up to date and has found the pool and its class ready".into()
        });
        Some(RolloutStatus {
            id: id.into(),
            state,
            nodes,
            causes: causes.into_iter().map(Into::into).collect(),
            message,
            ..RolloutStatus::default()
        })
    }
}

/// A pool's counts, with no rollout.
pub fn counts(name: &str, claims: &[Claim]) -> PoolStatus {
    let count = |nodes: usize| nodes.try_into().unwrap_or(i64::MAX);
    let drifted = claims.iter().filter(|claim| claim.drift.is_some()).count();
    PoolStatus { name: name.into(), nodes: count(claims.len()), drifted: count(drifted), ..PoolStatus::default() }
}

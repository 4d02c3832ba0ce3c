//! The one function that says, of every pool, what is held and what an approval lets go.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::aims::{Aims, Readiness};
use super::asks::{self, Ask, Asked};
use super::book::Book;
use super::consent::Clearance;
use super::draft::{Decision, Draft};
use super::holds::Holds;
use super::id;
use super::intent::Intent;
use crate::api::RolloutState;
use crate::model::{Claims, Object};

/// The pools must have been read before the stack. A rollout's id would otherwise seem to be withdrawn.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub intent: &'a Intent,
    pub pools: &'a [Object],
    pub claims: &'a Claims,
    /// `None` when only Kubernetes has been read. Aims for another edit are ignored.
    pub aims: Option<&'a Aims>,
    pub readiness: &'a Readiness,
    /// The other writes that need a yes, and the ledger's book of their approvals. They count only with aims.
    pub asks: &'a [Ask],
    pub book: &'a Book,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Outlook {
    /// One for each managed pool that is not being deleted.
    pub pools: Vec<Decision>,
    pub asks: Vec<Asked>,
    /// What the ledger's book is to say.
    pub book: Book,
    /// Whether the aims were those of the stack as it is.
    pub is_aimed: bool,
    listed: Vec<String>,
}

pub fn decide(situation: Situation) -> Outlook {
    let Situation { intent, pools, claims, readiness, now, .. } = situation;
    let aims = situation.aims.filter(|aims| aims.edit == intent.edit);
    let managed = || pools.iter().filter(|pool| intent.manages(pool));
    let living = managed().filter(|pool| !pool.is_deleting());
    let mut drafts: Vec<Draft> =
        living.map(|pool| Draft::new(pool, claims.of(pool.name()), intent, aims, readiness, now)).collect();
    let mut book = situation.book.clone();
    let (mut asks, mut half_noted) = (Vec::new(), BTreeSet::new());
    if aims.is_some() {
        asks = asks::identify(situation.asks, &mut book, intent, &managed().map(Object::name).collect());
        for set in intent.approvals.iter().filter(|given| id::is_set(given)) {
            let was_noted = grant(set, intent, &mut drafts, &asks, situation.book, &mut book);
            half_noted.extend((!was_noted).then_some(set.as_str()));
        }
    }
    for asked in &mut asks {
        asked.is_approved = intent.in_force && book.approval_of(&asked.id).is_some();
    }
    // Once one member has started the set no longer matches, so first every member must know that it is one.
    let may_use = |approval: &str| !id::is_set(approval) || (aims.is_some() && !half_noted.contains(approval));
    Outlook {
        pools: drafts.into_iter().map(|draft| draft.finish(may_use)).collect(),
        asks,
        book,
        is_aimed: aims.is_some(),
        listed: intent.listed.keys().cloned().collect(),
    }
}

/// Tells the members of a set that it stands for them, if it does. Returns false if that is news to one.
fn grant(set: &str, intent: &Intent, drafts: &mut [Draft], asks: &[Asked], stored: &Book, book: &mut Book) -> bool {
    let places: BTreeMap<&str, usize> = intent.listed.keys().map(String::as_str).zip(0..).collect();
    let is_member = |draft: &&mut Draft| match places.get(draft.pool.name()) {
        Some(place) => id::set_has(set, *place),
        None => !draft.claims.is_empty() && draft.pending().is_some_and(|id| !intent.approvals.contains(id)),
    };
    let pools: Vec<&mut Draft> = drafts.iter_mut().filter(is_member).collect();
    let others =
        Vec::from_iter(asks.iter().map(|asked| asked.id.as_str()).filter(|id| !intent.approvals.contains(*id)));
    let ids: BTreeSet<&str> = pools.iter().filter_map(|draft| draft.pending()).chain(others.iter().copied()).collect();
    let mask = Vec::from_iter((0..places.len()).map(|place| id::set_has(set, place)));
    let books = || pools.iter().map(|draft| &draft.record.approvals).chain([&*book]);
    if set != set_id(&ids, &mask, |id| books().any(|book| book.is_spent(id))) {
        return true;
    }

    let mut was_noted = others.iter().all(|id| stored.has_granted(set, id));
    others.iter().for_each(|id| book.grant(set, id));
    for draft in pools {
        let Some(id) = draft.pending().map(String::from) else { continue };
        was_noted &= draft.found.approvals.has_granted(set, &id);
        draft.record.approvals.grant(set, &id);
    }
    was_noted
}

fn set_id(members: &BTreeSet<&str>, mask: &[bool], is_spent: impl Fn(&str) -> bool) -> String {
    (0..).map(|salt| id::of_set(members, mask, salt)).find(|id| !is_spent(id)).unwrap_or_default()
}

impl Outlook {
    pub fn of(&self, pool: &str) -> Option<&Decision> {
        self.pools.iter().find(|decision| decision.pool == pool)
    }

    /// The holds that a listed pool is applied with. One that is yet to be made has no nodes to consolidate.
    pub fn holds_of(&self, pool: &str, is_manual: bool) -> Holds {
        self.of(pool).map_or(Holds { drift: is_manual, consolidation: false }, |decision| decision.record.holds)
    }

    /// What may be written, given the pools as the API server last returned them. A hold counts only if it is there.
    pub fn clearance(&self, aims: &Aims, pools: &[Object]) -> Clearance {
        let is_unheld = |pool: &&Object| self.of(pool.name()).is_some_and(|decision| !decision.is_in_effect(pool));
        match self.is_aimed {
            true => Clearance::new(aims, &self.asks, &Vec::from_iter(pools.iter().filter(is_unheld))),
            false => Clearance::default(),
        }
    }

    /// The id for all that waits as far as Karpenter has marked it, if several rollouts do.
    pub fn approve_all(&self) -> Option<String> {
        self.approve_all_with(|decision| {
            decision.status.rollout.as_ref().is_some_and(|rollout| rollout.state == RolloutState::Pending)
        })
    }

    /// The same, where `waits` says which of the listed pools will have nodes to replace.
    pub fn approve_all_with(&self, waits: impl Fn(&Decision) -> bool) -> Option<String> {
        let is_member = |decision: &&Decision| {
            let has_stake =
                if self.listed.contains(&decision.pool) { waits(decision) } else { decision.status.nodes > 0 };
            has_stake && decision.pending.is_some() && !decision.is_approved
        };
        let pools: Vec<&Decision> = self.pools.iter().filter(is_member).collect();
        let others = self.asks.iter().filter(|asked| !asked.is_approved).map(|asked| asked.id.as_str());
        let ids: BTreeSet<&str> =
            pools.iter().filter_map(|decision| decision.pending.as_deref()).chain(others).collect();
        let mask = Vec::from_iter(self.listed.iter().map(|name| pools.iter().any(|decision| decision.pool == *name)));
        let books = || pools.iter().map(|decision| &decision.record.approvals).chain([&self.book]);
        (ids.len() > 1).then(|| set_id(&ids, &mask, |id| books().any(|book| book.is_spent(id))))
    }

    /// Whether an id in `spec.approvals` stands for a rollout that waits or runs.
    pub fn has_use_for(&self, given: &str) -> bool {
        let mut running = self.pools.iter().filter_map(|decision| decision.record.running.as_ref());
        let mut books = self.pools.iter().map(|decision| &decision.record.approvals).chain([&self.book]);
        running.any(|running| running.is_approved_by(given)) || books.any(|book| book.is_granting(given))
    }
}

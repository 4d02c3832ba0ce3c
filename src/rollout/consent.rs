//! The proof, which only this module can give, that a write costs no node without a yes.

use std::collections::{BTreeMap, BTreeSet};

use super::aims::{Aims, Subject};
use super::asks::Asked;
use super::intent::Intent;
use super::record::Record;
use crate::model::kinds::Key;
use crate::model::pool::{DRIFTED, PoolSpec};
use crate::model::{Object, Problem, Reason};

/// The executor refuses a write that can cost nodes unless it comes with one.
#[derive(Clone, Debug)]
pub struct Consent(());

/// Why a write must wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Withheld {
    /// This pool lacks a hold that the write needs.
    Unheld(String),
    Unapproved,
    /// The stack has been edited since the pass began, or is being deleted.
    Outdated,
}

impl Withheld {
    /// The wait of the object whose write it is withheld from.
    pub fn delays(&self, key: &Key) -> Problem {
        match self {
            Self::Unheld(pool) => {
                Problem::waiting(Reason::WaitingForHold, format!("{key} waits for the holds of pool {pool}"))
            }
            Self::Unapproved => Problem::waiting(Reason::AwaitingApproval, format!("{key} waits for an approval"))
                .fixed_by("approve the rollouts in status.nodePools"),
            Self::Outdated => Problem::waiting(Reason::Outdated, format!("{key} waits for the next pass")),
        }
    }
}

/// Which writes the holds and the approvals cover. The default covers none.
#[derive(Clone, Debug, Default)]
pub struct Clearance {
    withheld: Option<BTreeMap<Subject, Withheld>>,
    approved: BTreeSet<Subject>,
    widening: BTreeSet<Subject>,
    empty_pools: Vec<String>,
}

impl Consent {
    pub(super) fn new() -> Self {
        Self(())
    }

    /// For deleting a pool or a class that has no node, by a fresh count.
    pub fn of_unused(nodes: usize) -> Option<Self> {
        (nodes == 0).then(Self::new)
    }

    /// For the next step of a retirement that runs, by a fresh read of the stack.
    pub fn of_retirement(pool: &Object, intent: &Intent) -> Option<Self> {
        let (record, _) = Record::of(pool, intent.modes(pool.name()), true);
        let running = record.running.filter(|running| running.is_retirement() && running.is_approved(intent));
        running.filter(|_| !intent.lists(pool.name())).map(|_| Self::new())
    }

    /// For all that the deletion of a stack with this many nodes takes with it.
    pub fn of_teardown(stack: &Object, nodes: usize) -> Option<Self> {
        let deletes = stack.is_deleting() && stack.spec()["deletionPolicy"] == "Delete";
        (deletes && (nodes == 0 || stack.may_take_nodes())).then(Self::new)
    }

    /// For making a deleted pool again, which is safe if it is held.
    pub fn of_rescue(spec: &serde_json::Value) -> Option<Self> {
        PoolSpec::of(spec).disruption.stops(DRIFTED).then(Self::new)
    }
}

impl Clearance {
    /// `unheld` are the managed pools that, as the API server last returned them, are not as they were decided to be.
    pub(super) fn new(aims: &Aims, asks: &[Asked], unheld: &[&Object]) -> Self {
        let unapproved = asks.iter().filter(|asked| !asked.is_approved);
        let mut withheld: BTreeMap<_, _> =
            unapproved.map(|asked| (asked.ask.subject.clone(), Withheld::Unapproved)).collect();
        for pool in unheld {
            let exposing = aims.exposed.get(pool.name()).into_iter().flatten();
            let exposing = exposing.filter_map(|field| Some(aims.sources.get(field)?.subject.clone()));
            let class = PoolSpec::of(pool.spec()).class().map(|class| Subject::Class(class.into()));
            let always = [
                Subject::Pool(pool.name().into()),
                Subject::Version,
                Subject::CaBundle,
                Subject::Settings,
                Subject::Start,
            ];
            withheld.extend(
                exposing.chain(class).chain(always).map(|subject| (subject, Withheld::Unheld(pool.name().into()))),
            );
        }
        let widening = aims.sources.values().filter(|source| source.widening().is_some());
        Self {
            withheld: Some(withheld),
            approved: asks.iter().filter(|asked| asked.is_approved).map(|asked| asked.ask.subject.clone()).collect(),
            widening: widening.map(|source| source.subject.clone()).collect(),
            empty_pools: aims.empty_pools.clone(),
        }
    }

    /// While the nodes are drained, Karpenter may be started again but not upgraded.
    pub fn for_teardown(_: &Consent, may_start: bool) -> Self {
        let frozen = [Subject::Version, Subject::CaBundle].map(|subject| (subject, Withheld::Outdated));
        let start = (!may_start).then_some((Subject::Start, Withheld::Unapproved));
        Self { withheld: Some(frozen.into_iter().chain(start).collect()), ..Self::default() }
    }

    /// Whether a consent holds only while the stack is as it was read, since an approval may have been taken out.
    pub fn rests_on_approval(&self, subject: &Subject) -> bool {
        self.approved.contains(subject)
    }

    /// The pools that must still have no node for a consent to hold.
    pub fn rests_on_empty(&self, subject: &Subject) -> &[String] {
        if self.widening.contains(subject) { &self.empty_pools } else { &[] }
    }

    pub fn consent(&self, subject: &Subject) -> Result<Consent, Withheld> {
        match self.withheld.as_ref().ok_or(Withheld::Outdated)?.get(subject) {
            Some(withheld) => Err(withheld.clone()),
            None => Ok(Consent::new()),
        }
    }

    /// For one write of several subjects. One that changes none of them only repairs.
    pub fn consent_to_all(&self, subjects: &[Subject]) -> Result<Consent, Withheld> {
        subjects.iter().try_fold(Consent::new(), |_, subject| self.consent(subject))
    }
}

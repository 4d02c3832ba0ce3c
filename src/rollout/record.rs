//! What a pool's rollout annotation holds, and whether it can be believed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::book::Book;
use super::exposure::Exposure;
use super::failure::Failure;
use super::holds::Holds;
use super::id;
use super::intent::Modes;
use super::running::Running;
use super::target::{Release, Target};
use crate::api::{PastRollout, Strategy, marks};
use crate::model::Object;

/// Version 1 had only `counter` and `running`, and no number. Its reader ignores what has been added.
const VERSION: u32 = 2;
/// More than a counter can rise within one generation of its pool.
const COUNTERS_A_GENERATION: u64 = 1 << 20;
const MOST_REJECTED: usize = 10;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(default)]
    pub(super) version: u32,
    /// Rises with each approval that is used. It is part of every id, so none works twice.
    pub(super) counter: u64,
    /// The pool's generation once this is written.
    #[serde(default)]
    pub(super) generation: i64,
    #[serde(default)]
    pub holds: Holds,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) target: Option<Target>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Running>,
    #[serde(default, skip_serializing_if = "Exposure::is_empty")]
    pub(super) consolidation: Exposure,
    #[serde(default, skip_serializing_if = "Book::is_empty")]
    pub approvals: Book,
    /// Kept only for a pool that is part of a strategy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) before: Option<Before>,
    /// The pool's own, for its retirement once the spec no longer has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) strategy: Option<Strategy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) failed: Option<Failure>,
    /// The aliases that its rollouts have reverted, the latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) rejected: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) history: Vec<PastRollout>,
}

/// The target that a pool's old nodes were launched for.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Before {
    pub target: Target,
    /// Since when Karpenter has had the new one, and no node has drifted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calm_since: Option<Timestamp>,
}

impl Record {
    /// The annotation as it is, believable or not.
    pub fn stored(pool: &Object) -> Option<Self> {
        serde_json::from_str(pool.annotation(marks::ROLLOUT)?).ok()
    }

    pub fn has_failed(&self) -> bool {
        self.failed.is_some()
    }

    /// The move back of its pin, if a release is all that its old nodes lack.
    pub(super) fn release_to_take_back(&self) -> Option<Release> {
        let before = &self.before.as_ref()?.target;
        Release::of(self.target.as_ref()?, &before.pin.as_ref()?.alias).filter(|back| back.is_at(&back.to, before))
    }

    pub(super) fn reject(&mut self, alias: &str) {
        self.rejected.insert(0, alias.into());
        self.rejected.truncate(MOST_REJECTED);
    }

    pub fn annotation(&self) -> String {
        json!(self).to_string()
    }

    /// Whether an id can never do anything again, so that taking it out of `spec.approvals` changes nothing.
    pub fn is_dead(given: &str, records: &[Self], book: &Book) -> bool {
        let mut running = records.iter().filter_map(|record| record.running.as_ref());
        let books = || records.iter().map(|record| &record.approvals).chain([book]);
        let is_well_formed = id::is_set(given) || id::pool_of(given).is_some();
        let is_in_use =
            running.any(|running| running.is_approved_by(given)) || books().any(|book| book.is_granting(given));
        !is_well_formed || (!is_in_use && books().any(|book| book.is_spent(given)))
    }

    /// The budgets that kfs has added to a pool.
    pub fn holds_of(pool: &Object) -> Holds {
        let (seen, stored) = (Holds::trailing(pool.spec()), Self::stored(pool));
        let is_believed = stored.as_ref().is_some_and(|record| record.is_believable(pool, seen));
        let noted = stored.filter(|record| record.version == VERSION).map(|record| record.holds);
        let mut holds = noted.unwrap_or(Holds {
            drift: (pool.is_labelled() || pool.annotation(marks::ROLLOUT).is_some()) && seen.drift,
            consolidation: false,
        });
        // Taken for the author's own, a hold would seem to make itself needless.
        if !is_believed && pool.is_labelled() {
            holds.drift |= seen.drift;
            holds.consolidation |= seen.consolidation;
        }
        holds
    }

    /// The record to go on from, and whether it is the stored one.
    pub(super) fn of(pool: &Object, modes: Modes, has_nodes: bool) -> (Self, bool) {
        let seen = Holds::beyond(modes.own_holds, pool.spec());
        let Some(mut record) = Self::stored(pool).filter(|record| record.is_believable(pool, seen)) else {
            return (Self::anew(pool, modes, seen, has_nodes), false);
        };
        if record.version == 0 {
            let is_static = !pool.spec()["replicas"].is_null();
            let is_lifted = record.running.as_ref().is_some_and(|running| !(running.is_retirement() && is_static));
            record.holds.drift = seen.drift && modes.drift && !is_lifted;
            record.version = VERSION;
        }
        (record, true)
    }

    /// A copy from earlier gives itself away by who wrote it, or by the pool's generation, which nobody can set: a
    /// whole rollout raises that twice, and one that runs has changed the holds.
    fn is_believable(&self, pool: &Object, seen: Holds) -> bool {
        is_by_kfs(pool)
            && match (self.version, pool.generation().saturating_sub(self.generation)) {
                (0, _) | (VERSION, -1 | 0) => true,
                (VERSION, 1) => self.holds.are_in(pool.spec()) && !self.holds.lacks_one_of(seen),
                _ => false,
            }
    }

    /// Using an approval raises the generation, so this counter is above every one that has been used.
    fn anew(pool: &Object, modes: Modes, seen: Holds, has_nodes: bool) -> Self {
        let edits = u64::try_from(pool.generation().saturating_sub(1)).unwrap_or_default();
        let may_hold = modes.consolidation && has_nodes && pool.is_labelled();
        let consolidation = if may_hold { Self::salvaged_exposure(pool, seen) } else { Exposure::default() };
        Self {
            version: VERSION,
            counter: edits.saturating_mul(COUNTERS_A_GENERATION),
            holds: Holds { drift: seen.drift && modes.drift, consolidation: may_hold && seen.consolidation },
            consolidation,
            ..Self::default()
        }
    }

    /// A record that is one write behind, as after a hand edit of the budgets, still knows which edits wait.
    fn salvaged_exposure(pool: &Object, seen: Holds) -> Exposure {
        let is_one_behind = |record: &Self| {
            is_by_kfs(pool) && record.version == VERSION && pool.generation().saturating_sub(record.generation) == 1
        };
        match Self::stored(pool).filter(is_one_behind) {
            Some(mut record) if !record.holds.lacks_one_of(seen) => {
                record.consolidation.set_accepted(false);
                record.consolidation
            }
            // With no hold on drift either, a rollout may have been running that had lifted both.
            _ if seen.consolidation || !seen.drift => Exposure::lost(),
            _ => Exposure::default(),
        }
    }
}

fn is_by_kfs(pool: &Object) -> bool {
    pool.annotators(marks::ROLLOUT).any(|manager| marks::OWN_MANAGERS.contains(&manager))
}

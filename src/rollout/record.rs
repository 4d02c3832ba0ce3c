//! What a pool's rollout annotation holds, and whether it can be believed.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::book::Book;
use super::exposure::Exposure;
use super::holds::Holds;
use super::id;
use super::intent::{Intent, Modes};
use super::target::{RETIRE, Target};
use crate::api::marks;
use crate::model::{Claim, Object};

/// Version 1 had only `counter` and `running`, and no number. Its reader ignores what has been added.
const VERSION: u32 = 2;
/// Karpenter looks at every claim for drift at least this often.
const DRIFT_RECHECK: SignedDuration = SignedDuration::from_mins(5);
/// More than a counter can rise within one generation of its pool.
const COUNTERS_A_GENERATION: u64 = 1 << 20;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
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
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub id: String,
    /// The id of the set that approved it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    pub(super) target: String,
    pub started: Timestamp,
    /// What a retirement brings down to zero, to put back if it is called off.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) cpu_limit: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) replicas: Option<u64>,
}

/// Why the hold returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Withdrawn,
    TargetChanged,
    NewDrift,
    RecordLost,
    Finished,
}

impl Record {
    /// The annotation as it is, believable or not.
    pub fn stored(pool: &Object) -> Option<Self> {
        serde_json::from_str(pool.annotation(marks::ROLLOUT)?).ok()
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
            generation: 0,
            holds: Holds { drift: seen.drift && modes.drift, consolidation: may_hold && seen.consolidation },
            target: None,
            running: None,
            consolidation,
            approvals: Book::default(),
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

impl Running {
    pub fn is_retirement(&self) -> bool {
        self.target == RETIRE
    }

    pub(super) fn is_approved_by(&self, given: &str) -> bool {
        self.id == given || self.approved_by.as_deref() == Some(given)
    }

    pub(super) fn is_approved(&self, intent: &Intent) -> bool {
        [&self.id].into_iter().chain(&self.approved_by).any(|id| intent.approves(id))
    }

    /// When undrifted nodes from before the start stop counting.
    pub(super) fn all_checked_at(&self) -> Timestamp {
        self.started.saturating_add(DRIFT_RECHECK).unwrap_or(Timestamp::MAX)
    }

    /// The end that the nodes themselves bring.
    pub(super) fn end_by(&self, claims: &[Claim], now: Timestamp) -> Option<End> {
        if self.is_retirement() {
            return None;
        }
        let (older, newer): (Vec<&Claim>, Vec<&Claim>) = claims.iter().partition(|claim| claim.created < self.started);
        if newer.iter().any(|claim| claim.awaits_replacement()) {
            return Some(End::NewDrift);
        }
        let none_drifted = now >= self.all_checked_at() && older.iter().all(|claim| claim.drift.is_none());
        (older.is_empty() || none_drifted).then_some(End::Finished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn claim(created: i64, drifted: bool) -> Claim {
        Claim { created: at(created), drift: drifted.then(|| "AMIDrift".into()), ..Claim::default() }
    }

    fn end(claims: &[Claim], now: i64) -> Option<End> {
        Running { started: at(100), ..Running::default() }.end_by(claims, at(now))
    }

    #[test]
    fn a_rollout_runs_while_an_older_node_is_drifted_and_no_newer_one() {
        assert_eq!(end(&[claim(50, true), claim(150, false)], 9000), None);
        assert_eq!(end(&[claim(50, true), claim(150, true)], 200), Some(End::NewDrift));
        assert_eq!(end(&[claim(100, false)], 101), Some(End::Finished));
    }

    #[test]
    fn undrifted_older_nodes_get_five_minutes_to_be_noticed() {
        assert_eq!(end(&[claim(50, false)], 399), None);
        assert_eq!(end(&[claim(50, false)], 400), Some(End::Finished));
    }
}

//! A rollout that has been approved and has not ended.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::intent::Intent;
use super::steps::Steps;
use super::target::{RETIRE, Release};
use crate::api::{PastRollout, RolloutOutcome};
use crate::model::Claim;

/// Karpenter looks at every claim for drift at least this often.
const DRIFT_RECHECK: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub id: String,
    /// The id of the set that approved it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    pub(super) target: String,
    /// Nodes from before this are the old ones.
    pub started: Timestamp,
    /// What a retirement brings down to zero, to put back if it is called off.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) cpu_limit: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) replicas: Option<u64>,
    #[serde(default)]
    pub(super) origin: Origin,
    /// How many old nodes there were.
    #[serde(default)]
    pub(super) nodes: usize,
    /// It has yet to get its turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) queued: bool,
    /// The move of a pin that must come before anything else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) release: Option<Release>,
    /// Why an alarm keeps that move from being made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) alarm: Option<String>,
    /// It takes back the rollout that has failed, under that one's approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) reverts: bool,
    /// When the holds were last lifted or a step began, if that was later than the start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) opened: Option<Timestamp>,
    /// When the lift ends by itself. `None` while the pool is held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) until: Option<Timestamp>,
    /// `None` with no strategy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) steps: Option<Steps>,
}

/// What the history is to say of how a rollout began.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    pub causes: BTreeSet<String>,
    /// The field manager of `spec.approvals`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// The `Automatic` pool for which kfs gave the yes itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub automatic: Option<String>,
}

/// Why the hold returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Withdrawn,
    TargetChanged,
    NewDrift,
    RecordLost,
    Finished,
    Failed,
    Reverted,
}

impl Running {
    pub fn is_retirement(&self) -> bool {
        self.target == RETIRE
    }

    pub(super) fn is_approved_by(&self, given: &str) -> bool {
        self.id == given || self.approved_by.as_deref() == Some(given)
    }

    pub(super) fn is_approved(&self, intent: &Intent) -> bool {
        self.origin.automatic.as_ref().is_some_and(|pool| intent.in_force && intent.modes(pool).automatic)
            || [&self.id].into_iter().chain(&self.approved_by).any(|id| intent.approves(id))
    }

    pub(super) fn has_taken_a_step(&self) -> bool {
        self.steps.as_ref().is_some_and(Steps::has_begun)
    }

    pub(super) fn approved_at(&self) -> Timestamp {
        self.origin.at.unwrap_or(self.started)
    }

    /// Until a pin has moved, every node is launched from the old release.
    pub(super) fn is_old(&self, claim: &Claim) -> bool {
        self.is_retirement() || self.release.is_some() || claim.created < self.started
    }

    pub(super) fn replaced(&self, claims: &[Claim]) -> usize {
        self.nodes.saturating_sub(claims.iter().filter(|claim| self.is_old(claim)).count())
    }

    /// When old nodes that have not drifted stop counting. Consolidation gets its chance only while the holds are off.
    pub(super) fn all_checked_at(&self, is_exposed: bool) -> Timestamp {
        let from = self.opened.filter(|_| is_exposed).unwrap_or(self.started);
        from.saturating_add(DRIFT_RECHECK).unwrap_or(Timestamp::MAX)
    }

    /// The end that the nodes themselves bring, where old ones that have not drifted count until `all_checked_at`.
    pub(super) fn end_by(&self, claims: &[Claim], all_checked_at: Timestamp, now: Timestamp) -> Option<End> {
        if self.is_retirement() || self.release.is_some() {
            return None;
        }
        let (older, newer): (Vec<&Claim>, Vec<&Claim>) = claims.iter().partition(|claim| self.is_old(claim));
        if newer.iter().any(|claim| claim.awaits_replacement()) {
            return Some(End::NewDrift);
        }
        let none_drifted = now >= all_checked_at && older.iter().all(|claim| claim.drift.is_none());
        let is_judged = self.reverts || self.has_taken_a_step();
        (!is_judged && (older.is_empty() || none_drifted)).then_some(End::Finished)
    }

    pub(super) fn past(&self, end: End, now: Timestamp) -> PastRollout {
        PastRollout {
            id: self.id.clone(),
            causes: self.origin.causes.iter().cloned().collect(),
            started_at: Time(self.approved_at()),
            ended_at: Time(now),
            outcome: match end {
                End::Finished => RolloutOutcome::Succeeded,
                End::Failed => RolloutOutcome::Failed,
                End::Reverted => RolloutOutcome::Reverted,
                End::Withdrawn => RolloutOutcome::Withdrawn,
                End::TargetChanged | End::NewDrift | End::RecordLost => RolloutOutcome::Superseded,
            },
            approved_by: self.origin.automatic.as_ref().map(|_| "Automatic".into()).or(self.origin.manager.clone()),
        }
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
        let running = Running { started: at(100), ..Running::default() };
        running.end_by(claims, running.all_checked_at(false), at(now))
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

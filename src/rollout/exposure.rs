//! The edits for which a pool's consolidation waits, and what would undo each.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::aims::Aims;
use super::offer::Offer;
use crate::model::{Claim, digest_of};

/// Karpenter may still launch from what it had cached when an edit arrived.
const CACHE_LAG: SignedDuration = SignedDuration::from_secs(30);
const LOST_FIELD: &str = "an edit whose record was lost";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Exposure {
    /// By field of the stack.
    edits: BTreeMap<String, Edit>,
    /// When Karpenter was first seen to work with all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    settled_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
struct Edit {
    before: Offer,
    /// A digest of what is wanted now.
    after: String,
    /// When it was first seen.
    #[serde(default)]
    since: Timestamp,
    /// The rollout that runs was approved with it.
    #[serde(default)]
    accepted: bool,
}

impl Exposure {
    /// For a pool that has the hold, and no record to say why.
    pub fn lost() -> Self {
        let edit = Edit { before: Offer::Unknown, after: String::new(), since: Timestamp::default(), accepted: false };
        Self { edits: [(LOST_FIELD.into(), edit)].into(), settled_at: None }
    }

    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.edits.keys().map(String::as_str)
    }

    /// Follows the edits that it knows, forgets those that are undone, and with `adds` takes on new ones.
    pub fn follow(&mut self, pool: &str, aims: &Aims, adds: bool, claims: &[Claim], now: Timestamp) {
        let before = self.edits.clone();
        for field in aims.exposed.get(pool).into_iter().flatten().filter(|_| adds) {
            if let Some(source) = aims.sources.get(field) {
                let new = || Edit { before: source.written.clone(), after: String::new(), since: now, accepted: false };
                let edit = self.edits.entry(field.clone()).or_insert_with(new);
                // For a node that was launched under an edit, undoing that is an edit of its own.
                let is_undone = source.wanted.as_ref().is_some_and(|wanted| !edit.before.is_widened_by(wanted));
                if is_undone && claims.iter().any(|claim| claim.created > edit.since) {
                    edit.before = Offer::Unknown;
                }
            }
        }
        self.edits.retain(|field, edit| {
            let Some(source) = aims.sources.get(field) else { return field == LOST_FIELD };
            let Some(wanted) = &source.wanted else { return true };
            let (after, is_undone) = (wanted.digest(), !edit.before.is_widened_by(wanted));
            edit.accepted &= after == edit.after || is_undone;
            edit.after = if is_undone { String::new() } else { after };
            !(is_undone && source.is_settled)
        });

        let is_settled =
            |field: &String| aims.sources.get(field).is_none_or(|source| source.is_settled || source.wanted.is_none());
        let all_settled = self.edits == before && self.edits.keys().all(is_settled);
        self.settled_at = all_settled.then(|| self.settled_at.unwrap_or(now));
        // A node that was launched since has had the new choices from the start.
        let is_older = |claim: &Claim| self.settled_at.is_none_or(|at| claim.created.duration_since(at) <= CACHE_LAG);
        if self.is_empty() || !claims.iter().any(is_older) {
            *self = Self::default();
        }
    }

    /// The edits that still wait for a yes, as opposed to being on their way back.
    fn standing(&self) -> impl Iterator<Item = (&String, &Edit)> {
        self.edits.iter().filter(|(field, edit)| !edit.after.is_empty() || *field == LOST_FIELD)
    }

    pub fn waits(&self) -> bool {
        self.standing().next().is_some()
    }

    /// A target together with the edits that it does not stand for already.
    pub fn widen(&self, target: &str, covered: &[String]) -> String {
        let others = self.standing().filter(|(field, _)| !covered.contains(field));
        let others = Vec::from_iter(others.map(|(field, edit)| (field, &edit.after)));
        if others.is_empty() { target.into() } else { digest_of(&json!([target, others])) }
    }

    pub fn is_accepted(&self) -> bool {
        self.edits.values().all(|edit| edit.accepted)
    }

    /// Whether an edit is still being undone, whose choices no approval would stand for.
    pub fn is_on_its_way_back(&self) -> bool {
        self.standing().count() < self.edits.len()
    }

    pub fn is_undoing(&self, field: &str) -> bool {
        self.edits.get(field).is_some_and(|edit| edit.after.is_empty())
    }

    pub fn set_accepted(&mut self, accepted: bool) {
        self.edits.values_mut().for_each(|edit| edit.accepted = accepted);
    }
}

//! What became of each id in `spec.approvals`, so that one left lying there does no harm later.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::intent::Intent;

/// Twice what `spec.approvals` can hold.
const MOST_SPENT: usize = 2000;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Book {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    given: BTreeMap<String, Given>,
    /// No rollout gets one of these as its id.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    spent: BTreeSet<String>,
}

/// An id that has been neither used nor spent.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Given {
    /// The edit under which it was last seen, while it matches no rollout.
    #[serde(skip_serializing_if = "String::is_empty")]
    edit: String,
    /// Whether that is already the one after the edit that it came with.
    last_chance: bool,
    /// The rollouts that it has been found to stand for.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    covers: BTreeSet<String>,
}

impl Book {
    pub fn is_empty(&self) -> bool {
        self.given.is_empty() && self.spent.is_empty()
    }

    pub fn is_spent(&self, id: &str) -> bool {
        self.spent.contains(id)
    }

    /// Enters new ids, forgets withdrawn ones, and spends those that have outlived the edit after their own.
    pub(super) fn observe(&mut self, intent: &Intent, is_ours: impl Fn(&str) -> bool) {
        self.given.retain(|id, _| intent.approvals.contains(id));
        if self.spent.len() > MOST_SPENT {
            self.spent.retain(|id| intent.approvals.contains(id));
        }
        for id in intent.approvals.iter().filter(|id| is_ours(id)) {
            if self.spent.contains(id) {
                continue;
            }
            let new = || Given { edit: intent.edit.clone(), last_chance: intent.missed_edits, covers: BTreeSet::new() };
            let given = self.given.entry(id.clone()).or_insert_with(new);
            if given.covers.is_empty() && given.edit != intent.edit {
                given.edit.clone_from(&intent.edit);
                if std::mem::replace(&mut given.last_chance, true) {
                    self.spend(id);
                }
            }
        }
    }

    /// Ties each id to its rollout, and spends those whose rollout is no longer among all that there are now.
    pub(super) fn settle(&mut self, rollouts: &BTreeSet<&str>) {
        let is_outdated =
            |given: &Given| !given.covers.is_empty() && !given.covers.iter().any(|id| rollouts.contains(id.as_str()));
        let outdated: Vec<String> =
            self.given.iter().filter(|(_, given)| is_outdated(given)).map(|(id, _)| id.clone()).collect();
        outdated.iter().for_each(|id| self.spend(id));
        rollouts.iter().for_each(|id| self.grant(id, id));
    }

    /// Notes that a given id stands for a rollout.
    pub(super) fn grant(&mut self, given: &str, rollout: &str) {
        if let Some(given) = self.given.get_mut(given) {
            (given.edit, given.last_chance) = (String::new(), false);
            given.covers.insert(rollout.into());
        }
    }

    pub(super) fn has_granted(&self, given: &str, rollout: &str) -> bool {
        self.given.get(given).is_some_and(|given| given.covers.contains(rollout))
    }

    pub(super) fn is_granting(&self, given: &str) -> bool {
        self.given.get(given).is_some_and(|given| !given.covers.is_empty())
    }

    /// Whether an id has been found to be that of a rollout which still waits.
    pub fn knows(&self, rollout: &str) -> bool {
        self.approval_of(rollout).is_some()
    }

    /// The given id that stands for a rollout: its own, or else a set's.
    pub(super) fn approval_of<'a>(&'a self, rollout: &'a str) -> Option<&'a str> {
        let own = self.has_granted(rollout, rollout).then_some(rollout);
        own.or_else(|| self.given.keys().map(String::as_str).find(|given| self.has_granted(given, rollout)))
    }

    /// Spends all that stands for a rollout. The counter rises with it, so what has left the spec can be forgotten.
    pub(super) fn use_up(&mut self, rollout: &str, intent: &Intent) {
        self.void(rollout);
        self.spent.retain(|id| intent.approvals.contains(id));
    }

    /// Spends all that stands for a rollout which will not happen.
    pub(super) fn void(&mut self, rollout: &str) {
        while let Some(given) = self.approval_of(rollout).map(String::from) {
            self.spend(&given);
        }
    }

    fn spend(&mut self, id: &str) {
        self.given.remove(id);
        self.spent.insert(id.into());
    }

    /// The first counter from `counter` on whose id is not spent, and that id.
    pub(super) fn first_unspent(&self, mut counter: u64, id_for: impl Fn(u64) -> String) -> (u64, String) {
        loop {
            let id = id_for(counter);
            if !self.spent.contains(&id) {
                return (counter, id);
            }
            counter = counter.wrapping_add(1);
        }
    }
}

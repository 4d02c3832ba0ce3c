//! What a stack says about holds and approvals. It is read field by field, so that taking an id out works even when
//! the rest of the spec cannot be decoded.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::holds::Holds;
use crate::api::{DEFAULT_NAME, StackSpec};
use crate::desired::node_fields::passed_through;
use crate::model::fields::{items, text};
use crate::model::{Object, digest_of};

#[derive(Clone, Debug, PartialEq)]
pub struct Intent {
    pub(super) approvals: BTreeSet<String>,
    /// Suspending or deleting a stack withdraws its approvals.
    pub(super) in_force: bool,
    /// A digest of all in the spec whose change is an edit.
    pub edit: String,
    /// Whether an id that is seen for the first time may have come with an edit that nobody saw.
    pub(super) missed_edits: bool,
    pub(super) listed: BTreeMap<String, Modes>,
    /// The stack is being deleted with its nodes, and its user has said yes to that.
    pub(super) takes_nodes: bool,
    adopt: bool,
}

/// What of a pool waits for a yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Modes {
    pub drift: bool,
    pub consolidation: bool,
    /// Its own budgets that look like holds.
    pub own_holds: Holds,
}

impl Modes {
    pub const MANUAL: Self =
        Self { drift: true, consolidation: true, own_holds: Holds { drift: false, consolidation: false } };
}

impl Intent {
    pub fn of(stack: &Object) -> Self {
        let spec = stack.spec();
        let listed = match spec["nodePools"].as_array() {
            None => [(DEFAULT_NAME.into(), Modes::MANUAL)].into(),
            Some(pools) => pools
                .iter()
                .map(|pool| {
                    // Any word but this one keeps the nodes.
                    let waits = |field: &str| pool[field].as_str().map(|mode| mode != "Automatic");
                    let drift = waits("rollout").unwrap_or(true);
                    (
                        text(&pool["name"]).into(),
                        Modes {
                            drift,
                            consolidation: waits("consolidation").unwrap_or(drift),
                            own_holds: Holds::listed_in(&pool["spec"]),
                        },
                    )
                })
                .collect(),
        };
        // Spelling a default out is no edit.
        let decoded = StackSpec::deserialize(spec).map_or_else(|_| spec.clone(), |spec| json!(spec));
        let mut edited = decoded.as_object().cloned().unwrap_or_default();
        edited.retain(|field, _| field != "approvals" && field != "suspend");
        Self {
            approvals: items(&spec["approvals"]).iter().map(|id| text(id).into()).collect(),
            in_force: spec["suspend"] != true && !stack.is_deleting(),
            edit: digest_of(&passed_through(&edited)),
            missed_edits: false,
            listed,
            takes_nodes: stack.is_deleting() && spec["deletionPolicy"] == "Delete" && stack.may_take_nodes(),
            adopt: spec["adopt"] == true,
        }
    }

    /// For an operator's first look at a stack, which may have been edited more than once since the last one's.
    pub fn after_absence(stack: &Object) -> Self {
        let observed = stack["status"]["observedGeneration"].as_i64().filter(|observed| *observed > 0);
        let missed_edits = observed.is_some_and(|observed| stack.generation().saturating_sub(observed) > 1);
        Self { missed_edits, ..Self::of(stack) }
    }

    pub fn lists(&self, pool: &str) -> bool {
        self.listed.contains_key(pool)
    }

    /// Whether the stack manages a pool, or is about to. Only the label counts for a pool that the spec does not
    /// list, so that taking it off lets the pool go for good.
    pub fn manages(&self, pool: &Object) -> bool {
        pool.is_labelled() || (self.lists(pool.name()) && (self.adopt || pool.is_ours()))
    }

    /// A pool that has left the spec is held whatever its modes were.
    pub(super) fn modes(&self, pool: &str) -> Modes {
        self.listed.get(pool).copied().unwrap_or(Modes::MANUAL)
    }

    pub(super) fn approves(&self, id: &str) -> bool {
        self.in_force && self.approvals.contains(id)
    }
}

//! What a stack says about holds and approvals. It is read field by field, so that taking an id out works even when
//! the rest of the spec cannot be decoded.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::holds::Holds;
use crate::api::{DEFAULT_NAME, StackSpec, Strategy, marks};
use crate::desired::node_fields::passed_through;
use crate::desired::strategy::{self, Plan};
use crate::model::fields::{items, text};
use crate::model::{Object, Problem, Result, digest_of};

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
    /// The field manager that has last written `spec.approvals`.
    pub(super) approver: Option<String>,
    /// How many pools may roll at once.
    pub concurrency: Option<usize>,
    general: Result<Strategy>,
    staging: BTreeMap<String, Staging>,
}

/// How a listed pool's rollouts are staged.
#[derive(Clone, Debug, PartialEq)]
struct Staging {
    own: Result<Strategy>,
    after: Vec<String>,
    plan: Option<Result<Plan>>,
    is_pinned: bool,
}

/// What of a pool waits for a yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Modes {
    pub drift: bool,
    pub consolidation: bool,
    /// kfs gives the yes for drift itself.
    pub automatic: bool,
    /// Its own budgets that look like holds.
    pub own_holds: Holds,
}

impl Modes {
    pub const MANUAL: Self = Self {
        drift: true,
        consolidation: true,
        automatic: false,
        own_holds: Holds { drift: false, consolidation: false },
    };
}

impl Intent {
    pub fn of(stack: &Object) -> Self {
        let spec = stack.spec();
        let default = [json!({"name": DEFAULT_NAME})];
        let pools = spec["nodePools"].as_array().map_or(&default[..], Vec::as_slice);
        let general = strategy_in(&spec["rollouts"]);
        let concurrency = spec["rollouts"]["concurrency"].as_u64().and_then(|most| most.try_into().ok());
        let (mut listed, mut staging) = (BTreeMap::new(), BTreeMap::new());
        for pool in pools {
            let (name, staged) = (text(&pool["name"]), Staging::of(pool, spec, &general));
            // Any word but this one keeps the nodes.
            let waits = |field: &str| pool[field].as_str().map(|mode| mode != "Automatic");
            let is_manual = waits("rollout").unwrap_or(true);
            let modes = Modes {
                drift: is_manual || staged.plan.is_some() || staged.is_pinned || concurrency.is_some(),
                consolidation: waits("consolidation").unwrap_or(is_manual),
                automatic: !is_manual,
                own_holds: Holds::listed_in(&pool["spec"]),
            };
            listed.insert(name.into(), modes);
            staging.insert(name.into(), staged);
        }
        Staging::refuse_bad_orders(&mut staging);
        Self {
            approvals: items(&spec["approvals"]).iter().map(|id| text(id).into()).collect(),
            in_force: spec["suspend"] != true && !stack.is_deleting(),
            edit: edit_of(spec),
            missed_edits: false,
            listed,
            takes_nodes: stack.is_deleting() && spec["deletionPolicy"] == "Delete" && stack.may_take_nodes(),
            adopt: spec["adopt"] == true,
            approver: approver(stack),
            concurrency,
            general,
            staging,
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

    /// `None` for a pool with no strategy, and for one that has left the spec.
    pub fn plan(&self, pool: &str) -> Option<&Result<Plan>> {
        self.staging.get(pool)?.plan.as_ref()
    }

    /// The same for any pool. `kept` is the strategy that it had when it was last listed.
    pub(super) fn plan_of(&self, pool: &str, kept: Option<&Strategy>) -> Option<Result<Plan>> {
        match self.staging.get(pool) {
            Some(staging) => staging.plan.clone(),
            None => plan_from(pool, &Ok(kept.cloned().unwrap_or_default()), &self.general),
        }
    }

    /// A listed pool's own.
    pub(super) fn strategy(&self, pool: &str) -> Option<&Strategy> {
        self.staging.get(pool)?.own.as_ref().ok()
    }

    /// All pools that must have finished before this one.
    pub fn predecessors(&self, pool: &str) -> BTreeSet<&str> {
        self.and_predecessors(self.after(pool))
    }

    pub(super) fn and_predecessors<'a>(&'a self, pools: &'a [String]) -> BTreeSet<&'a str> {
        strategy::predecessors(pools, |pool| self.after(pool))
    }

    fn after(&self, pool: &str) -> &[String] {
        self.staging.get(pool).map_or(&[], |staging| &staging.after)
    }

    /// Whether a pool has a strategy or a pin, or another pool comes after it.
    pub(super) fn is_part_of_a_strategy(&self, pool: &str) -> bool {
        self.staging.get(pool).is_some_and(|own| own.plan.is_some() || own.is_pinned)
            || self.staging.values().any(|other| other.after.iter().any(|first| first == pool))
    }
}

impl Staging {
    fn of(pool: &Value, spec: &Value, general: &Result<Strategy>) -> Self {
        let (name, own) = (text(&pool["name"]), strategy_in(pool));
        let class = [&pool["nodeClass"], &pool["spec"]["template"]["spec"]["nodeClassRef"]["name"]];
        let class = class.into_iter().find_map(Value::as_str).unwrap_or(DEFAULT_NAME);
        let both = own.as_ref().ok().zip(general.as_ref().ok());
        Self {
            after: both.map(|(own, general)| strategy::after(name, own, general)).unwrap_or_default(),
            plan: plan_from(name, &own, general),
            is_pinned: items(&spec["nodeClasses"])
                .iter()
                .any(|it| it["name"] == class && it["amiPolicy"]["pin"] == true),
            own,
        }
    }

    /// A pool whose `after` has a typo must not roll as if it came after nothing.
    fn refuse_bad_orders(all: &mut BTreeMap<String, Self>) {
        let order = all.iter().map(|(name, it)| (name.as_str(), it.after.clone())).collect();
        let problem = |(name, it): (&String, &Self)| strategy::misordered(name, it.own.as_ref().ok()?, &order);
        let problems = Vec::from_iter(all.iter().map(problem));
        for (staging, problem) in all.values_mut().zip(problems) {
            staging.plan = problem.map(Err).or(staging.plan.take());
        }
    }
}

/// Only this word pauses a pool.
pub fn is_paused(pool: &Object) -> bool {
    pool.annotation(marks::PAUSED) == Some("true")
}

fn strategy_in(parent: &Value) -> Result<Strategy> {
    let strategy = Option::deserialize(&parent["strategy"]).map(Option::unwrap_or_default);
    strategy.map_err(|error| Problem::invalid("spec", format!("a strategy cannot be read: {error}"), "correct it"))
}

fn plan_from(pool: &str, own: &Result<Strategy>, general: &Result<Strategy>) -> Option<Result<Plan>> {
    match (own, general) {
        (Ok(own), Ok(general)) => Plan::of(pool, own, general),
        (Err(problem), _) | (_, Err(problem)) => Some(Err(problem.clone())),
    }
}

/// Spelling a default out is no edit, and nor is a change of how rollouts are staged.
fn edit_of(spec: &Value) -> String {
    let mut decoded = StackSpec::deserialize(spec).map_or_else(|_| spec.clone(), |spec| json!(spec));
    let pools = decoded.get_mut("nodePools").and_then(Value::as_array_mut).into_iter().flatten();
    pools.filter_map(Value::as_object_mut).for_each(|pool| pool.retain(|field, _| field != "strategy"));
    let mut edited = decoded.as_object().cloned().unwrap_or_default();
    edited.retain(|field, _| !["approvals", "suspend", "rollouts"].contains(&field.as_str()));
    digest_of(&passed_through(&edited))
}

fn approver(stack: &Object) -> Option<String> {
    let entries = items(&stack["metadata"]["managedFields"]).iter();
    let owners = entries.filter(|entry| !entry["fieldsV1"]["f:spec"]["f:approvals"].is_null());
    owners.max_by_key(|entry| text(&entry["time"])).map(|entry| text(&entry["manager"]).into())
}

//! The budgets of zero that keep a pool's nodes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::timer::{self, MOST_BUDGETS};
use crate::desired::Manifest;
use crate::model::fields::items;
use crate::model::pool::{Budget, DEFAULT_BUDGET, DRIFTED, PoolSpec, UNDERUTILIZED};
use crate::model::{Problem, Reason, listing};

const REASONS: [&str; 3] = [UNDERUTILIZED, "Empty", DRIFTED];

/// What a pool's nodes are kept from. It is stored as the list of Karpenter's reasons, which the guard reads.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(from = "Vec<String>", into = "Vec<&'static str>")]
pub struct Holds {
    pub drift: bool,
    pub consolidation: bool,
}

impl From<Vec<String>> for Holds {
    fn from(reasons: Vec<String>) -> Self {
        let has = |reason| reasons.iter().any(|listed| listed == reason);
        Self { drift: has(DRIFTED), consolidation: has(UNDERUTILIZED) }
    }
}

impl From<Holds> for Vec<&'static str> {
    fn from(holds: Holds) -> Self {
        let all = [(holds.consolidation, UNDERUTILIZED), (holds.drift, DRIFTED)];
        all.into_iter().filter_map(|(is_held, reason)| is_held.then_some(reason)).collect()
    }
}

fn zero_for(reasons: &[&str]) -> Value {
    json!({"nodes": "0", "reasons": reasons})
}

fn copies(spec: &Value, reason: &str) -> usize {
    items(&spec["disruption"]["budgets"]).iter().filter(|budget| **budget == zero_for(&[reason])).count()
}

/// In such a list a hold may stand where a budget of the user's stood, so taking it out would not restore the list.
pub(super) fn is_full(disruption: &Value) -> bool {
    items(&disruption["budgets"]).len() >= MOST_BUDGETS
}

fn view(budget: &Value) -> Budget {
    Budget::deserialize(budget).unwrap_or_default()
}

impl Holds {
    pub const BOTH: Self = Self { drift: true, consolidation: true };

    pub(super) fn reasons(self) -> Vec<&'static str> {
        self.into()
    }

    /// The budgets at the end of a pool's list that look like ours.
    pub(super) fn trailing(spec: &Value) -> Self {
        let budgets = items(&spec["disruption"]["budgets"]);
        let candidates =
            [Self::BOTH, Self { drift: true, consolidation: false }, Self { drift: false, consolidation: true }];
        candidates.into_iter().find(|holds| holds.before_ours(budgets).is_some()).unwrap_or_default()
    }

    /// Which of ours a pool's author has written as well.
    pub(super) fn listed_in(spec: &Value) -> Self {
        Self { drift: copies(spec, DRIFTED) > 0, consolidation: copies(spec, UNDERUTILIZED) > 0 }
    }

    /// Those that trail a live pool's list and are not explained by its author's `own`.
    pub(super) fn beyond(own: Self, spec: &Value) -> Self {
        let seen = Self::trailing(spec);
        Self {
            drift: seen.drift && (!own.drift || copies(spec, DRIFTED) > 1),
            consolidation: seen.consolidation && (!own.consolidation || copies(spec, UNDERUTILIZED) > 1),
        }
    }

    /// Whether a pool's budgets stop all that these holds are for.
    pub fn are_in(self, spec: &Value) -> bool {
        let disruption = PoolSpec::of(spec).disruption;
        self.reasons().iter().all(|reason| disruption.stops(reason))
    }

    /// The problem of a pool on which the API server does not store them.
    pub fn refused(self, pool: &str, why: &str) -> Problem {
        let holds = listing(self.reasons());
        Problem::stalled(
            Reason::HoldRefused,
            format!(
                "the holds of pool {pool} ({holds}) cannot be set, so nothing is written that could cost its nodes: {why}"
            ),
            "exempt NodePools from the admission policy or webhook that changes or refuses their budgets and annotations",
        )
    }

    pub(super) fn lacks_one_of(self, other: Self) -> bool {
        (other.drift && !self.drift) || (other.consolidation && !self.consolidation)
    }

    fn before_ours(self, budgets: &[Value]) -> Option<&[Value]> {
        let reasons = self.reasons();
        let apart: Vec<Value> = reasons.iter().map(|reason| zero_for(&[reason])).collect();
        budgets.strip_suffix(&apart[..]).or_else(|| budgets.strip_suffix(&[zero_for(&reasons)]))
    }

    /// A pool's `disruption` with these holds after its own budgets. Once the block is present, the API server no
    /// longer fills in its defaults, so they are written out.
    pub(super) fn added_to(self, disruption: &Value) -> Value {
        let mut fields = disruption.as_object().cloned().unwrap_or_default();
        fields.entry("consolidateAfter").or_insert("0s".into());
        if let Value::Array(budgets) = fields.entry("budgets").or_insert(json!([{"nodes": DEFAULT_BUDGET}])) {
            let reasons = self.reasons();
            match MOST_BUDGETS.saturating_sub(budgets.len()) {
                room if room >= reasons.len() => budgets.extend(reasons.iter().map(|reason| zero_for(&[reason]))),
                0 => fold(budgets, &reasons),
                _ => budgets.push(zero_for(&reasons)),
            }
        }
        fields.into()
    }

    /// Undoes [`Self::added_to`], and a timed lift. Only the last budgets are ours: an equal one before them is the user's.
    pub(super) fn taken_from(self, disruption: &Value) -> Value {
        let mut without = timer::taken_from(disruption);
        if let Some(own) = without["budgets"].as_array().and_then(|budgets| self.before_ours(budgets)) {
            without["budgets"] = own.into();
        }
        without
    }

    /// The pool as it is applied. One that is ever held keeps its defaults written out, so a lift changes nothing else.
    pub fn on(self, mut pool: Manifest, is_manual: bool) -> Manifest {
        if is_manual || self != Self::default() {
            pool.body["spec"]["disruption"] = self.added_to(&pool.spec()["disruption"]);
        }
        pool
    }
}

/// Makes room in a full list. One budget gives way to a zero, for the held reasons and for any other that only it
/// limits. That is the budget with the fewest of those, which mostly means none.
fn fold(budgets: &mut Vec<Value>, held: &[&str]) {
    let all: Vec<Budget> = budgets.iter().map(view).collect();
    let zeroed = |place: usize| -> Vec<&str> {
        let others = || all.iter().enumerate().filter(|(other, _)| *other != place).map(|(_, other)| other);
        let is_left_to_others =
            |reason: &str| others().any(|other| other.covers(reason) && other.is_as_strict_as(&all[place]));
        let is_zeroed =
            |reason: &&str| held.contains(reason) || (all[place].covers(reason) && !is_left_to_others(reason));
        REASONS.into_iter().filter(is_zeroed).collect()
    };
    if let Some(place) = (0..all.len()).rev().min_by_key(|place| zeroed(*place).len()) {
        budgets.remove(place);
        budgets.push(zero_for(&zeroed(place)));
    }
}

/// For a pool that has left the spec, whose own budgets nothing will apply again. A budget that was folded into a
/// hold is not known any more, and becomes the strictest that still lets nodes go.
pub(super) fn lifted_for_good(holds: Holds, disruption: &Value) -> Value {
    let mut lifted = if is_full(disruption) { disruption.clone() } else { holds.taken_from(disruption) };
    if lifted == *disruption
        && let Some(Value::Array(budgets)) = lifted.get_mut("budgets")
    {
        match budgets.last_mut().filter(|last| is_full(disruption) && view(last).stops(DRIFTED)) {
            Some(folded) => folded["nodes"] = "1".into(),
            None => budgets.retain(|budget| *budget != zero_for(&[DRIFTED])),
        }
    }
    lifted
}

#[cfg(test)]
mod tests {
    use super::*;

    const DRIFT: Holds = Holds { drift: true, consolidation: false };

    #[test]
    fn the_hold_keeps_the_default_budget_and_the_users_own() {
        let hold = zero_for(&[DRIFTED]);
        assert_eq!(
            DRIFT.added_to(&Value::Null),
            json!({"consolidateAfter": "0s", "budgets": [{"nodes": "10%"}, hold]})
        );
        let own = json!({"consolidateAfter": "1m", "budgets": [hold]});
        for holds in [DRIFT, Holds::BOTH] {
            assert_eq!(holds.taken_from(&holds.added_to(&own)), own);
        }
    }

    #[test]
    fn any_number_of_budgets_can_be_held_and_retired() {
        for (count, holds) in (0..=MOST_BUDGETS).flat_map(|count| [(count, DRIFT), (count, Holds::BOTH)]) {
            let held = holds.added_to(&json!({"budgets": vec![json!({"nodes": "5"}); count]}));
            assert!(items(&held["budgets"]).len() <= MOST_BUDGETS);
            assert!(holds.are_in(&json!({"disruption": held})), "{count} {holds:?}");
            assert!(!DRIFT.are_in(&json!({"disruption": lifted_for_good(holds, &held)})), "{count} {holds:?}");
        }
    }

    #[test]
    fn a_full_list_gives_up_a_budget_that_is_moot_and_else_gets_stricter() {
        let stops_empty = |budgets: &[Value]| {
            let held = PoolSpec::of(&json!({"disruption": DRIFT.added_to(&json!({"budgets": budgets}))})).disruption;
            assert!(held.stops(DRIFTED));
            held.stops("Empty")
        };
        let window = |minute| json!({"nodes": "5", "schedule": format!("{minute} * * * *"), "duration": "1m"});
        let mut budgets: Vec<Value> = (0..MOST_BUDGETS).map(window).collect();
        assert!(stops_empty(&budgets));
        for moot in [json!({"nodes": "2", "reasons": [DRIFTED]}), window(7)] {
            budgets[3] = moot;
            assert!(!stops_empty(&budgets));
        }
    }
}

//! The hold, and the approval that lifts it once.
//!
//! A held pool carries a disruption budget of zero for drift. Safety rests on that budget and not
//! on predicting drift, so it also covers new AMIs, upgrades and fields unknown today.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields::items;
use super::{Claim, digest, digest_of};

/// The target of a pool that has left the spec.
pub const RETIRE: &str = "retire";

/// Karpenter looks at every claim for drift at least this often.
const DRIFT_RECHECK: SignedDuration = SignedDuration::from_mins(5);

/// What a pool's rollout annotation holds.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Record {
    /// Approvals used so far. It is part of every id, so none works twice.
    pub counter: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Running>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Running {
    pub id: String,
    pub target: String,
    pub started: Timestamp,
    /// The CPU limit that a retirement replaced with zero, to put back if it is called off.
    #[serde(default, skip_serializing_if = "Value::is_null", rename = "cpuLimit")]
    pub cpu_limit: Value,
}

/// Why the hold returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Withdrawn,
    TargetChanged,
    NewDrift,
    Finished,
}

/// What nodes will be replaced with.
pub fn target(template: &Value, class_spec: &Value, karpenter: &str) -> String {
    digest_of(&json!([template, class_spec, karpenter]))
}

pub fn id(pool: &str, uid: &str, counter: u64, target: &str) -> String {
    format!("{pool}-{}", digest(&format!("{uid}/{counter}/{target}"), 8))
}

impl Record {
    pub fn parse(annotation: Option<&str>) -> Self {
        annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn annotation(&self) -> String {
        json!(self).to_string()
    }

    /// Uses up an approval.
    pub fn start(&self, id: String, target: String, cpu_limit: Value, now: Timestamp) -> Self {
        // Creation times have whole seconds, and the start is compared with them.
        let started = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let running = Running { id, target, started, cpu_limit };
        Self { counter: self.counter.wrapping_add(1), running: Some(running) }
    }

    pub fn stop(&self) -> Self {
        Self { counter: self.counter, running: None }
    }
}

/// A claim that drifted in the very second of the start would be taken for new drift.
pub fn can_start(claims: &[&Claim], now: Timestamp) -> bool {
    claims.iter().all(|claim| claim.drift.is_none() || claim.created.as_second() < now.as_second())
}

impl Running {
    pub fn is_retirement(&self) -> bool {
        self.target == RETIRE
    }

    /// `target` is `None` when it cannot be worked out, and then nothing is written that changes it.
    pub fn end(&self, approvals: &[String], target: Option<&str>, claims: &[&Claim], now: Timestamp) -> Option<End> {
        if !approvals.contains(&self.id) {
            return Some(End::Withdrawn);
        }
        if target.is_some_and(|target| target != self.target) {
            return Some(End::TargetChanged);
        }
        if self.is_retirement() {
            return None;
        }
        let (older, newer): (Vec<&Claim>, Vec<&Claim>) = claims.iter().partition(|claim| claim.created < self.started);
        if newer.iter().any(|claim| claim.awaits_replacement()) {
            return Some(End::NewDrift);
        }
        let all_checked = now.duration_since(self.started) >= DRIFT_RECHECK;
        let finished = older.is_empty() || (all_checked && older.iter().all(|claim| claim.drift.is_none()));
        finished.then_some(End::Finished)
    }
}

/// Whether the message of a DisruptionBlocked event names something that holds a rollout up.
/// Karpenter gives the same reason to nodes that are only starting, about to get a pod, or leaving.
pub fn is_obstacle(message: &str) -> bool {
    let passing = [
        "Nodeclaim does not have an associated node",
        "Node isn't initialized",
        "Node is nominated for a pending pod",
        "Node is deleting or marked for deletion",
    ];
    !passing.iter().any(|state| message.starts_with(state))
}

fn hold() -> Value {
    json!({"nodes": "0", "reasons": ["Drifted"]})
}

pub fn is_held(pool_spec: &Value) -> bool {
    items(&pool_spec["disruption"]["budgets"]).contains(&hold())
}

/// A pool's `disruption` with the hold added. Once the block is present, the API server no longer
/// fills in its defaults, so they are written out.
pub fn with_hold(disruption: &Value) -> Value {
    let mut fields = disruption.as_object().cloned().unwrap_or_default();
    fields.entry("consolidateAfter").or_insert("0s".into());
    if let Value::Array(budgets) = fields.entry("budgets").or_insert(json!([{"nodes": "10%"}])) {
        budgets.push(hold());
    }
    fields.into()
}

/// Undoes [`with_hold`]. Only the last budget is ours: an equal one before it is the user's.
pub fn without_hold(disruption: &Value) -> Value {
    let mut disruption = disruption.clone();
    if let Some(Value::Array(budgets)) = disruption.get_mut("budgets") {
        budgets.pop_if(|last| *last == hold());
    }
    disruption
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

    fn end(approved: bool, target: Option<&str>, claims: &[Claim], now: i64) -> Option<End> {
        let record = Record::default().start("id".into(), "t".into(), Value::Null, at(100));
        let approvals = if approved { vec!["id".into()] } else { vec![] };
        record.running.unwrap().end(&approvals, target, &claims.iter().collect::<Vec<_>>(), at(now))
    }

    #[test]
    fn a_rollout_runs_while_an_older_node_is_drifted() {
        assert_eq!(end(true, Some("t"), &[claim(50, true), claim(150, false)], 9000), None);
        assert_eq!(end(true, None, &[claim(50, true)], 101), None);
    }

    #[test]
    fn a_node_in_passing_does_not_block_a_rollout() {
        assert!(!is_obstacle("Node is nominated for a pending pod"));
        assert!(!is_obstacle("Node isn't initialized"));
        assert!(is_obstacle("Pdb prevents pod evictions (PodDisruptionBudget=[default/app])"));
        assert!(is_obstacle("Not all pods would schedule, default/app => did not tolerate taint"));
    }

    #[test]
    fn the_hold_returns_for_each_reason() {
        let old = || claim(50, true);
        assert_eq!(end(false, Some("t"), &[old()], 101), Some(End::Withdrawn));
        assert_eq!(end(true, Some("other"), &[old()], 101), Some(End::TargetChanged));
        assert_eq!(end(true, Some("t"), &[old(), claim(150, true)], 200), Some(End::NewDrift));
        assert_eq!(end(true, Some("t"), &[claim(100, false)], 101), Some(End::Finished));
    }

    #[test]
    fn undrifted_older_nodes_get_five_minutes_to_be_noticed() {
        assert_eq!(end(true, Some("t"), &[claim(50, false)], 399), None);
        assert_eq!(end(true, Some("t"), &[claim(50, false)], 400), Some(End::Finished));
    }

    #[test]
    fn a_start_waits_out_the_second_in_which_a_drifted_claim_was_made() {
        assert!(!can_start(&[&claim(100, true)], at(100)));
        assert!(can_start(&[&claim(99, true), &claim(100, false)], at(100)));
    }

    #[test]
    fn an_id_is_tied_to_pool_counter_and_target() {
        let ids = [id("p", "u", 0, "t"), id("p", "v", 0, "t"), id("p", "u", 1, "t"), id("p", "u", 0, "s")];
        assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), 4);
    }

    #[test]
    fn the_hold_keeps_the_default_budget_and_the_users_own() {
        let held = with_hold(&Value::Null);
        assert_eq!(held, json!({"consolidateAfter": "0s", "budgets": [{"nodes": "10%"}, hold()]}));
        let own = json!({"consolidateAfter": "1m", "budgets": [hold()]});
        assert_eq!(without_hold(&with_hold(&own)), own);
    }
}

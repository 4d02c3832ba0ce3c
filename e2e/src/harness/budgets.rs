//! Reading a live NodePool's budgets as Karpenter would.

use jiff::Timestamp;
use serde_json::Value;

use crate::json::items;
use crate::karpenter::is_budget_active;

/// Whether a zero budget that names `reason` is in force. One with a schedule may not be, as while a hold is lifted.
pub fn is_held_for(pool: &Value, reason: &str) -> bool {
    zero_budgets_in_force(pool).iter().any(|budget| items(&budget["reasons"]).contains(&reason.into()))
}

pub fn zero_budgets_in_force(pool: &Value) -> Vec<&Value> {
    let budgets = items(&pool["spec"]["disruption"]["budgets"]).iter();
    budgets
        .filter(|budget| budget["nodes"] == "0" && is_budget_active(budget, Timestamp::now()) != Some(false))
        .collect()
}

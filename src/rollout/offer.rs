//! What a part of a stack offers consolidation. An edit counts as offering more unless it is known not to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::digest_of;
use crate::model::pool::{Budget, DEFAULT_BUDGET, Disruption, UNDERUTILIZED};
use crate::model::quantity::quantity;

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Offer {
    /// A pool that does not exist yet.
    Absent,
    /// Lost with a record. No edit is known to lead back to it.
    Unknown,
    /// A digest of fields, any change of which counts.
    Shape(String),
    /// Lowering one, or adding one, is harmless.
    Limits(BTreeMap<String, String>),
    /// Making it stricter is harmless.
    Disruption(Disruption),
}

impl Offer {
    pub fn shape(fields: &Value) -> Self {
        Self::Shape(digest_of(fields))
    }

    pub fn digest(&self) -> String {
        digest_of(&json!(self))
    }

    /// Whether `after` may give consolidation a choice that this does not.
    pub fn is_widened_by(&self, after: &Self) -> bool {
        match (self, after) {
            (Self::Unknown, _) => true,
            (Self::Limits(before), Self::Limits(after)) => {
                before.iter().any(|(resource, old)| after.get(resource).is_none_or(|new| is_higher(new, old)))
            }
            (Self::Disruption(before), Self::Disruption(after)) => is_looser(before, after),
            _ => self != after,
        }
    }
}

fn is_higher(new: &str, old: &str) -> bool {
    quantity(new).zip(quantity(old)).map_or(new != old, |(new, old)| new > old)
}

fn is_looser(before: &Disruption, after: &Disruption) -> bool {
    let binding = |disruption: &Disruption| {
        Vec::from_iter(disruption.budgets().into_iter().filter(|budget| budget.covers(UNDERUTILIZED)))
    };
    let kept = binding(after);
    after.eagerness() > before.eagerness()
        || after.patience() < before.patience()
        || binding(before).iter().any(|old| !kept.iter().any(|new| is_as_strict(new, old)))
}

fn is_as_strict(new: &Budget, old: &Budget) -> bool {
    let size = |budget: &Budget| {
        let nodes = budget.nodes.as_deref().unwrap_or(DEFAULT_BUDGET);
        Some((nodes.ends_with('%'), nodes.trim_end_matches('%').parse::<u64>().ok()?))
    };
    let as_small = size(new).zip(size(old)).is_some_and(|(new, old)| new.0 == old.0 && new.1 <= old.1);
    let as_often = new.schedule.is_none() || (&new.schedule, &new.duration) == (&old.schedule, &old.duration);
    as_often && (new.is_zero() || as_small || old.nodes.as_deref() == Some("100%"))
}

//! What a part of a stack offers consolidation. An edit counts as offering more unless it is known not to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::digest_of;
use crate::model::pool::{Disruption, UNDERUTILIZED};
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
        || binding(before).iter().any(|old| !kept.iter().any(|new| new.is_as_strict_as(old)))
}

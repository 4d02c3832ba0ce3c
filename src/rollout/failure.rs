//! A rollout whose step has failed, and the way back from it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::target::{Target, VERSION_FIELD, class_field, template_field};
use crate::api::RolloutStatus;
use crate::desired::classes;
use crate::model::{fields, listing};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Failure {
    /// The rollout as it was last shown, with the evidence for a message.
    pub rollout: RolloutStatus,
    pub at: Timestamp,
    /// The failure stands for as long as the pool aims at this.
    pub target: String,
    /// What the user would do to take the change back, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub way_back: Option<String>,
    /// The alias that kfs has put back, once the nodes run it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverted_to: Option<String>,
}

/// The edit that leads from a pool's target back to the one before.
pub(super) fn way_back(pool: &str, before: &Target, target: &Target) -> Option<String> {
    if let Some((old, _)) = before.pin.as_ref().zip(target.pin.as_ref()).filter(|(old, new)| old.rest == new.rest) {
        return Some(format!("set {}.ami to {}", classes::path(&target.class_name), old.alias));
    }
    let changed = |field: String, from, to| {
        let paths = fields::changed(from, to).into_iter().map(|change| change.path);
        paths.map(move |path| if path.is_empty() { field.clone() } else { format!("{field}.{path}") })
    };
    let mut all = Vec::from_iter(changed(template_field(pool), &before.template, &target.template));
    if before.class_name == target.class_name {
        all.extend(changed(class_field(&target.class_name), &before.class, &target.class));
    }
    all.extend((before.karpenter != target.karpenter).then(|| VERSION_FIELD.into()));
    (!all.is_empty()).then(|| format!("change back {}", listing(all)))
}

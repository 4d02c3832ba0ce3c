//! A rollout whose step has failed, and the way back from it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::target::{Target, VERSION_FIELD, class_field, template_field};
use crate::api::RolloutStatus;
use crate::desired::{classes, pools};
use crate::model::{Problem, Reason, fields, listing};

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

impl Draft<'_> {
    /// With the evidence, and the ways on from there.
    pub fn failure(&self) -> Option<Problem> {
        let (failed, pool) = (self.record.failed.as_ref()?, self.pool.name());
        let RolloutStatus { id, step, steps, message, .. } = &failed.rollout;
        let (step, steps) = (step.unwrap_or(1), steps.unwrap_or(1));
        let cause =
            format!("rollout {id} has failed at step {step} of {steps}: {}", message.as_deref().unwrap_or_default());
        let (cause, fix) = match (&failed.reverted_to, self.pending()) {
            (Some(alias), pending) => (
                format!("{cause}. Its nodes are back on {alias}, and the release that failed is not offered again"),
                match self.offer().zip(pending) {
                    Some((offer, id)) => {
                        format!("run `kfs resume {pool}` to clear this, or approve {id} for {}", offer.alias)
                    }
                    None => format!("run `kfs resume {pool}` to clear this, or wait for a newer release"),
                },
            ),
            (None, None) => {
                let waits_for = self.record.running.as_ref().and_then(|it| it.steps.as_ref()?.waits_for.as_ref());
                let why = waits_for.map(|why| format!(", but {why}")).unwrap_or_default();
                (format!("{cause}. It is being reverted{why}"), "wait until that has ended".into())
            }
            (None, Some(retry)) => {
                let go_on = format!("to go on, approve {retry}");
                (cause, failed.way_back.as_ref().map_or(go_on.clone(), |back| format!("{back}; or, {go_on}")))
            }
        };
        Some(Problem::stalled(Reason::RolloutFailed, cause, fix).at(pools::path(pool)))
    }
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

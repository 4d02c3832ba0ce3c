//! Keeps its own account of how many of the first nodes may have gone, from the clock and what has happened.

use jiff::{SignedDuration, Timestamp};
use kfs::api::{RolloutOutcome, marks};
use kfs::model::Claim;

use crate::cluster::DRIFT_HOLD;
use crate::fleet::{Fleet, OLD};

pub const SOAK_SECONDS: i64 = 30;

#[derive(Clone, Debug, Default, Hash)]
pub struct Judge {
    /// How many of the first nodes Karpenter has replaced.
    replaced: usize,
    /// When the first of them went, for whatever reason.
    first_gone: Option<Timestamp>,
    /// When the id was taken out or the alarm fired. Time passes only once the operator has seen that.
    pub stopped_at: Option<Timestamp>,
    /// No operator has run for a quarter of an hour.
    pub is_abandoned: bool,
    pub offence: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    Succeeded,
    Failed,
    Reverted,
    Withdrawn,
    NeverBegan,
}

impl Judge {
    pub fn sees_loss(&mut self, now: Timestamp) {
        self.first_gone.get_or_insert(now);
    }

    /// `is_first` says that the node was there before the rollout.
    pub fn sees_replacement(&mut self, fleet: &Fleet, is_first: bool) {
        let has_soaked = self.first_gone.is_some_and(|at| fleet.now >= at + SignedDuration::from_secs(SOAK_SECONDS));
        self.offence = match () {
            () if fleet.live("a").annotation(marks::PAUSED).is_some() => Some("a node went while the pool was paused"),
            () if self.is_abandoned => Some("a node went long after the operator had stopped"),
            () if self.stopped_at.is_some_and(|at| at < fleet.now) => Some("a node went after the rollout was stopped"),
            () if !is_first || self.replaced == 0 => None,
            () if !has_soaked => Some("a second node went before the canary had soaked"),
            () if fleet.flaw.is_some() => Some("a second node went although the canary was bad"),
            () => None,
        };
        if is_first {
            self.replaced += 1;
            self.sees_loss(fleet.now);
        }
    }
}

impl Ending {
    /// How a rollout has ended once nothing more happens. `None` if it has left something out of order.
    pub fn of(fleet: &Fleet) -> Option<Self> {
        let is_drifted = |claim: &Claim| claim.drift.is_some();
        let is_clear = fleet.nodes.values().all(|node| node.fence.is_none() && !node.is_kept);
        let ending = match fleet.outcomes("a").first() {
            Some(RolloutOutcome::Succeeded) if !fleet.claims.iter().any(is_drifted) => Self::Succeeded,
            Some(RolloutOutcome::Reverted) if fleet.amis().iter().all(|ami| *ami == OLD) => Self::Reverted,
            Some(RolloutOutcome::Failed) => Self::Failed,
            Some(RolloutOutcome::Withdrawn) => Self::Withdrawn,
            None if fleet.count("a") == 0 => Self::NeverBegan,
            _ => return None,
        };
        (is_clear && fleet.holds("a") == DRIFT_HOLD).then_some(ending)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeds",
            Self::Failed => "fails",
            Self::Reverted => "is reverted",
            Self::Withdrawn => "is withdrawn",
            Self::NeverBegan => "ends before its first step",
        }
    }
}

//! What the pools' rollouts ask of the pins of their classes.

use std::collections::BTreeSet;

use super::intent::{Intent, is_paused};
use super::record::Record;
use super::target::{Release, version_of};
use crate::model::Object;

#[derive(Clone, Debug, Default)]
pub struct Moves {
    /// With whether each is a revert.
    wanted: Vec<(Release, bool)>,
    rejected: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// A version such as `v1.46.0`.
    pub to: String,
    pub is_revert: bool,
}

impl Moves {
    pub fn of(pools: &[Object], intent: &Intent) -> Self {
        let mut moves = Self::default();
        for pool in pools.iter().filter(|pool| intent.manages(pool)) {
            let (record, _) = Record::of(pool, intent.modes(pool.name()), true);
            moves.rejected.extend(record.rejected);
            let running = record.running.filter(|it| !it.queued && it.is_approved(intent) && !is_paused(pool));
            moves.wanted.extend(running.and_then(|running| Some((running.release?, running.reverts))));
        }
        moves
    }

    /// Where a pin that is at the version `current` is to go. A revert wins.
    pub fn of_class(&self, class: &str, current: &str) -> Option<Move> {
        let applies = |(release, is_revert): &&(Release, bool)| {
            release.class == class
                && version_of(&release.from) == current
                && (*is_revert || !self.rejected.contains(&release.to))
        };
        let (release, is_revert) = self.wanted.iter().filter(applies).max_by_key(|(_, is_revert)| *is_revert)?;
        Some(Move { to: version_of(&release.to).into(), is_revert: *is_revert })
    }

    /// The aliases that have been reverted.
    pub fn rejected(&self) -> &BTreeSet<String> {
        &self.rejected
    }
}

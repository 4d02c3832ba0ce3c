//! What a whole pass has worked out for one edit of the stack. Holding needs none of it; lifting does.

use std::collections::{BTreeMap, BTreeSet};

use super::offer::Offer;
use super::target::{RETIRE, Target};
use crate::model::{Object, digest_of};

/// Something whose write can cost nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Pool(String),
    Class(String),
    /// Karpenter's version, or an image that may be another one.
    Version,
    CaBundle,
    Settings,
    /// Creating Karpenter's Deployment, or scaling it up from zero.
    Start,
}

/// A part of the stack that consolidation's choices depend on.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub subject: Subject,
    /// As kfs last wrote it.
    pub written: Offer,
    /// `None` while the spec's is invalid, and for a pool that has left the spec.
    pub wanted: Option<Offer>,
    /// Whether Karpenter works with what is wanted.
    pub is_settled: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Aims {
    /// The [`super::Intent::edit`] that they are for.
    pub edit: String,
    /// Of each listed pool.
    pub(super) targets: BTreeMap<String, Target>,
    /// By their field in the stack.
    pub(super) sources: BTreeMap<String, Source>,
    /// For each pool, the fields whose coming write could cost it a busy node.
    pub exposed: BTreeMap<String, BTreeSet<String>>,
    /// The pools that get no hold on consolidation only because they have no node.
    pub(super) empty_pools: Vec<String>,
    /// The aliases that any pool has reverted.
    pub(super) rejected: BTreeSet<String>,
    /// The pools that could lose a busy node to consolidation, once they are as the stack has them.
    pub(super) consolidating: BTreeSet<String>,
}

/// The pools whose holds may be lifted, because Karpenter has seen all that the edit means for them. Until it has,
/// replacements would be launched from what came before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Readiness {
    pub edit: String,
    /// Each one's target, and a digest of the template that it was found with.
    pools: BTreeMap<String, (String, String)>,
}

impl Source {
    /// What is about to be written, if that may give consolidation a new choice.
    pub fn widening(&self) -> Option<&Offer> {
        self.wanted.as_ref().filter(|wanted| self.written.is_widened_by(wanted))
    }
}

impl Readiness {
    pub fn of<'a>(aims: &Aims, pools: impl IntoIterator<Item = &'a Object>) -> Self {
        let entry = |pool: &Object| {
            let target = aims.targets.get(pool.name()).map_or(RETIRE, |target| &target.digest);
            (pool.name().into(), (target.into(), digest_of(&pool.spec()["template"])))
        };
        Self { edit: aims.edit.clone(), pools: pools.into_iter().map(entry).collect() }
    }

    pub(super) fn has(&self, edit: &str, pool: &Object, target: &str) -> bool {
        let found = self.pools.get(pool.name()).filter(|_| self.edit == edit);
        found.is_some_and(|found| found.0 == target && found.1 == digest_of(&pool.spec()["template"]))
    }
}

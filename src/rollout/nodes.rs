//! The old and the new nodes of a rollout.

use crate::model::Claim;

/// How the old nodes leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    /// Those that have drifted are replaced.
    Drift,
    /// Any of them may be consolidated as well.
    DriftOrConsolidation,
    /// All are drained into other pools.
    Retirement,
    /// A static pool is scaled down. Karpenter picks the nodes, and no fence would stop it.
    Shrinking,
}

/// A pool's nodes as its rollout divides them.
pub(super) struct Nodes<'a> {
    pub pool: &'a str,
    pub way: Way,
    pub old: Vec<&'a Claim>,
    pub new: Vec<&'a Claim>,
    pub replaced: usize,
    pub is_static: bool,
    /// Whether an old node that has not drifted may still do so, or be consolidated.
    pub is_early: bool,
}

impl Nodes<'_> {
    pub fn key<'c>(&self, claim: &'c Claim) -> &'c str {
        claim.name.strip_prefix(self.pool).unwrap_or(&claim.name)
    }

    pub fn is_due(&self, claim: &Claim) -> bool {
        self.way != Way::Drift || claim.drift.is_some()
    }
}

//! Judges AWS calls against IAM policies. The sandbox enforces none; an evaluator that this project did
//! not write gives the verdicts afterwards.

mod access;
mod accesses;
mod history;
mod identity;

use std::collections::BTreeSet;

use anyhow::Result;

pub use access::Access;
pub use identity::Identity;

use self::history::History;
use crate::aws::{Aws, Mark};

impl Identity {
    /// A role with the inline policies and the boundary that it was last given, even if it has gone since.
    pub fn of(aws: &Aws, role_arn: &str) -> Result<Self> {
        let mut history = History::default();
        for call in aws.calls_since(Mark::default()) {
            history.note(aws, &call);
        }
        history.identity(role_arn)
    }
}

/// The distinct accesses that a role's calls have needed so far.
pub fn needed_by(aws: &Aws, role_arn: &str) -> Result<Vec<Access>> {
    let (mut history, mut needed) = (History::default(), BTreeSet::new());
    for call in aws.calls_since(Mark::default()) {
        if call.principal == role_arn {
            needed.extend(accesses::of(aws, &history, &call)?);
        }
        history.note(aws, &call);
    }
    Ok(needed.into_iter().collect())
}

/// What a role's calls have needed, and its policies or its boundary do not allow.
pub fn lacked_by(aws: &Aws, role_arn: &str) -> Result<Vec<Access>> {
    Identity::of(aws, role_arn)?.denied(&needed_by(aws, role_arn)?)
}

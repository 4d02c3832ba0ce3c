//! The cluster's pools and classes, whoever manages them. Those of EKS Auto Mode are left out.

use super::pass::Pass;
use crate::api::{PoolStatus, marks};
pub use crate::cluster::fleet::Fleet;
use crate::model::rollout::Record;
use crate::model::{Claim, Object};

/// Whether the stack manages a pool, or is about to. Only the label counts for a pool that the spec
/// does not list, so that taking it off lets the pool go for good.
pub fn is_managed(pass: Pass, pool: &Object) -> bool {
    pool.is_labelled() || (pass.spec().pool_mode(pool.name()).is_some() && (pass.spec().adopt || pool.is_ours()))
}

pub fn record_of(pool: &Object) -> Record {
    Record::parse(pool.annotation(marks::ROLLOUT))
}

pub fn count<T>(items: impl IntoIterator<Item = T>) -> i64 {
    items.into_iter().count().try_into().unwrap_or(i64::MAX)
}

/// A pool's counts, with no rollout.
pub fn counts(name: &str, claims: &[&Claim]) -> PoolStatus {
    let drifted = count(claims.iter().filter(|claim| claim.drift.is_some()));
    PoolStatus { name: name.into(), nodes: count(claims), drifted, ..PoolStatus::default() }
}

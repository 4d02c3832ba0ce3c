//! The cluster's pools and classes, whoever manages them. Those of EKS Auto Mode are left out.

use super::pass::Pass;
use crate::api::{PoolStatus, marks};
use crate::cluster::{Kube, Object, Query};
use crate::desired::kinds::{NODE_CLASS, NODE_POOL};
use crate::desired::pools::class_of;
use crate::plan::rollout::Record;
use crate::plan::{Claim, Result};

#[derive(Debug, Default)]
pub struct Fleet {
    pub pools: Vec<Object>,
    pub classes: Vec<Object>,
    /// Names of the pools of other providers.
    pub other_pools: Vec<String>,
}

impl Fleet {
    pub async fn read(kube: &Kube) -> Result<Self> {
        let (pools, classes) = futures::try_join!(kube.list(Query::all(NODE_POOL)), kube.list(Query::all(NODE_CLASS)))?;
        let (pools, others): (Vec<_>, Vec<_>) = pools.into_iter().partition(|pool| class_of(pool.spec()).is_some());
        Ok(Self { pools, classes, other_pools: others.iter().map(|pool| pool.name().into()).collect() })
    }

    pub fn pool(&self, name: &str) -> Option<&Object> {
        self.pools.iter().find(|pool| pool.name() == name)
    }

    pub fn class(&self, name: &str) -> Option<&Object> {
        self.classes.iter().find(|class| class.name() == name)
    }
}

/// Whether the stack manages a pool, or is about to. Only the label counts for a pool that the spec
/// does not list, so that taking it off lets the pool go for good.
pub(super) fn is_managed(pass: Pass, pool: &Object) -> bool {
    pool.is_labelled() || (pass.spec().pool_mode(pool.name()).is_some() && (pass.spec().adopt || pool.is_ours()))
}

pub fn record_of(pool: &Object) -> Record {
    Record::parse(pool.annotation(marks::ROLLOUT))
}

pub(super) fn count<T>(items: impl IntoIterator<Item = T>) -> i64 {
    items.into_iter().count().try_into().unwrap_or(i64::MAX)
}

/// A pool's counts, with no rollout.
pub(super) fn counts(name: &str, claims: &[&Claim]) -> PoolStatus {
    let drifted = count(claims.iter().filter(|claim| claim.drift.is_some()));
    PoolStatus { name: name.into(), nodes: count(claims), drifted, ..PoolStatus::default() }
}

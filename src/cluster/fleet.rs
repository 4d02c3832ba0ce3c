//! The cluster's pools and classes, whoever manages them. Those of EKS Auto Mode are left out.

use super::{Kube, Query};
use crate::desired::pools::class_of;
use crate::model::kinds::{NODE_CLASS, NODE_POOL};
use crate::model::{Object, Result};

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

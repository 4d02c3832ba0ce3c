//! Finds Karpenter, whoever installed it.

use super::{Kube, Query};
use crate::desired::karpenter::NAME_LABEL;
use crate::desired::karpenter::running::controller;
use crate::model::fields::text;
use crate::model::kinds::DEPLOYMENT;
use crate::model::{Object, Result};

/// Karpenter's Deployments in any namespace: by label, and if `thorough` by image too.
pub async fn deployments(kube: &Kube, thorough: bool) -> Result<Vec<Object>> {
    let all = Query::all(DEPLOYMENT);
    let query = if thorough { all } else { all.labels(&format!("{NAME_LABEL}=karpenter")) };
    let is_karpenter = |live: &Object| {
        live.label(NAME_LABEL) == Some("karpenter") || text(&controller(live)["image"]).contains("karpenter/controller")
    };
    kube.collect(query, |live: Object| is_karpenter(&live).then_some(live)).await
}

//! What the pods under kfs's Fargate profiles cost.

use serde::Serialize;

use crate::cluster::{Kube, Query};
use crate::desired::fargate_cost::{Price, Size};
use crate::desired::profiles::PROFILE_LABEL;
use crate::model::kinds::POD;
use crate::model::{Object, Result};

/// Dollars, for a month of running as they do now.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    pub price: Price,
    pub monthly_cost: f64,
    pub pods: Vec<BilledPod>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BilledPod {
    pub name: String,
    #[serde(flatten)]
    pub size: Size,
    pub monthly_cost: f64,
}

/// A pod is billed for as long as it has its node, even after it has finished.
pub async fn bill(kube: &Kube, price: Price) -> Result<Bill> {
    let cents = |dollars: f64| (dollars * 100.0).round() / 100.0;
    let billed = |pod: Object| {
        let is_ours = pod.label(PROFILE_LABEL)?.starts_with("kfs-") && pod.spec()["nodeName"].is_string();
        let size = Size::of_pod(&pod).filter(|_| is_ours)?;
        let name = format!("{}/{}", pod.namespace(), pod.name());
        Some(BilledPod { name, size, monthly_cost: cents(price.monthly(size)) })
    };
    let pods = kube.collect(Query::all(POD).labels(PROFILE_LABEL), billed).await?;
    Ok(Bill { price, monthly_cost: cents(pods.iter().fold(0.0, |sum, pod| sum + pod.monthly_cost)), pods })
}

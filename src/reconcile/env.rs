//! The clients, and the little that is remembered between passes. A restart may lose all of it.

use std::sync::Mutex;

use super::attempts::Attempts;
use super::releases::Releases;
use crate::aws::Aws;
use crate::cluster::Kube;
use crate::desired::karpenter::DEFAULT_CHART;
use crate::doctor::in_pass::Examined;
use crate::model::Result;
use crate::write_deadline::WriteDeadline;

pub struct Env {
    pub kube: Kube,
    pub aws: Aws,
    /// The chart of a stack that names none.
    pub default_chart: String,
    /// Whether a preview also runs the checks whose findings the controller puts into its conditions.
    pub findings_in_preview: bool,
    pub(super) releases: Mutex<Releases>,
    /// What Karpenter's CRDs were last found to be right for.
    pub(super) settled_crds: Mutex<Option<String>>,
    pub(super) attempts: Attempts,
    pub examined: Mutex<Examined>,
}

impl Env {
    pub async fn connect(write_deadline: WriteDeadline) -> Result<Self> {
        let (kube, aws) = futures::join!(Kube::from_env(write_deadline.clone()), Aws::from_env(write_deadline));
        let chart = std::env::var("KFS_KARPENTER_CHART").ok().filter(|chart| !chart.is_empty());
        let default_chart = chart.unwrap_or(DEFAULT_CHART.into());
        Ok(Self {
            kube: kube?,
            aws: aws?,
            default_chart,
            findings_in_preview: false,
            releases: Mutex::default(),
            attempts: Attempts::default(),
            examined: Mutex::default(),
            settled_crds: Mutex::default(),
        })
    }
}

//! What a staged rollout is judged by, beyond pools and claims.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

/// The annotation that keeps Karpenter from disrupting a Node.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The pools whose rollouts it is enough to judge by.
    pub pools: BTreeSet<String>,
    /// By name.
    pub nodes: HashMap<String, Node>,
    /// All that have not finished and are not being deleted.
    pub pods: Vec<Pod>,
    /// How many pods each Deployment and StatefulSet asks for, by [`Pod::workload`].
    pub replicas: HashMap<String, u32>,
    pub alarms: BTreeMap<String, Alarm>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub resource_version: String,
    pub is_ready: bool,
    /// It has [`DO_NOT_DISRUPT`], from whomever.
    pub is_kept: bool,
    /// Someone other than kfs has a share in that annotation.
    pub is_kept_by_user: bool,
    /// The pool whose rollout has fenced it.
    pub fence: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Pod {
    /// As `namespace/name`.
    pub name: String,
    /// Where it runs or, for a DaemonSet's, is meant to.
    pub node: String,
    /// As `Deployment namespace/name`. `None` for a pod that nothing replaces, and for a Job's.
    pub workload: Option<String>,
    pub is_daemon: bool,
    pub is_ready: bool,
    pub restarts: u32,
    pub created: Timestamp,
    /// Why it is not running, if it says.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// In any state but `ALARM`.
    Quiet,
    /// With CloudWatch's reason.
    Firing(String),
    Missing,
    Unreadable(String),
}

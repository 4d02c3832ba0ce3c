//! The names that every Karpenter goes by, whoever installed it.

pub const NAME_LABEL: &str = "app.kubernetes.io/name";
pub const VERSION_LABEL: &str = "app.kubernetes.io/version";
pub const LEASE_NAME: &str = "karpenter-leader-election";
pub const QUEUE_VARIABLE: &str = "INTERRUPTION_QUEUE";
/// The one setting whose change drifts nodes.
pub const CA_BUNDLE_VARIABLE: &str = "CLUSTER_CA_BUNDLE";

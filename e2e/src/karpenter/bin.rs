//! Where the scheduler can put a pod.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Taint};

use crate::labels::Labels;
use crate::resources::Resources;

/// A node that exists or is about to.
pub struct Bin {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub pods: Vec<Arc<Pod>>,
}

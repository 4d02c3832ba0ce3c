//! Node objects as a kubelet would register them.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use crate::aws::Aws;

/// A ready amd64 Linux node whose kubelet has the control plane's present version.
pub fn ready(name: &str, zone: &str, aws: &Aws) -> Result<Node> {
    let resources = json!({"cpu": "4", "memory": "16Gi", "ephemeral-storage": "20Gi", "pods": "58"});
    let now = jiff::Timestamp::now();
    Ok(serde_json::from_value(json!({
        "metadata": {
            "name": name,
            "labels": {
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/os": "linux",
                "kubernetes.io/hostname": name,
                "topology.kubernetes.io/region": aws.region(),
                "topology.kubernetes.io/zone": zone,
            },
        },
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now}],
            "nodeInfo": {
                "architecture": "amd64",
                "operatingSystem": "linux",
                "kubeletVersion": format!("v{}.0-eks-sandbox", aws.kubernetes_version()),
            },
        },
    }))?)
}

/// A node of a managed node group.
pub fn of_group(name: &str, aws: &Aws) -> Result<Node> {
    let mut node = ready(name, &aws.network().private[0].zone, aws)?;
    node.labels_mut().insert("eks.amazonaws.com/nodegroup".into(), "system".into());
    Ok(node)
}

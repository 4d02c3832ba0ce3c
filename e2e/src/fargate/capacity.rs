//! The size that Fargate provisions, and bills, for a pod.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde_json::json;

use crate::resources::quantity;

const GIB: f64 = (1u64 << 30) as f64;

/// Each number of vCPUs with its least and most memory, and the step between, in GB.
const SIZES: [(f64, f64, f64, f64); 8] = [
    (0.25, 0.5, 0.5, 0.5),
    (0.25, 1.0, 2.0, 1.0),
    (0.5, 1.0, 4.0, 1.0),
    (1.0, 2.0, 8.0, 1.0),
    (2.0, 4.0, 16.0, 1.0),
    (4.0, 8.0, 30.0, 1.0),
    (8.0, 16.0, 60.0, 4.0),
    (16.0, 32.0, 120.0, 8.0),
];

/// The annotation `CapacityProvisioned`, such as `0.25vCPU 0.5GB`, or `None` if no size is large enough.
pub fn provisioned(pod: &PodSpec) -> Option<String> {
    let cpu = requested(pod, "cpu");
    // Fargate adds 256 MB for its own components.
    let memory = requested(pod, "memory") / GIB + 0.25;
    let (cpus, least, _, step) = SIZES.into_iter().find(|&(cpus, _, most, _)| cpu <= cpus && memory <= most)?;
    Some(format!("{cpus}vCPU {}GB", least.max((memory / step).ceil() * step)))
}

fn requested(pod: &PodSpec, resource: &str) -> f64 {
    let of = |container: &Container| quantity(&json!(container.resources)["requests"][resource]);
    let together = pod.containers.iter().filter_map(of).sum();
    pod.init_containers.iter().flatten().filter_map(of).fold(together, f64::max)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn requests_round_up_to_a_size() {
        for (cpu, memory, expected) in [
            ("0", "0", Some("0.25vCPU 0.5GB")),
            ("250m", "256M", Some("0.25vCPU 0.5GB")),
            ("250m", "512Mi", Some("0.25vCPU 1GB")),
            ("1", "1700Mi", Some("1vCPU 2GB")),
            ("1", "2Gi", Some("1vCPU 3GB")),
            ("1", "8Gi", Some("2vCPU 9GB")),
            ("17", "1Gi", None),
        ] {
            let container = json!({"name": "a", "resources": {"requests": {"cpu": cpu, "memory": memory}}});
            let pod = serde_json::from_value(json!({"containers": [container]})).unwrap();
            assert_eq!(super::provisioned(&pod).as_deref(), expected, "{cpu} {memory}");
        }
    }
}

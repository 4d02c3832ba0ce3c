//! The instance types on offer.

use std::sync::LazyLock;

use crate::labels::{ARCH, INSTANCE_TYPE, Labels, labels};
use crate::resources::Resources;

pub struct InstanceType {
    pub labels: Labels,
    pub capacity: Resources,
}

const FAMILIES: [&str; 22] = [
    "c6i", "m6i", "r6i", "c7i", "m7i", "r7i", "c6a", "m6a", "c5", "m5", "r5", "t3", "t3a", "c6g", "m6g", "r6g", "c7g",
    "m7g", "t4g", "i3", "g5", "g4dn",
];
const SIZES: [(&str, i64); 5] = [("large", 2), ("xlarge", 4), ("2xlarge", 8), ("4xlarge", 16), ("8xlarge", 32)];

/// In order of preference, which stands in for price: the smallest first.
pub static INSTANCE_TYPES: LazyLock<Vec<InstanceType>> = LazyLock::new(|| {
    SIZES.iter().flat_map(|&(size, cpus)| FAMILIES.map(|family| InstanceType::new(family, size, cpus))).collect()
});

impl InstanceType {
    pub fn name(&self) -> &str {
        &self.labels[INSTANCE_TYPE]
    }

    pub fn arch(&self) -> &str {
        &self.labels[ARCH]
    }

    fn new(family: &str, size: &str, cpus: i64) -> Self {
        let (category, generation, variant) = (&family[..1], &family[1..2], &family[2..]);
        let gibibytes_per_cpu = match category {
            "c" => 2,
            "r" | "i" => 8,
            _ => 4,
        };
        let (arch, maker) = match variant {
            "g" => ("arm64", "aws"),
            "a" => ("amd64", "amd"),
            _ => ("amd64", "intel"),
        };
        let mebibytes = cpus * gibibytes_per_cpu * 1024;
        let labels = labels([
            (ARCH, arch),
            ("kubernetes.io/os", "linux"),
            (INSTANCE_TYPE, &format!("{family}.{size}")),
            ("karpenter.k8s.aws/instance-category", category),
            ("karpenter.k8s.aws/instance-family", family),
            ("karpenter.k8s.aws/instance-generation", generation),
            ("karpenter.k8s.aws/instance-size", size),
            ("karpenter.k8s.aws/instance-cpu", &cpus.to_string()),
            ("karpenter.k8s.aws/instance-cpu-manufacturer", maker),
            ("karpenter.k8s.aws/instance-memory", &mebibytes.to_string()),
            ("karpenter.k8s.aws/instance-hypervisor", "nitro"),
        ]);
        Self { labels, capacity: Resources { millicpu: cpus * 1000, memory: mebibytes << 20, pods: 110 } }
    }
}

/// What is left for pods once the kubelet has had its share.
pub fn allocatable(capacity: Resources) -> Resources {
    capacity - Resources { millicpu: 70, memory: 600 << 20, pods: 0 }
}

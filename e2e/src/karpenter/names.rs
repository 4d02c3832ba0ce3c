//! Karpenter's labels, annotations, tags, finalizers and taints.

pub const POOL: &str = "karpenter.sh/nodepool";
pub const CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const RESERVATION: &str = "karpenter.k8s.aws/capacity-reservation-id";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";

pub const POOL_HASH: &str = "karpenter.sh/nodepool-hash";
pub const POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
pub const CLASS_HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
pub const CLASS_HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

pub const CLUSTER_TAG: &str = "eks:eks-cluster-name";
pub const CLAIM_TAG: &str = "karpenter.sh/nodeclaim";

pub const FINALIZER: &str = "karpenter.sh/termination";
pub const CLASS_FINALIZER: &str = "karpenter.k8s.aws/termination";
pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";

pub const CLASS_GROUP: &str = "karpenter.k8s.aws";

//! The kinds of node that may join, and who each is to Kubernetes.

#[derive(Clone, Copy)]
pub enum NodeKind {
    Ec2,
    Fargate,
}

impl NodeKind {
    pub fn of_entry_type(entry_type: &str) -> Option<Self> {
        match entry_type {
            "EC2_LINUX" | "EC2_WINDOWS" | "EC2" => Some(Self::Ec2),
            "FARGATE_LINUX" | "HYBRID_LINUX" | "HYPERPOD_LINUX" => Some(Self::Fargate),
            _ => None,
        }
    }

    pub fn entry_type(self) -> &'static str {
        match self {
            Self::Ec2 => "EC2_LINUX",
            Self::Fargate => "FARGATE_LINUX",
        }
    }

    pub fn username(self) -> &'static str {
        match self {
            Self::Ec2 => "system:node:{{EC2PrivateDNSName}}",
            Self::Fargate => "system:node:{{SessionName}}",
        }
    }

    pub fn groups(self) -> &'static [&'static str] {
        match self {
            Self::Ec2 => &["system:bootstrappers", "system:nodes"],
            Self::Fargate => &["system:bootstrappers", "system:nodes", "system:node-proxier"],
        }
    }
}

//! What a pass did, or would do, and what it found.

use std::collections::BTreeSet;

use super::fleet::Fleet;
use super::goal::Goal;
use crate::api::{AwsStatus, PoolStatus};
use crate::desired::versions::Version;
use crate::model::{Change, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Cluster,
    Iam,
    Fargate,
    Interruption,
    Karpenter,
    CoreDns,
    NodePools,
}

impl Stage {
    pub const ALL: [Self; 7] =
        [Self::Cluster, Self::Iam, Self::Fargate, Self::Interruption, Self::Karpenter, Self::CoreDns, Self::NodePools];

    pub fn condition(self) -> &'static str {
        match self {
            Self::Cluster => "ClusterReady",
            Self::Iam => "IamReady",
            Self::Fargate => "FargateReady",
            Self::Interruption => "InterruptionReady",
            Self::Karpenter => "KarpenterReady",
            Self::CoreDns => "CoreDNSReady",
            Self::NodePools => "NodePoolsReady",
        }
    }
}

#[derive(Debug, Default)]
pub struct Report {
    /// Changes that were made, in order.
    pub done: Vec<Change>,
    /// Changes that were only planned, because of the mode or because the stack is suspended.
    pub planned: Vec<(Stage, Change)>,
    pub problems: Vec<(Stage, Problem)>,
    /// Findings that leave their stage ready.
    pub warnings: Vec<(Stage, Problem)>,
    /// The stages that ran.
    pub reached: BTreeSet<Stage>,
    pub pools: Vec<PoolStatus>,
    /// Whether the pass got far enough for `pools` to be whole.
    pub pools_counted: bool,
    /// Each approval that a change needs for a pool that the stack does not manage, given or not: pool and id.
    pub bystanders: Vec<(String, String)>,
    pub aws: AwsStatus,
    pub karpenter_version: Option<Version>,
    /// Nothing is wrong, but something is under way that no watch will announce.
    pub poll: bool,
    /// The stack's finalizer has been removed.
    pub released: bool,
    /// What the pass aimed at, and the pools and classes as it found them.
    pub basis: Option<(Goal, Fleet)>,
}

impl Report {
    pub fn stopped_by(problem: Problem) -> Self {
        Self { problems: vec![(Stage::Cluster, problem)], reached: [Stage::Cluster].into(), ..Self::default() }
    }

    pub fn problems_of(&self, stage: Stage) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(move |(of, _)| *of == stage).map(|(_, problem)| problem)
    }
}

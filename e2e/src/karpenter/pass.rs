//! What each step of a pass works with.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::api::DynamicObject;
use kube::{Api, Client};

use super::cluster::{Cluster, api};
use super::leader::Leader;
use super::memory::Memory;
use super::shared::Shared;
use super::writer::Writer;
use crate::aws::Aws;

/// One pass. Its steps are in the files named after them.
pub struct Pass<'a> {
    pub cluster: &'a Cluster,
    pub leader: &'a Leader,
    pub admin: &'a Client,
    pub aws: &'a Aws,
    pub iam: &'a aws_sdk_iam::Client,
    pub ec2: &'a aws_sdk_ec2::Client,
    pub shared: &'a Shared,
    pub memory: &'a mut Memory,
    /// Something failed, or waits for a change that no watch reports.
    pub retry: bool,
}

impl<'a> Pass<'a> {
    /// One object's failure does not stop the pass.
    pub fn check(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            log(&error);
            self.retry = true;
        }
    }

    pub fn cluster_name(&self) -> &'a str {
        self.leader.setting("CLUSTER_NAME").unwrap_or(self.aws.cluster_name())
    }

    pub fn pools(&self) -> Writer<'a, DynamicObject> {
        Writer { api: api(&self.leader.client, "NodePool"), cache: &self.cluster.pools }
    }

    pub fn claims(&self) -> Writer<'a, DynamicObject> {
        Writer { api: api(&self.leader.client, "NodeClaim"), cache: &self.cluster.claims }
    }

    pub fn classes(&self) -> Writer<'a, DynamicObject> {
        Writer { api: api(&self.leader.client, "EC2NodeClass"), cache: &self.cluster.classes }
    }

    pub fn nodes(&self) -> Writer<'a, Node> {
        Writer { api: Api::all(self.leader.client.clone()), cache: &self.cluster.nodes }
    }
}

pub fn log(error: &anyhow::Error) {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) if [404, 409, 429].contains(&status.code) => {
            tracing::debug!("Karpenter stand-in: {error:#}");
        }
        _ => tracing::warn!("Karpenter stand-in: {error:#}"),
    }
}

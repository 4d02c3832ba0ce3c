//! The spec and the cluster's facts, checked and rendered: what a pass aims at.

use serde_json::Value;

use super::bystanders;
use super::fleet::Fleet;
use super::install::Install;
use super::pass::Pass;
use super::releases::{self, Choice};
use crate::api::{NodePool, Placement, StringMap};
use crate::aws;
use crate::cluster::authority::check_connected;
use crate::desired::facts::{Cluster, Network};
use crate::desired::interruption::{self, Queue};
use crate::desired::names::Names;
use crate::desired::roles::RoleRefs;
use crate::desired::versions::{Since, Version};
use crate::desired::{Manifest, classes, karpenter, pools, schema, selectors, subnets, tags};
use crate::model::kinds::{Kind, NODE_CLASS, NODE_POOL};
use crate::model::{Reason, Result, rollout};

#[derive(Debug)]
pub struct Goal {
    pub cluster: Cluster,
    pub network: Network,
    pub names: Names,
    pub subnets: Result<Vec<String>>,
    pub tags: StringMap,
    pub roles: RoleRefs,
    pub queue: Option<Queue>,
    pub core_dns: Placement,
    pub install: Install,
    pub karpenter: Choice,
    /// Karpenter's setting: the spec's, unless that waits for an approval.
    pub ca_bundle: Option<String>,
    /// An invalid class or pool keeps its place, so that it is never mistaken for a removed one.
    pub classes: Vec<(String, Result<Manifest>)>,
    pub pools: Vec<(NodePool, Result<Manifest>)>,
}

impl Goal {
    /// Fails only on what leaves nothing to work with. Lesser problems stay with what they block.
    pub(super) async fn resolve(pass: Pass<'_>, fleet: &Fleet, core_dns: Placement) -> Result<Self> {
        let spec = pass.spec();
        pass.check(tags::check(&spec.tags));
        let cluster = connected_cluster(pass).await?;
        let (network, install) =
            futures::join!(aws::network::observe(pass.aws(), &cluster.vpc_id), Install::find(pass));
        let (network, install) = (network?, install?);
        let karpenter = releases::choose(pass, &cluster, &install, fleet).await?;
        let ca_bundle = ca_bundle(pass, fleet, &install, karpenter.version);
        let subnets = subnets::choose(&spec.subnet_ids, &cluster, &network);
        pass.check(subnets.clone());

        let roles = RoleRefs::of(&spec.iam, &cluster);
        let defaults = classes::Defaults {
            role_name: roles.node.name(),
            instance_profile: spec.iam.instance_profile.as_deref(),
            subnet_ids: &subnets,
            security_group_id: &cluster.security_group_id,
            version: karpenter.version,
            kubernetes: Some(cluster.minor),
        };
        let known_fields = |path: &str, kind: Kind, manifest: &Manifest| {
            let schema = karpenter.target.as_ref().map_or(&Value::Null, |release| release.spec_schema(kind));
            schema::check_known(path, manifest.spec(), schema)
        };
        let classes = spec.classes().into_iter().map(|class| {
            let path = format!("{}.spec", classes::path(&class.name));
            let manifest = classes::render(&class, &defaults).and_then(|manifest| {
                known_fields(&path, NODE_CLASS, &manifest)?;
                selectors::check(&path, manifest.spec(), &network).map(|()| manifest)
            });
            (class.name, manifest)
        });
        let pools = spec.pools().into_iter().map(|pool| {
            let path = format!("{}.spec", pools::path(&pool.name));
            let manifest = pools::render(&pool, spec, karpenter.version)
                .and_then(|manifest| known_fields(&path, NODE_POOL, &manifest).map(|()| manifest));
            (pool, manifest)
        });
        let (classes, pools) = (classes.collect(), pools.collect());
        Ok(Self {
            names: Names::of(&cluster),
            tags: tags::of_stack(pass.owner().stack, &tags::valid(&spec.tags)),
            queue: interruption::queue(&spec.interruption, &cluster),
            cluster,
            network,
            subnets,
            roles,
            core_dns,
            install,
            karpenter,
            ca_bundle,
            classes,
            pools,
        })
    }

    pub fn class(&self, name: &str) -> Option<&Manifest> {
        self.classes.iter().find(|(class, _)| class == name)?.1.as_ref().ok()
    }

    /// What a listed pool's nodes would be replaced with. An invalid pool or class has a target of
    /// its own, so that no rollout runs on towards it.
    pub fn target(&self, pool: &str) -> String {
        let manifest =
            self.pools.iter().find(|(listed, _)| listed.name == pool).and_then(|(_, manifest)| manifest.as_ref().ok());
        let spec = manifest.map_or(&Value::Null, Manifest::spec);
        let class = pools::class_of(spec).and_then(|class| self.class(class)).map_or(&Value::Null, Manifest::spec);
        let karpenter: Vec<String> =
            [self.karpenter.version.to_string()].into_iter().chain(self.ca_bundle.clone()).collect();
        rollout::target(&spec["template"], class, &karpenter.join(" "))
    }
}

fn ca_bundle(pass: Pass, fleet: &Fleet, install: &Install, version: Version) -> Option<String> {
    let asked = karpenter::ca_bundle(&pass.spec().karpenter);
    // Where no Karpenter is known, the choice of its version has asked already.
    let is_known = install.deployment.is_some() || pass.ledger().karpenter.is_some();
    let drifts = is_known && asked != install.ca_bundle.as_deref() && version.has(Since::CaBundleInHash);
    match drifts && !bystanders::allow_ca_bundle(pass, fleet, install.deployment.as_ref(), asked) {
        true => install.ca_bundle.clone(),
        false => asked.map(Into::into),
    }
}

/// The stack's cluster, provided that it is the one whose API server this is.
pub(super) async fn connected_cluster(pass: Pass<'_>) -> Result<Cluster> {
    let cluster = aws::cluster::require(pass.aws(), &pass.spec().cluster_name).await;
    let cluster = cluster.map_err(|problem| {
        if problem.reason == Reason::ClusterNotFound { problem.at("spec.clusterName") } else { problem }
    })?;
    check_connected(pass.kube(), &cluster).await.map_err(|problem| problem.at("spec.clusterName"))?;
    Ok(cluster)
}

//! Removes what the spec no longer asks for, once its successor works and nothing uses it.

use std::collections::BTreeSet;

use super::infra::Infra;
use super::{access, iam, interruption, node_roles, workloads};
use crate::aws::{self, fargate_profile, role};
use crate::cluster::fleet::Fleet;
use crate::desired::facts::{Cluster, name_in};
use crate::desired::names::Names;
use crate::model::{Claims, Result, Verb};
use crate::reconcile::resolve::Goal;

/// Runs only when every stage is ready, so Karpenter and the profiles have already moved on.
pub async fn run(infra: Infra<'_>, goal: &Goal, fleet: &Fleet, claims: &Claims, iam: &iam::Outcome) -> Result<()> {
    let (spec, cluster) = (&goal.spec, &goal.cluster);
    workloads::prune(infra.out, &spec.fargate.workloads, spec.fargate.logging.is_some()).await?;
    // Naming the stack's own queue in queueName hands it over.
    if infra.books.ledger().queue && goal.queue.as_ref().is_none_or(|queue| queue.name != goal.names.queue()) {
        interruption::remove(infra, cluster).await?;
    }
    node_roles::release_unused(infra, goal, fleet, claims, &iam.node_roles).await?;
    let current = &goal.roles.pod_execution.arn;
    release_pod_execution_roles(infra, cluster, Some(current)).await?;

    let ledger = infra.books.ledger();
    let supplied = [&goal.roles.controller, &goal.roles.pod_execution].map(|role| role.name());
    let in_use: BTreeSet<&str> = ledger.node_roles.keys().map(|arn| name_in(arn)).chain(supplied).collect();
    let owned = iam::owned_roles(spec, &goal.roles, &goal.names);
    for name in ledger.roles.difference(&owned).filter(|name| !in_use.contains(name.as_str())) {
        remove_role(infra, cluster, name).await?;
    }
    Ok(())
}

/// Removes the mappings that the stack repaired for supplied roles, unless any profile still has the role.
pub async fn release_pod_execution_roles(infra: Infra<'_>, cluster: &Cluster, current: Option<&String>) -> Result<()> {
    for arn in infra.books.ledger().pod_execution_roles.iter().filter(|arn| Some(*arn) != current) {
        let mut profiles = fargate_profile::observe(infra.aws, &cluster.name, "").await?;
        profiles.retain(|live| {
            !infra.out.has_planned(|change| change.is(Verb::Delete, fargate_profile::KIND, live.name()))
        });
        if !profiles.iter().any(|live| live.profile.pod_execution_role_arn == *arn) {
            access::remove(infra, cluster, arn, false).await?;
        }
        infra.books.remember(|ledger| _ = ledger.pod_execution_roles.remove(arn)).await?;
    }
    Ok(())
}

/// Deletes a role of the stack's along with its way into the cluster.
pub async fn remove_role(infra: Infra<'_>, cluster: &Cluster, name: &str) -> Result<()> {
    let names = Names::of(cluster);
    let live = role::observe(infra.aws, name).await?;
    // Someone else's profile may have borrowed the pod execution role, and would lose its pods.
    let mut borrowers = Vec::new();
    if live.is_some() && name == names.pod_execution_role() {
        borrowers = fargate_profile::observe(infra.aws, &cluster.name, "").await?;
        borrowers.retain(|other| !aws::is_ours(&other.tags) && name_in(&other.profile.pod_execution_role_arn) == name);
    }
    let has_other_nodes = live.is_some()
        && name == names.node_role()
        && node_roles::is_borrowed(infra, cluster, &cluster.role_arn(name)).await?;
    if borrowers.is_empty()
        && !has_other_nodes
        && name.starts_with(&names.prefix())
        && live.as_ref().is_none_or(|live| aws::is_ours(&live.head.tags))
    {
        if name == names.node_role() || name == names.pod_execution_role() {
            access::remove(infra, cluster, &cluster.role_arn(name), true).await?;
        }
        if let Some(live) = live {
            infra.out.write_aws(role::removal(name, &live)).await?;
        }
    }
    infra.books.remember(|ledger| _ = ledger.roles.remove(name)).await
}

//! Removes what the spec no longer asks for, once its successor works and nothing uses it.

use std::collections::BTreeSet;

use super::fleet::Fleet;
use super::goal::Goal;
use super::pass::Pass;
use super::{access, iam, interruption, node_roles, workloads};
use crate::aws::{self, fargate_profile, role};
use crate::desired::facts::{Cluster, name_in};
use crate::desired::names::Names;
use crate::model::Result;

/// Runs only when every stage is ready, so Karpenter and the profiles have already moved on.
pub async fn run(pass: Pass<'_>, goal: &Goal, fleet: &Fleet, iam: &iam::Outcome) -> Result<()> {
    let (spec, cluster) = (pass.spec(), &goal.cluster);
    workloads::prune(pass, &spec.fargate.workloads, spec.fargate.logging.is_some()).await?;
    // Naming the stack's own queue in queueName hands it over.
    if pass.ledger().queue && goal.queue.as_ref().is_none_or(|queue| queue.name != goal.names.queue()) {
        interruption::remove(pass, cluster).await?;
    }
    node_roles::release_unused(pass, goal, fleet, &iam.node_roles).await?;
    let current = &goal.roles.pod_execution.arn;
    release_pod_execution_roles(pass, cluster, Some(current)).await?;

    let ledger = pass.ledger();
    let supplied = [&goal.roles.controller, &goal.roles.pod_execution].map(|role| role.name());
    let in_use: BTreeSet<&str> = ledger.node_roles.keys().map(|arn| name_in(arn)).chain(supplied).collect();
    let owned = iam::owned_roles(spec, &goal.roles, &goal.names);
    for name in ledger.roles.difference(&owned).filter(|name| !in_use.contains(name.as_str())) {
        remove_role(pass, cluster, name).await?;
    }
    Ok(())
}

/// Removes the mappings that the stack repaired for supplied roles, unless any profile still has the role.
pub async fn release_pod_execution_roles(pass: Pass<'_>, cluster: &Cluster, current: Option<&String>) -> Result<()> {
    for arn in pass.ledger().pod_execution_roles.iter().filter(|arn| Some(*arn) != current) {
        let mut profiles = fargate_profile::observe(pass.aws(), &cluster.name, "").await?;
        // A preview has only planned to replace the stack's own.
        profiles.retain(|live| !pass.is_preview() || !live.name().starts_with(&Names::of(cluster).prefix()));
        if !profiles.iter().any(|live| live.profile.pod_execution_role_arn == *arn) {
            access::remove(pass, cluster, arn, false).await?;
        }
        pass.remember(|ledger| _ = ledger.pod_execution_roles.remove(arn)).await?;
    }
    Ok(())
}

/// Deletes a role of the stack's along with its way into the cluster.
pub async fn remove_role(pass: Pass<'_>, cluster: &Cluster, name: &str) -> Result<()> {
    let names = Names::of(cluster);
    let live = role::observe(pass.aws(), name).await?;
    // Someone else's profile may have borrowed the pod execution role, and would lose its pods.
    let mut borrowers = Vec::new();
    if live.is_some() && name == names.pod_execution_role() {
        borrowers = fargate_profile::observe(pass.aws(), &cluster.name, "").await?;
        borrowers.retain(|other| !aws::is_ours(&other.tags) && name_in(&other.profile.pod_execution_role_arn) == name);
    }
    if borrowers.is_empty()
        && name.starts_with(&names.prefix())
        && live.as_ref().is_none_or(|live| aws::is_ours(&live.head.tags))
    {
        if name == names.node_role() || name == names.pod_execution_role() {
            access::remove(pass, cluster, &cluster.role_arn(name), true).await?;
        }
        if let Some(live) = live {
            pass.write_aws(role::removal(name, &live)).await?;
        }
    }
    pass.remember(|ledger| _ = ledger.roles.remove(name)).await
}

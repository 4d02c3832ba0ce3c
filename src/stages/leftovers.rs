//! Removes what the spec no longer asks for, once its successor works and nothing uses it.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::fleet::Fleet;
use super::goal::Goal;
use super::pass::Pass;
use super::{access, iam, interruption, workloads};
use crate::aws::{self, fargate_profile, role};
use crate::cluster::claims;
use crate::desired::facts::{Cluster, name_in};
use crate::desired::names::Names;
use crate::plan::{Claim, Result};

/// Runs only when every stage is ready, so Karpenter and the profiles have already moved on.
pub async fn run(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) -> Result<()> {
    let (spec, cluster) = (pass.spec(), &goal.cluster);
    workloads::prune(pass, &spec.fargate.workloads, spec.fargate.logging.is_some()).await?;
    // Naming the stack's own queue in queueName hands it over.
    if pass.ledger().queue && goal.queue.as_ref().is_none_or(|queue| queue.name != goal.names.queue()) {
        interruption::remove(pass, cluster).await?;
    }
    release_node_roles(pass, goal, fleet).await?;
    let current = &goal.roles.pod_execution.arn;
    release_pod_execution_roles(pass, cluster, Some(current)).await?;

    let ledger = pass.ledger();
    let supplied = [&goal.roles.controller, &goal.roles.pod_execution].map(|role| role.name());
    let in_use: BTreeSet<&str> = ledger.node_roles.keys().map(|arn| name_in(arn)).chain(supplied).collect();
    for name in ledger.roles.difference(&iam::owned_roles(pass, goal)).filter(|name| !in_use.contains(name.as_str())) {
        remove_role(pass, cluster, name).await?;
    }
    Ok(())
}

/// A claim does not say which role its node has. Any claim of a class that named the role may have
/// it, if it is older than the change or has drifted since.
async fn release_node_roles(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) -> Result<()> {
    let wanted = iam::node_roles(pass, goal, fleet).await;
    for (arn, used) in pass.ledger().node_roles {
        // A preview's classes have not been written, so they still name the old role.
        let mut classes = fleet.classes.iter().filter(|class| !pass.is_preview() || goal.class(class.name()).is_none());
        if wanted.contains_key(&arn) || classes.any(|class| class.spec()["role"] == name_in(&arn)) {
            continue;
        }
        let since = used.unused_since.unwrap_or_else(Timestamp::now);
        let may_have_it =
            |claim: &Claim| used.classes.contains(&claim.class) && (claim.created <= since || claim.drift.is_some());
        if pass.claims().iter().any(may_have_it) || claims::all(pass.kube()).await?.iter().any(may_have_it) {
            pass.remember(|ledger| ledger.node_roles.entry(arn).or_default().unused_since = Some(since)).await?;
        } else {
            access::remove(pass, &goal.cluster, &arn, false).await?;
            pass.remember(|ledger| drop(ledger.node_roles.remove(&arn))).await?;
        }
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
    if name.starts_with(&names.prefix()) && live.as_ref().is_none_or(|live| aws::is_ours(&live.head.tags)) {
        if name == names.node_role() || name == names.pod_execution_role() {
            access::remove(pass, cluster, &cluster.role_arn(name), true).await?;
        }
        if let Some(live) = live {
            pass.write_aws(role::removal(name, &live)).await?;
        }
    }
    pass.remember(|ledger| _ = ledger.roles.remove(name)).await
}

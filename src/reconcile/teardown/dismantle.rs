//! The second half of `Delete`: Karpenter, then its AWS side, then the profiles, and CoreDNS last.
//!
//! The CRDs and namespaces stay. Deleting either would delete objects that are not the stack's.

use crate::aws::{self, fargate_profile, instance_profile};
use crate::cluster::ledger::Ledger;
use crate::cluster::{apply, pods, stored_release};
use crate::desired::facts::Cluster;
use crate::desired::karpenter::Identity;
use crate::desired::names::Names;
use crate::desired::roles::RoleRefs;
use crate::model::{Problem, Reason, Result};
use crate::reconcile::goal::connected_cluster;
use crate::reconcile::pass::Pass;
use crate::reconcile::{access, addons, core_dns, fargate, interruption, leftovers, workloads};

/// Succeeds once nothing of the stack's is left.
pub async fn run(pass: Pass<'_>) -> Result<()> {
    let cluster = connected_cluster(pass).await?;
    let names = Names::of(&cluster);
    remove_karpenter(pass).await?;
    workloads::prune(pass, &[], false).await?;
    if pass.ledger().queue || pass.spec().interruption.queue_name.is_none() {
        interruption::remove(pass, &cluster).await?;
    }

    let mut roles = pass.ledger().roles;
    if !roles.is_empty() || RoleRefs::of(&pass.spec().iam, &cluster).any_owned() {
        roles.extend([names.controller_role(), names.node_role(), names.pod_execution_role()]);
        remove_instance_profiles(pass, &cluster).await?;
    }
    for arn in pass.ledger().node_roles.keys() {
        access::remove(pass, &cluster, arn, false).await?;
    }
    remove_profiles(pass, &cluster, &names).await?;
    leftovers::release_pod_execution_roles(pass, &cluster, None).await?;
    for name in &roles {
        leftovers::remove_role(pass, &cluster, name).await?;
    }
    addons::remove_own(pass, &cluster).await?;
    core_dns::restore(pass, &cluster).await?;

    // A pass that finds nothing left to do is the proof, since a single read of AWS can be stale.
    if pass.report(|report| report.done.iter().any(|change| change.system == crate::model::System::Aws)) {
        pass.aws().cache.expire();
        return Err(Problem::waiting(Reason::Removing, "checking that nothing is left in AWS"));
    }
    pass.remove(stored_release::key()).await?;
    pass.remove(Ledger::key()).await
}

async fn remove_karpenter(pass: Pass<'_>) -> Result<()> {
    let identity = pass.ledger().karpenter.unwrap_or_else(|| Identity::new(pass.spec().karpenter.namespace()));
    pass.remove(identity.deployment()).await?;
    let is_anothers = pass.kube().get(&identity.deployment()).await?.is_some_and(|live| !live.is_labelled());
    if is_anothers {
        return Ok(());
    }
    if !pods::selected(pass.kube(), &identity.pods()).await?.is_empty() {
        return Err(Problem::waiting(Reason::Removing, "waiting for Karpenter's pods to stop"));
    }
    let lease = pass.kube().get(&identity.lease()).await?;
    pass.write(lease.map(|lease| apply::removal(identity.lease(), lease.uid()))).await?;
    for key in identity.companions() {
        pass.remove(key).await?;
    }
    Ok(())
}

/// Karpenter sweeps the profiles of a class's earlier roles only every half hour.
async fn remove_instance_profiles(pass: Pass<'_>, cluster: &Cluster) -> Result<()> {
    let profiles = instance_profile::observe(pass.aws(), cluster).await?;
    pass.write_aws(profiles.iter().map(instance_profile::removal)).await
}

async fn remove_profiles(pass: Pass<'_>, cluster: &Cluster, names: &Names) -> Result<()> {
    let mut live = fargate_profile::observe(pass.aws(), &cluster.name, &names.prefix()).await?;
    live.retain(|profile| aws::is_ours(&profile.tags));
    fargate::check_free(pass, cluster, &live, !live.is_empty())?;
    let Some(next) = live.first() else { return Ok(()) };
    if next.status == "DELETE_FAILED" {
        pass.note(fargate::failed(next));
        if !pass.is_due("failed profile") {
            return Err(fargate::failed(next));
        }
    }
    pass.write_aws([fargate_profile::removal(&cluster.name, next.name())]).await?;
    Err(fargate_profile::busy(next.name(), "DELETING"))
}

//! The second half of `Delete`: Karpenter, then its AWS side, then the profiles, and CoreDNS last.
//!
//! The CRDs and namespaces stay. Deleting either would delete objects that are not the stack's.

use crate::api::StackSpec;
use crate::aws::{self, fargate_profile, instance_profile};
use crate::cluster::ledger::Ledger;
use crate::cluster::{apply, pods, stored_release};
use crate::desired::facts::Cluster;
use crate::desired::karpenter::Identity;
use crate::desired::names::Names;
use crate::desired::roles::RoleRefs;
use crate::model::{Problem, Reason, Result, System};
use crate::reconcile::platform::{
    Infra, access, addons, core_dns, fargate, interruption, leftovers, node_roles, workloads,
};

/// Succeeds once nothing of the stack's is left.
pub async fn run(infra: Infra<'_>, spec: &StackSpec, cluster: &Cluster) -> Result<()> {
    let names = Names::of(cluster);
    remove_karpenter(infra, spec).await?;
    workloads::prune(infra.out, &[], false).await?;
    if infra.books.ledger().queue || spec.interruption.queue_name.is_none() {
        interruption::remove(infra, cluster).await?;
    }

    let mut roles = infra.books.ledger().roles;
    if !roles.is_empty() || RoleRefs::of(&spec.iam, cluster).any_owned() {
        roles.extend([names.controller_role(), names.node_role(), names.pod_execution_role()]);
        remove_instance_profiles(infra, cluster).await?;
    }
    for arn in infra.books.ledger().node_roles.keys() {
        if !node_roles::is_borrowed(infra, cluster, arn).await? {
            access::remove(infra, cluster, arn, false).await?;
        }
    }
    remove_profiles(infra, cluster, &names).await?;
    leftovers::release_pod_execution_roles(infra, cluster, None).await?;
    for name in &roles {
        leftovers::remove_role(infra, cluster, name).await?;
    }
    addons::remove_own(infra, cluster).await?;
    core_dns::restore(infra, cluster).await?;

    // A pass that finds nothing left to do is the proof, since a single read of AWS can be stale.
    if infra.out.report(|report| report.done.iter().any(|change| change.system == System::Aws)) {
        infra.aws.cache.expire();
        return Err(Problem::waiting(Reason::Removing, "checking that nothing is left in AWS"));
    }
    infra.out.remove(stored_release::key()).await?;
    infra.out.remove(Ledger::key()).await
}

async fn remove_karpenter(infra: Infra<'_>, spec: &StackSpec) -> Result<()> {
    let identity = infra.books.ledger().karpenter.unwrap_or_else(|| Identity::new(spec.karpenter.namespace()));
    infra.out.remove(identity.deployment()).await?;
    let is_anothers = infra.out.kube().get(&identity.deployment()).await?.is_some_and(|live| !live.is_labelled());
    if is_anothers {
        return Ok(());
    }
    if !pods::selected(infra.out.kube(), &identity.pods()).await?.is_empty() {
        return Err(Problem::waiting(Reason::Removing, "waiting for Karpenter's pods to stop"));
    }
    let lease = infra.out.kube().get(&identity.lease()).await?;
    infra.out.write(lease.map(|lease| apply::removal(identity.lease(), lease.uid()))).await?;
    for key in identity.companions() {
        infra.out.remove(key).await?;
    }
    Ok(())
}

/// Karpenter sweeps the profiles of a class's earlier roles only every half hour.
async fn remove_instance_profiles(infra: Infra<'_>, cluster: &Cluster) -> Result<()> {
    let profiles = instance_profile::observe(infra.aws, cluster).await?;
    infra.out.write_aws(profiles.iter().map(instance_profile::removal)).await
}

async fn remove_profiles(infra: Infra<'_>, cluster: &Cluster, names: &Names) -> Result<()> {
    let mut live = fargate_profile::observe(infra.aws, &cluster.name, &names.prefix()).await?;
    live.retain(|profile| aws::is_ours(&profile.tags));
    fargate::check_free(infra, cluster, &live, !live.is_empty())?;
    let Some(next) = live.first() else { return Ok(()) };
    if next.status == "DELETE_FAILED" {
        infra.out.note(fargate::failed(next));
        if !infra.out.is_due("failed profile") {
            return Err(fargate::failed(next));
        }
    }
    infra.out.write_aws([fargate_profile::removal(&cluster.name, next.name())]).await?;
    Err(fargate_profile::busy(next.name(), "DELETING"))
}

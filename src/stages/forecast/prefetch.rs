//! Reads all at once what a pass would read in turn. Failures are left for the pass to meet again and report.

use futures::future::{OptionFuture, join_all};

use crate::api::{Placement, StackSpec};
use crate::aws::{
    self, Aws, access_entry, addon, fargate_profile, network, oidc_provider, queue, role, rule, spot_role,
};
use crate::cluster::ledger::Ledger;
use crate::cluster::{aws_auth, stored_release};
use crate::desired::kinds::NAMESPACE;
use crate::desired::names::Names;
use crate::desired::roles::RoleRefs;
use crate::desired::versions::NEWEST;
use crate::desired::{guard, interruption, workloads};
use crate::stages::{Env, core_dns, goal, releases};

pub async fn run(env: &Env, spec: &StackSpec) {
    futures::join!(from_aws(&env.aws, spec), from_the_cluster(env, spec));
}

async fn from_the_cluster(env: &Env, spec: &StackSpec) -> Option<()> {
    let kube = &env.kube;
    kube.prefetch([Ledger::key(), stored_release::key(), goal::authority_key(), aws_auth::key()]).await;
    let identity = Ledger::read(kube.get(&Ledger::key()).await.ok()?.as_ref()).ok()?.karpenter?;
    let release = releases::unpacked(env, &kube.get(&stored_release::key()).await.ok()??)?;
    let mut keys = vec![identity.deployment(), NAMESPACE.named(&identity.namespace), workloads::logging_config_key()];
    keys.extend((spec.core_dns.placement != Placement::Unmanaged).then(core_dns::key));
    keys.extend(guard::manifests().map(|manifest| manifest.key));
    kube.prefetch(release.crd_keys().chain(identity.companions()).chain(keys)).await;
    Some(())
}

async fn from_aws(aws: &Aws, spec: &StackSpec) {
    let Ok(Some(cluster)) = aws::cluster::observe(aws, &spec.cluster_name).await else { return };
    let (names, roles) = (Names::of(&cluster), RoleRefs::of(&spec.iam, &cluster));
    let fixed = [&roles.controller, &roles.node, &roles.pod_execution].into_iter().filter(|role| role.owned);
    let workloads = spec.fargate.workloads.iter().filter(|workload| workload.service_account.is_some());
    let owned: Vec<String> = fixed
        .map(|role| role.name().into())
        .chain(workloads.map(|workload| names.workload_role(&workload.name)))
        .collect();
    let joining =
        [&roles.node, &roles.pod_execution].into_iter().filter(|_| cluster.authentication.has_access_entries());
    let own_queue = interruption::queue(&spec.interruption, &cluster).filter(|queue| queue.owned);
    let rules: Vec<_> = own_queue.iter().flat_map(|queue| interruption::rules(&cluster, NEWEST, &queue.arn)).collect();
    let (provider, prefix) = (cluster.oidc_provider_arn(), names.prefix());
    let manages_dns = spec.core_dns.placement != Placement::Unmanaged;

    let _ = futures::join!(
        network::observe(aws, &cluster.vpc_id),
        fargate_profile::observe(aws, &cluster.name, &prefix),
        join_all(owned.iter().map(|name| role::observe(aws, name))),
        join_all(joining.map(|role| access_entry::observe(aws, &cluster.name, &role.arn))),
        join_all(own_queue.iter().map(|queue| queue::observe(aws, &queue.name))),
        join_all(rules.iter().map(|rule| rule::observe(aws, &rule.name))),
        OptionFuture::from(roles.controller.owned.then(|| oidc_provider::observe(aws, &provider))),
        OptionFuture::from(roles.any_owned().then(|| spot_role::exists(aws))),
        OptionFuture::from(manages_dns.then(|| addon::observe(aws, &cluster.name, core_dns::ADDON))),
    );
}

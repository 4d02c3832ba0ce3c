//! Fills the cache with all at once what a pass would read from AWS in turn.

use futures::future::{OptionFuture, join_all};

use crate::api::{Placement, StackSpec};
use crate::aws::{
    self, Aws, access_entry, addon, fargate_profile, network, oidc_provider, queue, role, rule, spot_role,
};
use crate::desired::interruption;
use crate::desired::names::Names;
use crate::desired::roles::RoleRefs;
use crate::desired::versions::NEWEST;
use crate::stages::core_dns;

/// Failures are left for the pass to meet again and report.
pub async fn run(aws: &Aws, spec: &StackSpec) {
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

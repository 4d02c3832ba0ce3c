//! The roles that the stack owns.

use std::collections::BTreeSet;

use super::fleet::Fleet;
use super::goal::Goal;
use super::pass::Pass;
use super::{Stage, node_roles, workloads};
use crate::api::StackSpec;
use crate::aws::{managed_policy, oidc_provider, role, spot_role};
use crate::desired::karpenter::QUEUE_VARIABLE;
use crate::desired::karpenter::running::setting;
use crate::desired::names::Names;
use crate::desired::roles::{self, AUDIENCE, Role, RoleRefs};
use crate::desired::{bootstrap, controller_policy};
use crate::model::{Problem, Reason, Result};

/// Which roles can be relied on.
#[derive(Default)]
pub struct Outcome {
    pub controller: bool,
    pub pod_execution: bool,
    /// The classes whose role Karpenter may pass, and whose nodes can join.
    pub classes: BTreeSet<String>,
    /// The ARNs of the node roles that the spec names.
    pub node_roles: BTreeSet<String>,
}

pub async fn run(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) -> Outcome {
    let (spec, roles) = (pass.spec(), &goal.roles);
    pass.report(|report| {
        report.aws.controller_role_arn = Some(roles.controller.arn.clone());
        report.aws.node_role_arn = Some(roles.node.arn.clone());
        report.aws.pod_execution_role_arn = Some(roles.pod_execution.arn.clone());
    });
    let in_use = node_roles::in_use(pass, goal, fleet).await;
    let record = async {
        roles::check_account("spec.iam.nodeRoleArn", &roles.node, &goal.cluster)?;
        pass.remember(|ledger| {
            ledger.roles.extend(owned_roles(spec, roles, &goal.names));
            in_use.keys().for_each(|arn| ledger.node_roles.entry(arn.clone()).or_default().unused_since = None);
        })
        .await
    };
    if pass.check(record.await).is_none() {
        return Outcome::default();
    }

    // One write at a time, as IAM's rate limit is low and shared by the whole account. The pod
    // execution role goes first, because the profile that waits for it takes longest.
    let pod_execution = async {
        roles::check_account("spec.iam.podExecutionRoleArn", &roles.pod_execution, &goal.cluster)?;
        let role = roles::pod_execution(&goal.cluster, goal.names.pod_execution_role(), spec.fargate.logging.as_ref());
        if roles.pod_execution.owned { ensure(pass, goal, &role).await } else { Ok(()) }
    };
    let pod_execution = pass.check(pod_execution.await).is_some();
    let node = roles::node(&goal.cluster, &spec.iam.node_policy_arns);
    let has_node_role = !roles.node.owned || pass.check(ensure(pass, goal, &node).await).is_some();
    let classes = node_roles::let_join(pass, goal, fleet, &in_use, has_node_role).await;
    let controller = !roles.controller.owned || controller(pass, goal).await;
    if roles.any_owned() {
        let spot = async { pass.write_aws(spot_role::diff(spot_role::exists(pass.aws()).await?)).await };
        pass.check(spot.await);
    }
    for (workload, account) in workloads::with_accounts(pass) {
        let role = roles::workload(&goal.cluster, workload, account);
        pass.report(|report| {
            report.aws.workload_role_arns.insert(workload.name.clone(), goal.cluster.role_arn(&role.name))
        });
        pass.check(
            ensure(pass, goal, &role).await.map_err(|problem| problem.at(crate::desired::workloads::path(workload))),
        );
    }
    let classes = if controller { classes } else { BTreeSet::new() };
    Outcome { controller, pod_execution, classes, node_roles: in_use.into_keys().collect() }
}

/// The names of the roles that the spec has the stack own.
pub fn owned_roles(spec: &StackSpec, roles: &RoleRefs, names: &Names) -> BTreeSet<String> {
    let fixed = [&roles.controller, &roles.node, &roles.pod_execution];
    let fixed = fixed.into_iter().filter(|role| role.owned).map(|role| role.name().to_owned());
    let workloads = spec.fargate.workloads.iter().filter(|workload| workload.service_account.is_some());
    fixed.chain(workloads.map(|workload| names.workload_role(&workload.name))).collect()
}

async fn controller(pass: Pass<'_>, goal: &Goal) -> bool {
    let Goal { cluster, install, .. } = goal;
    let has_provider = pass.stage(Stage::Cluster).check(check_oidc_provider(pass, goal).await).is_some();
    let node_roles: Vec<String> = pass.ledger().node_roles.into_keys().collect();
    // Each version's permissions include those of the ones before, whose pods may still be serving.
    let version = goal.karpenter.version.max(install.version.unwrap_or(goal.karpenter.version));
    // Karpenter reads its old queue until it has been pointed at one that exists.
    let still_read =
        install.deployment.as_ref().filter(|_| install.is_ours()).and_then(|live| setting(live, QUEUE_VARIABLE));
    let queues = goal.queue.iter().map(|queue| queue.name.as_str()).chain(still_read.filter(|name| !name.is_empty()));
    let queues: BTreeSet<String> = queues.map(|name| cluster.arn("sqs", name)).collect();
    let policy = controller_policy::policy(cluster, version, &node_roles, &Vec::from_iter(queues));
    let trust = roles::irsa_trust(cluster, &install.identity.namespace, &install.identity.service_account);
    let role = roles::controller(cluster, trust, policy, &pass.spec().iam.controller_policy_arns);
    pass.check(ensure(pass, goal, &role).await).is_some() && has_provider
}

async fn check_oidc_provider(pass: Pass<'_>, goal: &Goal) -> Result<()> {
    let arn = goal.cluster.oidc_provider_arn();
    let cause = match oidc_provider::observe(pass.aws(), &arn).await? {
        Some(provider) if provider.has_audience => return Ok(()),
        Some(_) => format!("{arn} lacks the audience {AUDIENCE}"),
        None => format!("IAM has no OIDC provider for {}", goal.cluster.issuer),
    };
    let fix = format!("run `kfs bootstrap --cluster {}`", goal.cluster.name);
    Err(Problem::stalled(Reason::OidcProviderMissing, format!("{cause}, so no pod on Fargate can assume a role"), fix))
}

async fn ensure(pass: Pass<'_>, goal: &Goal, wanted: &Role) -> Result<()> {
    let live = role::observe(pass.aws(), &wanted.name).await?;
    let supplied = pass.spec().iam.permissions_boundary_arn.clone();
    let arn = supplied.clone().unwrap_or_else(|| bootstrap::boundary_arn(&goal.cluster));
    // IAM keeps a policy from being deleted while it is a boundary, which saves asking.
    let in_place = live.as_ref().is_some_and(|live| live.head.boundary.as_ref() == Some(&arn));
    let exists = in_place || managed_policy::exists(pass.aws(), &arn).await?;
    if !exists && supplied.is_some() {
        return Err(Problem::invalid(
            "spec.iam.permissionsBoundaryArn",
            format!("there is no policy {arn}"),
            "create it, or remove the field",
        ));
    }
    pass.write_aws(role::diff(wanted, exists.then_some(&arn), &goal.tags, live.as_ref())?).await
}

//! The roles that the stack owns, and the node roles' way into the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::access;
use super::fleet::Fleet;
use super::goal::Goal;
use super::pass::Pass;
use super::{Stage, workloads};
use crate::aws::{account, managed_policy, role};
use crate::cluster::aws_auth::Joins;
use crate::desired::facts::name_in;
use crate::desired::roles::{self, Role};
use crate::desired::{bootstrap, classes, controller_policy};
use crate::plan::{Problem, Result};

/// Which roles can be relied on.
pub struct Outcome {
    pub controller: bool,
    pub pod_execution: bool,
    /// Karpenter may pass every class's role, and nodes with it can join.
    pub nodes: bool,
}

/// A node role, and the listed classes that use it.
#[derive(Default)]
pub struct NodeRole {
    pub classes: BTreeSet<String>,
    windows: bool,
}

pub async fn run(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) -> Outcome {
    let (spec, roles) = (pass.spec(), &goal.roles);
    pass.report(|report| {
        report.aws.controller_role_arn = Some(roles.controller.arn.clone());
        report.aws.node_role_arn = Some(roles.node.arn.clone());
        report.aws.pod_execution_role_arn = Some(roles.pod_execution.arn.clone());
    });
    let in_use = node_roles(pass, goal, fleet).await;
    if pass.check(record(pass, goal, &in_use).await).is_none() {
        return Outcome { controller: false, pod_execution: false, nodes: false };
    }

    // One write at a time, as IAM's rate limit is low and shared by the whole account. The pod
    // execution role goes first, because the profile that waits for it takes longest.
    let pod_execution = async {
        roles::check_account("spec.iam.podExecutionRoleArn", &roles.pod_execution, &goal.cluster)?;
        let role = roles::pod_execution(&goal.cluster, goal.names.pod_execution_role(), spec.fargate.logging.as_ref());
        if roles.pod_execution.owned { ensure(pass, goal, &role).await } else { Ok(()) }
    };
    let pod_execution = pass.check(pod_execution.await).is_some();
    let joined = pass.check(let_nodes_join(pass, goal, &in_use).await).is_some();
    let admitted = pass.check(check_admitted(pass, goal, &in_use).await).is_some();
    let controller = !roles.controller.owned || controller(pass, goal).await;
    if roles.any_owned() {
        let spot = async { pass.write_aws(account::diff_spot_role(account::has_spot_role(pass.aws()).await?)).await };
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
    Outcome { controller, pod_execution, nodes: joined && admitted && controller }
}

/// The names of the roles that the spec has the stack own.
pub fn owned_roles(pass: Pass, goal: &Goal) -> BTreeSet<String> {
    let fixed = [&goal.roles.controller, &goal.roles.node, &goal.roles.pod_execution];
    let fixed = fixed.into_iter().filter(|role| role.owned).map(|role| role.name().to_owned());
    let workloads = pass.spec().fargate.workloads.iter().filter(|workload| workload.service_account.is_some());
    fixed.chain(workloads.map(|workload| goal.names.workload_role(&workload.name))).collect()
}

/// The stack's node role and those that listed classes name, by ARN.
pub async fn node_roles(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) -> BTreeMap<String, NodeRole> {
    let mut in_use = BTreeMap::from([(goal.roles.node.arn.clone(), NodeRole::default())]);
    for (class, manifest) in &goal.classes {
        let live = fleet.class(class).filter(|live| live.is_labelled());
        let Some(spec) = manifest.as_ref().map(|manifest| manifest.spec()).ok().or(live.map(|live| live.spec())) else {
            continue;
        };
        let name = spec["role"].as_str().unwrap_or(goal.roles.node.name());
        let arn = node_role_arn(pass, goal, name)
            .await
            .map_err(|problem| problem.at(format!("{}.spec.role", classes::path(class))));
        if let Some(arn) = pass.check(arn) {
            let role = in_use.entry(arn).or_default();
            role.classes.insert(class.clone());
            role.windows |= classes::is_windows(spec);
        }
    }
    in_use
}

/// A class gives only a name, and an ARN also has the role's path.
async fn node_role_arn(pass: Pass<'_>, goal: &Goal, name: &str) -> Result<String> {
    let known = std::iter::once(goal.roles.node.arn.clone()).chain(pass.ledger().node_roles.into_keys());
    if let Some(arn) = known.into_iter().find(|arn| name_in(arn) == name) {
        return Ok(arn);
    }
    if !goal.roles.any_owned() {
        return Ok(goal.cluster.role_arn(name));
    }
    let missing =
        || Problem::stalled("RoleNotFound", format!("there is no IAM role {name}"), "create it, or remove the field");
    Ok(role::head(pass.aws(), name).await?.ok_or_else(missing)?.arn)
}

async fn record(pass: Pass<'_>, goal: &Goal, in_use: &BTreeMap<String, NodeRole>) -> Result<()> {
    roles::check_account("spec.iam.nodeRoleArn", &goal.roles.node, &goal.cluster)?;
    pass.remember(|ledger| {
        ledger.roles.extend(owned_roles(pass, goal));
        for (arn, role) in in_use {
            let entry = ledger.node_roles.entry(arn.clone()).or_default();
            entry.classes.extend(role.classes.iter().cloned());
            entry.unused_since = None;
        }
    })
    .await
}

async fn let_nodes_join(pass: Pass<'_>, goal: &Goal, in_use: &BTreeMap<String, NodeRole>) -> Result<()> {
    if goal.roles.node.owned {
        ensure(pass, goal, &roles::node(&goal.cluster, &pass.spec().iam.node_policy_arns)).await?;
    }
    // A role that no class names any more is left as it is, but its nodes must stay in the cluster.
    for arn in pass.ledger().node_roles.keys() {
        let joins = if in_use.get(arn).is_some_and(|role| role.windows) { Joins::Windows } else { Joins::Linux };
        match access::ensure(pass, goal, arn, joins).await {
            Err(problem) if !in_use.contains_key(arn) && pass.claims().is_empty() => {
                tracing::debug!(%problem, "for an unused role")
            }
            result => result?,
        }
    }
    Ok(())
}

/// Under bootstrap's boundary, Karpenter could launch no node with a role that is not allow-listed.
async fn check_admitted(pass: Pass<'_>, goal: &Goal, in_use: &BTreeMap<String, NodeRole>) -> Result<()> {
    let own = goal.cluster.role_arn(&goal.names.node_role());
    let is_bounded = goal.roles.controller.owned && pass.spec().iam.permissions_boundary_arn.is_none();
    if !is_bounded || in_use.keys().all(|arn| *arn == own) {
        return Ok(());
    }
    let Some(boundary) = managed_policy::observe(pass.aws(), &bootstrap::boundary_arn(&goal.cluster)).await? else {
        return Ok(());
    };
    let admitted = bootstrap::resources_in(&boundary.document);
    in_use.keys().find(|arn| !admitted.contains(arn.as_str())).map_or(Ok(()), |arn| {
        Err(Problem::stalled(
            "RoleNotAllowed",
            format!("the permissions boundary keeps Karpenter from giving {arn} to nodes"),
            format!("run `kfs bootstrap --cluster {} --allow-node-role {arn}`", goal.cluster.name),
        ))
    })
}

async fn controller(pass: Pass<'_>, goal: &Goal) -> bool {
    let Goal { cluster, install, .. } = goal;
    let has_provider = pass.stage(Stage::Cluster).check(check_oidc_provider(pass, goal).await).is_some();
    let node_roles: Vec<String> = pass.ledger().node_roles.into_keys().collect();
    // Each version's permissions include those of the ones before, whose pods may still be serving.
    let version = goal.karpenter.version.max(install.version.unwrap_or(goal.karpenter.version));
    let policy =
        controller_policy::policy(cluster, version, &node_roles, goal.queue.as_ref().map(|queue| queue.arn.as_str()));
    let trust = roles::irsa_trust(cluster, &install.identity.namespace, &install.identity.service_account);
    let role = roles::controller(cluster, trust, policy, &pass.spec().iam.controller_policy_arns);
    pass.check(ensure(pass, goal, &role).await).is_some() && has_provider
}

async fn check_oidc_provider(pass: Pass<'_>, goal: &Goal) -> Result<()> {
    let arn = goal.cluster.oidc_provider_arn();
    let cause = match account::oidc_audiences(pass.aws(), &arn).await? {
        Some(audiences) if audiences.iter().any(|audience| audience == "sts.amazonaws.com") => return Ok(()),
        Some(_) => format!("{arn} lacks the audience sts.amazonaws.com"),
        None => format!("IAM has no OIDC provider for {}", goal.cluster.issuer),
    };
    let fix = format!("run `kfs bootstrap --cluster {}`", goal.cluster.name);
    Err(Problem::stalled("OidcProviderMissing", format!("{cause}, so no pod on Fargate can assume a role"), fix))
}

async fn ensure(pass: Pass<'_>, goal: &Goal, wanted: &Role) -> Result<()> {
    let live = role::observe(pass.aws(), &wanted.name).await?;
    let supplied = pass.spec().iam.permissions_boundary_arn.clone();
    let arn = supplied.clone().unwrap_or_else(|| bootstrap::boundary_arn(&goal.cluster));
    // IAM keeps a policy from being deleted while it is a boundary, which saves asking.
    let in_place = live.as_ref().is_some_and(|live| live.head.boundary.as_ref() == Some(&arn));
    let exists = in_place || account::policy_exists(pass.aws(), &arn).await?;
    if !exists && supplied.is_some() {
        return Err(Problem::invalid(
            "spec.iam.permissionsBoundaryArn",
            format!("there is no policy {arn}"),
            "create it, or remove the field",
        ));
    }
    pass.write_aws(role::diff(wanted, exists.then_some(&arn), &goal.tags, live.as_ref())?).await
}

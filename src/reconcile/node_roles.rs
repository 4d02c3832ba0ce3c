//! The roles of nodes: letting them join the cluster, and keeping them there while any node may have one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::access;
use super::fleet::Fleet;
use super::goal::Goal;
use super::pass::Pass;
use crate::aws::{managed_policy, role};
use crate::cluster::aws_auth::Joins;
use crate::cluster::claims;
use crate::desired::facts::name_in;
use crate::desired::{bootstrap, classes};
use crate::model::{Claim, Object, Problem, Reason, Result};

/// A node role, and the listed classes that use it.
#[derive(Default)]
pub struct NodeRole {
    classes: BTreeSet<String>,
    windows: bool,
}

/// The stack's node role and those that listed classes name, by ARN.
pub async fn in_use(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) -> BTreeMap<String, NodeRole> {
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
    let missing = || {
        Problem::stalled(Reason::RoleNotFound, format!("there is no IAM role {name}"), "create it, or remove the field")
    };
    Ok(role::head(pass.aws(), name).await?.ok_or_else(missing)?.arn)
}

/// Returns the listed classes whose nodes can join. A role is credited with a class only then, so
/// that a mistaken one is forgotten as soon as it leaves the spec.
pub async fn let_join(
    pass: Pass<'_>,
    goal: &Goal,
    fleet: &Fleet,
    in_use: &BTreeMap<String, NodeRole>,
    has_node_role: bool,
) -> BTreeSet<String> {
    let mut ready = BTreeSet::new();
    for (arn, used) in pass.ledger().node_roles {
        let role = in_use.get(&arn);
        let join = async {
            if role.is_some() {
                check_admitted(pass, goal, &arn).await?;
            }
            let joins = if role.is_some_and(|role| role.windows) { Joins::Windows } else { Joins::Linux };
            access::ensure(pass, goal, &arn, joins).await
        };
        // A role that no listed class names any more is left as it is, but its nodes must stay in the cluster.
        let is_needed = match role {
            Some(_) => has_node_role || arn != goal.roles.node.arn,
            None => pass.claims().iter().any(|claim| used.classes.contains(&claim.class)),
        };
        let joined = is_needed && pass.check(join.await).is_some();

        let listed = role.iter().filter(|_| joined).flat_map(|role| role.classes.iter().cloned());
        let live = fleet.classes.iter().filter(|class| class.spec()["role"] == name_in(&arn));
        let users: BTreeSet<String> = listed.clone().chain(live.map(|class| class.name().into())).collect();
        let credit = pass.remember(|ledger| ledger.node_roles.entry(arn.clone()).or_default().classes.extend(users));
        if pass.check(credit.await).is_some() {
            ready.extend(listed);
        }
    }
    ready
}

/// Under bootstrap's boundary, Karpenter could launch no node with a role that is not allow-listed.
async fn check_admitted(pass: Pass<'_>, goal: &Goal, arn: &str) -> Result<()> {
    let own = goal.cluster.role_arn(&goal.names.node_role());
    let is_bounded = goal.roles.controller.owned && pass.spec().iam.permissions_boundary_arn.is_none();
    if !is_bounded || arn == own {
        return Ok(());
    }
    let Some(boundary) = managed_policy::observe(pass.aws(), &bootstrap::boundary_arn(&goal.cluster)).await? else {
        return Ok(());
    };
    if bootstrap::resources_in(&boundary.document).contains(arn) {
        return Ok(());
    }
    Err(Problem::stalled(
        Reason::RoleNotAllowed,
        format!("the permissions boundary keeps Karpenter from giving {arn} to nodes"),
        format!("run `kfs bootstrap --cluster {} --allow-node-role {arn}`", goal.cluster.name),
    ))
}

/// A claim does not say which role its node has. Any claim of a class that named the role may have
/// it, if it is older than the change or has drifted since.
pub async fn release_unused(pass: Pass<'_>, goal: &Goal, fleet: &Fleet, wanted: &BTreeSet<String>) -> Result<()> {
    for (arn, used) in pass.ledger().node_roles {
        // Only of the stack's own instance profile is it known which role it holds.
        let may_launch_with_it = |class: &Object| match class.spec()["instanceProfile"].as_str() {
            Some(profile) => {
                used.classes.contains(class.name()) && pass.spec().iam.instance_profile.as_deref() != Some(profile)
            }
            None => class.spec()["role"] == name_in(&arn),
        };
        // A preview's classes have not been written, so they still name the old role.
        let mut classes = fleet.classes.iter().filter(|class| !pass.is_preview() || goal.class(class.name()).is_none());
        if wanted.contains(&arn) || classes.any(may_launch_with_it) {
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

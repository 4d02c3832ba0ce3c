//! Puts findings into the report of a pass.
//!
//! The checks see only what the stack manages. They run again at a resync, or when something that
//! they look at has changed, so that a busy cluster causes no further read.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::finding::not_applicable;
use super::reader::{Reach, Reader};
use super::site::{self, Site};
use super::{CHECKS, Finding, InController, Level, diagnose, observe};
use crate::aws::fargate_profile;
use crate::cluster::fleet::Fleet;
use crate::model::{Object, Problem, Reason, digest_of};
use crate::reconcile::Stage;
use crate::reconcile::goal::Goal;
use crate::reconcile::pass::Pass;
use crate::sync::lock;

const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Examined {
    /// The stack's UID and generation.
    stack: (String, i64),
    /// When AWS was last read afresh, and a digest of what else the findings rest on.
    basis: (Timestamp, String),
    findings: Vec<Finding>,
}

pub async fn run(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) {
    let stack = (pass.stack().uid().to_owned(), pass.stack().generation());
    let mut last = Some(lock(&pass.env().examined).clone()).filter(|last| last.stack.0 == stack.0).unwrap_or_default();
    // What a pass has read is outdated by its writes, and another pass follows at once.
    if pass.report(|report| report.done.is_empty()) {
        let resynced = pass.aws().cache.read("resync", "", async { Ok(Timestamp::now()) }).await;
        let basis = (resynced.unwrap_or_default(), digest(pass, goal, fleet));
        if last.basis != basis || last.stack != stack {
            last = Examined { stack: stack.clone(), basis, findings: Box::pin(examine(pass, goal, fleet)).await };
            *lock(&pass.env().examined) = last.clone();
        }
    } else {
        lock(&pass.env().examined).basis = Default::default();
    }
    for Finding { check, level, reason, cause, fix, .. } in last.findings {
        let Some(check) = CHECKS.iter().find(|known| known.name == check) else { continue };
        let stalls = level == Level::Breaking && check.in_controller == InController::Stalls;
        match (stalls, last.stack == stack) {
            (true, true) => pass.stage(check.stage).note(Problem::stalled(reason, cause, fix)),
            (true, false) => {
                pass.stage(check.stage).wait(Reason::Rechecking, format!("the edit may have mended {reason}"))
            }
            (false, _) => {
                pass.report(|report| report.warnings.push((check.stage, Problem::stalled(reason, cause, fix))))
            }
        }
    }
}

fn digest(pass: Pass, goal: &Goal, fleet: &Fleet) -> String {
    let mut reasons: Vec<_> = pass.report(|report| report.problems.iter().map(|(_, problem)| problem.reason).collect());
    reasons.sort_unstable();
    reasons.dedup();
    let edits: Vec<_> = fleet.pools.iter().chain(&fleet.classes).map(Object::generation).collect();
    let karpenter = goal.install.deployment.as_ref().map(Object::resource_version);
    digest_of(&json!([reasons, edits, karpenter, nodes_are_in_trouble(pass, fleet)]))
}

fn nodes_are_in_trouble(pass: Pass, fleet: &Fleet) -> bool {
    let now = Timestamp::now();
    let has_overdue = |pool: &Object| pass.claims_of(pool.name()).iter().any(|claim| site::is_overdue(claim, now));
    fleet.pools.iter().any(|pool| pool.is_labelled() && (site::fails_to_register(pool) || has_overdue(pool)))
}

async fn examine(pass: Pass<'_>, goal: &Goal, fleet: &Fleet) -> Vec<Finding> {
    let mut reader =
        Reader { kube: pass.kube(), aws: Ok(pass.aws()), reach: Reach::Routine, deadline: Instant::now() + DEADLINE };
    // One that is not the stack's yet is about to be set right.
    let Some(karpenter) = goal.install.deployment.as_ref().filter(|live| live.is_ours()) else { return Vec::new() };
    let (cluster, prefix) = (Ok(goal.cluster.clone()), goal.names.prefix());
    let (karpenter_pods, dns_pods, nodes, firewall, profiles) = futures::join!(
        site::pods_of(&reader, Ok(karpenter)),
        async {
            match pass.stage(Stage::CoreDns).is_clear() {
                true => site::dns_pods(&reader).await,
                false => Err(not_applicable("CoreDNS is not where it will stay")),
            }
        },
        site::other_nodes(&reader),
        site::firewall(&reader, &cluster),
        reader.aws(async |aws| fargate_profile::observe(aws, &goal.cluster.name, &prefix).await),
    );
    if karpenter_pods.iter().flatten().any(site::is_crashing) || nodes_are_in_trouble(pass, fleet) {
        // A controller role of the stack's own is put right by its stage.
        reader.reach = Reach::Trouble { iam: goal.roles.any_owned() && !goal.roles.controller.owned };
    }
    let managed = |all: &[Object]| all.iter().filter(|live| live.is_labelled()).cloned().collect::<Vec<_>>();
    let fleet = Fleet { pools: managed(&fleet.pools), classes: managed(&fleet.classes), ..Fleet::default() };
    let claims = fleet.pools.iter().flat_map(|pool| pass.claims_of(pool.name())).map(|&claim| claim.clone());
    let site = Site {
        now: Timestamp::now(),
        stack: Ok(Some(pass.stack().clone())),
        cluster_name: Some(goal.cluster.name.clone()),
        network: Ok(goal.network.clone()),
        deployments: Ok(vec![karpenter.clone()]),
        claims: Ok(claims.collect()),
        fleet: Ok(fleet),
        cluster,
        firewall,
        profiles,
        karpenter_pods,
        dns_pods,
        nodes,
    };
    let seen = Box::pin(observe(&reader, site)).await;
    diagnose(&seen, |check| check.in_controller != InController::Skips).findings
}

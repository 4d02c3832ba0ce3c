//! Finds what is wrong with a Karpenter, whoever installed it.
//!
//! Everything is read first, into an [`Observation`]. The checks over it are pure. `kfs doctor` runs
//! them all; the controller runs those for faults that its stages neither mend nor report.

mod access;
mod controller;
mod crds;
mod dns;
mod fargate;
mod finding;
mod fleet;
mod iam;
pub mod in_pass;
mod interruption;
mod launches;
mod private_network;
mod reader;
mod site;
mod stack;
mod webhooks;

use serde::Serialize;
use tokio::time::Instant;

pub use finding::{Finding, Level};

use self::finding::Findings;
use self::reader::{Reach, Reader};
use self::site::Site;
use crate::aws::Aws;
use crate::cluster::Kube;
use crate::model::{Problem, Reason, Result};
use crate::reconcile::Stage;

/// What the controller does with a check's findings.
#[derive(Clone, Copy, PartialEq, Eq)]
enum InController {
    /// A stage mends the fault or reports it already, or looking would cost too many reads.
    Skips,
    /// The fault may pass by itself while things start, or concerns more than the stack.
    Warns,
    /// A breaking finding makes the stage's condition false.
    Stalls,
}

struct Check {
    name: &'static str,
    stage: Stage,
    in_controller: InController,
    /// Fails when something that it needs could not be read. What it found until then counts.
    run: fn(&Observation, &mut Findings) -> Result<()>,
}

const fn check(
    name: &'static str,
    stage: Stage,
    in_controller: InController,
    run: fn(&Observation, &mut Findings) -> Result<()>,
) -> Check {
    Check { name, stage, in_controller, run }
}

#[rustfmt::skip]
const CHECKS: [Check; 28] = {
    use InController::{Skips, Stalls, Warns};
    use Stage::{Cluster, CoreDns, Fargate, Iam, Interruption, Karpenter, NodePools};
    [
        check("stack", Cluster, Skips, stack::status),
        check("guard", NodePools, Skips, stack::guard),
        check("gitops", NodePools, Warns, stack::gitops),
        check("private-network", Cluster, Warns, private_network::check),
        check("fargate-profiles", Fargate, Skips, fargate::profiles),
        check("fargate-access", Fargate, Skips, access::of_fargate),
        check("fargate-placement", Fargate, Skips, fargate::placement),
        check("fargate-refusals", Fargate, Warns, fargate::refusals),
        check("fargate-kubelets", Fargate, Skips, fargate::kubelets),
        check("karpenter-pods", Karpenter, Skips, controller::pods),
        check("karpenter-version", Karpenter, Skips, controller::version),
        check("karpenter-size", Karpenter, Warns, controller::size),
        check("karpenter-zones", Karpenter, Warns, controller::zones),
        check("crds", Karpenter, Skips, crds::check),
        check("pod-identity", Iam, Stalls, iam::credentials),
        check("irsa-trust", Iam, Stalls, iam::trust),
        check("karpenter-permissions", Iam, Skips, iam::permissions),
        check("spot-role", Iam, Skips, iam::spot_role),
        check("interruption", Interruption, Skips, interruption::check),
        check("dns-pods", CoreDns, Skips, dns::pods),
        check("dns-port", CoreDns, Stalls, dns::port),
        check("pools-and-classes", NodePools, Skips, fleet::readiness),
        check("security-groups", NodePools, Warns, fleet::security_groups),
        check("drift", NodePools, Skips, fleet::drift),
        check("node-access", NodePools, Skips, access::of_nodes),
        check("launches", NodePools, Stalls, launches::check),
        check("webhooks", NodePools, Warns, webhooks::check),
        check("leftovers", NodePools, Skips, launches::leftovers),
    ]
};

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub cluster: Option<String>,
    /// Karpenter's Deployment, as `namespace/name`.
    pub karpenter: Option<String>,
    /// Those that break something come first.
    pub findings: Vec<Finding>,
    pub checks: Vec<Verdict>,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub name: &'static str,
    pub status: Status,
    /// Why it is unchecked or skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    /// Something could not be read. It may have findings all the same.
    Unchecked,
    /// The cluster has nothing that it applies to.
    Skipped,
}

struct Observation {
    site: Site,
    access: access::Seen,
    crds: crds::Seen,
    fargate: fargate::Seen,
    iam: iam::Seen,
    interruption: interruption::Seen,
    launches: launches::Seen,
    endpoints: private_network::Seen,
    guard: stack::Seen,
    webhooks: webhooks::Seen,
}

/// Runs every check. It fails only if the API server cannot be reached, or is not that of the cluster named.
pub async fn examine(
    kube: &Kube,
    aws: Result<&Aws>,
    cluster_name: Option<&str>,
    deadline: Instant,
) -> Result<Diagnosis> {
    let reader = Reader { kube, aws, reach: Reach::Everything, deadline };
    let site = Box::pin(Site::read(&reader, cluster_name)).await?;
    Ok(diagnose(&Box::pin(observe(&reader, site)).await, |_| true))
}

async fn observe(reader: &Reader<'_>, site: Site) -> Observation {
    let (access, crds, fargate, iam, interruption, launches, endpoints, guard, webhooks) = futures::join!(
        Box::pin(access::observe(reader, &site)),
        Box::pin(crds::observe(reader)),
        Box::pin(fargate::observe(reader, &site)),
        Box::pin(iam::observe(reader, &site)),
        Box::pin(interruption::observe(reader, &site)),
        Box::pin(launches::observe(reader, &site)),
        Box::pin(private_network::observe(reader, &site)),
        Box::pin(stack::observe(reader, &site)),
        Box::pin(webhooks::observe(reader)),
    );
    Observation { site, access, crds, fargate, iam, interruption, launches, endpoints, guard, webhooks }
}

fn diagnose(seen: &Observation, wanted: impl Fn(&Check) -> bool) -> Diagnosis {
    let mut findings = Findings::default();
    let mut checks = Vec::new();
    for check in CHECKS.iter().filter(|check| wanted(check)) {
        let before = findings.begin(check.name);
        let result = (check.run)(seen, &mut findings);
        let status = match &result {
            Err(problem) if problem.reason != Reason::NotApplicable => Status::Unchecked,
            _ if findings.count() > before => Status::Failed,
            Err(_) => Status::Skipped,
            Ok(()) => Status::Passed,
        };
        let (cause, fix) = match result {
            Err(Problem { cause, fix, .. }) if status != Status::Failed => (Some(cause), fix),
            _ => (None, None),
        };
        checks.push(Verdict { name: check.name, status, cause, fix });
    }
    Diagnosis {
        cluster: seen.site.cluster_name.clone(),
        karpenter: seen.site.karpenter().ok().map(|live| format!("{}/{}", live.namespace(), live.name())),
        findings: findings.into_causes(),
        checks,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guide_lists_every_check_with_what_the_controller_does() {
        let guide = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/troubleshooting.md")).unwrap();
        for check in &CHECKS {
            let row = guide.lines().find(|line| line.starts_with(&format!("| `{}` |", check.name)));
            let condition = check.stage.condition();
            let end = match check.in_controller {
                InController::Skips => "| no |".into(),
                InController::Warns => format!("| warns in `{condition}` |"),
                InController::Stalls => format!("| stalls `{condition}` |"),
            };
            assert!(row.is_some_and(|row| row.ends_with(&end)), "the row of {} should end in {end}", check.name);
        }
    }
}

//! The EC2NodeClasses that the spec lists.

use std::collections::HashMap;

use serde_json::Value;

use super::checked_write::write_checked;
use super::fleet::Fleet;
use super::goal::Goal;
use super::pass::Pass;
use super::{Platform, bystanders};
use crate::cluster::{Object, apply};
use crate::desired::{Manifest, classes};
use crate::plan::fields::text;
use crate::plan::{Problem, Result};

/// Karpenter's reasons that waiting will not clear, with the field at fault and the fix.
pub const FAULTS: [(&str, &str, &str); 7] = [
    (
        "AMINotFound",
        "amiSelectorTerms",
        "select an AMI that exists for this region, architecture and Kubernetes version",
    ),
    ("UnsupportedAlias", "amiSelectorTerms", "use al2023@latest or bottlerocket@latest"),
    ("SubnetsNotFound", "subnetSelectorTerms", "select subnets that Karpenter's role can see"),
    ("SecurityGroupsNotFound", "securityGroupSelectorTerms", "select groups that Karpenter's role can see"),
    ("PlacementGroupNotFound", "placementGroupSelector", "name a placement group that exists"),
    ("TagValidationFailed", "tags", "remove the tags that Karpenter sets itself"),
    ("UserDataSizeLimitExceeded", "userData", "shorten it"),
];

/// How far a class has come, as its pools need to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// No pool may be pointed at it.
    Missing,
    /// It exists, though perhaps not as the spec says.
    Present,
    /// It is as the spec says, and Karpenter has found it ready.
    Settled,
}

pub async fn run(pass: Pass<'_>, goal: &Goal, fleet: &Fleet, platform: &Platform) -> HashMap<String, Progress> {
    let mut progress = HashMap::new();
    for (name, manifest) in &goal.classes {
        let live = fleet.class(name);
        let usable = live.is_some_and(|live| !live.is_deleting() && live.is_ours());
        let reached = match manifest {
            Ok(manifest) => converge(pass, goal, fleet, platform, manifest, live).await,
            Err(problem) => Err(problem.clone()),
        };
        progress.insert(
            name.clone(),
            pass.check(reached).unwrap_or(if usable { Progress::Present } else { Progress::Missing }),
        );
    }
    progress
}

async fn converge(
    pass: Pass<'_>,
    goal: &Goal,
    fleet: &Fleet,
    platform: &Platform,
    manifest: &Manifest,
    live: Option<&Object>,
) -> Result<Progress> {
    let (name, path) = (&manifest.key.name, classes::path(&manifest.key.name));
    if live.is_some_and(Object::is_deleting) && pass.claims().iter().any(|claim| claim.class == *name) {
        return Err(Problem::stalled(
            "NodeClassTerminating",
            "the class was deleted. Its nodes keep running and keep it from going, but no new one can launch from it",
            "give it a new name in the stack, and approve the rollouts that follow",
        )
        .at(path));
    }
    let Some(step) = apply::diff(manifest, live, pass.owner())? else {
        return live.map_or(Ok(()), |live| readiness(&path, live)).map(|()| Progress::Settled);
    };
    let launches_as = |spec: &Value| (spec["role"].clone(), spec["instanceProfile"].clone());
    if !platform.iam.classes.contains(name)
        && live.is_none_or(|live| launches_as(live.spec()) != launches_as(manifest.spec()))
    {
        return Err(Problem::waiting(
            "WaitingForIam",
            format!("class {name} waits until its nodes would be able to join"),
        ));
    }
    if live.is_some_and(|live| !bystanders::allow_class(pass, fleet, live, manifest)) {
        return Ok(Progress::Present);
    }
    write_checked(pass, goal, platform, &path, manifest, step).await?;
    pass.wait("WaitingForKarpenter", format!("Karpenter has yet to check class {name}"));
    Ok(Progress::Present)
}

fn readiness(path: &str, live: &Object) -> Result<()> {
    if live.is_ready_now() {
        return Ok(());
    }
    let failures: Vec<&Value> = live.failures().collect();
    let says = |condition: &Value| {
        format!("Karpenter reports {}: {}", text(&condition["reason"]), text(&condition["message"]))
    };
    for (reason, field, fix) in FAULTS {
        if let Some(condition) = failures.iter().find(|condition| condition["reason"] == reason) {
            return Err(Problem::stalled("NodeClassNotReady", says(condition), fix).at(format!("{path}.spec.{field}")));
        }
    }
    Err(match failures.first() {
        Some(condition) => Problem::waiting("NodeClassNotReady", says(condition)).at(path),
        None => Problem::waiting("WaitingForKarpenter", format!("Karpenter has yet to check class {}", live.name())),
    })
}

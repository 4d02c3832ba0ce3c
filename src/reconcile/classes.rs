//! The EC2NodeClasses that the spec lists.

use std::collections::HashMap;

use serde_json::Value;

use super::checked_write::write_checked;
use super::fleet::Fleet;
use super::goal::Goal;
use super::pass::Pass;
use super::{Platform, bystanders};
use crate::cluster::apply;
use crate::desired::{Manifest, classes};
use crate::model::class::FAULTS;
use crate::model::{Condition, Object, Problem, Reason, Result};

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
            Reason::NodeClassTerminating,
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
            Reason::WaitingForIam,
            format!("class {name} waits until its nodes would be able to join"),
        ));
    }
    if live.is_some_and(|live| !bystanders::allow_class(pass, fleet, live, manifest)) {
        return Ok(Progress::Present);
    }
    write_checked(pass, goal, platform, &path, manifest, step).await?;
    pass.wait(Reason::WaitingForKarpenter, format!("Karpenter has yet to check class {name}"));
    Ok(Progress::Present)
}

fn readiness(path: &str, live: &Object) -> Result<()> {
    if live.is_ready_now() {
        return Ok(());
    }
    let failures: Vec<Condition> = live.failures().collect();
    let says = |condition: &Condition| {
        format!("Karpenter reports {}: {}", condition.reason.as_str(), condition.message.as_str())
    };
    for (reason, field, fix) in FAULTS {
        if let Some(condition) = failures.iter().find(|condition| condition.reason == reason) {
            return Err(
                Problem::stalled(Reason::NodeClassNotReady, says(condition), fix).at(format!("{path}.spec.{field}"))
            );
        }
    }
    Err(match failures.first() {
        Some(condition) => Problem::waiting(Reason::NodeClassNotReady, says(condition)).at(path),
        None => {
            Problem::waiting(Reason::WaitingForKarpenter, format!("Karpenter has yet to check class {}", live.name()))
        }
    })
}

//! Karpenter itself. An upgrade goes in this order: holds, IAM and events, CRDs, RBAC, Deployment.

use std::sync::Arc;

use futures::future::try_join_all;

use super::goal::Goal;
use super::interruption::Outcome as Queue;
use super::pass::Pass;
use super::{crds, pod_moves};
use crate::api::marks;
use crate::cluster::{Query, Write, apply, pods, stored_release};
use crate::desired::Manifest;
use crate::desired::karpenter::running::setting;
use crate::desired::karpenter::{self, CA_BUNDLE_VARIABLE, Install, QUEUE_VARIABLE, Release};
use crate::model::fields::text;
use crate::model::kinds::{DEPLOYMENT, EVENT, SERVICE_ACCOUNT};
use crate::model::{Impact, Object, Problem, Reason, Result, Step, Verb};

/// What the stages before have achieved.
#[derive(Clone, Copy)]
pub struct Needs {
    pub held: bool,
    pub role: bool,
    pub queue: Queue,
    pub profile: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// Pools and classes can be written.
    pub crds_served: bool,
    /// The CRDs were already those of the release.
    pub crds_current: bool,
    /// Only pods of the goal's version are running.
    pub rolled_out: bool,
}

pub async fn run(pass: Pass<'_>, goal: &Goal, needs: Needs) -> Outcome {
    let mut outcome = Outcome::default();
    if let Some(release) = release(pass, goal, needs) {
        pass.check(converge(pass, goal, needs, release, &mut outcome).await);
    }
    outcome
}

/// The release to apply now. Until everything that a new one needs is there, that is the old one.
fn release<'a>(pass: Pass, goal: &'a Goal, needs: Needs) -> Option<&'a Arc<Release>> {
    let (target, stored) = (goal.karpenter.target.as_ref()?, goal.karpenter.stored.as_ref());
    let adopting = goal.install.deployment.is_some() && !goal.install.is_ours();
    let current = stored.map(|stored| stored.version).or(goal.install.version);
    let prepared = needs.held && needs.role && needs.queue == Queue::Ready && (needs.profile || !adopting);
    if prepared || !(adopting || current.is_some_and(|current| current != target.version)) {
        return Some(target);
    }
    let what = if adopting {
        "the running Karpenter is taken over".into()
    } else {
        format!("the upgrade to {} starts", target.version)
    };
    pass.wait(
        Reason::WaitingForDependencies,
        format!("{what} once the holds, IAM, the interruption queue and the profile are ready"),
    );
    stored.filter(|_| !adopting)
}

async fn converge(
    pass: Pass<'_>,
    goal: &Goal,
    needs: Needs,
    release: &Arc<Release>,
    outcome: &mut Outcome,
) -> Result<()> {
    // Read again, since the Fargate stage may just have annotated it to move a lone pod.
    let live = pass.kube().get(&goal.install.identity.deployment()).await?;
    let live = live.as_ref();
    let manifests = manifests(pass, goal, needs, release, live);
    let lives = try_join_all(manifests.iter().map(async |Manifest { key, .. }| {
        if key.kind == DEPLOYMENT { Ok(live.cloned()) } else { pass.kube().get(key).await }
    }));
    let (crds, lives) = futures::try_join!(crds::diff(pass, goal, release), lives)?;
    let steps = manifests
        .iter()
        .zip(&lives)
        .filter_map(|(manifest, live)| apply::diff(manifest, live.as_ref(), pass.owner()).transpose());
    let steps: Vec<Result<Step<Write>>> = steps.collect();

    // Nothing is installed or taken over by halves.
    let refusals =
        crds.steps.iter().chain(&steps).filter_map(|step| step.as_ref().err()).filter(|problem| problem.is_stalled());
    let mut refusals: Vec<Problem> = refusals.cloned().collect();
    let valid =
        karpenter::check(&pass.spec().karpenter, release.version).map_err(|problem| refusals.push(problem)).is_ok();
    if !refusals.is_empty() {
        refusals.into_iter().for_each(|problem| pass.note(problem));
        if !goal.install.is_ours() || goal.karpenter.stored.as_ref().is_some_and(|stored| stored != release) {
            return Ok(());
        }
    }

    store(pass, goal, needs, release).await?;
    outcome.crds_current = crds.steps.is_empty();
    let crds_written = write_each(pass, crds.steps).await;
    outcome.crds_served = crds.established && crds_written;
    pass.ensure_namespace(&goal.install.identity.namespace).await?;

    let same_role = live.is_some_and(|live| {
        live.spec()["template"]["metadata"]["annotations"][marks::ROLE] == goal.roles.controller.arn
    });
    let upgrading = goal.install.version.is_some_and(|running| running != release.version);
    let blocker = match () {
        () if !needs.role && !same_role => Some("its IAM role"),
        () if live.is_none() && !needs.profile => Some("its Fargate profile"),
        () if live.is_none() && needs.queue == Queue::NotYet => Some("its interruption queue"),
        () if !crds.established && live.is_none() && pass.claims().is_empty() && !pass.is_preview() => Some("its CRDs"),
        () if upgrading && !crds_written => Some("its CRDs"),
        () => None,
    };
    let is = |step: &Result<Step<Write>>, kind: &str| step.as_ref().is_ok_and(|step| step.change.kind == kind);
    let (deployment, mut others): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| is(step, DEPLOYMENT.name));
    // The running pods' successors must not be given a role that is not there.
    others.retain(|step| needs.role || same_role || live.is_none() || !is(step, SERVICE_ACCOUNT.name));
    let others_written = write_each(pass, others).await;
    if let Some(blocker) = blocker.or((!others_written && (upgrading || !goal.install.is_ours())).then_some("its RBAC"))
    {
        return Err(Problem::waiting(Reason::WaitingForDependencies, format!("Karpenter waits for {blocker}")));
    }

    match (deployment.into_iter().next().transpose()?, live) {
        (Some(_), _) if !valid => Ok(()),
        (None, Some(live)) => {
            check_rolled_out(pass, goal, live).await?;
            outcome.rolled_out = release.version == goal.karpenter.version;
            pass.remember(|ledger| ledger.karpenter_version = Some(release.version)).await?;
            pass.report(|report| report.karpenter_version = Some(release.version));
            match needs.profile {
                true => {
                    pod_moves::onto_fargate(
                        pass,
                        goal,
                        &pods::selected(pass.kube(), &goal.install.identity.pods()).await?,
                    )
                    .await
                }
                false => Ok(()),
            }
        }
        (step, _) => {
            pass.write(step.map(with_impact)).await?;
            Err(Problem::waiting(Reason::RollingOut, format!("Karpenter {} is starting", release.version)))
        }
    }
}

fn manifests(pass: Pass, goal: &Goal, needs: Needs, release: &Release, live: Option<&Object>) -> Vec<Manifest> {
    let mut spec = pass.spec().karpenter.clone();
    let replaces = live.and_then(|live| live.spec()["template"]["metadata"]["annotations"][marks::REPLACES].as_str());
    spec.pod_annotations.extend(replaces.map(|uid| (marks::REPLACES.into(), uid.into())));
    spec.env.remove(CA_BUNDLE_VARIABLE);
    spec.env.extend(ca_bundle(goal, needs).map(|bundle| (CA_BUNDLE_VARIABLE.into(), bundle)));
    // A queue in doubt changes nothing: Karpenter keeps the one that it has, or none.
    let queue_name = match needs.queue {
        Queue::Ready | Queue::Unwired => goal.queue.as_ref().map(|queue| queue.name.as_str()),
        Queue::NotYet | Queue::Refused => live.and_then(|live| setting(live, QUEUE_VARIABLE)),
    };
    let install = Install {
        spec: &spec,
        cluster: &goal.cluster,
        identity: &goal.install.identity,
        version: release.version,
        image: release.image(spec.image.as_deref()),
        role_arn: &goal.roles.controller.arn,
        queue_name,
    };
    install.manifests()
}

/// A new bundle drifts every node, so it waits until each hold is in place.
fn ca_bundle(goal: &Goal, needs: Needs) -> Option<String> {
    if needs.held { &goal.ca_bundle } else { &goal.install.ca_bundle }.clone()
}

async fn store(pass: Pass<'_>, goal: &Goal, needs: Needs, release: &Arc<Release>) -> Result<()> {
    let Goal { install, karpenter, .. } = goal;
    pass.remember(|ledger| {
        ledger.karpenter = Some(install.identity.clone());
        ledger.karpenter_version = install.version;
        ledger.ca_bundle = ca_bundle(goal, needs);
    })
    .await?;
    let live = karpenter.stored_in.as_ref();
    let is_stored = karpenter.stored.as_ref().is_some_and(|stored| Arc::ptr_eq(stored, release))
        && live.is_some_and(|live| live.label(marks::STACK) == Some(pass.owner().stack));
    if !is_stored && let Some(step) = apply::diff(&stored_release::manifest(release), live, pass.owner())? {
        pass.keep_books(step).await?;
    }
    Ok(())
}

/// One that fails does not keep the others from being repaired. Returns whether all were made.
async fn write_each(pass: Pass<'_>, steps: Vec<Result<Step<Write>>>) -> bool {
    let write = async |step: Result<Step<Write>>| pass.write([step?]).await;
    let mut all = true;
    for step in steps {
        all &= pass.check(write(step).await).is_some();
    }
    all
}

fn with_impact(step: Step<Write>) -> Step<Write> {
    let restarts = step.change.verb != Verb::Create
        && step.change.fields.iter().any(|field| field.path.starts_with("spec.template"));
    step.costing(if restarts { Impact::RestartsPods } else { Impact::None })
}

async fn check_rolled_out(pass: Pass<'_>, goal: &Goal, deployment: &Object) -> Result<()> {
    if deployment.is_rolled_out() {
        return Ok(());
    }
    let pods = pods::selected(pass.kube(), &goal.install.identity.pods()).await?;
    let serving = pods.iter().filter(|pod| pod.is_serving()).count();
    let mut cause = format!("Karpenter is rolling out, with {serving} pods serving meanwhile");
    if let Some(pod) = pods.iter().find(|pod| !pod.ready && !pod.deleting) {
        // Fargate says why it cannot run a pod only in an event.
        let query = Query::all(EVENT)
            .within(&pod.namespace)
            .fields(&format!("involvedObject.uid={},reason=FailedScheduling", pod.uid));
        let refusal = pass
            .kube()
            .list(query)
            .await?
            .last()
            .filter(|_| pod.node.is_none())
            .map(|event| text(&event["message"]).into());
        if let Some(trouble) = pod.trouble.clone().or(refusal) {
            cause += &format!(". Pod {} is not ready: {trouble}", pod.name);
        }
    } else if let Some(message) = Some(deployment.condition("ReplicaFailure").message).filter(|text| !text.is_empty()) {
        cause += &format!(". No pod can be created: {message}");
    }
    let is_current = deployment["status"]["observedGeneration"] == deployment.generation();
    Err(match is_current && deployment.condition("Progressing").reason == "ProgressDeadlineExceeded" {
        true => Problem::stalled(
            Reason::RolloutStuck,
            cause,
            "correct that, or undo the last edit of spec.karpenter; `kfs doctor` looks further",
        ),
        false => Problem::waiting(Reason::RollingOut, cause),
    })
}

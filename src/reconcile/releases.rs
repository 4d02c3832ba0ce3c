//! Settles which Karpenter release a pass works with. Whatever goes wrong with a new one, the
//! installed one stays and is still repaired.

use std::sync::Arc;

use super::fleet::Fleet;
use super::install::Install;
use super::pass::Pass;
use super::{Env, Stage, bystanders};
use crate::aws::ecr;
use crate::cluster::stored_release;
use crate::desired::facts::Cluster;
use crate::desired::karpenter::Release;
use crate::desired::versions::{self, OLDEST, Version};
use crate::model::kinds::SECRET;
use crate::model::{Object, Problem, Reason, Result};
use crate::registry::{self, Login};
use crate::sync::lock;

#[derive(Debug)]
pub struct Choice {
    /// The version that IAM, events and pools are prepared for.
    pub version: Version,
    /// Its release, unless the chart cannot be had.
    pub target: Option<Arc<Release>>,
    /// The release that the cluster keeps a copy of, and the ConfigMap with that copy.
    pub stored: Option<Arc<Release>>,
    pub stored_in: Option<Object>,
}

/// Spares each pass the unpacking, and the registry a download while an upgrade waits for IAM.
#[derive(Default)]
pub(super) struct Releases {
    stored: Option<(String, Option<Arc<Release>>)>,
    fetched: Option<(String, Result<Arc<Release>>)>,
}

pub(super) async fn choose(pass: Pass<'_>, cluster: &Cluster, install: &Install, fleet: &Fleet) -> Result<Choice> {
    let spec = &pass.spec().karpenter;
    let stored_in = pass.kube().get(&stored_release::key()).await?;
    let stored = stored_in.as_ref().and_then(|live| unpacked(pass.env(), live));
    let current =
        stored.as_ref().map(|release| release.version).filter(|_| install.deployment.is_none() || install.is_ours());
    let current = current.or(install.version);
    let stay = |problem: Problem| current.filter(|version| version.line() >= OLDEST.line()).ok_or(problem);

    let installed = install.version.or(current.filter(|_| spec.version.is_none()));
    let mut version = versions::choose(spec, installed, Some(cluster.minor)).or_else(|problem| {
        pass.note(problem.clone());
        stay(problem)
    })?;
    if current != Some(version) && !bystanders::allow_version(pass, fleet, current, version) {
        let fix = "approve the rollouts in status.nodePools, or list those pools in the stack";
        version = stay(
            Problem::waiting(Reason::AwaitingApproval, "the upgrade could drift the nodes of other pools")
                .fixed_by(fix),
        )?;
    }

    let source = spec.chart.as_deref().unwrap_or(&pass.env().default_chart);
    let target = match stored.clone().filter(|release| release.version == version) {
        Some(release) if release.source == source => Some(release),
        _ => pass.stage(Stage::Karpenter).check(fetched(pass, source, version).await).or(stored.clone()),
    };
    Ok(Choice { version: target.as_ref().map_or(version, |release| release.version), target, stored, stored_in })
}

pub fn unpacked(env: &Env, live: &Object) -> Option<Arc<Release>> {
    let mut releases = lock(&env.releases);
    let known = releases.stored.take().filter(|(seen, _)| seen == live.resource_version());
    let entry = known.unwrap_or_else(|| (live.resource_version().into(), stored_release::read(live).map(Arc::new)));
    // Once it is stored, the downloaded copy is only ballast.
    releases
        .fetched
        .take_if(|(_, fetched)| fetched.as_ref().ok().is_some_and(|fetched| Some(fetched) == entry.1.as_ref()));
    releases.stored.insert(entry).1.clone()
}

async fn fetched(pass: Pass<'_>, source: &str, version: Version) -> Result<Arc<Release>> {
    let key = format!("fetch {source}:{version} with {:?}", pass.spec().karpenter.chart_pull_secret);
    let last = lock(&pass.env().releases).fetched.clone().filter(|(fetched, _)| *fetched == key);
    match last {
        Some((_, Ok(release))) => return Ok(release),
        Some((_, failure)) if !pass.env().attempts.take(&key) => return failure,
        _ => {}
    }
    let result = Box::pin(fetch(pass, source, version)).await.map(Arc::new);
    lock(&pass.env().releases).fetched = Some((key, result.clone()));
    result
}

async fn fetch(pass: Pass<'_>, source: &str, version: Version) -> Result<Release> {
    let registry = registry::registry_of(source);
    if let Some(reference) = &pass.spec().karpenter.chart_pull_secret {
        let key = SECRET.within(reference.namespace.as_deref().unwrap_or("kfs-system"), &reference.name);
        let field = "spec.karpenter.chartPullSecret";
        let secret = pass.kube().get(&key).await.map_err(|problem| problem.at(field))?;
        let login = secret.and_then(|secret| registry::login_in(&secret, registry)).ok_or_else(|| {
            let fix = "create it with `kubectl create secret docker-registry`";
            Problem::stalled(
                Reason::ChartUnauthorized,
                format!("{key} is missing, or has no login for {registry}"),
                fix,
            )
            .at(field)
        })?;
        return registry::fetch(source, version, Some(login)).await;
    }
    let region = crate::desired::facts::ecr_region(registry);
    let refused = match region {
        Some(_) => None,
        None => match registry::fetch(source, version, None).await {
            Err(problem) if problem.reason == Reason::ChartUnauthorized => Some(problem),
            result => return result,
        },
    };
    // ECR's token goes only to an ECR host, or to the one that ECR itself names.
    match (ecr::login(pass.aws(), region).await, refused) {
        (Ok(Some(login)), _) if region.is_some() || login.registry == registry => {
            registry::fetch(source, version, Some(Login { user: login.user, password: login.password })).await
        }
        (_, Some(refused)) => Err(refused),
        (Err(error), None) => Err(error.into()),
        (Ok(_), None) => Err(Problem::waiting(Reason::ChartUnreachable, "ECR gave no login")),
    }
}

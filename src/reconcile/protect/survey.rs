//! Puts a goal and what is live into the terms that `rollout/` decides in.

use crate::cluster::constraints;
use crate::cluster::fleet::Fleet;
use crate::desired::karpenter;
use crate::desired::pools::class_of;
use crate::desired::tuning::Tuning;
use crate::model::fields::items;
use crate::model::{Claims, Object, Result};
use crate::reconcile::executor::Writer;
use crate::reconcile::resolve::Goal;
use crate::rollout::{Aims, Ask, Book, Intent, Karpenter, Survey};

pub async fn aims(out: Writer<'_>, intent: &Intent, goal: &Goal, fleet: &Fleet, claims: &Claims) -> Result<Aims> {
    let survey = Survey {
        stack: out.owner().stack,
        intent,
        live_pools: &fleet.pools,
        live_classes: &fleet.classes,
        claims,
        pools: goal.pools.iter().map(|(pool, manifest)| (pool.name.as_str(), manifest.as_ref().ok())).collect(),
        classes: goal.classes.iter().map(|(name, manifest)| (name.as_str(), manifest.as_ref().ok())).collect(),
        karpenter: karpenter(goal),
        pins: goal.offers(),
    };
    let mut aims = survey.aims();
    let mut pods = None;
    if survey.needs_pods(&aims) {
        let what = "which pods could move to an edited pool, so all are taken to, and the operator's ids may differ";
        pods = out.excuse(what, constraints::by_pool(out.kube(), claims.iter()).await)?;
    }
    survey.expose(&mut aims, pods.as_ref());
    Ok(aims)
}

fn karpenter(goal: &Goal) -> Karpenter {
    let Goal { install, karpenter, .. } = goal;
    // Settings that are refused never reach Karpenter.
    let is_refused = karpenter::check(&goal.spec.karpenter, karpenter.version).is_err();
    let settings = install.settings.clone().filter(|_| is_refused).unwrap_or_else(|| goal.tuning.digest());
    // Nothing is known of an image with a tag of its own, so it goes with the settings, which ids then cover.
    let with_image = |digest: &str, image: Option<&str>| format!("{digest}{}", image.unwrap_or_default());
    Karpenter {
        version_before: install.version.map(Into::into),
        version: karpenter.version.into(),
        settings_before: install.settings.as_ref().map(|before| with_image(before, install.own_image.as_deref())),
        settings: with_image(&settings, karpenter.own_image()),
        ca_bundle: goal.ca_bundle().map(Into::into),
        is_settled: install.version == Some(karpenter.version)
            && install.own_image.as_deref() == karpenter.own_image()
            && install.tuning.as_ref().map(Tuning::digest) == Some(settings)
            && install.deployment.as_ref().is_some_and(Object::is_rolled_out),
    }
}

/// The coming writes that would cost nodes which no hold protects.
pub fn asks(stack: &Object, intent: &Intent, goal: &Goal, fleet: &Fleet, claims: &Claims, book: &Book) -> Vec<Ask> {
    let deployment = goal.install.deployment.as_ref();
    let reported = items(&stack["status"]["nodePools"]);
    let is_known = |id: &str| book.knows(id) || reported.iter().any(|pool| pool["rollout"]["id"] == id);
    // While an upgrade waits, the Deployment still follows the rest of the spec.
    let is_upgrade = goal.karpenter.current != Some(goal.karpenter.version);
    let replaced = goal.karpenter.stored_in.as_ref().filter(|_| is_upgrade).or(deployment);
    let mut asks = Vec::new();
    for pool in fleet.pools.iter().filter(|pool| !intent.manages(pool) && !claims.of(pool.name()).is_empty()) {
        asks.extend(goal.version_change().map(|change| Ask::version(pool, replaced, &change, is_known)));
        asks.extend(goal.ca_bundle_drifts().then(|| Ask::ca_bundle(pool, deployment, goal.ca_bundle())));
        let is_reserved = claims.of(pool.name()).iter().any(|claim| claim.reserved);
        asks.extend((is_reserved && goal.drops_reserved_capacity()).then(|| Ask::reserved_capacity(pool, deployment)));
        let class = class_of(pool.spec()).and_then(|name| fleet.class(name).zip(goal.class(name)));
        let written = class.filter(|(live, _)| live.is_ours() || goal.spec.adopt);
        asks.extend(written.and_then(|(live, wanted)| Ask::class(pool, live, wanted.spec())));
    }
    let orphans = goal.orphans.as_deref().unwrap_or_default();
    asks.extend((!orphans.is_empty()).then(|| Ask::orphans(deployment, orphans)));
    asks
}

//! Karpenter's CRDs. Older ones never go over newer ones: the API server would prune the fields
//! that they lack, and every node would drift.

use std::sync::Mutex;

use futures::future::try_join_all;
use serde_json::Value;

use crate::cluster::{Write, apply};
use crate::desired::Manifest;
use crate::desired::crds::{ESSENTIAL, SHARED_WITH_AUTO_MODE, applied_version};
use crate::desired::karpenter::Release;
use crate::desired::schema::spec_schema;
use crate::desired::versions::Version;
use crate::model::kinds::Kind;
use crate::model::{Object, Result, Step};
use crate::reconcile::executor::Writer;
use crate::reconcile::resolve::Goal;
use crate::sync::lock;

/// What Karpenter's CRDs were last found to be right for.
pub type SettledCrds = Mutex<Option<String>>;

pub struct Crds {
    /// Each CRD's write, or the reason why it cannot have one.
    pub steps: Vec<Result<Step<Write>>>,
    /// The API server serves pools, claims and classes.
    pub established: bool,
}

/// The CRDs are by far the largest objects of a pass, so once found right they are compared again
/// only when one of them, or what they are compared with, has changed.
pub async fn diff(out: Writer<'_>, goal: &Goal, release: &Release, memory: &SettledCrds) -> Result<Crds> {
    let basis = |versions: &[Option<String>]| {
        format!("{:?}", (versions, release.version, &release.source, out.owner(), goal.cluster.auto_mode))
    };
    let settled = lock(memory).clone();
    if let Some(settled) = settled {
        let versions = release.crd_keys().map(async |key| out.kube().resource_version(&key).await);
        if basis(&try_join_all(versions).await?) == settled {
            return Ok(Crds { steps: Vec::new(), established: true });
        }
    }
    let (crds, versions) = compare(out, goal, release).await?;
    *lock(memory) = (crds.established && crds.steps.is_empty()).then(|| basis(&versions));
    Ok(crds)
}

/// Also returns the resource version that each CRD had.
async fn compare(out: Writer<'_>, goal: &Goal, release: &Release) -> Result<(Crds, Vec<Option<String>>)> {
    let (mut crds, mut versions) = (Crds { steps: Vec::new(), established: true }, Vec::new());
    // One at a time, as copies of the CRDs are most of a pass's memory.
    for manifest in release.crd_manifests() {
        let live = &out.kube().get(&manifest.key).await?;
        versions.push(live.as_ref().map(|live| live.resource_version().into()));
        let is = |kinds: &[Kind]| kinds.iter().any(|kind| kind.crd_name() == manifest.key.name);
        let essential = is(&ESSENTIAL);
        let serving = live.as_ref().is_some_and(|live| !live.is_deleting() && live.condition("Established").is_true());
        crds.established &= serving || !essential;

        let Some(live) = live else {
            crds.steps.extend(apply::diff(&manifest, None, out.owner()).transpose());
            continue;
        };
        let auto_modes = goal.cluster.auto_mode && is(&SHARED_WITH_AUTO_MODE);
        let another_autoscalers = !manifest.key.name.contains("karpenter") && !goal.spec.adopt;
        if !live.is_ours() && (auto_modes || another_autoscalers) {
            continue;
        }
        if !live.is_deleting() && is_newer(live, &manifest, release.version) {
            crds.steps.extend(apply::check_owned(&manifest.key, live, out.owner()).err().map(Err));
        } else {
            crds.steps.extend(apply::diff(&manifest, Some(live), out.owner()).transpose());
        }
    }
    Ok((crds, versions))
}

fn is_newer(live: &Object, wanted: &Manifest, version: Version) -> bool {
    match applied_version(live) {
        Some(applied) => applied.line() > version.line(),
        // Others' CRDs name no version, but no 1.x release has ever dropped a field or a value.
        None => has_more(spec_schema(live), spec_schema(&wanted.body)),
    }
}

fn has_more(schema: &Value, other: &Value) -> bool {
    let values = |schema: &Value| schema["enum"].as_array().cloned();
    let more_values = values(schema)
        .zip(values(other))
        .is_some_and(|(ours, theirs)| ours.iter().any(|value| !theirs.contains(value)));
    let mut fields = schema["properties"].as_object().into_iter().flatten();
    more_values
        || (schema.get("items").is_some() && has_more(&schema["items"], &other["items"]))
        || fields.any(|(name, field)| other["properties"].get(name).is_none_or(|theirs| has_more(field, theirs)))
}

//! What a pool or a class must pass before it is written.

use serde_json::json;

use super::Platform;
use super::goal::Goal;
use super::pass::Pass;
use crate::cluster::{self, Write};
use crate::desired::{Manifest, node_fields};
use crate::model::{Problem, Reason, Result, Step};

/// Writes a pool or class once the running Karpenter knows its fields and the API server has passed it.
pub async fn write_checked(
    pass: Pass<'_>,
    goal: &Goal,
    platform: &Platform,
    path: &str,
    manifest: &Manifest,
    step: Step<Write>,
) -> Result<()> {
    if !platform.karpenter.crds_served && !pass.is_preview() {
        return Err(Problem::waiting(Reason::WaitingForKarpenter, "the pools and classes wait for Karpenter's CRDs"));
    }
    if let Some(running) = goal.install.version.filter(|_| !pass.is_preview())
        && node_fields::check_version(path, manifest.key.kind, manifest.spec(), running).is_err()
    {
        return Err(Problem::waiting(
            Reason::WaitingForKarpenter,
            "it has a field that must wait until the upgrade has rolled out",
        )
        .at(path));
    }
    // A preview cannot ask about CRDs that it has only planned.
    if let (true, Write::Apply { key, document, managed_fields }) =
        (platform.karpenter.crds_current || !pass.is_preview(), &step.write)
    {
        let (mut key, mut document) = (key.clone(), document.clone());
        // The fields about to be taken over would still be merged in, so it is tried as a new object.
        if managed_fields.is_some() {
            key.name = "kfs-dry-run".into();
            document["metadata"] = json!({"name": key.name, "labels": document["metadata"]["labels"], "annotations": document["metadata"]["annotations"]});
        }
        match pass
            .kube()
            .dry_run(&key, &document)
            .await
            .map_err(|error| cluster::problem(&format!("apply {}", manifest.key), &error))
        {
            // A plan may be made with read-only access.
            Err(problem) if pass.is_preview() && problem.reason == Reason::Forbidden => {}
            result => result.map_err(|problem| problem.at(path))?,
        }
    }
    pass.write([step]).await.map(drop).map_err(|problem| problem.at(path))
}

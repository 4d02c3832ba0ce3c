//! The cluster side of `spec.fargate`: workloads' selectors and service accounts, and logging.

use std::collections::BTreeSet;

use super::goal::Goal;
use super::pass::Pass;
use crate::api::{Workload, WorkloadAccount};
use crate::cluster::apply::{self, Owner};
use crate::cluster::{Object, Query};
use crate::desired::kinds::{DAEMON_SET, SERVICE_ACCOUNT};
use crate::desired::profiles::Selector;
use crate::desired::workloads::{self, DaemonSet, WORKLOAD_LABEL};
use crate::plan::Result;

/// The workloads that get a role.
pub fn with_accounts<'a>(pass: Pass<'a>) -> impl Iterator<Item = (&'a Workload, &'a WorkloadAccount)> {
    let all = &pass.spec().fargate.workloads;
    let valid = all.iter().filter(|workload| workloads::check(workload, all, &[]).is_ok());
    valid.filter_map(|workload| Some((workload, workload.service_account.as_ref()?)))
}

/// `None` if one is refused: an invalid workload must not be mistaken for a removed one.
pub async fn selectors(pass: Pass<'_>) -> Result<Option<BTreeSet<Selector>>> {
    let all = &pass.spec().fargate.workloads;
    if all.is_empty() {
        return Ok(Some(BTreeSet::new()));
    }
    let summary = |live: Object| {
        let pod_labels = live.strings("/spec/template/metadata/labels");
        Some(DaemonSet { namespace: live.namespace().into(), name: live.name().into(), pod_labels })
    };
    let daemon_sets = pass.kube().collect(Query::all(DAEMON_SET), summary).await?;
    let refused =
        all.iter().filter(|workload| pass.check(workloads::check(workload, all, &daemon_sets)).is_none()).count();
    Ok((refused == 0).then(|| all.iter().map(Selector::of).collect()))
}

pub async fn run(pass: Pass<'_>, goal: &Goal) {
    for (workload, _) in with_accounts(pass) {
        if let Some(account) = workloads::service_account(&goal.cluster, workload) {
            let ensure = async {
                pass.ensure_namespace(&workload.namespace).await?;
                pass.ensure(&account).await
            };
            pass.check(ensure.await.map_err(|problem| problem.at(workloads::path(workload))));
        }
    }
    if let Some(logging) = &pass.spec().fargate.logging {
        let [namespace, settings] = workloads::logging(&goal.cluster, logging);
        let ensure = async {
            // The namespace has one use, and needs its label whoever made it.
            let live = pass.kube().get(&namespace.key).await?;
            if live.as_ref().is_none_or(|live| live.is_ours() || live.label(&namespace.key.name) != Some("enabled")) {
                pass.write(apply::diff(&namespace, live.as_ref(), Owner { adopt: true, ..pass.owner() })?).await?;
            }
            pass.ensure(&settings).await
        };
        pass.check(ensure.await);
    }
}

/// Removes the service accounts that none of these workloads wants, and the log settings unless wanted.
pub async fn prune(pass: Pass<'_>, wanted: &[Workload], logging: bool) -> Result<()> {
    for live in pass.kube().list(Query::all(SERVICE_ACCOUNT).labels(WORKLOAD_LABEL)).await? {
        // With `create: false` it is handed over, not deleted.
        let is_named = |workload: &Workload| {
            workload.namespace == live.namespace()
                && workload.service_account.as_ref().is_some_and(|account| account.name == live.name())
        };
        if !wanted.iter().any(is_named) {
            pass.remove(SERVICE_ACCOUNT.within(live.namespace(), live.name())).await?;
        }
    }
    if logging { Ok(()) } else { pass.remove(workloads::logging_config_key()).await }
}

//! `kfs approve`

use std::process::ExitCode;

use serde::Deserialize;

use super::{print, tell};
use crate::api::StackStatus;
use crate::cluster::fleet::Fleet;
use crate::cluster::ledger::Ledger;
use crate::cluster::{Kube, approvals};
use crate::model::fields::{items, text};
use crate::model::{Object, Result, listing};
use crate::rollout::{Book, Record, id};
use crate::write_deadline::WriteDeadline;

/// Let a rollout replace its nodes, by adding its id to spec.approvals
///
/// An approval works once, and only for the pool and the edit that its id stands for. To stop a
/// rollout, take the id out again. Ids that are used or spent are dropped from the list.
#[derive(clap::Args)]
pub struct Args {
    /// From `kfs plan`, `kfs status` or the stack's status.nodePools
    #[arg(required = true, value_name = "ID", value_parser = rollout_id)]
    ids: Vec<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let kube = Kube::from_env(WriteDeadline::default()).await?;
    // Whoever may only edit the stack can still approve. Nothing is then known to be dead.
    let ledger_key = Ledger::key();
    let (pools, ledger) = futures::join!(Fleet::read_pools(&kube), kube.get(&ledger_key));
    let records = Vec::from_iter(pools.as_ref().into_iter().flat_map(|(pools, _)| pools).filter_map(Record::stored));
    let book = ledger
        .and_then(|live| Ledger::read(live.as_ref()))
        .ok()
        .and_then(|ledger| Book::deserialize(ledger.approvals).ok());
    let book = book.unwrap_or_default();
    let is_dead = |id: &str| pools.is_ok() && Record::is_dead(id, &records, &book);
    let stack = approvals::add(&kube, &args.ids, is_dead).await?;

    let status = StackStatus::deserialize(&stack["status"]).unwrap_or_default();
    let of_pools = status
        .node_pools
        .iter()
        .filter_map(|pool| Some((pool.rollout.as_ref()?, format!("node(s) of pool {}", pool.name))));
    let waiting = Vec::from_iter(
        of_pools.chain(status.orphaned_instances.iter().map(|orphans| (orphans, "orphaned instance(s)".into()))),
    );
    for id in &args.ids {
        if let Some((rollout, what)) = waiting.iter().find(|(rollout, _)| rollout.id == *id) {
            print(&format!("approved {id}: {} {what}\n", rollout.nodes))?;
        } else if status.approve_all.as_ref() == Some(id) {
            print(&format!("approved {id}: {} node(s) in all\n", status.awaiting_approval.unwrap_or_default()))?;
        } else {
            print(&format!("approved {id}\n"))?;
            let ids = listing(waiting.iter().map(|(rollout, _)| &rollout.id));
            let why = match is_dead(id) {
                true => "this id has been used or is spent, so it has no effect",
                false => "no rollout with this id waits now, so it has effect only if its edit is the next one",
            };
            tell(&format!("warning: {why}. Waiting: {ids}"));
        }
    }
    if let Some(tool) = gitops_tool(&stack) {
        tell(&format!(
            "warning: {tool} manages this stack and may take the approval out again, which stops the rollout. Add it to spec.approvals in Git."
        ));
    }
    if stack.spec()["suspend"] == true {
        tell("warning: the stack is suspended, so nothing rolls until spec.suspend is false");
    }
    Ok(ExitCode::SUCCESS)
}

fn gitops_tool(stack: &Object) -> Option<&'static str> {
    let managers = items(&stack["metadata"]["managedFields"]).iter().map(|entry| text(&entry["manager"]).to_owned());
    let marks = ["/metadata/labels", "/metadata/annotations"]
        .into_iter()
        .flat_map(|pointer| stack.strings(pointer).into_keys());
    managers.chain(marks).find_map(|sign| match () {
        () if sign.contains("argocd") => Some("Argo CD"),
        () if sign.contains("toolkit.fluxcd.io") || sign == "kustomize-controller" || sign == "helm-controller" => {
            Some("Flux")
        }
        () => None,
    })
}

fn rollout_id(text: &str) -> Result<String, String> {
    match id::pool_of(text).is_some() || id::is_set(text) {
        true => Ok(text.into()),
        false => Err("an id is a pool's name and 8 hex digits, such as default-3f9a1c2b, or all- and more of them; `kfs status` shows those that wait".into()),
    }
}

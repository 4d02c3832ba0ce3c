//! `kfs approve`

use std::process::ExitCode;

use serde_json::{Value, json};

use super::tell;
use crate::cluster::{self, Kube, apply, stacks};
use crate::model::fields::{items, text};
use crate::model::kinds::STACK;
use crate::model::{Object, Reason, Result, listing};
use crate::write_deadline::WriteDeadline;

/// Let a rollout replace its nodes, by adding its id to spec.approvals
///
/// An approval works once, and only for the pool and the edit that its id stands for. To stop a
/// rollout, take the id out again.
#[derive(clap::Args)]
pub struct Args {
    /// From `kfs plan`, `kfs status` or the stack's status.nodePools
    #[arg(required = true, value_name = "ID", value_parser = rollout_id)]
    ids: Vec<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    const TRIES: usize = 10;
    let kube = Kube::from_env(WriteDeadline::default()).await?;
    let mut stack = approve(&kube, &args.ids).await;
    // The operator writes the status all the time, which outdates the read.
    for _ in 1..TRIES {
        if stack.as_ref().is_err_and(|problem| problem.reason == Reason::Outdated) {
            stack = approve(&kube, &args.ids).await;
        }
    }
    let stack = stack?;

    let waiting: Vec<(&Value, &Value)> =
        items(&stack["status"]["nodePools"]).iter().map(|pool| (pool, &pool["rollout"])).collect();
    for id in &args.ids {
        match waiting.iter().find(|(_, rollout)| rollout["id"] == *id) {
            Some((pool, rollout)) => {
                super::print(&format!("approved {id}: {} node(s) of pool {}\n", rollout["nodes"], text(&pool["name"])))?
            }
            None => {
                super::print(&format!("approved {id}\n"))?;
                let ids = listing(waiting.iter().filter_map(|(_, rollout)| rollout["id"].as_str()));
                tell(&format!(
                    "warning: no rollout with this id waits now, so it has effect only once its edit is applied. Waiting: {ids}"
                ));
            }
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

/// Returns the stack as it was before.
async fn approve(kube: &Kube, ids: &[String]) -> Result<Object> {
    let stacks = stacks::all(kube).await?;
    let stack = stacks::require_in_charge(&stacks)?;
    let before = items(&stack.spec()["approvals"]);
    let mut approvals = before.to_vec();
    for id in ids {
        if !approvals.iter().any(|approved| approved == id) {
            approvals.push(json!(id));
        }
    }
    if approvals != before {
        let step = apply::patching(STACK.named(stack.name()), stack, json!({"spec": {"approvals": approvals}}));
        kube.execute(&step.write).await.map_err(|error| cluster::problem("edit the stack", &error))?;
    }
    Ok(stack.clone())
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
    let is_hash = |hash: &str| hash.len() == 8 && hash.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    match text.rsplit_once('-') {
        Some((pool, hash)) if !pool.is_empty() && is_hash(hash) => Ok(text.into()),
        _ => {
            Err("an id is a pool's name and 8 hex digits, such as default-3f9a1c2b; `kfs status` shows those that wait"
                .into())
        }
    }
}

//! Whether Karpenter's pods are all of its Deployment's template and ready, and why not.

use crate::cluster::{Kube, Query, pods};
use crate::desired::profiles::Selector;
use crate::model::fields::text;
use crate::model::kinds::EVENT;
use crate::model::{Object, Problem, Reason, Result};

pub async fn check_rolled_out(kube: &Kube, selector: &Selector, deployment: &Object) -> Result<()> {
    if deployment.is_rolled_out() {
        return Ok(());
    }
    let pods = pods::selected(kube, selector).await?;
    let serving = pods.iter().filter(|pod| pod.is_serving()).count();
    let mut cause = format!("Karpenter is rolling out, with {serving} pods serving meanwhile");
    if let Some(pod) = pods.iter().find(|pod| !pod.ready && !pod.deleting) {
        // Fargate says why it cannot run a pod only in an event.
        let query = Query::all(EVENT)
            .within(&pod.namespace)
            .fields(&format!("involvedObject.uid={},reason=FailedScheduling", pod.uid));
        let refusal =
            kube.list(query).await?.last().filter(|_| pod.node.is_none()).map(|event| text(&event["message"]).into());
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

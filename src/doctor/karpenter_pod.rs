//! What the doctor reads of one of Karpenter's own pods.

use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::pods::FARGATE_SCHEDULER;
use crate::desired::profiles::PROFILE_LABEL;
use crate::model::deployment::{Container, PodTemplate};
use crate::model::{Condition, Object};

pub struct KarpenterPod {
    pub namespace: String,
    pub name: String,
    pub node: Option<String>,
    pub profile: Option<String>,
    pub on_fargate: bool,
    /// On EKS, IRSA's webhook may have added it to the pod.
    pub has_region: bool,
    pub scheduled: Condition,
    pub containers: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub ready: bool,
    pub restart_count: i64,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Condition>,
    terminated: Option<End>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct End {
    pub reason: String,
    finished_at: Option<String>,
}

impl KarpenterPod {
    /// `None` for one that has ended or is being deleted.
    pub fn of(pod: &Object) -> Option<Self> {
        let (spec, status) = (PodTemplate::of(pod).spec, Status::deserialize(&pod["status"]).unwrap_or_default());
        if pod.is_deleting() || matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            return None;
        }
        let has_region = |container: &Container| {
            !container.env_from.is_empty()
                || container.variable("AWS_REGION").or(container.variable("AWS_DEFAULT_REGION")).is_some()
        };
        Some(Self {
            namespace: pod.namespace().into(),
            name: pod.name().into(),
            node: spec.node_name.map(Into::into),
            profile: pod.label(PROFILE_LABEL).map(Into::into),
            on_fargate: spec.scheduler_name == FARGATE_SCHEDULER,
            has_region: spec.containers.iter().any(has_region),
            scheduled: pod.condition("PodScheduled"),
            containers: status.container_statuses,
        })
    }
}

pub fn is_crashing(pod: &KarpenterPod) -> bool {
    pod.containers.iter().any(|container| {
        container.waiting().is_some_and(|why| why.reason == "CrashLoopBackOff")
            || (!container.ready && container.restart_count > 0)
    })
}

impl ContainerStatus {
    pub fn waiting(&self) -> Option<&Condition> {
        self.state.waiting.as_ref()
    }

    /// How it ended and when, the latest first.
    pub fn ends(&self) -> impl Iterator<Item = (&End, Timestamp)> {
        let ends = self.state.terminated.iter().chain(&self.last_state.terminated);
        ends.filter_map(|end| Some((end, end.finished_at.as_ref()?.parse().ok()?)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crashing_pod_is_read_as_the_api_server_writes_it() {
        let pod = Object(json!({
            "metadata": {"name": "karpenter-1", "creationTimestamp": null},
            "spec": {"schedulerName": FARGATE_SCHEDULER, "volumes": [{"name": "token"}], "containers": [{
                "env": [{"name": "AWS_REGION", "valueFrom": {"configMapKeyRef": {"key": "region"}}}],
                "resources": {},
            }]},
            "status": {"phase": "Running", "containerStatuses": [{
                "state": {"waiting": {"reason": "CrashLoopBackOff"}},
                "lastState": {"terminated": {"reason": "OOMKilled", "startedAt": null, "finishedAt": "2026-01-02T03:04:05Z"}},
            }]},
        }));
        let pod = KarpenterPod::of(&pod).unwrap();
        assert!(pod.on_fargate && pod.has_region && is_crashing(&pod));
        assert_eq!(pod.containers[0].ends().map(|(end, _)| &end.reason).collect::<Vec<_>>(), ["OOMKilled"]);
    }
}

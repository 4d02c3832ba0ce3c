//! What Karpenter asks about a pod.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Taint};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde_json::json;

use super::cache::is_deleting;
use crate::resources::Resources;

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn is_unschedulable(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    node_name(pod).is_none()
        && is_movable(pod)
        && conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}

/// Whether the pod needs another node when it loses its own.
pub fn is_movable(pod: &Pod) -> bool {
    !is_deleting(pod) && is_drained(pod)
}

/// Whether a drain waits for the pod to go.
pub fn is_drained(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Succeeded" | "Failed"))
        && pod.owner_references().iter().all(|owner| owner.kind != "DaemonSet")
}

pub fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

pub fn requests(pod: &Pod) -> Resources {
    pod.spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .filter_map(|container| container.resources.as_ref()?.requests.as_ref())
        .fold(Resources { pods: 1, ..Resources::default() }, |sum, requests| sum + Resources::parse(&json!(requests)))
}

pub fn tolerates(pod: &Pod, taint: &Taint) -> bool {
    let mut tolerations = pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten());
    taint.effect == "PreferNoSchedule"
        || tolerations.any(|toleration| {
            let is_open_or = |field: &Option<String>, wanted: &str| {
                field.as_deref().is_none_or(|value| value.is_empty() || value == wanted)
            };
            is_open_or(&toleration.key, &taint.key)
                && is_open_or(&toleration.effect, &taint.effect)
                && (toleration.operator.as_deref() == Some("Exists")
                    || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default())
        })
}

/// Whether `selector`, which belongs to `owner`, takes in `pod`.
pub fn selects(owner: &impl ResourceExt, selector: Option<&LabelSelector>, pod: &Pod) -> bool {
    owner.meta().namespace == pod.metadata.namespace
        && selector
            .and_then(|selector| Selector::try_from(selector.clone()).ok())
            .is_some_and(|selector| selector.matches(pod.labels()))
}

/// A budget that allows no eviction of the pod at present.
pub fn blocking_budget<'a>(pod: &Pod, budgets: &'a [Arc<PodDisruptionBudget>]) -> Option<&'a PodDisruptionBudget> {
    budgets.iter().map(|budget| &**budget).find(|budget| {
        selects(*budget, budget.spec.as_ref().and_then(|spec| spec.selector.as_ref()), pod)
            && json!(budget.status)["disruptionsAllowed"].as_i64().unwrap_or(0) == 0
    })
}

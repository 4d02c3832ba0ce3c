//! What Fargate will not run. Such a pod stays Pending: it never falls back to EC2.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, PodSpec};

type Labels = BTreeMap<String, String>;

/// The end of the event `Pod not supported on Fargate: `, if it applies.
pub fn unsupported(pod: &PodSpec) -> Option<String> {
    let containers = || pod.containers.iter().chain(pod.init_containers.iter().flatten());
    let contexts = || containers().filter_map(|container| container.security_context.as_ref());
    let mut ports = containers().flat_map(|container| container.ports.iter().flatten());
    let fields = [
        ("fields not supported: HostNetwork", pod.host_network == Some(true)),
        ("fields not supported: HostPID", pod.host_pid == Some(true)),
        ("fields not supported: HostIPC", pod.host_ipc == Some(true)),
        ("port contains HostPort", ports.any(|port| port.host_port.is_some())),
        ("invalid SecurityContext fields: Privileged", contexts().any(|context| context.privileged == Some(true))),
        (
            "invalid SecurityContext fields: AllowPrivilegeEscalation",
            contexts().any(|context| context.allow_privilege_escalation == Some(true)),
        ),
    ];
    if let Some((reason, _)) = fields.into_iter().find(|(_, used)| *used) {
        return Some(reason.into());
    }
    let host_path = pod.volumes.iter().flatten().find(|volume| volume.host_path.is_some())?;
    Some(format!("volumes not supported: {} is of an unsupported volume Type", host_path.name))
}

/// Whether the pod's node selector and required node affinity admit a node with these labels.
pub fn admits(pod: &PodSpec, node: &Labels) -> bool {
    let affinity = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
    pod.node_selector.iter().flatten().all(|(key, value)| node.get(key) == Some(value))
        && required.is_none_or(|required| {
            let mut terms = required.node_selector_terms.iter();
            terms.any(|term| term.match_expressions.iter().flatten().all(|expression| holds(expression, node)))
        })
}

fn holds(expression: &NodeSelectorRequirement, node: &Labels) -> bool {
    let value = node.get(&expression.key);
    let listed = expression.values.iter().flatten().any(|listed| Some(listed) == value);
    match expression.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        _ => false,
    }
}

//! Tells which of Karpenter's remarks on a node mean that a rollout is blocked.

/// Whether the message of a DisruptionBlocked event names something that holds a rollout up.
/// Karpenter gives the same reason to nodes that are only starting, about to get a pod, or leaving.
pub fn is_obstacle(message: &str) -> bool {
    let passing = [
        "Nodeclaim does not have an associated node",
        "Node isn't initialized",
        "Node is nominated for a pending pod",
        "Node is deleting or marked for deletion",
    ];
    !passing.iter().any(|state| message.starts_with(state))
}

/// Whether it is about the annotation on the Node itself, which may be a fence of kfs's.
pub fn is_about_annotation(message: &str) -> bool {
    message.to_lowercase().starts_with("disruption is blocked through the")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_in_passing_does_not_block_a_rollout() {
        assert!(!is_obstacle("Node is nominated for a pending pod"));
        assert!(!is_obstacle("Node isn't initialized"));
        assert!(is_obstacle("Pdb prevents pod evictions (PodDisruptionBudget=[default/app])"));
        assert!(is_obstacle("Not all pods would schedule, default/app => did not tolerate taint"));
    }

    #[test]
    fn the_annotation_on_a_node_is_told_from_that_on_a_pod() {
        assert!(is_about_annotation("Disruption is blocked through the \"karpenter.sh/do-not-disrupt\" annotation"));
        assert!(!is_about_annotation("Pod has \"karpenter.sh/do-not-disrupt\" annotation (Pod=default/app)"));
    }
}

//! What can befall a node with nobody's approval.

use serde_json::{Value, json};

use super::must::Must;
use super::{Scenario, eventually, items, name, text};

const NOT_READY: &str = "node.kubernetes.io/not-ready";

impl Scenario {
    /// Sets a Node's `Ready` condition and the taint that goes with it. Its pods stay as they are.
    pub async fn set_node_ready(&self, node: &str, is_ready: bool) {
        let (status, reason) = if is_ready { ("True", "KubeletReady") } else { ("False", "KubeletNotReady") };
        let now = jiff::Timestamp::now();
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": now});
        self.patch_status("node", node, json!({"conditions": [ready]})).await;
        eventually(&format!("the taints of {node} are written"), async || {
            let live = self.get("node", node).await;
            let mut taints = items(&live["spec"]["taints"]).to_vec();
            taints.retain(|taint| taint["key"] != NOT_READY);
            taints.extend((!is_ready).then(|| json!({"key": NOT_READY, "effect": "NoSchedule"})));
            let unchanged = json!({"resourceVersion": live["metadata"]["resourceVersion"]});
            self.try_patch("node", node, json!({"metadata": unchanged, "spec": {"taints": taints}})).await
        })
        .await;
    }

    /// Sends a Spot interruption for a NodeClaim through the stack's queue, and waits until the claim is gone.
    pub async fn interrupt(&self, claim: &Value) {
        let instance = text(&claim["status"]["providerID"]).rsplit('/').next().unwrap_or_default();
        self.aws.send_spot_interruption(instance).await.must("send an interruption");
        self.wait_gone("nodeclaim", &name(claim)).await;
    }

    /// Has the stand-in take a NodeClaim's time for over, and waits until the claim is gone: that is its
    /// `expireAfter`, or the 15 minutes that its node has to join.
    pub async fn expire(&self, claim: &Value) {
        self.karpenter.run_out_of_time(&name(claim));
        self.wait_gone("nodeclaim", &name(claim)).await;
    }
}

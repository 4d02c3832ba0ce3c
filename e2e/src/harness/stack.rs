//! Editing a KarpenterFargateStack and waiting for its status.

use serde_json::{Value, json};

use super::must::Must;
use super::{Scenario, condition, eventually, items, text};

/// A stack by name. It need not exist.
pub struct Stack<'a> {
    scenario: &'a Scenario,
    name: String,
}

impl Scenario {
    /// The stack named `default`.
    pub fn stack(&self) -> Stack<'_> {
        self.stack_named("default")
    }

    pub fn stack_named(&self, name: &str) -> Stack<'_> {
        Stack { scenario: self, name: name.into() }
    }
}

impl Stack<'_> {
    /// The whole object. `spec` gets the sandbox's `clusterName` unless it has one.
    pub fn manifest(&self, spec: Value) -> Value {
        let mut manifest = json!({
            "apiVersion": "karpenterfargate.dev/v1alpha1",
            "kind": "KarpenterFargateStack",
            "metadata": {"name": self.name},
            "spec": spec,
        });
        if manifest["spec"]["clusterName"].is_null() {
            manifest["spec"]["clusterName"] = self.scenario.aws.cluster_name().into();
        }
        manifest
    }

    pub async fn apply(&self, spec: Value) -> &Self {
        self.scenario.apply(self.manifest(spec)).await;
        self
    }

    /// `spec` is the YAML of the spec alone.
    pub async fn apply_yaml(&self, spec: &str) -> &Self {
        self.apply(serde_saphyr::from_str(spec).must("read the spec's YAML")).await
    }

    /// The error is the API server's refusal.
    pub async fn try_apply(&self, spec: Value) -> Result<Value, String> {
        self.scenario.try_apply(self.manifest(spec)).await
    }

    /// Merges `spec` into the stack's.
    pub async fn patch(&self, spec: Value) -> &Self {
        self.scenario.patch("kfs", &self.name, json!({"spec": spec})).await;
        self
    }

    pub async fn annotate(&self, key: &str, value: &str) -> &Self {
        self.scenario.patch("kfs", &self.name, json!({"metadata": {"annotations": {key: value}}})).await;
        self
    }

    pub async fn get(&self) -> Value {
        self.scenario.get("kfs", &self.name).await
    }

    pub async fn status(&self) -> Value {
        self.get().await["status"].take()
    }

    /// Asks for a pass and waits until one that began after the request has ended. Returns the status.
    pub async fn reconcile(&self) -> Value {
        let token = jiff::Timestamp::now().to_string();
        self.annotate("reconcile.fluxcd.io/requestedAt", &token).await;
        self.wait_status("a requested pass has run", |status| status["lastHandledReconcileAt"] == token).await
    }

    /// Returns the status.
    pub async fn wait_ready(&self) -> Value {
        let stack = self.wait_until("the stack is Ready", |stack| has_condition(stack, "Ready", "True", "", ""));
        stack.await["status"].take()
    }

    /// Waits for `Stalled` with `part` in its message, and returns the message.
    pub async fn wait_stalled(&self, part: &str) -> String {
        text(&self.wait_condition("Stalled", "True", "", part).await["message"]).into()
    }

    /// Waits for a condition at the stack's present generation, and returns it.
    /// An empty `reason` matches any; the message must contain `part`.
    pub async fn wait_condition(&self, kind: &str, status: &str, reason: &str, part: &str) -> Value {
        let what = format!("{kind} is {status} (reason {reason:?}, saying {part:?})");
        let stack = self.wait_until(&what, |stack| has_condition(stack, kind, status, reason, part)).await;
        condition(&stack, kind).clone()
    }

    /// Waits until the pool has a rollout in `state` at the stack's present generation, and returns the rollout.
    pub async fn wait_rollout(&self, pool: &str, state: &str) -> Value {
        let what = format!("the rollout of {pool} is {state}");
        let stack = self
            .wait_until(&what, |stack| is_observed(stack) && rollout_in(&stack["status"], pool)["state"] == state)
            .await;
        rollout_in(&stack["status"], pool).clone()
    }

    pub async fn wait_no_rollout(&self, pool: &str) {
        let what = format!("{pool} has no rollout");
        self.wait_until(&what, |stack| is_observed(stack) && rollout_in(&stack["status"], pool).is_null()).await;
    }

    /// Waits until the status `holds`, whatever generation it describes, and returns it.
    pub async fn wait_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.wait_until(what, |stack| holds(&stack["status"])).await["status"].take()
    }

    async fn wait_until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || Some(self.get().await).filter(&holds)).await
    }
}

fn is_observed(stack: &Value) -> bool {
    stack["status"]["observedGeneration"] == stack["metadata"]["generation"]
}

fn has_condition(stack: &Value, kind: &str, status: &str, reason: &str, part: &str) -> bool {
    let condition = condition(stack, kind);
    let is_current = match condition.get("observedGeneration") {
        Some(generation) => *generation == stack["metadata"]["generation"],
        None => is_observed(stack),
    };
    is_current
        && condition["status"] == status
        && (reason.is_empty() || condition["reason"] == reason)
        && text(&condition["message"]).contains(part)
}

/// The pool's rollout in a stack's status, or `null`.
pub fn rollout_in<'a>(status: &'a Value, pool: &str) -> &'a Value {
    let mut pools = items(&status["nodePools"]).iter();
    pools.find(|entry| entry["name"] == pool).map_or(&Value::Null, |entry| &entry["rollout"])
}

//! Status conditions, in the form that Karpenter writes.

use jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::json::{items, text};

pub struct Conditions {
    list: Vec<Value>,
    generation: Option<i64>,
}

impl Conditions {
    pub fn of(object: &DynamicObject) -> Self {
        Self { list: items(&object.data["status"]["conditions"]).to_vec(), generation: object.metadata.generation }
    }

    pub fn set_true(&mut self, kind: &str) {
        self.set(kind, "True", kind, "");
    }

    pub fn set(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let position = self.list.iter().position(|condition| condition["type"] == kind);
        let since = match position.map(|index| &self.list[index]) {
            Some(old) if old["status"] == status => old["lastTransitionTime"].clone(),
            _ => now().into(),
        };
        let condition = json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": since,
            "observedGeneration": self.generation,
        });
        match position {
            Some(index) => self.list[index] = condition,
            None => self.list.push(condition),
        }
    }

    pub fn clear(&mut self, kind: &str) {
        self.list.retain(|condition| condition["type"] != kind);
    }

    /// Sets `Ready` from the conditions that feed it.
    pub fn summarize(&mut self, dependents: &[&str]) {
        let unmet: Vec<_> = self
            .list
            .iter()
            .filter(|condition| dependents.contains(&text(&condition["type"])) && condition["status"] != "True")
            .map(|condition| format!("{}={}", text(&condition["type"]), text(&condition["status"])))
            .collect();
        let message = unmet.join(", ");
        if unmet.is_empty() {
            self.set_true("Ready");
        } else if message.contains("=False") {
            self.set("Ready", "False", "UnhealthyDependents", &message);
        } else {
            self.set("Ready", "Unknown", "ReconcilingDependents", &message);
        }
    }

    pub fn into_value(self) -> Value {
        self.list.into()
    }
}

/// The condition of that type, or null.
pub fn find<'a>(object: &'a DynamicObject, kind: &str) -> &'a Value {
    let conditions = items(&object.data["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_true(object: &DynamicObject, kind: &str) -> bool {
    find(object, kind)["status"] == "True"
}

/// Whether `Ready` was judged on the present spec.
pub fn is_current(object: &DynamicObject) -> bool {
    find(object, "Ready")["observedGeneration"].as_i64() == object.metadata.generation
}

pub fn is_ready(object: &DynamicObject) -> bool {
    is_true(object, "Ready") && is_current(object)
}

pub fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

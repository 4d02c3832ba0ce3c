//! What kfs reads of a pod to tell which nodes it could run on.

use k8s_openapi::api::core::v1::Taint;
use serde::Deserialize;

use crate::api::StringMap;

/// The part of a pod's spec that rules nodes out whatever else runs there. Most pods of a cluster share a few.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraints {
    pub node_selector: StringMap,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Toleration {
    /// An operator that is not known is taken to tolerate every value.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let by_value = matches!(self.operator.as_str(), "" | "Equal");
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && (!by_value || self.value == taint.value.as_deref().unwrap_or_default())
    }
}

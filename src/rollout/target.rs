//! What a pool's nodes would be replaced with.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::pool::PoolSpec;
use crate::model::{digest, digest_of};

/// The target of a pool that has left the spec.
pub(super) const RETIRE: &str = "retire";

/// Keeps a record well within what an object's annotations may hold.
const LONGEST_PART: usize = 8 << 10;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    /// Ids rest on it, so how it is made never changes.
    pub digest: String,
    pub template: Value,
    pub class_name: String,
    pub class: Value,
    pub karpenter: String,
    /// A digest of Karpenter's settings and image. Their change stops a rollout, though no id rests on them.
    pub settings: String,
}

impl Target {
    /// An invalid pool or class is given as null. That is a target of its own, so no rollout runs on towards it.
    pub fn new(pool: &Value, class: &Value, version: &str, ca_bundle: Option<&str>, settings: &str) -> Self {
        let karpenter = Vec::from_iter([version].into_iter().chain(ca_bundle)).join(" ");
        let mut shown_class = class.clone();
        // Whoever may read pools need not be allowed to read what user data holds.
        if let Some(Value::String(user_data)) = shown_class.get_mut("userData") {
            *user_data = digest(user_data, 16);
        }
        Self {
            digest: digest_of(&json!([pool["template"], class, karpenter])),
            template: abridged(pool["template"].clone()),
            class_name: PoolSpec::of(pool).class().unwrap_or_default().into(),
            class: abridged(shown_class),
            karpenter: version.into(),
            settings: settings.into(),
        }
    }
}

fn abridged(part: Value) -> Value {
    if part.to_string().len() > LONGEST_PART { digest_of(&part).into() } else { part }
}

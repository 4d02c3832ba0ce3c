//! What a pool's nodes would be replaced with.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::desired::{classes, pools};
use crate::model::class::ClassSpec;
use crate::model::pool::PoolSpec;
use crate::model::{digest, digest_of};

/// The target of a pool that has left the spec.
pub(super) const RETIRE: &str = "retire";

pub(super) const VERSION_FIELD: &str = "spec.karpenter.version";

pub(super) fn template_field(pool: &str) -> String {
    format!("{}.spec.template", pools::path(pool))
}

pub(super) fn class_field(class: &str) -> String {
    format!("{}.spec", classes::path(class))
}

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pin: Option<Pin>,
}

/// The release that a target's class is kept on.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(super) struct Pin {
    pub alias: String,
    /// A digest of the target without the release.
    pub rest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Offered>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(super) struct Offered {
    pub alias: String,
    /// That of the target once the pin has moved, so that its id stays the same if another pool moves it.
    pub digest: String,
}

/// The move of a class's pin from one alias to another, with all else as it is.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(super) struct Release {
    pub class: String,
    pub from: String,
    pub to: String,
    rest: String,
}

pub(super) fn version_of(alias: &str) -> &str {
    alias.split_once('@').map_or("", |(_, version)| version)
}

impl Pin {
    /// `digest_with` gives the digest of the target with another class.
    pub fn of(class: &Value, next: Option<&str>, digest_with: impl Fn(&Value) -> String) -> Option<Self> {
        let view = ClassSpec::of(class);
        let (family, version) = view.alias()?;
        let at = |version: &str| {
            let (alias, mut class) = (format!("{family}@{version}"), class.clone());
            json_patch::merge(&mut class, &json!({"amiSelectorTerms": [{"alias": alias}]}));
            Offered { digest: digest_with(&class), alias }
        };
        Some(Self { alias: format!("{family}@{version}"), rest: at("").digest, next: next.map(at) })
    }
}

impl Release {
    /// `None` unless `to` is another version of the family that the target is pinned to.
    pub fn of(target: &Target, to: &str) -> Option<Self> {
        let Pin { alias, rest, .. } = target.pin.clone()?;
        let is_move = alias != to && alias.split('@').next() == to.split('@').next();
        is_move.then(|| Self { class: target.class_name.clone(), from: alias, to: to.into(), rest })
    }

    pub fn is_at(&self, alias: &str, target: &Target) -> bool {
        target.pin.as_ref().is_some_and(|pin| pin.alias == alias && pin.rest == self.rest)
    }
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
            pin: None,
        }
    }
}

fn abridged(part: Value) -> Value {
    if part.to_string().len() > LONGEST_PART { digest_of(&part).into() } else { part }
}

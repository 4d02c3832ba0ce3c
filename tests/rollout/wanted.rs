//! What a stack renders to, and the aims that a pass takes from that.

use std::collections::{BTreeMap, BTreeSet};

use kfs::api::StackSpec;
use kfs::desired::versions::NEWEST;
use kfs::desired::{Manifest, classes, pools};
use kfs::model::pod::Constraints;
use kfs::model::{Claims, Object};
use kfs::rollout::{Aims, Intent, Karpenter, Rendered, Survey};
use serde_json::{Value, json};

use crate::server::STACK;

pub type Pods = BTreeMap<String, BTreeSet<Constraints>>;

pub struct Wanted {
    pub intent: Intent,
    pub pools: BTreeMap<String, Manifest>,
    pub classes: BTreeMap<String, Manifest>,
    /// If the default class is pinned, the version that is offered.
    pin: Option<Option<String>>,
}

pub fn intent(spec: &Value) -> Intent {
    Intent::of(&Object(json!({"spec": spec})))
}

/// A Karpenter that runs as it is wanted.
pub fn settled_karpenter() -> Karpenter {
    Karpenter {
        version_before: Some("1.14.0".into()),
        version: "1.14.0".into(),
        settings_before: Some("defaults".into()),
        settings: "defaults".into(),
        is_settled: true,
        ..Karpenter::default()
    }
}

impl Wanted {
    pub fn of(spec: &Value) -> Self {
        let stack: StackSpec = serde_json::from_value(spec.clone()).unwrap();
        let defaults = classes::Defaults {
            role_name: "node",
            instance_profile: None,
            subnet_ids: &Ok(vec!["subnet-1".into()]),
            security_group_id: "sg-1",
            version: NEWEST,
            kubernetes: None,
        };
        let named = |manifest: Manifest| (manifest.key.name.clone(), manifest);
        Self {
            intent: intent(spec),
            pin: None,
            pools: stack.pools().iter().map(|pool| named(pools::render(pool, &stack, NEWEST).unwrap())).collect(),
            classes: stack.classes().iter().map(|class| named(classes::render(class, &defaults).unwrap())).collect(),
        }
    }

    pub fn pinned(spec: &Value, version: &str, offered: Option<&str>) -> Self {
        let mut rendered = spec.clone();
        rendered["nodeClasses"][0]["ami"] = format!("al2023@{version}").into();
        Self { intent: intent(spec), pin: Some(offered.map(Into::into)), ..Self::of(&rendered) }
    }

    pub fn aims(
        &self,
        live_pools: &[Object],
        live_classes: &[Object],
        claims: &Claims,
        karpenter: Karpenter,
        pods: Option<&Pods>,
    ) -> Aims {
        let (pools, classes) = (rendered(&self.pools), rendered(&self.classes));
        let survey = Survey {
            stack: STACK,
            intent: &self.intent,
            live_pools,
            live_classes,
            claims,
            pools,
            classes,
            karpenter,
            pins: self.pin.iter().map(|offered| ("default", offered.as_deref())).collect(),
        };
        let mut aims = survey.aims();
        survey.expose(&mut aims, pods.filter(|_| survey.needs_pods(&survey.aims())));
        aims
    }
}

fn rendered(manifests: &BTreeMap<String, Manifest>) -> Rendered<'_> {
    manifests.iter().map(|(name, manifest)| (name.as_str(), Some(manifest))).collect()
}

//! Works out a pass's [`Aims`]: each pool's target, and whose nodes the coming writes expose to consolidation.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::aims::{Aims, Source, Subject};
use super::holds::Holds;
use super::intent::Intent;
use super::moves::Moves;
use super::offer::Offer;
use super::record::Record;
use super::target::{Pin, Target, VERSION_FIELD, class_field, template_field};
use crate::desired::drift::{node_spec, unordered};
use crate::desired::{Manifest, classes, pools};
use crate::launch::could_run;
use crate::model::class::ClassSpec;
use crate::model::pod::Constraints;
use crate::model::pool::{PoolSpec, UNDERUTILIZED};
use crate::model::{Claims, Object};

const SETTINGS_FIELD: &str = "spec.karpenter";

/// Listed pools or classes by name. An invalid one has no manifest.
pub type Rendered<'a> = BTreeMap<&'a str, Option<&'a Manifest>>;

/// Karpenter as it is and as it is wanted. What is not known of a removed one is `None`.
#[derive(Clone, Debug, Default)]
pub struct Karpenter {
    pub version_before: Option<String>,
    pub version: String,
    /// Digests of the settings that are not known to be harmless, and of an image with its own tag.
    pub settings_before: Option<String>,
    pub settings: String,
    pub ca_bundle: Option<String>,
    /// Only pods with the wanted version and settings are running.
    pub is_settled: bool,
}

/// All that the aims rest on, but for the pods.
pub struct Survey<'a> {
    pub stack: &'a str,
    pub intent: &'a Intent,
    pub live_pools: &'a [Object],
    pub live_classes: &'a [Object],
    pub claims: &'a Claims,
    pub pools: Rendered<'a>,
    pub classes: Rendered<'a>,
    pub karpenter: Karpenter,
    /// The classes whose pin follows the releases, each with the newer version that is offered.
    pub pins: BTreeMap<&'a str, Option<&'a str>>,
}

/// A pool that pods could move to, and the fields that widen what it offers.
type Destination<'a> = (&'a str, PoolSpec, Vec<&'a str>);

impl Survey<'_> {
    /// The aims before anything is known of pods.
    pub fn aims(&self) -> Aims {
        let Karpenter { version, ca_bundle, settings, .. } = &self.karpenter;
        let target = |(name, pool): (&&str, &Option<&Manifest>)| {
            let pool = pool.map_or(&Value::Null, Manifest::spec);
            let class_name = pools::class_of(pool).unwrap_or_default();
            let class = self.classes.get(class_name).copied().flatten().map_or(&Value::Null, Manifest::spec);
            let with = |class: &Value| Target::new(pool, class, version, ca_bundle.as_deref(), settings);
            let pin = self.pins.get(class_name).and_then(|next| Pin::of(class, *next, |class| with(class).digest));
            (name.to_string(), Target { pin, ..with(class) })
        };
        let names: BTreeSet<&str> =
            self.pools.keys().copied().chain(self.live_pools.iter().map(Object::name)).collect();
        let of_pools = names.into_iter().flat_map(|name| self.pool_sources(name));
        let of_classes = self.live_classes.iter().map(|class| self.class_source(class));
        let is_empty = |pool: &&Object| {
            let name = pool.name();
            self.intent.manages(pool) && self.intent.modes(name).consolidation && self.claims.of(name).is_empty()
        };
        let consolidates =
            |(_, pool): &(&&str, &Option<&Manifest>)| pool.is_none_or(|it| can_lose_busy_nodes(it.spec()));
        Aims {
            edit: self.intent.edit.clone(),
            targets: self.pools.iter().map(target).collect(),
            sources: of_pools.chain(of_classes).chain(self.karpenter_sources()).collect(),
            exposed: BTreeMap::new(),
            rejected: match self.pins.is_empty() {
                true => BTreeSet::new(),
                false => Moves::of(self.live_pools, self.intent).rejected().clone(),
            },
            consolidating: self.pools.iter().filter(consolidates).map(|(name, _)| name.to_string()).collect(),
            empty_pools: self.live_pools.iter().filter(is_empty).map(|pool| pool.name().into()).collect(),
        }
    }

    /// Whether [`Self::expose`] has a use for pods, which are dear to read.
    pub fn needs_pods(&self, aims: &Aims) -> bool {
        let destinations = self.destinations(aims);
        self.candidates().any(|(name, ..)| destinations.iter().any(|(other, ..)| *other != name))
    }

    /// `pods` has those of each pool. Without it, any pod is taken to fit anywhere.
    pub fn expose(&self, aims: &mut Aims, pods: Option<&BTreeMap<String, BTreeSet<Constraints>>>) {
        let destinations = self.destinations(aims);
        let mut exposed = BTreeMap::new();
        for (name, class, stays_exposed) in self.candidates() {
            let is_own = |subject: &Subject| match subject {
                // One write makes the edit and whatever in it stops consolidation.
                Subject::Pool(pool) => pool == name && stays_exposed,
                Subject::Class(other) => class.as_ref() == Some(other),
                _ => true,
            };
            let own = aims.sources.iter().filter(|(_, source)| is_own(&source.subject) && source.widening().is_some());
            let could_move = |(other, spec, _): &&Destination| {
                let fits = |pod: &Constraints| could_run(pod, other, spec);
                *other != name && pods.is_none_or(|pods| pods.get(name).is_some_and(|pods| pods.iter().any(fits)))
            };
            let others = destinations.iter().filter(could_move).flat_map(|(.., fields)| fields.iter().copied());
            let fields: BTreeSet<String> = own.map(|(field, _)| field.as_str()).chain(others).map(Into::into).collect();
            exposed.extend((!fields.is_empty()).then(|| (name.to_owned(), fields)));
        }
        aims.exposed = exposed;
    }

    fn wanted(&self, pool: &str) -> Option<&Manifest> {
        *self.pools.get(pool)?
    }

    fn live(&self, pool: &str) -> Option<&Object> {
        self.live_pools.iter().find(|live| live.name() == pool)
    }

    /// The pools that could lose a busy node: name, class, and whether that is still so after their own edit.
    fn candidates(&self) -> impl Iterator<Item = (&str, Option<String>, bool)> {
        self.live_pools.iter().filter(|live| !self.claims.of(live.name()).is_empty()).filter_map(|live| {
            let before = own_spec(live);
            let after = self.wanted(live.name()).map_or(&before, Manifest::spec);
            let class = pools::class_of(&before).map(Into::into);
            (can_lose_busy_nodes(&before) || can_lose_busy_nodes(after))
                .then(|| (live.name(), class, can_lose_busy_nodes(after)))
        })
    }

    fn destinations<'a>(&'a self, aims: &'a Aims) -> Vec<Destination<'a>> {
        // How readily a pool gives up its own nodes offers the others nothing.
        let offers_more = |source: &Source| !matches!(source.widening(), None | Some(Offer::Disruption(_)));
        let widening: Vec<_> = aims.sources.iter().filter(|(_, source)| offers_more(source)).collect();
        if widening.is_empty() {
            return Vec::new();
        }
        let wanted = self.pools.iter().filter_map(|(name, pool)| Some((*name, (*pool)?.spec(), true)));
        // A class is written before its pools, and also serves those that the stack does not write.
        let live = self.live_pools.iter().map(|live| (live.name(), live.spec(), false));
        let destination = |(name, spec, is_wanted): (&'a str, &Value, bool)| {
            let spec = PoolSpec::of(spec);
            let reaches = |source: &Source| match &source.subject {
                Subject::Pool(pool) => is_wanted && pool == name,
                Subject::Class(class) => spec.class() == Some(class),
                _ => false,
            };
            let fields =
                Vec::from_iter(widening.iter().filter(|(_, source)| reaches(source)).map(|(field, _)| field.as_str()));
            (!fields.is_empty()).then_some((name, spec, fields))
        };
        wanted.chain(live).filter_map(destination).collect()
    }

    fn pool_sources(&self, name: &str) -> Vec<(String, Source)> {
        let (live, manifest) = (self.live(name), self.wanted(name));
        let wanted = manifest.map(|manifest| pool_offers(manifest.spec()));
        let found = live.map(|live| pool_offers(&own_spec(live)));
        let is_applied = wanted != found
            && live.zip(manifest).is_some_and(|(live, manifest)| {
                let every = [[false; 2], [false, true], [true, false], [true; 2]]
                    .map(|[drift, consolidation]| Holds { drift, consolidation });
                let mut ways = every.into_iter().flat_map(|holds| [(holds, true), (holds, false)]);
                ways.any(|(holds, is_manual)| holds.on(manifest.clone(), is_manual).was_applied_to(live, self.stack))
            });
        let path = format!("{}.spec", pools::path(name));
        let fields = [template_field(name), format!("{path}.limits"), format!("{path}.disruption"), path];
        let source = |(part, field): (usize, String)| {
            let [wanted, found] = [&wanted, &found].map(|offers| offers.as_ref().map(|offers| offers[part].clone()));
            let is_settled = wanted == found || (is_applied && live.is_some_and(Object::is_ready_now));
            let written = match found {
                // Undoing a hand edit leads back to what was there before it.
                Some(_) if is_applied => wanted.clone()?,
                Some(found) => found,
                None if part == 0 => Offer::Absent,
                None => wanted.clone()?,
            };
            Some((field, Source { subject: Subject::Pool(name.into()), written, wanted, is_settled }))
        };
        fields.into_iter().enumerate().filter_map(source).collect()
    }

    fn class_source(&self, live: &Object) -> (String, Source) {
        let manifest = self.classes.get(live.name()).copied().flatten();
        let (found, wanted) = (class_offer(live.spec()), manifest.map(|manifest| class_offer(manifest.spec())));
        let is_applied = manifest.is_some_and(|manifest| manifest.was_applied_to(live, self.stack));
        let is_settled = (is_applied || wanted.as_ref() == Some(&found)) && live.is_ready_now();
        let written = wanted.clone().filter(|_| is_applied).unwrap_or(found);
        (class_field(live.name()), Source { subject: Subject::Class(live.name().into()), written, wanted, is_settled })
    }

    fn karpenter_sources(&self) -> [(String, Source); 2] {
        let Karpenter { version_before, version, settings_before, settings, is_settled, .. } = &self.karpenter;
        let parts = [
            (VERSION_FIELD, Subject::Version, version_before, version),
            (SETTINGS_FIELD, Subject::Settings, settings_before, settings),
        ];
        parts.map(|(field, subject, before, wanted)| {
            let written = before.clone().map_or(Offer::Unknown, Offer::Shape);
            (
                field.into(),
                Source { subject, written, wanted: Some(Offer::Shape(wanted.clone())), is_settled: *is_settled },
            )
        })
    }
}

/// A live pool's spec without kfs's holds.
pub fn own_spec(live: &Object) -> Value {
    let mut spec = live.spec().clone();
    if let Some(disruption) = spec.get_mut("disruption") {
        *disruption = Record::holds_of(live).taken_from(disruption);
    }
    spec
}

pub(super) fn can_lose_busy_nodes(spec: &Value) -> bool {
    let spec = PoolSpec::of(spec);
    spec.consolidates_busy_nodes() && !spec.disruption.stops(UNDERUTILIZED)
}

/// A pool's template, its limits, its disruption settings, and all the rest.
fn pool_offers(spec: &Value) -> [Offer; 4] {
    let view = PoolSpec::of(spec);
    let metadata = &view.template.metadata;
    let template = json!([metadata.labels, metadata.annotations, unordered(&node_spec(&spec["template"]["spec"]))]);
    let written = |amount: &Value| amount.as_str().map_or_else(|| amount.to_string(), Into::into);
    let limits = view.limits.iter().map(|(resource, amount)| (resource.clone(), written(amount)));
    let limits = limits.chain(view.replicas.map(|replicas| ("replicas".into(), replicas.to_string()))).collect();
    let mut rest = json!({"disruption": {}});
    json_patch::merge(&mut rest, spec);
    let known = json!({"consolidationPolicy": null, "consolidateAfter": null, "budgets": null});
    json_patch::merge(&mut rest, &json!({"template": null, "limits": null, "replicas": null, "disruption": known}));
    [Offer::shape(&template), Offer::Limits(limits), Offer::Disruption(view.disruption), Offer::shape(&rest)]
}

/// Another version of the same AMI runs on the same instances.
fn class_offer(spec: &Value) -> Offer {
    let mut fields = classes::with_server_defaults(spec);
    if let Some((family, _)) = ClassSpec::of(spec).alias() {
        json_patch::merge(&mut fields, &json!({"amiSelectorTerms": family, "amiFamily": classes::family(spec)}));
    }
    Offer::shape(&unordered(&fields))
}

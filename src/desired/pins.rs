//! Which AMI release a pinned class is kept on, and which newer one it is offered.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Manifest;
use crate::api::{AmiPolicy, ClassStatus, marks};
use crate::model::ami::{Family, Image, LATEST, Release, rank};
use crate::model::class::ClassSpec;
use crate::model::{Object, Problem, Result};

/// Half a year of weekly releases. SSM names only the newest, which a long minimum age would never let through.
const MOST_SEEN: usize = 26;

/// What a class asks for with `amiPolicy.pin`.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub family: Family,
    /// The version that its alias names, unless that is `latest`.
    pub explicit: Option<String>,
    pub minimum_age: SignedDuration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub policy: Policy,
    pub release: Release,
    /// The version of the newer release that waits for a rollout.
    pub offered: Option<String>,
    /// The aliases of newer releases that were reverted.
    pub rejected: Vec<String>,
}

/// What the ledger keeps of pins.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Remembered {
    /// By class, and then by family, of which there is one.
    pub classes: BTreeMap<String, BTreeMap<String, Release>>,
    /// The releases that SSM has named, the oldest first, by the parameter that named them.
    pub seen: BTreeMap<String, Vec<Release>>,
}

impl Policy {
    /// `spec` is the class's as it renders without a pin.
    pub fn of(path: &str, policy: &AmiPolicy, spec: &Value) -> Result<Option<Self>> {
        let refuse =
            |field, cause: String, fix: &str| Err(Problem::invalid(format!("{path}.amiPolicy.{field}"), cause, fix));
        let age = policy.minimum_age.as_deref();
        if !policy.pin {
            let cause = "it has no effect on a class that is not pinned";
            return age.map_or(Ok(None), |_| refuse("minimumAge", cause.into(), "set pin to true, or remove it"));
        }
        let given = age.unwrap_or("0s");
        let Some(minimum_age) = given.parse::<SignedDuration>().ok().filter(|age| !age.is_negative()) else {
            return refuse("minimumAge", format!("{given:?} is no duration"), "give hours or minutes, such as 72h");
        };
        let class = ClassSpec::of(spec);
        if class.is_windows() || class.alias_family().is_some_and(|family| family.starts_with("windows")) {
            return refuse("pin", "Karpenter knows only the latest release of Windows".into(), "remove amiPolicy");
        }
        let aliases = "use an alias of al2, al2023 or bottlerocket, such as `ami: bottlerocket@latest`";
        let Some((family, version)) = class.alias() else {
            let cause = "only an alias can be pinned, and the class selects its AMI by id, name, tags or SSM parameter";
            return refuse("pin", cause.into(), &format!("remove amiPolicy, or {aliases}"));
        };
        let Ok(family) = family.parse() else {
            return refuse("pin", format!("kfs knows no releases of {family:?}"), aliases);
        };
        Ok(Some(Self { family, explicit: (version != LATEST).then(|| version.into()), minimum_age }))
    }

    /// The release that a class is on, unless that is to be found out from its nodes. A version that the spec has
    /// named is not kept beyond that, so that undoing such an edit undoes it.
    pub fn known(&self, live: Option<&Object>, remembered: Option<&Release>) -> Option<Release> {
        let marked = live.and_then(|live| self.version_in(live.annotation(marks::PINNED)?));
        match self.explicit.as_deref().or(marked) {
            Some(version) if remembered.is_none_or(|release| release.version != version) => {
                Some(Release { version: version.into(), released_at: None })
            }
            _ => remembered.cloned(),
        }
    }

    /// The version in an alias, if it is one of this family.
    fn version_in<'a>(&self, alias: &'a str) -> Option<&'a str> {
        let (family, version) = alias.split_once('@')?;
        (family.parse() == Ok(self.family) && self.family.has(version)).then_some(version)
    }

    /// The release that most of these images are of, and of two the newer. An image for another Kubernetes does not
    /// count, as its release may not exist for this one.
    pub fn most_used<'a>(&self, images: impl IntoIterator<Item = &'a Image>, kubernetes: u32) -> Option<Release> {
        let mut uses = BTreeMap::<&str, (usize, Option<Timestamp>)>::new();
        for image in images.into_iter().filter(|image| image.is_for(kubernetes)) {
            if let Some((_, version)) = image.release().filter(|(family, _)| *family == self.family) {
                uses.entry(version).or_insert((0, image.created)).0 += 1;
            }
        }
        let (version, (_, released_at)) = uses.into_iter().max_by_key(|(version, (uses, _))| (*uses, rank(version)))?;
        Some(Release { version: version.into(), released_at })
    }

    /// The newest release that is old enough and was not reverted.
    pub fn best<'a>(&self, seen: &'a [Release], rejected: &BTreeSet<String>, now: Timestamp) -> Option<&'a Release> {
        // Clocks differ, so with no minimum age no date is looked at.
        let is_old_enough = |release: &Release| {
            self.minimum_age.is_zero()
                || release.released_at.is_some_and(|at| now.duration_since(at) >= self.minimum_age)
        };
        seen.iter().rfind(|release| is_old_enough(release) && !rejected.contains(&self.family.alias(&release.version)))
    }

    pub fn pin(self, mut release: Release, seen: &[Release], rejected: &BTreeSet<String>, now: Timestamp) -> Pin {
        let own = rank(&release.version);
        let as_seen = seen.iter().find(|seen| rank(&seen.version) == own);
        release.released_at = as_seen.and_then(|seen| seen.released_at).or(release.released_at);
        let best = self.best(seen, rejected, now).filter(|best| self.explicit.is_none() && rank(&best.version) > own);
        let is_newer = |alias: &&String| self.version_in(alias).is_some_and(|version| rank(version) > own);
        let rejected = rejected.iter().filter(is_newer).cloned().collect();
        Pin { offered: best.map(|best| best.version.clone()), rejected, release, policy: self }
    }
}

impl Pin {
    pub fn alias(&self) -> String {
        self.policy.family.alias(&self.release.version)
    }

    /// Karpenter does not hash the selector, so naming the version that `latest` stood for drifts nothing.
    pub fn render_into(&self, class: &mut Manifest) {
        if self.policy.explicit.is_none() {
            class.body["spec"]["amiSelectorTerms"] = json!([{"alias": self.alias()}]);
            *class = class.clone().annotation(marks::PINNED, &self.alias());
        }
    }

    pub fn status(&self, class: &str) -> ClassStatus {
        ClassStatus {
            name: class.into(),
            pin: self.alias(),
            released_at: self.release.released_at.map(Time),
            offered: self.offered.as_deref().map(|version| self.policy.family.alias(version)),
            rejected: self.rejected.clone(),
        }
    }
}

impl Remembered {
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty() && self.seen.is_empty()
    }

    pub fn pin_of(&self, class: &str, family: Family) -> Option<&Release> {
        self.classes.get(class)?.get(&family.to_string()).filter(|release| family.has(&release.version))
    }

    pub fn note(&mut self, class: &str, pin: &Pin) {
        match pin.policy.explicit {
            None => self.classes.insert(class.into(), [(pin.policy.family.to_string(), pin.release.clone())].into()),
            Some(_) => self.classes.remove(class),
        };
    }
}

/// Adds what SSM names as the newest. If that is older than one seen before, AWS has taken the newer one back.
pub fn see(seen: &mut Vec<Release>, newest: Release) {
    seen.retain(|release| rank(&release.version) <= rank(&newest.version));
    if seen.last().is_none_or(|last| last.version != newest.version) {
        seen.push(newest);
    }
    seen.drain(..seen.len().saturating_sub(MOST_SEEN));
}

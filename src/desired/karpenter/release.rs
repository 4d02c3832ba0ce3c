//! What kfs takes from Karpenter's chart.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::marks;
use crate::desired::Manifest;
use crate::desired::schema::spec_schema;
use crate::desired::versions::Version;
use crate::model::kinds::{CRD, Key, Kind};
use crate::model::metadata::Metadata;

pub const DEFAULT_CHART: &str = "oci://public.ecr.aws/karpenter/karpenter";
/// The most bytes that a chart, or the stored copy of a release, may unpack to.
pub const MOST_UNPACKED: u64 = 8 << 20;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Release {
    pub version: Version,
    /// The chart that it came from.
    pub source: String,
    pub repository: String,
    pub tag: String,
    pub digest: Option<String>,
    pub crds: Vec<Value>,
}

impl Release {
    /// `mirror` replaces the repository, or the whole reference if it has a tag or digest of its own.
    pub fn image(&self, mirror: Option<&str>) -> String {
        let repository = mirror.unwrap_or(&self.repository);
        if repository.rsplit('/').next().is_some_and(|last| last.contains([':', '@'])) {
            return repository.into();
        }
        match &self.digest {
            Some(digest) => format!("{repository}:{}@{digest}", self.tag),
            None => format!("{repository}:{}", self.tag),
        }
    }

    pub fn crd_keys(&self) -> impl Iterator<Item = Key> {
        self.crds.iter().map(|crd| CRD.named(&Metadata::of(crd).name))
    }

    pub fn crd_manifests(&self) -> impl Iterator<Item = Manifest> {
        let manifest = |(key, crd): (Key, &Value)| {
            Manifest::new(key, json!({"spec": crd["spec"]}))
                .annotation(marks::KARPENTER_VERSION, &self.version.to_string())
        };
        self.crd_keys().zip(&self.crds).map(manifest)
    }

    pub fn spec_schema(&self, kind: Kind) -> &Value {
        let crd = self.crds.iter().find(|crd| Metadata::of(crd).name == kind.crd_name());
        spec_schema(crd.unwrap_or(&Value::Null))
    }
}

//! Keeps the installed release in the cluster, so that repairs never need the chart's registry.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::json;

use super::HOME;
use crate::desired::Manifest;
use crate::desired::karpenter::{MOST_UNPACKED, Release};
use crate::model::Object;
use crate::model::fields::text;
use crate::model::kinds::{CONFIG_MAP, Key};

const ENTRY: &str = "release.json.gz";

pub fn key() -> Key {
    CONFIG_MAP.within(HOME, "kfs-release")
}

/// `None` if it is damaged, and then the chart is fetched again.
pub fn read(live: &Object) -> Option<Release> {
    let packed = BASE64_STANDARD.decode(text(&live["binaryData"][ENTRY])).ok()?;
    let mut unpacked = Vec::new();
    GzDecoder::new(&packed[..]).take(MOST_UNPACKED).read_to_end(&mut unpacked).ok()?;
    serde_json::from_slice(&unpacked).ok()
}

pub fn manifest(release: &Release) -> Manifest {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    // Writing to memory cannot fail.
    let packed =
        encoder.write_all(json!(release).to_string().as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default();
    let body = json!({
        "data": {"version": release.version, "source": release.source},
        "binaryData": {ENTRY: BASE64_STANDARD.encode(packed)},
    });
    Manifest::new(key(), body)
}

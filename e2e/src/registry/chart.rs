//! Packs a Helm chart that holds only what `kfs` takes from the published one.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{VERSIONS, upstream_data};

pub const IMAGE_REPOSITORY: &str = "public.ecr.aws/karpenter/controller";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Chart {
    pub manifest: Blob,
    pub config: Blob,
    pub archive: Blob,
}

pub struct Blob {
    pub media_type: &'static str,
    pub digest: String,
    pub bytes: Vec<u8>,
}

impl Chart {
    pub fn pack(version: &str) -> Result<Self> {
        let metadata = json!({"apiVersion": "v2", "name": "karpenter", "version": version, "appVersion": version});
        let image = json!({"repository": IMAGE_REPOSITORY, "tag": version, "digest": image_digest(version)});
        let values = json!({"controller": {"image": image}});
        let mut files = vec![
            ("Chart.yaml".to_owned(), serde_saphyr::to_string(&metadata)?),
            ("values.yaml".to_owned(), serde_saphyr::to_string(&values)?),
        ];
        files.extend(crds(version)?.into_iter().map(|(name, yaml)| (format!("crds/{name}"), yaml)));

        let config = Blob::new("application/vnd.cncf.helm.config.v1+json", serde_json::to_vec(&metadata)?);
        let archive = Blob::new("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive(&files)?);
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": config.descriptor(),
            "layers": [archive.descriptor()],
        });
        Ok(Self { manifest: Blob::new(MANIFEST_TYPE, serde_json::to_vec(&manifest)?), config, archive })
    }
}

impl Blob {
    fn new(media_type: &'static str, bytes: Vec<u8>) -> Self {
        Self { media_type, digest: digest(&bytes), bytes }
    }

    fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest, "size": self.bytes.len()})
    }
}

/// The digest that the chart of `version` gives for its image. No such image exists.
pub fn image_digest(version: &str) -> String {
    digest(format!("controller {version}").as_bytes())
}

/// The file name and YAML of each CRD in the chart of `version`.
pub fn crds(version: &str) -> Result<Vec<(String, String)>> {
    let minor = minor(version).with_context(|| format!("{version} is not a version"))?;
    match upstream_data() {
        Some(folder) => upstream_crds(&folder, minor),
        None => super::crds::for_minor(minor)
            .into_iter()
            .map(|(name, crd)| Ok((name, serde_saphyr::to_string(&crd)?)))
            .collect(),
    }
}

/// The folder has one patch of each minor; other tags borrow from the nearest.
fn upstream_crds(folder: &Path, wanted: u32) -> Result<Vec<(String, String)>> {
    let source = VERSIONS
        .iter()
        .rev()
        .filter(|version| minor(version) <= Some(wanted))
        .map(|version| folder.join(version).join("crds"))
        .find(|path| path.is_dir())
        .with_context(|| format!("KFS_UPSTREAM_DATA ({}) has no CRDs for 1.{wanted}", folder.display()))?;
    let mut files = Vec::new();
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        files.push((entry.file_name().to_string_lossy().into_owned(), fs::read_to_string(entry.path())?));
    }
    files.sort();
    Ok(files)
}

fn minor(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}

fn archive(files: &[(String, String)]) -> Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, text) in files {
        let mut header = tar::Header::new_ustar();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, format!("karpenter/{name}"), text.as_bytes())?;
    }
    Ok(tar.into_inner()?.finish()?)
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

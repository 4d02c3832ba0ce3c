//! AWS's releases of node images, made up. SSM, EC2 and the Karpenter stand-in all read this one catalogue.
//!
//! A release goes by its alias, such as `bottlerocket@v1.46.0`.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

pub const FAMILIES: [&str; 6] = ["bottlerocket", "al2023", "al2", "windows2019", "windows2022", "windows2025"];
pub const LAST_KUBERNETES_WITH_AL2: u32 = 32;
const KUBERNETES_MINORS: RangeInclusive<u32> = 28..=37;

/// With their age in days. After these, each family has one more that is [`DAYS_OF_NEWEST`] old.
const OLD_RELEASES: [(&str, &str, i64); 6] = [
    ("bottlerocket", "v1.20.4", 500),
    ("bottlerocket", "v1.40.0", 200),
    ("bottlerocket", "v1.45.0", 60),
    ("al2023", "v20250101", 500),
    ("al2023", "v20260101", 200),
    ("al2", "v20240101", 800),
];
const DAYS_OF_NEWEST: i64 = 20;

/// Oldest first. A clone keeps what was known when it was made.
#[derive(Clone)]
pub struct Releases(Vec<Arc<Release>>);

pub struct Release {
    pub family: String,
    pub version: String,
    pub published: Timestamp,
    pub images: Vec<Image>,
}

pub struct Image {
    pub id: String,
    pub name: String,
    /// Such as `1.34`.
    pub kubernetes: String,
    /// As EC2 names it: `x86_64` or `arm64`.
    pub architecture: &'static str,
    /// Not for GPUs or other accelerators.
    pub is_standard: bool,
    /// Its SSM parameters, less their last part, while it is the newest and for good.
    pub newest_path: String,
    pub own_path: Option<String>,
    /// The last part and the value of the parameter that tells its version.
    pub version_parameter: Option<(&'static str, String)>,
}

impl Default for Releases {
    fn default() -> Self {
        let ago = |days: i64| Timestamp::now() - SignedDuration::from_hours(24 * days);
        let old = OLD_RELEASES.map(|(family, version, days)| Arc::new(Release::new(family, version, ago(days))));
        let mut releases = Self(old.into());
        for family in FAMILIES {
            releases.add(family, ago(DAYS_OF_NEWEST));
        }
        releases
    }
}

impl Releases {
    /// Makes the family's next version its newest, and returns its alias.
    pub fn publish(&mut self, family: &str, age: Duration) -> Result<String> {
        FAMILIES.iter().find(|known| **known == family).with_context(|| format!("{family} is none of {FAMILIES:?}"))?;
        Ok(self.add(family, Timestamp::now().checked_sub(age)?))
    }

    pub fn all(&self) -> impl Iterator<Item = &Release> {
        self.0.iter().map(|release| &**release)
    }

    pub fn images(&self) -> impl Iterator<Item = (&Release, &Image)> {
        self.all().flat_map(|release| release.images.iter().map(move |image| (release, image)))
    }

    /// What an alias means, `@latest` included.
    pub fn named(&self, alias: &str) -> Option<&Release> {
        let (family, version) = alias.split_once('@')?;
        let version = version.trim_start_matches('v');
        let fits = |release: &&Release| version == "latest" || release.version[1..] == *version;
        self.all().filter(|release| release.family == family).filter(fits).last()
    }

    pub fn image(&self, id: &str) -> Option<(&Release, &Image)> {
        self.images().find(|(_, image)| image.id == id)
    }

    /// The value of a public SSM parameter, and the release that last set it.
    pub fn parameter(&self, name: &str) -> Option<(&Release, &str)> {
        let (path, last) = name.rsplit_once('/')?;
        let is_there = |image: &Image| image.newest_path == path || image.own_path.as_deref() == Some(path);
        let (release, image) = self.images().filter(|(_, image)| is_there(image)).last()?;
        match (last, &image.version_parameter) {
            ("image_id", _) => Some((release, &image.id)),
            ("image_name", _) if release.family.starts_with("al2") => Some((release, &image.name)),
            (_, Some((part, version))) if last == *part => Some((release, version)),
            _ => None,
        }
    }

    fn add(&mut self, family: &str, published: Timestamp) -> String {
        let last = self.named(&format!("{family}@latest")).map_or("", |release| &release.version);
        let release = Release::new(family, &next_version(family, last, published), published);
        let alias = release.alias();
        self.0.push(Arc::new(release));
        alias
    }
}

impl Release {
    pub fn alias(&self) -> String {
        format!("{}@{}", self.family, self.version)
    }

    fn new(family: &str, version: &str, published: Timestamp) -> Self {
        let minors = KUBERNETES_MINORS.filter(|minor| family != "al2" || *minor <= LAST_KUBERNETES_WITH_AL2);
        let images = minors.map(|minor| format!("1.{minor}")).flat_map(|kubernetes| match family {
            "bottlerocket" => bottlerocket(version, &kubernetes),
            "al2023" => al2023(version, &kubernetes),
            "al2" => al2(version, &kubernetes),
            windows => vec![self::windows(windows.trim_start_matches("windows"), version, &kubernetes)],
        });
        Self { family: family.into(), version: version.into(), published, images: images.collect() }
    }
}

/// Bottlerocket counts up. The others go by their day, or by the day after the last if that is later.
fn next_version(family: &str, last: &str, published: Timestamp) -> String {
    if family == "bottlerocket" {
        let minor: u32 = last.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or_default();
        return format!("v1.{}.0", minor + 1);
    }
    let day = TimeZone::UTC.to_datetime(published).date();
    let after_last = Date::strptime("v%Y%m%d", last).and_then(Date::tomorrow).unwrap_or(day);
    day.max(after_last).strftime("v%Y%m%d").to_string()
}

fn bottlerocket(version: &str, kubernetes: &str) -> Vec<Image> {
    let (number, commit) = (&version[1..], digest(version, 8));
    let kinds = [("", "x86_64"), ("", "arm64"), ("-nvidia", "x86_64"), ("-nvidia", "arm64")];
    let image = |(flavour, architecture): (&str, &'static str)| {
        let variant = format!("aws-k8s-{kubernetes}{flavour}");
        let path = format!("/aws/service/bottlerocket/{variant}/{architecture}");
        let name = format!("bottlerocket-{variant}-{}-{version}-{commit}", architecture.replace("arm64", "aarch64"));
        Image {
            is_standard: flavour.is_empty(),
            own_path: Some(format!("{path}/{number}")),
            version_parameter: Some(("image_version", format!("{number}-{commit}"))),
            ..Image::new(name, kubernetes, architecture, format!("{path}/latest"))
        }
    };
    kinds.map(image).into()
}

fn al2023(version: &str, kubernetes: &str) -> Vec<Image> {
    let kinds = [
        ("standard", "x86_64"),
        ("standard", "arm64"),
        ("nvidia", "x86_64"),
        ("nvidia", "arm64"),
        ("neuron", "x86_64"),
    ];
    let image = |(variant, architecture): (&str, &'static str)| {
        let name = format!("amazon-eks-node-al2023-{architecture}-{variant}-{kubernetes}-{version}");
        let folder = format!("amazon-linux-2023/{architecture}/{variant}");
        Image { is_standard: variant == "standard", ..amazon_linux(name, &folder, version, kubernetes, architecture) }
    };
    kinds.map(image).into()
}

fn al2(version: &str, kubernetes: &str) -> Vec<Image> {
    let image = |(flavour, architecture): (&str, &'static str)| {
        let name = format!("amazon-eks{flavour}-node-{kubernetes}-{version}");
        let folder = format!("amazon-linux-2{flavour}");
        Image { is_standard: flavour != "-gpu", ..amazon_linux(name, &folder, version, kubernetes, architecture) }
    };
    [("", "x86_64"), ("-arm64", "arm64"), ("-gpu", "x86_64")].map(image).into()
}

fn amazon_linux(name: String, folder: &str, version: &str, kubernetes: &str, architecture: &'static str) -> Image {
    let path = format!("/aws/service/eks/optimized-ami/{kubernetes}/{folder}");
    Image {
        own_path: Some(format!("{path}/{name}")),
        version_parameter: Some(("release_version", format!("{kubernetes}.4-{}", &version[1..]))),
        ..Image::new(name, kubernetes, architecture, format!("{path}/recommended"))
    }
}

fn windows(year: &str, version: &str, kubernetes: &str) -> Image {
    let edition = format!("Windows_Server-{year}-English-Core-EKS_Optimized-{kubernetes}");
    let path = format!("/aws/service/ami-windows-latest/{edition}");
    Image::new(format!("{edition}-{}", &version[1..]), kubernetes, "x86_64", path)
}

impl Image {
    fn new(name: String, kubernetes: &str, architecture: &'static str, newest_path: String) -> Self {
        Self {
            id: format!("ami-0{}", digest(&name, 16)),
            name,
            kubernetes: kubernetes.into(),
            architecture,
            is_standard: true,
            newest_path,
            own_path: None,
            version_parameter: None,
        }
    }
}

fn digest(text: &str, digits: usize) -> String {
    hex::encode(Sha256::digest(text))[..digits].into()
}

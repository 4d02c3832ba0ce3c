//! Karpenter's versions: which are known, and which of them a cluster should run.
//!
//! What a minor needs is in [`KNOWN`] (Kubernetes range) and [`Since`] (everything else).

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::api::Karpenter;
use crate::model::{Problem, Reason, Result};

const FIELD: &str = "spec.karpenter.version";

/// The latest known patch of each minor, oldest first, with the Kubernetes minors that it supports.
pub const KNOWN: [(Version, RangeInclusive<u32>); 6] = [
    (Version::v1(9, 2), 26..=35),
    (Version::v1(10, 2), 26..=35),
    (Version::v1(11, 3), 26..=35),
    (Version::v1(12, 2), 26..=35),
    (Version::v1(13, 1), 26..=36),
    (Version::v1(14, 1), 26..=36),
];
pub const OLDEST: Version = KNOWN[0].0;
pub const NEWEST: Version = KNOWN[KNOWN.len() - 1].0;

/// What came with a minor after the oldest known one.
#[derive(Clone, Copy, Debug)]
pub enum Since {
    CapacityReservationEvents,
    PlacementGroups,
    NetworkInterfaces,
    InstanceStatusChecks,
    ZonalShift,
    /// A class's hash covers the cluster's CA bundle, so every hash changes with this minor.
    CaBundleInHash,
    CpuAndConnectionOptions,
    CapacityBuffers,
    BalancedConsolidation,
}

impl Since {
    pub fn minor(self) -> u32 {
        match self {
            Self::CapacityReservationEvents => 10,
            Self::PlacementGroups | Self::NetworkInterfaces => 11,
            Self::InstanceStatusChecks | Self::ZonalShift | Self::CaBundleInHash => 12,
            Self::CpuAndConnectionOptions => 13,
            Self::CapacityBuffers | Self::BalancedConsolidation => 14,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const fn v1(minor: u32, patch: u32) -> Self {
        Self { major: 1, minor, patch }
    }

    pub fn has(self, feature: Since) -> bool {
        self.line() >= (1, feature.minor())
    }

    /// The version in an image reference such as `repository:1.14.1@sha256:…`.
    pub fn of_image(image: &str) -> Option<Self> {
        image.split('@').next()?.rsplit_once(':')?.1.parse().ok()
    }

    /// Major and minor, by which two patches compare equal.
    pub fn line(self) -> (u32, u32) {
        (self.major, self.minor)
    }

    fn kubernetes(self) -> Option<RangeInclusive<u32>> {
        KNOWN.into_iter().find(|(known, _)| known.line() == self.line()).map(|(_, range)| range)
    }
}

/// The version that the stack asks for. `kubernetes` is unknown when there is no cluster to ask.
pub fn choose(spec: &Karpenter, installed: Option<Version>, kubernetes: Option<u32>) -> Result<Version> {
    let fits = |range: &RangeInclusive<u32>| kubernetes.is_none_or(|minor| range.contains(&minor));
    let newest_fitting = KNOWN.into_iter().rev().find(|(_, range)| fits(range)).map(|(version, _)| version);
    let version = match &spec.version {
        Some(text) => {
            text.parse().map_err(|cause: String| Problem::invalid(FIELD, cause, format!("write it like {NEWEST}")))?
        }
        None => installed.or(newest_fitting).unwrap_or(NEWEST),
    };
    let refuse = |cause: String, fix: String| Err(Problem::stalled(Reason::UnsupportedVersion, cause, fix).at(FIELD));

    if let Some(installed) = installed {
        if installed.line() < (1, 1) {
            return refuse(
                format!("the installed Karpenter {installed} still serves the v1beta1 API"),
                "upgrade it to 1.1 or later with Karpenter's own migration guide first".into(),
            );
        }
        if version.line() < installed.line() {
            return refuse(
                format!("{version} would downgrade the installed {installed}, which Karpenter does not support"),
                format!("set {installed} or later"),
            );
        }
    }
    match version.kubernetes() {
        Some(range) if fits(&range) => Ok(version),
        Some(range) => refuse(
            format!(
                "Karpenter {version} supports Kubernetes 1.{} to 1.{}, and the cluster runs 1.{}",
                range.start(),
                range.end(),
                kubernetes.unwrap_or_default()
            ),
            newest_fitting.map_or(
                "upgrade kfs, or set a newer Karpenter version along with spec.karpenter.allowUntestedVersion".into(),
                |fitting| format!("set {fitting}"),
            ),
        ),
        None if version < OLDEST => refuse(
            format!("Karpenter {version} is older than 1.{}, the oldest that kfs knows", OLDEST.minor),
            format!("set a version from {OLDEST} to {NEWEST}"),
        ),
        None if spec.allow_untested_version => Ok(version),
        None => refuse(
            format!(
                "Karpenter {version} is newer than 1.{}, the newest that kfs knows, and may need more permissions",
                NEWEST.minor
            ),
            format!("set {NEWEST}, upgrade kfs, or set spec.karpenter.allowUntestedVersion"),
        ),
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).split('.').map(str::parse).collect();
        match parts[..] {
            [Ok(major), Ok(minor), Ok(patch)] => Ok(Self { major, minor, patch }),
            _ => Err(format!("{text:?} is not a version")),
        }
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

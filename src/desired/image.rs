//! `spec.karpenter.image`. One with a tag or digest of its own decides what runs, and so counts as a version.

use super::versions::{self, Version};
use crate::api::Karpenter;
use crate::model::{Problem, Result};

const FIELD: &str = "spec.karpenter.image";

/// The reference without its tag and digest.
pub fn repository(image: &str) -> &str {
    let name = image.rfind('/').map_or(0, |slash| slash + 1);
    image[name..].find([':', '@']).map_or(image, |end| &image[..name + end])
}

/// The image, unless it only names a mirror.
pub fn own(image: Option<&str>) -> Option<&str> {
    image.filter(|image| repository(image) != *image)
}

/// The version that a spec spells out, before any check.
pub fn named(spec: &Karpenter) -> Option<Version> {
    spec.version.as_ref().map_or_else(|| Version::of_image(spec.image.as_deref()?), |version| version.parse().ok())
}

/// The version that a spec asks for, by its `version` or by its image's tag.
pub fn version(spec: &Karpenter, installed: Option<Version>, kubernetes: Option<u32>) -> Result<Version> {
    let chosen = versions::choose(spec, installed, kubernetes);
    let Some(tagged) = spec.image.as_deref().and_then(Version::of_image) else { return chosen };
    match chosen {
        Ok(chosen) if chosen.line() == tagged.line() => Ok(chosen),
        Ok(chosen) if spec.version.is_some() => {
            let cause = format!("its tag is Karpenter {tagged}, which contradicts spec.karpenter.version {chosen}");
            Err(Problem::invalid(FIELD, cause, "remove the tag, and the image gets that of the version"))
        }
        Err(problem) if spec.version.is_some() => Err(problem),
        _ => {
            let by_tag = Karpenter { version: Some(tagged.to_string()), ..spec.clone() };
            versions::choose(&by_tag, installed, kubernetes).map_err(|problem| problem.at(FIELD))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_passes_the_same_gates_as_a_version() {
        let ask = |version: Option<&str>, image: &str| {
            let spec =
                Karpenter { version: version.map(Into::into), image: Some(image.into()), ..Karpenter::default() };
            let chosen = super::version(&spec, Some(Version::v1(13, 1)), Some(34));
            chosen.map(|version| version.to_string()).map_err(|problem| problem.field.unwrap())
        };
        assert_eq!(ask(None, "host:5000/controller"), Ok("1.13.1".into()));
        assert_eq!(ask(None, "host/controller:1.13.0"), Ok("1.13.1".into()));
        assert_eq!(ask(None, "host/controller:1.14.1@sha256:ab"), Ok("1.14.1".into()));
        for (version, image) in [(None, "c:1.12.2"), (None, "c:1.99.0"), (Some("1.13.1"), "c:1.14.1")] {
            assert_eq!(ask(version, image), Err(FIELD.into()), "{image}");
        }
        assert_eq!(["h:1/c", "h:1/c:v", "h/c@sha256:a"].map(repository), ["h:1/c", "h:1/c", "h/c"]);
    }
}

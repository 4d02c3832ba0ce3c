//! Tags: whose a resource is, and what brings them in line.

use std::collections::HashMap;

use serde_json::json;

use super::{Aws, Called, Result};
use crate::api::{StringMap, marks};
use crate::desired::tags::{Retag, retag};
use crate::model::{Change, Problem, Reason, Verb};

pub fn is_ours(tags: &StringMap) -> bool {
    tags.contains_key(marks::STACK)
}

/// Refuses a resource that has our name and lacks the mark that `wanted` carries.
pub(super) fn check_owned(kind: &str, name: &str, live: &StringMap, wanted: &StringMap) -> Result<(), Problem> {
    let mark = wanted.keys().find(|key| key.starts_with("karpenterfargate.dev/") && *key != marks::TAG_KEYS);
    match mark.filter(|mark| !live.contains_key(*mark)) {
        None => Ok(()),
        Some(mark) => Err(Problem::stalled(
            Reason::Conflict,
            format!("{kind} {name} exists without the tag {mark}, so it is someone else's and is left alone"),
            "delete it, or add that tag to hand it over",
        )),
    }
}

/// The change that brings a resource's tags in line, if they are not.
pub(super) fn tag_change(
    kind: &'static str,
    name: &str,
    live: &StringMap,
    wanted: &StringMap,
) -> Option<(Change, Retag)> {
    let retag = retag(live, wanted);
    let mut after = live.clone();
    after.retain(|key, _| !retag.remove.contains(key));
    after.extend(retag.set.clone());
    let change = Change::aws(Verb::Update, kind, name).between(&json!({"tags": live}), &json!({"tags": after}));
    (after != *live).then_some((change, retag))
}

pub(super) fn tags_from(map: Option<&HashMap<String, String>>) -> StringMap {
    map.cloned().unwrap_or_default().into_iter().collect()
}

pub(super) fn tags_to(tags: &StringMap) -> Option<HashMap<String, String>> {
    (!tags.is_empty()).then(|| tags.clone().into_iter().collect())
}

/// EKS tags all its resources through one pair of calls.
pub(super) async fn retag_eks(aws: &Aws, arn: &str, retag: &Retag) -> Result<()> {
    if !retag.remove.is_empty() {
        let call = aws.eks.untag_resource().resource_arn(arn).set_tag_keys(Some(retag.remove.clone()));
        call.send().await.during("eks:UntagResource")?;
    }
    if !retag.set.is_empty() {
        let call = aws.eks.tag_resource().resource_arn(arn).set_tags(tags_to(&retag.set));
        call.send().await.during("eks:TagResource")?;
    }
    Ok(())
}

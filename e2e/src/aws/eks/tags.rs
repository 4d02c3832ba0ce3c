//! Tags on a cluster and on the things in it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::errors::invalid;
use crate::aws::cluster::Cluster;
use crate::aws::reply::{Error, Result};
use crate::aws::request::{Request, is_tag, strings};

const MOST_TAGS: usize = 50;

/// The tags that a request carries, checked.
pub fn given(request: &Request) -> Result<Value> {
    let Some(tags) = request.params["tags"].as_object() else {
        return Ok(json!({}));
    };
    if !(1..=MOST_TAGS).contains(&tags.len()) {
        return Err(invalid(format!("tags must have 1 to {MOST_TAGS} entries")));
    }
    match tags.iter().find(|(key, value)| !value.as_str().is_some_and(|value| is_tag(key, value))) {
        Some((key, _)) => Err(invalid(format!("The tag {key} is not valid"))),
        None => Ok(tags.clone().into()),
    }
}

pub fn handle(clusters: &[Arc<Cluster>], request: &Request) -> Result<Value> {
    let arn = request.text("resourceArn");
    let added = given(request).map_err(|error| Error::new(400, "BadRequestException", error.message))?;
    for cluster in clusters {
        let state = &mut *cluster.state();
        let entries = state.access_entries.values_mut().map(|entry| &mut entry.description);
        let mut resources = entries
            .chain(state.profiles.values_mut())
            .chain(state.add_ons.values_mut())
            .chain(state.pod_identities.values_mut());
        let arn_fields = ["accessEntryArn", "fargateProfileArn", "addonArn", "associationArn"];
        let tags = match resources.find(|resource| arn_fields.iter().any(|&field| resource[field] == arn)) {
            Some(resource) => &mut resource["tags"],
            None if cluster.arn() == arn => &mut state.tags,
            None => continue,
        };
        let removed = strings(&request.params["tagKeys"]).map(|key| (key, Value::Null));
        json_patch::merge(tags, &added);
        json_patch::merge(tags, &removed.collect());
        return Ok(if request.is_write() { json!({}) } else { json!({"tags": tags}) });
    }
    Err(Error::new(404, "NotFoundException", format!("No resource found for {arn}")))
}

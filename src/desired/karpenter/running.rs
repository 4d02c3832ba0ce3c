//! What a live Deployment says of the Karpenter that it runs.

use serde_json::Value;

use super::VERSION_LABEL;
use crate::desired::versions::Version;
use crate::model::Object;
use crate::model::fields::{items, text};

/// The controller's container, or null.
pub fn controller(deployment: &Object) -> &Value {
    let containers = items(&deployment.spec()["template"]["spec"]["containers"]);
    containers.iter().find(|container| container["name"] == "controller").or(containers.first()).unwrap_or(&Value::Null)
}

/// The literal value of one of the controller's environment variables.
pub fn setting<'a>(deployment: &'a Object, name: &str) -> Option<&'a str> {
    items(&controller(deployment)["env"]).iter().find(|variable| variable["name"] == name)?["value"].as_str()
}

pub fn version_of(deployment: &Object) -> Option<Version> {
    Version::of_image(text(&controller(deployment)["image"])).or_else(|| deployment.label(VERSION_LABEL)?.parse().ok())
}

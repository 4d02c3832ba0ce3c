//! An image behind each of AWS's public SSM parameters.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::answers::{leaves, list_reply};
use crate::aws::Aws;
use crate::aws::reply::Reply;
use crate::aws::request::Request;

impl Aws {
    /// Puts a new image behind each of SSM's parameters for the latest release. Only the real Karpenter reads them.
    pub fn publish_ami(&self) {
        self.state().image_release += 1;
    }
}

pub fn public_parameter(aws: &Aws, request: &Request) -> Option<Reply> {
    let name = Some(request.text("Name")).filter(|name| name.starts_with("/aws/service/"))?;
    // A parameter that names a version never moves.
    let release =
        if name.contains("/latest/") || name.contains("/recommended/") { aws.state().image_release } else { 0 };
    let id = format!("ami-{}", &hex::encode(Sha256::digest(format!("{name} {release}")))[..17]);
    aws.state().images.insert(id.clone(), name.to_owned());
    Some(Reply::json(&json!({"Parameter": {"Name": name, "Type": "String", "Value": id}})))
}

/// `None` unless the request names one of these images.
pub fn describe(aws: &Aws, request: &Request) -> Option<Reply> {
    let images = aws.state().images.clone();
    let named = request.params.as_object()?.values().filter_map(|value| images.get_key_value(value.as_str()?));
    let found: Vec<_> = named
        .map(|(id, parameter)| {
            leaves([
                ("imageId", id),
                ("name", parameter),
                ("architecture", if parameter.contains("arm64") { "arm64" } else { "x86_64" }),
                ("imageState", "available"),
                ("creationDate", "2026-01-01T00:00:00.000Z"),
            ])
        })
        .collect();
    (!found.is_empty()).then(|| list_reply("imagesSet", found))
}

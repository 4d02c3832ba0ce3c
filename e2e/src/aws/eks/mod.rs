//! EKS, served here in full because moto's is too thin.

mod access;
mod add_ons;
mod aws_auth;
mod cluster;
mod manifests;
mod pod_identity;
mod profiles;
mod tags;

use std::sync::Arc;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

pub use access::{NodeKind, is_authorized};
pub use cluster::Cluster;
pub use profiles::{FargateProfile, Selector};

use super::reply::{Error, Reply, Result};
use super::request::Request;
use super::{Aws, Delays};

/// Method, path and action. A segment after a colon is a parameter.
#[rustfmt::skip]
const ROUTES: [(&str, &str, &str); 24] = [
    ("GET", "/clusters", "ListClusters"),
    ("GET", "/clusters/:clusterName", "DescribeCluster"),
    ("GET", "/clusters/:clusterName/node-groups", "ListNodegroups"),
    ("GET", "/clusters/:clusterName/updates/:updateId", "DescribeUpdate"),
    ("GET", "/clusters/:clusterName/fargate-profiles", "ListFargateProfiles"),
    ("POST", "/clusters/:clusterName/fargate-profiles", "CreateFargateProfile"),
    ("GET", "/clusters/:clusterName/fargate-profiles/:fargateProfileName", "DescribeFargateProfile"),
    ("DELETE", "/clusters/:clusterName/fargate-profiles/:fargateProfileName", "DeleteFargateProfile"),
    ("GET", "/clusters/:clusterName/access-entries", "ListAccessEntries"),
    ("POST", "/clusters/:clusterName/access-entries", "CreateAccessEntry"),
    ("GET", "/clusters/:clusterName/access-entries/:principalArn", "DescribeAccessEntry"),
    ("DELETE", "/clusters/:clusterName/access-entries/:principalArn", "DeleteAccessEntry"),
    ("GET", "/clusters/:clusterName/addons", "ListAddons"),
    ("POST", "/clusters/:clusterName/addons", "CreateAddon"),
    ("GET", "/clusters/:clusterName/addons/:addonName", "DescribeAddon"),
    ("DELETE", "/clusters/:clusterName/addons/:addonName", "DeleteAddon"),
    ("POST", "/clusters/:clusterName/addons/:addonName/update", "UpdateAddon"),
    ("GET", "/clusters/:clusterName/pod-identity-associations", "ListPodIdentityAssociations"),
    ("POST", "/clusters/:clusterName/pod-identity-associations", "CreatePodIdentityAssociation"),
    ("GET", "/clusters/:clusterName/pod-identity-associations/:associationId", "DescribePodIdentityAssociation"),
    ("DELETE", "/clusters/:clusterName/pod-identity-associations/:associationId", "DeletePodIdentityAssociation"),
    ("GET", "/tags/:resourceArn", "ListTagsForResource"),
    ("POST", "/tags/:resourceArn", "TagResource"),
    ("DELETE", "/tags/:resourceArn", "UntagResource"),
];

/// Names the action, and adds the path's parameters to `params`.
pub fn route(method: &str, path: &str, params: &mut Map<String, Value>) -> String {
    for (_, template, action) in ROUTES.iter().filter(|route| route.0 == method) {
        let pairs = || template.split('/').zip(path.split('/'));
        if template.split('/').count() == path.split('/').count()
            && pairs().all(|(wanted, given)| wanted == given || wanted.starts_with(':'))
        {
            params.extend(pairs().filter_map(|(wanted, given)| {
                let value = percent_decode_str(given).decode_utf8_lossy();
                Some((wanted.strip_prefix(':')?.into(), value.into()))
            }));
            return (*action).into();
        }
    }
    format!("{method} {path}")
}

pub async fn handle(aws: &Aws, request: &Request) -> Result<Reply> {
    let mut clusters = aws.state().other_clusters.clone();
    clusters.push(aws.0.home.clone());
    clusters.retain(|_| request.region == aws.region());
    let names: Vec<_> = clusters.iter().map(|cluster| &cluster.name).collect();
    let answer = match (request.action.as_str(), request.params["clusterName"].as_str()) {
        ("ListClusters", _) => json!({"clusters": names}),
        ("ListTagsForResource" | "TagResource" | "UntagResource", _) => tags::handle(&clusters, request)?,
        (_, Some(name)) => {
            let cluster = clusters.iter().find(|cluster| cluster.name == name);
            let cluster = cluster.ok_or_else(|| not_found(format!("No cluster found for name: {name}.")))?;
            once_per_token(aws, cluster, request).await?
        }
        (_, None) => return Err(Error::unsupported(&request.iam_action())),
    };
    Ok(Reply::json(&answer))
}

/// An SDK's own retry repeats its token, and gets the first answer again.
async fn once_per_token(aws: &Aws, cluster: &Arc<Cluster>, request: &Request) -> Result<Value> {
    let Some(token) = request.params["clientRequestToken"].as_str() else {
        return act(aws, cluster, request).await;
    };
    let key = format!("{} {token}", request.action);
    if let Some(answer) = cluster.state().answers.get(&key) {
        return Ok(answer.clone());
    }
    let answer = act(aws, cluster, request).await?;
    cluster.state().answers.insert(key, answer.clone());
    Ok(answer)
}

async fn act(aws: &Aws, cluster: &Arc<Cluster>, request: &Request) -> Result<Value> {
    match request.action.as_str() {
        "DescribeCluster" => Ok(cluster.describe(aws)),
        "ListNodegroups" => Ok(json!({"nodegroups": []})),
        action if action.contains("FargateProfile") => profiles::handle(aws, cluster, request).await,
        action if action.contains("AccessEntr") => access::handle(aws, cluster, request).await,
        action if action.contains("PodIdentity") => pod_identity::handle(aws, cluster, request).await,
        _ => add_ons::handle(aws, cluster, request).await,
    }
}

/// Waits out a delay, which a test may change meanwhile.
async fn wait(aws: &Aws, delay: fn(&Delays) -> Duration) {
    let start = Instant::now();
    loop {
        let left = delay(&aws.state().delays).saturating_sub(start.elapsed());
        if left.is_zero() {
            return;
        }
        tokio::time::sleep(left.min(Duration::from_millis(50))).await;
    }
}

/// The time as EKS writes it.
fn now() -> f64 {
    jiff::Timestamp::now().as_duration().as_secs_f64()
}

fn not_found(message: impl Into<String>) -> Error {
    Error::new(404, "ResourceNotFoundException", message)
}

fn in_use(message: impl Into<String>) -> Error {
    Error::new(409, "ResourceInUseException", message)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(400, "InvalidParameterException", message)
}

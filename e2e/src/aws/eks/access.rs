//! Access entries, and who may join the cluster.

use serde_json::{Value, json};

use super::errors::{in_use, invalid, not_found};
use super::node_kind::NodeKind;
use super::{aws_auth, tags};
use crate::aws::cluster::{Cluster, Entry, now};
use crate::aws::iam_lookups::{self, Role};
use crate::aws::random::uuid;
use crate::aws::reply::{Error, Result};
use crate::aws::request::Request;
use crate::aws::{ACCOUNT, AuthMode, Aws, iam};

impl Entry {
    fn new(cluster: &Cluster, role: &Role, entry_type: &str, tags: Value) -> Self {
        let name = role.arn.rsplit('/').next().unwrap_or_default();
        let kind = NodeKind::of_entry_type(entry_type);
        let description = json!({
            "clusterName": cluster.name,
            "principalArn": role.arn,
            "accessEntryArn": cluster.arn_of("access-entry", &format!("role/{ACCOUNT}/{name}/{}", uuid())),
            "type": entry_type,
            "username": kind.map_or(name, |kind| kind.username()),
            "kubernetesGroups": kind.map_or(&[][..], |kind| &kind.groups()[1..]),
            "tags": tags,
            "createdAt": now(),
            "modifiedAt": now(),
        });
        Self { description, role_id: role.id.clone() }
    }
}

pub async fn handle(aws: &Aws, cluster: &Cluster, request: &Request) -> Result<Value> {
    if cluster.state().auth_mode == AuthMode::ConfigMap {
        let message = "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation.";
        return Err(Error::new(400, "InvalidRequestException", message));
    }
    if request.action == "CreateAccessEntry" {
        return create(aws, cluster, request).await;
    }
    let entries = &mut cluster.state().access_entries;
    let principal = request.text("principalArn");
    let answer = match request.action.as_str() {
        "ListAccessEntries" => Some(json!({"accessEntries": entries.keys().collect::<Vec<_>>()})),
        "DeleteAccessEntry" => entries.remove(principal).map(|_| json!({})),
        _ => entries.get(principal).map(|entry| json!({"accessEntry": entry.description})),
    };
    answer.ok_or_else(|| not_found("The specified principalArn could not be found."))
}

async fn create(aws: &Aws, cluster: &Cluster, request: &Request) -> Result<Value> {
    let entry_type = request.params["type"].as_str().unwrap_or("STANDARD");
    let is_node = NodeKind::of_entry_type(entry_type).is_some();
    if !is_node && entry_type != "STANDARD" {
        return Err(invalid(format!("The specified type {entry_type} is invalid")));
    }
    if is_node && !(request.list("kubernetesGroups").is_empty() && request.text("username").is_empty()) {
        return Err(invalid(format!("An entry of type {entry_type} takes no username or kubernetesGroups")));
    }
    let role = iam_lookups::visible_role(aws, request.text("principalArn")).await?;
    let role = role.filter(|role| !role.arn.contains(iam::SERVICE_ROLE_PATH));
    let role = role.ok_or_else(|| invalid("The specified principalArn is invalid: invalid principal"))?;
    let mut entry = Entry::new(cluster, &role, entry_type, tags::given(request)?);
    for field in ["username", "kubernetesGroups"] {
        if let Some(value) = request.params.get(field).filter(|_| !is_node) {
            entry.description[field] = value.clone();
        }
    }
    let entries = &mut cluster.state().access_entries;
    if entries.contains_key(&role.arn) {
        return Err(in_use("The specified access entry resource is already in use on this cluster."));
    }
    let answer = json!({"accessEntry": entry.description});
    entries.insert(role.arn, entry);
    Ok(answer)
}

/// What EKS does for a new profile's role. Returns false if the role has an entry of another type.
pub async fn map_execution_role(cluster: &Cluster, role: &Role) -> Result<bool> {
    let entry_type = NodeKind::Fargate.entry_type();
    let mode = cluster.state().auth_mode;
    if mode != AuthMode::ConfigMap {
        let entries = &mut cluster.state().access_entries;
        let entry = entries.entry(role.arn.clone());
        let entry = entry.or_insert_with(|| Entry::new(cluster, role, entry_type, json!({})));
        if entry.description["type"] != entry_type {
            return Ok(false);
        }
    }
    if let Some(kube) = cluster.kube.as_ref().filter(|_| mode != AuthMode::Api) {
        aws_auth::set_fargate_row(kube, &role.arn, true).await?;
    }
    Ok(true)
}

pub async fn unmap_execution_role(cluster: &Cluster, role_arn: &str) -> Result<()> {
    cluster.state().access_entries.remove(role_arn);
    match &cluster.kube {
        Some(kube) => aws_auth::set_fargate_row(kube, role_arn, false).await,
        None => Ok(()),
    }
}

/// An entry bound to the role decides. Without one, aws-auth does, unless the mode ignores it.
pub async fn is_authorized(aws: &Aws, role: &str, kind: NodeKind) -> Result<bool> {
    let Some(role) = iam_lookups::role(aws, role).await? else {
        return Ok(false);
    };
    let cluster = &aws.0.home;
    let mode = cluster.state().auth_mode;
    if mode != AuthMode::ConfigMap
        && let Some(entry) = cluster.state().access_entries.get(&role.arn)
        && entry.role_id == role.id
    {
        return Ok(entry.description["type"] == kind.entry_type());
    }
    match &cluster.kube {
        Some(kube) if mode != AuthMode::Api => aws_auth::has_row(kube, &role.arn, kind).await,
        _ => Ok(false),
    }
}

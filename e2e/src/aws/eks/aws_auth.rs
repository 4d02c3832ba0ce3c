//! The ConfigMap `kube-system/aws-auth`, as EKS reads and writes it.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, PostParams};
use serde_json::{Value, json};

use super::node_kind::NodeKind;
use crate::aws::reply::{Error, Result};
use crate::aws::request::strings;

const NAME: &str = "aws-auth";
const KEY: &str = "mapRoles";

fn api(kube: &kube::Client) -> Api<ConfigMap> {
    Api::namespaced(kube.clone(), "kube-system")
}

/// Rows that cannot be read authorise nobody.
fn rows(map: &ConfigMap) -> Vec<Value> {
    let text = map.data.as_ref().and_then(|data| data.get(KEY));
    text.and_then(|text| serde_saphyr::from_str(text).ok()).unwrap_or_default()
}

/// A row matches only if its ARN leaves out the role's path.
fn without_path(role_arn: &str) -> String {
    match (role_arn.split_once('/'), role_arn.rsplit_once('/')) {
        (Some((start, _)), Some((_, name))) => format!("{start}/{name}"),
        _ => role_arn.into(),
    }
}

fn grants(row: &Value, role_arn: &str, kind: NodeKind) -> bool {
    row["rolearn"] == without_path(role_arn)
        && row["username"] == kind.username()
        && kind.groups().iter().all(|&needed| strings(&row["groups"]).any(|group| group == needed))
}

pub async fn has_row(kube: &kube::Client, role_arn: &str, kind: NodeKind) -> Result<bool> {
    let map = api(kube).get_opt(NAME).await?.unwrap_or_default();
    Ok(rows(&map).iter().any(|row| grants(row, role_arn, kind)))
}

/// Adds or removes a pod execution role's row, keeping the others.
pub async fn set_fargate_row(kube: &kube::Client, role_arn: &str, present: bool) -> Result<()> {
    let kind = NodeKind::Fargate;
    let params = PostParams { field_manager: Some("eks".into()), ..PostParams::default() };
    loop {
        let mut map = api(kube).get_opt(NAME).await?.unwrap_or_default();
        let mut rows = rows(&map);
        if rows.iter().any(|row| grants(row, role_arn, kind)) == present {
            return Ok(());
        }
        let arn = without_path(role_arn);
        rows.retain(|row| row["rolearn"] != arn);
        if present {
            rows.push(json!({"rolearn": arn, "username": kind.username(), "groups": kind.groups()}));
        }
        let text = serde_saphyr::to_string(&rows).map_err(Error::internal)?;
        map.data.get_or_insert_default().insert(KEY.into(), text);
        let written = match map.metadata.name.replace(NAME.into()) {
            Some(_) => api(kube).replace(NAME, &params, &map).await,
            None => api(kube).create(&params, &map).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            other => return Ok(other.map(drop)?),
        }
    }
}

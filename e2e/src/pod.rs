//! What a process on this machine needs in order to play a pod: its variables and its identity.

use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::aws::STS_AUDIENCE;
use crate::control_plane::Access;
use crate::environment::Variables;
use crate::json::{items, text};
use crate::resources::quantity;

/// The first container's variables, with the values that a kubelet would give them.
pub fn variables(pod: &Value) -> Result<Variables> {
    let container = &pod["spec"]["containers"][0];
    let resolved = items(&container["env"]).iter().map(|variable| {
        let value = resolve(variable, pod, container).with_context(|| format!("cannot resolve {variable}"))?;
        Ok((text(&variable["name"]).into(), value))
    });
    resolved.collect()
}

/// Its service account, as the API server names it.
pub fn user(pod: &Value) -> String {
    let (namespace, account) = service_account(pod);
    format!("system:serviceaccount:{namespace}:{account}")
}

/// The variables that make a process the pod's service account, and that account's IAM role if it has one.
/// Writes the files that they name: a kubeconfig, and `token_file`.
pub async fn identity(pod: &Value, client: &Client, access: &Access, token_file: &Path) -> Result<Variables> {
    let (namespace, account) = service_account(pod);
    let kubeconfig = access.write_kubeconfig(&user(pod), &token(client, namespace, account, &[]).await?, namespace)?;
    let mut env = Variables::from([("KUBECONFIG".into(), kubeconfig.display().to_string())]);

    let live = Api::<ServiceAccount>::namespaced(client.clone(), namespace).get(account).await?;
    if let Some(role) = live.annotations().get("eks.amazonaws.com/role-arn") {
        std::fs::write(token_file, token(client, namespace, account, &[STS_AUDIENCE]).await?)?;
        env.insert("AWS_ROLE_ARN".into(), role.clone());
        env.insert("AWS_WEB_IDENTITY_TOKEN_FILE".into(), token_file.display().to_string());
    }
    Ok(env)
}

pub async fn token(client: &Client, namespace: &str, account: &str, audiences: &[&str]) -> Result<String> {
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {"audiences": audiences, "expirationSeconds": 86_400},
    });
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    let answer: Value = accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
    Ok(text(&answer["status"]["token"]).into())
}

/// Namespace and name.
fn service_account(pod: &Value) -> (&str, &str) {
    (text(&pod["metadata"]["namespace"]), pod["spec"]["serviceAccountName"].as_str().unwrap_or("default"))
}

fn resolve(variable: &Value, pod: &Value, container: &Value) -> Option<String> {
    let at = |object: &Value, path: &Value| object.pointer(&format!("/{}", path.as_str()?.replace('.', "/"))).cloned();
    let Some(source) = variable.get("valueFrom") else {
        return Some(text(&variable["value"]).replace("$$", "$"));
    };
    if let Some(field) = at(pod, &source["fieldRef"]["fieldPath"]) {
        return Some(text(&field).into());
    }
    let reference = &source["resourceFieldRef"];
    let amount = quantity(&at(&container["resources"], &reference["resource"])?)?;
    let divisor = quantity(&reference["divisor"]).filter(|divisor| *divisor > 0.0);
    Some((amount / divisor.unwrap_or(1.0)).round().to_string())
}

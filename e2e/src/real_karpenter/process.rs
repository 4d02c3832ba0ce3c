//! Keeps the controller running as whichever Karpenter pod leads, and stopped while none is ready.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::NAME;
use crate::aws::{Aws, STS_AUDIENCE};
use crate::cache::Cache;
use crate::control_plane::Access;
use crate::environment::Variables;
use crate::json::{items, text};
use crate::karpenter::{elect, quantity};
use crate::port::Port;
use crate::process::Process;

const POLL: Duration = Duration::from_millis(300);
const CRASH_BACKOFF: Duration = Duration::from_secs(3);

pub struct Runner {
    pub binary: PathBuf,
    pub cache: Cache,
    pub aws: Aws,
    pub access: Access,
    pub state: PathBuf,
    pub logs: PathBuf,
}

impl Runner {
    pub async fn run(self) {
        loop {
            if let Some(pod) = elect(&self.cache.pods.state(), None)
                && let Err(error) = self.play(&pod).await
            {
                tracing::warn!("running Karpenter: {error:#}");
                tokio::time::sleep(CRASH_BACKOFF).await;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Returns when the pod is no longer ready, and fails if the controller exits before that.
    async fn play(&self, pod: &Pod) -> Result<()> {
        let ports = [("METRICS_PORT", Port::reserve()?), ("HEALTH_PROBE_PORT", Port::reserve()?)];
        let dead_end = Port::reserve()?;
        let mut command = Command::new(&self.binary);
        command.env_clear().envs(self.environment(pod, &dead_end).await?);
        command.envs(ports.iter().map(|(name, port)| (name, port.number.to_string())));
        let process = Process::spawn(NAME, command, &self.logs)?;

        let leads = || elect(&self.cache.pods.state(), Some(pod)).is_some_and(|leader| leader.uid() == pod.uid());
        process.wait_until(async || !leads()).await?;
        process.signal(Signal::SIGTERM)?;
        process.wait_until(async || process.pid().is_none()).await
    }

    /// The pod's variables and identity, with AWS at the sandbox's endpoint whatever the pod says.
    async fn environment(&self, pod: &Pod, dead_end: &Port) -> Result<Variables> {
        let namespace = pod.namespace().unwrap_or_default();
        let spec = pod.spec.as_ref().context("the pod has no spec")?;
        let container = json!(spec.containers.first());
        // Outside a pod, Karpenter cannot find out its namespace.
        let mut env = Variables::from([("LEADER_ELECTION_NAMESPACE".into(), namespace.clone())]);
        for variable in items(&container["env"]) {
            let name = text(&variable["name"]);
            if !name.starts_with("AWS_ENDPOINT_URL")
                && !name.starts_with("AWS_IGNORE_")
                && !name.to_uppercase().ends_with("_PROXY")
            {
                let value = resolve(variable, &json!(pod), &container);
                env.insert(name.into(), value.with_context(|| format!("cannot resolve {variable}"))?);
            }
        }
        // As on Fargate, the region must come from the pod.
        env.extend(self.aws.env_without_keys().into_iter().filter(|(name, _)| !name.ends_with("_REGION")));

        // The Go SDK builds the client that fetches its credentials before it reads AWS_ENDPOINT_URL.
        env.insert("AWS_ENDPOINT_URL_STS".into(), self.aws.url().into());
        // Go uses a proxy for all but loopback, so a call to any other address ends at a closed port.
        env.extend(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name.into(), format!("http://{dead_end}"))));

        let account = spec.service_account_name.as_deref().unwrap_or("default");
        let accounts = Api::<ServiceAccount>::namespaced(self.cache.client.clone(), &namespace);
        let user = format!("system:serviceaccount:{namespace}:{account}");
        let kubeconfig = self.access.write_kubeconfig(&user, &token(&accounts, account, &[]).await?, &namespace)?;
        env.insert("KUBECONFIG".into(), kubeconfig.display().to_string());
        if let Some(role) = accounts.get(account).await?.annotations().get("eks.amazonaws.com/role-arn") {
            let file = self.state.join("karpenter-web-identity-token");
            std::fs::write(&file, token(&accounts, account, &[STS_AUDIENCE]).await?)?;
            env.insert("AWS_ROLE_ARN".into(), role.clone());
            env.insert("AWS_WEB_IDENTITY_TOKEN_FILE".into(), file.display().to_string());
        }
        Ok(env)
    }
}

async fn token(accounts: &Api<ServiceAccount>, account: &str, audiences: &[&str]) -> Result<String> {
    let request = json!({"spec": {"audiences": audiences, "expirationSeconds": 86_400}});
    let answer: Value = accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
    Ok(text(&answer["status"]["token"]).into())
}

/// The value that a kubelet would give a variable.
fn resolve(variable: &Value, pod: &Value, container: &Value) -> Option<String> {
    let at = |object: &Value, path: &Value| object.pointer(&format!("/{}", path.as_str()?.replace('.', "/"))).cloned();
    let Some(source) = variable.get("valueFrom") else {
        return Some(text(&variable["value"]).into());
    };
    if let Some(field) = at(pod, &source["fieldRef"]["fieldPath"]) {
        return Some(text(&field).into());
    }
    let reference = &source["resourceFieldRef"];
    let amount = quantity(&at(&container["resources"], &reference["resource"])?)?;
    let divisor = quantity(&reference["divisor"]).filter(|divisor| *divisor > 0.0);
    Some((amount / divisor.unwrap_or(1.0)).round().to_string())
}

//! The real part of the cluster: etcd, the API server, the controller manager and the scheduler.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use axum::http::Request;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::json;

use crate::pki::Pki;
use crate::port::Port;
use crate::process::Process;
use crate::{Folder, tools};

/// The user of the sandbox's `KUBECONFIG`, and of a scenario's own requests.
pub const ADMIN: &str = "admin";
/// The user of an operator that runs outside the cluster.
pub const LAPTOP: &str = "kfs-laptop";
/// The user of every stand-in.
pub const STAND_IN: &str = "sandbox";
pub const GARBAGE_COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const SCHEDULER: &str = "system:kube-scheduler";

/// Only what kfs and the scenarios rely on. The node lifecycle controller would miss the kubelets' heartbeats.
const CONTROLLERS: &str = "garbage-collector-controller,namespace-controller,deployment-controller,\
    replicaset-controller,daemonset-controller,disruption-controller,serviceaccount-controller,\
    root-ca-certificate-publisher-controller,clusterrole-aggregation-controller";

pub struct ControlPlane {
    // Dropped, and so killed, in this order.
    scheduler: Process,
    controller_manager: Process,
    api_server: Process,
    _etcd: Process,
    /// etcd's comes first.
    ports: [Port; 3],
    pub access: Access,
    stand_in: Client,
}

/// How to reach the API server, and as whom.
#[derive(Clone)]
pub struct Access {
    pub url: String,
    pub pki: Pki,
    folder: PathBuf,
}

impl ControlPlane {
    /// Returns once the API server is ready; the controllers are then still starting.
    pub async fn start(folder: &Folder) -> Result<Self> {
        let [etcd_port, peer_port, api_port] = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let access = Access::create(folder, &api_port)?;
        let spawn = |name: &str, flags: &[String]| {
            let mut command = Command::new(tools::find(name)?);
            // Memory is cheaper here than the CPU that collecting it takes.
            command.args(flags).env_clear().env("GOGC", "400").current_dir(folder.state());
            Process::spawn(name, command, &folder.logs())
        };

        let etcd = spawn("etcd", &etcd_flags(&etcd_port, &peer_port))?;
        etcd.wait_until(|| etcd_port.is_listening()).await?;

        fs::write(folder.state().join("audit-policy.json"), crate::audit::policy().to_string())?;
        let api_server = spawn("kube-apiserver", &api_server_flags(folder, &api_port, &etcd_port))?;
        let stand_in = access.client(STAND_IN).await?;
        api_server.wait_until(|| is_ready(&stand_in)).await?;

        let mut flags = component_flags(&access, CONTROLLER_MANAGER);
        flags.extend([
            format!("--controllers={CONTROLLERS}"),
            "--use-service-account-credentials".into(),
            "--root-ca-file=ca.crt".into(),
        ]);
        Ok(Self {
            controller_manager: spawn("kube-controller-manager", &flags)?,
            scheduler: spawn("kube-scheduler", &component_flags(&access, SCHEDULER))?,
            api_server,
            _etcd: etcd,
            ports: [etcd_port, peer_port, api_port],
            access,
            stand_in,
        })
    }

    /// Waits until pods can be created in the namespace `default`.
    pub async fn wait_for_controllers(&self) -> Result<()> {
        let accounts = Api::<ServiceAccount>::default_namespaced(self.stand_in.clone());
        let exists = || async { accounts.get("default").await.is_ok() };
        self.controller_manager.wait_until(exists).await
    }

    /// Kills the API server if it runs, starts it on the same port and waits until it is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.api_server.restart()?;
        self.api_server.wait_until(|| is_ready(&self.stand_in)).await
    }

    pub fn etcd_url(&self) -> String {
        format!("http://{}", self.ports[0])
    }

    pub(crate) fn stop_controllers(&self) {
        self.scheduler.kill();
        self.controller_manager.kill();
    }

    pub fn restart_controller_manager(&self) -> Result<()> {
        self.controller_manager.restart()
    }
}

impl Access {
    fn create(folder: &Folder, port: &Port) -> Result<Self> {
        let access = Self { url: format!("https://{port}"), pki: Pki::generate()?, folder: folder.state() };
        let mut tokens = String::new();
        for (user, groups) in [
            (ADMIN, ",system:masters"),
            (LAPTOP, ",system:masters"),
            (STAND_IN, ",system:masters"),
            (CONTROLLER_MANAGER, ""),
            (SCHEDULER, ""),
        ] {
            let token = format!("{:032x}", fastrand::u128(..));
            tokens += &format!("{token},{user},{user}{groups}\n");
            access.write_kubeconfig(user, &token, "default")?;
        }
        for (name, content) in [
            ("tokens.csv", &tokens),
            ("ca.crt", &access.pki.ca),
            ("server.crt", &access.pki.certificate),
            ("server.key", &access.pki.key),
            ("service-account.key", &access.pki.service_account_key),
        ] {
            fs::write(access.folder.join(name), content)?;
        }
        Ok(access)
    }

    /// The CA as Kubernetes objects and EKS carry it.
    pub fn ca_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.pki.ca)
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.folder.join(format!("{}.kubeconfig", user.replace(':', "-")))
    }

    pub fn write_kubeconfig(&self, user: &str, token: &str, namespace: &str) -> Result<PathBuf> {
        let cluster = json!({"server": self.url, "certificate-authority-data": self.ca_base64()});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user, "namespace": namespace}}],
            "current-context": "sandbox",
        });
        let path = self.kubeconfig(user);
        fs::write(&path, serde_json::to_string_pretty(&config)?)?;
        Ok(path)
    }

    pub async fn config(&self, user: &str) -> Result<Config> {
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig(user))?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(config)
    }

    pub async fn client(&self, user: &str) -> Result<Client> {
        Ok(Client::try_from(self.config(user).await?)?)
    }
}

async fn is_ready(client: &Client) -> bool {
    match Request::get("/readyz").body(Vec::new().into()) {
        Ok(request) => client.send(request).await.is_ok_and(|answer| answer.status().is_success()),
        Err(_) => false,
    }
}

fn etcd_flags(client: &Port, peer: &Port) -> Vec<String> {
    vec![
        "--data-dir=etcd".into(),
        "--unsafe-no-fsync".into(),
        // A lone member still waits out part of an election before it leads.
        "--election-timeout=500".into(),
        format!("--listen-client-urls=http://{client}"),
        format!("--advertise-client-urls=http://{client}"),
        format!("--listen-peer-urls=http://{peer}"),
        format!("--initial-advertise-peer-urls=http://{peer}"),
        format!("--initial-cluster=default=http://{peer}"),
    ]
}

fn api_server_flags(folder: &Folder, port: &Port, etcd: &Port) -> Vec<String> {
    vec![
        format!("--etcd-servers=http://{etcd}"),
        format!("--secure-port={}", port.number),
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        "--endpoint-reconciler-type=none".into(),
        "--service-cluster-ip-range=10.100.0.0/16".into(),
        "--tls-cert-file=server.crt".into(),
        "--tls-private-key-file=server.key".into(),
        "--token-auth-file=tokens.csv".into(),
        "--authorization-mode=RBAC".into(),
        "--allow-privileged".into(),
        format!("--service-account-issuer=https://{port}"),
        "--service-account-key-file=service-account.key".into(),
        "--service-account-signing-key-file=service-account.key".into(),
        "--audit-policy-file=audit-policy.json".into(),
        format!("--audit-log-path={}", folder.audit_log().display()),
        // In megabytes. A rotation would invalidate the marks into the log.
        "--audit-log-maxsize=100000".into(),
        // It taints each new node until the node lifecycle controller, which does not run, has seen it.
        "--disable-admission-plugins=TaintNodesByCondition".into(),
        "--enable-priority-and-fairness=false".into(),
        "--profiling=false".into(),
    ]
}

fn component_flags(access: &Access, user: &str) -> Vec<String> {
    vec![
        format!("--kubeconfig={}", access.kubeconfig(user).display()),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        "--kube-api-qps=500".into(),
        "--kube-api-burst=1000".into(),
    ]
}

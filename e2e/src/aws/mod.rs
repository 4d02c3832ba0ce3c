//! The sandbox's AWS: one endpoint on loopback that serves EKS itself and stands before moto for the rest,
//! adding the strictness that moto lacks. `controls.rs` has what tests can change while it runs.
//!
//! Start moto with [`MOTO_ENV`]. Signatures are not checked: a static access key's id is its principal's name.
//! `AssumeRoleWithWebIdentity` takes a service account token with the audience [`STS_AUDIENCE`].

mod calls;
mod compute;
mod controls;
mod dead_instance;
mod ecr;
mod eks;
mod events;
mod faults;
mod front;
mod iam;
mod iam_rules;
mod managed_policies;
mod moto;
mod network;
mod options;
mod paging;
mod policy;
mod reply;
mod request;
mod snapshot;
mod sqs;
mod sts;
mod xml;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sts::config::{Credentials, SharedCredentialsProvider};
use tokio::net::TcpListener;
use tokio::sync::Notify;

pub use calls::{Call, HeldWrite, Mark};
pub use compute::Launched;
pub use eks::{FargateProfile, Selector};
pub use faults::{Fault, Faults};
pub use network::{Network, Subnet};
pub use options::{AuthMode, CoreDns, Delays, Options};

pub const ACCOUNT: &str = "123456789012";
pub const STS_AUDIENCE: &str = "sts.amazonaws.com";

/// The principal of [`Aws::sdk_config`]. Faults, denials and held writes never touch it.
pub const TEST: &str = "test";
/// The principal of [`Aws::stand_in_config`], spared like [`TEST`].
pub const STAND_IN: &str = "stand-in";
/// The principal of [`Aws::env`]: a person running the product with static keys.
pub const USER: &str = "user";

/// moto's environment. Its catalogues are slow to load, and the front supplies the managed policies.
pub const MOTO_ENV: [(&str, &str); 2] =
    [("MOTO_IAM_LOAD_MANAGED_POLICIES", "false"), ("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")];

const SECRET_KEY: &str = "sandbox";

/// A handle on the running front. Clones share everything.
#[derive(Clone)]
pub struct Aws(Arc<Inner>);

struct Inner {
    options: Options,
    url: String,
    moto: moto::Moto,
    network: Network,
    home: Arc<eks::Cluster>,
    log: calls::Log,
    state: Mutex<State>,
    stopped: Notify,
}

#[derive(Default)]
struct State {
    delays: Delays,
    other_clusters: Vec<Arc<eks::Cluster>>,
    injector: faults::Injector,
    compute: compute::Memory,
    iam: iam::Memory,
    sqs: sqs::Memory,
    ecr: ecr::Login,
    dead_instance: Option<xml::Element>,
    /// The role behind each access key that STS issued.
    sessions: BTreeMap<String, String>,
}

impl Aws {
    /// Seeds the account and the cluster, then serves. Calls are logged to `folder/aws-calls.jsonl`.
    pub async fn start(
        options: Options,
        moto_url: &str,
        kube: kube::Client,
        api_server_url: &str,
        ca_pem: &str,
        folder: &Path,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let moto = moto::Moto::new(moto_url, &options.region)?;
        let network = Network::create(&moto, &options).await.context("seeding the VPC")?;
        let home = eks::Cluster::new(&options, &network, api_server_url, ca_pem, Some(kube));
        home.seed_add_ons(&options).await.context("seeding the cluster's add-ons")?;
        if options.oidc_provider {
            iam::create_oidc_provider(&moto, &home.issuer).await.context("seeding the OIDC provider")?;
        }
        let aws = Self(Arc::new(Inner {
            url: format!("http://{}", listener.local_addr()?),
            moto,
            network,
            home,
            log: calls::Log::create(&folder.join("aws-calls.jsonl"))?,
            state: Mutex::default(),
            stopped: Notify::new(),
            options,
        }));
        tokio::spawn(front::serve(listener, aws.clone()));
        Ok(aws)
    }

    /// Closes the endpoint. Ending the Tokio runtime does so too.
    pub fn stop(&self) {
        self.0.stopped.notify_one();
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    pub fn options(&self) -> &Options {
        &self.0.options
    }

    pub fn cluster_name(&self) -> &str {
        &self.0.options.cluster_name
    }

    pub fn region(&self) -> &str {
        &self.0.options.region
    }

    pub fn partition(&self) -> &'static str {
        self.0.options.partition()
    }

    pub fn network(&self) -> &Network {
        &self.0.network
    }

    /// The cluster's OIDC issuer, with `https://`.
    pub fn oidc_issuer(&self) -> &str {
        &self.0.home.issuer
    }

    pub fn oidc_provider_arn(&self) -> String {
        let issuer = self.oidc_issuer().trim_start_matches("https://");
        self.iam_arn(&format!("oidc-provider/{issuer}"))
    }

    /// The ARN of an IAM resource of this account, such as `role/nodes`.
    pub fn iam_arn(&self, resource: &str) -> String {
        format!("arn:{}:iam::{ACCOUNT}:{resource}", self.partition())
    }

    /// For a test's own clients.
    pub fn sdk_config(&self) -> SdkConfig {
        self.sdk_config_as(TEST)
    }

    /// For the stand-ins' clients.
    pub fn stand_in_config(&self) -> SdkConfig {
        self.sdk_config_as(STAND_IN)
    }

    /// Clients whose calls are logged under `principal`. They do not retry, and read nothing from the machine.
    pub fn sdk_config_as(&self, principal: &str) -> SdkConfig {
        let keys = Credentials::new(principal, SECRET_KEY, None, None, "sandbox");
        SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(self.region().to_owned()))
            .endpoint_url(self.url())
            .credentials_provider(SharedCredentialsProvider::new(keys))
            .retry_config(aws_config::retry::RetryConfig::disabled())
            .build()
    }

    /// The environment of a child process that calls as [`USER`]. Remove the other `AWS_*` variables first.
    pub fn env(&self) -> Vec<(String, String)> {
        let mut env = self.env_without_keys();
        env.push(("AWS_ACCESS_KEY_ID".into(), USER.into()));
        env.push(("AWS_SECRET_ACCESS_KEY".into(), SECRET_KEY.into()));
        env
    }

    /// The environment of a child process that brings `AWS_ROLE_ARN` and `AWS_WEB_IDENTITY_TOKEN_FILE`.
    pub fn env_without_keys(&self) -> Vec<(String, String)> {
        [
            ("AWS_ENDPOINT_URL", self.url()),
            ("AWS_REGION", self.region()),
            ("AWS_DEFAULT_REGION", self.region()),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
    }

    /// The profiles that take new pods (those `ACTIVE`), in the order in which they win a pod.
    pub fn fargate_profiles(&self) -> Vec<FargateProfile> {
        self.0.home.active_profiles()
    }

    /// The control plane's version as EKS reports it, such as `1.34`.
    pub fn kubernetes_version(&self) -> String {
        self.0.home.state().version.clone()
    }

    /// Whether EC2 nodes with this role (ARN or name) can join the cluster.
    pub async fn is_node_role_authorized(&self, role: &str) -> Result<bool> {
        Ok(eks::is_authorized(self, role, eks::NodeKind::Ec2).await?)
    }

    /// Whether Fargate can launch pods with this execution role (ARN or name).
    pub async fn is_fargate_role_authorized(&self, role: &str) -> Result<bool> {
        Ok(eks::is_authorized(self, role, eks::NodeKind::Fargate).await?)
    }

    /// Whether STS would hand this role to the service account.
    pub async fn can_assume_role(&self, role_arn: &str, namespace: &str, service_account: &str) -> bool {
        let subject = format!("system:serviceaccount:{namespace}:{service_account}");
        sts::admit(self, role_arn, &subject, &[STS_AUDIENCE]).await.is_ok()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    fn moto(&self) -> &moto::Moto {
        &self.0.moto
    }
}

/// A test that panics must not take the front down with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random_hex(digits: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(digits).collect()
}

fn uuid() -> String {
    [8, 4, 4, 4, 12].map(random_hex).join("-")
}

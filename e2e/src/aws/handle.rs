//! The handle on the running front, and the ways to call it.

use std::sync::{Arc, Mutex, MutexGuard};

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sts::config::{Credentials, SharedCredentialsProvider};
use tokio::sync::Notify;

use super::calls::Log;
use super::cluster::Cluster;
use super::lock::lock;
use super::moto::Moto;
use super::network::Network;
use super::options::Options;
use super::principals::{ACCOUNT, SECRET_KEY, STAND_IN, TEST, USER};
use super::state::State;

/// A handle on the running front. Clones share everything.
#[derive(Clone)]
pub struct Aws(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub options: Options,
    pub url: String,
    pub moto: Moto,
    pub network: Network,
    pub home: Arc<Cluster>,
    pub log: Log,
    pub state: Mutex<State>,
    pub stopped: Notify,
}

impl Aws {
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

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    pub(super) fn moto(&self) -> &Moto {
        &self.0.moto
    }
}

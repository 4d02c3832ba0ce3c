//! A stand-in for Fargate: a webhook that claims pods as they are created, and a scheduler that gives each a node.

mod capacity;
mod restrictions;
mod scheduler;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

pub use scheduler::SCHEDULER;

use crate::aws::Aws;
use crate::cache::Cache;
use crate::control_plane::Access;
pub use crate::labels::{COMPUTE_TYPE, PROFILE_LABEL};

pub struct Fargate(Arc<scheduler::Scheduler>);

impl Fargate {
    /// Returns once the API server calls the webhook.
    pub(crate) async fn start(cache: Cache, aws: Aws, access: &Access, tasks: &mut JoinSet<()>) -> Result<Self> {
        webhook::start(&cache.client, aws.clone(), access, tasks).await?;
        Ok(Self(scheduler::Scheduler::start(cache, aws, tasks)))
    }

    /// How long a pod waits for its node; at first, no time. Applies to pods that already wait too.
    pub fn set_start_delay(&self, delay: Duration) {
        self.0.set_start_delay(delay);
    }
}

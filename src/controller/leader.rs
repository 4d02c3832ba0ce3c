//! Leader election.
//!
//! The lease manager takes and renews the lease, but keeps quiet when it cannot. So the lease is
//! also read back, and the fence stays open only as long as what was read guarantees.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::task::JoinHandle;

use crate::cluster::Kube;
use crate::desired::kinds::{Key, LEASE};
use crate::fence::Fence;
use crate::plan::fields::text;
use crate::plan::{Problem, Result};

const NAME: &str = "kfs-leader";
const LEASE_SECONDS: u64 = 30;
/// Renewed this long before it runs out.
const RENEW_SECONDS: u64 = 22;
/// Writing stops this long after a renewal, which leaves a margin for calls under way and for clocks.
const TRUSTED: Duration = Duration::from_secs(24);
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub struct Election {
    pub namespace: String,
    pub identity: String,
}

pub struct Lease {
    kube: Kube,
    key: Key,
    identity: String,
    fence: Fence,
    /// Dropping it has the manager release the lease.
    state: tokio::sync::watch::Receiver<bool>,
    manager: JoinHandle<kube_lease_manager::Result<LeaseManager>>,
}

/// Waits until this process leads.
pub async fn win(kube: &Kube, Election { namespace, identity }: Election, fence: Fence) -> Result<Lease> {
    fence.open_until(Instant::now());
    let key = LEASE.within(&namespace, NAME);
    let builder =
        LeaseManagerBuilder::new(kube.client.clone(), NAME).with_namespace(&namespace).with_identity(&identity);
    let manager = builder.with_duration(LEASE_SECONDS).with_grace(RENEW_SECONDS).build().await.map_err(|error| {
        Problem::stalled(
            "NoLease",
            format!("cannot use {key}: {error}"),
            "check --lease-namespace, and the operator's RBAC there",
        )
    })?;
    let (state, manager) = manager.watch().await;
    let mut lease = Lease { kube: kube.clone(), key, identity, fence, state, manager };
    tracing::info!(lease = lease.key.path(), "waiting to lead");
    while !lease.fence.is_open() {
        let _ = tokio::time::timeout(LOOK_EVERY, lease.state.changed()).await;
        lease.look().await;
    }
    Ok(lease)
}

impl Lease {
    async fn look(&self) {
        let Ok(Ok(live)) = tokio::time::timeout(LOOK_EVERY * 2, self.kube.get(&self.key)).await else { return };
        let ours = live.filter(|live| live.spec()["holderIdentity"] == self.identity);
        // The time is from this process's own clock.
        let renewed = ours.and_then(|live| text(&live.spec()["renewTime"]).parse::<Timestamp>().ok());
        let age =
            renewed.map_or(TRUSTED, |renewed| Timestamp::now().duration_since(renewed).try_into().unwrap_or_default());
        self.fence.open_until(Instant::now() + TRUSTED.saturating_sub(age));
    }

    /// Returns once the lease is no longer sure to be ours.
    pub async fn lost(&self) -> Problem {
        while self.fence.is_open() {
            tokio::time::sleep(LOOK_EVERY).await;
            // A process that wakes from a freeze must not carry on with what it had read before.
            if self.fence.is_open() {
                self.look().await;
            }
        }
        Problem::waiting("LeaseLost", format!("{} could not be renewed in time, so this replica stops", self.key))
    }

    /// Lets another replica take over at once.
    pub async fn release(self) {
        self.fence.open_until(Instant::now());
        drop(self.state);
        let _ = tokio::time::timeout(LOOK_EVERY * 2, self.manager).await;
    }
}

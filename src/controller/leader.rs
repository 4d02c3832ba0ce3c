//! Leader election on a Lease.
//!
//! Every write to the lease names the version that was read, so of two rivals only one succeeds.
//! Each replica times the lease on its own monotonic clock, so their clocks need not agree.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease as LeaseObject, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::api::marks::OPERATOR_LEASE as NAME;
use crate::cluster::{self, Kube};
use crate::model::{Problem, Reason, Result};
use crate::write_deadline::WriteDeadline;

/// Others take over once the lease has not changed for this long.
const LEASE_SECONDS: i32 = 30;
/// Writing stops this long after a renewal began, which leaves a margin for calls under way.
const TRUSTED: Duration = Duration::from_secs(24);
const RENEW_EVERY: Duration = Duration::from_secs(4);
/// How often a replica that stands by looks for a released lease.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const TRY_FOR: Duration = Duration::from_secs(6);

pub struct Election {
    pub namespace: String,
    pub identity: String,
}

/// A lease that this process holds, and renews in the background.
pub struct Lease {
    candidate: Candidate,
    write_deadline: WriteDeadline,
    renewals: JoinHandle<()>,
}

#[derive(Clone)]
struct Candidate {
    api: Api<LeaseObject>,
    /// `namespace/name`, for messages.
    path: String,
    identity: String,
    /// The last lease seen in another's hands, and since when it has been unchanged.
    rival: Option<(LeaseSpec, Instant)>,
}

/// Waits until this process leads. The write_deadline stays closed until then.
pub async fn win(
    kube: &Kube,
    Election { namespace, identity }: Election,
    write_deadline: WriteDeadline,
) -> Result<Lease> {
    write_deadline.open_until(Instant::now());
    let (api, path) = (Api::namespaced(kube.client.clone(), &namespace), format!("{namespace}/{NAME}"));
    let mut candidate = Candidate { api, path, identity, rival: None };
    tracing::info!(lease = candidate.path, identity = candidate.identity, "waiting to lead");
    loop {
        match candidate.try_to_hold().await {
            Ok(Some(trusted_until)) => break write_deadline.open_until(trusted_until),
            Ok(None) => {}
            // A lease that has never worked is set up wrongly. Later refusals may pass.
            Err(problem) if problem.is_stalled() && candidate.rival.is_none() => return Err(problem),
            Err(problem) => tracing::warn!("{problem}"),
        }
        sleep(LOOK_EVERY).await;
    }
    candidate.rival = None;
    let renewals = tokio::spawn(candidate.clone().renew(write_deadline.clone()));
    Ok(Lease { candidate, write_deadline, renewals })
}

impl Lease {
    /// Returns once the lease is no longer sure to be ours.
    pub async fn lost(&self) -> Problem {
        while self.write_deadline.is_open() {
            sleep(LOOK_EVERY / 4).await;
        }
        let cause = format!("Lease {} could not be renewed in time, so this replica stops", self.candidate.path);
        Problem::waiting(Reason::LeaseLost, cause)
    }

    /// Lets another replica take over at once.
    pub async fn release(self) {
        self.renewals.abort();
        let _ = self.renewals.await;
        self.write_deadline.open_until(Instant::now());
        // A renewal that was under way can outdate the first try.
        let give_up = async { self.candidate.give_up().await.is_ok() || self.candidate.give_up().await.is_ok() };
        if timeout(TRY_FOR, give_up).await != Ok(true) {
            tracing::warn!(lease = self.candidate.path, "could not release the lease, so it has to run out");
        }
    }
}

impl Candidate {
    async fn renew(mut self, write_deadline: WriteDeadline) {
        loop {
            sleep(RENEW_EVERY).await;
            // A process that wakes from a freeze must not carry on with what it had read before.
            if !write_deadline.is_open() {
                return;
            }
            match self.try_to_hold().await {
                Ok(Some(trusted_until)) if write_deadline.is_open() => write_deadline.open_until(trusted_until),
                Ok(_) => return write_deadline.open_until(Instant::now()),
                Err(problem) => tracing::warn!("{problem}"),
            }
        }
    }

    /// Takes or renews the lease, and says until when it can be trusted. `None` while another holds it.
    async fn try_to_hold(&mut self) -> Result<Option<Instant>> {
        let trusted_until = Instant::now() + TRUSTED;
        let held = timeout(TRY_FOR, self.hold()).await.unwrap_or_else(|late| Err(kube::Error::Service(late.into())));
        held.map(|held| held.then_some(trusted_until)).map_err(|error| match error {
            kube::Error::Api(status) if matches!(status.code, 403 | 404) => Problem::stalled(
                Reason::NoLease,
                format!("cannot use Lease {}: {}", self.path, status.message),
                "name a namespace that exists, in which the operator may get, create and patch leases",
            )
            .at("--lease-namespace"),
            error => cluster::problem(&format!("hold Lease {}", self.path), &error),
        })
    }

    async fn hold(&mut self) -> kube::Result<bool> {
        let live = self.api.get_opt(NAME).await?;
        let before = live.as_ref().and_then(|live| live.spec.clone()).unwrap_or_default();
        let is_ours = before.holder_identity.as_ref() == Some(&self.identity);
        let is_rivals = !is_ours && before.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
        if is_rivals && self.rival.as_ref().is_none_or(|(seen, _)| *seen != before) {
            self.rival = Some((before.clone(), Instant::now()));
        }
        // Deleting a lease does not stop its holder, so that too is waited out.
        if (is_rivals || live.is_none()) && self.rival_may_write() {
            return Ok(false);
        }

        let now = Some(MicroTime(Timestamp::now()));
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            lease_transitions: Some(
                before.lease_transitions.map_or(0, |count| count.saturating_add((!is_ours).into())),
            ),
            acquire_time: if is_ours { before.acquire_time } else { now.clone() },
            renew_time: now,
            ..LeaseSpec::default()
        };
        match live {
            Some(live) => self.replace(&live, json!(spec)).await?,
            None => {
                let metadata = ObjectMeta { name: Some(NAME.into()), ..ObjectMeta::default() };
                self.api.create(&PostParams::default(), &LeaseObject { metadata, spec: Some(spec) }).await?;
            }
        }
        Ok(true)
    }

    fn rival_may_write(&self) -> bool {
        self.rival.as_ref().is_some_and(|(lease, since)| {
            let seconds = lease.lease_duration_seconds.unwrap_or_default().max(LEASE_SECONDS);
            since.elapsed() < Duration::from_secs(seconds.unsigned_abs().into())
        })
    }

    async fn give_up(&self) -> kube::Result<()> {
        let holder = |live: &LeaseObject| live.spec.as_ref()?.holder_identity.clone();
        match self.api.get_opt(NAME).await?.filter(|live| holder(live).as_ref() == Some(&self.identity)) {
            Some(ours) => self.replace(&ours, json!({"holderIdentity": null})).await,
            None => Ok(()),
        }
    }

    async fn replace(&self, read: &LeaseObject, spec: serde_json::Value) -> kube::Result<()> {
        let patch = json!({"metadata": {"resourceVersion": read.metadata.resource_version}, "spec": spec});
        self.api.patch(NAME, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }
}

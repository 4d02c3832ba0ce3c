//! A stand-in for the Karpenter controller.
//!
//! It works only while a Karpenter pod is ready, and writes as that pod's service account. It
//! launches, drifts, replaces and drains nodes; it never consolidates or expires them.

mod budget;
mod cache;
pub(crate) mod catalog;
mod claims;
mod classes;
mod conditions;
mod controller;
mod discovery;
mod disruption;
mod drift;
mod hash;
mod interruption;
mod leader;
mod names;
mod needs;
mod pods;
mod pools;
mod provisioning;
mod requirements;
mod resources;
mod scheduler;
mod termination;
mod writer;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::aws::Aws;

pub(crate) use claims::profile_may_join;
pub(crate) use leader::elect;
pub(crate) use resources::quantity;

/// A handle on the stand-in, which stops when the last clone is dropped.
#[derive(Clone)]
pub struct Karpenter {
    shared: Arc<Shared>,
    tasks: Arc<Mutex<JoinSet<()>>>,
}

/// A NodeClaim that Karpenter began to terminate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Termination {
    pub claim: String,
    pub uid: String,
    pub pool: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Drifted,
    Interrupted,
    /// A static pool's `replicas` was lowered.
    ScaledDown,
    /// Someone else, the garbage collector included, deleted the claim or its Node.
    Deleted,
}

impl Karpenter {
    /// Starts the stand-in. `admin` must be allowed to impersonate service accounts.
    pub fn start(admin: kube::Config, aws: Aws) -> Result<Self> {
        let shared = Arc::new(Shared::default());
        let tasks = controller::spawn(admin, aws, shared.clone())?;
        Ok(Self { shared, tasks: Arc::new(tasks.into()) })
    }

    /// Releases a new AMI for every `@latest` alias.
    pub fn publish_ami(&self) {
        self.control(|state| state.ami_release += 1);
    }

    /// Whether an upgrade across 1.12 drifts every node, as upstream's guide says (the default),
    /// or only stamps them with the new hash, as its code suggests.
    pub fn set_upgrade_drifts_nodes(&self, drifts: bool) {
        self.control(|state| state.upgrade_spares_nodes = !drifts);
    }

    /// A paused stand-in does nothing, although its pods stay ready.
    pub fn set_paused(&self, paused: bool) {
        self.control(|state| state.paused = paused);
    }

    pub(crate) fn stop(&self) {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner).abort_all();
    }

    /// Every claim whose termination has begun, in that order.
    pub fn terminations(&self) -> Vec<Termination> {
        self.shared.state().terminations.clone()
    }

    /// The most claims of `pool` that were being replaced or terminated at the same time.
    pub fn most_disrupted_at_once(&self, pool: &str) -> usize {
        self.shared.state().most_disrupted.get(pool).copied().unwrap_or(0)
    }

    fn control(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.state());
        self.shared.wake.notify_one();
    }
}

/// What the handle and the tasks share.
#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    ami_release: u32,
    upgrade_spares_nodes: bool,
    paused: bool,
    interrupted_instances: Vec<String>,
    terminations: Vec<Termination>,
    most_disrupted: BTreeMap<String, usize>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

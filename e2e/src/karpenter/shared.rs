//! What a scenario sets in the stand-in, and what it reads back.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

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
    Empty,
    Underutilized,
    Interrupted,
    /// A static pool's `replicas` was lowered.
    ScaledDown,
    /// Someone else, the garbage collector included, deleted the claim or its Node.
    Deleted,
}

/// What the handle and the tasks share.
#[derive(Default)]
pub struct Shared {
    state: Mutex<State>,
    pub wake: Notify,
}

#[derive(Default)]
pub struct State {
    pub ami_release: u32,
    pub upgrade_spares_nodes: bool,
    pub removes_spare_nodes: bool,
    pub paused: bool,
    pub is_leading: bool,
    pub passes: u64,
    pub collected_instances: Vec<String>,
    pub interrupted_instances: Vec<String>,
    pub terminations: Vec<Termination>,
    pub most_disrupted: BTreeMap<String, usize>,
}

impl Shared {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

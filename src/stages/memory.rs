//! The clients, and the little that is remembered between passes. A restart may lose all of it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::doctor::in_pass::Examined;
use super::releases::Releases;
use crate::aws::Aws;
use crate::cluster::Kube;
use crate::desired::karpenter::DEFAULT_CHART;
use crate::fence::Fence;
use crate::plan::Result;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Env {
    pub kube: Kube,
    pub aws: Aws,
    /// The chart of a stack that names none.
    pub default_chart: String,
    /// Whether a preview also runs the checks whose findings the controller puts into its conditions.
    pub findings_in_preview: bool,
    pub(super) releases: Mutex<Releases>,
    /// What Karpenter's CRDs were last found to be right for.
    pub(super) settled_crds: Mutex<String>,
    pub(super) attempts: Attempts,
    pub(super) examined: Mutex<Examined>,
}

impl Env {
    pub async fn connect(fence: Fence) -> Result<Self> {
        let (kube, aws) = futures::join!(Kube::from_env(fence.clone()), Aws::from_env(fence));
        let chart = std::env::var("KFS_KARPENTER_CHART").ok().filter(|chart| !chart.is_empty());
        let default_chart = chart.unwrap_or(DEFAULT_CHART.into());
        Ok(Self {
            kube: kube?,
            aws: aws?,
            default_chart,
            findings_in_preview: false,
            releases: Mutex::default(),
            attempts: Attempts::default(),
            examined: Mutex::default(),
            settled_crds: Mutex::default(),
        })
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Repeated tries at one thing, by a key that names it.
#[derive(Default)]
pub(super) struct Attempts(Mutex<HashMap<String, Tries>>);

struct Tries {
    count: u32,
    first: Instant,
    last: Instant,
}

impl Attempts {
    /// Whether the next try is due, in which case it is counted. The pauses double from two seconds.
    pub fn take(&self, key: &str) -> bool {
        let due = self.with(key, |tries| {
            let pause = Duration::from_secs(1 << tries.count.min(16)).min(LONGEST_PAUSE);
            tries.count == 0 || tries.last.elapsed() >= pause
        });
        if due {
            self.failed(key);
        }
        due
    }

    /// Counts a try, and returns how long this has been going on.
    pub fn failed(&self, key: &str) -> Duration {
        self.with(key, |tries| {
            (tries.count, tries.last) = (tries.count.saturating_add(1), Instant::now());
            tries.first.elapsed()
        })
    }

    pub fn clear(&self, key: &str) {
        lock(&self.0).remove(key);
    }

    fn with<T>(&self, key: &str, look: impl FnOnce(&mut Tries) -> T) -> T {
        let mut all = lock(&self.0);
        all.retain(|_, tries| tries.last.elapsed() < LONGEST_PAUSE * 3);
        look(all.entry(key.into()).or_insert(Tries { count: 0, first: Instant::now(), last: Instant::now() }))
    }
}

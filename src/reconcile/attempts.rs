//! Growing pauses between tries at something that keeps failing.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Repeated tries at one thing, by a key that names it.
#[derive(Default)]
pub struct Attempts(Mutex<HashMap<String, Tries>>);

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

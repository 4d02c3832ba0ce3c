//! Remembers reads between resyncs, so that a busy cluster causes no AWS call.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::Result;
use crate::sync::lock;

/// How long an expired answer stands in while AWS throttles or fails, before the status says so.
const GRACE: Duration = Duration::from_secs(120);

type Key = (&'static str, String, TypeId);

#[derive(Default)]
pub struct Cache(Mutex<HashMap<Key, Entry>>);

struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    expired: bool,
    failing_since: Option<Instant>,
}

impl Cache {
    /// `kind` and `name` are those of the changes that outdate the answer. An empty name stands for
    /// every resource of the kind.
    pub async fn read<T>(&self, kind: &'static str, name: &str, fetch: impl Future<Output = Result<T>>) -> Result<T>
    where
        T: Clone + Send + Sync + 'static,
    {
        let key = (kind, name.to_owned(), TypeId::of::<T>());
        let value = |entry: &Entry| entry.value.downcast_ref::<T>().cloned();
        if let Some(fresh) = self.entries().get(&key).filter(|entry| !entry.expired).and_then(value) {
            return Ok(fresh);
        }
        let result = Box::pin(fetch).await;
        let mut entries = self.entries();
        match result {
            Ok(fetched) => {
                entries.insert(key, Entry { value: Arc::new(fetched.clone()), expired: false, failing_since: None });
                Ok(fetched)
            }
            Err(error) => {
                if let Some(entry) = entries.get_mut(&key)
                    && error.is_passing()
                    && entry.failing_since.get_or_insert_with(Instant::now).elapsed() < GRACE
                    && let Some(last) = value(entry)
                {
                    return Ok(last);
                }
                entries.remove(&key);
                Err(error)
            }
        }
    }

    pub fn forget(&self, kind: &str, name: &str) {
        self.entries().retain(|key, _| key.0 != kind || !(key.1.is_empty() || key.1 == name));
    }

    /// Has everything read again, and drops what nobody has asked for since the last time.
    pub fn expire(&self) {
        self.entries().retain(|_, entry| {
            let unused = entry.expired && entry.failing_since.is_none_or(|since| since.elapsed() > GRACE);
            entry.expired = true;
            !unused
        });
    }

    /// Whether an expired answer is standing in, so that another pass should follow soon.
    pub fn is_behind(&self) -> bool {
        self.entries().values().any(|entry| entry.failing_since.is_some_and(|since| since.elapsed() < GRACE * 2))
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<Key, Entry>> {
        lock(&self.0)
    }
}

//! Objects as last seen, by a watch or in the answer to a write.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::shared::Shared;

pub trait Kind: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static {}
impl<K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Kind for K {}

/// Unlike a reflector's store it takes in our own writes, so a pass never launches a node twice.
pub struct Cache<K>(Arc<Mutex<Contents<K>>>);

struct Contents<K> {
    /// Keyed by name, then namespace.
    objects: BTreeMap<(String, String), Arc<K>>,
    /// The answer to a write can arrive after the watch has reported the object's deletion.
    deleted_uids: BTreeSet<String>,
    synced: bool,
}

impl<K: Kind> Cache<K> {
    pub fn new() -> Self {
        let contents = Contents { objects: BTreeMap::new(), deleted_uids: BTreeSet::new(), synced: false };
        Self(Arc::new(Mutex::new(contents)))
    }

    pub fn is_synced(&self) -> bool {
        self.contents().synced
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.contents().objects.values().cloned().collect()
    }

    /// A cluster-scoped object.
    pub fn get(&self, name: &str) -> Option<Arc<K>> {
        self.contents().objects.get(&(name.to_owned(), String::new())).cloned()
    }

    /// Stores `object` unless a later version is known.
    pub fn put(&self, object: K) -> Arc<K> {
        let object = Arc::new(object);
        let mut contents = self.contents();
        let outdated = contents.objects.get(&key(&*object)).is_some_and(|known| version(&**known) > version(&*object));
        if !outdated && !contents.deleted_uids.contains(&object.uid().unwrap_or_default()) {
            contents.objects.insert(key(&*object), object.clone());
        }
        object
    }

    pub fn remove(&self, object: &K) {
        let mut contents = self.contents();
        contents.deleted_uids.extend(object.uid());
        if contents.objects.get(&key(object)).is_some_and(|known| known.uid() == object.uid()) {
            contents.objects.remove(&key(object));
        }
    }

    /// Keeps the cache current. A kind whose CRD is absent has no objects, and is asked for only while `wanted`.
    pub fn follow(
        &self,
        api: Api<K>,
        mut wanted: watch::Receiver<bool>,
        shared: Arc<Shared>,
    ) -> impl Future<Output = ()> + use<K> {
        let cache = Self(self.0.clone());
        async move {
            while wanted.wait_for(|wanted| *wanted).await.is_ok() {
                let error = cache.watch_until_error(api.clone(), &shared).await;
                let absent = matches!(
                    error,
                    Some(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404
                );
                let changed = absent && (!cache.is_synced() || !cache.all().is_empty());
                if changed {
                    cache.replace(Vec::new());
                    shared.wake.notify_one();
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
    }

    async fn watch_until_error(&self, api: Api<K>, shared: &Shared) -> Option<watcher::Error> {
        let mut events = watcher(api, watcher::Config::default()).boxed();
        let mut listed = Vec::new();
        loop {
            match events.next().await? {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.push(object),
                Ok(Event::InitDone) => self.replace(std::mem::take(&mut listed)),
                Ok(Event::Apply(object)) => drop(self.put(object)),
                Ok(Event::Delete(object)) => self.remove(&object),
                Err(error) => return Some(error),
            }
            shared.wake.notify_one();
        }
    }

    fn replace(&self, objects: Vec<K>) {
        let mut contents = self.contents();
        contents.objects = objects.into_iter().map(|object| (key(&object), Arc::new(object))).collect();
        contents.synced = true;
    }

    fn contents(&self) -> MutexGuard<'_, Contents<K>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub fn label<'a>(object: &'a impl Resource, key: &str) -> &'a str {
    object.labels().get(key).map_or("", String::as_str)
}

pub fn annotation<'a>(object: &'a impl Resource, key: &str) -> &'a str {
    object.annotations().get(key).map_or("", String::as_str)
}

fn key(object: &impl Resource) -> (String, String) {
    (object.name_any(), object.namespace().unwrap_or_default())
}

fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

//! The pods and nodes that the kubelet and Fargate stand-ins act on, kept current by watches.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;

const RETRY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Cache {
    pub client: Client,
    pub pods: Store<Pod>,
    pub nodes: Store<Node>,
    changes: watch::Sender<()>,
}

/// What one look at an object came to: how soon to look again, even if nothing changes.
pub type Outcome = anyhow::Result<Option<Duration>>;

impl Cache {
    pub fn start(client: Client, tasks: &mut JoinSet<()>) -> Self {
        let changes = watch::Sender::new(());
        Self { pods: follow(&client, &changes, tasks), nodes: follow(&client, &changes, tasks), client, changes }
    }

    /// Has every pass run again.
    pub fn wake(&self) {
        self.changes.send_replace(());
    }

    /// Runs `pass` after each burst of changes, and when it asked to be. Never returns.
    pub async fn repeat<F: Future<Output = Option<Duration>>>(&self, pass: impl Fn() -> F) {
        let mut changes = self.changes.subscribe();
        if self.pods.wait_until_ready().await.is_err() || self.nodes.wait_until_ready().await.is_err() {
            return;
        }
        loop {
            let again = pass().await.unwrap_or(Duration::MAX);
            let _ = tokio::time::timeout(again, changes.changed()).await;
            // Lets the pass's own writes reach the cache.
            tokio::time::sleep(Duration::from_millis(30)).await;
            changes.mark_unchanged();
        }
    }

    pub fn pods_beside(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default())
    }
}

/// Looks at several objects at a time, and returns the soonest wish to look again.
pub async fn visit<K, F>(objects: Vec<Arc<K>>, look: impl Fn(Arc<K>) -> F) -> Option<Duration>
where
    F: Future<Output = Outcome>,
{
    let looks: Vec<_> = objects.into_iter().map(look).collect();
    let outcomes: Vec<_> = stream::iter(looks).buffer_unordered(16).collect().await;
    let again = outcomes.into_iter().filter_map(|outcome| {
        outcome.unwrap_or_else(|error| {
            tracing::debug!(%error, "a stand-in will try again");
            Some(RETRY)
        })
    });
    again.min()
}

fn follow<K>(client: &Client, changes: &watch::Sender<()>, tasks: &mut JoinSet<()>) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let mut events = watcher(Api::<K>::all(client.clone()), watcher::Config::default())
        .modify(|object| object.managed_fields_mut().clear())
        .reflect(writer)
        .boxed();
    let changes = changes.clone();
    tasks.spawn(async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(_) => changes.send_replace(()),
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    });
    store
}

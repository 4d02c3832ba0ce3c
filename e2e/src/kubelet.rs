//! A stand-in for every node's kubelet. It runs no container: it only reports pods as running or gone.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::{Container, Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::cache::{Cache, Outcome, visit};

#[derive(Clone)]
pub struct Kubelet {
    cache: Cache,
    failures: Arc<Mutex<Vec<Failure>>>,
}

struct Failure {
    image_part: String,
    reason: String,
}

impl Kubelet {
    pub(crate) fn start(cache: Cache, tasks: &mut JoinSet<()>) -> Self {
        let kubelet = Self { cache, failures: Arc::default() };
        let this = kubelet.clone();
        tasks.spawn(async move {
            let pass = || visit(this.cache.pods.state(), |pod| this.tend(pod));
            this.cache.repeat(pass).await;
        });
        kubelet
    }

    /// From now on, a container whose image contains `text` waits with `reason`, such as `ImagePullBackOff`.
    /// Pods that already run go on running.
    pub fn fail_images(&self, text: &str, reason: &str) {
        self.failures().push(Failure { image_part: text.into(), reason: reason.into() });
    }

    /// Lets the waiting containers start.
    pub fn heal_images(&self) {
        self.failures().clear();
        self.cache.wake();
    }

    async fn tend(&self, pod: Arc<Pod>) -> Outcome {
        let Some((spec, node)) = pod.spec.as_ref().and_then(|spec| Some((spec, spec.node_name.as_ref()?))) else {
            return Ok(None);
        };
        if pod.metadata.deletion_timestamp.is_some() || self.is_gone(node).await? {
            return self.remove(&pod).await;
        }
        // Only a Pending pod is touched, so a test may write any later status itself.
        let status = pod.status.as_ref();
        if status.and_then(|status| status.phase.as_deref()) != Some("Pending") {
            return Ok(None);
        }
        let reasons: Vec<_> = spec.containers.iter().map(|container| self.failure(container)).collect();
        let reported = status.and_then(|status| status.container_statuses.as_ref()).into_iter().flatten();
        let reported = reported.map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.clone());
        if reasons.iter().any(Option::is_some) && reported.eq(reasons.iter().cloned()) {
            return Ok(None);
        }
        let patch = json!({
            "metadata": {"resourceVersion": pod.resource_version()},
            "status": pod_status(&spec.containers, &reasons),
        });
        let pods = self.cache.pods_beside(&pod);
        pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(None)
    }

    async fn is_gone(&self, node: &str) -> kube::Result<bool> {
        if self.cache.nodes.get(&ObjectRef::new(node)).is_some() {
            return Ok(false);
        }
        // The cache may only be behind.
        Ok(Api::<Node>::all(self.cache.client.clone()).get_opt(node).await?.is_none())
    }

    async fn remove(&self, pod: &Pod) -> Outcome {
        // At zero, only a finalizer still holds the pod.
        if pod.metadata.deletion_grace_period_seconds != Some(0) {
            let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let at_once = DeleteParams::default().grace_period(0).preconditions(this_pod);
            self.cache.pods_beside(pod).delete_opt(&pod.name_any(), &at_once).await?;
        }
        Ok(None)
    }

    fn failure(&self, container: &Container) -> Option<String> {
        let image = container.image.as_ref()?;
        let failures = self.failures();
        Some(failures.iter().find(|failure| image.contains(&failure.image_part))?.reason.clone())
    }

    fn failures(&self) -> MutexGuard<'_, Vec<Failure>> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `reasons` says for each container why it waits, if it does.
fn pod_status(containers: &[Container], reasons: &[Option<String>]) -> Value {
    let now = jiff::Timestamp::now();
    let running = reasons.iter().all(Option::is_none);
    let statuses = containers.iter().zip(reasons).map(|(container, reason)| {
        let image = container.image.as_deref().unwrap_or_default();
        let state = match reason {
            Some(reason) => json!({"waiting": {"reason": reason, "message": format!("cannot start image {image:?}")}}),
            None => json!({"running": {"startedAt": now}}),
        };
        json!({
            "name": container.name,
            "image": image,
            "imageID": "",
            "ready": reason.is_none(),
            "started": reason.is_none(),
            "restartCount": 0,
            "state": state,
        })
    });
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", running), ("Ready", running)];
    let conditions = conditions.map(|(kind, holds)| {
        json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now})
    });
    json!({
        "phase": if running { "Running" } else { "Pending" },
        "startTime": now,
        "conditions": conditions,
        "containerStatuses": statuses.collect::<Vec<_>>(),
    })
}

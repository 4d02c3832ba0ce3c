//! Getting nodes to run, and telling whether any was lost.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::must::Must;
use super::{Scenario, condition, eventually, name, text};
use crate::labels::INSTANCE_TYPE;

const SAMPLE_APP: &str = include_str!("../../../examples/app.yaml");

impl Scenario {
    /// Creates or scales the Deployment `default/app`, one pod a node of any pool, and waits until it runs.
    pub async fn run_app(&self, replicas: u32) {
        self.run_app_on("app", replicas, json!({})).await;
    }

    /// The same under another name, on nodes with these labels, such as `{"karpenter.sh/nodepool": "gpu"}`.
    pub async fn run_app_on(&self, name: &str, replicas: u32, node_selector: Value) {
        self.apply(Self::app(name, replicas, node_selector)).await;
        self.wait_rolled_out(&format!("default/{name}")).await;
    }

    /// `examples/app.yaml` with these changes and no zone spread. Its pods are labelled `app=NAME`.
    pub fn app(name: &str, replicas: u32, node_selector: Value) -> Value {
        let renamed = SAMPLE_APP.replace(": sample", &format!(": {}", json!(name)));
        let mut app: Value = serde_saphyr::from_str(&renamed).must("read the sample app");
        app["spec"]["replicas"] = replicas.into();
        app["spec"]["template"]["spec"]["nodeSelector"] = node_selector;
        // It would keep pods Pending in a scenario whose pool has a single zone.
        app["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([]);
        app
    }

    /// Creates a DaemonSet in `default` for Karpenter's nodes, and waits until it runs. Its pods are labelled `app=NAME`.
    pub async fn run_daemon_set(&self, name: &str) {
        let labels = json!({"app": name});
        let launched = json!({"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": "Exists"}]});
        let pod = json!({
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [launched]}}},
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "pause", "image": "public.ecr.aws/eks-distro/kubernetes/pause:3.7"}],
        });
        self.apply(json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }))
        .await;
        self.wait_for("daemonset", &format!("default/{name}"), |live| {
            let status = &live["status"];
            status["observedGeneration"].is_number() && status["numberReady"] == status["desiredNumberScheduled"]
        })
        .await;
    }

    /// The UIDs of each pool's NodeClaims. One that is being deleted counts as gone.
    pub async fn claims_by_pool(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut pools = BTreeMap::<_, BTreeSet<_>>::new();
        for claim in self.list("nodeclaim", "karpenter.sh/nodepool").await {
            let metadata = &claim["metadata"];
            if metadata["deletionTimestamp"].is_null() {
                let pool = text(&metadata["labels"]["karpenter.sh/nodepool"]);
                pools.entry(pool.into()).or_default().insert(text(&metadata["uid"]).into());
            }
        }
        pools
    }

    pub async fn claims(&self, pool: &str) -> BTreeSet<String> {
        self.claims_by_pool().await.remove(pool).unwrap_or_default()
    }

    /// Waits until exactly `count` claims are drifted, all for `reason`.
    pub async fn wait_drifted(&self, reason: &str, count: usize) {
        eventually(&format!("{count} claims are drifted ({reason})"), async || {
            let claims = self.list("nodeclaim", "").await;
            let reasons: Vec<_> =
                claims.iter().filter_map(|claim| condition(claim, "Drifted")["reason"].as_str()).collect();
            if reasons == vec![reason; count] { Ok(()) } else { Err(format!("{reasons:?}")) }
        })
        .await;
    }

    /// Returns after a whole pass of the Karpenter stand-in that began after the call.
    pub async fn wait_for_karpenter(&self) {
        let before = self.karpenter.request_pass();
        eventually("the Karpenter stand-in has made a pass", async || self.karpenter.request_pass() > before + 1).await;
    }

    /// The instance type of each of the pool's NodeClaims, those that are being deleted too.
    pub async fn instance_types(&self, pool: &str) -> Vec<String> {
        let claims = self.list("nodeclaim", &format!("karpenter.sh/nodepool={pool}")).await;
        claims.iter().map(|claim| text(&claim["metadata"]["labels"][INSTANCE_TYPE]).into()).collect()
    }

    /// Waits until the pool has `count` NodeClaims, all of this instance type.
    pub async fn wait_instance_types(&self, pool: &str, instance_type: &str, count: usize) {
        eventually(&format!("{pool} has {count} of {instance_type}"), async || {
            let types = self.instance_types(pool).await;
            if types == vec![instance_type; count] { Ok(()) } else { Err(format!("{types:?}")) }
        })
        .await;
    }

    /// Removes every NodeClaim and leaves its Node and instance, as restoring a backup would.
    /// No Karpenter may be running.
    pub async fn lose_claims(&self) {
        for node in self.list("node", "karpenter.sh/nodepool").await {
            self.patch("node", &name(&node), json!({"metadata": {"ownerReferences": null}})).await;
        }
        for claim in self.list("nodeclaim", "").await {
            self.patch("nodeclaim", &name(&claim), json!({"metadata": {"finalizers": null}})).await;
            self.delete("nodeclaim", &name(&claim)).await;
        }
    }

    /// Returns once the garbage collector deletes a NodeClaim that has lost its NodePool.
    /// Until then, "nothing was deleted" proves nothing.
    pub async fn wait_for_garbage_collector(&self) {
        for crd in ["nodepools.karpenter.sh", "nodeclaims.karpenter.sh", "ec2nodeclasses.karpenter.k8s.aws"] {
            self.wait_established(crd).await;
        }
        // It looks for new kinds when it starts, and after that only every 30 seconds.
        self.control_plane.restart_controller_manager().must("restart the controller manager");
        let name = "garbage-collector-probe";
        let owner = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": name, "uid": name});
        let orphan = json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodeClaim",
            "metadata": {"name": name, "ownerReferences": [owner]},
            // Karpenter leaves alone a claim of another provider's class.
            "spec": {"nodeClassRef": {"group": "probe.invalid", "kind": "Probe", "name": name}, "requirements": []},
        });
        eventually("a NodeClaim can be created", async || self.try_apply(orphan.clone()).await).await;
        self.wait_gone("nodeclaim", name).await;
    }
}

//! The demo's app and pool, and how it shows a command.

use kfs_e2e::harness::{Scenario, eventually};
use kfs_e2e::tools;

pub const POOL: &str = "default";
pub const APP: &str = "sample";

/// Waits until no node is draining and every replica runs.
pub async fn wait_for_app(demo: &Scenario) {
    eventually("the app runs on three settled nodes", async || {
        let mut objects = demo.list("nodeclaim", "").await;
        let pods = demo.list("pod", &format!("app={APP}")).await;
        let running = pods.iter().filter(|pod| pod["status"]["phase"] == "Running").count();
        objects.extend(pods);
        running == 3 && objects.iter().all(|object| object["metadata"]["deletionTimestamp"].is_null())
    })
    .await;
}

pub async fn show_nodes(demo: &Scenario) {
    kubectl(demo, "get nodes -l karpenter.sh/nodepool -L topology.kubernetes.io/zone,karpenter.sh/capacity-type").await;
}

pub async fn apply_example(demo: &Scenario, file: &str) {
    println!("$ kubectl apply -f examples/{file}");
    print!("{}", demo.kubectl("apply -f").arg(tools::repository().join("examples").join(file)).ok().await);
}

pub async fn kubectl(demo: &Scenario, arguments: &str) {
    let shown = arguments.split(' ').map(|word| if word.contains('"') { format!("'{word}'") } else { word.into() });
    println!("$ kubectl {}", shown.collect::<Vec<_>>().join(" "));
    print!("{}", demo.kubectl(arguments).ok().await);
}

pub fn heading(title: &str) {
    println!("\n== {title}");
}

pub async fn kfs(demo: &Scenario, arguments: &str) {
    println!("$ kfs {arguments}");
    print!("{}", demo.kfs(arguments).ok().await);
}

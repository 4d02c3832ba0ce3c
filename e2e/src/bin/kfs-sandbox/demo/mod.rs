//! A tour: from a cluster with no nodes to a canary that stops a bad AMI. It waits for each thing that it says happens.

mod canary;
mod stage;

use std::time::Duration;

use anyhow::{Context, Result};
use kfs_e2e::harness::{Install, Scenario, condition, eventually, name, text};
use kfs_e2e::{Options, Sandbox, aws};
use serde_json::json;

use self::stage::{APP, POOL, apply_example, heading, kfs, kubectl, show_nodes, wait_for_app};

/// The cluster that `examples/stack.yaml` names.
pub const CLUSTER: &str = "demo";

const INTRODUCTION: &str = "\
This runs on your machine alone. No AWS account is used.
  Real:       kfs, the Kubernetes control plane (etcd, API server, controller manager, scheduler), kubectl, Helm
  Emulated:   IAM, SQS, EventBridge, EC2 and STS, by moto
  Stand-ins:  EKS, Fargate, the kubelets, AWS's AMI releases, Karpenter and its chart's registry. No container runs.
Fargate profiles, which take minutes on AWS, take seconds here.";

const STAGES: [&str; 7] = [
    "ClusterReady",
    "IamReady",
    "FargateReady",
    "InterruptionReady",
    "KarpenterReady",
    "CoreDNSReady",
    "NodePoolsReady",
];

/// Returns the sandbox, still running.
pub async fn run(options: Options) -> Result<Scenario> {
    println!("{INTRODUCTION}");
    heading("A cluster with no nodes, where CoreDNS has nowhere to run");
    let demo = Scenario::from(Sandbox::start(options).await?);
    eventually("CoreDNS has pods", async || demo.list("pod", "k8s-app=kube-dns").await.len() == 2).await;
    kubectl(&demo, "get pods -n kube-system").await;

    install(&demo).await;
    apply_stack(&demo).await;
    scale_app(&demo).await;
    interrupt_node(&demo).await?;
    let id = hold_edit(&demo).await;
    refuse_deletion(&demo).await;
    approve(&demo, &id).await;
    canary::run(&demo).await;

    heading("Where that leaves the cluster");
    kubectl(&demo, "get kfs,nodepools,nodes").await;
    Ok(demo)
}

async fn install(demo: &Scenario) {
    heading("Install the operator");
    println!("$ kfs bootstrap --cluster {CLUSTER} > values.yaml");
    println!("$ helm install kfs charts/kfs -n kfs-system --create-namespace -f values.yaml");
    println!("A local process plays its pod, with the pod's arguments, service account and IAM role.");
    demo.install(Install::default()).await;
}

async fn apply_stack(demo: &Scenario) {
    heading("One resource gives it Karpenter and DNS, on Fargate");
    demo.aws.set_delays(aws::Delays { profile_create: Duration::from_secs(2), ..aws::Delays::default() });
    apply_example(demo, "stack.yaml").await;
    let mut waiting = STAGES.to_vec();
    eventually("every stage is ready", async || {
        let stack = demo.stack().get().await;
        for stage in waiting.extract_if(.., |stage| condition(&stack, stage)["status"] == "True") {
            println!("  {stage:<18} True  {}", text(&condition(&stack, stage)["message"]));
        }
        waiting.is_empty()
    })
    .await;
    demo.stack().wait_ready().await;
    kubectl(demo, "get pods --all-namespaces").await;
}

async fn scale_app(demo: &Scenario) {
    heading("An app that wants Spot, several zones and a node for each replica");
    apply_example(demo, "app.yaml").await;
    kubectl(demo, "scale deployment sample --replicas 3").await;
    demo.wait_rolled_out(&format!("default/{APP}")).await;
    show_nodes(demo).await;
}

async fn interrupt_node(demo: &Scenario) -> Result<()> {
    heading("EC2 takes a Spot instance back");
    let claims = demo.list("nodeclaim", "").await;
    let claim = claims.first().context("the app got no NodeClaim")?;
    let instance = text(&claim["status"]["providerID"]).rsplit('/').next().unwrap_or_default();
    println!("The warning for {instance} goes through the stack's EventBridge rule and queue to Karpenter.");
    demo.aws.send_spot_interruption(instance).await?;
    demo.wait_gone("nodeclaim", &name(claim)).await;
    wait_for_app(demo).await;
    println!("Karpenter drained {} and launched another node.", text(&claim["status"]["nodeName"]));
    show_nodes(demo).await;
    Ok(())
}

/// Returns the id of the rollout that waits.
async fn hold_edit(demo: &Scenario) -> String {
    heading("An edit that would replace every node is held");
    let before = demo.claims(POOL).await;
    let pool = json!({"name": POOL, "spec": {"template": {"metadata": {"labels": {"team": "web"}}}}});
    kubectl(demo, &format!("patch kfs default --type merge -p {}", json!({"spec": {"nodePools": [pool]}}))).await;
    let rollout = eventually("every node waits for the approval", async || {
        let rollout = demo.stack().wait_rollout(POOL, "Pending").await;
        // The hold is reported before Karpenter marks the drift.
        let has_drifted = rollout["causes"].as_array().is_some_and(|all| all.contains(&json!("NodePoolDrifted")));
        (has_drifted && rollout["nodes"] == before.len()).then_some(rollout)
    })
    .await;
    demo.stack().wait_ready().await;
    assert_eq!(demo.claims(POOL).await, before, "a node was replaced without an approval");
    println!("New nodes get the label at once. The {} running nodes stay until someone says yes:", before.len());
    println!("  status.nodePools[0].rollout: {rollout}");
    kubectl(demo, "get kfs").await;
    text(&rollout["id"]).into()
}

async fn refuse_deletion(demo: &Scenario) {
    heading("A deletion that would take the nodes with it is refused");
    let delete = format!("delete nodepool {POOL}");
    println!("$ kubectl {delete}");
    print!("{}", demo.kubectl(&format!("{delete} --wait=false")).fails().await);
}

async fn approve(demo: &Scenario, id: &str) {
    heading("An approval rolls the nodes, within the pool's budget");
    let old = demo.claims(POOL).await;
    kfs(demo, &format!("approve {id}")).await;
    for left in (0..old.len()).rev() {
        eventually("an old node goes", async || demo.claims(POOL).await.intersection(&old).count() <= left).await;
        println!("  {} of {} nodes replaced", old.len() - left, old.len());
    }
    wait_for_app(demo).await;
    demo.stack().wait_no_rollout(POOL).await;
    demo.stack().reconcile().await;
    println!("The rollout is over. The next edit will be held again.");
}

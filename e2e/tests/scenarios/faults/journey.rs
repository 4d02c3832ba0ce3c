//! One stack's life, from its creation to its teardown.
//!
//! The pool `blue` is rolled and then retired in favour of `green`. The pool `steady` drifts with the upgrade
//! and is never approved, so its node must last until the teardown.

use kfs_e2e::fargate::COMPUTE_TYPE;
use kfs_e2e::harness::{Scenario, rollout_in, text};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::state::{self, Marks, State};
use super::trial::{Trial, claims_at_rest, is_drifted};

#[derive(Clone, Copy, Debug)]
enum Phase {
    Create,
    ProfileChange,
    Upgrade,
    Rollout,
    Retirement,
    Teardown,
}

const PHASES: [Phase; 6] =
    [Phase::Create, Phase::ProfileChange, Phase::Upgrade, Phase::Rollout, Phase::Retirement, Phase::Teardown];

/// The state after each phase when nothing goes wrong. The scenarios share one such run.
pub async fn clean() -> &'static [State] {
    static STATES: OnceCell<Vec<State>> = OnceCell::const_new();
    let run = async || {
        let mut trial = Trial::start(|_| None).await;
        let before = trial.s.aws.snapshot().await.unwrap();
        let mut states = Vec::new();
        for phase in PHASES {
            states.push(travel(&mut trial, phase).await);
        }
        let mut after = trial.s.aws.snapshot().await.unwrap();
        after["serviceLinkedRoles"] = before["serviceLinkedRoles"].clone();
        // EKS has no call that unsets an add-on's configuration.
        assert_eq!(after["addons"]["coredns"]["configurationValues"].take(), "{}");
        assert_eq!(state::differences(&before, &after), [""; 0], "the teardown leaks");
        states
    };
    STATES.get_or_init(run).await
}

pub async fn compare(trial: &mut Trial, clean: &[State]) {
    let mut differences = 0;
    for (phase, clean) in PHASES.into_iter().zip(clean) {
        let state = travel(trial, phase).await;
        for difference in state::differences(clean, &state) {
            println!("DIFFERENT after {phase:?}: {difference}");
            differences += 1;
        }
    }
    assert_eq!(differences, 0, "the states differ from a clean run's");
}

async fn travel(trial: &mut Trial, phase: Phase) -> State {
    println!("--- {phase:?}");
    let marks = Marks::now(&trial.s);
    match phase {
        Phase::Create => create(trial).await,
        Phase::ProfileChange => {
            let network = trial.s.aws.network();
            let subnets = network.private.iter().chain([&network.spare]);
            let ids: Vec<_> = subnets.map(|subnet| &subnet.id).collect();
            trial.s.stack().patch(json!({"subnetIds": ids})).await;
        }
        Phase::Upgrade => {
            let upgrade = json!({"karpenter": {"version": "1.14.1"}});
            trial.s.stack().patch(upgrade).await;
            trial
                .until("the upgrade has drifted every node", async |s| {
                    s.list("nodeclaim", "").await.iter().all(is_drifted)
                })
                .await;
        }
        Phase::Rollout => replace_blue(trial, "blue").await,
        Phase::Retirement => {
            replace_blue(trial, "green").await;
            trial.until("blue is gone", async |s| s.find("nodepool", "blue").await.is_none()).await;
        }
        Phase::Teardown => {
            tear_down(trial).await;
            return state::take(&trial.s, marks).await;
        }
    }
    trial.settle().await;
    trial.until("the nodes rest", claims_at_rest).await;
    trial.settle().await;
    state::take(&trial.s, marks).await
}

fn pools(web: &str, edition: &str) -> Value {
    let pool =
        |name: &str, labels: Value| json!({"name": name, "spec": {"template": {"metadata": {"labels": labels}}}});
    json!([pool(web, json!({"tier": "web", "edition": edition})), pool("steady", json!({"tier": "steady"})),])
}

async fn create(trial: &mut Trial) {
    let spec = json!({
        "deletionPolicy": "Delete",
        "tags": {"team": "platform"},
        "karpenter": {"version": "1.9.2"},
        "nodePools": pools("blue", "first"),
    });
    trial.s.stack().apply(spec).await;
    trial.settle().await;
    for (tier, replicas) in [("web", 2), ("steady", 1)] {
        let app = Scenario::app(tier, replicas, json!({"tier": tier}));
        trial.s.apply(app).await;
    }
}

/// Edits the pool `blue`, or renames it, and approves what follows.
async fn replace_blue(trial: &mut Trial, successor: &str) {
    let edit = json!({"nodePools": pools(successor, "second")});
    trial.s.stack().patch(edit).await;
    let status = trial.settle().await;
    let rollout = rollout_in(&status, "blue");
    assert_eq!((text(&rollout["state"]), &rollout["nodes"]), ("Pending", &json!(2)));

    let old = trial.s.claims("blue").await;
    trial.may_go.extend(old.clone());
    let approval = json!({"approvals": [rollout["id"]]});
    trial.s.stack().patch(approval).await;
    trial
        .until("the old nodes have gone", async |s| {
            let claims = s.list("nodeclaim", "").await;
            let mut uids = claims.iter().map(|claim| text(&claim["metadata"]["uid"]));
            !uids.any(|uid| old.contains(uid))
        })
        .await;
}

async fn tear_down(trial: &mut Trial) {
    let s = &trial.s;
    trial.may_go.extend(s.claims_by_pool().await.into_values().flatten());
    s.stack().annotate("karpenterfargate.dev/allow-delete", "true").await;
    s.delete("kfs", "default").await;
    trial.until("the stack is gone", async |s| s.find("kfs", "default").await.is_none()).await;
    trial
        .until("CoreDNS has left Fargate", async |s| {
            let pods = s.list("pod", "k8s-app=kube-dns").await;
            let dns = s.get("deployment", "kube-system/coredns").await;
            pods.iter().all(|pod| pod["spec"]["nodeName"].is_null())
                && dns["spec"]["template"]["metadata"]["annotations"][COMPUTE_TYPE] != "fargate"
                && dns["status"]["observedGeneration"] == dns["metadata"]["generation"]
        })
        .await;
}

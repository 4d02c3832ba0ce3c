//! Random edits, approvals, drift and crashes, judged by a model of the promise that knows nothing of how
//! kfs keeps it.
//!
//! The model: an approval covers the nodes that its pool has when it is given, and lapses once the cluster is
//! at rest. Withdrawing it, or editing what it was given for, leaves it only the nodes that are already going.
//! Nothing else covers any node: not an id left in the spec, put back, or given for an earlier edit.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use kfs_e2e::harness::{Scenario, items, name, text};
use serde_json::{Value, json};

use super::trial::{Trial, claims_at_rest, is_drifted, is_going};

const TEAMS: [&str; 2] = ["red", "blue"];
const MOST_REPLICAS: u32 = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// A team's pool takes the other of two templates, so every second edit is a revert.
    EditPool(usize),
    EditClass,
    /// A team's pool takes the other of two names, which retires it or calls its retirement off.
    Rename(usize),
    ScaleUp(usize),
    /// Approves one of the waiting rollouts, and goes on as soon as it has begun.
    Approve(usize),
    /// Edits a team's pool, and in the same write approves the id that `kfs plan` gives.
    EditAndApprove(usize),
    Withdraw,
    /// Puts back every id that was ever given.
    Replay,
    PublishAmi,
    Crash,
    Settle,
}

impl Step {
    fn random(dice: &mut Rng) -> Self {
        let team = dice.usize(..TEAMS.len());
        match dice.u8(..18) {
            0..3 => Self::EditPool(team),
            3 => Self::EditClass,
            4..6 => Self::Rename(team),
            6 => Self::ScaleUp(team),
            7..11 => Self::Approve(dice.usize(..4)),
            11 => Self::Withdraw,
            12 => Self::Replay,
            13 => Self::PublishAmi,
            14 => Self::Crash,
            15 => Self::EditAndApprove(team),
            16 => Self::Withdraw,
            _ => Self::Settle,
        }
    }
}

#[derive(Default)]
struct Team {
    renamed: bool,
    edited: bool,
    replicas: u32,
}

/// What the user has asked for.
#[derive(Default)]
struct Wishes {
    teams: [Team; 2],
    class_edited: bool,
    approvals: BTreeSet<String>,
    ever_approved: BTreeSet<String>,
}

impl Wishes {
    fn pool_name(&self, team: usize) -> String {
        format!("{}-{}", TEAMS[team], u8::from(self.teams[team].renamed))
    }

    fn labels(&self, team: usize) -> Value {
        json!({"team": TEAMS[team], "edited": self.teams[team].edited.to_string()})
    }

    fn spec(&self) -> Value {
        let pool = |team| {
            let template = json!({"metadata": {"labels": self.labels(team)}});
            json!({"name": self.pool_name(team), "spec": {"template": template}})
        };
        let tags = json!({"edited": self.class_edited.to_string()});
        json!({
            "approvals": self.approvals,
            "nodeClasses": [{"name": "default", "spec": {"tags": tags}}],
            "nodePools": [pool(0), pool(1)],
        })
    }

    fn is_met_by(&self, claim: &Value) -> bool {
        let labels = &claim["metadata"]["labels"];
        (0..TEAMS.len()).any(|team| {
            labels["karpenter.sh/nodepool"] == self.pool_name(team) && labels["edited"] == self.labels(team)["edited"]
        })
    }
}

struct Walk<'a> {
    trial: &'a mut Trial,
    wishes: Wishes,
    /// The pool that was last approved.
    approved: String,
}

/// One walk for each seed, each starting where the last one ended.
pub async fn run(trial: &mut Trial, seeds: Range<u64>, steps: usize) {
    let mut walk = Walk { trial, wishes: Wishes::default(), approved: String::new() };
    walk.apply().await;
    for team in [0, 0, 1] {
        walk.take(Step::ScaleUp(team)).await;
    }
    walk.settle().await;
    // So that the first approval has something to approve.
    walk.take(Step::EditClass).await;
    for seed in seeds {
        let mut dice = Rng::with_seed(seed);
        for _ in 0..steps {
            let step = Step::random(&mut dice);
            println!("seed {seed}: {step:?}");
            walk.take(step).await;
        }
        walk.finish().await;
    }
    let lost = walk.trial.s.karpenter.terminations().len();
    println!("{lost} nodes went, each with an approval");
    assert!(lost > 0, "no approval ever cost a node, so nothing is shown");
}

impl Walk<'_> {
    async fn take(&mut self, step: Step) {
        let revokes = self.revokes(step);
        let wishes = &mut self.wishes;
        match step {
            Step::EditPool(team) => wishes.teams[team].edited ^= true,
            Step::EditClass => wishes.class_edited ^= true,
            Step::Rename(team) => wishes.teams[team].renamed ^= true,
            Step::Withdraw => wishes.approvals.clear(),
            Step::Replay => wishes.approvals = wishes.ever_approved.clone(),
            Step::ScaleUp(team) => {
                let replicas = &mut wishes.teams[team].replicas;
                *replicas = MOST_REPLICAS.min(*replicas + 1);
                let app = Scenario::app(TEAMS[team], *replicas, json!({"team": TEAMS[team]}));
                self.trial.s.apply(app).await;
            }
            Step::Approve(choice) => drop(self.approve(choice).await),
            Step::EditAndApprove(team) => self.edit_and_approve(team).await,
            Step::PublishAmi => self.publish_ami().await,
            Step::Crash => self.trial.crash().await,
            Step::Settle => drop(self.settle().await),
        }
        self.apply().await;
        if revokes && !self.trial.may_go.is_empty() {
            self.trial.settle().await;
            let staying = self.trial.s.list("nodeclaim", "").await.into_iter().filter(|claim| !is_going(claim));
            let spared = staying.filter(|claim| self.trial.may_go.remove(text(&claim["metadata"]["uid"]))).count();
            println!("the approval no longer covers {spared} nodes");
        }
    }

    fn revokes(&self, step: Step) -> bool {
        let is_approved = |team| self.wishes.pool_name(team) == self.approved;
        match step {
            Step::Withdraw => true,
            Step::EditPool(team) => is_approved(team),
            Step::EditClass => (0..TEAMS.len()).any(is_approved),
            Step::Rename(team) => self.approved.starts_with(TEAMS[team]),
            _ => false,
        }
    }

    /// Returns once the operator has begun on it, or else most steps would reach it as one.
    async fn apply(&mut self) {
        self.trial.s.stack().apply(self.wishes.spec()).await;
        self.trial
            .until("the operator has seen the spec", async |s| {
                let stack = s.stack().get().await;
                stack["status"]["observedGeneration"] == stack["metadata"]["generation"]
            })
            .await;
    }

    /// Waits until nothing moves, at which point every approval has lapsed. Returns the status.
    async fn settle(&mut self) -> Value {
        let uids = |claims: &[Value]| -> Vec<Value> {
            let uid = |claim: &Value| json!([claim["metadata"]["uid"], is_drifted(claim)]);
            claims.iter().map(uid).collect()
        };
        for _ in 0..50 {
            let before = self.trial.until("the nodes rest", claims_at_rest).await;
            let status = self.trial.settle().await;
            let mut pools = items(&status["nodePools"]).iter();
            let is_rolling = pools.any(|pool| {
                let rollout = &pool["rollout"];
                rollout["state"] != "Pending" && rollout["nodes"].as_u64() > Some(0)
            });
            let after = claims_at_rest(&self.trial.s).await;
            if !is_rolling && after.is_some_and(|after| uids(&after) == uids(&before)) {
                self.trial.may_go.clear();
                return status;
            }
        }
        panic!("the cluster does not come to rest");
    }

    /// Returns whether any rollout was waiting.
    async fn approve(&mut self, choice: usize) -> bool {
        let status = self.settle().await;
        let pools = items(&status["nodePools"]).iter();
        let mut waiting = pools.filter(|pool| pool["rollout"]["state"] == "Pending").cycle();
        let Some(pool) = waiting.nth(choice) else {
            return false;
        };
        self.give_approval(text(&pool["name"]), text(&pool["rollout"]["id"])).await;
        true
    }

    async fn edit_and_approve(&mut self, team: usize) {
        self.settle().await;
        self.wishes.teams[team].edited ^= true;
        let (s, pool) = (&self.trial.s, self.wishes.pool_name(team));
        let plan = s.kfs("plan -o json -f -").stdin(s.stack().manifest(self.wishes.spec()).to_string()).await.json();
        let forecast = items(&plan["pools"]).iter().find(|forecast| forecast["name"] == pool);
        if let Some(id) = forecast.and_then(|forecast| forecast["rollouts"][0]["id"].as_str()) {
            self.give_approval(&pool, id).await;
        }
    }

    /// Returns as soon as the rollout has begun.
    async fn give_approval(&mut self, pool: &str, id: &str) {
        let is_new = self.wishes.ever_approved.insert(id.into());
        assert!(is_new, "{id} was used before, and is offered again");
        self.wishes.approvals.insert(id.into());
        (self.trial.may_go, self.approved) = (self.trial.s.claims(pool).await, pool.into());
        let approvals_used = async |s: &Scenario| {
            let live = s.find("nodepool", pool).await?;
            let record = text(&live["metadata"]["annotations"]["karpenterfargate.dev/rollout"]);
            serde_json::from_str::<Value>(record).ok()?["counter"].as_u64()
        };
        let before = approvals_used(&self.trial.s).await;
        self.apply().await;
        self.trial.until("the rollout has begun", async |s| approvals_used(s).await != before).await;
    }

    /// Drift that arrives during an approved rollout is outside the promise, so those are ended first.
    async fn publish_ami(&mut self) {
        let status = self.settle().await;
        for pool in items(&status["nodePools"]) {
            if pool["rollout"]["state"] != "Pending" {
                self.wishes.approvals.remove(text(&pool["rollout"]["id"]));
            }
        }
        self.apply().await;
        self.settle().await;
        self.trial.s.karpenter.publish_ami();
        self.trial
            .until("every node has drifted", async |s| s.list("nodeclaim", "").await.iter().all(is_drifted))
            .await;
    }

    /// With a yes to everything, the cluster becomes just what the spec says.
    async fn finish(&mut self) {
        for approvals in 0.. {
            assert!(approvals < 10, "approvals are asked for without end");
            if !self.approve(0).await {
                break;
            }
        }
        for claim in self.trial.s.list("nodeclaim", "").await {
            let is_current = self.wishes.is_met_by(&claim) && !is_drifted(&claim);
            assert!(is_current, "{} is out of date: {claim}", name(&claim));
        }
        let pools = self.trial.s.list("nodepool", "").await;
        assert_eq!(
            pools.iter().map(name).collect::<BTreeSet<_>>(),
            [0, 1].map(|team| self.wishes.pool_name(team)).into()
        );
    }
}

//! A bad release stops at its canary. The rest of the pool, and the pool that comes after it, stay as they are.

use kfs_e2e::NodesWith;
use kfs_e2e::harness::{Scenario, text};
use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn a_good_release_reaches_the_later_pool_once_the_first_has_finished() {
    let release = Release::waiting().await;
    release.approve("0s").await;
    finish(&release.s, &["web", "later"]).await;
    release.s.wait_releases("later", &[(&release.new, 1)]).await;
    let pools = Vec::from_iter(release.s.karpenter.terminations().into_iter().map(|gone| gone.pool));
    assert_eq!(pools, ["web", "web", "web", "later"]);
}

#[tokio::test]
async fn a_node_that_never_joins_stops_the_rollout() {
    let release = Release::waiting().await;
    release.s.kubelet.keep_from_joining(NodesWith::release(&release.new));
    release.approve("3s").await;
    release.s.wait_releases("web", &[(&release.old, 3), (&release.new, 1)]).await;
    release.time_out().await;
    release.assert_stopped("has not joined the cluster", 0).await;
}

#[tokio::test]
async fn a_daemon_set_that_crashes_on_the_canary_stops_the_rollout() {
    let release = Release::waiting().await;
    release.s.run_daemon_set("agent").await;
    release.crash("agent", "DaemonSet default/agent on node").await;
}

#[tokio::test]
async fn a_workload_that_crashes_on_the_canary_stops_the_rollout() {
    Release::waiting().await.crash("web", "Deployment default/web has 2 ready pod(s), and had 3").await;
}

#[tokio::test]
async fn an_alarm_stops_the_rollout_until_its_retry_is_approved() {
    let release = Release::waiting().await;
    let s = &release.s;
    s.create_alarm("errors").await;
    set_strategy(s, json!({"alarms": ["errors"]})).await;
    release.approve("1h").await;
    wait_soaking(s, "web", 1).await;
    s.set_alarm("errors", "ALARM").await;
    s.stack().wait_rollout("web", "Failed").await;
    s.set_alarm("errors", "OK").await;
    set_strategy(s, json!({"soak": "0s"})).await;
    let rollout = release.assert_stopped("alarm errors is in ALARM", 1).await;

    approve(s, text(&rollout["retryId"])).await;
    s.wait_releases("web", &[(&release.new, 3)]).await;
}

/// A release that the three nodes of `web` wait for, and after them the one of `later`.
struct Release {
    s: Scenario,
    old: String,
    new: String,
}

impl Release {
    async fn waiting() -> Self {
        let s = start(spec(web_then_later(), json!({})), &[("web", 3), ("later", 1)]).await;
        let (old, new) = drift(&s).await;
        Self { s, old, new }
    }

    async fn approve(&self, soak: &str) {
        set_strategy(&self.s, json!({"soak": soak})).await;
        approve_pool(&self.s, "later").await;
        approve_pool(&self.s, "web").await;
    }

    async fn time_out(&self) {
        set_strategy(&self.s, json!({"timeout": "5s"})).await;
    }

    /// The soak is so short that only the check of health keeps the next step from beginning.
    async fn crash(&self, app: &str, evidence: &str) {
        self.s.kubelet.crash_pods(app, NodesWith::release(&self.new));
        self.approve("3s").await;
        wait_rollout(&self.s, "web", "waiting for the pod", |it| text(&it["message"]).contains("CrashLoopBackOff"))
            .await;
        self.time_out().await;
        self.assert_stopped(evidence, 1).await;
    }

    /// Returns the rollout that has failed.
    async fn assert_stopped(&self, evidence: &str, gone: usize) -> Value {
        let Self { s, old, new } = self;
        let stall = s.stack().wait_condition("Stalled", "True", "RolloutFailed", evidence).await;
        assert!(text(&stall["message"]).contains("has failed at step 1 of 2"), "{stall}");
        let waiting = s.stack().wait_rollout("later", "Queued").await;
        assert!(text(&waiting["message"]).contains("after pool web, whose rollout has failed"), "{waiting}");
        wait_no_fence(s).await;
        assert!(is_held(s, "web").await && is_held(s, "later").await);
        assert_gone(s, gone).await;
        assert_eq!(s.releases("web").await, [(old.clone(), 3 - gone), (new.clone(), 1)].into());
        assert_eq!(s.releases("later").await, [(old.clone(), 1)].into());
        assert_eq!(outcomes(s, "web").await, ["Failed"]);
        s.stack().wait_rollout("web", "Failed").await
    }
}

//! A scenario in which the operator may be struck after any write. Its writes go on only during a wait here.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kfs_e2e::aws::Delays;
use kfs_e2e::harness::{self, Check, Install, Operator, Scenario, Write, Writes, condition, name, text};
use serde_json::{Value, json};

const LOOK_EVERY: Duration = Duration::from_millis(300);
/// No wait needs nearly so many. An operator that gets there is going round in circles.
const MOST_WRITES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blow {
    /// The operator dies without the answer, and starts again.
    Kill,
    RestartApiServer,
    WipeStatus,
    /// The leader stops dead and a second replica takes over. It wakes once the stack has settled.
    Freeze,
}

/// What follows a write, if anything.
type Plan = Box<dyn FnMut(&str) -> Option<Blow>>;

pub struct Trial {
    pub s: Scenario,
    /// The UIDs of the NodeClaims that may go. The loss of any other fails the trial at once.
    pub may_go: BTreeSet<String>,
    leader: Arc<Operator>,
    frozen: Option<Arc<Operator>>,
    writes: Writes,
    plan: Plan,
    seen: Vec<String>,
    blows: Vec<Blow>,
    terminations_judged: usize,
}

impl Trial {
    pub async fn start(plan: impl FnMut(&str) -> Option<Blow> + 'static) -> Self {
        let s = Scenario::start().await;
        // Long enough for a restarted operator to find a profile half made.
        s.aws.set_delays(Delays {
            profile_create: Duration::from_secs(1),
            profile_delete: Duration::from_secs(1),
            ..Delays::default()
        });
        Self {
            writes: s.hold_writes().await,
            leader: s.operator(),
            s,
            may_go: BTreeSet::new(),
            frozen: None,
            plan: Box::new(plan),
            seen: Vec::new(),
            blows: Vec::new(),
            terminations_judged: 0,
        }
    }

    pub fn dealt(&self, blow: Blow) -> usize {
        self.blows.iter().filter(|dealt| **dealt == blow).count()
    }

    pub fn writes_seen(&self) -> usize {
        self.seen.len()
    }

    /// Lets the operator work, under the plan's blows, until `check` succeeds.
    pub async fn until<C: Check>(&mut self, what: &str, check: impl AsyncFn(&Scenario) -> C) -> C::Found {
        let (first, mut progressed) = (self.seen.len(), Instant::now());
        loop {
            let found = check(&self.s).await.found();
            self.check_safety().await;
            let last = match found {
                Ok(found) => return found,
                Err(last) => last,
            };
            let writes = &self.seen[first..];
            assert!(
                writes.len() < MOST_WRITES && progressed.elapsed() < harness::timeout(),
                "gave up waiting until {what}{last}; the writes meanwhile: {writes:#?}"
            );
            let look = tokio::time::Instant::now() + LOOK_EVERY;
            while let Ok(Some(write)) = tokio::time::timeout_at(look, self.writes.next()).await {
                self.follow(write).await;
                progressed = Instant::now();
            }
            // As a kubelet would. A replica that could not renew its lease is right to exit.
            if self.leader.pid().is_none() {
                let log = self.leader.log();
                assert!(log.lines().last().is_some_and(|line| line.contains("LeaseLost")), "the operator has exited");
                self.leader.start().await;
            }
        }
    }

    /// Waits until the stack is Ready by itself and a whole pass then changes nothing. Returns the status.
    pub async fn settle(&mut self) -> Value {
        for _ in 0..20 {
            self.until("the stack is Ready", async |s| is_ready(&s.stack().get().await)).await;
            let (first, token) = (self.seen.len(), jiff::Timestamp::now().to_string());
            let request = "reconcile.fluxcd.io/requestedAt";
            self.s.stack().annotate(request, &token).await;
            let mut stack = self
                .until("a requested pass has run", async |s| {
                    Some(s.stack().get().await).filter(|stack| stack["status"]["lastHandledReconcileAt"] == token)
                })
                .await;
            let mut writes = self.seen[first..].iter();
            if is_ready(&stack) && writes.all(|write| write.ends_with("/status")) {
                self.wake_frozen().await;
                return stack["status"].take();
            }
        }
        panic!("the stack does not settle: {:#?}", self.seen);
    }

    pub async fn crash(&mut self) {
        self.leader.kill();
        // Stages run together, so other writes may be waiting for their answers too.
        let unanswered = self.writes.already_made().into_iter();
        self.seen.extend(unanswered.map(|write| write.what));
        self.leader.start().await;
    }

    async fn follow(&mut self, write: Write) {
        self.seen.push(write.what.clone());
        let Some(blow) = (self.plan)(&write.what) else {
            return;
        };
        println!("{blow:?} after {}", write.what);
        self.blows.push(blow);
        match blow {
            Blow::Kill => self.crash().await,
            Blow::RestartApiServer => self.s.control_plane.restart_api_server().await.unwrap(),
            Blow::WipeStatus => {
                if self.s.find("kfs", "default").await.is_some() {
                    self.s.patch_status("kfs", "default", json!(null)).await;
                }
            }
            Blow::Freeze => {
                self.leader.freeze();
                let successor = self.s.start_replica(&Install::default()).await;
                self.s.hold_writes_of(&successor, &self.writes).await;
                self.frozen = Some(std::mem::replace(&mut self.leader, successor));
            }
        }
    }

    /// Its successor is frozen meanwhile, so that any write is the old leader's.
    async fn wake_frozen(&mut self) {
        let Some(old) = self.frozen.take() else {
            return;
        };
        self.leader.freeze();
        self.until("the API server answers", async |s| s.find("namespace", "default").await).await;
        let (audit, aws, woken) = (self.s.audit.mark(), self.s.aws.mark(), jiff::Timestamp::now());
        old.resume();
        self.until("the old leader exits", async |_| old.pid().is_none()).await;
        assert!(old.log().contains("LeaseLost"), "{}", old.log());
        let mut writes = self.s.audit.writes_since(audit, old.user()).unwrap();
        writes.retain(|write| write.received > woken);
        assert_eq!(writes, []);
        let writes = self.s.aws.product_writes_since(aws);
        assert!(writes.is_empty(), "{writes:#?}");
        self.leader.resume();
    }

    async fn check_safety(&mut self) {
        let terminations = self.s.karpenter.terminations();
        for gone in &terminations[self.terminations_judged..] {
            assert!(self.may_go.contains(&gone.uid), "nobody agreed to {gone:?}");
        }
        self.terminations_judged = terminations.len();
        // Every fault here passes by itself, so none may be reported as needing a person.
        for stack in self.s.list("kfs", "").await {
            let stalled = condition(&stack, "Stalled");
            assert!(stalled["status"] != "True", "{} stalled: {}", name(&stack), text(&stalled["message"]));
        }
    }
}

fn is_ready(stack: &Value) -> bool {
    let ready = condition(stack, "Ready");
    ready["status"] == "True" && ready["observedGeneration"] == stack["metadata"]["generation"]
}

/// The NodeClaims, once none is being launched, replaced or removed, and every pod runs.
pub async fn claims_at_rest(s: &Scenario) -> Option<Vec<Value>> {
    let is_staying = |object: &Value| object["metadata"]["deletionTimestamp"].is_null();
    let runs = |pod: &Value| is_staying(pod) && condition(pod, "Ready")["status"] == "True";
    let is_whole = |deployment: &Value| deployment["status"]["readyReplicas"] == deployment["spec"]["replicas"];
    let rests = |claim: &Value| !is_going(claim) && condition(claim, "Initialized")["status"] == "True";
    let apps_run = s.list("deployment", "").await.iter().all(is_whole) && s.list("pod", "").await.iter().all(runs);
    Some(s.list("nodeclaim", "").await).filter(|claims| apps_run && claims.iter().all(rests))
}

pub fn is_drifted(claim: &Value) -> bool {
    condition(claim, "Drifted")["status"] == "True"
}

/// Karpenter has picked the claim, and would not call that off.
pub fn is_going(claim: &Value) -> bool {
    !claim["metadata"]["deletionTimestamp"].is_null() || !condition(claim, "DisruptionReason").is_null()
}

//! The long-running operator: one loop that runs a pass whenever something may have changed.

mod events;
mod leader;
mod metrics;
mod schedule;
mod server;
pub mod status;
mod watches;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

pub use leader::Election;

use self::events::Events;
use self::metrics::Metrics;
use self::schedule::{Outcome, Schedule};
use self::server::Health;
use self::watches::Watches;
use crate::api::{StackStatus, marks};
use crate::cluster::{self, claims, stacks};
use crate::model::kinds::{CRD, STACK};
use crate::model::{Object, Problem, Reason, Result};
use crate::reconcile::{self, Env, Mode, Report};
use crate::write_deadline::WriteDeadline;

const PASS_DEADLINE: Duration = Duration::from_secs(120);
/// How long a pass may go on after SIGTERM. Cutting it short is safe, only untidy.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

pub struct Options {
    pub resync: Duration,
    pub listen: Option<SocketAddr>,
    pub election: Option<Election>,
}

/// Runs until it is told to stop, or fails when it loses the lease.
pub async fn run(options: Options) -> Result<()> {
    let cannot_start =
        |error: std::io::Error| Problem::waiting(Reason::CannotStart, format!("cannot handle signals: {error}"));
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
    let mut stopped = std::pin::pin!(async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    });

    let write_deadline = WriteDeadline::default();
    let env = Env::connect(write_deadline.clone()).await?;
    let (metrics, health) = (Arc::new(Metrics::new(&env.aws.calls)), Arc::new(Health::default()));
    if let Some(address) = options.listen {
        server::start(address, metrics.clone(), health.clone()).await?;
    }
    if env.kube.get(&CRD.named(&STACK.crd_name())).await?.is_none() {
        tracing::warn!(
            "the KarpenterFargateStack CRD is not installed; run `kfs crd | kubectl apply --server-side -f -`"
        );
    }
    health.set_ready();

    let mut lease = None;
    if let Some(election) = options.election {
        lease = tokio::select! {
            won = leader::win(&env.kube, election, write_deadline.clone()) => Some(won?),
            () = &mut stopped => return Ok(()),
        };
    }
    metrics.leader.set(1);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), region = env.aws.region, "started");

    let mut controller = Controller {
        watches: Watches::start(&env.kube.client),
        schedule: Schedule::new(options.resync),
        events: Events::new(&env.kube.client, write_deadline),
        env,
        metrics,
    };
    let work = async {
        loop {
            tokio::select! {
                () = controller.schedule.next(&controller.watches) => {}
                () = &mut stopped => return,
            }
            let _busy = health.pass_running(PASS_DEADLINE * 3);
            let mut pass = Box::pin(controller.reconcile());
            tokio::select! {
                () = &mut pass => {}
                () = &mut stopped => return drop(tokio::time::timeout(SHUTDOWN_GRACE, pass).await),
            }
        }
    };
    let Some(lease) = lease else {
        work.await;
        return Ok(());
    };
    tokio::select! {
        () = work => {}
        problem = lease.lost() => return Err(problem),
    }
    lease.release().await;
    Ok(())
}

struct Controller {
    env: Env,
    watches: Watches,
    schedule: Schedule,
    events: Events,
    metrics: Arc<Metrics>,
}

impl Controller {
    async fn reconcile(&mut self) {
        let started = Instant::now();
        let outcome = self.all_stacks().await.unwrap_or_else(|problem| {
            tracing::warn!("{problem}");
            Outcome::Waiting
        });
        self.metrics.pass(outcome, started.elapsed());
        self.schedule.finished(outcome, started);
    }

    async fn all_stacks(&mut self) -> Result<Outcome> {
        let stacks = stacks::all(&self.env.kube).await?;
        let Some(stack) = stacks::in_charge(&stacks) else {
            self.metrics.observe("", &StackStatus::default());
            return Ok(Outcome::Settled);
        };
        let request =
            (stack.uid().into(), stack.generation(), stack.annotation(marks::RECONCILE_REQUEST).map(Into::into));
        if self.schedule.should_reread_aws(request) {
            self.env.aws.cache.expire();
        }
        let claims = match self.watches.claims() {
            Some(watched) => watched,
            None => claims::all(&self.env.kube).await?,
        };
        let pass =
            tokio::time::timeout(PASS_DEADLINE, Box::pin(reconcile::run(&self.env, stack, &claims, Mode::Write))).await;
        let report = pass.unwrap_or_else(|_| {
            Report::stopped_by(Problem::waiting(Reason::PassTimedOut, "a pass ran out of time, and another follows"))
        });

        let status = self.publish(stack, &report).await;
        for other in stacks.iter().filter(|other| other.uid() != stack.uid() && !other.is_deleting()) {
            self.publish(other, &Report::stopped_by(stacks::second_stack(stack.name()))).await?;
        }
        self.metrics.observe(stack.name(), &status?);
        Ok(match () {
            () if !report.done.is_empty() || report.released => Outcome::Changed,
            () if report.problems.iter().any(|(_, problem)| !problem.is_stalled()) => Outcome::Waiting,
            () if report.poll || self.env.aws.cache.is_behind() => Outcome::Polling,
            () if !report.problems.is_empty() => Outcome::Stalled,
            () => Outcome::Settled,
        })
    }

    /// Writes the status once a pass, and only if it has changed.
    async fn publish(&mut self, stack: &Object, report: &Report) -> Result<StackStatus> {
        let before = StackStatus::deserialize(&stack["status"]).unwrap_or_default();
        let after = status::of(stack, &before, report, jiff::Timestamp::now());
        // What is written to a settled stack whose spec has not changed, someone else has broken.
        let repairing = status::is_true(&before, "Ready") && before.observed_generation == stack.generation();
        self.metrics.changes(&report.done, repairing);
        // Losing a race for an object is mended by the next pass, and should not cost the stack its Ready.
        if repairing
            && !report.problems.is_empty()
            && report.problems.iter().all(|(_, problem)| problem.reason == Reason::Outdated)
        {
            self.events.publish(stack, report, repairing, &before, &before).await;
            return Ok(before);
        }
        self.events.publish(stack, report, repairing, &before, &after).await;
        if report.released || after == before || !(status::is_news(&before, &after) || self.schedule.may_write_counts())
        {
            return Ok(after);
        }
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": stack.uid()},
            {"op": "add", "path": "/status", "value": after},
        ]);
        let written = self.env.kube.patch_status(&STACK.named(stack.name()), &patch).await;
        written.map_err(|error| cluster::problem(&format!("write the status of {}", stack.name()), &error))?;
        Ok(after)
    }
}

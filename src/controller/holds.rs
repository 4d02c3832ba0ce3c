//! The loop that keeps the holds. It is driven by watches, and never queues behind AWS or a pass.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::time::sleep;

use super::watches::Watches;
use crate::model::Change;
use crate::reconcile::{self, Env, Held};

/// A pass writes pools in bursts, and NodeClaims change all the time. Only an edit of the stack is never kept waiting.
const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const AFTER_FAILURE: Duration = Duration::from_secs(1);
/// In case a watch has missed something.
const AT_THE_LATEST: Duration = Duration::from_secs(60);
/// Changes that wait for a pass to publish them. The log has them all.
const MOST_KEPT: usize = 1000;

pub struct HoldLoop<'a> {
    env: &'a Env,
    watches: &'a Watches,
    has_looked: Cell<bool>,
    done: RefCell<Vec<Change>>,
}

impl<'a> HoldLoop<'a> {
    pub fn new(env: &'a Env, watches: &'a Watches) -> Self {
        Self { env, watches, has_looked: Cell::new(false), done: RefCell::default() }
    }

    pub async fn run(&self) {
        loop {
            let started = Instant::now();
            let held = self.look().await;
            let pause = (started.elapsed() * 5).clamp(PAUSE, LONGEST_PAUSE);
            let timer = match &held {
                Some(held) if held.report.problems.is_empty() => held.wake_at.map_or(AT_THE_LATEST, until),
                _ => AFTER_FAILURE,
            };
            let other_news = async {
                sleep(pause).await;
                tokio::select! {
                    () = self.watches.pool_edits.notified() => {}
                    () = self.watches.claim_changes.notified(), if held.is_some_and(|held| held.follows_claims) => {}
                    () = sleep(timer) => {}
                }
            };
            tokio::select! {
                () = self.watches.stack_edits.notified() => {}
                () = other_news => {}
            }
        }
    }

    /// Its problems are left for a pass to meet again and report.
    pub async fn look(&self) -> Option<Held> {
        let look = async {
            let claims = self.watches.claims(&self.env.kube).await?;
            Box::pin(reconcile::hold(self.env, &claims, !self.has_looked.get())).await
        };
        let mut held =
            look.await.inspect_err(|problem| tracing::warn!("the holds were not checked: {problem}")).ok()?;
        self.has_looked.set(true);
        let mut done = self.done.borrow_mut();
        done.append(&mut held.report.done);
        done.truncate(MOST_KEPT);
        Some(held)
    }

    pub fn take_done(&self) -> Vec<Change> {
        self.done.take()
    }
}

fn until(moment: Timestamp) -> Duration {
    Duration::try_from(moment.duration_since(Timestamp::now())).unwrap_or_default().min(AT_THE_LATEST)
}

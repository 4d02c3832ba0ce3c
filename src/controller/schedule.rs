//! When the next pass runs, and when it reads AWS afresh.

use std::time::{Duration, Instant};

use tokio::time::sleep_until;

use super::watches::Watches;

const SOONEST: Duration = Duration::from_millis(20);
/// Busy NodeClaims and statuses cause a pass no more often than this.
const CHURN_PAUSE: Duration = Duration::from_secs(1);
const COUNTS_PAUSE: Duration = Duration::from_secs(5);
/// How often AWS is read while something is wrong, in case it has been put right there.
const TROUBLE_RESYNC: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Settled,
    Changed,
    Waiting,
    /// Ready, with a rollout or a reread under way.
    Polling,
    Stalled,
}

/// The stack's UID, generation and reconcile request. A change in any has AWS read again.
type Request = (String, i64, Option<String>);

pub struct Schedule {
    resync: Duration,
    request: Option<Request>,
    outcome: Outcome,
    finished: Instant,
    took: Duration,
    read_aws: Instant,
    /// Spreads the resyncs of an account's clusters, which share IAM's rate limit.
    jitter: f64,
    progressed: Instant,
    passes_that_wrote: u32,
    wrote_counts: Option<Instant>,
    counts_held_back: bool,
}

impl Schedule {
    pub fn new(resync: Duration) -> Self {
        let now = Instant::now();
        Self {
            resync,
            request: None,
            outcome: Outcome::Changed,
            finished: now,
            took: Duration::ZERO,
            read_aws: now,
            jitter: 1.0,
            progressed: now,
            passes_that_wrote: 0,
            wrote_counts: None,
            counts_held_back: false,
        }
    }

    fn resync_due(&self) -> Instant {
        let in_trouble = matches!(self.outcome, Outcome::Waiting | Outcome::Stalled | Outcome::Changed);
        self.read_aws + if in_trouble { self.resync.min(TROUBLE_RESYNC) } else { self.resync }.mul_f64(self.jitter)
    }

    pub fn should_reread_aws(&mut self, request: Request) -> bool {
        let is_new = self.request.as_ref() != Some(&request);
        let now = Instant::now();
        if is_new {
            (self.request, self.progressed, self.passes_that_wrote) = (Some(request), now, 0);
        }
        let due = is_new || now >= self.resync_due();
        if due {
            (self.read_aws, self.jitter) = (now, 1.0 - fastrand::f64() / 10.0);
        }
        due
    }

    /// Counts that change with every node are written at most once in five seconds.
    pub fn may_write_counts(&mut self) -> bool {
        self.counts_held_back = self.wrote_counts.is_some_and(|last| last.elapsed() < COUNTS_PAUSE);
        if !self.counts_held_back {
            self.wrote_counts = Some(Instant::now());
        }
        !self.counts_held_back
    }

    pub fn finished(&mut self, outcome: Outcome, started: Instant) {
        let now = Instant::now();
        if outcome == Outcome::Changed || matches!(self.outcome, Outcome::Settled | Outcome::Stalled) {
            self.progressed = now;
        }
        self.passes_that_wrote = if outcome == Outcome::Changed { self.passes_that_wrote.saturating_add(1) } else { 0 };
        (self.outcome, self.finished, self.took) = (outcome, now, now - started);
    }

    /// Waits until a pass is due.
    pub async fn next(&mut self, watches: &Watches) {
        // Writing in every pass means a fight with someone else, which going faster would not win.
        let pause = SOONEST * (1 << self.passes_that_wrote.saturating_sub(10).min(8));
        // The longer something has taken, the less a moment more matters.
        let poll = (self.progressed.elapsed() / 20).clamp(Duration::from_millis(200), Duration::from_secs(10));
        let mut timer = match self.outcome {
            Outcome::Changed => self.finished,
            Outcome::Waiting => self.finished + poll.max(self.took),
            Outcome::Polling => self.finished + poll.max(CHURN_PAUSE),
            Outcome::Settled | Outcome::Stalled if self.resync_due() > self.finished => self.resync_due(),
            // There was no stack to read AWS for.
            Outcome::Settled | Outcome::Stalled => self.finished + self.resync.min(TROUBLE_RESYNC),
        };
        if let Some(last) = self.wrote_counts.filter(|_| std::mem::take(&mut self.counts_held_back)) {
            timer = timer.min(last + COUNTS_PAUSE);
        }
        let churn_pause = if self.outcome == Outcome::Waiting { poll.min(CHURN_PAUSE) } else { CHURN_PAUSE };
        let churn = async {
            sleep_until((self.finished + churn_pause.max(self.took)).into()).await;
            watches.churn.notified().await;
        };
        tokio::select! {
            () = sleep_until(timer.into()) => {}
            () = watches.edits.notified() => {}
            () = churn => {}
        }
        sleep_until((self.finished + pause).into()).await;
        watches.mark_seen();
    }
}

//! The time that a step has had towards its timeout.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Clock {
    Since(Timestamp),
    /// With the seconds that it has run.
    Stopped(i64),
}

impl Default for Clock {
    fn default() -> Self {
        Self::Stopped(0)
    }
}

impl Clock {
    /// Lets it run, and returns for how long it has.
    pub fn run(&mut self, now: Timestamp) -> SignedDuration {
        let elapsed = self.elapsed(now);
        *self = Self::Since(now.saturating_sub(elapsed).unwrap_or(now));
        elapsed
    }

    pub fn stop(&mut self, at: Timestamp) {
        *self = Self::Stopped(self.elapsed(at).as_secs().max(0));
    }

    pub fn elapsed(self, now: Timestamp) -> SignedDuration {
        match self {
            Self::Since(start) => now.duration_since(start),
            Self::Stopped(seconds) => SignedDuration::from_secs(seconds),
        }
    }

    /// `None` while it is stopped.
    pub fn reaches(self, time: SignedDuration) -> Option<Timestamp> {
        match self {
            Self::Since(start) => start.saturating_add(time).ok(),
            Self::Stopped(_) => None,
        }
    }
}

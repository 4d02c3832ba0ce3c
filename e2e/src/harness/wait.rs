//! Waiting for a condition, never for a length of time.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// Seconds after which a wait fails, unless `KFS_TEST_TIMEOUT` says otherwise. A loaded machine must fit in it.
const TIMEOUT: u64 = 180;

/// What a check may return: `bool`, `Option` or `Result`. The last error appears in the failure.
pub trait Check {
    type Found;
    fn found(self) -> Result<Self::Found, String>;
}

impl Check for bool {
    type Found = ();
    fn found(self) -> Result<(), String> {
        self.then_some(()).found()
    }
}

impl<T> Check for Option<T> {
    type Found = T;
    fn found(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Display> Check for Result<T, E> {
    type Found = T;
    fn found(self) -> Result<T, String> {
        self.map_err(|error| format!("; last seen: {error:#}"))
    }
}

/// Repeats `check` until it succeeds, and returns what it found. `what` completes "timed out waiting until".
pub async fn eventually<C: Check>(what: &str, mut check: impl AsyncFnMut() -> C) -> C::Found {
    let started = Instant::now();
    let mut pause = Duration::from_millis(50);
    loop {
        match check().await.found() {
            Ok(found) => return found,
            Err(last) => assert!(started.elapsed() < timeout(), "timed out waiting until {what}{last}"),
        }
        tokio::time::sleep(pause).await;
        pause = pause.mul_f32(1.3).min(Duration::from_millis(400));
    }
}

pub fn timeout() -> Duration {
    let seconds = std::env::var("KFS_TEST_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
    Duration::from_secs(seconds.unwrap_or(TIMEOUT))
}

//! The time that an operation takes.

use std::time::{Duration, Instant};

use crate::aws::{Aws, Delays};

/// Waits out a delay, which a test may change meanwhile.
pub async fn wait(aws: &Aws, delay: fn(&Delays) -> Duration) {
    let start = Instant::now();
    loop {
        let left = delay(&aws.state().delays).saturating_sub(start.elapsed());
        if left.is_zero() {
            return;
        }
        tokio::time::sleep(left.min(Duration::from_millis(50))).await;
    }
}

//! Taking times and sizes.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kfs_e2e::harness::{self, Scenario};

/// Looks far more often than a scenario's waits do, as the moment matters here.
pub async fn until(what: &str, holds: impl AsyncFn() -> bool) -> Result<()> {
    let started = Instant::now();
    while !holds().await {
        ensure!(started.elapsed() < harness::timeout() * 2, "timed out waiting until {what}");
        tokio::time::sleep((started.elapsed() / 200).max(Duration::from_millis(10))).await;
    }
    Ok(())
}

pub fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// The operator's largest resident set so far, in MiB.
pub fn peak_memory(s: &Scenario) -> Result<f64> {
    let pid = s.operator().pid().context("the operator has stopped")?;
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
    let kibibytes: f64 = words.nth(1).context("Linux reports no VmHWM")?.parse()?;
    Ok(kibibytes / 1024.0)
}

//! Parsers for the flags that commands share.

use std::time::Duration;

use jiff::SignedDuration;

pub fn cluster_name(text: &str) -> Result<String, String> {
    match (1..=100).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        true => Ok(text.into()),
        false => Err("give the name, not the ARN: up to 100 letters, digits, - and _".into()),
    }
}

pub fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_hours(24);
    let duration = text.parse::<SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    duration
        .filter(|duration| allowed.contains(duration))
        .ok_or_else(|| "give a duration from 100ms to 24h, such as 30s or 5m".into())
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(365 * 24);
    let duration = text.parse::<SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    duration
        .filter(|duration| allowed.contains(duration))
        .ok_or_else(|| "give a duration from 1s to 8760h, such as 90m".into())
}

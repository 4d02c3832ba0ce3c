//! The words for how far a rollout has come, which the status, events and commands share.

use crate::api::{RolloutState, RolloutStatus};

/// `3 of 8`, once it has started.
pub fn count(rollout: &RolloutStatus) -> Option<String> {
    rollout.replaced.map(|replaced| format!("{replaced} of {}", replaced.saturating_add(rollout.nodes)))
}

/// `step 2 of 3`, if there are several.
pub fn step(rollout: &RolloutStatus) -> Option<String> {
    rollout
        .step
        .zip(rollout.steps)
        .filter(|(_, steps)| *steps > 1)
        .map(|(step, steps)| format!("step {step} of {steps}"))
}

/// `soaking, 3 of 8`
pub fn brief(rollout: &RolloutStatus) -> String {
    Vec::from_iter([rollout.state.to_string().to_lowercase()].into_iter().chain(count(rollout))).join(", ")
}

/// `soaking, 3 of 8, step 2 of 3: ` and what it waits for.
pub fn in_full(rollout: &RolloutStatus) -> String {
    let mut words = brief(rollout);
    // The message of a failure names its step.
    words.extend(step(rollout).filter(|_| rollout.state != RolloutState::Failed).map(|step| format!(", {step}")));
    words.extend(rollout.message.iter().map(|message| format!(": {}", message.trim_end_matches('.'))));
    words
}

/// A sentence with all that is known, the fix included.
pub fn sentence(pool: &str, rollout: &RolloutStatus) -> String {
    let mut words = format!("Rollout {} of pool {pool} is {}.", rollout.id, in_full(rollout));
    words.extend(rollout.fix.iter().map(|fix| format!(" Fix: {fix}.")));
    words
}

//! A mistake is refused at apply, or stalls the stack with its field, cause and fix, and loses nothing.

mod mistakes;
mod ownership;
mod schema;

use kfs_e2e::harness::{Scenario, condition};
use serde_json::{Value, json};

/// Applies the spec, and checks that the stall says each of these things.
async fn stalls(s: &Scenario, spec: Value, parts: &[&str]) {
    let message = s.stack().apply(spec).await.wait_stalled(parts[0]).await;
    for part in parts.iter().chain(&["Fix: "]) {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
    let stack = s.stack().get().await;
    assert_eq!(
        (&condition(&stack, "Ready")["status"], condition(&stack, "Reconciling")),
        (&json!("False"), &Value::Null)
    );
}

//! Stacks with many pools.

use kfs_e2e::harness::{Scenario, name};
use serde_json::{Value, json};

/// The most that a stack may have.
pub const MANY_POOLS: usize = 100;

/// The spec of a stack with the pool `default` and as many others as make `count`.
pub fn spec_with_pools(count: usize) -> Value {
    let pools: Vec<_> = (0..count).map(|index| json!({"name": pool_name(index)})).collect();
    json!({"nodePools": pools})
}

pub fn pool_name(index: usize) -> String {
    if index == 0 { "default".into() } else { format!("pool-{index}") }
}

/// As the stopped Karpenter would. The operator would otherwise keep polling, and an edit would queue behind that.
pub async fn acknowledge_pools(s: &Scenario) {
    for pool in s.list("nodepool", "").await {
        let mut conditions = pool["status"]["conditions"].clone();
        for condition in conditions.as_array_mut().into_iter().flatten() {
            condition["observedGeneration"] = pool["metadata"]["generation"].clone();
        }
        s.patch_status("nodepool", &name(&pool), json!({"conditions": conditions})).await;
    }
}

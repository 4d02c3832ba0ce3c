//! Stacks with many pools.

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

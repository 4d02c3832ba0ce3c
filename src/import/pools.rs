//! Adds a pool to an import as its author wrote it.

use serde_json::Value;

use crate::api::{RolloutMode, marks};
use crate::desired::import::Import;
use crate::model::Object;
use crate::rollout::{Record, own_spec};

/// On a pool that a stack has managed, the holds are kfs's, and their absence was a choice.
pub fn add_pool(import: &mut Import, pool: &Value) {
    let (mut pool, mut mode) = (Object(pool.clone()), RolloutMode::Manual);
    if pool.annotation(marks::ROLLOUT).is_some() {
        if !Record::holds_of(&pool).drift && Record::stored(&pool).is_none_or(|record| record.running.is_none()) {
            mode = RolloutMode::Automatic;
        }
        pool.0["spec"] = own_spec(&pool);
    }
    import.add_pool(&pool, mode);
}

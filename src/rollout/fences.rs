//! The marks on Nodes that keep a staged rollout to its step.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::consent::Consent;
use super::decide::Outlook;
use super::timer;
use crate::api::marks;
use crate::model::Object;
use crate::model::observed::{DO_NOT_DISRUPT, Node};

/// One write to a Node. It must be made only if the Node is still as it was read.
#[derive(Clone, Debug)]
pub struct Fencing {
    pub node: String,
    pub patch: Value,
    /// For taking a fence away.
    pub consent: Option<Consent>,
    /// It is safe because the pool is held, which Karpenter must have had time to see.
    pub rests_on_hold: bool,
}

/// What brings the fences to what has been decided. `pools` are as the API server has last returned them.
pub fn changes(outlook: &Outlook, pools: &[Object], nodes: &HashMap<String, Node>, now: Timestamp) -> Vec<Fencing> {
    let wanted: HashMap<&String, &String> =
        outlook.pools.iter().flat_map(|decision| decision.fenced.iter().map(|node| (node, &decision.pool))).collect();
    let change = |(name, node): (&String, &Node)| {
        let fencing = |patch, consent, rests_on_hold| Fencing { node: name.clone(), patch, consent, rests_on_hold };
        if let Some(pool) = wanted.get(name) {
            let patch = json!({"metadata": {"labels": {marks::FENCE: pool}, "annotations": {DO_NOT_DISRUPT: "true"}}});
            return (!node.is_kept).then(|| fencing(patch, None, false));
        }
        let fence = node.fence.as_ref()?;
        let (pool, decision) = (pools.iter().find(|pool| pool.name() == fence), outlook.of(fence));
        // With nobody to hold the pool, its fences stand until the lift has run out.
        let is_safe =
            pool.is_none_or(|pool| decision.map_or(!timer::is_open(pool.spec(), now), |it| it.is_in_effect(pool)));
        let mut patch = json!({"metadata": {"labels": {marks::FENCE: null}}});
        if !node.is_kept_by_user {
            patch["metadata"]["annotations"][DO_NOT_DISRUPT] = Value::Null;
        }
        is_safe.then(|| fencing(patch, Some(Consent::new()), !decision.is_some_and(|decision| decision.is_lifted)))
    };
    let mut changes = Vec::from_iter(nodes.iter().filter_map(change));
    changes.sort_by(|a, b| (a.consent.is_some(), &a.node).cmp(&(b.consent.is_some(), &b.node)));
    changes
}

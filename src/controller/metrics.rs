//! Prometheus metrics.

use std::sync::Mutex;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::schedule::Outcome;
use crate::api::{RolloutState, StackStatus};
use crate::aws::Calls;
use crate::model::Change;
use crate::sync::lock;

/// Label values here are Kubernetes names or fixed words, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    passes: Family<Labels, Counter>,
    pass_seconds: Histogram,
    changes: Family<Labels, Counter>,
    repairs: Family<Labels, Counter>,
    conditions: Family<Labels, Gauge>,
    nodes: Family<Labels, Gauge>,
    awaiting: Family<Labels, Gauge>,
    /// Keeps a scrape from seeing the stack's gauges half filled, which would reset alerts.
    refilling: Mutex<()>,
}

impl Metrics {
    pub fn new(calls: &Calls) -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("kfs"),
            leader: Gauge::default(),
            passes: Family::default(),
            pass_seconds: Histogram::new(exponential_buckets(0.025, 2.0, 13)),
            changes: Family::default(),
            repairs: Family::default(),
            conditions: Family::default(),
            nodes: Family::default(),
            awaiting: Family::default(),
            refilling: Mutex::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("leader", "1 on the replica that leads", metrics.leader.clone());
        registry.register("passes", "Passes, by outcome", metrics.passes.clone());
        registry.register("pass_duration_seconds", "How long a pass took", metrics.pass_seconds.clone());
        registry.register("aws_calls", "Attempts at AWS calls, by HTTP status", calls.counts.clone());
        registry.register("changes", "Changes made to AWS and the cluster", metrics.changes.clone());
        registry.register("repairs", "Changes that undid someone else's", metrics.repairs.clone());
        registry.register(
            "condition",
            "1 for each of the stack's conditions that is true, else 0",
            metrics.conditions.clone(),
        );
        registry.register("nodes", "NodeClaims of each pool", metrics.nodes.clone());
        registry.register(
            "nodes_awaiting_approval",
            "Nodes of each pool whose rollout is not approved",
            metrics.awaiting.clone(),
        );
        metrics
    }

    pub fn pass(&self, outcome: Outcome, took: Duration) {
        self.passes.get_or_create(&vec![("outcome", format!("{outcome:?}").to_lowercase())]).inc();
        self.pass_seconds.observe(took.as_secs_f64());
    }

    pub fn changes(&self, changes: &[Change], repairing: bool) {
        for change in changes {
            self.changes
                .get_or_create(&vec![("kind", change.kind.into()), ("verb", change.verb.as_str().into())])
                .inc();
            if repairing && change.is_repair() {
                self.repairs.get_or_create(&vec![("kind", change.kind.into())]).inc();
            }
        }
    }

    pub fn observe(&self, stack: &str, status: &StackStatus) {
        let labels = |name, value: &String| vec![("stack", stack.to_owned()), (name, value.clone())];
        let _refilling = lock(&self.refilling);
        for family in [&self.conditions, &self.nodes, &self.awaiting] {
            family.clear();
        }
        for condition in &status.conditions {
            self.conditions.get_or_create(&labels("type", &condition.type_)).set((condition.status == "True").into());
        }
        for pool in &status.node_pools {
            let pending = pool.rollout.as_ref().filter(|rollout| rollout.state == RolloutState::Pending);
            self.nodes.get_or_create(&labels("pool", &pool.name)).set(pool.nodes);
            self.awaiting.get_or_create(&labels("pool", &pool.name)).set(pending.map_or(0, |rollout| rollout.nodes));
        }
    }

    pub fn encode(&self) -> String {
        let _refilling = lock(&self.refilling);
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

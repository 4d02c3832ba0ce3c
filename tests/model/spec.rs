//! The few stacks that the model's user can write, and what each means for nodes.

use serde_json::{Value, json};

pub const POOLS: [&str; 2] = ["a", "b"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub listed: [bool; 2],
    /// Of pool a. Another one drifts its nodes.
    pub template: u8,
    /// Of pool a. It drifts nothing.
    pub has_high_limit: bool,
    /// Of the class that the pools share. Another one drifts all nodes.
    pub class: u8,
}

/// What a pool's nodes are replaced with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Change {
    To { template: u8, class: u8 },
    Retire,
}

/// The choices that edits have given consolidation, a bit for each. Every pod fits every pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Choices(u8);

impl Choices {
    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn include(self, other: Self) -> bool {
        self.and(other) == self
    }
}

impl Spec {
    pub const ONE_POOL: Self = Self { listed: [true, false], template: 0, has_high_limit: false, class: 0 };
    pub const TWO_POOLS: Self = Self { listed: [true; 2], ..Self::ONE_POOL };

    pub fn change(self, pool: usize) -> Change {
        let template = if pool == 0 { self.template } else { 0 };
        if self.listed[pool] { Change::To { template, class: self.class } } else { Change::Retire }
    }

    pub fn choices(self) -> Choices {
        let all = [self.template == 1, self.template == 2, self.has_high_limit, self.class != 0, self.listed[1]];
        Choices(all.into_iter().fold(0, |bits, is_offered| bits << 1 | u8::from(is_offered)))
    }

    pub fn document(self, approvals: &[&str]) -> Value {
        let pool = |name: &str, template: u8, has_high_limit: bool| {
            json!({"name": name, "spec": {
                "template": {"metadata": {"labels": {"edit": template.to_string()}}, "spec": {"requirements": []}},
                "limits": {"cpu": if has_high_limit { "20" } else { "10" }},
                "disruption": {"budgets": [{"nodes": "1"}]},
            }})
        };
        let pools = [pool(POOLS[0], self.template, self.has_high_limit), pool(POOLS[1], 0, false)];
        let pools =
            Vec::from_iter(pools.into_iter().zip(self.listed).filter_map(|(pool, listed)| listed.then_some(pool)));
        let class = json!({"name": "default", "spec": {"tags": {"edit": self.class.to_string()}}});
        json!({"clusterName": "demo", "nodePools": pools, "nodeClasses": [class], "approvals": approvals})
    }
}

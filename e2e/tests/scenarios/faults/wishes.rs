//! What the user of a random walk has asked for.

use std::collections::BTreeSet;

use serde_json::{Value, json};

pub const TEAMS: [&str; 2] = ["red", "blue"];
/// Each is cheaper than the one before.
const FAMILIES: [&str; 11] = ["r5", "m5", "c5", "m6a", "c6a", "r7i", "m7i", "c7i", "r6i", "m6i", "c6i"];

#[derive(Default)]
pub struct Team {
    pub renamed: bool,
    pub edited: bool,
    pub replicas: u32,
    /// Beside the dearest.
    families: Vec<&'static str>,
    widenings: usize,
}

/// Every pool's strategy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    #[default]
    AllAtOnce,
    CanaryFirst,
    /// The canary soaks for longer than any walk takes.
    CanaryOnly,
}

#[derive(Default)]
pub struct Wishes {
    pub pace: Pace,
    pub teams: [Team; 2],
    pub class_edited: bool,
    pub approvals: BTreeSet<String>,
    pub ever_approved: BTreeSet<String>,
}

impl Team {
    /// No family comes twice: that would undo an edit, which needs no approval.
    pub fn widen(&mut self) {
        self.widenings += 1;
        self.families.extend(FAMILIES.get(self.widenings));
    }

    pub fn narrow(&mut self) {
        self.families.pop();
    }

    pub fn requirement(&self) -> Value {
        let families = [&FAMILIES[..1], &self.families].concat();
        json!({"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": families})
    }
}

impl Wishes {
    pub fn pool_name(&self, team: usize) -> String {
        format!("{}-{}", TEAMS[team], u8::from(self.teams[team].renamed))
    }

    fn labels(&self, team: usize) -> Value {
        json!({"team": TEAMS[team], "edited": self.teams[team].edited.to_string()})
    }

    pub fn spec(&self) -> Value {
        let pool = |team: usize| {
            let requirements = [self.teams[team].requirement()];
            let template = json!({"metadata": {"labels": self.labels(team)}, "spec": {"requirements": requirements}});
            // Spot does not replace Spot.
            json!({"name": self.pool_name(team), "capacityTypes": ["on-demand"], "spec": {"template": template}})
        };
        let tags = json!({"edited": self.class_edited.to_string()});
        let mut spec = json!({
            "approvals": self.approvals,
            "nodeClasses": [{"name": "default", "spec": {"tags": tags}}],
            "nodePools": [pool(0), pool(1)],
        });
        match self.pace {
            Pace::AllAtOnce => {}
            Pace::CanaryFirst => spec["rollouts"] = json!({"strategy": {"steps": [1]}}),
            Pace::CanaryOnly => spec["rollouts"] = json!({"strategy": {"steps": [1], "soak": "24h"}}),
        }
        spec
    }

    pub fn is_met_by(&self, claim: &Value) -> bool {
        let labels = &claim["metadata"]["labels"];
        (0..TEAMS.len()).any(|team| {
            labels["karpenter.sh/nodepool"] == self.pool_name(team) && labels["edited"] == self.labels(team)["edited"]
        })
    }
}

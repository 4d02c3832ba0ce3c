//! What a scenario has made go wrong on some of the nodes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::labels::Labels;

/// Which nodes, of those that are there and those to come.
#[derive(Clone, Debug)]
pub enum NodesWith {
    /// By its alias, such as `bottlerocket@v1.47.0`.
    Release(String),
    Label(String, String),
}

impl NodesWith {
    pub fn release(alias: &str) -> Self {
        Self::Release(alias.into())
    }

    pub fn label(key: &str, value: &str) -> Self {
        Self::Label(key.into(), value.into())
    }

    fn include(&self, node: &Traits) -> bool {
        match self {
            Self::Release(alias) => node.release.as_ref() == Some(alias),
            Self::Label(key, value) => node.labels.get(key) == Some(value),
        }
    }
}

/// What tells nodes apart.
pub struct Traits<'a> {
    pub release: Option<String>,
    pub labels: &'a Labels,
}

/// Clones share everything.
#[derive(Clone, Default)]
pub struct Ailments(Arc<Mutex<Lists>>);

#[derive(Default)]
struct Lists {
    never_join: Vec<NodesWith>,
    /// By the pods' label `app`.
    crash: Vec<(String, NodesWith)>,
}

impl Ailments {
    pub fn keep_from_joining(&self, nodes: NodesWith) {
        self.lists().never_join.push(nodes);
    }

    pub fn crash(&self, app: &str, nodes: NodesWith) {
        self.lists().crash.push((app.into(), nodes));
    }

    pub fn heal(&self) {
        *self.lists() = Lists::default();
    }

    pub fn keeps_any_from_joining(&self) -> bool {
        !self.lists().never_join.is_empty()
    }

    pub fn may_join(&self, node: &Traits) -> bool {
        !self.lists().never_join.iter().any(|nodes| nodes.include(node))
    }

    /// `node` is asked only if the app crashes somewhere.
    pub fn crashes<'a>(&self, app: &str, node: impl Fn() -> Traits<'a>) -> bool {
        self.lists().crash.iter().any(|(ailing, nodes)| ailing == app && nodes.include(&node()))
    }

    fn lists(&self) -> MutexGuard<'_, Lists> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

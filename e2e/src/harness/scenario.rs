//! The value that a scenario holds. The other files of the harness give it its methods.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use kube::api::ApiResource;

use super::Operator;
use super::must::Must;
use crate::{Options, Sandbox};

/// A [`Sandbox`], whose fields and methods it has, and the operators that run in it.
pub struct Scenario {
    pub(super) operators: Mutex<Vec<Arc<Operator>>>,
    /// Resources by their lower-case kind and plural.
    pub(super) kinds: tokio::sync::Mutex<HashMap<String, ApiResource>>,
    /// Off for the demo, which should need no policy evaluator.
    pub(super) checks_permissions: bool,
    pub(super) sandbox: Sandbox,
}

impl Scenario {
    pub async fn without_operator(options: Options) -> Self {
        let mut scenario = Self::from(Sandbox::start(options).await.must("start the sandbox"));
        scenario.checks_permissions = true;
        scenario
    }

    /// The first replica.
    pub fn operator(&self) -> Arc<Operator> {
        self.operators().first().expect("no operator is installed").clone()
    }

    pub(super) fn operators(&self) -> Vec<Arc<Operator>> {
        self.operators.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl From<Sandbox> for Scenario {
    fn from(sandbox: Sandbox) -> Self {
        Self { operators: Mutex::default(), kinds: Default::default(), checks_permissions: false, sandbox }
    }
}

impl Deref for Scenario {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

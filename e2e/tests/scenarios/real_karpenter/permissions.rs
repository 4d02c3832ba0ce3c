//! Whether what kfs grants Karpenter was enough.

use std::collections::BTreeSet;

use kfs_e2e::harness::{Scenario, text};
use kfs_e2e::permissions::{self, Identity};

const ACCOUNT: &str = "system:serviceaccount:karpenter:karpenter";

pub async fn controller_role(s: &Scenario) -> String {
    text(&s.stack().status().await["aws"]["controllerRoleArn"]).into()
}

/// `among` shows that its requests were recorded.
pub fn rbac_refused_it_nothing(s: &Scenario, among: &str) {
    let mut requests = s.audit.requests_since(Default::default()).unwrap();
    requests.retain(|request| request.user == ACCOUNT);
    assert!(requests.iter().any(|request| request.resource == among));
    requests.retain(|request| request.code == 403);
    assert_eq!(requests, []);
}

pub fn its_policy_and_boundary_allow_every_aws_call(s: &Scenario, role: &str, among: &[&str]) {
    let needed = permissions::needed_by(&s.aws, role).unwrap();
    let actions: BTreeSet<_> = needed.iter().map(|access| access.action.as_str()).collect();
    eprintln!("Karpenter needed {actions:?}");
    for action in among {
        assert!(actions.contains(action), "{action}");
    }
    let identity = Identity::of(&s.aws, role).unwrap();
    assert!(identity.boundary.is_some());
    assert_eq!(identity.denied(&needed).unwrap(), []);
}

//! The check that the operator's role allows what the operator did.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::Scenario;
use crate::aws::Mark;
use crate::permissions;

impl Scenario {
    /// The roles under which an operator has called AWS. On a laptop it has none.
    pub fn operator_roles(&self) -> BTreeSet<String> {
        let callers = self.aws.calls_since(Mark::default()).into_iter().map(|call| call.principal);
        callers.filter(|caller| caller.contains(":role/kfs-operator-")).collect()
    }

    pub(super) fn check_operator_permissions(&self) -> Result<()> {
        for role in self.operator_roles() {
            let lacked = permissions::lacked_by(&self.aws, &role)?;
            ensure!(
                lacked.is_empty(),
                "AWS would have refused {lacked:#?}\nIf the stack names a role, policy or queue, allow it as a user \
                 would: s.bootstrap(\"--allow-... VALUE\"). Otherwise the operator's policy lacks a permission"
            );
        }
        Ok(())
    }
}

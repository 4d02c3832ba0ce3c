//! Roles and policies that a user makes, and the check of the operator's own.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Must, Scenario};
use crate::aws::Mark;
use crate::permissions;

impl Scenario {
    pub fn iam(&self) -> aws_sdk_iam::Client {
        aws_sdk_iam::Client::new(&self.aws.sdk_config())
    }

    /// Makes a managed policy, and returns its ARN.
    pub async fn create_policy(&self, name: &str, statements: Value) -> String {
        let document = json!({"Version": "2012-10-17", "Statement": statements});
        let call = self.iam().create_policy().policy_name(name);
        call.policy_document(document.to_string()).send().await.must("create a policy");
        self.aws.iam_arn(&format!("policy/{name}"))
    }

    /// Makes a role that trusts a service such as `ec2`, or a service account given as `namespace:name`.
    /// Returns its ARN.
    pub async fn create_role(&self, name: &str, trusted: &str) -> String {
        let subject = format!("{}:sub", self.aws.oidc_issuer().trim_start_matches("https://"));
        let statement = match trusted.contains(':') {
            true => json!({
                "Effect": "Allow",
                "Principal": {"Federated": self.aws.oidc_provider_arn()},
                "Action": "sts:AssumeRoleWithWebIdentity",
                "Condition": {"StringEquals": {subject: format!("system:serviceaccount:{trusted}")}},
            }),
            false => json!({
                "Effect": "Allow",
                "Principal": {"Service": format!("{trusted}.amazonaws.com")},
                "Action": "sts:AssumeRole",
            }),
        };
        let trust = json!({"Version": "2012-10-17", "Statement": [statement]});
        let call = self.iam().create_role().role_name(name);
        call.assume_role_policy_document(trust.to_string()).send().await.must("create a role");
        self.aws.iam_arn(&format!("role/{name}"))
    }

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

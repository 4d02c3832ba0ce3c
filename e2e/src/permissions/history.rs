//! What IAM knew at the time of a call, worked out from the calls before it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Identity;
use crate::aws::{Aws, Call};

pub type Tags = BTreeMap<String, String>;

#[derive(Default)]
pub struct History {
    roles: BTreeMap<String, Role>,
    /// Documents by ARN.
    policies: BTreeMap<String, Value>,
    /// ARNs by name.
    instance_profiles: BTreeMap<String, String>,
    /// By ARN for instance profiles. EC2's ids are in no request, so there the newest of a type stands for all.
    tags: BTreeMap<String, Tags>,
    /// Names of roles, by that of the instance profile that holds them.
    profile_roles: BTreeMap<String, String>,
    /// Names of instance profiles, by that of the launch template that uses them.
    template_profiles: BTreeMap<String, String>,
}

#[derive(Default)]
struct Role {
    arn: String,
    boundary: Option<String>,
    inline: BTreeMap<String, Value>,
}

impl History {
    pub fn note(&mut self, aws: &Aws, call: &Call) {
        // An injected fault may have lost only the answer.
        if !call.write || !(call.succeeded() || call.fault.is_some()) {
            return;
        }
        let text = |name| call.text(name).to_owned();
        let document = || serde_json::from_str(call.text("PolicyDocument")).unwrap_or_default();
        let boundary = call.params["PermissionsBoundary"].as_str().map(Into::into);
        match call.action.as_str() {
            "CreateRole" => {
                let role = self.roles.entry(text("RoleName")).or_default();
                (role.arn, role.boundary) = (new_arn(aws, call, "role", "RoleName"), boundary);
            }
            "PutRolePermissionsBoundary" | "DeleteRolePermissionsBoundary" => {
                self.roles.entry(text("RoleName")).or_default().boundary = boundary;
            }
            "PutRolePolicy" => {
                let role = self.roles.entry(text("RoleName")).or_default();
                role.inline.insert(text("PolicyName"), document());
            }
            "CreatePolicy" => {
                let arn = new_arn(aws, call, "policy", "PolicyName");
                self.policies.insert(arn, document());
            }
            "CreatePolicyVersion" => drop(self.policies.insert(text("PolicyArn"), document())),
            "CreateInstanceProfile" => {
                let arn = new_arn(aws, call, "instance-profile", "InstanceProfileName");
                self.tags.insert(arn.clone(), form_tags(call, "Tags.member"));
                self.instance_profiles.insert(text("InstanceProfileName"), arn);
            }
            "AddRoleToInstanceProfile" => {
                self.profile_roles.insert(text("InstanceProfileName"), text("RoleName"));
            }
            "CreateLaunchTemplate" => {
                let profile = text("LaunchTemplateData.IamInstanceProfile.Name");
                self.template_profiles.insert(text("LaunchTemplateName"), profile);
            }
            _ => {}
        }
        self.tags.extend(tag_specifications(call));
    }

    pub fn identity(&self, role_arn: &str) -> Result<Identity> {
        let role = self.roles.values().find(|role| role.arn == role_arn);
        let role = role.with_context(|| format!("no call has made {role_arn}"))?;
        let document = |arn| self.policies.get(arn).cloned().context("no call has made its boundary");
        Ok(Identity {
            arn: role_arn.into(),
            policies: role.inline.values().cloned().collect(),
            boundary: role.boundary.as_ref().map(document).transpose()?,
        })
    }

    pub fn role_arn(&self, aws: &Aws, name: &str) -> String {
        let known = self.roles.get(name).map(|role| role.arn.clone());
        known.unwrap_or_else(|| aws.iam_arn(&format!("role/{name}")))
    }

    pub fn boundary_of(&self, role: &str) -> Option<&str> {
        self.roles.get(role)?.boundary.as_deref()
    }

    pub fn instance_profile_arn(&self, aws: &Aws, name: &str) -> String {
        let known = self.instance_profiles.get(name).cloned();
        known.unwrap_or_else(|| aws.iam_arn(&format!("instance-profile/{name}")))
    }

    /// The name of the role that a launch template's instances get.
    pub fn role_of_template(&self, template: &str) -> Option<&String> {
        self.profile_roles.get(self.template_profiles.get(template)?)
    }

    pub fn tags_of(&self, arn_or_type: &str) -> Tags {
        self.tags.get(arn_or_type).cloned().unwrap_or_default()
    }
}

/// The ARN of what a call to IAM creates.
pub fn new_arn(aws: &Aws, call: &Call, kind: &str, name: &str) -> String {
    let path = call.params["Path"].as_str().unwrap_or("/");
    aws.iam_arn(&format!("{kind}{path}{}", call.text(name)))
}

/// From a form's `<list>.N.Key` and `<list>.N.Value`.
pub fn form_tags(call: &Call, list: &str) -> Tags {
    let field = |n, part| call.params[format!("{list}.{n}.{part}")].as_str();
    let tag = |n| Some((field(n, "Key")?.into(), field(n, "Value").unwrap_or_default().into()));
    (1..).map_while(tag).collect()
}

/// The tags that a call to EC2 gives to each type of resource that it creates.
pub fn tag_specifications(call: &Call) -> BTreeMap<String, Tags> {
    let specification = |n| {
        let kind = call.params[format!("TagSpecification.{n}.ResourceType")].as_str()?;
        Some((kind.into(), form_tags(call, &format!("TagSpecification.{n}.Tag"))))
    };
    (1..).map_while(specification).collect()
}

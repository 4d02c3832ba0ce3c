//! What bootstrap makes, as Terraform.

use serde_json::{Value, json};

use super::Wanted;
use crate::desired::profiles::Selector;
use crate::desired::roles::{AUDIENCE, INLINE_POLICY, POD_EXECUTION_POLICY, Role};

/// `with_provider` is false where the OIDC provider is someone else's.
pub fn render(wanted: &Wanted, profile_name: &str, with_provider: bool) -> String {
    let Wanted { cluster, boundary, profile, .. } = wanted;
    let tags = || ("tags", literal(&json!(wanted.tags)));
    let role = |label: &str, role: &Role| {
        let mut arguments = vec![("name", string(&role.name)), ("description", string(&role.description))];
        arguments.extend(wanted.settings.own_boundary.as_deref().map(|arn| ("permissions_boundary", string(arn))));
        arguments.extend([("assume_role_policy", encoded(&role.trust)), tags()]);
        resource("aws_iam_role", label, &arguments, &[])
    };

    let mut blocks = vec![format!(
        "# What kfs needs in EKS cluster {} before it can start. Written by `kfs bootstrap --output terraform`.\n\
         # Apply it with an AWS provider for account {} in {}.\n",
        cluster.name, cluster.account, cluster.region
    )];
    if with_provider {
        let arguments = [
            ("url", string(&format!("https://{}", cluster.issuer))),
            ("client_id_list", literal(&json!([AUDIENCE]))),
            tags(),
        ];
        // Every role for a service account in the cluster depends on it.
        let keep = block("lifecycle", &[("prevent_destroy", "true".into())], &[]);
        blocks.push(resource("aws_iam_openid_connect_provider", "kfs", &arguments, &[keep]));
    }
    let policy = [
        ("name", string(&boundary.name)),
        ("description", string(&boundary.description)),
        ("policy", encoded(&boundary.document)),
        tags(),
    ];
    let inline = [
        ("name", string(INLINE_POLICY)),
        ("role", "aws_iam_role.kfs_operator.name".into()),
        ("policy", encoded(&json!(wanted.operator_role.inline_policy))),
    ];
    let attachment = [
        ("role", "aws_iam_role.kfs_pod_execution.name".into()),
        ("policy_arn", string(&cluster.aws_policy_arn(POD_EXECUTION_POLICY))),
    ];
    let fargate = [
        ("cluster_name", string(&cluster.name)),
        ("fargate_profile_name", string(profile_name)),
        ("pod_execution_role_arn", "aws_iam_role.kfs_pod_execution.arn".into()),
        ("depends_on", "[aws_iam_role_policy_attachment.kfs_pod_execution]".into()),
        ("subnet_ids", literal(&json!(profile.subnets))),
        tags(),
    ];
    let mut inside: Vec<String> = profile.selectors.iter().map(selector).collect();
    inside.push(block("lifecycle", &[("create_before_destroy", "true".into())], &[]));
    let values = format!("yamlencode({})", literal(&wanted.helm_values()));
    blocks.extend([
        resource("aws_iam_policy", "kfs_boundary", &policy, &[]),
        role("kfs_operator", &wanted.operator_role),
        resource("aws_iam_role_policy", "kfs_operator", &inline, &[]),
        role("kfs_pod_execution", &wanted.pod_execution_role),
        resource("aws_iam_role_policy_attachment", "kfs_pod_execution", &attachment, &[]),
        resource("aws_eks_fargate_profile", "kfs_operator", &fargate, &inside),
        block("output \"kfs_helm_values\"", &[("value", values)], &[]),
    ]);
    blocks.join("\n")
}

fn selector(selector: &Selector) -> String {
    let mut arguments = vec![("namespace", string(&selector.namespace))];
    arguments.extend((!selector.labels.is_empty()).then(|| ("labels", literal(&json!(selector.labels)))));
    block("selector", &arguments, &[])
}

fn resource(kind: &str, label: &str, arguments: &[(&str, String)], inside: &[String]) -> String {
    block(&format!("resource \"{kind}\" \"{label}\""), arguments, inside)
}

/// Laid out as `terraform fmt` would, given that one-line arguments come first.
fn block(head: &str, arguments: &[(&str, String)], inside: &[String]) -> String {
    let one_line = arguments.iter().filter(|(_, value)| !value.contains('\n'));
    let widest = one_line.map(|(name, _)| name.len()).max().unwrap_or_default();
    let mut body = String::new();
    for (name, value) in arguments {
        let width = if value.contains('\n') { 0 } else { widest };
        body += &format!("{name:width$} = {value}\n");
    }
    body.extend(inside.iter().map(|block| format!("\n{block}")));
    let indent = |line: &str| if line.is_empty() { "\n".into() } else { format!("  {line}\n") };
    format!("{head} {{\n{}}}\n", body.lines().map(indent).collect::<String>())
}

fn encoded(document: &Value) -> String {
    format!("jsonencode({})", literal(document))
}

fn string(text: &str) -> String {
    literal(&json!(text))
}

/// JSON is an HCL expression, once nothing in its strings starts a template.
fn literal(value: &Value) -> String {
    let lines = |open: char, items: Vec<String>, close: char| {
        format!("{open}\n  {}\n{close}", items.join(",\n").replace('\n', "\n  "))
    };
    match value {
        Value::Array(items) => lines('[', items.iter().map(literal).collect(), ']'),
        Value::Object(fields) => {
            lines('{', fields.iter().map(|(key, value)| format!("{} : {}", string(key), literal(value))).collect(), '}')
        }
        // The usual `$${` would be ambiguous after another `$`.
        scalar => scalar.to_string().replace("${", r"\u0024{").replace("%{", r"\u0025{"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_starts_no_template() {
        let document = json!({"${key}": ["$${a} %{b} \"c\"\n"]});
        let hcl = literal(&document);
        assert!(!hcl.contains("${") && !hcl.contains("%{"), "{hcl}");
        assert_eq!(serde_json::from_str::<Value>(&hcl).unwrap(), document);
    }
}

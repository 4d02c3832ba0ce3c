//! The peer: OpenTofu, making a copy of the roles, queue and rules that `kfs` made, in the same account.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use kfs_e2e::harness::{Scenario, items, text};
use kfs_e2e::{environment, tools};
use serde_json::{Value, json};

pub struct Peer<'a> {
    s: &'a Scenario,
    folder: PathBuf,
    pub resources: usize,
}

/// One whole process of OpenTofu.
pub struct Run {
    pub seconds: f64,
    pub aws_calls: usize,
}

impl<'a> Peer<'a> {
    pub async fn prepare(s: &'a Scenario) -> Result<Self> {
        let resources = resources(&s.aws.snapshot().await?);
        let kinds = resources.as_object().into_iter().flatten();
        let peer = Self {
            s,
            folder: s.folder.state().join("peer"),
            resources: kinds.map(|(_, of_kind)| entries(of_kind).count()).sum(),
        };
        let provider = json!({"source": "registry.terraform.io/hashicorp/aws"});
        let configuration = json!({
            "terraform": {"required_providers": {"aws": provider}},
            // The endpoint, the region and the keys come from the sandbox's environment.
            "provider": {"aws": {"skip_metadata_api_check": true}},
            "resource": resources,
        });
        fs::create_dir(&peer.folder)?;
        fs::write(peer.folder.join("main.tf.json"), format!("{configuration:#}"))?;
        let plugins = tools::repository().join(".tools/conda/plugins");
        peer.tofu(&["init", &format!("-plugin-dir={}", plugins.display())]).await?;
        Ok(peer)
    }

    pub async fn apply(&self) -> Result<Run> {
        self.tofu(&["apply", "-auto-approve"]).await
    }

    /// Fails if there are changes.
    pub async fn plan(&self) -> Result<Run> {
        self.tofu(&["plan", "-detailed-exitcode"]).await
    }

    async fn tofu(&self, arguments: &[&str]) -> Result<Run> {
        let mut command = Command::new(tools::find("tofu")?);
        environment::isolate(&mut command);
        command
            .args(arguments)
            .args(["-no-color", "-input=false"])
            .envs(self.s.aws.env())
            .env("AWS_ACCESS_KEY_ID", "peer")
            .env("TF_CLI_CONFIG_FILE", "/dev/null")
            .current_dir(&self.folder);
        let (mark, started) = (self.s.aws.mark(), Instant::now());
        let output = tokio::process::Command::from(command).kill_on_drop(true).output().await?;
        let seconds = started.elapsed().as_secs_f64();
        ensure!(
            output.status.success(),
            "tofu {} failed:\n{}{}",
            arguments[0],
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(Run { seconds, aws_calls: self.s.aws.calls_by("peer", mark).len() })
    }
}

/// The stack's share of an [`kfs_e2e::aws::Aws::snapshot`], under other names, in HCL's JSON syntax.
fn resources(account: &Value) -> Value {
    let of_stack = |kind: &str| {
        entries(&account[kind])
            .filter(|(_, resource)| resource["tags"]["karpenterfargate.dev/stack"].is_string())
            .map(|(name, resource)| (format!("peer-{name}"), resource))
    };
    let document = |document: &Value| document.to_string().replace("${", "$${");
    let mut all = json!({});
    for (name, role) in of_stack("roles") {
        let reference = format!("${{aws_iam_role.{name}.name}}");
        all["aws_iam_role"][&name] = json!({
            "name": name,
            "assume_role_policy": document(&role["trust"]),
            "permissions_boundary": role["boundary"],
            "tags": role["tags"],
        });
        for (policy, content) in entries(&role["inlinePolicies"]) {
            all["aws_iam_role_policy"][format!("{name}-{policy}")] =
                json!({"role": reference, "name": policy, "policy": document(content)});
        }
        let attached = items(&role["attachedPolicies"]).iter();
        for (index, arn) in attached.enumerate() {
            all["aws_iam_role_policy_attachment"][format!("{name}-{index}")] =
                json!({"role": reference, "policy_arn": arn});
        }
    }
    for (name, queue) in of_stack("queues") {
        let attributes = &queue["attributes"];
        all["aws_sqs_queue"]["this"] = json!({
            "name": name,
            "message_retention_seconds": attributes["MessageRetentionPeriod"],
            "sqs_managed_sse_enabled": attributes["SqsManagedSseEnabled"],
            "tags": queue["tags"],
        });
        let policy = document(&queue["policy"]).replace(text(&attributes["QueueArn"]), "${aws_sqs_queue.this.arn}");
        all["aws_sqs_queue_policy"]["this"] = json!({"queue_url": "${aws_sqs_queue.this.url}", "policy": policy});
    }
    for (name, rule) in of_stack("rules") {
        all["aws_cloudwatch_event_rule"][&name] =
            json!({"name": name, "event_pattern": document(&rule["pattern"]), "tags": rule["tags"]});
        all["aws_cloudwatch_event_target"][&name] = json!({
            "rule": format!("${{aws_cloudwatch_event_rule.{name}.name}}"),
            "target_id": "karpenter",
            "arn": "${aws_sqs_queue.this.arn}",
        });
    }
    all
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

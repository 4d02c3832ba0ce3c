//! The release's examples render to the same pools and classes. The fixture has the stacks too, as `examples/` moves on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kfs_e2e::harness::{Scenario, items, text};
use kfs_e2e::{Options, tools};
use serde_json::{Value, json};

use super::fixture::{self, Placeholders};

#[tokio::test]
async fn every_example_renders_as_in_the_release() {
    let s = prepare().await;
    let examples = Placeholders::of(&s).await.fill(&fixture::read("examples.json"));
    for (name, example) in examples.as_object().unwrap() {
        assert_eq!(render(&s, &example["stack"]).await, example["rendering"], "{name}");
    }
}

/// A cluster with no stack, and what the private cluster's example expects to find.
pub async fn prepare() -> Scenario {
    let s = Scenario::without_operator(Options::default()).await;
    s.create_role("demo-karpenter", &s.irsa_trust("karpenter", "karpenter")).await;
    s.create_service_role("demo-nodes", "ec2.amazonaws.com").await;
    s.create_service_role("demo-fargate", "eks-fargate-pods.amazonaws.com").await;
    let (iam, nodes) = (s.iam(), "demo-nodes");
    iam.create_instance_profile().instance_profile_name(nodes).send().await.unwrap();
    iam.add_role_to_instance_profile().instance_profile_name(nodes).role_name(nodes).send().await.unwrap();
    s.sqs().create_queue().queue_name("demo-interruptions").send().await.unwrap();
    for policy in ["external-dns", "AWSLoadBalancerControllerIAMPolicy"] {
        s.create_policy(policy, json!([{"Effect": "Allow", "Action": "tag:GetResources", "Resource": "*"}])).await;
    }
    s
}

/// The fields of each pool's and class's spec, as a plan would create them.
pub async fn render(s: &Scenario, stack: &Value) -> Value {
    let plan = s.kfs("plan -f - -o json").stdin(stack.to_string()).await.json();
    assert_eq!(plan["result"], "Changes", "{}", plan["problems"]);
    let mut rendering = json!({});
    for change in items(&plan["changes"]) {
        let kind = text(&change["kind"]);
        if ["NodePool", "EC2NodeClass"].contains(&kind) {
            let of_spec = items(&change["fields"]).iter().filter(|field| text(&field["path"]).starts_with("spec"));
            let fields = of_spec.map(|field| (text(&field["path"]), field["to"].clone()));
            rendering[format!("{kind} {}", text(&change["name"]))] = fields.collect();
        }
    }
    assert_ne!(rendering, json!({}), "{plan}");
    rendering
}

/// Each stack under `examples/` by its file, pointed at the sandbox's subnets and registry.
pub fn stacks() -> BTreeMap<String, Value> {
    let root = tools::repository().join("examples");
    let mut stacks = BTreeMap::new();
    for file in yaml_files(&root) {
        let documents: Vec<Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(&file).unwrap()).unwrap();
        for mut stack in documents.into_iter().filter(|document| document["kind"] == "KarpenterFargateStack") {
            if let Some(subnets) = stack.pointer_mut("/spec/subnetIds") {
                *subnets = json!(["<private-a>", "<private-b>"]);
            }
            if let Some(chart) = stack.pointer_mut("/spec/karpenter/chart") {
                *chart = "oci://<registry>/karpenter/karpenter".into();
            }
            stacks.insert(file.strip_prefix(&root).unwrap().display().to_string(), stack);
        }
    }
    stacks
}

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { yaml_files(&path) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml")).collect()
}

//! What a script relies on: exit codes, JSON fields, and the id that a plan gives.

use std::collections::{BTreeMap, BTreeSet};

use kfs_e2e::harness::{Run, Scenario, text};
use serde_json::{Value, json};

use super::fixture;
use crate::support::*;

/// By command: each field as its path, and again as `path: type` unless it was null.
type Fields = BTreeMap<String, BTreeSet<String>>;

#[tokio::test]
async fn exit_codes_and_json_fields_are_the_releases() {
    let (released, now): (Fields, _) = (serde_json::from_value(fixture::read("reports.json")).unwrap(), fields().await);
    for (command, fields) in &released {
        let gone: Vec<_> = fields.difference(&now[command]).collect();
        assert!(gone.is_empty(), "`kfs {command} -o json` has lost {gone:?}");
    }
}

#[tokio::test]
async fn a_plans_id_can_be_approved_before_its_file_is_applied() {
    let s = Scenario::start().await;
    s.stack().apply(json!({"nodePools": [pool("default", "1")]})).await.wait_ready().await;
    s.run_app(1).await;
    let nodes = Nodes::now(&s).await;
    let edit = json!({"nodePools": [pool("default", "2")]});

    approve(&s, text(&plan(&s, "", edit.clone()).await.json()["pools"][0]["rollouts"][0]["id"])).await;
    s.stack().reconcile().await;
    nodes.assert_same(&s, "an approval with no edit").await;

    s.stack().apply(edit).await;
    nodes.wait_replaced(&s, "default").await;
    wait_settled(&s, "default").await;
    assert!(is_held(&s, "default").await);
}

/// Brings about each documented exit code, and returns the fields of all the reports.
pub async fn fields() -> Fields {
    let s = Scenario::start().await;
    let mut fields = Fields::new();
    let mut expect = async |command: &str, code: i32, run: Run| {
        let output = run.await;
        assert_eq!(output.code, code, "{command}: {}{}", output.stdout, output.stderr);
        collect("", &output.json(), fields.entry(command.into()).or_default());
    };
    assert_eq!(s.kfs("status").await.code, 1, "with no stack");
    assert_eq!(s.kfs("plan --misspelt").await.code, 1, "2 would mean changes");
    s.stack().apply(json!({})).await.wait_ready().await;
    s.run_app(1).await;
    expect("doctor", 0, s.kfs("doctor -o json")).await;

    let edit = json!({"nodePools": [pool("default", "2")]});
    for (code, flags, spec) in [
        (0, "--offline", json!({})),
        (1, "--offline", json!({"nodeClasses": [{"name": "default", "amy": "al2023@latest"}]})),
        (0, "", json!({})),
        (2, "", json!({"tags": {"team": "web"}})),
        (2, "", merged(edit.clone(), &json!({"suspend": true}))),
        (3, "", merged(edit.clone(), &json!({"approvals": ["default-0123abcd"]}))),
        (1, "", json!({"subnetIds": [s.aws.network().public.id]})),
    ] {
        expect("plan", code, plan(&s, flags, spec)).await;
    }

    s.stack().apply(edit).await;
    wait_held(&s, "default", "NodePoolDrifted").await;
    s.stack_named("second").apply(json!({})).await;
    s.operator().stop().await;
    expect("status", 0, s.kfs("status -o json")).await;
    s.delete("kfs", "second").await;

    s.aws.deny("eks:DescribeCluster");
    expect("status", 0, s.kfs("status -o json")).await;
    expect("doctor", 1, s.kfs("doctor -o json")).await;
    s.aws.clear_denials();
    let provider = s.iam().delete_open_id_connect_provider().open_id_connect_provider_arn(s.aws.oidc_provider_arn());
    provider.send().await.unwrap();
    expect("doctor", 2, s.kfs("doctor -o json")).await;
    expect("status", 0, s.kfs("status -o json")).await;
    fields
}

fn plan(s: &Scenario, flags: &str, spec: Value) -> Run {
    s.kfs("plan -f - -o json").args(flags).stdin(s.stack().manifest(spec).to_string())
}

fn collect(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    fields.insert(path.into());
    let kind = match value {
        // A changed field's values can be of any type.
        _ if path.ends_with("].from") || path.ends_with("].to") => return,
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(list) => {
            list.iter().for_each(|item| collect(&format!("{path}[]"), item, fields));
            "list"
        }
        Value::Object(map) => {
            map.iter().for_each(|(key, value)| collect(&format!("{path}.{key}"), value, fields));
            "object"
        }
    };
    fields.insert(format!("{path}: {kind}"));
}

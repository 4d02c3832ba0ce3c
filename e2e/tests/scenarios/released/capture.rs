//! Writes the fixtures from the binary that `KFS_BIN` names.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use kfs_e2e::aws::Mark;
use kfs_e2e::harness::{Scenario, items, rollout_in, text};
use serde_json::{Value, json};

use super::fixture::{self, Placeholders};
use super::restore::{APPS, PINNED, RELEASE_ENTRY, names_and_tags, rollout_ids};
use super::{examples, interface, reports};
use crate::support::*;

#[tokio::test]
#[ignore = "writes the fixtures"]
async fn of_the_interface() {
    fixture::write("help.json", &json!(interface::help()), 1);
    fixture::write("reports.json", &json!(reports::fields().await), 2);
    interface::assert_fixture_sets_every_value();
}

#[tokio::test]
#[ignore = "writes the fixtures"]
async fn of_the_examples() {
    refuse_upstream_data();
    let s = examples::prepare().await;
    let placeholders = Placeholders::of(&s).await;
    let mut all = json!({});
    for (name, stack) in examples::stacks() {
        let rendering = examples::render(&s, &placeholders.fill(&stack)).await;
        all[name] = json!({"stack": stack, "rendering": placeholders.hide(&rendering)});
    }
    fixture::write("examples.json", &all, 3);
}

#[tokio::test]
#[ignore = "writes the fixtures"]
async fn of_the_state() {
    refuse_upstream_data();
    let s = Scenario::start().await;
    let status = reach_every_kind_of_rollout(&s).await;
    s.operator().stop().await;

    let calls = s.aws.calls_by(s.operator_roles().first().unwrap(), Mark::default());
    let writes = calls.iter().filter(|call| call.write && call.succeeded());
    let writes: Value = writes
        .map(|call| json!({"service": call.service, "action": call.action, "path": call.path, "params": call.params}))
        .collect();
    let state = json!({
        "capturedAt": jiff::Timestamp::now(),
        "rollouts": rollout_ids(&status),
        "awsWrites": writes,
        "awsTags": names_and_tags(&s).await,
        "objects": objects(&s).await,
    });
    fixture::write("state.json", &Placeholders::of(&s).await.hide(&state), 2);
}

fn refuse_upstream_data() {
    assert!(std::env::var_os("KFS_UPSTREAM_DATA").is_none(), "upstream's data must not land in a fixture");
}

async fn reach_every_kind_of_rollout(s: &Scenario) -> Value {
    // An id covers the class's spec, so the classes of pools with ids name no random id of the sandbox.
    let by_name = json!({
        "subnetSelectorTerms": [{"tags": {"Name": "private-*"}}],
        "securityGroupSelectorTerms": [{"name": "eks-cluster-sg-*"}],
    });
    let serving = |name: &str, app: &str, edition: &str| {
        let labels = json!({"spec": {"template": {"metadata": {"labels": {"serves": app}}}}});
        merged(pool(name, edition), &labels)
    };
    let pools = |waiting: &str, running: &str| {
        vec![
            serving("waiting", "waiting", waiting),
            serving("running", "running", running),
            merged(serving("settled", "settled", "1"), &json!({"nodeClass": "plain"})),
            merged(serving("heir", "retiring", "1"), &json!({"nodeClass": "plain", "rollout": "Automatic"})),
        ]
    };
    let leaving = ["retiring", "removed"].map(|name| merged(serving(name, name, "1"), &json!({"spec": {"weight": 9}})));
    let with_leaving = |waiting| [pools(waiting, "1"), leaving.to_vec()].concat();
    let spec = json!({
        "tags": {"team": "platform"},
        "nodeClasses": [{"name": "default", "spec": by_name}, {"name": "plain"}],
        "nodePools": with_leaving("1"),
    });
    s.stack().apply(spec).await.wait_ready().await;
    for app in APPS {
        s.run_app_on(app, 1, json!({"serves": app})).await;
    }

    // This leaves a used id in the spec, and a counter above zero.
    let first = Nodes::now(s).await;
    s.stack().patch(json!({"nodePools": with_leaving("2")})).await;
    approve(s, &wait_held(s, "waiting", "NodePoolDrifted").await).await;
    first.wait_replaced(s, "waiting").await;
    wait_settled(s, "waiting").await;
    s.wait_rolled_out("default/waiting").await;

    for app in PINNED {
        pin_app(s, app).await;
    }
    s.stack().patch(json!({"nodePools": pools("3", "2")})).await;
    wait_held(s, "waiting", "NodePoolDrifted").await;
    approve(s, &wait_held(s, "running", "NodePoolDrifted").await).await;
    approve(s, &wait_held(s, "retiring", "Retirement").await).await;
    let are_blocked = |status: &Value| PINNED.iter().all(|pool| rollout_in(status, pool)["state"] == "Blocked");
    wait_fresh(s, "the PDBs keep two rollouts open", are_blocked).await
}

/// Owners come before what they own.
async fn objects(s: &Scenario) -> Vec<Value> {
    let marked = "crds,namespaces,serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings,configmaps,\
        services,poddisruptionbudgets,deployments,validatingadmissionpolicies,validatingadmissionpolicybindings,\
        ec2nodeclasses,nodepools";
    let mut all = Vec::new();
    for query in [
        format!("{marked} --selector {STACK_LABEL} --show-managed-fields"),
        "nodeclaims,nodes --selector karpenter.sh/nodepool".into(),
        "kfs --show-managed-fields".into(),
    ] {
        let list = s.kubectl(&format!("get {query} --all-namespaces --output json")).await.json();
        all.extend(items(&list["items"]).iter().cloned().map(trimmed));
    }
    all
}

/// Without the chart's CRDs, and without what a controller works out again.
fn trimmed(mut object: Value) -> Value {
    let dropped = match text(&object["kind"]) {
        "CustomResourceDefinition" => {
            json!({"spec": null, "status": null, "metadata": {"managedFields": null, "uid": null}})
        }
        "Deployment" | "PodDisruptionBudget" | "EC2NodeClass" | "ValidatingAdmissionPolicy" => json!({"status": null}),
        // The ids must come from the operator under test.
        "KarpenterFargateStack" => json!({"status": {"nodePools": null}}),
        _ => json!({}),
    };
    if let Some(packed) = object.pointer_mut(RELEASE_ENTRY) {
        let (bytes, mut release) = (BASE64_STANDARD.decode(text(packed)).unwrap(), String::new());
        flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut release).unwrap();
        *packed = merged(serde_json::from_str(&release).unwrap(), &json!({"crds": []}));
    }
    merged(merged(object, &dropped), &json!({"metadata": {"resourceVersion": null}}))
}

//! Puts a sandbox into the state in which the release left one.

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use jiff::{SignedDuration, Timestamp};
use kfs_e2e::aws::TEST;
use kfs_e2e::harness::{Scenario, condition, items, name, text};
use kfs_e2e::registry;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::fixture::{self, Placeholders};
use crate::support::*;

/// Each has one pod, on the one node of the pool of its name.
pub const APPS: [&str; 5] = ["waiting", "running", "retiring", "removed", "settled"];
/// Their PDBs keep their pools' rollouts open.
pub const PINNED: [&str; 2] = ["running", "retiring"];
/// Where the ConfigMap `kfs-release` has its content. The fixture has it unpacked.
pub const RELEASE_ENTRY: &str = "/binaryData/release.json.gz";

/// Returns the sandbox, with the operator under test installed but stopped, and the fixture as it applies there.
pub async fn restore() -> (Scenario, Value) {
    let s = Scenario::start().await;
    s.operator().stop().await;
    s.karpenter.set_paused(true);
    let state = on_newest_image(&s, &as_of_now(&fixture::read("state.json")));
    for call in items(&state["awsWrites"]) {
        // A call may carry the id of a role that an earlier one made.
        replay(&s, &Placeholders::of(&s).await.fill(call)).await;
    }
    let state = Placeholders::of(&s).await.fill(&state);

    let (marks, objects): (Vec<_>, Vec<_>) =
        items(&state["objects"]).iter().partition(|object| object["kind"] == "CustomResourceDefinition");
    let crds = install_crds(&s, &marks).await;
    for object in objects {
        store(&s, with_packed_release(object.clone(), &crds)).await;
    }
    for app in APPS {
        s.run_app_on(app, 1, json!({"serves": app})).await;
    }
    for app in PINNED {
        pin_app(&s, app).await;
    }
    s.wait_rolled_out(KARPENTER).await;
    s.karpenter.set_paused(false);
    for class in ["default", "plain"] {
        s.wait_for("ec2nodeclass", class, |live| condition(live, "Ready")["status"] == "True").await;
    }
    (s, state)
}

/// The id of each pool's rollout in a stack's status.
pub fn rollout_ids(status: &Value) -> Value {
    let rolling = items(&status["nodePools"]).iter().filter(|pool| !pool["rollout"].is_null());
    rolling.map(|pool| (text(&pool["name"]), pool["rollout"]["id"].clone())).collect()
}

/// The tags of every AWS resource but Karpenter's own instance profiles, by kind and name.
pub async fn names_and_tags(s: &Scenario) -> Value {
    let account = account(s).await;
    let mut all = BTreeMap::new();
    for (kind, resources) in account.as_object().unwrap() {
        for (name, resource) in resources.as_object().unwrap() {
            if !text(&resource["path"]).starts_with("/karpenter/") {
                all.insert(format!("{kind} {name}"), &resource["tags"]);
            }
        }
    }
    json!(all)
}

/// Moves every time forward by the same whole seconds, so that no node expires as the fixture ages.
fn as_of_now(state: &Value) -> Value {
    let captured: Timestamp = text(&state["capturedAt"]).parse().unwrap();
    let age = SignedDuration::from_secs(Timestamp::now().duration_since(captured).as_secs());
    let time = Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap();
    let shift = |found: &Captures| (found[0].parse::<Timestamp>().unwrap() + age).to_string();
    serde_json::from_str(&time.replace_all(&state.to_string(), shift)).unwrap()
}

/// The nodes ran what `bottlerocket@latest` meant in the sandbox of that day.
fn on_newest_image(s: &Scenario, state: &Value) -> Value {
    let (image, newest) = (Regex::new("ami-[0-9a-f]{17}").unwrap(), s.aws.image_of("bottlerocket@latest").unwrap());
    serde_json::from_str(&image.replace_all(&state.to_string(), newest)).unwrap()
}

async fn replay(s: &Scenario, call: &Value) {
    let (service, action, params) = (text(&call["service"]), text(&call["action"]), &call["params"]);
    let scope = format!("AWS4-HMAC-SHA256 Credential={TEST}/0/{}/{service}/aws4_request", s.aws.region());
    let request = http().post(format!("{}{}", s.aws.url(), text(&call["path"]))).header("authorization", scope);
    let request = if service == "iam" {
        let fields = params.as_object().unwrap().iter().map(|(name, value)| (name.as_str(), text(value)));
        let mut form = form_urlencoded::Serializer::new(String::new());
        request.body(form.append_pair("Action", action).extend_pairs(fields).finish())
    } else {
        request.header("x-amz-target", action).json(params)
    };
    let answer = request.send().await.unwrap();
    assert!(answer.status().is_success(), "{call}: {}", answer.text().await.unwrap());
}

/// Applies the chart's CRDs as the release did, and returns them as the chart has them.
async fn install_crds(s: &Scenario, marks: &[&Value]) -> Value {
    let version = text(&marks[0]["metadata"]["annotations"]["karpenterfargate.dev/karpenter-version"]);
    let files = registry::crds(version).unwrap();
    let crds: Vec<Value> = files.iter().map(|(_, yaml)| serde_saphyr::from_str(yaml).unwrap()).collect();
    let marked = crds.iter().map(|crd| {
        // Upstream's chart may have more CRDs than the stand-in's.
        let mark = marks.iter().find(|mark| name(mark) == name(crd)).unwrap_or(&marks[0]);
        let metadata = merged(mark["metadata"].clone(), &json!({"name": name(crd), "creationTimestamp": null}));
        json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": crd["spec"]})
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": marked.collect::<Value>()});
    s.kubectl("apply --server-side --field-manager kfs -f -").stdin(list.to_string()).ok().await;
    for crd in &crds {
        s.wait_established(&name(crd)).await;
    }
    crds.into()
}

fn with_packed_release(mut object: Value, crds: &Value) -> Value {
    if let Some(release) = object.pointer_mut(RELEASE_ENTRY) {
        release["crds"] = crds.clone();
        let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(release.to_string().as_bytes()).unwrap();
        *release = BASE64_STANDARD.encode(packer.finish().unwrap()).into();
    }
    object
}

/// Straight into etcd: the API server would give the object a new uid, generation and field managers.
async fn store(s: &Scenario, object: Value) {
    let kind = text(&object["kind"]);
    let folder = match kind {
        "KarpenterFargateStack" => "karpenterfargate.dev/karpenterfargatestacks".into(),
        "NodePool" => "karpenter.sh/nodepools".into(),
        "NodeClaim" => "karpenter.sh/nodeclaims".into(),
        "EC2NodeClass" => "karpenter.k8s.aws/ec2nodeclasses".into(),
        "Node" => "minions".into(),
        "Service" => "services/specs".into(),
        "ValidatingAdmissionPolicy" => "validatingadmissionpolicies".into(),
        _ => format!("{}s", kind.to_lowercase()),
    };
    let [key, value] =
        [format!("/registry/{folder}/{}", name(&object)), object.to_string()].map(|part| BASE64_STANDARD.encode(part));
    let put = http().post(format!("{}/v3/kv/put", s.control_plane.etcd_url()));
    put.json(&json!({"key": key, "value": value})).send().await.unwrap().error_for_status().unwrap();
    s.wait_for(kind, &name(&object), |live| live["metadata"]["uid"] == object["metadata"]["uid"]).await;
}

fn http() -> reqwest::Client {
    // Plain HTTP needs no trust store, and loading the machine's is slow.
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

//! Holds what kfs builds against what upstream ships, for each known version. Every difference is
//! named, and a named difference that no longer exists fails too.
//!
//! `KFS_UPSTREAM_DATA` names a folder with `<version>/aws.json` and `<version>/rendered.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;

use kfs::desired::import::CHART_DEFAULTS;
use kfs::desired::karpenter::{Identity, Install};
use kfs::desired::versions::{MINORS, Version};
use kfs::desired::{controller_policy, interruption, roles};
use kfs::model::fields::{self, items, text};
use kfs::model::policy;
use serde_json::{Value, json};

use crate::fixtures::{demo, spec};

const QUEUE: &str = "arn:aws:sqs:us-east-1:123456789012:demo";

struct Upstream {
    version: Version,
    aws: Value,
    objects: Vec<Value>,
}

fn upstream(test: &str) -> Vec<Upstream> {
    let Some(folder) = std::env::var_os("KFS_UPSTREAM_DATA").filter(|folder| !folder.is_empty()).map(PathBuf::from)
    else {
        // Past the test harness's capture, so that it is seen.
        let _ = writeln!(std::io::stderr(), "parity of {test} skipped: KFS_UPSTREAM_DATA is not set");
        return Vec::new();
    };
    let load = |version: Version| {
        let read = |file: &str| std::fs::read_to_string(folder.join(version.to_string()).join(file)).unwrap();
        let (aws, objects) =
            (serde_json::from_str(&read("aws.json")), serde_saphyr::from_multiple(&read("rendered.yaml")));
        Upstream { version, aws: aws.unwrap(), objects: objects.unwrap() }
    };
    MINORS.iter().filter(|minor| minor.supported).map(|minor| load(minor.version)).collect()
}

impl Upstream {
    fn object(&self, kind: &str) -> &Value {
        self.objects.iter().find(|object| object["kind"] == kind).unwrap()
    }

    /// Ours, with the settings with which upstream's chart was rendered.
    fn ours(&self) -> Vec<Value> {
        let install = Install {
            spec: &spec(json!({"karpenter": {"resources": {"memory": "1Gi"}}})).karpenter,
            cluster: &demo(),
            identity: &Identity::new("karpenter"),
            version: self.version,
            image: text(&self.object("Deployment")["spec"]["template"]["spec"]["containers"][0]["image"]).into(),
            role_arn: "arn:aws:iam::123456789012:role/demo-karpenter",
            queue_name: Some("demo"),
        };
        install.manifests().iter().map(|manifest| manifest.document("default")).collect()
    }
}

fn each(value: &Value) -> Vec<&Value> {
    value.as_array().map_or(vec![value], |items| items.iter().collect())
}

/// One line for each action on each resource, with its effect, principal and condition.
fn grants(statements: &Value) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for statement in items(&policy::normalize(&json!({"Statement": statements}))["Statement"]) {
        let Value::Object(fields) = statement else { panic!("{statement}") };
        let known = ["Sid", "Effect", "Principal", "Action", "Resource", "Condition"];
        assert!(fields.keys().all(|key| known.contains(&key.as_str())), "{statement}");
        for action in each(&statement["Action"]) {
            let (effect, principal, condition) =
                (&statement["Effect"], &statement["Principal"], &statement["Condition"]);
            let line = |resource| format!("{} {effect} {principal} {resource} {condition}", text(action));
            lines.extend(each(&statement["Resource"]).into_iter().map(line));
        }
    }
    assert!(!lines.is_empty());
    lines
}

#[test]
fn iam() {
    for Upstream { version, aws, .. } in upstream("IAM") {
        let ours =
            controller_policy::policy(&demo(), version, &[demo().role_arn("KarpenterNodeRole-demo")], &[QUEUE.into()]);
        let (ours, theirs) = (grants(&ours["Statement"]), grants(&aws["controllerStatements"]));
        let differing: BTreeSet<_> =
            ours.symmetric_difference(&theirs).map(|line| line.split(' ').next().unwrap()).collect();
        // 1.12 gets these two as upstream corrected them in 1.13: the first by a condition, since it
        // takes no resource, and the second only in the cluster's region.
        let deliberate = ["arc-zonal-shift:GetManagedResource", "ec2:DescribeInstanceStatus"];
        assert_eq!(differing, deliberate.into_iter().filter(|_| version.minor == 12).collect(), "{version}");

        let theirs: BTreeSet<String> = serde_json::from_value(aws["nodeRolePolicyArns"].clone()).unwrap();
        assert_eq!(roles::node(&demo(), &[]).managed_policies, theirs, "{version}");
    }
}

/// The one difference: a rule for each source where upstream has one for each type.
#[test]
fn events() {
    let pairs = |pattern: &Value| -> Vec<String> {
        assert_eq!(pattern.as_object().unwrap().len(), 2);
        items(&pattern["detail-type"]).iter().map(|kind| format!("{} {kind}", pattern["source"])).collect()
    };
    for Upstream { version, aws, .. } in upstream("events") {
        let ours: BTreeSet<_> =
            interruption::rules(&demo(), version, QUEUE).iter().flat_map(|rule| pairs(&rule.pattern)).collect();
        assert_eq!(ours, items(&aws["eventPatterns"]).iter().flat_map(pairs).collect(), "{version}");
        let queue = interruption::Queue { name: "demo".into(), arn: QUEUE.into(), owned: true };
        assert_eq!(grants(&queue.policy()["Statement"]), grants(&aws["queuePolicy"]["Statement"]), "{version}");
    }
}

/// One line for each thing that a role allows, and for each binding.
fn permissions(objects: &[Value]) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for object in objects {
        let of = format!(
            "{} {}/{}",
            text(&object["kind"]),
            text(&object["metadata"]["namespace"]),
            text(&object["metadata"]["name"])
        );
        lines.extend(object.get("roleRef").map(|role| format!("{of}: {role} {}", object["subjects"])));
        for rule in items(&object["rules"]) {
            for resource in items(&rule["resources"]) {
                let line = |verb| format!("{of}: {verb} {} {resource} {}", rule["apiGroups"], rule["resourceNames"]);
                lines.extend(items(&rule["verbs"]).iter().map(line));
            }
        }
    }
    lines
}

#[test]
fn rbac() {
    for upstream in upstream("RBAC") {
        let (ours, theirs) = (permissions(&upstream.ours()), permissions(&upstream.objects));
        let differing: BTreeSet<_> =
            ours.symmetric_difference(&theirs).map(|line| line.split(':').next().unwrap()).collect();
        // Left out: it lets everyone bound to `admin` edit and delete pools, around the stack.
        assert_eq!(differing, ["ClusterRole /karpenter-admin"].into(), "{}", upstream.version);
    }
}

#[test]
fn deployment_and_its_companions() {
    const ENV: &str = "spec.template.spec.containers[controller].env";
    let deliberate = [
        // Fargate has no instance metadata from which to learn the region, and a private VPC no global STS.
        format!("{ENV}[AWS_REGION].value"),
        format!("{ENV}[AWS_STS_REGIONAL_ENDPOINTS].value"),
        // Left over from the webhook that 1.1 removed.
        format!("{ENV}[KARPENTER_SERVICE].value"),
        format!("{ENV}[KUBERNETES_MIN_VERSION].value"),
        // No old pod goes before a new one is ready.
        "spec.strategy.rollingUpdate.maxSurge".into(),
        "spec.strategy.rollingUpdate.maxUnavailable".into(),
        // A new role restarts the pods.
        "spec.template.metadata.annotations[karpenterfargate.dev/role]".into(),
        // The API server's own defaults, written out on one side only.
        "spec.strategy.type".into(),
        "spec.template.spec.schedulerName".into(),
        format!("{ENV}[SYSTEM_NAMESPACE].valueFrom.fieldRef.apiVersion"),
    ];
    for upstream in upstream("the Deployment") {
        let (all, version) = (upstream.ours(), upstream.version);
        let ours = |kind: &str| all.iter().find(|object| object["kind"] == kind).unwrap();
        let spec_of = |object: &Value| json!({"spec": object["spec"]});
        let gates = |value: &Value| text(value).split(',').map(String::from).collect::<BTreeSet<_>>();
        let mut changes = fields::changed(&spec_of(upstream.object("Deployment")), &spec_of(ours("Deployment")));
        changes.retain(|change| {
            let is_default = CHART_DEFAULTS.iter().any(|(name, value)| {
                change.path == format!("{ENV}[{name}].value") && change.from == *value && change.to.is_null()
            });
            let same_gates = change.path.contains("FEATURE_GATES") && gates(&change.from) == gates(&change.to);
            !(is_default || same_gates || change.path.ends_with("].name"))
        });
        assert_eq!(
            changes.into_iter().map(|change| change.path).collect::<BTreeSet<_>>(),
            deliberate.clone().into(),
            "{version}"
        );

        for kind in ["Service", "PodDisruptionBudget"] {
            assert_eq!(ours(kind)["spec"], upstream.object(kind)["spec"], "{kind} of {version}");
        }
        for pointer in ["/metadata/annotations", "/automountServiceAccountToken"] {
            assert_eq!(
                ours("ServiceAccount").pointer(pointer),
                upstream.object("ServiceAccount").pointer(pointer),
                "{version}"
            );
        }
    }
}

/// Each field's path, with its default and whether it is required.
fn promises(path: String, schema: &Value, is_required: bool, found: &mut BTreeMap<String, (Value, bool)>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        promises(format!("{path}.{name}"), field, items(&schema["required"]).contains(&json!(name)), found);
    }
    if let Some(item) = schema.get("items") {
        promises(format!("{path}[]"), item, false, found);
    }
    found.insert(path, (schema["default"].clone(), is_required));
}

/// The way back from an upgrade rests on this: an older controller runs under the newer CRDs.
#[test]
fn no_minors_crds_drop_a_field_or_add_one_that_an_older_controller_would_have_to_write() {
    let folder = PathBuf::from(std::env::var_os("KFS_UPSTREAM_DATA").unwrap_or_default());
    for pair in upstream("CRDs").windows(2) {
        for file in ["karpenter.sh_nodepools", "karpenter.sh_nodeclaims", "karpenter.k8s.aws_ec2nodeclasses"] {
            let [older, newer] = [pair[0].version, pair[1].version].map(|version| {
                let text = std::fs::read_to_string(folder.join(format!("{version}/crds/{file}.yaml"))).unwrap();
                let (crd, mut found): (Value, _) = (serde_saphyr::from_str(&text).unwrap(), BTreeMap::new());
                promises(String::new(), &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], false, &mut found);
                found
            });
            assert!(older.len() > 20 && older.keys().all(|path| newer.contains_key(path)), "{file}");
            let has_parent = |path: &str| path.rsplit_once('.').is_some_and(|(parent, _)| older.contains_key(parent));
            for (path, (default, is_required)) in newer.iter().filter(|(path, _)| has_parent(path)) {
                let (old_default, was_required) = older.get(path).cloned().unwrap_or_default();
                assert!(*default == old_default && (was_required || !is_required), "{} {path}", pair[1].version);
            }
        }
    }
}

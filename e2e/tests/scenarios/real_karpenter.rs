//! The operator beside a real Karpenter controller. `docs/real-karpenter.md` says how to run this.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::InstanceStateName;
use kfs_e2e::harness::{Scenario, condition, eventually, name, text};
use kfs_e2e::permissions::{self, Identity};
use kfs_e2e::real_karpenter;
use serde_json::{Value, json};

use crate::support::merged;

const POOL: &str = "karpenter.sh/nodepool";
const ZONE: &str = "topology.kubernetes.io/zone";
const ACCOUNT: &str = "system:serviceaccount:karpenter:karpenter";
const NODES: usize = 2;

#[tokio::test]
async fn from_no_nodes_to_teardown() {
    let Some(s) = start().await else { return };
    it_leads_and_the_defaults_are_ready(&s).await;
    pending_pods_get_nodes(&s).await;
    it_reads_an_interruption(&s).await;
    the_hold_stops_a_drift_until_it_is_approved(&s).await;
    retirement_moves_the_pods(&s).await;
    let role = controller_role(&s).await;
    teardown_leaves_no_instance(&s).await;
    rbac_refused_it_nothing(&s, "pods/eviction");
    let among = ["ec2:CreateFleet", "iam:PassRole", "sqs:DeleteMessage", "ec2:TerminateInstances"];
    its_policy_and_boundary_allow_every_aws_call(&s, &role, &among);
}

#[tokio::test]
async fn the_plan_agrees_with_its_drift() {
    let Some(s) = start().await else { return };
    let mut base = json!({
        "pool": {"disruption": {"consolidateAfter": "Never"}},
        "class": {},
    });
    s.stack().patch(spec(&base)).await.wait_ready().await;
    pending_pods_get_nodes(&s).await;
    let before = s.claims_by_pool().await;

    // These stay, so one that did drift a node would also upset every later count.
    for edit in harmless_edits(&s) {
        json_patch::merge(&mut base, &edit);
        drifts_nothing_as_planned(&s, &base).await;
    }
    let edits = drifting_edits(&s).await;
    for (edit, reason, nodes) in &edits {
        drifts_as_planned(&s, &base, edit, reason, *nodes).await;
    }
    assert_eq!(s.claims_by_pool().await, before);

    // Karpenter may pass the other role only while a class names it.
    let (other_role, ..) = edits.iter().find(|(edit, ..)| edit["class"]["role"].is_string()).unwrap();
    apply(&s, &merged(base, other_role)).await;
    rbac_refused_it_nothing(&s, "nodeclaims/status");
    its_policy_and_boundary_allow_every_aws_call(&s, &controller_role(&s).await, &["ec2:DescribePlacementGroups"]);
}

#[tokio::test]
async fn the_plan_agrees_on_reservations_and_the_ca_bundle() {
    let Some(s) = start().await else { return };
    let reserved = json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["reserved"]});
    let reservations = |ids: &[&str]| {
        let terms: Value = ids.iter().map(|id| json!({"id": id})).collect();
        json!({"class": {"capacityReservationSelectorTerms": terms}})
    };
    let base = json!({
        "pool": {"disruption": {"consolidateAfter": "Never"}, "template": {"spec": {"requirements": [reserved]}}},
        "caBundle": "b2xk",
    });
    let base = merged(base, &reservations(&["cr-0a"]));
    apply(&s, &base).await;
    s.stack().wait_ready().await;
    pending_pods_get_nodes(&s).await;
    let before = s.claims_by_pool().await;

    let wider = merged(base, &reservations(&["cr-0a", "cr-0b"]));
    drifts_nothing_as_planned(&s, &wider).await;
    drifts_as_planned(&s, &wider, &reservations(&["cr-0b"]), "CapacityReservationDrift", NODES).await;
    drifts_as_planned(&s, &wider, &json!({"caBundle": "bmV3"}), "NodeClassDrift", NODES).await;
    assert_eq!(s.claims_by_pool().await, before);
    rbac_refused_it_nothing(&s, "nodeclaims/status");
    its_policy_and_boundary_allow_every_aws_call(&s, &controller_role(&s).await, &["ec2:DescribeCapacityReservations"]);
}

async fn drifts_nothing_as_planned(s: &Scenario, edited: &Value) {
    let forecast = plan(s, edited).await;
    assert!(forecast["replaces"] == 0 && forecast["mayReplace"] == 0, "{edited}: {forecast}");
    apply(s, edited).await;
    s.stack().wait_ready().await;
    let claims = s.list("nodeclaim", "").await;
    assert!(claims.iter().all(|claim| condition(claim, "Drifted").is_null()), "{edited}");
}

/// Plans an edit, makes it, and takes it back.
async fn drifts_as_planned(s: &Scenario, base: &Value, edit: &Value, reason: &str, nodes: usize) {
    let edited = merged(base.clone(), edit);
    let forecast = plan(s, &edited).await;
    let [certain, possible] = ["replaces", "mayReplace"].map(|count| forecast[count].as_u64().unwrap() as usize);
    eprintln!("{edit}: the plan says {certain}, and perhaps {possible} more");
    // What an alias resolves to cannot be known beforehand.
    assert_eq!((certain, possible), if reason == "AMIDrift" { (0, nodes) } else { (nodes, 0) }, "{forecast}");
    assert!(forecast["causes"].as_array().unwrap().iter().any(|cause| cause["reason"] == reason), "{forecast}");
    apply(s, &edited).await;
    s.wait_drifted(reason, nodes).await;
    apply(s, base).await;
    s.wait_drifted(reason, 0).await;
}

async fn start() -> Option<Scenario> {
    if real_karpenter::binary().is_none() {
        eprintln!("skipped: KFS_KARPENTER_BIN is not set");
        return None;
    }
    let s = Scenario::start().await;
    s.stack().apply(json!({})).await.wait_ready().await;
    Some(s)
}

async fn it_leads_and_the_defaults_are_ready(s: &Scenario) {
    let lease = s.get("lease", "karpenter/karpenter-leader-election").await;
    assert_ne!(text(&lease["spec"]["holderIdentity"]), "");
    for kind in ["ec2nodeclass", "nodepool"] {
        assert_eq!(condition(&s.get(kind, "default").await, "Ready")["status"], "True");
    }
}

async fn pending_pods_get_nodes(s: &Scenario) {
    s.run_app(NODES as u32).await;
    wait_settled(s, "default").await;
}

async fn it_reads_an_interruption(s: &Scenario) {
    let claim = s.list("nodeclaim", "").await.remove(0);
    s.aws.send_spot_interruption(instance_id(&claim)).await.unwrap();
    s.wait_event("SpotInterrupted", "").await;
    s.wait_gone("nodeclaim", &name(&claim)).await;
    wait_settled(s, "default").await;
}

async fn the_hold_stops_a_drift_until_it_is_approved(s: &Scenario) {
    let before = s.claims("default").await;
    let template = json!({"metadata": {"labels": {"team": "web"}}});
    s.stack().patch(json!({"nodePools": [{"name": "default", "spec": {"template": template}}]})).await;
    s.wait_drifted("NodePoolDrifted", NODES).await;
    // Karpenter says this when it has drifted nodes to choose from and no budget for them.
    s.wait_event("DisruptionBlocked", "No allowed disruptions for disruption reason Drifted").await;
    assert_eq!(s.claims("default").await, before);

    approve(s, "default").await;
    eventually("the rollout has ended", async || {
        let rollout = s.stack().status().await["nodePools"][0]["rollout"].take();
        assert_ne!(rollout["state"], "Blocked", "{rollout}");
        rollout.is_null()
    })
    .await;
    wait_settled(s, "default").await;
    assert!(s.claims("default").await.is_disjoint(&before));
    let budgets = s.get("nodepool", "default").await["spec"]["disruption"]["budgets"].take();
    assert_eq!(budgets, json!([{"nodes": "10%"}, {"nodes": "0", "reasons": ["Drifted"]}]));
}

async fn retirement_moves_the_pods(s: &Scenario) {
    let before = s.claims("default").await;
    s.stack().patch(json!({"nodePools": []})).await;
    approve(s, "default").await;
    let blocked = s.stack().wait_rollout("default", "Blocked").await;
    assert!(text(&blocked["message"]).contains("Not all pods would schedule"), "{blocked}");
    assert_eq!(s.claims("default").await, before);

    s.stack().patch(json!({"nodePools": [{"name": "next"}]})).await;
    s.wait_gone("nodepool", "default").await;
    wait_settled(s, "next").await;
}

async fn teardown_leaves_no_instance(s: &Scenario) {
    assert_eq!(running_instances(s).await.len(), NODES);
    s.stack().patch(json!({"deletionPolicy": "Delete"})).await.wait_ready().await;
    s.stack().annotate("karpenterfargate.dev/allow-delete", "true").await;
    s.delete("kfs", "default").await;
    s.wait_gone("kfs", "default").await;
    assert_eq!(running_instances(s).await, BTreeSet::new());
    assert!(s.list("node", POOL).await.is_empty());
    assert_eq!(s.aws.snapshot().await.unwrap()["instanceProfiles"], json!({}));
    let templates = s.ec2().describe_launch_templates().send().await;
    assert_eq!(templates.unwrap().launch_templates(), []);
}

async fn controller_role(s: &Scenario) -> String {
    text(&s.stack().status().await["aws"]["controllerRoleArn"]).into()
}

/// `among` shows that its requests were recorded.
fn rbac_refused_it_nothing(s: &Scenario, among: &str) {
    let mut requests = s.audit.requests_since(Default::default()).unwrap();
    requests.retain(|request| request.user == ACCOUNT);
    assert!(requests.iter().any(|request| request.resource == among));
    requests.retain(|request| request.code == 403);
    assert_eq!(requests, []);
}

fn its_policy_and_boundary_allow_every_aws_call(s: &Scenario, role: &str, among: &[&str]) {
    let needed = permissions::needed_by(&s.aws, role).unwrap();
    let actions: BTreeSet<_> = needed.iter().map(|access| access.action.as_str()).collect();
    eprintln!("Karpenter needed {actions:?}");
    for action in among {
        assert!(actions.contains(action), "{action}");
    }
    let identity = Identity::of(&s.aws, role).unwrap();
    assert!(identity.boundary.is_some());
    assert_eq!(identity.denied(&needed).unwrap(), []);
}

fn harmless_edits(s: &Scenario) -> Vec<Value> {
    let network = s.aws.network();
    let subnets = [&network.spare, &network.private[1], &network.private[0]].map(|subnet| json!({"id": subnet.id}));
    let categories =
        json!({"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": ["r", "m", "c", "t"]});
    vec![
        json!({"pool": {"limits": {"cpu": "1"}, "weight": 10, "disruption": {"budgets": [{"nodes": "2"}]}}}),
        json!({"pool": {"template": {"spec": {"expireAfter": "43200m", "requirements": [categories]}}}}),
        json!({"class": {"amiFamily": "Bottlerocket", "amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}}),
        json!({"class": {"metadataOptions": {"httpTokens": "required"}}}),
        json!({"class": {"subnetSelectorTerms": subnets, "ipPrefixCount": 1}}),
    ]
}

/// Each edit with the reason that Karpenter should give, and for how many nodes.
async fn drifting_edits(s: &Scenario) -> Vec<(Value, &'static str, usize)> {
    let network = s.aws.network();
    let ec2 = s.ec2();
    let group = ec2.create_security_group().group_name("extra").description("extra").vpc_id(&network.vpc_id);
    let groups = [group.send().await.unwrap().group_id.unwrap(), network.cluster_security_group_id.clone()];
    let profile = s.get("ec2nodeclass", "spare").await["status"]["instanceProfile"].take();
    let other_role = s.stack().status().await["aws"]["podExecutionRoleArn"].take();
    s.bootstrap(&format!("--allow-node-role {}", text(&other_role))).await;

    let taints = json!([{"key": "team", "effect": "PreferNoSchedule"}]);
    let pool_fields = [
        json!({"metadata": {"labels": {"team": "web"}}}),
        json!({"metadata": {"annotations": {"team": "web"}}}),
        json!({"spec": {"taints": taints}}),
        json!({"spec": {"taints": []}}),
        json!({"spec": {"startupTaints": taints}}),
        json!({"spec": {"expireAfter": "Never"}}),
        json!({"spec": {"terminationGracePeriod": "1h"}}),
    ];
    let class_fields = [
        json!({"userData": "[settings.kubernetes]\n"}),
        json!({"role": text(&other_role).rsplit('/').next()}),
        json!({"instanceProfile": profile}),
        json!({"tags": {"team": "web"}}),
        json!({"tags": {}}),
        json!({"kubelet": {"maxPods": 20}}),
        json!({"kubelet": {}}),
        json!({"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "8Gi"}}]}),
        json!({"instanceStorePolicy": "RAID0"}),
        json!({"metadataOptions": {"httpPutResponseHopLimit": 2}}),
        json!({"detailedMonitoring": false}),
        json!({"associatePublicIPAddress": false}),
        json!({"context": "reserved"}),
        json!({"networkInterfaces": [{"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"}]}),
        json!({"connectionTracking": {"udpTimeout": 40}}),
        json!({"cpuOptions": {"nestedVirtualization": "disabled"}}),
        json!({"placementGroupSelector": {"name": "close"}}),
        json!({"amiFamily": "Custom"}),
    ];
    let require = |key: &str, value: &str| json!({"pool": {"template": {"spec": {"requirements": [{"key": key, "operator": "In", "values": [value]}]}}}});
    let class = |spec: Value| json!({"class": spec});
    let mut edits = vec![
        (require(ZONE, &network.private[0].zone), "RequirementsDrifted", 1),
        (require("team", "web"), "RequirementsDrifted", NODES),
        (json!({"nodeClass": "spare"}), "NodePoolDrifted", NODES),
        (class(json!({"amiSelectorTerms": [{"alias": "bottlerocket@v1.40.0"}]})), "AMIDrift", NODES),
        (class(json!({"subnetSelectorTerms": [{"id": network.private[0].id}]})), "SubnetDrift", 1),
        (class(json!({"securityGroupSelectorTerms": groups.map(|id| json!({"id": id}))})), "SecurityGroupDrift", NODES),
    ];
    edits.extend(pool_fields.map(|template| (json!({"pool": {"template": template}}), "NodePoolDrifted", NODES)));
    edits.extend(class_fields.map(|spec| (class(spec), "NodeClassDrift", NODES)));
    edits
}

/// A stack's spec from those of its pool and class.
fn spec(parts: &Value) -> Value {
    let class = parts["nodeClass"].as_str().unwrap_or("default");
    json!({
        "karpenter": parts["caBundle"].as_str().map(|bundle| json!({"env": {"CLUSTER_CA_BUNDLE": bundle}})),
        "nodeClasses": [{"name": "default", "spec": parts["class"]}, {"name": "spare"}],
        "nodePools": [{"name": "default", "nodeClass": class, "spec": parts["pool"]}],
    })
}

/// What `kfs plan` says of the pool.
async fn plan(s: &Scenario, parts: &Value) -> Value {
    let output = s.kfs("plan -o json -f -").stdin(s.stack().manifest(spec(parts)).to_string()).await;
    assert_ne!(output.code, 1, "{output:?}");
    output.json()["pools"][0].take()
}

async fn apply(s: &Scenario, parts: &Value) {
    s.stack().patch(spec(parts)).await.reconcile().await;
}

async fn approve(s: &Scenario, pool: &str) {
    let rollout = s.stack().wait_rollout(pool, "Pending").await;
    s.kfs("approve").arg(text(&rollout["id"])).ok().await;
}

/// Waits until the app runs on its nodes, all of `pool`, and no other instance does.
async fn wait_settled(s: &Scenario, pool: &str) {
    eventually(&format!("{pool} has all the nodes"), async || {
        let claims = s.list("nodeclaim", "").await;
        let is_up = |claim: &Value| {
            let metadata = &claim["metadata"];
            metadata["labels"][POOL] == pool
                && metadata["deletionTimestamp"].is_null()
                && condition(claim, "Ready")["status"] == "True"
        };
        let instances: BTreeSet<_> = claims.iter().map(|claim| instance_id(claim).to_owned()).collect();
        claims.len() == NODES && claims.iter().all(is_up) && running_instances(s).await == instances
    })
    .await;
    s.wait_rolled_out("default/app").await;
}

async fn running_instances(s: &Scenario) -> BTreeSet<String> {
    let answer = s.ec2().describe_instances().send().await.unwrap();
    let instances = answer.reservations().iter().flat_map(|reservation| reservation.instances());
    instances
        .filter(|instance| instance.state().and_then(|state| state.name()) != Some(&InstanceStateName::Terminated))
        .filter_map(|instance| instance.instance_id.clone())
        .collect()
}

fn instance_id(claim: &Value) -> &str {
    text(&claim["status"]["providerID"]).rsplit('/').next().unwrap_or_default()
}

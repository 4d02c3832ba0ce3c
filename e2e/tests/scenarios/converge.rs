//! From a cluster with no nodes to a working Karpenter, on each kind of cluster.

use std::time::Duration;

use kfs_e2e::aws::{self, AuthMode, CoreDns, Delays, Fault, Faults};
use kfs_e2e::fargate::COMPUTE_TYPE;
use kfs_e2e::harness::{Install, Scenario, condition, eventually, items, text};
use kfs_e2e::{Options, karpenter, registry};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn one_apply_gives_a_working_karpenter_that_then_writes_nothing() {
    let s = Scenario::start_with(Options::default(), Install::with_resync("1s")).await;
    assert!(!all_on_fargate(&s, DNS_PODS).await);
    s.kubectl("apply -f -").stdin(include_str!("../../../examples/stack.yaml")).ok().await;
    let status = s.stack().wait_ready().await;

    let conditions: Vec<_> =
        items(&status["conditions"]).iter().map(|c| format!("{}={}", text(&c["type"]), text(&c["status"]))).collect();
    let stages = ["", "Cluster", "Iam", "Fargate", "Interruption", "Karpenter", "CoreDNS", "NodePools"];
    assert_eq!(conditions, stages.map(|stage| format!("{stage}Ready=True")));
    assert!(all_on_fargate(&s, DNS_PODS).await && all_on_fargate(&s, KARPENTER_PODS).await);
    let role = text(&status["aws"]["controllerRoleArn"]);
    let account_annotations = &s.get("serviceaccount", KARPENTER).await["metadata"]["annotations"];
    assert_eq!(account_annotations["eks.amazonaws.com/role-arn"], role);
    let pod = s.get("deployment", KARPENTER).await["spec"]["template"]["spec"].take();
    assert_eq!(
        pod["containers"][0]["image"],
        format!("{}:1.14.1@{}", registry::IMAGE_REPOSITORY, registry::image_digest("1.14.1"))
    );
    assert!(
        items(&pod["containers"][0]["env"])
            .contains(&json!({"name": "INTERRUPTION_QUEUE", "value": status["aws"]["queueName"]}))
    );
    assert_eq!(
        s.aws.snapshot().await.unwrap()["serviceLinkedRoles"].to_string().matches("AWSServiceRoleForEC2Spot").count(),
        1
    );

    // The public subnet is the cluster's too, and must be left out.
    let mut private = s.aws.network().private.clone().map(|subnet| subnet.id);
    private.sort();
    let class = s.get("ec2nodeclass", "default").await;
    assert_eq!(class["spec"]["subnetSelectorTerms"], json!(private.clone().map(|id| json!({"id": id}))));
    assert_eq!(class["spec"]["securityGroupSelectorTerms"], json!([{"id": s.aws.network().cluster_security_group_id}]));
    assert_eq!(
        s.aws
            .fargate_profiles()
            .iter()
            .find(|profile| profile.name == status["aws"]["fargateProfiles"][0])
            .unwrap()
            .subnets,
        private
    );

    s.run_app(2).await;
    let claim = s.list("nodeclaim", "").await.remove(0);
    s.aws.send_spot_interruption(name_in(&claim["status"]["providerID"])).await.unwrap();
    s.wait_gone("nodeclaim", text(&claim["metadata"]["name"])).await;
    assert_eq!(s.karpenter.terminations()[0].cause, karpenter::Cause::Interrupted);
    s.wait_rolled_out("default/app").await;
    wait_fresh(&s, "both nodes are counted", |status| {
        status["nodePools"] == json!([{"name": "default", "nodes": 2, "drifted": 0}])
    })
    .await;

    let table = s.kubectl("get kfs").ok().await;
    let words: Vec<_> = table.split_whitespace().take(14).collect();
    assert_eq!(words.join(" "), "NAME READY KARPENTER POOLS NODES AWAITING STATUS AGE default True 1.14.1 1 2 0");
    assert!(s.kubectl("explain kfs.spec.nodePools.rollout").ok().await.contains("spec.approvals"));
    s.wait_event("Created", "Deployment karpenter/karpenter").await;
    assert_eq!(warnings(&s).await, [] as [Value; 0]);

    let (aws_mark, kube_mark, pulls) = (s.aws.mark(), s.audit.mark(), s.registry.pulls());
    let resyncs = || s.aws.product_calls_since(aws_mark).iter().filter(|call| call.action == "DescribeCluster").count();
    eventually("three whole resyncs have run", async || resyncs() > 3).await;
    assert!(s.aws.product_writes_since(aws_mark).is_empty());
    let requests = s.audit.requests_since(kube_mark).unwrap();
    let operators =
        || requests.iter().filter(|request| request.user == s.operator().user() && request.resource != "leases");
    assert!(operators().count() > 0);
    assert_eq!(
        operators()
            .find(|request| !["get", "list", "watch"].contains(&request.verb.as_str()))
            .map(|r| format!("{r:?}")),
        None
    );
    assert_eq!(s.registry.pulls(), pulls);

    suspending_stops_every_write(&s).await;
}

async fn suspending_stops_every_write(s: &Scenario) {
    s.stack().patch(json!({"suspend": true})).await.wait_condition("Ready", "True", "Suspended", "").await;
    let mark = s.aws.mark();
    s.delete("service", KARPENTER).await;
    s.stack().patch(json!({"tags": {"team": "platform"}, "nodePools": [pool("default", "2")]})).await;
    s.stack().wait_condition("KarpenterReady", "False", "Suspended", "create Service karpenter/karpenter").await;
    s.stack().wait_condition("IamReady", "False", "Suspended", "tags.team").await;
    assert!(s.aws.product_writes_since(mark).is_empty());
    assert_eq!(s.find("service", KARPENTER).await, None);
    assert!(s.get("nodepool", "default").await["spec"]["template"]["metadata"]["labels"].is_null());

    s.stack().patch(json!({"suspend": false})).await.wait_ready().await;
    s.get("service", KARPENTER).await;
    assert!(!s.aws.product_writes_since(mark).is_empty());
}

#[tokio::test]
async fn an_old_style_cluster_in_china_with_the_longest_name_works() {
    let s = start_on(aws::Options {
        cluster_name: format!("eks-{}", "Long_name-".repeat(10))[..100].into(),
        region: "cn-northwest-1".into(),
        auth_mode: AuthMode::ConfigMap,
        core_dns: CoreDns::SelfManaged { ec2_annotation: true },
        ..aws::Options::default()
    })
    .await;
    let rows = async || {
        text(&s.find("configmap", "kube-system/aws-auth").await.unwrap_or_default()["data"]["mapRoles"]).to_owned()
    };
    let set_rows = async |rows: &str| {
        let metadata = json!({"name": "aws-auth", "namespace": "kube-system"});
        s.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mapRoles": rows, "mapUsers": "[]"}})).await;
    };
    let others = format!(
        "{}\n- rolearn: arn:aws-cn:iam::123456789012:role/admins\n  username: admin\n  groups: [system:masters]\n",
        rows().await
    );
    set_rows(&others).await;
    let before = account(&s).await;

    let status = s.stack().apply(json!({})).await.wait_ready().await;
    s.run_app(1).await;
    assert!(all_on_fargate(&s, DNS_PODS).await);
    let (node_role, pod_role) = (text(&status["aws"]["nodeRoleArn"]), text(&status["aws"]["podExecutionRoleArn"]));
    assert!(node_role.starts_with("arn:aws-cn:iam::") && rows().await.contains("role/admins"));
    let made = account(&s).await;
    assert_eq!(
        made["roles"][name_in(&json!(node_role))]["trust"]["Statement"][0]["Principal"]["Service"],
        "ec2.amazonaws.com.cn"
    );
    assert!(!made.to_string().contains("arn:aws:"));

    // Someone overwrites aws-auth, and both of our rows come back from the watch.
    set_rows(&others).await;
    eventually("both roles may join again", async || {
        s.aws.is_node_role_authorized(node_role).await.unwrap()
            && s.aws.is_fargate_role_authorized(pod_role).await.unwrap()
    })
    .await;
    assert!(rows().await.contains("role/admins"));
    assert_eq!(s.get("configmap", "kube-system/aws-auth").await["data"]["mapUsers"], "[]");

    // An updater puts the annotation back.
    let annotated = |value| json!({"spec": {"template": {"metadata": {"annotations": {COMPUTE_TYPE: value}}}}});
    let annotation =
        |deployment: &Value| deployment["spec"]["template"]["metadata"]["annotations"][COMPUTE_TYPE].clone();
    s.patch("deployment", "kube-system/coredns", annotated("ec2")).await;
    s.wait_for("deployment", "kube-system/coredns", |deployment| annotation(deployment) == "fargate").await;

    delete_everything(&s).await;
    assert_eq!(account(&s).await, before);
    assert_eq!(annotation(&s.get("deployment", "kube-system/coredns").await), "ec2");
    assert!(
        rows().await.contains("role/admins") && !rows().await.contains(node_role) && !rows().await.contains(pod_role)
    );
}

#[tokio::test]
async fn a_bare_cluster_on_a_slow_and_busy_aws_gets_its_add_ons_without_a_stall() {
    let bare = aws::Options {
        auth_mode: AuthMode::Api,
        core_dns: CoreDns::Absent,
        vpc_cni: false,
        kube_proxy: false,
        ..Default::default()
    };
    let s = start_on(bare).await;
    let eks = s.eks();
    let role = s.create_service_role("theirs", "eks-fargate-pods.amazonaws.com").await;
    let delays =
        |profile_create| Delays { profile_create, iam_propagation: Duration::from_secs(2), ..Delays::default() };
    s.aws.set_delays(Delays { iam_propagation: Duration::ZERO, ..delays(Duration::MAX) });
    let selector = aws_sdk_eks::types::FargateProfileSelector::builder().namespace("theirs").build();
    let theirs = eks.create_fargate_profile().cluster_name("demo").fargate_profile_name("theirs").selectors(selector);
    theirs.pod_execution_role_arn(role).subnets(&s.aws.network().spare.id).send().await.unwrap();
    s.aws.set_delays(delays(Duration::MAX));
    s.aws.set_faults(Faults::always(Fault::Throttle, "sqs:*"));
    s.kubelet.fail_images("coredns", "ImagePullBackOff");

    let stack = s.stack();
    stack.apply(json!({})).await;
    stack.wait_condition("InterruptionReady", "False", "Retrying", "hrottl").await;
    stack.wait_condition("FargateReady", "False", "Retrying", "theirs in status CREATING").await;
    stack.wait_condition("IamReady", "True", "", "").await;
    assert_eq!(condition(&stack.get().await, "Reconciling")["status"], "True");
    assert_eq!(s.find("deployment", KARPENTER).await, None, "its pods would never be given to Fargate");
    s.aws.set_faults(Faults::default());
    s.aws.set_delays(delays(Duration::from_secs(1)));

    // Karpenter does not wait for DNS.
    stack.wait_condition("NodePoolsReady", "True", "", "").await;
    stack.wait_condition("CoreDNSReady", "False", "RollingOut", "ImagePullBackOff").await;
    s.kubelet.heal_images();
    stack.wait_ready().await;
    assert_eq!(warnings(&s).await, [] as [Value; 0]);
    let addons = async || account(&s).await["addons"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(addons().await, ["coredns", "kube-proxy", "vpc-cni"]);
    assert!(all_on_fargate(&s, DNS_PODS).await);
    assert_eq!(s.find("configmap", "kube-system/aws-auth").await, None);

    // Left alone, CoreDNS keeps the profile that it runs under.
    let dns = Floor::watch(&s, DNS_PODS).await;
    let mark = s.aws.mark();
    stack.patch(json!({"coreDNS": {"placement": "Unmanaged"}})).await.wait_ready().await;
    assert!(s.aws.product_writes_since(mark).is_empty());
    stack.patch(json!({"coreDNS": {"placement": "Nodes"}})).await;
    eventually("no profile selects CoreDNS", async || !format!("{:?}", s.aws.fargate_profiles()).contains("kube-dns"))
        .await;
    stack.wait_ready().await;
    assert!(!s.claims("default").await.is_empty());
    assert!(s.list("pod", DNS_PODS).await.iter().all(|pod| pod["spec"]["schedulerName"] != "fargate-scheduler"));
    dns.assert_at_least(1);

    // DNS returns to Fargate before the nodes go, and what the stack installed goes last.
    stack.patch(json!({"deletionPolicy": "Delete"})).await.annotate(ALLOW_DELETE, "true").await;
    s.aws.set_delays(Delays { profile_create: Duration::MAX, ..Delays::default() });
    let nodes = Nodes::now(&s).await;
    s.delete("kfs", "default").await;
    stack.wait_condition("Ready", "False", "", "CoreDNS moves to Fargate before").await;
    nodes.assert_same(&s, "a deletion that waits for DNS").await;
    s.aws.set_delays(Delays::default());
    s.wait_gone("kfs", "default").await;
    eventually("the add-ons are gone", async || addons().await.is_empty()).await;
}

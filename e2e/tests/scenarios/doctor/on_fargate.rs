use kfs_e2e::Options;
use kfs_e2e::fargate::{COMPUTE_TYPE, PROFILE_LABEL};
use kfs_e2e::harness::{HelmKarpenter, Host, Installed, Scenario, name, text};
use serde_json::json;

use super::*;

const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

#[tokio::test]
async fn it_names_what_breaks_a_helm_install_on_fargate() {
    let s = Scenario::without_operator(Options::default()).await;
    let installed = s.install_helm_karpenter(HelmKarpenter::on(Host::Fargate)).await;
    healthy(&s).await;

    // Otherwise it would launch nodes for the Pending pods.
    s.karpenter.set_paused(true);
    pending_pods(&s, &installed).await;
    unmapped_execution_role(&s, &installed).await;
    let group = create_group(&s).await;
    dns_pods(&s, &group).await;
    dns_port(&s, &group).await;
    credentials(&s, &installed).await;
    controller_pods(&s).await;
    healthy(&s).await;
}

async fn pending_pods(s: &Scenario, installed: &Installed) {
    let (role, subnet) = (&installed.pod_execution_role, &s.aws.network().private[0].id);
    let mut web = Scenario::app("web", 2, json!({"team": "web"}));
    web["spec"]["template"]["spec"]["tolerations"] = json!([{"key": COMPUTE_TYPE, "operator": "Exists"}]);
    s.apply(web).await;
    broken(s, "NoFargateProfile", "A toleration does not put a pod on Fargate").await;

    s.aws.fail_next_profile();
    create_profile(s, "failed", "default", role, subnet).await;
    finds(s, &["ProfileFailed", "NoFargateProfile"], 2).await;
    let delete = s.eks().delete_fargate_profile().cluster_name("demo");
    delete.fargate_profile_name("failed").send().await.unwrap();

    create_profile(s, "web", "default", role, subnet).await;
    follow(s, &broken(s, "PodBeforeProfile", "and 1 like it are Pending although profile web").await).await;
    broken(s, "PodRefusedByFargate", "MatchNodeSelector failed").await;
    s.delete("deployment", "default/web").await;

    let stranded = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "stranded", "namespace": "kube-public", "labels": {PROFILE_LABEL: "deleted"}},
        "spec": {"schedulerName": "fargate-scheduler", "containers": [{"name": "app", "image": "app"}]},
    });
    s.apply(stranded).await;
    follow(s, &broken(s, "FargateProfileGone", "under profile deleted").await).await;
}

async fn unmapped_execution_role(s: &Scenario, installed: &Installed) {
    let (map, role) = ("kube-system/aws-auth", &installed.pod_execution_role);
    let data = s.get("configmap", map).await["data"].take();
    s.patch("configmap", map, json!({"data": {"mapRoles": "[]"}})).await;
    warned(s, "FargateRowMissing", "system:node-proxier").await;

    set_access_entry(s, role, None).await;
    s.apply(Scenario::app("blocked", 1, json!({}))).await;
    s.wait_event("FailedScheduling", "not found in auth config").await;
    broken(s, "FargateRoleNotMapped", "A toleration does not help").await;
    set_access_entry(s, role, Some("FARGATE_LINUX")).await;
    s.patch("configmap", map, json!({"data": data})).await;
    s.wait_rolled_out("default/blocked").await;
    s.delete("deployment", "default/blocked").await;
}

async fn dns_pods(s: &Scenario, group: &str) {
    let dns = "kube-system/coredns";
    let on_ec2 = json!({"metadata": {"annotations": {COMPUTE_TYPE: "ec2"}}});
    s.patch("deployment", dns, json!({"spec": {"replicas": 0, "template": on_ec2}})).await;
    s.wait_rolled_out(dns).await;
    broken(s, "DnsDown", "CoreDNS has no ready pod").await;
    s.patch("deployment", dns, json!({"spec": {"replicas": 2}})).await;
    let kept_off = broken(s, "CoreDnsKeptOffFargate", "profile system selects it").await;

    s.patch("deployment", KARPENTER, json!({"spec": {"template": {"spec": {"dnsPolicy": "ClusterFirst"}}}})).await;
    s.wait_rolled_out(KARPENTER).await;
    broken(s, "DnsDeadlock", "CoreDNS waits for a node from Karpenter").await;

    // The stand-in needs no DNS, so it breaks the deadlock.
    s.karpenter.set_paused(false);
    s.wait_rolled_out(dns).await;
    s.karpenter.set_paused(true);
    let deadlock_ahead = warned(s, "DnsDeadlockAhead", "dnsPolicy").await;
    patch_class(s, json!({"securityGroupSelectorTerms": [{"id": group}]})).await;
    saying(finds(s, &["DnsPortClosed", "DnsDeadlockAhead"], 2).await, "pods on Fargate");
    follow(s, &deadlock_ahead).await;
    follow(s, &kept_off).await;
    s.wait_rolled_out(dns).await;
}

async fn dns_port(s: &Scenario, group: &str) {
    let primary = &s.aws.network().cluster_security_group_id;
    broken(s, "DnsPortClosed", "no rule allows inbound UDP 53 or inbound TCP 53").await;
    open_dns(s, group, "udp").await;
    broken(s, "DnsPortClosed", "no rule allows inbound TCP 53").await;
    open_dns(s, group, "tcp").await;
    healthy(s).await;

    tag(s, group, "kubernetes.io/cluster/demo", "owned").await;
    patch_class(s, json!({"securityGroupSelectorTerms": [{"id": group}, {"id": primary}]})).await;
    warned(s, "SeveralClusterGroups", group).await;
    patch_class(s, json!({"securityGroupSelectorTerms": [{"name": "absent"}]})).await;
    broken(s, "SecurityGroupsNotFound", primary).await;
    patch_class(s, json!({"securityGroupSelectorTerms": [{"id": primary}]})).await;
}

async fn credentials(s: &Scenario, installed: &Installed) {
    let role = &installed.controller_role;
    let annotate = async |arn: Option<String>| {
        s.patch("serviceaccount", KARPENTER, json!({"metadata": {"annotations": {ROLE_ANNOTATION: arn}}})).await
    };
    annotate(Some(s.aws.iam_arn("role/$(misspelt)"))).await;
    broken(s, "ControllerRoleNotFound", "role/$(misspelt)").await;
    annotate(None).await;
    broken(s, "NoIamRole", "only IRSA").await;

    let create = s.eks().create_pod_identity_association().cluster_name("demo").namespace("karpenter");
    let create = create.service_account("karpenter").role_arn(s.aws.iam_arn(&format!("role/{role}")));
    let id = create.send().await.unwrap().association.unwrap().association_id;
    follow(s, &broken(s, "PodIdentityOnFargate", "does not work on Fargate").await).await;
    let delete = s.eks().delete_pod_identity_association().cluster_name("demo");
    delete.set_association_id(id).send().await.unwrap();

    let (right, provider) = (s.irsa_trust("karpenter", "karpenter"), s.aws.oidc_provider_arn());
    let mut by_provider_arn = right.clone();
    by_provider_arn["Statement"][0]["Condition"]["StringEquals"] =
        json!({format!("{provider}:sub"): "system:serviceaccount:karpenter:karpenter"});
    for wrong in [by_provider_arn, s.irsa_trust("kube-system", "karpenter")] {
        set_trust(s, role, &wrong).await;
        broken(s, "WrongIrsaTrust", "aws iam update-assume-role-policy").await;
    }
    set_trust(s, role, &right).await;

    let delete = s.iam().delete_open_id_connect_provider().open_id_connect_provider_arn(provider);
    delete.send().await.unwrap();
    broken(s, "OidcProviderMissing", "create-open-id-connect-provider").await;
    let create = s.iam().create_open_id_connect_provider().url(s.aws.oidc_issuer());
    create.client_id_list("sts.amazonaws.com").thumbprint_list("0".repeat(40)).send().await.unwrap();
}

async fn controller_pods(s: &Scenario) {
    crash_karpenter(s).await;
    follow(s, &broken(s, "NoRegion", "AWS_REGION=us-east-1").await).await;
    s.kubelet.heal_images();

    let resize = async |requests: &str, limits: &str| {
        let line = format!("-n karpenter set resources deployment/karpenter --requests={requests} --limits={limits}");
        s.kubectl(&line).ok().await;
        s.wait_rolled_out(KARPENTER).await;
    };
    resize("cpu=0,memory=0", "cpu=0,memory=0").await;
    warned(s, "KarpenterUndersized", "requests 0 CPU and 0Mi").await;
    resize("cpu=1,memory=1Gi", "cpu=1,memory=2Gi").await;
    warned(s, "LimitsExceedRequests", "make them equal").await;
    resize("cpu=1,memory=1Gi", "cpu=1,memory=1Gi").await;
    healthy(s).await;

    let pod = karpenter_pods(s).await.remove(0);
    for (reason, finding) in [("OOMKilled", "OutOfMemory"), ("Error", "KarpenterRestarts")] {
        let mut container = pod["status"]["containerStatuses"][0].clone();
        container["restartCount"] = 12.into();
        container["lastState"] =
            json!({"terminated": {"reason": reason, "exitCode": 1, "finishedAt": jiff::Timestamp::now()}});
        s.patch_status("pod", &name(&pod), json!({"containerStatuses": [container]})).await;
        warned(s, finding, "controller.resources").await;
    }
    s.delete("pod", &name(&pod)).await;
    s.wait_gone("pod", &name(&pod)).await;

    let zone = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": s.aws.network().spare.zone}}});
    let nodes = eventually("both pods have a node", async || {
        let nodes: Vec<String> =
            karpenter_pods(s).await.iter().map(|pod| text(&pod["spec"]["nodeName"]).into()).collect();
        (nodes.len() == 2 && !nodes.contains(&String::new())).then_some(nodes)
    })
    .await;
    for node in nodes {
        s.patch("node", &node, zone.clone()).await;
    }
    follow(s, &warned(s, "KarpenterInOneZone", &s.aws.network().spare.zone).await).await;
    s.wait_rolled_out(KARPENTER).await;
    healthy(s).await;

    s.aws.set_kubernetes_version("1.35");
    warned(s, "OldFargateKubelet", "older than the control plane's 1.35").await;
    s.kubectl("delete pods -A --wait=false -l").arg(PROFILE_LABEL).ok().await;
}

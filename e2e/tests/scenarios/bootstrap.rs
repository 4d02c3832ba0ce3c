//! `kfs bootstrap`

use std::time::Duration;

use kfs_e2e::Options;
use kfs_e2e::aws::{Delays, Mark, STS_AUDIENCE};
use kfs_e2e::harness::{Run, Scenario, text};
use serde_json::{Value, json};

#[tokio::test]
async fn resumes_keeps_what_it_was_given_and_cleans_up() {
    let mut options = Options::default();
    options.aws.oidc_provider = false;
    let s = Scenario::without_operator(options).await;
    let empty = s.aws.snapshot().await.unwrap();

    bad_input_and_a_dry_run_change_nothing(&s).await;
    let operator = it_resumes_after_every_write(&s).await;
    it_repairs(&s, &operator).await;
    a_rerun_takes_nothing_away(&s).await;
    a_changed_profile_gets_a_successor_first(&s, &operator).await;

    let made = s.aws.snapshot().await.unwrap();
    bootstrap(&s, "--delete --dry-run").ok().await;
    assert_eq!(s.aws.snapshot().await.unwrap(), made);
    assert_eq!(bootstrap(&s, "--delete").ok().await, "");
    let left = s.aws.snapshot().await.unwrap();
    for kind in ["roles", "fargateProfiles", "accessEntries"] {
        assert_ne!(made[kind], empty[kind]);
        assert_eq!(left[kind], empty[kind]);
    }
    assert!(!left["policies"].to_string().contains("kfs-operator"));
    assert_eq!(left["oidcProviders"], made["oidcProviders"]);

    s.create_service_role(&operator, "ec2.amazonaws.com").await;
    let mark = s.aws.mark();
    let error = bootstrap(&s, "").fails().await;
    assert!(error.contains("someone else's"), "{error}");
    bootstrap(&s, "--delete").ok().await;
    assert_eq!(s.aws.product_writes_since(mark).len(), 0);
}

fn bootstrap(s: &Scenario, flags: &str) -> Run {
    s.kfs("bootstrap --cluster demo").args(flags).env("KUBECONFIG", "missing")
}

async fn changes(s: &Scenario, flags: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(&bootstrap(s, flags).args("-o json").ok().await).unwrap();
    let line = |change: &Value| ["verb", "kind", "name"].map(|part| text(&change[part])).join(" ");
    report["changes"].as_array().unwrap().iter().map(line).collect()
}

fn allowing(action: &str, resource: &str) -> Value {
    json!([{"Effect": "Allow", "Action": action, "Resource": resource}])
}

async fn bad_input_and_a_dry_run_change_nothing(s: &Scenario) {
    let admin = s.create_policy("admin", allowing("iam:*", "*")).await;
    let bucket = format!("arn:aws:s3:::{}", "a".repeat(4000));
    let long = s.create_policy("long", allowing("s3:ListBucket", &bucket)).await;
    let [missing, any] = ["policy/missing", "role/*"].map(|name| s.aws.iam_arn(name));
    for (flags, part) in [
        (format!("--allow-policy {admin}"), "allows iam:*"),
        (format!("--allow-controller-policy {long}"), "IAM allows 6144"),
        (format!("--allow-policy {missing}"), "there is no policy"),
        (format!("--allow-node-role {any}"), "no wildcard"),
        (format!("--subnet {}", s.aws.network().public.id), "is public"),
        ("--selector kube-system".into(), "all of kube-system"),
        (["a", "b", "c", "d", "e"].map(|name| format!("--selector {name} ")).concat(), "room for 4"),
        ("--tag aws:team=web".into(), "--tag[aws:team]"),
        ("--delete --selector argocd".into(), "cannot be used with"),
    ] {
        let output = bootstrap(s, &flags).await;
        assert_eq!((output.code, output.stdout.as_str()), (1, ""), "{flags}");
        assert!(output.stderr.contains(part), "{flags}: {}", output.stderr);
    }
    let error = s.kfs("bootstrap --cluster other").fails().await;
    assert!(error.contains("no EKS cluster other"), "{error}");

    let planned = bootstrap(s, "--dry-run").await;
    assert!(planned.stderr.contains("would create Fargate profile"), "{planned:?}");
    assert!(bootstrap(s, "--output terraform").ok().await.contains("aws_eks_fargate_profile"));
    assert_eq!(s.aws.product_writes_since(Mark::default()).len(), 0);
}

/// Returns the name of the operator's role, which is its first profile's too.
async fn it_resumes_after_every_write(s: &Scenario) -> String {
    let planned = changes(s, "--dry-run").await;
    let second = Duration::from_secs(1);
    s.aws.set_delays(Delays { profile_create: second, iam_propagation: second, ..Delays::default() });
    let mut writes = s.aws.hold_writes();
    let values = loop {
        // Dropping the command kills it, before it has had its answer.
        tokio::select! {
            values = bootstrap(s, "").ok() => break values,
            _ = writes.recv() => {}
        }
    };
    drop(writes);
    s.aws.set_delays(Delays::default());
    let mut made = s.aws.product_writes_since(Mark::default());
    made.retain(|call| call.succeeded());
    assert_eq!(made.len(), planned.len(), "{made:#?}");
    assert_eq!(s.aws.fargate_profiles().len(), 1, "the profile is active");

    let values: Value = serde_saphyr::from_str(&values).unwrap();
    let role = text(&values["bootstrap"]["roleArn"]);
    assert!(s.aws.can_assume_role(role, "kfs-system", "kfs").await);
    assert!(!s.aws.can_assume_role(role, "default", "kfs").await);
    let account = s.aws.snapshot().await.unwrap().to_string();
    assert!(!account.contains(r#""karpenterfargate.dev/stack":"#));
    role.rsplit('/').next().unwrap().into()
}

async fn it_repairs(s: &Scenario, operator: &str) {
    let before = s.aws.snapshot().await.unwrap();
    let audience = s.iam().remove_client_id_from_open_id_connect_provider().client_id(STS_AUDIENCE);
    audience.open_id_connect_provider_arn(s.aws.oidc_provider_arn()).send().await.unwrap();
    s.iam().delete_role_policy().role_name(operator).policy_name("kfs").send().await.unwrap();
    let pods = s.aws.iam_arn(&format!("role/{operator}-pods"));
    let entry = s.eks().delete_access_entry();
    entry.cluster_name("demo").principal_arn(&pods).send().await.unwrap();

    assert_eq!(changes(s, "").await.len(), 3);
    let after = s.aws.snapshot().await.unwrap();
    assert_eq!(after["roles"], before["roles"]);
    assert_eq!(after["oidcProviders"], before["oidcProviders"]);
    assert_eq!(after["accessEntries"][&pods]["type"], "FARGATE_LINUX");
}

async fn a_rerun_takes_nothing_away(s: &Scenario) {
    let before = s.aws.snapshot().await.unwrap();
    let dns = s.create_policy("dns", allowing("route53:ListHostedZones", "*")).await;
    let keys = s.create_policy("keys", allowing("kms:DescribeKey", "*")).await;
    let [nodes, pods] = ["role/team/nodes", "role/pods"].map(|name| s.aws.iam_arn(name));
    let chart = "oci://123456789012.dkr.ecr.us-east-1.amazonaws.com/mirror/karpenter";
    let given = [
        ("policy", dns.as_str()),
        ("controller-policy", &keys),
        ("node-role", &nodes),
        ("pod-execution-role", &pods),
        ("boundary", &dns),
        ("queue", "mine"),
        ("queue", "yours"),
        ("chart-repository", chart),
    ];
    // One run each, which also takes the boundary past IAM's five versions.
    for (flag, value) in given {
        assert_ne!(changes(s, &format!("--allow-{flag} {value}")).await.len(), 0, "{flag}");
    }
    assert_eq!(changes(s, "").await, [""; 0]);
    let summary = bootstrap(s, "").await.stderr;
    assert_eq!(summary.matches("  --allow-").count(), given.len(), "{summary}");

    let removals = given.map(|(_, value)| format!("--remove {value} ")).concat();
    bootstrap(s, &removals).ok().await;
    let after = s.aws.snapshot().await.unwrap();
    assert_eq!(after["roles"], before["roles"]);
    for (name, policy) in before["policies"].as_object().unwrap() {
        assert_eq!(after["policies"][name], *policy);
    }
}

async fn a_changed_profile_gets_a_successor_first(s: &Scenario, operator: &str) {
    let flags = "--selector argocd --selector flux-system:app.kubernetes.io/part-of=flux";
    s.aws.fail_next_profile();
    let error = bootstrap(s, flags).fails().await;
    assert!(error.contains("CREATE_FAILED"), "{error}");
    let expected = [("delete", "-2"), ("create", "-2"), ("delete", "")];
    let expected = expected.map(|(verb, suffix)| format!("{verb} Fargate profile {operator}{suffix}"));
    assert_eq!(changes(s, flags).await, expected);

    let spare = &s.aws.network().spare.id;
    changes(s, &format!("--remove argocd --namespace platform --subnet {spare} --tag team=web")).await;
    assert_eq!(changes(s, "").await, [""; 0]);
    let profiles = s.aws.snapshot().await.unwrap()["fargateProfiles"].take();
    let profile = &profiles[format!("{operator}-3")];
    assert_eq!(profiles.as_object().unwrap().len(), 1);
    assert_eq!(profile["subnets"], json!([s.aws.network().spare.name]));
    assert_eq!(profile["tags"]["team"], "web");
    let selectors = json!([
        {"namespace": "platform", "labels": {"app.kubernetes.io/name": "kfs"}},
        {"namespace": "flux-system", "labels": {"app.kubernetes.io/part-of": "flux"}},
    ]);
    assert_eq!(profile["selectors"], selectors);
}

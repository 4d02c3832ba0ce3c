//! The Kubernetes objects of each add-on, shaped as on EKS.

use serde_json::{Value, json};

use crate::labels::COMPUTE_TYPE;

/// The keys of CoreDNS's configuration that stand for a field of its Deployment.
const CORE_DNS_FIELDS: [(&str, &str); 8] = [
    ("replicaCount", "/spec/replicas"),
    ("podAnnotations", "/spec/template/metadata/annotations"),
    ("podLabels", "/spec/template/metadata/labels"),
    ("resources", "/spec/template/spec/containers/0/resources"),
    ("affinity", "/spec/template/spec/affinity"),
    ("nodeSelector", "/spec/template/spec/nodeSelector"),
    ("tolerations", "/spec/template/spec/tolerations"),
    ("topologySpreadConstraints", "/spec/template/spec/topologySpreadConstraints"),
];

const COREFILE: &str = ".:53 {\n    errors\n    health\n    ready\n    kubernetes cluster.local in-addr.arpa ip6.arpa\n    forward . /etc/resolv.conf\n    cache 30\n}\n";

pub fn is_core_dns_key(key: &str) -> bool {
    ["computeType", "corefile", "autoScaling", "podDisruptionBudget"].contains(&key)
        || CORE_DNS_FIELDS.iter().any(|(known, _)| *known == key)
}

/// All in `kube-system`.
pub fn objects(add_on: &str, version: &str, config: &Value) -> Vec<Value> {
    match add_on {
        "coredns" => core_dns(version, config),
        "vpc-cni" => node_agent("aws-node", version),
        other => node_agent(other, version),
    }
}

fn object(api_version: &str, kind: &str, name: &str, labels: &Value, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    rest["metadata"] = json!({"name": name, "namespace": "kube-system", "labels": labels});
    rest
}

fn node_affinity(extra: Option<Value>) -> Value {
    let mut required = vec![
        json!({"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}),
        json!({"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"]}),
    ];
    required.extend(extra);
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
        "nodeSelectorTerms": [{"matchExpressions": required}],
    }}})
}

fn core_dns(version: &str, config: &Value) -> Vec<Value> {
    let labels = json!({"k8s-app": "kube-dns", "eks.amazonaws.com/component": "coredns"});
    let on_fargate = config["computeType"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("fargate"));
    let mut deployment = json!({"spec": {
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1, "maxSurge": "25%"}},
        "template": {
            "metadata": {"labels": labels, "annotations": {COMPUTE_TYPE: if on_fargate { "fargate" } else { "ec2" }}},
            "spec": {
                "serviceAccountName": "coredns",
                "priorityClassName": "system-cluster-critical",
                "dnsPolicy": "Default",
                "affinity": node_affinity(None),
                "nodeSelector": null,
                "topologySpreadConstraints": null,
                "tolerations": [
                    {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"},
                    {"key": "CriticalAddonsOnly", "operator": "Exists"},
                ],
                "containers": [{
                    "name": "coredns",
                    "image": format!("registry.invalid/eks/coredns:{version}"),
                    "resources": {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "170Mi"}},
                }],
            },
        },
    }});
    for (key, pointer) in CORE_DNS_FIELDS {
        if let (Some(value), Some(field)) = (config.get(key), deployment.pointer_mut(pointer)) {
            json_patch::merge(field, value);
        }
    }
    if let Some(pod) = deployment["spec"]["template"]["spec"].as_object_mut() {
        pod.retain(|_, value| !value.is_null());
    }
    let corefile = json!({"data": {"Corefile": config["corefile"].as_str().unwrap_or(COREFILE)}});
    let service = json!({"spec": {"selector": {"k8s-app": "kube-dns"}, "ports": [
        {"name": "dns", "port": 53, "protocol": "UDP"},
        {"name": "dns-tcp", "port": 53, "protocol": "TCP"},
    ]}});
    let budget = json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels}}});
    vec![
        object("v1", "ServiceAccount", "coredns", &labels, json!({})),
        object("v1", "ConfigMap", "coredns", &labels, corefile),
        object("v1", "Service", "kube-dns", &labels, service),
        object("policy/v1", "PodDisruptionBudget", "coredns", &labels, budget),
        object("apps/v1", "Deployment", "coredns", &labels, deployment),
    ]
}

fn node_agent(name: &str, version: &str) -> Vec<Value> {
    let labels = json!({"k8s-app": name});
    let only_ec2 = json!({"key": COMPUTE_TYPE, "operator": "NotIn", "values": ["fargate", "hybrid", "auto"]});
    let daemon_set = json!({"spec": {
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {
                "serviceAccountName": name,
                "priorityClassName": "system-node-critical",
                "hostNetwork": true,
                "affinity": node_affinity(Some(only_ec2)),
                "tolerations": [{"operator": "Exists"}],
                "containers": [{
                    "name": name,
                    "image": format!("registry.invalid/eks/{name}:{version}"),
                    "resources": {"requests": {"cpu": "50m"}},
                }],
            },
        },
    }});
    vec![
        object("v1", "ServiceAccount", name, &labels, json!({})),
        object("apps/v1", "DaemonSet", name, &labels, daemon_set),
    ]
}

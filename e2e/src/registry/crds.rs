//! Small CRDs with Karpenter's field names, defaults and main rules, for when upstream's are not at hand.

use serde_json::{Value, json};

use super::schema::{Schema, anything, between, boolean, integer, list, map, matching, object, one_of, quantity, text};

const DURATION_OR_NEVER: &str = "^(Never|([0-9]+[hms])+)$";
const READY: (&str, &str) = ("Ready", r#".status.conditions[?(@.type=="Ready")].status"#);

/// The file name and CRD of each kind that Karpenter 1.`minor` has.
pub fn for_minor(minor: u32) -> Vec<(String, Value)> {
    let mut crds = vec![node_class(minor), node_pool(minor), node_claim()];
    crds.push(crd("karpenter.sh/v1alpha1", "NodeOverlay", anything(), anything(), &[]));
    if minor >= 14 {
        let mut buffer = crd("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", anything(), anything(), &[]);
        buffer["spec"]["scope"] = "Namespaced".into();
        crds.push(buffer);
    }
    let file_name = |crd: &Value| {
        let (group, plural) = (&crd["spec"]["group"], &crd["spec"]["names"]["plural"]);
        format!("{}_{}.yaml", group.as_str().unwrap_or_default(), plural.as_str().unwrap_or_default())
    };
    crds.into_iter().map(|crd| (file_name(&crd), crd)).collect()
}

fn crd(api_version: &str, kind: &str, spec: Schema, status: Schema, columns: &[(&str, &str)]) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let singular = kind.to_lowercase();
    let plural = format!("{singular}{}", if singular.ends_with('s') { "es" } else { "s" });
    let mut columns: Vec<_> =
        columns.iter().map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path})).collect();
    columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
    let root = object()
        .fields(&["apiVersion", "kind"], text())
        .field("metadata", object())
        .field("spec", spec)
        .field("status", status);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Cluster",
            "names": {
                "kind": kind,
                "listKind": format!("{kind}List"),
                "singular": singular,
                "plural": plural,
                "categories": ["karpenter"],
            },
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": root.0},
            }],
        },
    })
}

fn status() -> Schema {
    let condition = object()
        .fields(&["type", "status", "reason", "message", "lastTransitionTime"], text())
        .field("observedGeneration", integer())
        .required(&["type", "status", "lastTransitionTime"]);
    object().field("conditions", list(condition))
}

fn node_pool(minor: u32) -> Value {
    let template = object()
        .field("metadata", object().fields(&["labels", "annotations"], map(text())))
        .field("spec", claim_spec())
        .required(&["spec"]);
    let spec = object()
        .field("template", template)
        .field("disruption", disruption(minor))
        .field("limits", map(quantity()))
        .field("weight", between(1, 100))
        .field("replicas", integer().with("minimum", 0))
        .required(&["template"])
        .rule("has(oldSelf.replicas) == has(self.replicas)", "a pool cannot change between static and dynamic")
        .rule("!(has(self.replicas) && has(self.weight))", "a static pool takes no weight")
        .rule(
            "!(has(self.replicas) && has(self.limits)) || self.limits.all(name, name == 'nodes')",
            "a static pool takes no limit but nodes",
        );
    let status = status()
        .field("nodes", integer().with("default", 0))
        .field("nodeClassObservedGeneration", integer())
        .field("resources", map(quantity()));
    let columns = [("NodeClass", ".spec.template.spec.nodeClassRef.name"), ("Nodes", ".status.nodes"), READY];
    let mut pool = crd("karpenter.sh/v1", "NodePool", spec, status, &columns);
    pool["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.nodes"});
    pool
}

fn disruption(minor: u32) -> Schema {
    let mut policies = vec!["WhenEmpty", "WhenEmptyOrUnderutilized"];
    if minor >= 14 {
        policies.push("Balanced");
    }
    let budget = object()
        .field("nodes", matching("^([0-9]+|[0-9]{1,2}%|100%)$").with("default", "10%"))
        .field("reasons", list(one_of(&["Underutilized", "Empty", "Drifted"])))
        .field("schedule", matching(r"^(@[a-z]+|\S+(\s+\S+){4})$"))
        .field("duration", matching("^([0-9]+h|[0-9]+m|[0-9]+h[0-9]+m)(0s)?$"))
        .required(&["nodes"])
        .rule("has(self.schedule) == has(self.duration)", "schedule and duration go together");
    object()
        .field("budgets", list(budget).with("maxItems", 50).with("default", json!([{"nodes": "10%"}])))
        .field("consolidateAfter", matching(DURATION_OR_NEVER))
        .field("consolidationPolicy", one_of(&policies).with("default", "WhenEmptyOrUnderutilized"))
        .required(&["consolidateAfter"])
        .with("default", json!({"consolidateAfter": "0s"}))
}

fn claim_spec() -> Schema {
    let class = object()
        .fields(&["group", "kind", "name"], text().with("minLength", 1))
        .required(&["group", "kind", "name"])
        .rule("oldSelf.group == self.group", "nodeClassRef.group is immutable")
        .rule("oldSelf.kind == self.kind", "nodeClassRef.kind is immutable");
    let requirement = object()
        .field("key", text())
        .field("operator", one_of(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]))
        .field("values", list(text()))
        .field("minValues", between(1, 50))
        .required(&["key", "operator"])
        .rule("self.operator != 'In' || (has(self.values) && size(self.values) > 0)", "the operator In needs a value");
    let taint = object()
        .fields(&["key", "value", "timeAdded"], text())
        .field("effect", one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]))
        .required(&["key", "effect"]);
    object()
        .field("nodeClassRef", class)
        .field("requirements", list(requirement).with("maxItems", 100))
        .fields(&["taints", "startupTaints"], list(taint))
        .field("expireAfter", matching(DURATION_OR_NEVER).with("default", "720h"))
        .field("terminationGracePeriod", matching("^([0-9]+[hms])+$"))
        .required(&["nodeClassRef", "requirements"])
}

fn node_claim() -> Value {
    let spec = claim_spec()
        .field("resources", object().field("requests", map(quantity())))
        .rule("oldSelf == self", "spec is immutable");
    let status = status()
        .fields(&["nodeName", "providerID", "imageID", "lastPodEventTime"], text())
        .fields(&["capacity", "allocatable"], map(quantity()));
    let columns = [
        ("Type", r".metadata.labels.node\.kubernetes\.io/instance-type"),
        ("Capacity", r".metadata.labels.karpenter\.sh/capacity-type"),
        ("Zone", r".metadata.labels.topology\.kubernetes\.io/zone"),
        ("Node", ".status.nodeName"),
        READY,
    ];
    crd("karpenter.sh/v1", "NodeClaim", spec, status, &columns)
}

fn node_class(minor: u32) -> Value {
    let families = ["AL2", "AL2023", "Bottlerocket", "Custom", "Windows2019", "Windows2022", "Windows2025"];
    let alias = matching("^((al2|al2023|bottlerocket)@.+|windows20(19|22|25)@latest)$");
    let terms = |term: Schema| list(term.field("id", text()).field("tags", map(text()))).with("maxItems", 30);
    let ami_terms = terms(object().field("alias", alias).fields(&["name", "owner", "ssmParameter"], text()))
        .with("minItems", 1)
        .rule("size(self) == 1 || self.all(term, !has(term.alias))", "an alias must be the only term");
    let tags = map(text()).rule(
        "!['eks:eks-cluster-name', 'karpenter.sh/nodepool', 'karpenter.sh/nodeclaim', \
         'karpenter.k8s.aws/ec2nodeclass'].exists(key, key in self)",
        "Karpenter sets this tag itself",
    );
    let mut spec = object()
        .field("amiFamily", one_of(&families))
        .field("amiSelectorTerms", ami_terms)
        .field("subnetSelectorTerms", terms(object()).with("minItems", 1))
        .field("securityGroupSelectorTerms", terms(object().field("name", text())).with("minItems", 1))
        .field(
            "capacityReservationSelectorTerms",
            terms(object().fields(&["ownerID", "instanceMatchCriteria"], text())),
        )
        .fields(&["role", "instanceProfile"], text().with("minLength", 1))
        .fields(&["userData", "context"], text())
        .fields(&["associatePublicIPAddress", "detailedMonitoring"], boolean())
        .field("instanceStorePolicy", one_of(&["RAID0"]))
        .field("ipPrefixCount", integer().with("minimum", 0))
        .field("tags", tags)
        .field("blockDeviceMappings", list(block_device()).with("maxItems", 50))
        .field("kubelet", kubelet())
        .field("metadataOptions", metadata_options())
        .required(&["amiSelectorTerms", "securityGroupSelectorTerms", "subnetSelectorTerms"])
        .rule("has(self.role) != has(self.instanceProfile)", "set either role or instanceProfile")
        .rule(
            "has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))",
            "amiFamily is needed when there is no alias",
        );
    if minor >= 11 {
        let interface = object()
            .fields(&["deviceIndex", "networkCardIndex"], integer())
            .field("interfaceType", one_of(&["interface", "efa-only"]))
            .required(&["deviceIndex", "networkCardIndex", "interfaceType"]);
        spec = spec
            .field("networkInterfaces", list(interface))
            .field("placementGroupSelector", object().fields(&["id", "name"], text()));
    }
    if minor >= 13 {
        let timeouts = ["tcpEstablishedTimeout", "udpStreamTimeout", "udpTimeout"];
        spec = spec
            .field("connectionTracking", object().fields(&timeouts, integer()))
            .field("cpuOptions", object().field("nestedVirtualization", one_of(&["enabled", "disabled"])));
    }
    let status = status()
        .field("instanceProfile", text())
        .fields(&["amis", "subnets", "securityGroups", "capacityReservations"], list(anything()));
    let mut class = crd("karpenter.k8s.aws/v1", "EC2NodeClass", spec, status, &[READY]);
    class["spec"]["names"]["shortNames"] = json!(["ec2nc", "ec2ncs"]);
    class
}

fn block_device() -> Schema {
    let ebs = object()
        .fields(&["deleteOnTermination", "encrypted"], boolean())
        .fields(&["iops", "throughput", "volumeInitializationRate"], integer())
        .fields(&["kmsKeyID", "snapshotID"], text())
        .field("volumeSize", matching("^[1-9][0-9]*[GT]i?$"))
        .field("volumeType", one_of(&["standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"]));
    object().field("deviceName", text()).field("rootVolume", boolean()).field("ebs", ebs)
}

fn kubelet() -> Schema {
    object()
        .field("clusterDNS", list(text()))
        .field("cpuCFSQuota", boolean())
        .fields(&["evictionHard", "evictionSoft", "evictionSoftGracePeriod"], map(text()))
        .fields(&["kubeReserved", "systemReserved"], map(text()))
        .fields(&["imageGCHighThresholdPercent", "imageGCLowThresholdPercent"], between(0, 100))
        .fields(&["evictionMaxPodGracePeriod", "maxPods", "podsPerCore"], integer())
}

fn metadata_options() -> Schema {
    let switch = one_of(&["enabled", "disabled"]);
    let fields = [
        ("httpEndpoint", switch.clone(), json!("enabled")),
        ("httpProtocolIPv6", switch, json!("disabled")),
        ("httpPutResponseHopLimit", between(1, 64), json!(1)),
        ("httpTokens", one_of(&["required", "optional"]), json!("required")),
    ];
    fields.into_iter().fold(object(), |mut options, (name, schema, default)| {
        options.0["default"][name] = default.clone();
        options.field(name, schema.with("default", default))
    })
}

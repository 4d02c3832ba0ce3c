//! The fields of a NodePool's and an EC2NodeClass's spec in the newest known Karpenter, for checking a
//! file with no cluster and no chart at hand.

use serde_json::{Value, json};

const TEXT: &str = "string";
const NUMBER: &str = "integer";
const FLAG: &str = "boolean";

pub fn pool() -> Value {
    let taint =
        map([(TEXT, "key timeAdded value").into(), Fields("effect", one_of("NoSchedule PreferNoSchedule NoExecute"))]);
    let requirement = map([
        (TEXT, "key").into(),
        (NUMBER, "minValues").into(),
        Fields("operator", one_of("In NotIn Exists DoesNotExist Gt Gte Lt Lte")),
        Fields("values", list(of_type(TEXT))),
    ]);
    let node = map([
        (TEXT, "expireAfter terminationGracePeriod").into(),
        Fields("nodeClassRef", map([(TEXT, "group kind name").into()])),
        Fields("requirements", list(requirement)),
        Fields("startupTaints taints", list(taint)),
    ]);
    let budget =
        map([(TEXT, "duration nodes schedule").into(), Fields("reasons", list(one_of("Underutilized Empty Drifted")))]);
    let disruption = map([
        (TEXT, "consolidateAfter").into(),
        Fields("consolidationPolicy", one_of("WhenEmpty WhenEmptyOrUnderutilized Balanced")),
        Fields("budgets", list(budget)),
    ]);
    map([
        (NUMBER, "replicas weight").into(),
        ("object", "limits").into(),
        Fields("disruption", disruption),
        Fields("template", map([Fields("metadata", map([texts("annotations labels")])), Fields("spec", node)])),
    ])
}

pub fn class() -> Value {
    let terms = |names| list(map([(TEXT, names).into(), texts("tags")]));
    let volume = map([
        (TEXT, "kmsKeyID snapshotID volumeSize").into(),
        (NUMBER, "iops throughput volumeInitializationRate").into(),
        (FLAG, "deleteOnTermination encrypted").into(),
        Fields("volumeType", one_of("standard io1 io2 gp2 gp3 sc1 st1")),
    ]);
    let device = map([(TEXT, "deviceName").into(), (FLAG, "rootVolume").into(), Fields("ebs", volume)]);
    let kubelet = map([
        (NUMBER, "evictionMaxPodGracePeriod imageGCHighThresholdPercent imageGCLowThresholdPercent").into(),
        (NUMBER, "maxPods podsPerCore").into(),
        (FLAG, "cpuCFSQuota").into(),
        Fields("clusterDNS", list(of_type(TEXT))),
        texts("evictionHard evictionSoft evictionSoftGracePeriod kubeReserved systemReserved"),
    ]);
    let metadata = map([
        (NUMBER, "httpPutResponseHopLimit").into(),
        Fields("httpEndpoint httpProtocolIPv6", one_of("enabled disabled")),
        Fields("httpTokens", one_of("required optional")),
    ]);
    let interface =
        map([(NUMBER, "deviceIndex networkCardIndex").into(), Fields("interfaceType", one_of("interface efa-only"))]);
    map([
        (TEXT, "context instanceProfile role userData").into(),
        (NUMBER, "ipPrefixCount").into(),
        (FLAG, "associatePublicIPAddress detailedMonitoring").into(),
        texts("tags"),
        Fields("amiFamily", one_of("AL2 AL2023 Bottlerocket Custom Windows2019 Windows2022 Windows2025")),
        Fields("amiSelectorTerms", terms("alias id name owner ssmParameter")),
        Fields("capacityReservationSelectorTerms", terms("id instanceMatchCriteria ownerID")),
        Fields("securityGroupSelectorTerms", terms("id name")),
        Fields("subnetSelectorTerms", terms("id")),
        Fields("blockDeviceMappings", list(device)),
        Fields("connectionTracking", map([(NUMBER, "tcpEstablishedTimeout udpStreamTimeout udpTimeout").into()])),
        Fields("cpuOptions", map([Fields("nestedVirtualization", one_of("enabled disabled"))])),
        Fields("instanceStorePolicy", one_of("RAID0")),
        Fields("kubelet", kubelet),
        Fields("metadataOptions", metadata),
        Fields("networkInterfaces", list(interface)),
        Fields("placementGroupSelector", map([(TEXT, "id name").into()])),
    ])
}

/// The metadata of any object. Only what a person writes has a type.
pub fn metadata() -> Value {
    let others = "creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName generation \
                  managedFields namespace ownerReferences resourceVersion selfLink uid";
    let name = json!({"type": TEXT, "pattern": r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"});
    let mut schema = map([Fields("name", name), texts("annotations labels"), Fields(others, json!({}))]);
    schema["required"] = json!(["name"]);
    schema
}

/// Names, divided by spaces, and the schema that they share.
struct Fields(&'static str, Value);

impl From<(&str, &'static str)> for Fields {
    fn from((kind, names): (&str, &'static str)) -> Self {
        Self(names, of_type(kind))
    }
}

fn map(groups: impl IntoIterator<Item = Fields>) -> Value {
    let each = |Fields(names, schema)| names.split(' ').map(move |name| (name, schema.clone()));
    json!({"type": "object", "properties": groups.into_iter().flat_map(each).collect::<Value>()})
}

fn texts(names: &'static str) -> Fields {
    Fields(names, json!({"type": "object", "additionalProperties": of_type(TEXT)}))
}

fn list(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

fn of_type(kind: &str) -> Value {
    json!({"type": kind})
}

fn one_of(values: &str) -> Value {
    json!({"type": TEXT, "enum": values.split(' ').collect::<Value>()})
}

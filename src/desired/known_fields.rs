//! The fields of a NodePool's and an EC2NodeClass's spec in the newest known Karpenter, for checking a
//! file with no cluster and no chart at hand.

use serde_json::{Value, json};

use super::shapes::{FLAG, Fields, NUMBER, TEXT, list, map, of_type, one_of, texts};
use super::versions::{MINORS, New};
use crate::model::kinds::{Kind, NODE_CLASS, NODE_POOL};

pub fn pool() -> Value {
    with_newer_fields(NODE_POOL, oldest_pool())
}

pub fn class() -> Value {
    with_newer_fields(NODE_CLASS, oldest_class())
}

fn with_newer_fields(kind: Kind, mut schema: Value) -> Value {
    for (_, path, new) in MINORS.iter().flat_map(|minor| minor.fields).filter(|(of, ..)| *of == kind) {
        let field = path.split('.').fold(&mut schema, |schema, name| &mut schema["properties"][name]);
        match (new, field.get_mut("enum")) {
            (New::Value(value), Some(Value::Array(values))) => values.push(json!(value)),
            (New::Value(_), _) => {}
            (New::Field(shape), _) => *field = shape(),
        }
    }
    schema
}

/// As in the oldest Karpenter that a stack can run. What came later is in the table of versions.
fn oldest_pool() -> Value {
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
        Fields("consolidationPolicy", one_of("WhenEmpty WhenEmptyOrUnderutilized")),
        Fields("budgets", list(budget)),
    ]);
    map([
        (NUMBER, "replicas weight").into(),
        ("object", "limits").into(),
        Fields("disruption", disruption),
        Fields("template", map([Fields("metadata", map([texts("annotations labels")])), Fields("spec", node)])),
    ])
}

fn oldest_class() -> Value {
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
        Fields("instanceStorePolicy", one_of("RAID0")),
        Fields("kubelet", kubelet),
        Fields("metadataOptions", metadata),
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
